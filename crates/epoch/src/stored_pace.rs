//! The pace that a store remembers, as its layout holds it.

use borsh::{BorshDeserialize, BorshSerialize};

/// Which of the four it is.
#[derive(Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum PaceKind {
    /// On a clock, at one rate.
    Fixed,
    /// On a clock, at one of a few rates.
    Stepped,
    /// In bursts that work starts.
    Burst,
    /// When there is work.
    OnDemand,
}

/// A pace as the user gave it. Every kind takes the same room, and a size that was not given has
/// all its bits set. Times are in microseconds.
#[derive(Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct StoredPace {
    /// Its kind.
    pub kind: PaceKind,
    /// The accesses a second, as the bits of an `f64`.
    pub rate: u64,
    /// The time from one read batch to the next.
    pub interval: u64,
    /// The read batches in an epoch.
    pub read_batches: u32,
    /// The paths that each of them reads.
    pub read_batch: u32,
    /// The blocks that an epoch can write with no read.
    pub write_batch: u32,
    /// How long a stepped pace keeps to one rate.
    pub window: u64,
}
