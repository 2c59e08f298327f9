//! The confidential cluster against the `rostl` crates.

mod hash_table;
mod peer;
pub mod planner;
pub mod primitives;
pub mod scaling;
pub mod serving;
pub mod shard;

pub use self::peer::Peer;
use crate::measure::{medians, time};

const VALUE_BYTES: usize = 160;
/// The records that are sorted, in one shard, and in the peer's map.
const ROWS: usize = 1 << 20;
/// The records in a whole cluster.
const RECORDS: u64 = 2_000_000;
/// How often each figure is measured. The median counts.
const ROUNDS: usize = 5;
