//! The on-demand pace: a batch of the size of the work, as soon as there is work.

use super::{Cover, NextBatch, Policy, Status, Upkeep, Urgency};
use crate::MIN_SHARE;

/// Batches shrink when their reads or their record take longer than this, or their evictions half as
/// long. They grow when each takes under a quarter of that.
const SLOW: u64 = 1_000_000;
/// Slow evictions hold a batch back until it has taken this long at most.
const LONGEST_HELD: u64 = 750_000;
/// The largest batch before the store's speed is known.
const FIRST_LIMIT: usize = 1024;

pub struct OnDemand {
    /// The largest batch that the forest allows, and the largest for now, by the store's speed.
    most: usize,
    limit: usize,
    /// The padding that the last batch would have had, if it had no reads.
    idle_padding: usize,
}

impl OnDemand {
    pub fn new(most: usize) -> Self {
        Self { most, limit: most.min(FIRST_LIMIT), idle_padding: 0 }
    }
}

impl Policy for OnDemand {
    fn next(&mut self, status: &Status, _: u64) -> Option<NextBatch> {
        let mut hold = 0;
        if let Some(open) = status.open {
            hold = status.hold.min(LONGEST_HELD.saturating_sub(open.append_time + open.read_time));
            let upkeep = if let Upkeep::Measured(time) = status.upkeep { time } else { 0 };
            let time = open.read_time.max(open.append_time).max(2 * upkeep);
            if time > SLOW && open.accesses > MIN_SHARE {
                let fitting = open.accesses as u64 * (SLOW / 2) / time;
                self.limit = (fitting as usize).max(2 * MIN_SHARE);
            } else if time < SLOW / 4 {
                self.limit = self.limit.max(2 * open.accesses).min(self.most);
            }
        }
        let whole = self.limit / 2;
        let accesses = if status.room >= whole { status.room.min(self.limit) } else { 0 };
        (status.needs_record || status.has_work && accesses > 0).then_some(NextBatch::AsProposed {
            accesses,
            whole,
            hold,
        })
    }

    /// Clients keep most of the speed, and while none comes the batches double.
    fn padding(&mut self, reads: usize, urgency: Urgency) -> usize {
        let idle = if reads == 0 { (2 * self.idle_padding).clamp(1, self.limit) } else { 0 };
        self.idle_padding = idle;
        match urgency {
            Urgency::None => 0,
            Urgency::Low => idle + reads.div_ceil(2),
            Urgency::High => usize::MAX,
        }
    }

    fn cover(&self) -> Cover {
        Cover::None
    }

    fn largest_batch(&self) -> Option<usize> {
        None
    }
}
