//! Tacit at a few fixed paces.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tacit_db::{Batches, Pace};

use crate::measure::{Sample, Trial, measure};
use crate::suite::Suite;
use crate::system::System;

/// The paces that are tried: a share of the accesses a second at the on-demand peak, and an interval
/// besides the store's delays. No batch is over three quarters of the store's largest.
pub const PACES: [(f64, Duration); 4] = [
    (0.25, Duration::from_millis(5)),
    (0.45, Duration::from_millis(10)),
    (0.65, Duration::from_millis(35)),
    (0.85, Duration::from_millis(35)),
];
/// A pace counts as kept if no more than this share of its batches left late.
const MOST_LATE: f64 = 0.1;

/// One fixed pace, and what the clients got at it.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Paced {
    pub rate: f64,
    pub interval_ms: f64,
    pub late_share: f64,
    pub saturated: Sample,
    /// With the clients at which latency is judged.
    pub light: Sample,
}

impl Paced {
    pub fn is_kept(&self) -> bool {
        self.late_share <= MOST_LATE
    }
}

/// Measures each rate, with enough of `trial`'s clients to fill it and then with `light`. The last pace stays.
pub fn sweep<S: Suite>(
    system: &mut System<S>,
    trial: Trial<'_>,
    light: u32,
    delay: Duration,
    peak: &Sample,
    mut say: impl FnMut(&Paced),
) -> Result<Vec<Paced>> {
    let on_demand = peak.commits_per_second * peak.accesses_per_commit.unwrap_or(0.0);
    let measure_at = |(share, interval): (f64, Duration)| {
        let rate = (share * on_demand).max(100.0).round();
        // The record and the reads take a round trip each, and must fit in half of the interval.
        let (interval, most) = (interval + 6 * delay, 0.75 * system.db.info().largest_batch as f64);
        let interval = interval.min(Duration::from_secs_f64(most / rate));
        let interval = interval.clamp(Duration::from_millis(1), Duration::from_secs(1));
        let rate = rate.min(most / interval.as_secs_f64()).max(4.0 / interval.as_secs_f64());
        let clients =
            trial.workload.saturating_clients(rate * interval.as_secs_f64()).min(trial.clients);
        let batches = Batches { rate: Some(rate), interval: Some(interval), ..Batches::default() };
        let System { db, suite, .. } = system.at(Pace::Fixed(batches))?;
        let (before, saturated, after) =
            (db.stats(), measure(db, suite, Trial { clients, ..trial })?, db.stats());
        let batches = (after.log_records - before.log_records).max(1);
        let paced = Paced {
            rate,
            interval_ms: interval.as_secs_f64() * 1e3,
            late_share: (after.late_batches - before.late_batches) as f64 / batches as f64,
            saturated,
            light: measure(db, suite, Trial { clients: light, ..trial })?,
        };
        say(&paced);
        Ok(paced)
    };
    PACES.into_iter().map(measure_at).collect()
}
