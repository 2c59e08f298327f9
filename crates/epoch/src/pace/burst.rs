//! The burst pace: silent until there is work, and then [`Stages`] of padded batches.
//!
//! The store's answers are the clock. Each record but a burst's first leaves a public delay after the
//! reads before it are back.

use super::{
    Cover, Deadline, Fill, Ladder, LastBatch, NextBatch, Policy, Stages, Status, Strain, Upkeep,
};
use crate::Recorder;

/// The delay's two parts each have some microseconds, some nanoseconds for each access, and some more
/// for each KiB of it.
const TURN: [u64; 3] = [280, 5000, 1000];
const SEALING: [u64; 3] = [30, 700, 1500];
/// The turn is at least one part in this many of the time that the store took over the last record.
const ROUND_TRIP_PARTS: u64 = 10;
/// About what the store takes over a batch's bytes.
const MOVING: [u64; 3] = [0, 0, 4000];
/// Wider batches gain little once that and the delay are this many times the store's quickest answer,
/// or these microseconds. They would only leave more places empty.
const WIDE_ENOUGH: u64 = 16;
const LEAST_ROUND_TRIP: u64 = 250;
/// How much of the store's time a batch may take beyond the quickest, unless that itself took longer.
/// A command spans about three batches, and a Redis client wants its reply within 2.5 s.
const STORE_TIME: u64 = 400_000;
/// The same where all clients wait. The transactions of files leave much of a narrow batch empty.
const PATIENT_STORE_TIME: u64 = 3_000_000;
/// Slow evictions hold a batch back until it has taken this long at most.
const LONGEST_HELD: u64 = 480_000;

/// The policy that climbs a [`Ladder`].
pub struct Burst {
    ladder: Ladder,
    block_size: u64,
    /// How long a burst may go on once the database is closing, and when that is over.
    patience: u64,
    ends_at: Option<u64>,
    stages: Option<Stages>,
    /// The least time that the store has taken over a record of this burst.
    round_trip: u64,
    /// The same for a record and its reads together.
    quickest_batch: u64,
}

impl Burst {
    /// It starts silent. `patience` is in microseconds.
    pub fn new(ladder: Ladder, block_size: u32, patience: u64) -> Self {
        let (block_size, ends_at, stages) = (block_size.into(), None, None);
        Self {
            ladder,
            block_size,
            patience,
            ends_at,
            stages,
            round_trip: u64::MAX,
            quickest_batch: u64::MAX,
        }
    }

    fn part(&self, [least, access, kib]: [u64; 3], accesses: usize) -> u64 {
        least + accesses as u64 * (access + kib * self.block_size / 1024) / 1000
    }

    /// How a batch's width suits the store, by the time of its requests and of its evictions.
    fn strain(&mut self, last: LastBatch, status: &Status) -> Strain {
        let time = last.append_time + last.read_time;
        // The width is not why the narrowest batches are slow.
        let is_narrowest = last.accesses <= self.ladder.width(0);
        self.quickest_batch =
            time.min(self.quickest_batch.saturating_mul(1 + u64::from(is_narrowest)));
        let upkeep = match status.upkeep {
            Upkeep::Measured(time) => time,
            // An access writes one slot and reads at least two.
            Upkeep::Slots(count) => {
                let writing = last.append_time - self.round_trip;
                count * writing + count * (time - self.quickest_batch).saturating_sub(writing) / 2
            }
        };
        // Evictions get some room to spare, since they cannot use the link all the time.
        let cost = (time - self.quickest_batch).max(upkeep + upkeep / 2);
        let most = if status.is_patient { PATIENT_STORE_TIME } else { STORE_TIME };
        match most.max(self.quickest_batch) {
            most if cost > most => Strain::TooWide,
            most if 2 * cost > most => Strain::Full,
            _ => Strain::None,
        }
    }

    /// What the stages are told of a batch.
    fn fill(&mut self, last: LastBatch, status: &Status) -> Fill {
        self.round_trip = self.round_trip.min(last.append_time);
        let time: u64 = [TURN, SEALING, MOVING].map(|it| self.part(it, last.accesses)).iter().sum();
        let strain = self.strain(last, status);
        let (quickest, at_store) = (self.quickest_batch, last.append_time + last.read_time);
        let delay = |accesses| self.part(TURN, accesses) + self.part(SEALING, accesses);
        Fill {
            time: delay(last.accesses) + at_store,
            time_if_halved: delay(last.accesses / 2) + quickest.midpoint(at_store),
            used: last.used.map(|_| last.work),
            rushed: last.used.map_or(Some(0), |used| last.is_rushed.then_some(used.slots)),
            is_wide_enough: time > WIDE_ENOUGH * self.round_trip.max(LEAST_ROUND_TRIP),
            has_work: status.has_work || status.has_open_work,
            least_width: status.least_width,
            strain,
        }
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
                let fill = self.fill(last, status);
                self.stages.take().and_then(|stages| stages.after(fill)).filter(|_| !is_over)
            }
            None if is_over || !(status.has_work || status.needs_record) => return None,
            None => {
                (self.round_trip, self.quickest_batch) = (u64::MAX, u64::MAX);
                Some(Stages::new(self.ladder))
            }
        };
        let (width, rung) = self.stages.as_ref().map_or((0, 0), |it| (it.width(), it.rung()));
        let deadline = status.open.map(|last| {
            let accesses = width.max(last.accesses);
            let usual = self.part(TURN, accesses);
            let needs = self.stages.as_ref().map_or(usual, |stages| stages.stretch(usual));
            let held = LONGEST_HELD.saturating_sub(last.append_time + last.read_time);
            let turn = needs.max(last.append_time / ROUND_TRIP_PARTS).max(status.hold.min(held));
            Deadline::after(
                now,
                (needs, turn),
                self.part(SEALING, accesses) + status.install_time,
                rung,
            )
        });
        // Growth in the middle of a stage would show how far the work had come.
        let may_reshape = self.stages.as_ref().map_or(!is_over, Stages::starts_stage);
        let (reads, room) = (width, self.stages.as_ref().map_or(0, Stages::room));
        Some(NextBatch::Padded { reads, writes: 0, room, largest: width, deadline, may_reshape })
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
