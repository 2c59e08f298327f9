//! `tacit plan cluster`.

use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::HumanCount;
use tacit_cluster::plan::{Demand, Forecast, calibrate};

use crate::commands::cluster::options::{Pacing, Threads, parse_value_size};
use crate::options::{parse_count, parse_duration, parse_size};
use crate::report::{Output, table};
use crate::terminal::{count, say, size};

#[derive(clap::Args)]
pub struct Args {
    /// How many records must fit.
    #[arg(long, value_name = "COUNT", value_parser = parse_count)]
    records: u64,
    /// The longest value.
    #[arg(long, value_name = "SIZE", default_value = "160", value_parser = parse_value_size)]
    value_size: usize,
    /// Requests in a second.
    #[arg(long = "load", value_name = "COUNT", value_parser = parse_count)]
    throughput: u64,
    /// The longest mean latency.
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_duration)]
    latency: Duration,
    /// What a balancer's machine costs, in any unit.
    #[arg(long, value_name = "PRICE", default_value = "1", value_parser = parse_price)]
    balancer_price: f64,
    /// What a shard's machine costs, in the same unit.
    #[arg(long, value_name = "PRICE", default_value = "1", value_parser = parse_price)]
    shard_price: f64,
    /// The memory of a shard's machine.
    #[arg(long, value_name = "SIZE", default_value = "16GiB", value_parser = parse_size)]
    shard_memory: u64,
    /// The most machines to consider.
    #[arg(long, value_name = "COUNT", default_value_t = 256)]
    max_nodes: usize,
    /// What a write to the store takes, beyond one to this machine's temporary folder.
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    store_latency: Option<Duration>,
    #[command(flatten)]
    pacing: Pacing,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    output: Output,
}

fn parse_price(text: &str) -> Result<f64, &'static str> {
    let price = text.trim().trim_matches(['$', '€', '£', ' ']).parse().ok();
    price
        .filter(|price| (1e-9..1e12).contains(price))
        .ok_or("write a number above zero, such as 0.35")
}

pub fn run(args: &Args) -> Result<()> {
    let demand = Demand {
        records: args.records,
        value_size: args.value_size,
        throughput: args.throughput as f64,
        latency: args.latency,
        pace: args.pacing.pace(),
        balancer_price: args.balancer_price,
        shard_price: args.shard_price,
        shard_memory: args.shard_memory,
        most_nodes: args.max_nodes,
    };
    demand.check()?;
    say("Measuring this machine for a few seconds.");
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let mut costs =
        args.threads.run(async { Ok(calibrate(args.value_size, folder.path()).await?) })?;
    costs.fixed += args.store_latency.unwrap_or_default().as_secs_f64();

    let Forecast { balancers, shards, frames, batch, cycle, latency, throughput } =
        demand.cheapest(&costs)?;
    let shard_size = size(demand.settings(shards).shape()?.shard_bytes());
    let (requests, batch_size) = (count(frames as u64, "request"), HumanCount(batch as u64));
    let rows = [
        ("Balancers", balancers.to_string()),
        ("Shards", format!("{shards}, each with {shard_size} of rows")),
        ("Price", format!("{:.2}", demand.price(balancers, shards))),
        ("Throughput", format!("up to {} requests a second", HumanCount(throughput as u64))),
        ("Mean latency", format!("{:.0} ms at that rate", latency * 1e3)),
        ("Epoch", format!("{:.0} ms, with {requests} in batches of {batch_size}", cycle * 1e3)),
    ];
    let json = serde_json::json!({
        "balancers": balancers, "shards": shards, "price": demand.price(balancers, shards), "throughput": throughput,
        "latency_seconds": latency, "epoch_seconds": cycle, "requests_per_epoch": frames, "batch": batch,
    });
    args.output.print(table(rows), &json)
}
