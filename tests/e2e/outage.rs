//! While the store is out of reach clients get errors, and afterwards service resumes by itself.

use std::fs;

use tacit_harness::{Client, Link, Process, Relay, eventually};

use crate::ledger::Ledger;
use crate::site::Site;

/// Waits until a server answers reads again.
pub fn wait_for_service(server: &Process) {
    let mut client = Client::connect(server.port());
    eventually("service to resume", || {
        (client.call(&["GET", "absent"]) == b"$-1\r\n").then_some(())
    });
    assert_eq!(client.info().number("tacit_outage"), 0);
}

fn ride_out(site: &Site, begin: impl Fn(), end: impl Fn()) {
    let mut server = site.serve_small();
    let mut ledger = Ledger::new("writer");
    for writes in [40, 15] {
        let load = ledger.start(server.port());
        load.wait_for(writes);
        begin();
        (ledger, _) = load.join_in_outage();

        // A command that arrives during the outage is refused, and so is safe to send again.
        let mut client = Client::connect(server.port());
        let reply = client.call(&["SET", "absent", "refused"]);
        assert!(reply.starts_with(b"-LOADING "), "{}", reply.escape_ascii());
        // The counters are published just after the replies of the same step.
        eventually("INFO to show it", || (client.info().number("tacit_outage") == 1).then_some(()));

        end();
        wait_for_service(&server);
        ledger.check(server.port());
    }

    let load = ledger.start(server.port());
    site.wait_for_collection(&server);
    let mut ledger = load.stop();
    server.kill();
    let server = site.tacit.serve(&[]);
    ledger.check(server.port());
}

#[test]
fn directory_is_renamed_away() {
    let site = Site::directory();
    let away = site.tacit.folder().join("away");
    let store = site.tacit.store();
    ride_out(&site, || fs::rename(store, &away).unwrap(), || fs::rename(&away, store).unwrap());
}

#[test]
fn minio_is_cut_off() {
    let (site, relay) = Site::minio_behind(Relay::to);
    ride_out(&site, || relay.set(Link::Cut), || relay.set(Link::Up));
}

#[test]
fn minio_goes_silent() {
    let (site, relay) = Site::minio_behind(Relay::to);
    ride_out(&site, || relay.set(Link::Silent), || relay.set(Link::Up));
}

#[test]
fn daemon_goes_silent() {
    let (site, relay) = Site::daemon();
    ride_out(&site, || relay.set(Link::Silent), || relay.set(Link::Up));
}

#[test]
fn daemon_is_killed_and_started_again() {
    let ((site, relay), daemon) = (Site::daemon(), std::cell::Cell::new(None));
    let start = || {
        let started = site.tacit.daemon();
        relay.redirect(started.port());
        daemon.set(Some(started));
    };
    start();
    ride_out(&site, || drop(daemon.take()), start);
}
