//! A saturated fixed pace against the same store on demand.

use std::fmt::{self, Display, Formatter};

use anyhow::Result;
use tacit_harness::{Client, Tacit};

use crate::load::SATURATING;
use crate::measure::{median, verdict};

const TESTS: [&str; 2] = ["get", "set"];
/// The rates that are tried, as shares of that on demand.
const SHARES: [f64; 5] = [0.54, 0.63, 0.72, 0.81, 0.9];
/// The interval is the time of this many accesses.
const BATCH: f64 = 3600.0;
/// A pace counts as kept if no more than this share of its batches left late.
const MOST_LATE: f64 = 0.1;
const TARGET: f64 = 0.7;

/// For each test and round, the requests a second on demand, and at the best pace that was kept.
#[derive(Default)]
pub struct Paced([Vec<(f64, f64)>; TESTS.len()]);

impl Paced {
    pub fn add_round(&mut self, tacit: &Tacit, keys: u64, seconds: u64) -> Result<()> {
        let measure = |args: &[&str], test| {
            let server = tacit.serve(args);
            let mut client = Client::connect(server.port());
            let before = client.info();
            let (rate, after) =
                (SATURATING.rate(server.port(), test, keys, seconds)?, client.info());
            server.stop();
            let growth = |field| (after.number(field) - before.number(field)) as f64;
            let late = growth("tacit_late_batches") / growth("tacit_log_records");
            eprintln!(
                "{test} {}: {rate:.0}, with {:.0}% of batches late",
                args.join(" "),
                100.0 * late
            );
            anyhow::Ok(if late <= MOST_LATE { rate } else { 0.0 })
        };
        for (test, rounds) in TESTS.into_iter().zip(&mut self.0) {
            let (on_demand, mut best) = (measure(&["--pace", "on-demand"], test)?, 0f64);
            for rate in SHARES.map(|share| share * on_demand) {
                let interval = format!("{:.0}ms", (1e3 * BATCH / rate).floor());
                let args =
                    ["--pace", "fixed", "--rate", &format!("{rate:.0}"), "--interval", &interval];
                best = best.max(measure(&args, test)?);
            }
            rounds.push((on_demand, best));
        }
        Ok(())
    }
}

impl Display for Paced {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n| Load | Command | Fixed pace | On demand | Ratio | Target | Result |")?;
        writeln!(f, "|---|---|--:|--:|--:|---|---|")?;
        for (test, rounds) in TESTS.into_iter().zip(&self.0) {
            let (on_demand, fixed): (Vec<_>, Vec<_>) = rounds.iter().copied().unzip();
            let [on_demand, fixed] = [on_demand, fixed].map(|rates| median(&rates));
            let (name, test, ratio) = (SATURATING.name, test.to_uppercase(), fixed / on_demand);
            write!(f, "| {name} | {test} | {fixed:.0} | {on_demand:.0} | {ratio:.2} ")?;
            writeln!(f, "| at least {TARGET} | {} |", verdict(ratio >= TARGET))?;
        }
        Ok(())
    }
}
