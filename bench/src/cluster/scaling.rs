//! A model of clusters with a core for each node, from the processor time that real nodes take here.
//!
//! For each number of shards, that many processes and a balancer serve epochs of one size, one at a
//! time. With `B` balancers, a cycle is then one balancer's and one shard's time and the burst's
//! delay, or `B` times the shard's time if that is longer.

use std::time::Duration;

use anyhow::{Context, Result};
use tacit_cluster::{Action, Delay, Folder, Gateway, Owner, Pace};
use tacit_harness::{Cluster, Node};
use tokio::runtime::Runtime;

use super::serving::{IN_FLIGHT, loaded};
use crate::site::Site;

const EPOCHS: u32 = 30;
const SHARDS: [usize; 9] = [1, 2, 3, 4, 6, 8, 10, 12, 15];
const NODES: [usize; 6] = [2, 4, 6, 10, 14, 18];
const LATENCY: f64 = 1.0;

/// The mean seconds of processor time that the nodes have had.
fn processor_time(nodes: &[Node]) -> Result<f64> {
    let mut ticks = 0;
    for node in nodes {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", node.process.id()))?;
        let fields = stat.rsplit_once(')').context("a process has no name")?.1.split_whitespace();
        // In user mode, and in the kernel.
        ticks += fields.skip(11).take(2).map(str::parse::<u64>).sum::<Result<u64, _>>()?;
    }
    Ok(ticks as f64 / rustix::param::clock_ticks_per_second() as f64 / nodes.len() as f64)
}

/// A balancer's and a shard's seconds for one epoch.
async fn epoch_times(cluster: &Cluster<'_>, owner: &Owner) -> Result<[f64; 2]> {
    let mut config = Folder(cluster.dir()).config()?;
    config.patience_ms *= 10;
    let client = owner.client(&config, "load", Owner::ALL_RIGHTS)?;
    let gateway = Gateway::start(config, client, owner.home().clone(), None, Pace::default())?;
    let keys: Vec<String> = (0..IN_FLIGHT).map(|number| format!("key:{number:012}")).collect();
    let epoch = || gateway.run(keys.iter().map(|key| (key.as_bytes(), Action::Get)));
    // Two commands do not fit one bundle and one always waits, so every epoch has exactly one.
    let caller = async || {
        for _ in 0..EPOCHS / 2 {
            epoch().await?;
        }
        anyhow::Ok(())
    };
    // This waits for the widest bundle.
    epoch().await?;
    let before = [processor_time(&cluster.balancers)?, processor_time(&cluster.shards)?];
    tokio::try_join!(caller(), caller())?;
    let after = [processor_time(&cluster.balancers)?, processor_time(&cluster.shards)?];
    Ok([0, 1].map(|role| (after[role] - before[role]) / f64::from(EPOCHS)))
}

pub fn run(site: &Site) -> Result<()> {
    let (runtime, mut times, mut row_bytes) = (Runtime::new()?, Vec::new(), 0);
    for shards in SHARDS {
        let (tacit, owner) = loaded(site, shards)?;
        row_bytes = owner.layout()?.shape().row_bytes();
        let cluster = Cluster::direct(&tacit, [1, shards], &[]);
        times.push((shards, runtime.block_on(epoch_times(&cluster, &owner))?));
    }
    println!(
        "| Nodes | Balancers | Shards | Balancer's ms, measured | Shard's ms, measured | A second, model | Mean latency in ms, model |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|");
    for nodes in NODES {
        let splits = times.iter().flat_map(|&(shards, times)| {
            (1..=nodes.saturating_sub(shards)).map(move |balancers| (balancers, shards, times))
        });
        let modelled = splits.map(|split @ (balancers, _, [balancer, shard])| {
            let width = IN_FLIGHT.next_power_of_two() as usize;
            let delay = Delay::new(width, row_bytes, Duration::from_secs_f64(balancer + shard));
            let cycle =
                (balancer + shard + delay.total().as_secs_f64()).max(balancers as f64 * shard);
            (balancers as f64 * IN_FLIGHT as f64 / cycle, 1.5 * cycle, split)
        });
        let best = modelled.filter(|model| model.1 <= LATENCY).max_by(|a, b| a.0.total_cmp(&b.0));
        if let Some((rate, latency, (balancers, shards, [balancer, shard]))) = best {
            let [balancer, shard, latency] =
                [balancer, shard, latency].map(|seconds| seconds * 1e3);
            println!(
                "| {nodes} | {balancers} | {shards} | {balancer:.0} | {shard:.0} | {rate:.0} | {latency:.0} |"
            );
        }
    }
    Ok(())
}
