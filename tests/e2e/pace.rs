//! A server at a fixed pace loses nothing in a crash, and its trace passes the audit.

use tacit_harness::run;

use crate::ledger::Ledger;
use crate::site::{SMALL, Site};

on_each_store!(kill_9_loses_nothing_and_shows_nothing);

fn kill_9_loses_nothing_and_shows_nothing(site: Site) {
    run(site.tacit.command("init").args(SMALL));
    let trace = site.tacit.folder().join("trace").display().to_string();
    let fixed =
        ["--trace", &trace, "--pace", "fixed", "--interval", "10ms", "--read-batch-size", "12"];
    let mut ledger = Ledger::new("writer");
    for writes in [20, 3] {
        let mut server = site.tacit.serve(&fixed);
        let load = ledger.start(server.port());
        site.wait_for_collection(&server);
        load.wait_for(writes);
        server.kill();
        (ledger, _) = load.join();
        let server = site.tacit.serve(&fixed[..2]);
        ledger.check(server.port());
        server.stop();
    }
    site.audit_all_but_timing(&trace);
}
