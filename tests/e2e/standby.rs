//! Standbys take over from a writer that is killed or cut off, one at a time, and lose nothing.

use tacit_harness::{Client, Link, Process, Relay, Tacit, eventually};

use crate::ledger::Ledger;
use crate::minio;
use crate::site::Site;

on_each_store!(two_standbys_follow_one_another);

fn serves(server: &Process) -> bool {
    Client::connect(server.port()).call(&["PING"]) == b"+PONG\r\n"
}

fn two_standbys_follow_one_another(site: Site) {
    let (mut writer, mut ledger) = (site.serve_small(), Ledger::new("writer"));
    let machines = [(); 2].map(|()| site.tacit.on_another_machine());
    let mut standbys: Vec<_> = machines.iter().map(|it| it.serve(&["--standby"])).collect();
    while !standbys.is_empty() {
        let load = ledger.start(writer.port());
        site.wait_for_collection(&writer);
        assert!(!standbys.iter().any(serves));
        writer.kill();
        (ledger, _) = load.join();
        writer = standbys.remove(eventually("a takeover", || standbys.iter().position(serves)));
        ledger.check(writer.port());
    }
    writer.stop();
}

/// `direct` gives another machine its own way to the store.
fn partition((site, relay): (Site, Relay), direct: impl Fn(&Site, Tacit) -> Tacit) {
    let mut old = site.serve_small();
    let elsewhere = direct(&site, site.tacit.on_another_machine());
    let standby = elsewhere.serve(&["--standby"]);
    let load = Ledger::new("old").start(old.port());
    load.wait_for(30);
    // What the old writer has sent arrives after the takeover.
    relay.set(Link::Silent);
    let (mut old_ledger, _) = load.join_in_outage();
    eventually("a takeover", || serves(&standby).then_some(()));
    old_ledger.check(standby.port());

    let load = Ledger::new("new").start(standby.port());
    site.wait_for_collection(&standby);
    relay.set(Link::Up);
    assert_eq!(old.wait().code(), Some(6));
    let mut new_ledger = load.stop();
    standby.stop();
    let server = elsewhere.serve(&[]);
    old_ledger.check(server.port());
    new_ledger.check(server.port());
}

#[test]
fn the_writer_is_cut_off_from_minio() {
    partition(Site::minio_behind(Relay::to), |site, machine| {
        machine.with_variables(minio::variables(site.server_port()))
    });
}

#[test]
fn the_writer_is_cut_off_from_a_daemon() {
    partition(Site::daemon(), |site, machine| {
        machine.admitted_by(site.tacit.folder(), site.server_port())
    });
}
