//! The same commands at ten times the data, and with the store's files out of the page cache.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::fs::{Advice, fadvise};
use tacit_harness::{Tacit, run as output};

use super::{KEYS, SECONDS, footprint, loaded};
use crate::load::LOADS;
use crate::measure::{medians, peak_resident, verdict, while_repeating};
use crate::site::Site;

const KEY_BYTES: f64 = 16.0;
/// A block with its header.
const STASHED_BYTES: f64 = 208.0;
const MOST_BYTES_A_KEY: f64 = 40.0;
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

/// The levels of the forest, and the mean bytes of its stash.
fn shape(tacit: &Tacit) -> Result<(f64, f64)> {
    let info: serde_json::Value =
        serde_json::from_str(&output(tacit.command("info").arg("--json")))?;
    let number = |name| info["geometry"][name].as_f64().context("the geometry is missing");
    Ok((
        number("levels")?,
        number("trees")? * number("accesses_per_eviction")? / 2.0 * STASHED_BYTES,
    ))
}

pub fn run(site: &Site) -> Result<()> {
    println!("| Keys | Store's files | Levels | GET, µs | SET, µs | One connection's GET, µs |");
    println!("|---|---|--:|--:|--:|--:|");
    let mut peaks = Vec::new();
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
        let peak = peak_resident(server.id())? as f64;
        server.stop();
        let (levels, stash) = shape(&tacit)?;
        for (cache, [get, set, alone]) in rows {
            let millions = keys / 1_000_000;
            println!(
                "| {millions} million | {cache} | {levels} | {get:.1} | {set:.1} | {alone:.0} |"
            );
        }
        peaks.push((keys as f64, peak, stash));
    }

    println!(
        "\n| Keys | Peak resident, MB | Stash, MB | Bytes a key, beyond its own and the stash | Target | Result |"
    );
    println!("|---|--:|--:|--:|--:|---|");
    let row = |name: &str, (keys, peak, stash): (f64, f64, f64), is_judged: bool| {
        let bytes = (peak - stash) / keys - KEY_BYTES;
        let judged = format!("{MOST_BYTES_A_KEY} | {}", verdict(bytes <= MOST_BYTES_A_KEY));
        let judged = if is_judged { &judged } else { "|" };
        println!("| {name} | {:.0} | {:.0} | {bytes:.1} | {judged} |", peak / 1e6, stash / 1e6);
    };
    let (few, many) = (peaks[0], peaks[1]);
    row("2 million, with all buffers", few, false);
    row("20 million, with all buffers", many, false);
    row("The 18 million more", (many.0 - few.0, many.1 - few.1, many.2 - few.2), true);
    Ok(())
}
