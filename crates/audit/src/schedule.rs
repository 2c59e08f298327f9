//! The public parameters of a clocked pace, as a trace has them. The engine has its own, and cannot
//! call the methods here, so one mistake cannot pass on both sides.

use serde::{Deserialize, Serialize};

use crate::{BatchSize, Shape};

/// One rate of a clocked pace. An epoch is its read batches, and one write batch with the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rung {
    /// R: the read batches in an epoch.
    pub read_batches: u32,
    /// The paths that each reads.
    pub read_batch: u32,
    /// The blocks that an epoch writes with no read.
    pub write_batch: u32,
    /// The microseconds from one read batch to the next.
    pub interval: u64,
}

impl Rung {
    /// The batch at this place in an epoch.
    pub(crate) fn batch(&self, place: u32) -> BatchSize {
        let is_last = place + 1 == self.read_batches;
        BatchSize { reads: self.read_batch, writes: if is_last { self.write_batch } else { 0 } }
    }

    /// The accesses of its largest batch.
    pub(crate) fn most(&self) -> u64 {
        u64::from(self.read_batch) + u64::from(self.write_batch)
    }
}

/// A clocked pace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    /// The ladder, fastest first. A fixed pace has one rung.
    pub rungs: Vec<Rung>,
    /// The microseconds for which a choice of rung holds: `u64::MAX` at a fixed pace.
    pub window: u64,
}

impl Schedule {
    /// The most that the choices of rung can tell the store in a day.
    pub(crate) fn bits_per_day(&self) -> f64 {
        (self.rungs.len() as f64).log2() * 86_400e6 / self.window as f64
    }

    pub(crate) fn is_possible(&self, shape: &Shape) -> bool {
        let is_possible = |rung: &Rung| {
            rung.read_batches > 0
                && rung.most() <= u64::from(shape.lag / 2)
                && (1..1 << 40).contains(&rung.interval)
        };
        self.window > 0 && !self.rungs.is_empty() && self.rungs.iter().all(is_possible)
    }
}
