//! Where a clocked pace stands in its epoch, and the choice of rung once in each window.

use tacit_audit::{Batch, Rung, Schedule};

use crate::engine::{Price, Room};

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

pub struct Ladder {
    schedule: Schedule,
    started: u64,
    /// The rung of the next batch, and its place in its epoch.
    pub rung: u8,
    place: u32,
    /// The last window in which a rung was chosen.
    window: u64,
    usage: Usage,
}

impl Ladder {
    /// Starts on the top rung.
    pub fn new(schedule: Schedule, started: u64) -> Self {
        Self { schedule, started, rung: 0, place: 0, window: 0, usage: Usage::default() }
    }

    pub fn rung(&self) -> Rung {
        self.schedule.rungs[usize::from(self.rung)]
    }

    pub fn next_batch(&self) -> Batch {
        self.rung().batch(self.place)
    }

    pub fn next_room(&self) -> Room {
        room(self.rung(), self.place)
    }

    /// Moves past a batch, of which transactions take `price`.
    pub fn pass(&mut self, price: Price, is_full: bool) {
        self.place = (self.place + 1) % self.rung().read_batches;
        self.usage.microseconds += self.rung().interval;
        self.usage.slots += price.slots as u64;
        self.usage.batches += 1;
        self.usage.busy += u64::from(price.slots + price.accesses > 0);
        self.usage.full += u64::from(is_full);
    }

    /// Chooses a rung, if an epoch starts next and the last deadline was in a new window.
    ///
    /// `open` is what transactions take of the open batch, unless the clerk is late. It must fit the
    /// new rung, as a later batch may have to commit it. Returns the room that it must keep to.
    pub fn choose(&mut self, due: u64, open: Option<Price>) -> Option<Room> {
        let window = (due - self.started) / self.schedule.window;
        if self.place != 0 || std::mem::replace(&mut self.window, window) == window {
            return None;
        }
        let (usage, rungs) = (std::mem::take(&mut self.usage), &self.schedule.rungs);
        let is_enough = |rung: &Rung| {
            let reads = usage.microseconds / rung.interval * u64::from(rung.read_batch);
            let added_wait = usage.busy * (rung.interval - rungs[0].interval);
            2 * usage.slots <= reads
                && 4 * added_wait <= usage.microseconds
                && 4 * usage.full <= usage.batches
        };
        let fits = |rung: &Rung| open.is_some_and(|open| open.fits(room(*rung, 0).all));
        let old = usize::from(self.rung);
        let suits =
            |&index: &usize| is_enough(&rungs[index]) && (index <= old || fits(&rungs[index]));
        self.rung = (1..rungs.len()).rev().find(suits).unwrap_or(0) as u8;
        (usize::from(self.rung) > old).then(|| self.next_room())
    }
}

fn room(rung: Rung, place: u32) -> Room {
    let Batch { reads, writes } = rung.batch(place);
    Room::clocked(reads as usize, writes as usize, rung.write_batch as usize)
}
