//! Measures what takes more than one machine.
//!
//! `cargo run --release -p tacit-bench --bin scaling` prints Markdown tables, in about eight minutes.

mod distance;
mod growth;
mod load;
mod stores;
mod takeover;
mod workers;

use anyhow::Result;
use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Stores,
    Workers,
    Growth,
    Distance,
    Takeover,
}

/// Measures what takes more than one machine, and prints Markdown tables.
#[derive(Parser)]
struct Options {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    #[command(flatten)]
    tacit: tacit_bench::Binary,
}

fn main() -> Result<()> {
    let (options, target) = (Options::parse(), tacit_bench::target()?);
    let binary = options.tacit.path(&target)?;
    let parts = if options.parts.is_empty() { Part::value_variants() } else { &options.parts };
    parts.iter().try_for_each(|part| {
        let measure = match part {
            Part::Stores => stores::measure,
            Part::Workers => workers::measure,
            Part::Growth => growth::measure,
            Part::Distance => distance::measure,
            Part::Takeover => takeover::measure,
        };
        measure(&binary, &target)
    })
}
