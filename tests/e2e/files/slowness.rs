//! A mount on a store that is slow or away.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::thread;
use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tacit_harness::{Link, Mounted, Process, Relay, Signal, command, eventually};

use super::small;
use crate::site::Site;

fn wait_for_outage(mount: &Mounted) {
    eventually("the outage", || mount.process.log().contains("refusing commands").then_some(()));
}

#[test]
fn programs_wait_for_a_store_that_is_away_and_each_call_applies_once() {
    let (site, relay) = Site::minio_behind(Relay::to);
    let mount = small(&site, &[]);
    let (path, rounds) = (mount.path(), 40);
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut log = File::options().append(true).create(true).open(path.join("log")).unwrap();
            for round in 0..rounds {
                fs::create_dir(path.join("new")).expect("a directory");
                fs::rename(path.join("new"), path.join(round.to_string())).expect("a rename");
                log.write_all(b"x").and_then(|()| log.sync_all()).expect("a write");
            }
        });
        eventually("some rounds", || path.join("2").exists().then_some(()));
        relay.set(Link::Cut);
        thread::sleep(Duration::from_secs(10));
        relay.set(Link::Up);
    });
    assert!(mount.process.log().contains("refusing commands"), "{}", mount.process.log());
    mount.unmount();
    let counts = site.tacit.mount(&[]).sh("ls | wc -l; wc -c < log");
    assert_eq!(counts, format!("{}\n{rounds}\n", rounds + 1));
}

#[test]
fn a_program_that_waits_can_be_killed_and_the_mount_can_be_stopped() {
    let (site, relay) = Site::minio_behind(Relay::to);
    let mut mount = small(&site, &[]);
    // The kernel remembers that the name is missing.
    mount.sh("test ! -e new; echo old > file; stat . file");
    relay.set(Link::Cut);
    let start =
        |script| Process::spawn(command("bash").args(["-c", script]).current_dir(mount.path()));
    let mut waiting =
        [start("exec touch new"), start("exec 3>> file; echo more >&3; exec sync file")];
    wait_for_outage(&mount);
    for program in &mut waiting {
        assert!(program.status().is_none(), "{}", program.log());
        program.signal(Signal::TERM);
        assert_eq!(program.wait().signal(), Some(Signal::TERM.as_raw()));
    }
    relay.set(Link::Up);
    eventually("the file", || mount.path().join("new").is_file().then_some(()));
    assert_eq!(mount.sh("sync file; cat file"), "old\nmore\n");

    relay.set(Link::Cut);
    let mut waiting = start("exec rm new");
    eventually("a second outage", || {
        (mount.process.log().matches("refusing commands").count() > 1).then_some(())
    });
    mount.process.signal(Signal::TERM);
    assert!(!waiting.wait().success());
    mount.process.wait();
}

#[test]
fn slow_uplink_takes_a_copy_of_30_mb() {
    let (site, relay) = Site::minio_behind(Relay::to);
    // With this limit, any 3.5 s that count as no progress would be an I/O error.
    let trace = site.tacit.folder().join("trace").display().to_string();
    let mount = site.tacit.mount(&["--create", "--store-wait", "1ms", "--trace", &trace]);
    relay.cap_uplink(5_000_000);
    let (mut bytes, path) = (vec![0; 30_000_000], mount.path().join("copy"));
    ChaCha8Rng::seed_from_u64(1).fill_bytes(&mut bytes);
    let mut file = File::create(&path).expect("a file");
    file.write_all(&bytes).and_then(|()| file.sync_all()).expect("a copy");
    drop(file);
    relay.cap_uplink(u64::MAX);
    mount.unmount();
    site.audit_all_but_timing(&trace);
    let _mount = site.tacit.mount(&[]);
    assert!(fs::read(&path).expect("the copy") == bytes);
}
