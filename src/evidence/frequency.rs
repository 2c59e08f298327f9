//! Frequency analysis, as a provider could mount it on any trace.
//!
//! The provider knows when each patient had one routine check-up, as it might from a calendar. It
//! takes the places that were read at that time to be the patient's, and counts how often they are
//! read in all. The patients with the highest counts are its guess at those who are seen often.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use super::heat::HeatMap;

/// What a provider has seen.
#[derive(Default)]
pub struct Observations {
    pub places: u64,
    /// The places that were read at each microsecond of the week.
    pub reads: BTreeMap<u64, Vec<u64>>,
    /// The moments of each patient's check-up, by patient.
    pub check_ups: BTreeMap<usize, RangeInclusive<u64>>,
}

impl Observations {
    /// The `count` patients who seem to be seen most often.
    pub fn suspects(&self, count: usize) -> Vec<usize> {
        let mut totals = HashMap::<u64, f64>::new();
        self.reads.values().flatten().for_each(|&place| *totals.entry(place).or_default() += 1.0);
        let score = |(&patient, moments): (&usize, &RangeInclusive<u64>)| {
            let places = self.reads.range(moments.clone()).flat_map(|(_, places)| places);
            let (sum, count) =
                places.fold((0.0, 0.0), |(sum, count), place| (sum + totals[place], count + 1.0));
            (sum / f64::max(count, 1.0), patient)
        };
        let mut scores: Vec<_> = self.check_ups.iter().map(score).collect();
        scores.sort_by(|a, b| b.0.total_cmp(&a.0));
        scores.into_iter().take(count).map(|(_, patient)| patient).collect()
    }

    /// Draws the time up to `end` in so many steps.
    pub fn heat_map(&self, end: u64, steps: u64) -> HeatMap {
        let mut map = HeatMap::new(self.places);
        map.reach(steps - 1);
        for (moment, places) in self.reads.range(..end) {
            places.iter().for_each(|&place| map.add(moment * steps / end, place, 1));
        }
        map
    }
}
