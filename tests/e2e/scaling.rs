//! Growth, several stores and workers under load, with kills and cut links, lose nothing.

use tacit_harness::{Client, Link, Process, Relay, eventually, run};

use crate::ledger::Ledger;
use crate::site::{SMALL, Site};

on_each_store!(
    growth_goes_on_after_a_kill,
    a_daemon_is_added_lost_and_drained,
    a_worker_is_cut_off_or_killed
);

fn number(server: &Process, field: &str) -> u64 {
    Client::connect(server.port()).info().number(field)
}

/// With several stores checkpoints are rare, and a collection of the log would take minutes.
fn wait_for_evictions(server: &Process) {
    let goal = number(server, "tacit_evictions") + 20;
    eventually("evictions", || (number(server, "tacit_evictions") >= goal).then_some(()));
}

fn growth_goes_on_after_a_kill(site: Site) {
    let mut server = site.serve_small();
    let load = Ledger::new("writer").start(server.port());
    site.wait_for_collection(&server);
    let mut grow = Process::spawn(site.tacit.command("grow").arg("--capacity=4MiB"));
    eventually("a doubling", || (number(&server, "tacit_capacity") > 512 << 10).then_some(()));
    grow.kill();
    server.kill();
    let ((mut ledger, _), server) = (load.join(), site.tacit.serve(&[]));
    ledger.check(server.port());
    let load = ledger.start(server.port());
    eventually("the rest", || (number(&server, "tacit_capacity") == 4 << 20).then_some(()));
    load.stop().check(server.port());
}

fn a_daemon_is_added_lost_and_drained(mut site: Site) {
    let (mut daemon, first) = (site.tacit.daemon(), site.tacit.store().to_owned());
    let (relay, host) = (Relay::to(daemon.port()), site.tacit.folder().to_owned());
    site.tacit = site.tacit.admitted_by(&host, relay.port());
    let other = site.tacit.store().to_owned();
    site.tacit = site.tacit.with_store(first);
    let mut server = site.serve_small();
    let load = Ledger::new("writer").start(server.port());
    run(site.tacit.command("stores").args(["--add", &other]));
    wait_for_evictions(&server);

    relay.set(Link::Cut);
    let (mut ledger, replies) = load.join_in_outage();
    assert!(replies.iter().any(|reply| reply.contains(&other)), "{replies:?}");
    server.kill();
    relay.set(Link::Up);
    let server = site.tacit.serve(&[]);
    ledger.check(server.port());

    let load = ledger.start(server.port());
    run(site.tacit.command("stores").args(["--drain", &other]));
    daemon.kill();
    wait_for_evictions(&server);
    let mut ledger = load.stop();
    server.stop();
    ledger.check(site.tacit.serve(&[]).port());
}

fn a_worker_is_cut_off_or_killed(site: Site) {
    run(site.tacit.command("init").args(SMALL));
    // On a busy machine, giving up on a silent worker can take all of the usual limit.
    let mut server = site.tacit.serve(&["--workers=127.0.0.1:0", "--reply-limit=30s"]);
    let (relay, elsewhere) = (Relay::to(server.workers_port()), site.tacit.on_another_machine());
    let (mut worker, load) =
        (elsewhere.worker(relay.port()), Ledger::new("writer").start(server.port()));
    for link in [Link::Silent, Link::Up, Link::Cut, Link::Up] {
        relay.set(link);
        eventually("the count", || {
            (number(&server, "tacit_workers") == u64::from(link == Link::Up)).then_some(())
        });
        let before = number(&server, "tacit_worker_bytes");
        let has_worked = || number(&server, "tacit_worker_bytes") > before;
        load.wait_for(300);
        // A link that comes back may first deliver a connection that the worker has given up.
        eventually("errands", || (has_worked() == (link == Link::Up)).then_some(()));
    }
    worker.kill();
    load.wait_for(300);
    let mut ledger = load.stop();
    server.kill();
    ledger.check(site.tacit.serve(&[]).port());
}
