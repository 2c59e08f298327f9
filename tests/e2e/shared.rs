//! Sites that share a store are killed and cut off, and no write is lost or applied twice.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tacit_harness::{Client, Link, Process, Relay, Tacit, eventually, run};

use crate::ledger::Ledger;
use crate::minio;
use crate::site::{SMALL, Site};

on_each_store!(each_holder_dies_in_turn);

fn wait_for_holder(server: &Process) {
    eventually("a holder", || {
        (Client::connect(server.port()).call(&["PING"]) == b"+PONG\r\n").then_some(())
    });
}

/// Counts up on one connection, and checks each reply against what may have been applied.
fn count(port: u16, stop: &AtomicBool) -> u64 {
    let (mut client, mut known, mut in_doubt) = (Client::connect(port), 0, 0);
    while !stop.load(Ordering::Relaxed) {
        let reply = String::from_utf8_lossy(&client.call(&["INCR", "count"])).into_owned();
        match reply[1..].trim().parse::<u64>() {
            Ok(now) => {
                assert!((known + 1..=known + 1 + in_doubt).contains(&now), "{now} after {known}");
                (known, in_doubt) = (now, in_doubt - (now - known - 1));
            }
            Err(_) if reply.starts_with("-UNKNOWN ") => in_doubt += 1,
            Err(_) => assert!(reply.starts_with("-LOADING "), "{reply}"),
        }
    }
    known
}

fn each_holder_dies_in_turn(site: Site) {
    run(site.tacit.command("init").args(SMALL));
    let machines = [(); 3].map(|()| site.tacit.on_another_machine());
    let [mut holder, steady] = [0, 1].map(|at| machines[at].serve(&["--shared"]));
    let (mut doomed, stop) = (machines[2].serve(&["--shared"]), Arc::new(AtomicBool::new(false)));
    let (port, stopped) = (steady.port(), Arc::clone(&stop));
    let counter = std::thread::spawn(move || count(port, &stopped));
    let loads = [("a", &holder), ("b", &doomed), ("c", &steady)]
        .map(|(name, it)| Ledger::new(name).start(it.port()));
    site.wait_for_collection(&steady);
    holder.kill();
    let mut ledgers = loads.map(|load| load.join().0);
    wait_for_holder(&doomed);
    ledgers.iter_mut().for_each(|ledger| ledger.check(doomed.port()));
    doomed.kill();
    wait_for_holder(&steady);
    ledgers.iter_mut().for_each(|ledger| ledger.check(steady.port()));
    stop.store(true, Ordering::Relaxed);
    assert!(counter.join().expect("a count") > 10);
    steady.stop();
}

/// `direct` gives another machine its own way to the store.
fn partition((site, relay): (Site, Relay), direct: impl Fn(&Site, Tacit) -> Tacit) {
    run(site.tacit.command("init").args(SMALL));
    let (far, elsewhere) =
        (site.tacit.serve(&["--shared"]), direct(&site, site.tacit.on_another_machine()));
    let (near, mut ledger) = (elsewhere.serve(&["--shared"]), Ledger::new("far"));
    // It is cut off first as the holder, and then as a guest.
    for _ in 0..2 {
        let load = ledger.start(far.port());
        load.wait_for(30);
        relay.set(Link::Silent);
        (ledger, _) = load.join_in_outage();
        wait_for_holder(&near);
        relay.set(Link::Up);
        eventually("its return", || {
            let reply = Client::connect(far.port()).call(&["SET", "probe", "1"]);
            (reply == b"+OK\r\n").then_some(())
        });
        ledger.check(near.port());
    }
    far.stop();
}

#[test]
fn a_site_is_cut_off_from_minio() {
    partition(Site::minio_behind(Relay::to), |site, machine| {
        machine.with_variables(minio::variables(site.server_port()))
    });
}

#[test]
fn a_site_is_cut_off_from_a_daemon() {
    partition(Site::daemon(), |site, machine| {
        machine.admitted_by(site.tacit.folder(), site.server_port())
    });
}
