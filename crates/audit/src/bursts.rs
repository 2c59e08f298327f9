//! The stages of the burst pace, as `docs/internals/scheduling.md` gives them, and the choices that
//! a trace shows.

use serde::{Deserialize, Serialize};

use crate::Shape;

/// The public sizes of a burst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ladder {
    /// The width of rung 0. Each rung is twice as wide as the one below.
    pub narrowest: u32,
    /// The widest rung.
    pub top: u8,
    /// The most batches in a stage below that rung.
    pub longest: u32,
    /// The most accesses in a stage of more than eight batches.
    pub largest: u64,
}

impl Ladder {
    pub(crate) fn width(&self, rung: u8) -> u64 {
        u64::from(self.narrowest) << rung
    }

    pub(crate) fn is_possible(&self, shape: &Shape) -> bool {
        self.narrowest > 0
            && self.top < 32
            && self.width(self.top) <= u64::from(shape.lag / 2)
            && self.largest < 1 << 40
    }
}

/// All that one burst has told the store, but for its time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Burst {
    /// The rung of each stage.
    pub rungs: Vec<u8>,
    /// The most that the choices at their ends can have given away.
    pub bits: f64,
}

/// Follows one server's bursts.
#[derive(Default)]
pub struct Stages {
    pub ladder: Ladder,
    pub bursts: Vec<Burst>,
    /// The rung of the last record, unless that ended a burst.
    pub rung: Option<u8>,
    /// The batches that its stage still has.
    pub left: u64,
    /// The accesses of the burst, up to the end of that stage, and its stages in a row on that rung.
    accesses: u64,
    run: u64,
    /// Whether that stage is wider than the one before.
    has_risen: bool,
}

impl Stages {
    pub fn new(ladder: Ladder) -> Self {
        Self { ladder, ..Self::default() }
    }

    /// What may follow the end of a stage: a rung, or `None` to stop.
    fn choices(&self, rung: u8) -> Vec<Option<u8>> {
        let step = [64, 32, 16, 8, 4, 2].into_iter().find(|step| 8 * step <= self.run);
        let lower = [None].into_iter().chain(rung.checked_sub(1).map(Some));
        let lower = lower.filter(|_| self.run.is_multiple_of(step.unwrap_or(1)));
        let higher = (rung < self.ladder.top).then_some(Some(rung + 1));
        [Some(rung)].into_iter().chain(higher).chain(lower).collect()
    }

    /// The rung of the next record, which is `wanted` if that is a choice now.
    pub fn next(&mut self, wanted: Option<u8>) -> Option<u8> {
        if self.left == 0 {
            let choices = self.rung.map_or(vec![Some(0)], |rung| self.choices(rung));
            if self.rung.is_none() {
                (self.accesses, self.run) = (0, 0);
                self.bursts.push(Burst::default());
            }
            let (burst, chosen) = (
                self.bursts.last_mut()?,
                if choices.contains(&wanted) { wanted } else { choices[0] },
            );
            // On the top rung, a longer turn takes the place of a greater width.
            let stretches = self.rung == Some(self.ladder.top);
            burst.bits += ((choices.len() + usize::from(stretches)) as f64).log2();
            burst.rungs.extend(chosen);
            let last = std::mem::replace(&mut self.rung, chosen);
            self.start_stage(chosen?, last);
        }
        self.left -= 1;
        self.rung
    }

    fn start_stage(&mut self, rung: u8, last: Option<u8>) {
        let (Ladder { top, longest, largest, .. }, width) = (self.ladder, self.ladder.width(rung));
        let is_short = Some(rung) > last || Some(rung) < last && !self.has_risen;
        let batches = if is_short { 0 } else { self.accesses.min(largest).div_ceil(width) };
        self.has_risen = Some(rung) > last;
        self.left = batches.min(if rung < top { longest.into() } else { u64::MAX }).max(8);
        self.accesses = self.accesses.saturating_add(self.left * width);
        self.run = if Some(rung) == last { self.run + 1 } else { 1 };
    }
}

/// The least microseconds from the answer to a batch of reads to a record, if the wider of their
/// batches has so many accesses.
pub fn least_delay(shape: &Shape, accesses: u64) -> u64 {
    let part = |access, kib| accesses * (access + kib * u64::from(shape.block_size) / 1024) / 1000;
    280 + part(5000, 1000) + 30 + part(700, 1500)
}
