//! The planner's forecasts, against the clusters that two cores can run.
//!
//! Each node is a process with one thread for computing. Requests arrive evenly whatever the replies
//! do, at a rate that is steered to hold the mean latency. Unlike a search over short trials, this
//! is not thrown off by one slow moment of a shared machine.

use std::time::Duration;

use anyhow::{Context, Result};
use tacit_cluster::plan::calibrate;
use tacit_cluster::{Action, Folder, Gateway, Owner, Pace};
use tacit_harness::Cluster;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::serving::{loaded, wait_for_silence};
use super::{RECORDS, VALUE_BYTES, medians};
use crate::measure::verdict;
use crate::site::Site;

const LATENCY: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(10);
/// The rate is not steered while a burst widens, and a trial's first ticks do not count.
const RAMP_TICKS: u32 = 1500;
const WARM_TICKS: u32 = RAMP_TICKS + 800;
const TICKS: u32 = WARM_TICKS + 2000;
/// For a latency that is a second too long, the rate's logarithm falls by this at once, and by
/// this in each second.
const GAINS: [f64; 2] = [0.4, 0.12];

/// The requests a second and their mean latency. The rate starts at half of `guess`.
async fn find_rate(gateways: &[Gateway], guess: f64) -> Result<[f64; 2]> {
    let (start, mut pending) = (Instant::now(), JoinSet::new());
    let (mut level, mut slack, mut answered) = ((guess / 2.0).ln(), 0.0, Vec::new());
    for tick in 0..TICKS {
        let due = start + TICK * tick;
        sleep_until(due).await;
        let before = answered.len();
        answered.extend(std::iter::from_fn(|| pending.try_join_next()));
        let latest = answered[before..].iter().flatten().flatten();
        for &(_, _, latency) in latest.filter(|&&(sent, _, _)| sent >= RAMP_TICKS) {
            slack += (LATENCY.as_secs_f64() - latency - slack) / (50 * gateways.len()) as f64;
        }
        level += GAINS[1] * slack * TICK.as_secs_f64();
        let count =
            ((level + GAINS[0] * slack).exp() * TICK.as_secs_f64()) as usize / gateways.len();
        for gateway in gateways {
            let key = |_| format!("key:{:012}", rand::random_range(0..RECORDS));
            let (keys, gateway): (Vec<String>, _) =
                ((0..count).map(key).collect(), gateway.clone());
            pending.spawn(async move {
                let calls: Vec<_> = keys.iter().map(|key| (key.as_bytes(), Action::Get)).collect();
                gateway.run(calls).await.map(|_| (tick, count as f64, due.elapsed().as_secs_f64()))
            });
        }
    }
    answered.extend(pending.join_all().await.into_iter().map(Ok));
    let (mut requests, mut waited) = (0.0, 0.0);
    for answer in answered {
        if let (WARM_TICKS.., count, latency) = answer?? {
            (requests, waited) = (requests + count, waited + count * latency);
        }
    }
    Ok([requests / (TICK * (TICKS - WARM_TICKS)).as_secs_f64(), waited / requests])
}

async fn measure(cluster: &Cluster<'_>, owner: &Owner, guess: f64) -> Result<[f64; 2]> {
    let config = Folder(cluster.dir()).config()?;
    let gateway = |index| {
        let client = owner.client(&config, &format!("load-{index}"), Owner::ALL_RIGHTS)?;
        Gateway::start(config.clone(), client, owner.home().clone(), Some(index), Pace::default())
    };
    find_rate(&(0..cluster.balancers.len()).map(gateway).collect::<Result<Vec<_>, _>>()?, guess)
        .await
}

pub fn run(site: &Site) -> Result<()> {
    let runtime = Runtime::new()?;
    println!(
        "| Balancers | Shards | Forecast, a second | Measured | At a mean latency of, ms | Forecast's error | Target | Result |"
    );
    println!("|--:|--:|--:|--:|--:|--:|---|---|");
    for [balancers, shards] in [[1, 1], [1, 2], [2, 1]] {
        let (tacit, owner) = loaded(site, shards)?;
        let (cluster, shape) =
            (Cluster::direct(&tacit, [balancers, shards], &[]), owner.layout()?.shape());
        let [forecast, measured, latency] = medians(3, || {
            wait_for_silence(&owner)?;
            let costs = runtime
                .block_on(calibrate(VALUE_BYTES, tempfile::tempdir_in(&site.folder)?.path()))?;
            let forecast = |latency| {
                let forecast = costs.forecast(&shape, Pace::default(), balancers, latency);
                forecast.map(|forecast| forecast.throughput).context("this machine is too slow")
            };
            let [measured, latency] =
                runtime.block_on(measure(&cluster, &owner, forecast(LATENCY)?))?;
            // The steering comes only close to the latency that it aims for.
            Ok([forecast(Duration::from_secs_f64(latency))?, measured, latency * 1e3])
        })?;
        let error = 100.0 * (forecast / measured - 1.0);
        println!(
            "| {balancers} | {shards} | {forecast:.0} | {measured:.0} | {latency:.0} | {error:+.0}% | within 25% | {} |",
            verdict(error.abs() <= 25.0)
        );
    }
    Ok(())
}
