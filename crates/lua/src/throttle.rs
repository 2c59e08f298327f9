//! One runaway script is bounded by its limits. This bounds many in a row, as when every client
//! calls the same faulty script.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::meter::Limits;

/// A burst of runaways is over when none has been stopped for this long.
const QUIET_TIME: Duration = Duration::from_secs(1);

/// What is known of one script's runs.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum History {
    #[default]
    Unknown,
    /// It has run to its end, and has never passed the full limits.
    Good,
    Runaway,
}

impl History {
    pub fn note_finish(&mut self) {
        if *self == History::Unknown {
            *self = History::Good;
        }
    }
}

/// The time that runaways have taken in the current burst.
#[derive(Default)]
pub(crate) struct Throttle {
    wasted: Duration,
    last_stop: Option<Instant>,
}

impl Throttle {
    /// The limits of a run that starts `now`, if they are cut to what everyday scripts need. They
    /// are once more time has been wasted than the two runs of one request can take.
    pub fn cut_limits(&mut self, full: Limits, history: History, now: Instant) -> Option<Limits> {
        if self.last_stop.is_some_and(|stop| now - stop > QUIET_TIME) {
            *self = Throttle::default();
        }
        let cut = Limits { steps: full.steps / 1000, time: full.time / 12, ..full };
        (history != History::Good && self.wasted > full.time * 9 / 4).then_some(cut)
    }

    /// A script that passes only the cut limits may be sound, so it does not prolong the burst.
    pub fn note_stop(&mut self, history: &mut History, was_cut: bool, run: Range<Instant>) {
        if !was_cut || *history == History::Runaway {
            *history = History::Runaway;
            self.wasted += run.end - run.start;
            self.last_stop = Some(run.end);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether each run, stopped after its pause, had the full limits.
    fn had_full_limits<const N: usize>(runs: [(u64, History); N]) -> [bool; N] {
        let (full, mut throttle, mut now) =
            (Limits::default(), Throttle::default(), crate::meter::now());
        runs.map(|(pause, mut history)| {
            let started = now + Duration::from_millis(pause);
            let cut = throttle.cut_limits(full, history, started);
            now = started + cut.unwrap_or(full).time;
            throttle.note_stop(&mut history, cut.is_some(), started..now);
            cut.is_none()
        })
    }

    #[test]
    fn the_limits_shrink_from_the_second_runaway_request_until_runaways_cease() {
        let runs = [0, 0, 0, 0, 900, 900, 1100, 0].map(|pause| (pause, History::Runaway));
        assert_eq!(had_full_limits(runs), [true, true, true, false, false, false, true, true]);
    }

    #[test]
    fn other_scripts_do_not_prolong_a_burst_and_good_ones_are_spared() {
        let (bad, new) = ((0, History::Runaway), (500, History::Unknown));
        assert_eq!(had_full_limits([bad, bad, bad, new, new])[3..], [false, true]);
        assert!(had_full_limits([bad, bad, bad, (0, History::Good)])[3]);
    }
}
