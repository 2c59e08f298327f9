//! A FUSE mount, which is undone when it is dropped.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Process, command, eventually, run};

/// A process and the directory that it serves.
pub struct Mounted {
    /// The process.
    pub process: Process,
    path: PathBuf,
}

impl Mounted {
    /// Starts a command that mounts on `path`, and waits until it prints `ready`.
    #[track_caller]
    pub fn start(server: &mut Command, path: &Path, ready: &str) -> Self {
        let mut mounted = Self { process: Process::spawn(server), path: path.to_owned() };
        mounted.process.wait_for_line(ready).expect("it stopped before it had mounted");
        mounted
    }

    /// The directory.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Runs a shell script there, which must succeed, and returns what it prints.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        run(command("bash").args(["-euo", "pipefail", "-c", script]).current_dir(&self.path))
    }

    /// Unmounts as a user would, and checks that the process ends well.
    #[track_caller]
    pub fn unmount(mut self) {
        // A file that was just closed is still open in any child that another test is starting.
        let mut unmount = command("fusermount3");
        unmount.arg("-u").arg(&self.path).env("LC_ALL", "C");
        eventually("the mount to stop being busy", || {
            let output = unmount.output().expect("fusermount3");
            let message = String::from_utf8_lossy(&output.stderr);
            let is_busy = message.contains("Device or resource busy");
            assert!(output.status.success() || is_busy, "cannot unmount: {message}");
            output.status.success().then_some(())
        });
        assert!(self.process.wait().success(), "{}", self.process.log());
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        if self.process.status().is_none() {
            self.process.kill();
        }
        command("fusermount3").arg("-uz").arg(&self.path).output().ok();
    }
}
