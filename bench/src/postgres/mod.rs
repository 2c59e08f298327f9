//! `tacit postgres` beside the same PostgreSQL on the plain disk.

pub mod far;
pub mod timers;

use std::time::Duration;

use anyhow::{Context, Result};
use tacit_harness::postgres::{self, client, sql};
use tacit_harness::{Process, eventually, run};

use crate::measure::{medians, verdict};
use crate::site::Site;

const SECONDS: u32 = 10;
const SCALE: u32 = 10;
const METRICS: &str = "--metrics=127.0.0.1:0";
/// The share of the plain disk's rate that Tacit should reach.
const TARGET: f64 = 0.5;

/// Makes pgbench's tables, at about 15 MB for each step of the scale.
fn fill(port: u16, scale: u32) {
    run(client("pgbench", port).args(["--initialize", "--quiet", &format!("--scale={scale}")]));
    sql(port, "CHECKPOINT");
}

/// Transactions a second.
fn pgbench(port: u16, clients: u32, args: &[&str]) -> Result<f64> {
    let mut pgbench = client("pgbench", port);
    pgbench.args([format!("--time={SECONDS}"), format!("--client={clients}")]);
    let report = run(pgbench.args(["--no-vacuum", "--jobs=2"]).args(args));
    let rate = report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next());
    Ok(rate.context("pgbench gave no rate")?.parse()?)
}

/// Waits until a server's burst has ended, so that the next starts at its narrowest.
fn rest(server: &Process) {
    eventually("silence", || {
        let before = server.metric("tacit_accesses_total");
        std::thread::sleep(Duration::from_secs(2));
        (server.metric("tacit_accesses_total") == before).then_some(())
    });
}

pub fn near(site: &Site) -> Result<()> {
    let (tacit, plain) = (site.machine(), postgres::plain(&site.folder, &[]));
    let server = tacit.postgres(&["--create", METRICS]);
    fill(plain.port(), SCALE);
    fill(server.port(), SCALE);
    println!("| pgbench on a directory | Plain disk | Tacit | Ratio | Target | Result |");
    println!("|---|--:|--:|--:|--:|---|");
    for (name, clients) in [("1 client", 1), ("8 clients", 8)] {
        let [peer, own] = medians(site.rounds, || {
            rest(&server);
            Ok([pgbench(plain.port(), clients, &[])?, pgbench(server.port(), clients, &[])?])
        })?;
        let (ratio, result) = (own / peer, verdict(own / peer >= TARGET));
        println!("| {name} | {peer:.0} | {own:.0} | {ratio:.2} | {TARGET} | {result} |");
    }
    server.stop();
    plain.stop();
    Ok(())
}
