//! The public sizes of a cluster.

use tacit_oblivious::LANE_BYTES;

use crate::bound;

/// The largest value size that a cluster can have.
pub const MAX_VALUE_BYTES: usize = 16 << 10;
/// An epoch has at most two to this many frames, and at most this many bytes of them.
pub(crate) const ARRIVAL_BITS: u32 = 17;
const EPOCH_BYTES: usize = 32 << 20;
/// A bin's records take about this much. Smaller bins need more padding, and larger more levels.
const BIN_BYTES: usize = 3 << 20;
const FEWEST_IN_BIN: usize = 2048;

/// The lanes in a row whose value has up to `value_size` bytes.
pub fn width(value_size: usize) -> usize {
    1 + value_size.div_ceil(LANE_BYTES).max(1)
}

/// The most frames in an epoch.
pub fn most_frames(width: usize) -> usize {
    (EPOCH_BYTES / (width * LANE_BYTES)).min(1 << ARRIVAL_BITS)
}

/// How the records are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The lanes in a row.
    pub width: usize,
    /// The number of shards.
    pub shards: usize,
    /// The most records in one shard.
    pub capacity: usize,
    /// The bins in a shard.
    pub bins: usize,
    /// The rows in a bin, used or not.
    pub bin_rows: usize,
}

impl Shape {
    /// The shape in which any `records` fit.
    pub fn new(records: usize, value_size: usize, shards: usize) -> Self {
        let (width, capacity) = (width(value_size), bound(records, shards));
        let in_bin = (BIN_BYTES / (width * LANE_BYTES)).max(FEWEST_IN_BIN);
        let bins = capacity.div_ceil(in_bin).max(1);
        Self { width, shards, capacity, bins, bin_rows: bound(capacity, bins) }
    }

    /// The bytes in a row.
    pub fn row_bytes(&self) -> usize {
        self.width * LANE_BYTES
    }

    /// The rows in one shard, used or not.
    pub fn rows(&self) -> u64 {
        self.bins as u64 * self.bin_rows as u64
    }

    /// The bytes of one shard's rows.
    pub fn shard_bytes(&self) -> u64 {
        self.rows() * self.row_bytes() as u64
    }
}
