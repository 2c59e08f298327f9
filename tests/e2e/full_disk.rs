//! A store grows only into room that exists. A disk that others fill is named as the cause, and loses
//! nothing.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use tacit_harness::{Client, command, run};
use tacit_store::{DirectoryStore, Store};
use tempfile::TempDir;

use crate::ledger::Ledger;
use crate::outage::wait_for_service;
use crate::site::Site;

const DISK_BYTES: u64 = 128 << 20;

/// A small tmpfs. Mounting one needs root.
struct Disk(TempDir);

impl Disk {
    fn mount() -> Self {
        Self::of(DISK_BYTES)
    }

    fn of(bytes: u64) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let size = format!("size={bytes}");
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

#[test]
fn a_default_mount_shows_the_true_room_and_still_reads_and_deletes_once_that_is_used() {
    let disk = Disk::of(1 << 30);
    let tacit = Site::directory_in(disk.path()).tacit;
    let mounted = tacit.mount(&["--create"]);
    let free = |path: &Path| {
        let found = rustix::fs::statvfs(path).expect("its room");
        found.f_bavail * found.f_frsize
    };
    let (shown, part) = (free(mounted.path()), vec![7; 1 << 20]);
    assert!((100 << 20..512 << 20).contains(&shown), "{shown}");
    let write =
        |number: u64| File::create(mounted.path().join(number.to_string()))?.write_all(&part);
    let (kept, error) =
        (0..).find_map(|number| Some((number, write(number).err()?))).expect("an end");
    assert_eq!(error.kind(), ErrorKind::StorageFull);
    assert!(kept << 20 > shown / 10 * 9, "{kept} MiB of {shown} bytes");
    mounted.unmount();

    let mounted = tacit.mount(&[]);
    for path in (0..kept).map(|number| mounted.path().join(number.to_string())) {
        assert!(fs::read(&path).expect("a file") == part);
        fs::remove_file(path).expect("a file to go");
    }
    fs::write(mounted.path().join("new"), &part).expect("room again");
}

#[test]
fn a_default_server_starts_within_a_small_disk_says_oom_and_grows_once_there_is_room() {
    let disk = Disk::of(400 << 20);
    fs::write(disk.ballast(), vec![1; 280 << 20]).expect("ballast");
    let tacit = Site::directory_in(disk.path()).tacit;
    // Other programs' files are not the store's room, wherever they are.
    let foreign = Path::new(tacit.store()).join("old/ballast");
    fs::create_dir_all(foreign.parent().expect("a folder")).expect("a folder");
    fs::rename(disk.ballast(), &foreign).expect("a move");
    let refusal = tacit.command("init").arg("--capacity=64MiB").output().expect("a refusal").stderr;
    assert!(String::from_utf8_lossy(&refusal).contains("its disk has room for"));
    let server = tacit.serve(&["--create"]);
    let (mut client, value) = (Client::connect(server.port()), "x".repeat(1 << 17));
    let mut set = |number: usize| client.call(&["SET", &number.to_string(), &value]);
    let kept = (0..).find(|&number| set(number) != b"+OK\r\n").expect("an end");
    assert!(kept > 32 && set(kept).starts_with(b"-OOM "), "{kept}");
    let refusal = tacit.command("grow").output().expect("a refusal").stderr;
    assert!(String::from_utf8_lossy(&refusal).contains("its disk has room for"));
    fs::remove_file(foreign).expect("the ballast to go");
    tacit_harness::eventually("growth", || (set(kept) == b"+OK\r\n").then_some(()));
    assert!(client.call(&["GET", "0"]).len() > value.len());
}

/// A thin volume runs out of room under ext4, which then keeps pages in its cache that it never writes.
#[test]
fn a_record_whose_sync_failed_is_made_durable_before_a_takeover_builds_on_it() {
    let (below, above) = (Disk::mount(), Disk(tempfile::tempdir().expect("a temporary folder")));
    let image = below.path().join("image");
    File::create(&image).and_then(|file| file.set_len(64 << 20)).expect("a sparse file");
    run(command("mkfs.ext4").args(["-q", "-b", "4096", "-O", "^has_journal"]).arg(&image));
    let mount =
        || run(command("mount").args(["-o", "loop,errors=continue"]).args([&image, above.path()]));
    mount();
    let records = [vec![1; 100], vec![2; 100], vec![3; 1 << 20], vec![4; 100]];
    let append =
        |store: &DirectoryStore, at: usize| store.append(at as u64 + 1, records[at].clone().into());
    let open = || DirectoryStore::new(above.path());

    let first = open();
    (0..2).for_each(|at| append(&first, at).expect("room"));
    run(command("sync").arg("-f").arg(above.path()));
    below.fill();
    assert!(append(&first, 2).is_err());
    drop(first);
    below.free();
    let second = open();
    assert!(second.records(3, 1).expect("the log") == [&records[2]], "the cache has the record");
    append(&second, 3).expect("a takeover");
    drop(second);

    run(command("umount").arg(above.path()));
    mount();
    for (number, record) in (1..).zip(&records) {
        assert!(open().records(number, 1).expect("a whole log") == [record]);
    }
    drop(above);
}
