//! Throughput on one store and on four, each behind a link that is the bottleneck.

use anyhow::Result;
use tacit_harness::{Client, Relay, run};

use super::load::{accesses_per_second, warm};
use crate::measure::verdict;
use crate::site::Site;

/// The bytes a second of each store, both ways together.
const CAP: u64 = 12_000_000;
const EVICTIONS_PER_STORE: u64 = 24;

fn rate(site: &Site, count: u64) -> Result<f64> {
    let (mut tacit, mut stores) = (site.machine(), Vec::new());
    for _ in 0..count {
        let host = site.machine();
        let daemon = host.daemon();
        let relay = Relay::to(daemon.port());
        tacit = tacit.admitted_by(host.folder(), relay.port());
        stores.push((tacit.store().to_owned(), relay, daemon, host));
    }
    let server = tacit.serve(&["--create", "--capacity", "64MiB"]);
    for (other, ..) in stores.iter().filter(|(other, ..)| other != tacit.store()) {
        run(tacit.command("stores").args(["--add", other]));
    }
    let mut client = Client::connect(server.port());
    warm(&mut client, 0)?;
    stores.iter().for_each(|(_, relay, ..)| relay.cap(CAP));
    warm(&mut client, 6)?;
    accesses_per_second(&mut client, EVICTIONS_PER_STORE * count)
}

pub fn measure(site: &Site) -> Result<()> {
    let (one, four) = (rate(site, 1)?, rate(site, 4)?);
    println!(
        "| Stores at {} MB/s each | One | Four | Ratio | Target | |\n|---|--:|--:|--:|--:|---|",
        CAP / 1_000_000
    );
    let (ratio, result) = (four / one, verdict(four / one >= 3.4));
    println!("| SET a second | {one:.0} | {four:.0} | {ratio:.2} | 3.4 | {result} |\n");
    Ok(())
}
