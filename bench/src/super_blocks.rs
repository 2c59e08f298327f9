//! Measures super blocks against their absence.
//!
//! `cargo run --release -p tacit-bench --bin super-blocks` prints Markdown tables. It needs 8 GB of
//! disk, and about a quarter of an hour.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use tacit_db::Prefetch::{Adaptive, Constant, Off, Static};
use tacit_workloads::super_blocks::{Cost, Quiet, Series, Setup};
use tacit_workloads::{Scale, Workload};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PASSES: usize = 8;
/// The last of them, which count as settled.
const SETTLED: usize = 3;
/// The windows of a workload. The first half warms the groups and the cache up.
const WINDOWS: usize = 24;

/// Measures super blocks against their absence, and prints Markdown tables.
#[derive(Parser)]
struct Options {
    /// What to measure [default: all]
    parts: Vec<Part>,
    /// Where the stores go, on a real disk [default: Cargo's target folder]
    #[arg(long, value_name = "PATH")]
    folder: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Locality,
    Phases,
    Ycsb,
    Tpcc,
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

fn locality(setup: &Setup<'_>) -> Result<()> {
    println!(
        "| In order | Off, reads a second | Static: accesses | Speed | Adaptive: accesses | Speed | Settled: accesses | Speed |"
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

fn table(title: &str, setup: &Setup<'_>, all: &[Series]) {
    println!("| {title} | Commits a second | Accesses | Speed | Hit rate | Merges | Breaks |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for (mode, series @ Series { stats, .. }) in setup.modes.iter().zip(all) {
        print!("| {mode} | {:.0} | {} ", rate(series), cells(series, &all[0], usize::MAX));
        println!("| {:.2} | {} | {} |", stats.hit_rate(), stats.merges, stats.breaks);
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    // As the `tacit` command does.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 10_000);
    let folder = &options.folder.map_or_else(tacit_bench::target, Ok)?;
    let setup = |modes| Setup { modes, scale: Scale::Full, folder, watcher: &Quiet };
    let workload = |workload: Workload| {
        let setup = setup(&[Off, Adaptive]);
        let mut all = setup.workload(workload, WINDOWS, Duration::from_secs(2))?;
        all.iter_mut().for_each(|series| drop(series.rounds.drain(..WINDOWS / 2)));
        table(&workload.to_string(), &setup, &all);
        anyhow::Ok(())
    };
    for part in if options.parts.is_empty() { Part::value_variants() } else { &options.parts } {
        match part {
            Part::Locality => locality(&setup(&[Off, Static, Adaptive]))?,
            Part::Phases => {
                let setup = setup(&[Off, Static, Constant, Adaptive]);
                let passes = [0, 50, 0, 50].map(|start| [(start, 50); 5]);
                table("Phase change", &setup, &setup.array(passes.as_flattened())?);
            }
            Part::Ycsb => workload(Workload::YcsbE)?,
            Part::Tpcc => workload(Workload::Tpcc)?,
        }
        println!();
    }
    Ok(())
}
