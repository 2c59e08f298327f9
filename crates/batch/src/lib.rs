//! What the cluster's balancers and shards compute, after "Snoopy: Surpassing the Scalability
//! Bottleneck of Oblivious Storage" (SOSP 2021). It does no I/O.
//!
//! Frames, requests, responses and stored records are all rows of one layout, which [`Head`]
//! describes. They pass through these steps:
//!
//! 1. An [`Intake`] gives each frame its secret id, and checks its client's [`Rights`].
//! 2. An [`Admission`] defers the commands that store several keys, if there may be no room for all.
//! 3. An [`Epoch`] sorts and deduplicates the frames, and pads them into one batch for each shard.
//! 4. Each shard's [`Table`] answers its batch in one pass.
//! 5. The [`Epoch`] takes the responses back to the frames.
//!
//! No branch or address depends on a row's contents, except in [`clear`] and [`Pipeline`], which
//! are for trusted machines. A [`Backlog`] brings a table up to date from its log.

mod admission;
mod backlog;
mod bin;
mod bound;
pub mod clear;
mod distinct;
mod epoch;
mod head;
mod intake;
mod pipeline;
mod shape;
mod spread;
mod sweep;
mod table;
#[cfg(test)]
mod tests;

pub use admission::{Admission, Count};
pub use backlog::Backlog;
pub use bound::bound;
pub use epoch::Epoch;
pub use head::Head;
pub use intake::{Client, Intake, Rights, Router};
pub use pipeline::{Deferral, Pipeline};
pub use shape::{MAX_VALUE_BYTES, Shape, most_frames, width};
pub use table::Table;

/// Why a batch was refused. Nothing was changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// More ids fell together than padding allows for, which by chance is below 2^-128.
    #[error("a batch overflowed its padding, which means that its keys were chosen to collide")]
    Overflow,
    /// The batch is not one that a balancer makes for this shard.
    #[error("a batch is out of order, or belongs to another shard")]
    Malformed,
}
