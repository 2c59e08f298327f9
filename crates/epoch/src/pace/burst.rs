//! The burst pace: silent until there is work, and then [`Stages`] of padded batches.
//!
//! The store's answers are the clock. Each record but a burst's first leaves a public delay after the
//! reads before it are back.

use super::{Cover, Deadline, Fill, Ladder, NextBatch, Policy, Stages, Status};
use crate::Recorder;

/// The delay has these microseconds, so many nanoseconds for each access, and so many for each KiB.
const LEAST_DELAY: u64 = 200;
const ACCESS_NANOS: u64 = 6000;
const KIB_NANOS: u64 = 2500;
/// It is at least one part in this many of the time that the store took over the last record.
const ROUND_TRIP_PARTS: u64 = 10;

/// The policy that climbs a [`Ladder`].
pub struct Burst {
    ladder: Ladder,
    block_size: u64,
    /// How long a burst may go on once the database is closing, and when that is over.
    patience: u64,
    ends_at: Option<u64>,
    stages: Option<Stages>,
}

impl Burst {
    /// It starts silent. `patience` is in microseconds.
    pub fn new(ladder: Ladder, block_size: u32, patience: u64) -> Self {
        Self { ladder, block_size: block_size.into(), patience, ends_at: None, stages: None }
    }

    /// The time for the work on a batch, and for planning the next.
    fn delay(&self, accesses: usize, append_time: u64) -> u64 {
        let access = ACCESS_NANOS + KIB_NANOS * self.block_size / 1024;
        (LEAST_DELAY + accesses as u64 * access / 1000).max(append_time / ROUND_TRIP_PARTS)
    }
}

impl Policy for Burst {
    fn next(&mut self, status: &Status, now: u64) -> Option<NextBatch> {
        if status.is_stopping {
            self.ends_at.get_or_insert(now.saturating_add(self.patience));
        }
        let is_over = self.ends_at.is_some_and(|end| now > end);
        self.stages = match status.open {
            Some(last) => {
                let fill = Fill {
                    used: last.used.map(|_| last.work),
                    has_work: status.has_work || status.has_open_work,
                    least_width: status.least_width,
                };
                self.stages.take().and_then(|stages| stages.after(fill)).filter(|_| !is_over)
            }
            None if is_over || !(status.has_work || status.needs_record) => return None,
            None => Some(Stages::new(self.ladder)),
        };
        let (width, rung) = self.stages.as_ref().map_or((0, 0), |it| (it.width(), it.rung()));
        let deadline = status.open.map(|last| {
            let delay = self.delay(width.max(last.accesses), last.append_time);
            Deadline::after(now, delay, status.install_time, rung)
        });
        // Growth in the middle of a stage would show how far the work had come.
        let may_reshape = self.stages.as_ref().is_none_or(Stages::starts_stage);
        Some(NextBatch::Padded { reads: width, writes: 0, largest: width, deadline, may_reshape })
    }

    fn cover(&self) -> Cover {
        Cover::Bursts
    }

    fn largest_batch(&self) -> Option<usize> {
        Some(self.ladder.width(self.ladder.top))
    }

    fn start(&mut self, _: u64, recorder: &Recorder) {
        recorder.bursts(self.ladder);
    }
}
