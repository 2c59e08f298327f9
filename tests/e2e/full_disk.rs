//! A full disk is named as the cause, and loses nothing.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use tacit_harness::{command, run};
use tempfile::TempDir;

use crate::ledger::Ledger;
use crate::outage::wait_for_service;
use crate::site::Site;

const DISK_BYTES: u64 = 128 << 20;

/// A small tmpfs. Mounting one needs root.
struct Disk(TempDir);

impl Disk {
    fn mount() -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let size = format!("size={DISK_BYTES}");
        run(command("mount").args(["-t", "tmpfs", "-o", &size, "tmpfs"]).arg(folder.path()));
        Self(folder)
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn ballast(&self) -> PathBuf {
        self.path().join("ballast")
    }

    /// Takes all the space that is free now.
    fn fill(&self) {
        let ballast = File::options().create(true).append(true).open(self.ballast());
        let copied = io::copy(&mut io::repeat(1).take(DISK_BYTES), &mut ballast.expect("a file"));
        assert_eq!(copied.map_err(|error| error.kind()), Err(ErrorKind::StorageFull));
    }

    fn free(&self) {
        fs::remove_file(self.ballast()).expect("the ballast to go");
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        command("umount").arg("--lazy").arg(self.path()).status().ok();
    }
}

fn fill_and_free(disk: &Disk, site: &Site, causes: &[&str]) {
    let mut server = site.serve_small();
    let mut ledger = Ledger::new("writer");
    for killed in [false, true] {
        let load = ledger.start(server.port());
        load.wait_for(40);
        // A collection can free space at any moment.
        load.repeat_until_failure(|| disk.fill());
        let replies;
        (ledger, replies) = load.join_in_outage();
        let is_named = |cause: &&str| replies.iter().any(|reply| reply.contains(cause));
        assert!(causes.iter().any(is_named), "{replies:?}");
        if killed {
            server.kill();
            disk.free();
            server = site.tacit.serve(&[]);
        } else {
            disk.free();
        }
        wait_for_service(&server);
        ledger.check(server.port());
    }
}

#[test]
fn directory() {
    let disk = Disk::mount();
    fill_and_free(&disk, &Site::directory_in(disk.path()), &["No space left on device"]);
}

#[test]
fn minio() {
    let disk = Disk::mount();
    // MinIO has two errors for a full disk, depending on which of its own writes fails.
    let causes = ["XMinioStorageFull", "no space left on device"];
    fill_and_free(&disk, &Site::minio_in(disk.path()), &causes);
}
