//! Throughput and the longest wait while a store doubles twice.

use std::time::Duration;

use anyhow::{Result, anyhow};
use tacit_harness::{Client, eventually, run};

use super::load::{load, warm};
use crate::measure::{time, verdict, while_repeating};
use crate::site::Site;

const KEYS: usize = 500_000;
const CLIENTS: usize = 4;

/// The commands a second, and the seconds of the slowest pipeline, while `work` runs.
fn under_load(port: u16, work: impl FnOnce()) -> Result<(f64, f64)> {
    let client = |()| {
        let mut client = Client::connect(port);
        move || {
            let (seconds, loaded) = time(|| load(&mut client, 1000));
            loaded.map(|()| seconds)
        }
    };
    let (seconds, waits) = time(|| while_repeating("a client", [(); CLIENTS].map(client), work));
    let ((), waits) = waits?;
    Ok((waits.len() as f64 * 1000.0 / seconds, waits.into_iter().fold(0.0, f64::max)))
}

pub fn measure(site: &Site) -> Result<()> {
    let tacit = site.machine();
    let server = tacit.serve(&["--create", "--capacity", "256MiB"]);
    let mut client = Client::connect(server.port());
    load(&mut client, KEYS)?;
    warm(&mut client, 0)?;
    let info = run(&mut tacit.command("info"));
    let leaves = info
        .split_once(" leaves")
        .and_then(|(text, _)| text.rsplit(' ').next()?.parse::<u64>().ok());
    let leaves = leaves.ok_or_else(|| anyhow!("`tacit info` names no leaves"))?;
    let (before, _) = under_load(server.port(), || std::thread::sleep(Duration::from_secs(15)))?;
    let (during, slowest) = under_load(server.port(), || {
        run(tacit.command("grow").arg("--capacity=1GiB"));
        // The second doubling is over when each leaf of the size between has been split.
        let last = client.info().number("tacit_evictions") + 2 * leaves;
        eventually("the last split", || {
            (client.info().number("tacit_evictions") >= last).then_some(())
        });
    })?;
    let (share, result) = (during / before, verdict(during / before > 0.5));
    println!("| From 256 MiB to 1 GiB under load | Measured | Target | |\n|---|--:|--:|---|");
    println!("| Share of the {before:.0} SET a second before | {share:.2} | 0.5 | {result} |");
    println!("| Slowest pipeline, in seconds | {slowest:.2} | 4 | {} |\n", verdict(slowest <= 4.0));
    Ok(())
}
