//! A sequential test of uniformity, also known as testing by betting.
//!
//! A test predicts where each read will fall, using only what came before, and keeps the ratio of the
//! likelihood under its predictions to that under uniform reads. If the reads are uniform and
//! independent, the ratio is a martingale. By Ville's inequality it then ever reaches k with a chance
//! of at most 1/k. That holds for a trace of any length, with no approximation.

use std::collections::HashMap;

/// The chance that a trace with no leak fails the statistical checks.
pub const FALSE_ALARM: f64 = 1e-9;
/// The tests that share that chance.
const TESTS: f64 = 6.0;
/// The likelihood ratio at which a test raises the alarm.
pub const ALARM: f64 = TESTS / FALSE_ALARM;
/// A test averages over these counts, which every cell is taken to have at the start.
/// The low ones find a gross leak fast, and the high ones lose little evidence before a faint one shows.
const PRIORS: [f64; 6] = [1.0 / 64.0, 0.5, 8.0, 128.0, 2048.0, 32_768.0];

/// Predicts each of some equally likely cells in proportion to how often it has seen them.
pub struct UniformityTest {
    cells: f64,
    seen: HashMap<u64, u64>,
    total: u64,
    /// The logarithm of the ratio for each prior.
    parts: [f64; PRIORS.len()],
    /// The highest ratio so far.
    pub best: f64,
}

impl UniformityTest {
    pub fn new(cells: u64) -> Self {
        let (seen, total, parts) = Default::default();
        Self { cells: cells as f64, seen, total, parts, best: 1.0 }
    }

    /// Multiplies the ratio by how well `cell` was predicted.
    pub fn score(&mut self, cell: u64) {
        let seen = self.seen.get(&cell).map_or(0.0, |&seen| seen as f64);
        let mean = self.total as f64 / self.cells;
        for (part, prior) in self.parts.iter_mut().zip(PRIORS) {
            *part += ((seen + prior) / (mean + prior)).ln();
        }
    }

    /// Counts `cell` for later predictions.
    pub fn learn(&mut self, cell: u64) {
        *self.seen.entry(cell).or_default() += 1;
        self.total += 1;
    }

    pub fn score_and_learn(&mut self, cell: u64) {
        self.score(cell);
        self.learn(cell);
    }

    /// Goes on with another number of cells, and with the same ratio.
    pub fn set_cells(&mut self, cells: u64) {
        if std::mem::replace(&mut self.cells, cells as f64) != cells as f64 {
            self.forget();
        }
    }

    pub fn forget(&mut self) {
        self.seen.clear();
        self.total = 0;
    }

    /// Updates the highest ratio, and returns whether it raises the alarm.
    pub fn rejects(&mut self) -> bool {
        let ratio = self.parts.iter().map(|part| part.exp()).sum::<f64>() / PRIORS.len() as f64;
        self.best = self.best.max(ratio);
        self.best >= ALARM
    }
}
