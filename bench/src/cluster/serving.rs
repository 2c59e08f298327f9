//! A whole durable cluster on this machine, driven through its gateway by redis-benchmark.

use std::time::Duration;

use anyhow::{Result, ensure};
use tacit_cluster::{Home, Import, Location, Owner, Resize, Settings};
use tacit_harness::{Client, Tacit};

use super::{RECORDS, ROUNDS, VALUE_BYTES, medians, rostl};
use crate::load::{LOADS, Load};
use crate::measure::verdict;
use crate::site::Site;

pub const IN_FLIGHT: u64 = 100_000;
const BUSY: Load = Load { connections: 50, pipeline: IN_FLIGHT / 50, ..LOADS[0] };
const ALONE: Load = Load { connections: 1, pipeline: 1, ..LOADS[0] };
/// Enough for a measurement to include a snapshot.
const REQUESTS: u64 = 3_000_000;
/// Enough to bring a burst to its widest.
const RAMP_REQUESTS: u64 = 1_500_000;
/// Longer than any epoch.
const SILENCE: Duration = Duration::from_secs(3);

/// Waits for the end of every burst. A gateway pins the shards' positions after each of its epochs.
pub fn wait_for_silence(owner: &Owner) -> Result<()> {
    let (home, id) = (owner.home(), owner.config()?.id());
    let pinned = || -> Result<Vec<_>> {
        let names = home.notes(id)?.into_iter().filter(|name| name.starts_with("positions-"));
        names.map(|name| Ok(home.note(id, &name)?)).collect()
    };
    loop {
        let before = pinned()?;
        std::thread::sleep(SILENCE);
        if pinned()? == before {
            return Ok(());
        }
    }
}

/// A machine whose cluster has a record for each key that `redis-benchmark -r` names.
pub fn loaded(site: &Site, shards: usize) -> Result<(Tacit, Owner)> {
    let tacit = site.machine();
    let settings = Settings { records: RECORDS, value_size: VALUE_BYTES, shards };
    let owner =
        Owner::create(Location::Directory(tacit.store().into()), Home::at(tacit.home()), settings)?;
    let mut import = Import::new(VALUE_BYTES);
    (0..RECORDS).try_for_each(|number| {
        import.add(format!("key:{number:012}").as_bytes(), &[b'v'; VALUE_BYTES])
    })?;
    owner.rebuild(Resize::default(), Some(import))?;
    Ok((tacit, owner))
}

pub fn run(site: &Site) -> Result<()> {
    let mut peer = rostl(site)?;
    let (tacit, owner) = loaded(site, Settings::default().shards)?;
    // redis-benchmark stops at an error, and its writes wait long while the width rises.
    let (cluster, last) =
        (tacit.dev(&["--reply-limit", "60s"]), format!("key:{:012}", RECORDS - 1));
    let found = Client::connect(cluster.port()).call(&["EXISTS", "key:000000000000", &last]);
    ensure!(found == b":2\r\n", "the records are missing");
    let drive = |test, load: Load, requests| load.drive(cluster.port(), test, RECORDS, requests);
    let [map, get, get_latency, set, set_latency, alone] = medians(ROUNDS, || {
        wait_for_silence(&owner)?;
        let map = peer.ask("get")?.recip();
        // The lone client has the narrowest width, and the others are timed once it has risen.
        let alone = drive("get", ALONE, 20)?[1];
        drive("set", BUSY, RAMP_REQUESTS)?;
        let ([get, get_latency], [set, set_latency]) =
            (drive("get", BUSY, REQUESTS)?, drive("set", BUSY, REQUESTS)?);
        Ok([map, get, get_latency, set, set_latency, alone])
    })?;
    println!(
        "| Through the gateway | Tacit | Mean latency, ms | rostl's map | Ratio | Target | Result |"
    );
    println!("|---|--:|--:|--:|--:|---|---|");
    for (name, rate, latency) in [("GET", get, get_latency), ("SET", set, set_latency)] {
        let result = verdict(rate >= 8.0 * map && latency < 1.0);
        println!(
            "| {name}, 100,000 in flight | {rate:.0} | {:.0} | {map:.0} | {:.1} | 8, under 1 s | {result} |",
            latency * 1e3,
            rate / map
        );
    }
    println!("| GET, one in flight | {:.0} | {:.0} | | | | |", alone.recip(), alone * 1e3);
    cluster.stop();
    Ok(())
}
