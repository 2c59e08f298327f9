//! Testing by betting.
//!
//! A gambler stakes on where each read will fall, at fair odds, using only what came before. If the
//! reads are uniform and independent, the gambler's wealth is a martingale. By Ville's inequality it
//! then ever reaches k times the stake with a chance of at most 1/k. That holds for a trace of any
//! length, with no approximation.

use std::collections::HashMap;

/// The chance that a trace with no leak fails the statistical checks.
pub const FALSE_ALARM: f64 = 1e-9;
/// The gamblers that share that chance.
const GAMBLERS: f64 = 6.0;
/// The wealth at which a gambler raises the alarm.
pub const ALARM: f64 = GAMBLERS / FALSE_ALARM;
/// A gambler splits the stake among these counts, which every cell is taken to have at the start.
/// The low ones win fast on a gross leak, and the high ones lose little while they wait for a faint one.
const PRIORS: [f64; 6] = [1.0 / 64.0, 0.5, 8.0, 128.0, 2048.0, 32_768.0];

/// Bets on each of some equally likely cells in proportion to how often it has seen them.
pub struct Gambler {
    cells: f64,
    seen: HashMap<u64, u64>,
    total: u64,
    /// The logarithm of each part's wealth.
    parts: [f64; PRIORS.len()],
    /// The most wealth so far, in stakes.
    pub best: f64,
}

impl Gambler {
    pub fn new(cells: u64) -> Self {
        let (seen, total, parts) = Default::default();
        Self { cells: cells as f64, seen, total, parts, best: 1.0 }
    }

    pub fn bet(&mut self, cell: u64) {
        let seen = self.seen.get(&cell).map_or(0.0, |&seen| seen as f64);
        let mean = self.total as f64 / self.cells;
        for (part, prior) in self.parts.iter_mut().zip(PRIORS) {
            *part += ((seen + prior) / (mean + prior)).ln();
        }
    }

    pub fn see(&mut self, cell: u64) {
        *self.seen.entry(cell).or_default() += 1;
        self.total += 1;
    }

    pub fn bet_and_see(&mut self, cell: u64) {
        self.bet(cell);
        self.see(cell);
    }

    /// Goes on with another number of cells, and with the same wealth.
    pub fn recut(&mut self, cells: u64) {
        if std::mem::replace(&mut self.cells, cells as f64) != cells as f64 {
            self.forget();
        }
    }

    pub fn forget(&mut self) {
        self.seen.clear();
        self.total = 0;
    }

    /// Counts the winnings, and returns whether they raise the alarm.
    pub fn has_won(&mut self) -> bool {
        let wealth = self.parts.iter().map(|part| part.exp()).sum::<f64>() / PRIORS.len() as f64;
        self.best = self.best.max(wealth);
        self.best >= ALARM
    }
}
