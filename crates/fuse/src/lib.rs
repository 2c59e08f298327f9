//! A [`Tree`] of files as a FUSE mount.
//!
//! The kernel checks permissions and keeps locks. It may cache names, attributes and pages for
//! long, unless the store is shared.

mod adapter;
mod convert;
mod handles;
mod options;
mod state;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use fuser::Session;
use tacit_files::{Errno, Tree};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use self::adapter::Adapter;
pub use self::options::Options;

/// A directory that can be mounted on.
pub struct MountPoint(PathBuf);

impl MountPoint {
    /// Checks a directory. If a process that died is still mounted there, it is unmounted.
    pub fn new(path: &Path) -> io::Result<Self> {
        let is_dead = |error: io::Error| Errno::from_io_error(&error) == Some(Errno::NOTCONN);
        if std::fs::File::open(path).is_err_and(is_dead) {
            Command::new("fusermount3").args(["-u", "-z", "--"]).arg(path).output()?;
        }
        let path = path.canonicalize()?;
        if path.read_dir()?.next().is_some() {
            return Err(io::Error::new(
                ErrorKind::DirectoryNotEmpty,
                "it is not empty, and a mount would hide what is in it",
            ));
        }
        Ok(Self(path))
    }

    /// Its path, with no symbolic link in it.
    pub fn path(&self) -> &Path {
        &self.0
    }
}

/// A mounted file system.
pub struct Mount {
    path: PathBuf,
    unmounter: fuser::SessionUnmounter,
    ended: oneshot::Receiver<io::Result<()>>,
}

impl Mount {
    /// Mounts `fs`, whose requests run on `runtime`. It blocks until the kernel has answered.
    pub fn new(
        fs: Tree,
        point: MountPoint,
        options: &Options,
        runtime: Handle,
    ) -> io::Result<Self> {
        let notifier = Arc::new(OnceLock::new());
        let adapter = Adapter::new(fs, runtime, Arc::clone(&notifier));
        let mut session = Session::new(adapter, &point.0, &options.config())?;
        notifier.get_or_init(|| session.notifier());
        let (unmounter, (end, ended)) = (session.unmount_callable(), oneshot::channel());
        std::thread::Builder::new().name("fuse".into()).spawn(move || end.send(session.run()))?;
        Ok(Self { path: point.0, unmounter, ended })
    }

    /// Waits until somebody else has unmounted it. Once this has returned, only drop the mount.
    pub async fn ended(&mut self) -> io::Result<()> {
        (&mut self.ended).await.map_err(io::Error::other)?
    }

    /// Has the kernel hand over the pages that programs changed through `mmap`, and unmounts, even
    /// if files are open. It blocks.
    pub fn unmount(mut self) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        std::fs::File::open(&self.path).map(rustix::fs::syncfs).ok();
        self.unmounter.unmount()
    }
}
