//! The cues of a padded pace, which follow from its sizes, its choices and the count of accesses.

use crate::bursts::Stages;
use crate::simulator::Simulator;
use crate::{BatchSize, Counts, Cue, Ladder, Rung, Schedule};

/// A collection follows every this many evictions, and every piece.
const EVICTIONS_PER_COLLECTION: u64 = 4;

/// Where a clock has come to.
#[derive(Default)]
pub struct Clock {
    schedule: Schedule,
    started: u64,
    rung: u8,
    /// The next batch's place in its epoch.
    place: u32,
    /// The last window in which a rung was chosen.
    window: u64,
}

impl Clock {
    fn rung(&self) -> Rung {
        self.schedule.rungs[usize::from(self.rung)]
    }

    /// The batch after one that was due at `last`. It has `rung` if a choice is open.
    fn next(&mut self, last: u64, rung: u8) -> BatchSize {
        let window = last.saturating_sub(self.started) / self.schedule.window;
        if self.place == 0 && std::mem::replace(&mut self.window, window) < window {
            self.rung = rung.min((self.schedule.rungs.len() - 1).min(255) as u8);
        }
        let batch = self.rung().batch(self.place);
        self.place = (self.place + 1) % self.rung().read_batches;
        batch
    }
}

pub enum Pace {
    Clock(Clock),
    Bursts(Stages),
}

pub struct Timetable {
    pub pace: Pace,
    /// The last record's deadline.
    pub due: u64,
    collects: bool,
    /// Whether the server has ended its batches where only its own stop can.
    pub has_stopped: bool,
}

impl Timetable {
    pub fn on_a_clock(schedule: Schedule, started: u64) -> Self {
        let pace = Pace::Clock(Clock { schedule, started, ..Clock::default() });
        Self { pace, due: started, collects: false, has_stopped: false }
    }

    pub fn in_bursts(ladder: Ladder) -> Self {
        Self {
            pace: Pace::Bursts(Stages::new(ladder)),
            due: 0,
            collects: false,
            has_stopped: false,
        }
    }

    /// The time from the last record to the next, which only a clock has.
    pub fn interval(&self) -> Option<u64> {
        if let Pace::Clock(clock) = &self.pace { Some(clock.rung().interval) } else { None }
    }

    /// Whether the next record is the first of a stage, or the last of a burst. On a clock any may be.
    pub fn is_between_stages(&self) -> bool {
        !matches!(self.pace, Pace::Bursts(Stages { left: 1.., .. }))
    }

    fn largest_batch(&self) -> u64 {
        match &self.pace {
            Pace::Clock(clock) => clock.schedule.rungs.iter().map(Rung::most).max().unwrap_or(0),
            Pace::Bursts(Stages { ladder, .. }) => ladder.width(ladder.top),
        }
    }

    /// The next batch and its rung.
    fn batch(&mut self, rung: u8, stops: bool) -> (BatchSize, u8) {
        match &mut self.pace {
            Pace::Clock(clock) => {
                self.has_stopped = stops;
                (clock.next(self.due, rung), clock.rung)
            }
            Pace::Bursts(stages) => {
                let rung = stages.next((!stops).then_some(rung));
                self.has_stopped = stops && rung.is_some();
                let reads = rung.map_or(0, |rung| stages.ladder.width(rung) as u32);
                (BatchSize { reads, writes: 0 }, rung.filter(|_| !stops).unwrap_or(0))
            }
        }
    }

    /// How many accesses after it falls due an eviction takes effect.
    fn eviction_span(&self, Simulator { shape, .. }: &Simulator) -> u64 {
        let most = u64::from(shape.lag) - self.largest_batch();
        (u64::from(shape.evictors) * u64::from(shape.period)).min(most)
    }

    /// How far into its span work is written.
    fn to_write(&self, span: u64) -> u64 {
        let halfway = self.interval().map_or(0, |_| span.saturating_sub(self.largest_batch()) / 2);
        halfway.max(self.largest_batch())
    }

    /// The next record, if it leaves at `due`. It has `rung` if a choice is open, and no intent if
    /// the server `stops`.
    pub fn record(&mut self, simulator: &Simulator, due: u64, rung: u8, stops: bool) -> Counts {
        let (batch, rung) = self.batch(rung, stops);
        let batch = if stops { BatchSize::default() } else { batch };
        self.due = due;

        let committed = simulator.committed + simulator.open.slots();
        let late = committed.saturating_sub(self.eviction_span(simulator));
        let logged = (late / u64::from(simulator.shape.period)).max(simulator.evictions);
        let piece = committed >= simulator.piece_due + simulator.shape.piece_period;
        self.collects = piece
            || logged / EVICTIONS_PER_COLLECTION > simulator.evictions / EVICTIONS_PER_COLLECTION;
        let evictions = (logged - simulator.evictions) as u32;
        Counts { batch, evictions, piece, tick: Some((due, rung)) }
    }

    /// The cues that follow once that record is durable.
    pub fn maintenance(&self, simulator: &Simulator) -> Vec<Cue> {
        let Simulator { ref shape, committed, evictions, .. } = *simulator;
        if self.has_stopped && self.interval().is_some() {
            return Vec::new();
        }
        let beyond = |accesses: u64, under_way: usize| {
            (accesses / u64::from(shape.period)).saturating_sub(evictions + under_way as u64)
        };
        let halfway = committed.saturating_sub(self.to_write(self.eviction_span(simulator)));
        let writes_piece = committed >= simulator.piece_due + self.to_write(shape.piece_period)
            && !simulator.next_piece.as_ref().is_some_and(|piece| piece.is_written);
        let seals_piece = committed >= simulator.piece_due && simulator.next_piece.is_none();
        [
            (Cue::Evict, beyond(committed, simulator.evicting.len())),
            (Cue::WriteBuckets, beyond(halfway, simulator.writing)),
            (Cue::SealPiece, seals_piece.into()),
            (Cue::WritePiece, writes_piece.into()),
            (Cue::Collect, self.collects.into()),
        ]
        .into_iter()
        .flat_map(|(cue, count)| std::iter::repeat_n(cue, count as usize))
        .collect()
    }
}
