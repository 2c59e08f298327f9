//! The bytes on a proxy's links, with a worker and without.

use anyhow::Result;
use tacit_harness::{Client, Relay};

use super::load::{accesses_per_second, warm};
use crate::measure::verdict;
use crate::site::Site;

/// Enough for several pieces of a lean checkpoint.
const EVICTIONS: u64 = 400;

pub fn measure(site: &Site) -> Result<()> {
    println!(
        "| Blocks on the proxy's links for each access | Alone | With a worker | Target | |\n|---|--:|--:|--:|---|"
    );
    for block_size in [1024, 4096] {
        let host = site.machine();
        let daemon = host.daemon();
        let to_store = Relay::to(daemon.port());
        let proxy = site.machine().admitted_by(host.folder(), to_store.port());
        let size = format!("--block-size={block_size}");
        // At no other pace do workers evict.
        let workers = ["--workers=127.0.0.1:0", "--pace=on-demand"];
        let mut server =
            proxy.serve(&[&["--create", "--capacity=64MiB", &size], &workers[..]].concat());
        let (to_worker, mut client) =
            (Relay::to(server.workers_port()), Client::connect(server.port()));
        let mut blocks = || -> Result<f64> {
            warm(&mut client, 100)?;
            let counts = |client: &mut Client| {
                [to_store.bytes() + to_worker.bytes(), client.info().number("tacit_accesses")]
            };
            let before = counts(&mut client);
            accesses_per_second(&mut client, EVICTIONS)?;
            let after = counts(&mut client);
            Ok((after[0] - before[0]) as f64 / ((after[1] - before[1]) * block_size) as f64)
        };
        let (alone, beside) =
            (blocks()?, proxy.on_another_machine().admitted_by(host.folder(), daemon.port()));
        let (_worker, helped) = (beside.worker(to_worker.port()), blocks()?);
        let result = verdict(helped <= 4.0);
        println!("| Of {block_size} bytes | {alone:.1} | {helped:.2} | 4 | {result} |");
    }
    println!();
    Ok(())
}
