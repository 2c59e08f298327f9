//! BullMQ's jobs a second, on default settings and on Redis with `appendfsync always`.

use anyhow::Result;
use tacit_harness::{Process, command, redis_server_in, run as output};

use crate::commands::PEER;
use crate::measure::{medians, verdict};
use crate::site::Site;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const JOBS: u32 = 10_000;
/// How many jobs are being added at once, and how many the worker runs at once.
const CONCURRENCY: u32 = 100;
const TARGET: f64 = 1.0 / 3.0;

/// Each job is added by a request of its own, fetched, run, and kept as completed.
fn jobs_a_second(server: Process) -> Result<f64> {
    let mut node = command("node");
    node.arg(format!("{ROOT}/tests/clients/frameworks/bullmq_rate.js"));
    node.args([JOBS, CONCURRENCY].map(|number| number.to_string()));
    let rate = output(node.env("TACIT_PORT", server.port().to_string())).trim().parse()?;
    server.stop();
    Ok(rate)
}

pub fn run(site: &Site) -> Result<()> {
    // The installer needs the caller's proxy settings, which `command` drops.
    output(std::process::Command::new(format!("{ROOT}/.ci/install-clients")).arg("frameworks"));
    let [redis, tacit] = medians(site.rounds, || {
        let machine = site.machine();
        let redis = jobs_a_second(redis_server_in(&site.folder, &PEER))?;
        let tacit = jobs_a_second(machine.serve(&["--create"]))?;
        eprintln!("Jobs a second: Redis {redis:.0}, Tacit {tacit:.0}");
        Ok([redis, tacit])
    })?;
    let ratio = tacit / redis;
    println!("| Jobs a second | Tacit | Durable Redis | Ratio | Target | Result |");
    println!("|---|--:|--:|--:|---|---|");
    print!("| BullMQ, {CONCURRENCY} at once | {tacit:.0} | {redis:.0} | {ratio:.2} ");
    println!("| at least a third | {} |", verdict(ratio >= TARGET));
    Ok(())
}
