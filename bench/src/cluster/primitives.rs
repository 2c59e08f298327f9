//! Sort and compaction of records with an 8-byte key and a 160-byte value.

use anyhow::{Result, ensure};
use rayon::ThreadPoolBuilder;
use tacit_oblivious::{Choice, LANE_BYTES, Route, Rows};

use super::{ROUNDS, ROWS, VALUE_BYTES, medians, rostl, time};
use crate::measure::verdict;
use crate::site::Site;

/// Keys, and rows of `bytes` that start with them.
fn records(count: usize, bytes: usize) -> (Vec<[u64; 1]>, Rows) {
    let keys: Vec<[u64; 1]> = (0..count).map(|_| [rand::random()]).collect();
    let mut rows = Rows::zeroed(bytes.div_ceil(LANE_BYTES), count);
    rows.iter_mut().zip(&keys).for_each(|(row, [key])| row[0].0[0] = *key);
    (keys, rows)
}

fn sort(count: usize, threads: usize) -> Result<f64> {
    let pool = ThreadPoolBuilder::new().num_threads(threads).build()?;
    let (mut keys, mut rows) = records(count, VALUE_BYTES);
    let repeats = (ROWS / 4 / count).max(1);
    let sorts = || (0..repeats).for_each(|_| Route::sort(&mut keys).apply(&mut rows));
    let (seconds, ()) = pool.install(|| time(sorts));
    ensure!(rows.iter().is_sorted_by_key(|row| row[0].0[0]), "the sort is wrong");
    Ok(seconds / repeats as f64)
}

/// Here the key travels in the row, which so has 192 bytes.
fn compact() -> Result<f64> {
    let (_, mut rows) = records(ROWS, 8 + VALUE_BYTES);
    let (seconds, ()) = time(|| {
        Route::compact(rows.iter().map(|row| Choice::from_bit(!row[0].0[0]))).apply(&mut rows)
    });
    ensure!(rows.iter().is_sorted_by_key(|row| row[0].0[0] & 1), "the compaction is wrong");
    Ok(seconds)
}

pub fn run(site: &Site) -> Result<()> {
    let mut peer = rostl(site)?;
    let [their_sort, one, two, their_compaction, compaction] = medians(ROUNDS, || {
        Ok([peer.ask("sort")?, sort(ROWS, 1)?, sort(ROWS, 2)?, peer.ask("compact")?, compact()?])
    })?;
    println!("| 2^20 records | Tacit, ms | Against | Its ms | Times as fast | Target | Result |");
    println!("|---|--:|---|--:|--:|--:|---|");
    for (name, own, against, other, target) in [
        ("Sort, one core", one, "rostl-sort", their_sort, 1.0),
        ("Sort, two cores", two, "Tacit on one", one, 1.6),
        ("Compaction, one core", compaction, "rostl-sort", their_compaction, 1.0),
    ] {
        let (ratio, own, other) = (other / own, own * 1e3, other * 1e3);
        let result = verdict(ratio >= target);
        println!(
            "| {name} | {own:.0} | {against} | {other:.0} | {ratio:.2} | {target} | {result} |"
        );
    }
    println!("\n| Records sorted | Two cores over one |\n|--:|--:|");
    for count in [1 << 11, 1 << 13, 1 << 16] {
        let [one, two] = medians(ROUNDS, || Ok([sort(count, 1)?, sort(count, 2)?]))?;
        println!("| {count} | {:.2} |", one / two);
    }
    Ok(())
}
