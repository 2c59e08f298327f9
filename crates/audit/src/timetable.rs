//! The cues of a clocked pace, which follow from its schedule and the count of accesses.

use crate::simulator::Simulator;
use crate::{BatchSize, Counts, Cue, Rung, Schedule};

/// A collection follows every this many evictions, and every piece.
const EVICTIONS_PER_COLLECTION: u64 = 4;

#[derive(Default)]
pub struct Timetable {
    pub schedule: Schedule,
    /// When the clock started, and the last record's deadline.
    started: u64,
    pub due: u64,
    rung: u8,
    /// The next batch's place in its epoch.
    place: u32,
    /// The last window in which a rung was chosen.
    window: u64,
    collects: bool,
    pub has_stopped: bool,
}

impl Timetable {
    pub fn new(schedule: Schedule, started: u64) -> Self {
        Self { schedule, started, due: started, ..Self::default() }
    }

    /// The rung of the last record.
    pub fn rung(&self) -> Rung {
        self.schedule.rungs[usize::from(self.rung)]
    }

    fn largest_batch(&self) -> u64 {
        self.schedule.rungs.iter().map(Rung::most).max().unwrap_or(0)
    }

    /// How many accesses after it falls due an eviction takes effect.
    fn eviction_span(&self, Simulator { shape, .. }: &Simulator) -> u64 {
        let most = u64::from(shape.lag) - self.largest_batch();
        (u64::from(shape.evictors) * u64::from(shape.period)).min(most)
    }

    /// How far into its span work is written.
    fn to_write(&self, span: u64) -> u64 {
        (span.saturating_sub(self.largest_batch()) / 2).max(self.largest_batch())
    }

    /// The next record, if it leaves at `due`. It has `rung` if a choice is open, and no intent if
    /// the server `stops`.
    pub fn record(&mut self, simulator: &Simulator, due: u64, rung: u8, stops: bool) -> Counts {
        let window = self.due.saturating_sub(self.started) / self.schedule.window;
        if self.place == 0 && std::mem::replace(&mut self.window, window) < window {
            self.rung = rung.min((self.schedule.rungs.len() - 1).min(255) as u8);
        }
        self.has_stopped = stops;
        let batch = if stops { BatchSize::default() } else { self.rung().batch(self.place) };
        (self.place, self.due) = ((self.place + 1) % self.rung().read_batches, due);

        let committed = simulator.committed + simulator.open.slots();
        let late = committed.saturating_sub(self.eviction_span(simulator));
        let logged = (late / u64::from(simulator.shape.period)).max(simulator.evictions);
        let piece = committed >= simulator.piece_due + simulator.shape.piece_period;
        self.collects = piece
            || logged / EVICTIONS_PER_COLLECTION > simulator.evictions / EVICTIONS_PER_COLLECTION;
        let evictions = (logged - simulator.evictions) as u32;
        Counts { batch, evictions, piece, tick: Some((due, self.rung)) }
    }

    /// The cues that follow once that record is durable.
    pub fn maintenance(&self, simulator: &Simulator) -> Vec<Cue> {
        let Simulator { ref shape, committed, evictions, .. } = *simulator;
        if self.has_stopped {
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
