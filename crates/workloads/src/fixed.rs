//! Tacit at a few fixed paces.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tacit_db::{Batches, Pace};

use crate::measure::{Sample, Trial, measure};
use crate::suite::Suite;
use crate::system::System;

/// The paces that are tried: a share of the accesses a second at the on-demand peak, and an interval
/// besides the store's delays. None is longer than the store's largest batch allows.
pub const PACES: [(f64, Duration); 3] =
    [(0.35, Duration::from_millis(10)), (0.7, LONGEST), (0.85, LONGEST)];
const LONGEST: Duration = Duration::from_millis(200);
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

/// Measures each rate, with `trial`'s clients and then with `light`. The last pace stays.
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
        let longest = Duration::from_secs_f64((system.db.info().largest_batch - 1) as f64 / rate);
        let interval = (interval + 5 * delay)
            .min(longest)
            .clamp(Duration::from_millis(1), Duration::from_secs(1));
        let rate = rate.min((system.db.info().largest_batch - 1) as f64 / interval.as_secs_f64());
        system.reopen(Pace::Fixed(Batches {
            rate: Some(rate),
            interval: Some(interval),
            ..Batches::default()
        }))?;
        let System { db, suite, .. } = &*system;
        let (before, saturated, after) = (db.stats(), measure(db, suite, trial)?, db.stats());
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
