//! A mount on a store that is slow or away.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tacit_harness::{Link, Mounted, Process, Relay, Signal, command, eventually, run};

use super::small;
use crate::site::Site;

/// For a holder whose reads must wait. A whole local copy would answer them until its lease ends.
const SHARED_WITH_NO_COPY: [&str; 2] = ["--shared", "--cache-size=0"];

fn wait_for_outage(mount: &Mounted) {
    eventually("the outage", || mount.process.log().contains("refusing commands").then_some(()));
}

/// Makes names and appends while the store goes `away` for a time, and checks that each took effect once.
fn work_through_an_outage(mount: &Mounted, away: impl FnOnce()) {
    let (path, rounds) = (mount.path(), 12);
    thread::scope(|scope| {
        scope.spawn(|| {
            for round in 0..rounds {
                fs::create_dir(path.join("new")).expect("a directory");
                fs::rename(path.join("new"), path.join(round.to_string())).expect("a rename");
            }
        });
        let mut log =
            File::options().append(true).create(true).open(path.join("log")).expect("a file");
        let is_over = &AtomicBool::new(false);
        let appended = thread::scope(|scope| {
            let append = scope.spawn(move || {
                let lines = (0..).take_while(|_| !is_over.load(Ordering::Relaxed));
                let append = |number: u32| {
                    let line = format!("{number}\n");
                    log.write_all(line.as_bytes()).and_then(|()| log.sync_all()).expect("a write");
                    line
                };
                lines.map(append).collect::<String>()
            });
            eventually("some rounds", || path.join("1").exists().then_some(()));
            away();
            is_over.store(true, Ordering::Relaxed);
            append.join().expect("the appends")
        });
        assert_eq!(mount.sh("cat log"), appended);
    });
    assert_eq!(mount.sh("ls | wc -l"), format!("{}\n", rounds + 1));
}

fn cut_for(relay: &Relay, seconds: u64) {
    relay.set(Link::Cut);
    thread::sleep(Duration::from_secs(seconds));
    relay.set(Link::Up);
}

#[test]
fn programs_wait_for_a_store_that_is_away_and_each_call_applies_once() {
    let (site, relay) = Site::minio_behind(Relay::to);
    let mount = small(&site, &[]);
    work_through_an_outage(&mount, || cut_for(&relay, 10));
    assert!(mount.process.log().contains("refusing commands"), "{}", mount.process.log());
    let listing = mount.sh("ls; cat log");
    mount.unmount();
    assert_eq!(site.tacit.mount(&[]).sh("ls; cat log"), listing);
}

#[test]
fn a_holder_waits_for_its_store() {
    let (site, relay) = Site::daemon();
    let mount = small(&site, &["--shared"]);
    work_through_an_outage(&mount, || {
        relay.set(Link::Cut);
        wait_for_outage(&mount);
        cut_for(&relay, 1);
    });
    mount.unmount();
}

/// A guest that reaches its store through the relay, and a holder that has a way of its own.
fn guest_behind_a_relay(args: &[&str]) -> (Mounted, Relay, impl Sized + use<>) {
    let (site, relay) = Site::daemon();
    run(site.tacit.command("init").args(["--capacity=16MiB", "--block-size=4KiB"]));
    let near = site.tacit.on_another_machine().admitted_by(site.tacit.folder(), site.server_port());
    let holder = near.serve(&["--shared"]);
    eventually("a holder", || holder.log().contains("has taken the store over").then_some(()));
    (site.tacit.mount(&[&["--shared"], args].concat()), relay, (holder, near, site))
}

fn wait_for_a_lost_link(mount: &Mounted) {
    eventually("the link's end", || mount.process.log().contains("is lost").then_some(()));
}

#[test]
fn slow_guest_waits_though_its_link_ends() {
    let (mount, relay, _holder) = guest_behind_a_relay(&[]);
    work_through_an_outage(&mount, || {
        relay.set(Link::Cut);
        wait_for_a_lost_link(&mount);
        cut_for(&relay, 16);
    });
    mount.unmount();
}

#[test]
fn slow_guest_and_its_holder_wait_for_a_store_that_both_lose() {
    let (site, relay) = Site::minio_behind(Relay::to);
    let (holder, elsewhere) = (small(&site, &["--shared"]), site.tacit.on_another_machine());
    let guest = elsewhere.mount(&["--shared"]);
    work_through_an_outage(&guest, || {
        relay.set(Link::Silent);
        thread::sleep(Duration::from_secs(12));
        relay.set(Link::Up);
    });
    assert_eq!(holder.sh("ls; cat log"), guest.sh("ls; cat log"));
    [guest, holder].into_iter().for_each(Mounted::unmount);
}

#[test]
fn slow_holder_that_is_replaced_while_it_waits_asks_the_next() {
    let (site, relay) = Site::daemon();
    let mount = small(&site, &SHARED_WITH_NO_COPY);
    mount.sh("echo old > file");
    let near = site.tacit.on_another_machine().admitted_by(site.tacit.folder(), site.server_port());
    let next = near.serve(&["--shared"]);
    relay.set(Link::Cut);
    thread::scope(|scope| {
        let program = scope.spawn(|| mount.sh("cat file; mkdir new; ls"));
        eventually("a takeover", || next.log().contains("has taken the store over").then_some(()));
        relay.set(Link::Up);
        assert_eq!(program.join().expect("its output"), "old\nfile\nnew\n");
    });
    mount.unmount();
}

#[test]
fn slow_shared_mounts_keep_to_their_limit() {
    let limit = ["--store-wait", "1s"];
    let (site, own_relay) = Site::daemon();
    let holder = small(&site, &[&["--shared"], &limit[..]].concat());
    let (guest, relay, _its_holder) = guest_behind_a_relay(&limit);
    for (mount, relay) in [(holder, own_relay), (guest, relay)] {
        let mut file = File::create(mount.path().join("file")).expect("a file");
        relay.set(Link::Cut);
        let written = file.write_all(b"x").and_then(|()| file.sync_all());
        let made = fs::create_dir(mount.path().join("new"));
        assert_eq!([written, made].map(|it| it.err()?.raw_os_error()), [Some(5); 2]);
        relay.set(Link::Up);
        eventually("its return", || fs::create_dir(mount.path().join("new")).ok());
        drop(file);
        mount.unmount();
    }
}

#[test]
fn slow_shared_mounts_can_be_stopped_and_their_programs_killed() {
    let (site, own_relay) = Site::daemon();
    let holder = small(&site, &SHARED_WITH_NO_COPY);
    let (guest, relay, _its_holder) = guest_behind_a_relay(&[]);
    for (mut mount, relay) in [(holder, own_relay), (guest, relay)] {
        mount.sh("touch one two");
        relay.set(Link::Cut);
        let [mut killed, mut waiting] =
            ["one", "two"].map(|it| Process::spawn(command("cat").arg(mount.path().join(it))));
        let is_away = |log: String| log.contains("refusing commands") || log.contains("is lost");
        eventually("the outage", || is_away(mount.process.log()).then_some(()));
        killed.signal(Signal::TERM);
        assert_eq!(killed.wait().signal(), Some(Signal::TERM.as_raw()));
        assert!(waiting.status().is_none(), "{}", waiting.log());
        mount.process.signal(Signal::TERM);
        assert!(!waiting.wait().success());
        mount.process.wait();
    }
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
