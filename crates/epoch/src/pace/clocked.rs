//! The fixed and stepped paces: batches of fixed sizes on a clock, busy or idle.
//!
//! A stepped pace chooses a rung once in each window, and a fixed pace has only one.

use super::{Cover, Deadline, LastBatch, NextBatch, Policy, Status, padded_cost};
use crate::Recorder;

/// One rate of a clocked pace. An epoch is its read batches, and one write batch with the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rung {
    /// The read batches in an epoch.
    pub read_batches: u32,
    /// The paths that each reads.
    pub read_batch: u32,
    /// The blocks that an epoch writes with no read.
    pub write_batch: u32,
    /// The microseconds from one read batch to the next.
    pub interval: u64,
}

impl Rung {
    /// Its accesses a second.
    pub fn rate(&self) -> f64 {
        let writes = f64::from(self.write_batch) / f64::from(self.read_batches);
        (f64::from(self.read_batch) + writes) * 1e6 / self.interval as f64
    }

    /// The accesses of its largest batch.
    pub fn most(&self) -> u64 {
        u64::from(self.read_batch) + u64::from(self.write_batch)
    }

    /// The reads and writes of the batch at this place in an epoch.
    fn batch(&self, place: u32) -> (usize, usize) {
        let writes = if place + 1 == self.read_batches { self.write_batch } else { 0 };
        (self.read_batch as usize, writes as usize)
    }
}

/// The public parameters of a clocked pace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// The rungs, fastest first.
    pub rungs: Vec<Rung>,
    /// The microseconds for which a choice of rung holds: `u64::MAX` at a fixed pace.
    pub window: u64,
}

impl Schedule {
    /// Whether no rung is ever chosen.
    pub fn is_fixed(&self) -> bool {
        self.window == u64::MAX
    }

    /// The most that the choices of rung can tell the store in a day.
    pub fn bits_per_day(&self) -> f64 {
        (self.rungs.len() as f64).log2() * 86_400e6 / self.window as f64
    }
}

/// The use of one window's batches.
#[derive(Default)]
struct Usage {
    microseconds: u64,
    slots: u64,
    batches: u64,
    /// The batches that had any work, and those that had too much.
    busy: u64,
    full: u64,
}

/// The policy that keeps to a [`Schedule`].
pub struct Clocked {
    schedule: Schedule,
    started: u64,
    /// The rung of the next batch, and its place in its epoch.
    rung: u8,
    place: u32,
    /// The last window in which a rung was chosen.
    window: u64,
    usage: Usage,
}

impl Clocked {
    /// It starts on the top rung.
    pub fn new(schedule: Schedule) -> Self {
        Self { schedule, started: 0, rung: 0, place: 0, window: 0, usage: Usage::default() }
    }

    fn current(&self) -> Rung {
        self.schedule.rungs[usize::from(self.rung)]
    }

    /// Moves past a batch, and chooses a rung if an epoch starts next and the batch was in a new window.
    fn pass(&mut self, last: LastBatch) {
        let (rung, used) = (self.current(), last.used.unwrap_or_default());
        self.place = (self.place + 1) % rung.read_batches;
        self.usage.microseconds += rung.interval;
        self.usage.slots += used.slots as u64;
        self.usage.batches += 1;
        self.usage.busy += u64::from(used.slots + used.accesses > 0);
        self.usage.full += u64::from(last.is_full);
        let window = (last.due - self.started) / self.schedule.window;
        if self.place == 0 && std::mem::replace(&mut self.window, window) != window {
            self.rung = self.slowest_that_serves(last);
            self.usage = Usage::default();
        }
    }

    /// What transactions take of the last batch must fit a lower rung, which may have to commit it.
    fn slowest_that_serves(&self, last: LastBatch) -> u8 {
        let (usage, rungs) = (&self.usage, &self.schedule.rungs);
        let is_enough = |rung: &Rung| {
            let reads = usage.microseconds / rung.interval * u64::from(rung.read_batch);
            let added_wait = usage.busy * (rung.interval - rungs[0].interval);
            2 * usage.slots <= reads
                && 4 * added_wait <= usage.microseconds
                && 4 * usage.full <= usage.batches
        };
        let fits = |rung: &Rung| {
            let (reads, writes) = rung.batch(0);
            last.used.is_some_and(|used| used.fits(padded_cost(reads, reads + writes)))
        };
        let suits = |&index: &usize| {
            is_enough(&rungs[index]) && (index <= self.rung.into() || fits(&rungs[index]))
        };
        (1..rungs.len()).rev().find(suits).unwrap_or(0) as u8
    }
}

impl Policy for Clocked {
    fn next(&mut self, status: &Status, _: u64) -> Option<NextBatch> {
        let interval = self.current().interval;
        match status.open {
            Some(last) => self.pass(last),
            None if status.is_stopping => return None,
            None => {}
        }
        let due = status.open.map_or(self.started, |last| last.due) + interval;
        let (rung, deadline) = (self.current(), Deadline::new(due, interval, self.rung));
        let (reads, writes) = if status.is_stopping { (0, 0) } else { rung.batch(self.place) };
        let (largest, deadline) = (rung.most() as usize, Some(deadline));
        let room = reads + writes;
        Some(NextBatch::Padded { reads, writes, room, largest, deadline, may_reshape: true })
    }

    fn cover(&self) -> Cover {
        Cover::Clock
    }

    fn largest_batch(&self) -> Option<usize> {
        self.schedule.rungs.iter().map(|rung| rung.most() as usize).max()
    }

    fn rung(&self) -> Option<Rung> {
        Some(self.current())
    }

    fn start(&mut self, now: u64, recorder: &Recorder) {
        self.started = now;
        recorder.clock(&self.schedule, now);
    }
}
