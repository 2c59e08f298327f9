//! Crashes, a full store, an outage and tampering.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tacit_harness::{Link, Relay, eventually};

use super::small;
use crate::site::Site;

const EIO: Option<i32> = Some(5);

on_each_store!(after_a_kill_every_synced_file_is_whole);

/// What file `number` holds. No byte is zero.
fn contents(number: usize) -> Vec<u8> {
    let mut random = ChaCha8Rng::seed_from_u64(number as u64);
    let mut bytes = vec![0; random.random_range(1..150_000)];
    random.fill_bytes(&mut bytes);
    bytes.iter().map(|byte| byte | 1).collect()
}

/// Writes under another name, syncs, and renames.
fn save(folder: &Path, number: usize, syncs_name: bool) -> std::io::Result<()> {
    let draft = folder.join(format!("draft{number}"));
    let mut file = File::create_new(&draft)?;
    contents(number).chunks(7001).try_for_each(|part| file.write_all(part))?;
    file.sync_all()?;
    fs::rename(draft, folder.join(number.to_string()))?;
    if syncs_name { File::open(folder)?.sync_all() } else { Ok(()) }
}

fn after_a_kill_every_synced_file_is_whole(site: Site) {
    kill_while_saving(&site, "rw");
}

#[test]
fn with_writeback_too_a_kill_leaves_every_synced_file_whole() {
    kill_while_saving(&Site::directory(), "writeback");
}

fn kill_while_saving(site: &Site, options: &str) {
    let (mut mount, next, mut saved) =
        (small(site, &["-o", options]), AtomicUsize::new(0), Vec::new());
    for round in 1..=4 {
        let folder = mount.path().to_owned();
        thread::scope(|scope| {
            let work = || {
                let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::SeqCst));
                numbers
                    .take_while(|&number| save(&folder, number, options == "writeback").is_ok())
                    .collect::<Vec<_>>()
            };
            let writers = [(); 4].map(|()| scope.spawn(work));
            eventually("writes", || (next.load(Ordering::SeqCst) > 25 * round).then_some(()));
            mount.process.kill();
            saved.extend(writers.into_iter().flat_map(|writer| writer.join().expect("a writer")));
        });
        // The dead mount is still there, as it would be for a user.
        std::mem::forget(std::mem::replace(&mut mount, site.tacit.mount(&["-o", options])));
        assert!(saved.iter().all(|number| folder.join(number.to_string()).exists()));
        for entry in fs::read_dir(&folder).expect("a listing").map(|entry| entry.expect("a name")) {
            let (name, found) = (entry.file_name().into_string(), fs::read(entry.path()));
            let (name, found) = (name.expect("text"), found.expect("a file"));
            let whole = contents(name.trim_start_matches("draft").parse().expect("a number"));
            assert!(
                found == whole || name.starts_with("draft") && whole.starts_with(&found),
                "{name}"
            );
        }
    }
    assert!(saved.len() > 60);
}

#[test]
fn a_full_store_is_enospc_until_something_is_deleted() {
    let site = Site::directory();
    let mount = site.tacit.mount(&["--create", "--capacity", "16MiB"]);
    let free =
        || mount.sh("df -k --output=avail . | tail -1").trim().parse::<u64>().expect("a number");
    let (path, before) = (mount.path().join("large"), free());
    let error = fs::write(&path, vec![1; 20 << 20]).expect_err("too much");
    assert_eq!(error.kind(), ErrorKind::StorageFull);
    assert!(before > 16_000 && free() <= 1024);
    fs::remove_file(&path).expect("a deletion");
    fs::write(&path, vec![2; 15 << 20]).expect("room");
}

#[test]
fn a_full_key_directory_keeps_each_accepted_write_and_an_append_leaves_no_gap() {
    let site = Site::directory();
    let mount = site.tacit.mount(&["--create", "--capacity", "8MiB", "--directory-size", "16KiB"]);
    let path = mount.path().join("log");
    mount.sh("head -c 100K /dev/zero > spare");
    let mut file = File::options().append(true).create(true).open(&path).expect("a file");
    let accepted = (0..64).take_while(|_| file.write_all(&[1; 64 << 10]).is_ok()).count() << 16;
    assert_eq!(file.write_all(&[1; 64 << 10]).expect_err("no room").kind(), ErrorKind::StorageFull);
    assert!(accepted > 1 << 20 && fs::read(&path).expect("a file").len() >= accepted);
    mount.sh("truncate -s 0 spare");
    file.write_all(b"end").and_then(|()| file.sync_all()).expect("room");
    drop(file);
    mount.unmount();
    assert_eq!(site.tacit.mount(&[]).sh("tr -d '\\1' < log"), "end");
}

#[test]
fn an_outage_past_the_limit_is_eio_and_loses_no_buffered_write() {
    let (site, relay) = Site::minio_behind(Relay::to);
    let mount = small(&site, &["--store-wait", "5s"]);
    let mut file = File::create(mount.path().join("file")).expect("a file");
    relay.set(Link::Cut);
    file.write_all(b"buffered").expect("a write");
    assert_eq!(file.sync_all().expect_err("an outage").raw_os_error(), EIO);
    assert_eq!(
        fs::create_dir(mount.path().join("new")).expect_err("an outage").raw_os_error(),
        EIO
    );
    assert!(mount.process.log().contains("failed with an I/O error"), "{}", mount.process.log());

    relay.set(Link::Up);
    eventually("the store", || file.sync_all().ok());
    drop(file);
    mount.unmount();
    assert_eq!(site.tacit.mount(&[]).sh("ls; cat file"), "file\nbuffered");
}

#[test]
fn a_tampered_store_is_eio_and_never_wrong_bytes() {
    let site = Site::directory();
    let mount = site.tacit.mount(&["--create", "--capacity", "16MiB"]);
    fs::write(mount.path().join("file"), vec![7; 12 << 20]).expect("a file");
    mount.unmount();
    let mut mount = site.tacit.mount(&[]);
    for bucket in fs::read_dir(Path::new(site.tacit.store()).join("bucket")).expect("buckets") {
        let path = bucket.expect("a name").path();
        let Ok(mut bytes) = fs::read(&path) else { continue };
        bytes.iter_mut().skip(1000).step_by(1000).for_each(|byte| *byte ^= 1);
        fs::write(path, bytes).expect("a bucket");
    }
    assert_eq!(fs::read(mount.path().join("file")).expect_err("tampering").raw_os_error(), EIO);
    assert!(mount.process.log().contains("bucket/"), "{}", mount.process.log());
    mount.process.signal(tacit_harness::Signal::TERM);
    mount.process.wait();
}
