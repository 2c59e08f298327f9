//! Measures recovery after a long history of single commands, from a store that is 10 ms away.

#![expect(clippy::disallowed_methods, reason = "a benchmark reads the clock")]

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tacit_db::bench::{Delay, on_store, open_delayed};
use tacit_db::{Batches, Bytes, Home, Location, Pace, Record, Settings, Vault};
use tacit_store::CloudStore;

use crate::measure::verdict;

const ROUND_TRIP: Duration = Duration::from_millis(10);
const TARGET: Duration = Duration::from_secs(3);
/// The history is cut into this many parts, with a recovery after each.
const PARTS: u64 = 4;
/// The keys that are loaded first, and the commands that follow, each in an epoch of its own.
const KEYS: u64 = 1_000_000;
const COMMANDS: u64 = 160_000;

fn record(number: u64) -> Record {
    Record {
        key: format!("key:{number:012}").into(),
        value: Bytes::from_static(&[b'v'; 160]),
        expiry: None,
    }
}

pub fn run(folder: &Path) -> Result<()> {
    println!(
        "| Store | Slowest recovery, s | With a fixed pace | Target | Result |\n|---|--:|--:|---|---|"
    );
    for (name, has_objects) in [("A directory", false), ("An object for each record", true)] {
        let folder = tempfile::tempdir_in(folder)?;
        let location = Location::Directory(folder.path().join("vault"));
        let mut vault = Vault::new(location, Home::at(folder.path().join("keys")))?;
        if has_objects {
            let objects = Arc::new(object_store::memory::InMemory::new());
            vault = on_store(vault, Arc::new(CloudStore::new(objects)?));
        }
        let times = measure(&vault)?;
        let result = verdict(times.iter().all(|&time| time < TARGET));
        let [burst, fixed] = times.map(|time| time.as_secs_f64());
        println!("| {name} | {burst:.2} | {fixed:.2} | under {TARGET:?} | {result} |");
    }
    Ok(())
}

/// The longest times from opening the store to the reply of a first read: in bursts, and on a clock.
fn measure(vault: &Vault) -> Result<[Duration; 2]> {
    vault.init(&Settings { capacity: Some(1 << 30), ..Settings::default() })?;
    let mut db = vault.open_patiently()?;
    let mut load = db.load();
    (0..KEYS).try_for_each(|number| load.add(record(number)))?;
    load.commit()?;
    let (delay, mut slowest) = (Delay::default(), [Duration::ZERO; 2]);
    for part in 0..PARTS {
        delay.set(Duration::ZERO);
        for number in (part..COMMANDS).step_by(PARTS as usize) {
            let Record { key, value, .. } = record(number * 7919 % KEYS);
            db.set(&key, value)?;
        }
        delay.set(ROUND_TRIP);
        let paces = [Pace::Burst, Pace::Fixed(Batches::default())];
        for (pace, slowest) in paces.into_iter().zip(&mut slowest).rev() {
            db.close()?;
            let start = Instant::now();
            db = open_delayed(&vault.clone().with_pace(pace), delay.clone())?;
            ensure!(db.get(&record(0).key)?.is_some(), "a key is lost");
            eprintln!("After part {part}: {:.2?}", start.elapsed());
            *slowest = start.elapsed().max(*slowest);
        }
    }
    Ok(slowest)
}
