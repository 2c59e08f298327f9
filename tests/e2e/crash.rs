//! A server that is killed, stopped, or paused and replaced loses nothing that it acknowledged.

use tacit_harness::{Client, Signal, eventually, run};

use crate::ledger::{Ending, Ledger};
use crate::site::Site;

on_each_store!(
    kill_9_loses_nothing,
    sigterm_leaves_no_doubt,
    a_replaced_server_acknowledges_nothing
);

#[test]
fn kill_9_loses_nothing_on_azurite() {
    kill_9_loses_nothing(Site::azurite());
}

#[test]
fn nothing_is_lost_on_a_daemon() {
    for scenario in [kill_9_loses_nothing, a_replaced_server_acknowledges_nothing] {
        let (site, _relay) = Site::daemon();
        scenario(site);
    }
}

fn kill_9_loses_nothing(site: Site) {
    let mut server = site.serve_small();
    let mut ledger = Ledger::new("writer");
    for (round, writes) in [20, 1, 45, 7].into_iter().enumerate() {
        let load = ledger.start(server.port());
        // The first kill finds only the log, and the later ones a checkpoint too.
        if round == 1 {
            site.wait_for_collection(&server);
        }
        load.wait_for(writes);
        server.kill();
        let endings;
        (ledger, endings) = load.join();
        assert!(endings.iter().all(|ending| *ending == Ending::Disconnected), "{endings:?}");
        server = site.tacit.serve(&[]);
        ledger.check(server.port());
    }
    server.kill();

    // The store and the key alone recover everything.
    let elsewhere = site.tacit.on_another_machine();
    let server = elsewhere.serve(&[]);
    ledger.check(server.port());
    server.stop();
}

fn sigterm_leaves_no_doubt(site: Site) {
    let server = site.serve_small();
    let load = Ledger::new("writer").start(server.port());
    load.wait_for(30);
    server.stop();
    let (mut ledger, endings) = load.join();
    let unknown = |ending: &Ending| matches!(ending, Ending::Error(e) if e.starts_with("-UNKNOWN"));
    assert!(!endings.iter().any(unknown), "{endings:?}");
    let server = site.tacit.serve(&[]);
    ledger.check(server.port());
}

fn a_replaced_server_acknowledges_nothing(site: Site) {
    let mut old = site.serve_small();
    let [mut late_writer, mut late_reader] = [(); 2].map(|()| Client::connect(old.port()));
    assert_eq!(late_writer.call(&["SET", "owner", "old"]), b"+OK\r\n");
    let elsewhere = site.tacit.on_another_machine();
    let old_load = Ledger::new("old").start(old.port());
    old_load.wait_for(30);
    old.signal(Signal::STOP);

    let new = elsewhere.serve(&["--take-over"]);
    assert_eq!(Client::connect(new.port()).call(&["SET", "owner", "new"]), b"+OK\r\n");
    let new_load = Ledger::new("new").start(new.port());
    site.wait_for_collection(&new);

    late_writer.send(&["SET", "owner", "old again"]);
    late_reader.send(&["GET", "owner"]);
    old.signal(Signal::CONT);
    for reply in [late_writer.read(), late_reader.read()].into_iter().flatten() {
        assert!(reply.starts_with(b"-"), "the old server answered {}", reply.escape_ascii());
    }
    // After a long pause it refuses those as in an outage, and only a later epoch meets the fence.
    eventually("the old server to hang up", || {
        let sent = late_writer.try_send_raw(&Client::encode(&["SET", "owner", "old again"]));
        let reply = sent.and_then(|()| late_writer.read());
        reply.map(|reply| assert!(reply.starts_with(b"-"), "{}", reply.escape_ascii())).err()
    });
    assert_eq!(old.wait().code(), Some(6));
    assert!(old.log().contains("another server has taken this store over"));

    // A write that was durable before the pause may be acknowledged after it.
    let (mut old_ledger, _) = old_load.join();
    new_load.wait_for(10);
    let mut new_ledger = new_load.stop();
    new.stop();

    // An export reads every bucket, so the old server has deleted none as it woke.
    assert!(run(&mut elsewhere.command("export")).contains("owner"));
    let new = elsewhere.serve(&[]);
    old_ledger.check(new.port());
    new_ledger.check(new.port());
    assert_eq!(Client::connect(new.port()).call(&["GET", "owner"]), b"$3\r\nnew\r\n");
}
