//! The forest: Ring ORAM as many wide, shallow trees whose buckets are immutable objects.
//!
//! Nothing here uses the store, reads a clock or owns a generator. An epoch is [`Forest::plan`],
//! [`Forest::reads`] once the intent is durable, [`Forest::fetch`] and [`Forest::commit`]. An
//! eviction is [`Forest::start_eviction`], [`Eviction::run`] on any thread, and
//! [`Forest::finish_eviction`]. Each step returns what the log must hold to repeat it.
//!
//! None of those steps shows its caller a label, or whether a block is in the stash. Only a
//! checkpoint's or a worker request's opaque bytes, and [`Forest::status_of`] and its like, which are for offline
//! readers, tell of either.

mod access;
mod blocks;
mod bucket;
mod buckets;
mod bulk_load;
mod derive;
mod eviction;
#[cfg(feature = "faults")]
pub mod faults;
mod forest;
mod geometry;
mod offline;
mod offload;
mod position;
mod reads;
mod recovery;
mod replacement;
mod rewrite;
mod sweep;
#[cfg(test)]
mod tests;
mod unlogged;

use borsh::{BorshDeserialize, BorshSerialize};

pub use access::{Commit, Intent};
pub use blocks::EpochBlocks;
pub use bucket::BucketFile;
pub use bulk_load::Leaf;
pub use derive::Sizing;
pub use eviction::{Evicted, Eviction, EvictionNote, NewBucket};
pub use forest::Forest;
pub use geometry::{Geometry, Level};
pub use offline::{BlockCopy, CopyStatus};
pub use offload::WorkerRequest;
pub use position::Lookahead;
pub use reads::{Opened, Reads};
pub use recovery::Head;
pub use replacement::Contents;
pub use sweep::StashSweep;
pub use unlogged::UnloggedRead;

/// A block's secret address: its index among all the blocks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize)]
pub struct BlockId(pub u32);

impl BlockId {
    /// Stands for no block, in a dummy slot or a padding access.
    const NONE: Self = Self(u32::MAX);

    /// The block's index.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Why the forest cannot go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// What the store returned is not what was written.
    #[error(transparent)]
    Log(#[from] tacit_log::Error),
    /// A bucket ran out of slots, or the stash of room, which has a chance below 2^-80.
    #[error("{0}. No data is lost: run `tacit rebuild`")]
    BoundHit(&'static str),
}

/// The result of work on the forest.
pub type Result<T> = std::result::Result<T, Error>;

/// A map that iterates in the same order on every run.
type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;
