//! A whole durable cluster on this machine, driven through its gateway by redis-benchmark.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use tacit_cluster::{Home, Import, Location, Owner, Resize, Settings};
use tacit_harness::{Client, Tacit, redis_tool};

use super::{Peer, RECORDS, ROUNDS, VALUE_BYTES, medians};
use crate::measure::verdict;

pub const IN_FLIGHT: u64 = 100_000;
const CONNECTIONS: u64 = 50;
/// Enough for a measurement to include a snapshot.
const REQUESTS: u64 = 3_000_000;

/// A machine whose cluster has a record for each key that `redis-benchmark -r` names.
pub fn loaded(binary: &Path, folder: &Path, records: u64, shards: usize) -> Result<(Tacit, Owner)> {
    let tacit = Tacit::new_in(binary, folder);
    let settings = Settings { records, value_size: VALUE_BYTES, shards };
    let owner =
        Owner::create(Location::Directory(tacit.store().into()), Home::at(tacit.home()), settings)?;
    let mut import = Import::new(VALUE_BYTES);
    (0..records).try_for_each(|number| {
        import.add(format!("key:{number:012}").as_bytes(), &[b'v'; VALUE_BYTES])
    })?;
    owner.rebuild(Resize::default(), Some(import))?;
    Ok((tacit, owner))
}

/// Runs redis-benchmark, which fails on any error reply. Returns its rate and mean latency in seconds.
pub fn drive(port: u16, test: &str, keys: u64, in_flight: u64, requests: u64) -> Result<[f64; 2]> {
    let mut benchmark = redis_tool("redis-benchmark", port);
    let connections = CONNECTIONS.min(in_flight);
    let options = [
        ("-c", connections),
        ("-P", in_flight / connections),
        ("-n", requests),
        ("-r", keys),
        ("-d", VALUE_BYTES as u64),
    ];
    for (option, value) in options {
        benchmark.args([option, &value.to_string()]);
    }
    let report = tacit_harness::run(benchmark.args(["--csv", "-t", test]));
    let cell =
        |at| report.lines().last()?.split(',').nth(at)?.trim_matches('"').parse::<f64>().ok();
    let (rate, latency) = cell(1)
        .zip(cell(2))
        .with_context(|| format!("redis-benchmark printed no rate: {report}"))?;
    Ok([rate, latency / 1e3])
}

pub fn run(peer: &mut Peer, binary: &Path, folder: &Path) -> Result<()> {
    let (tacit, _) = loaded(binary, folder, RECORDS, Settings::default().shards)?;
    let cluster = tacit.dev(&[]);
    let found = Client::connect(cluster.port()).call(&[
        "EXISTS",
        "key:000000000000",
        &format!("key:{:012}", RECORDS - 1),
    ]);
    ensure!(found == b":2\r\n", "the records are missing");
    let drive =
        |test, in_flight, requests| drive(cluster.port(), test, RECORDS, in_flight, requests);
    drive("set", IN_FLIGHT, 5 * IN_FLIGHT)?;
    let [map, get, get_latency, set, set_latency, alone] = medians(ROUNDS, || {
        let map = peer.time("get")?.recip();
        let ([get, get_latency], [set, set_latency]) =
            (drive("get", IN_FLIGHT, REQUESTS)?, drive("set", IN_FLIGHT, REQUESTS)?);
        Ok([map, get, get_latency, set, set_latency, drive("get", 1, 20)?[1]])
    })?;
    println!(
        "| Through the gateway | Tacit | Mean latency, ms | rostl's map | Ratio | Target | Result |"
    );
    println!("|---|--:|--:|--:|--:|---|---|");
    for (name, rate, latency) in [("GET", get, get_latency), ("SET", set, set_latency)] {
        let result = verdict(rate >= 5.0 * map && latency < 1.0);
        println!(
            "| {name}, 100,000 in flight | {rate:.0} | {:.0} | {map:.0} | {:.1} | 5, under 1 s | {result} |",
            latency * 1e3,
            rate / map
        );
    }
    println!("| GET, one in flight | {:.0} | {:.0} | | | | |", alone.recip(), alone * 1e3);
    cluster.stop();
    Ok(())
}
