//! The results, as Markdown tables that hold each against its target.

use std::fmt::{self, Display, Formatter};

use tacit_harness::Info;

use super::CAPACITY;
use super::paced::Paced;
use crate::load::LOADS;
use crate::measure::{median, verdict};

/// One load's requests a second, in each round.
#[derive(Default)]
pub struct Rates {
    peer: Vec<f64>,
    get: Vec<f64>,
    set: Vec<f64>,
}

impl Rates {
    pub fn add(&mut self, peer: f64, get: f64, set: f64) {
        for (rates, rate) in [(&mut self.peer, peer), (&mut self.get, get), (&mut self.set, set)] {
            rates.push(rate);
        }
    }
}

/// All that one run measured.
pub struct Report {
    pub rates: [Rates; LOADS.len()],
    /// Tacit's counters before the first round and after the last.
    pub before: Info,
    pub after: Info,
    /// The peaks, in bytes.
    pub stored: u64,
    pub resident: u64,
    pub paced: Paced,
}

impl Report {
    fn per_access(&self, counter: &str) -> f64 {
        let growth = |field| (self.after.number(field) - self.before.number(field)) as f64;
        growth(counter) / growth("tacit_accesses")
    }

    fn write_rates(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Load | Command | Tacit | Redis SET | Ratio | Target | Result |")?;
        writeln!(f, "|---|---|--:|--:|--:|---|---|")?;
        for (load, rates) in LOADS.iter().zip(&self.rates) {
            let (name, peer, (over, under)) = (load.name, median(&rates.peer), load.target);
            for (command, rate) in [("GET", median(&rates.get)), ("SET", median(&rates.set))] {
                let ratio = rate / peer;
                let result = verdict(ratio >= f64::from(over) / f64::from(under));
                write!(f, "| {name} | {command} | {rate:.0} | {peer:.0} | {ratio:.2} ")?;
                writeln!(f, "| {over}/{under} | {result} |")?;
            }
        }
        Ok(())
    }

    fn write_costs(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Cost | Measured | Target | Result |")?;
        writeln!(f, "|---|--:|---|---|")?;
        for (name, value, limit) in [
            ("Range reads per access", self.per_access("tacit_range_reads"), 3.0),
            ("Slots moved per access", self.per_access("tacit_slots_moved"), 25.0),
            ("Peak stored, times the capacity", self.stored as f64 / CAPACITY as f64, 2.6),
            ("Peak resident, MB", self.resident as f64 / 1e6, 400.0),
        ] {
            writeln!(f, "| {name} | {value:.2} | at most {limit} | {} |", verdict(value <= limit))?;
        }
        let bytes = self.per_access("tacit_bytes_read") + self.per_access("tacit_bytes_written");
        writeln!(f, "| Bytes read and written per access, log included | {bytes:.0} | | |")
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_rates(f)?;
        writeln!(f)?;
        self.write_costs(f)?;
        self.paced.fmt(f)
    }
}
