//! The same commands at ten times the data, and with the store's files out of the page cache.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::fs::{Advice, fadvise};
use tacit_harness::{Tacit, run as output};

use super::{KEYS, SECONDS, footprint, loaded};
use crate::load::LOADS;
use crate::measure::{medians, while_repeating};
use crate::site::Site;

/// Evictions keep putting new buckets in the cache, so it is emptied this often.
const DROP_EVERY: Duration = Duration::from_millis(50);

/// Runs `work` while a store's files are kept out of the page cache.
fn uncached<T>(store: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let drop_all = || {
        for file in footprint::files(store).filter_map(|path| File::open(path).ok()) {
            fadvise(file, 0, None, Advice::DontNeed).ok();
        }
    };
    drop_all();
    let step = || {
        drop_all();
        std::thread::sleep(DROP_EVERY);
        Ok(())
    };
    while_repeating("emptying the cache", [step], work)?.0
}

fn levels(tacit: &Tacit) -> Result<u64> {
    let info: serde_json::Value =
        serde_json::from_str(&output(tacit.command("info").arg("--json")))?;
    info["geometry"]["levels"].as_u64().context("the geometry is missing")
}

pub fn run(site: &Site) -> Result<()> {
    println!("| Keys | Store's files | Levels | GET, µs | SET, µs | One connection's GET, µs |");
    println!("|---|---|--:|--:|--:|--:|");
    for times in [1, 10] {
        let (tacit, keys) = (site.machine(), times * KEYS);
        let server = loaded(&tacit, times)?;
        let microseconds = || {
            let time = |load: usize, test| {
                LOADS[load].rate(server.port(), test, keys, SECONDS).map(|rate| 1e6 / rate)
            };
            medians(site.rounds, || Ok([time(0, "get")?, time(0, "set")?, time(2, "get")?]))
        };
        // The machine may not have kept them all in the cache while they were written.
        for path in footprint::files(tacit.store().as_ref()) {
            File::open(path).and_then(|mut file| std::io::copy(&mut file, &mut Vec::new())).ok();
        }
        let rows = [
            ("cached", microseconds()?),
            ("not cached", uncached(tacit.store().as_ref(), microseconds)?),
        ];
        server.stop();
        let levels = levels(&tacit)?;
        for (cache, [get, set, alone]) in rows {
            let millions = keys / 1_000_000;
            println!(
                "| {millions} million | {cache} | {levels} | {get:.1} | {set:.1} | {alone:.0} |"
            );
        }
    }
    Ok(())
}
