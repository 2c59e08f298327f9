//! Measures super blocks against their absence.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use tacit_db::Prefetch::{self, Adaptive, Constant, Off, Static};
use tacit_workloads::super_blocks::{Cost, Series, Setup};
use tacit_workloads::{Scale, Workload};

const PASSES: usize = 8;
/// The last of them, which count as settled.
const SETTLED: usize = 3;
/// The windows of a workload. The first half warms the groups and the cache up.
const WINDOWS: usize = 24;

fn setup<'a>(modes: &'a [Prefetch], folder: &'a Path) -> Setup<'a> {
    Setup { modes, scale: Scale::Full, folder }
}

/// The cost of the last few rounds together.
fn last(series: &Series, rounds: usize) -> Cost {
    series.rounds.iter().rev().take(rounds).sum()
}

/// Two cells: the accesses for each commit, and the speed as a multiple of that of `off`.
fn cells(series: &Series, off: &Series, rounds: usize) -> String {
    let (own, off) = (last(series, rounds), last(off, rounds));
    let speed = own.commits / own.seconds * off.seconds / off.commits;
    format!("{:.3} | {speed:.2}", own.accesses / own.commits)
}

fn rate(series: &Series) -> f64 {
    let all = last(series, usize::MAX);
    all.commits / all.seconds
}

pub fn locality(folder: &Path) -> Result<()> {
    let setup = setup(&[Off, Static, Adaptive], folder);
    println!(
        "| In order | Off, reads a second | Static: accesses | Static: speed | Adaptive: accesses | Adaptive: speed | Settled: accesses | Settled: speed |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|--:|");
    for percent in (0..=100).step_by(20) {
        let all = setup.array(&[(0, percent); PASSES])?;
        let [fixed, dynamic, settled] = [(1, SETTLED), (2, PASSES), (2, SETTLED)]
            .map(|(index, rounds)| cells(&all[index], &all[0], rounds));
        println!("| {percent}% | {:.0} | {fixed} | {dynamic} | {settled} |", rate(&all[0]));
    }
    Ok(())
}

fn rows(title: &str, setup: &Setup<'_>, all: &[Series]) {
    for (mode, series @ Series { stats, .. }) in setup.modes.iter().zip(all) {
        print!("| {title} | `{mode}` | {:.0} ", rate(series));
        print!("| {} ", cells(series, &all[0], usize::MAX));
        println!("| {:.2} | {} | {} |", stats.hit_rate(), stats.merges, stats.breaks);
    }
}

pub fn workloads(folder: &Path) -> Result<()> {
    println!(
        "| Workload | Mode | Commits a second | Accesses | Speed | Hit rate | Merges | Breaks |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|--:|");
    let every_mode = setup(&[Off, Static, Constant, Adaptive], folder);
    let passes = [0, 50, 0, 50].map(|start| [(start, 50); 5]);
    rows("Phase change", &every_mode, &every_mode.array(passes.as_flattened())?);
    for workload in [Workload::YcsbE, Workload::Tpcc] {
        let setup = setup(&[Off, Adaptive], folder);
        let mut all = setup.workload(workload, WINDOWS, Duration::from_secs(2))?;
        all.iter_mut().for_each(|series| drop(series.rounds.drain(..WINDOWS / 2)));
        rows(&workload.to_string(), &setup, &all);
    }
    Ok(())
}
