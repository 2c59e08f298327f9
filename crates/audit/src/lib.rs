//! Evidence of privacy that a sceptic can rerun.
//!
//! A trace is what a store saw, as [`Line`]s. [`simulate`] makes one from public parameters alone,
//! and an [`Audit`] compares a real one with that. The simulator calls none of the engine's code: its
//! sizes come from `docs/reference/format.md`, and its schedule from `docs/internals/scheduling.md`.

mod audit;
mod bursts;
mod file;
mod objects;
mod pending;
mod reads;
mod report;
mod schedule;
mod server;
mod shape;
mod simulation;
mod simulator;
#[cfg(test)]
mod tests;
mod timetable;
mod timing;
mod trace;
mod uniformity;
mod usage;

pub use audit::Audit;
pub use bursts::{Burst, Ladder};
pub use file::read_lines;
pub use report::{Check, Finding, Report, Verdict};
pub use schedule::{Rung, Schedule};
pub use shape::{Level, Shape};
pub use simulation::{simulate, simulate_bursts};
pub use trace::{BatchSize, Counts, Cue, Event, Line, Ranges, Request, Start, VERSION};
pub use usage::Usage;

/// Why a trace cannot be audited.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file cannot be read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// This line is not what a server writes.
    #[error("line {0} {1}")]
    Damaged(u64, String),
    /// No server got as far as opening its store.
    #[error("it is empty, or no server in it got as far as opening its store")]
    Empty,
}
