//! The results, as Markdown tables that hold each against its target.

use tacit_harness::Info;

use super::CAPACITY;
use crate::load::Load;
use crate::measure::verdict;

/// A load, with the rates of the peer's SET and of Tacit's GET and SET.
pub type Rates = (&'static Load, [f64; 3]);

/// What one run measured. All but the last load ran at the default pace.
pub struct Run {
    pub rates: Vec<Rates>,
    /// Tacit's counters before the first round and after the last.
    pub before: Info,
    pub after: Info,
    /// Its peak memory, in bytes.
    pub resident: u64,
}

impl Run {
    fn per_access(&self, counter: &str) -> f64 {
        let growth = |field| (self.after.number(field) - self.before.number(field)) as f64;
        growth(counter) / growth("tacit_accesses")
    }

    /// Prints the rates and the costs. `stored` is the store's peak, in bytes.
    pub fn print(&self, stored: u64) {
        println!("| Load | Command | Tacit | Redis SET | Ratio | Target | Result |");
        println!("|---|---|--:|--:|--:|---|---|");
        for &(load, [peer, get, set]) in &self.rates {
            let Load { name, target: (over, under), .. } = *load;
            for (command, rate) in [("GET", get), ("SET", set)] {
                let ratio = rate / peer;
                let result = verdict(ratio >= f64::from(over) / f64::from(under));
                print!("| {name} | {command} | {rate:.0} | {peer:.0} | {ratio:.2} ");
                println!("| {over}/{under} | {result} |");
            }
        }
        println!("\n| Cost | Measured | Target | Result |\n|---|--:|---|---|");
        for (name, value, limit) in [
            ("Range reads per access", self.per_access("tacit_range_reads"), 3.0),
            ("Slots moved per access", self.per_access("tacit_slots_moved"), 16.0),
            ("Peak stored, times the capacity", stored as f64 / CAPACITY as f64, 2.6),
            ("Peak resident, MB", self.resident as f64 / 1e6, 400.0),
        ] {
            println!("| {name} | {value:.2} | at most {limit} | {} |", verdict(value <= limit));
        }
        let bytes = self.per_access("tacit_bytes_read") + self.per_access("tacit_bytes_written");
        println!("| Bytes read and written per access, log included | {bytes:.0} | | |");
    }
}
