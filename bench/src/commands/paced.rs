//! A saturated fixed pace against the same store on demand.

use anyhow::Result;
use tacit_harness::{Client, Tacit};

use super::{KEYS, SECONDS};
use crate::load::SATURATING;
use crate::measure::{medians, verdict};

/// The rates that are tried, as shares of that on demand.
const SHARES: [f64; 5] = [0.54, 0.63, 0.72, 0.81, 0.9];
/// The interval is the time of this many accesses.
const BATCH: f64 = 3600.0;
/// A pace counts as kept if no more than this share of its batches left late.
const MOST_LATE: f64 = 0.1;
const TARGET: f64 = 0.8;

/// The requests a second of a server with these arguments, or zero if it does not keep its pace.
fn measure(tacit: &Tacit, args: &[&str], test: &str) -> Result<f64> {
    let server = tacit.serve(args);
    let mut client = Client::connect(server.port());
    let before = client.info();
    let (rate, after) = (SATURATING.rate(server.port(), test, KEYS, SECONDS)?, client.info());
    server.stop();
    let growth = |field| (after.number(field) - before.number(field)) as f64;
    let late = growth("tacit_late_batches") / growth("tacit_log_records");
    eprintln!("{test} {}: {rate:.0}, with {:.0}% of batches late", args.join(" "), 100.0 * late);
    Ok(if late <= MOST_LATE { rate } else { 0.0 })
}

/// The requests a second on demand, and at the best pace that is kept.
fn round(tacit: &Tacit, test: &str) -> Result<[f64; 2]> {
    let (on_demand, mut best) = (measure(tacit, &["--pace", "on-demand"], test)?, 0f64);
    for rate in SHARES.map(|share| share * on_demand) {
        let interval = format!("{:.0}ms", (1e3 * BATCH / rate).floor());
        let args = ["--pace", "fixed", "--rate", &format!("{rate:.0}"), "--interval", &interval];
        best = best.max(measure(tacit, &args, test)?);
    }
    Ok([on_demand, best])
}

pub fn run(tacit: &Tacit, rounds: usize) -> Result<()> {
    let [get, fixed_get, set, fixed_set] = medians(rounds, || {
        let ([get, fixed_get], [set, fixed_set]) = (round(tacit, "get")?, round(tacit, "set")?);
        Ok([get, fixed_get, set, fixed_set])
    })?;
    println!("\n| Load | Command | Fixed pace | On demand | Ratio | Target | Result |");
    println!("|---|---|--:|--:|--:|---|---|");
    for (test, on_demand, fixed) in [("GET", get, fixed_get), ("SET", set, fixed_set)] {
        let (name, ratio) = (SATURATING.name, fixed / on_demand);
        print!("| {name} | {test} | {fixed:.0} | {on_demand:.0} | {ratio:.2} ");
        println!("| at least {TARGET} | {} |", verdict(ratio >= TARGET));
    }
    Ok(())
}
