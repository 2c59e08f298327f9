//! One runaway script is bounded by its limits. This bounds many in a row, as when every client
//! calls the same faulty script.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::meter::Limits;

/// A spell of runaways is over when none has been stopped for this long.
const CALM: Duration = Duration::from_secs(1);

/// What is known of one script's runs.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Conduct {
    #[default]
    Unknown,
    /// It has run to its end, and has never passed the full limits.
    Good,
    Runaway,
}

impl Conduct {
    pub fn note_finish(&mut self) {
        if *self == Conduct::Unknown {
            *self = Conduct::Good;
        }
    }
}

/// The time that runaways have taken in the current spell.
#[derive(Default)]
pub(crate) struct Ration {
    wasted: Duration,
    last_stop: Option<Instant>,
}

impl Ration {
    /// The limits of a run that starts `now`, if they are cut to what everyday scripts need. They
    /// are once more time has been wasted than the two runs of one request can take.
    pub fn cut_limits(&mut self, full: Limits, conduct: Conduct, now: Instant) -> Option<Limits> {
        if self.last_stop.is_some_and(|stop| now - stop > CALM) {
            *self = Ration::default();
        }
        let cut = Limits { steps: full.steps / 1000, time: full.time / 12, ..full };
        (conduct != Conduct::Good && self.wasted > full.time * 9 / 4).then_some(cut)
    }

    /// A script that passes only the cut limits may be sound, so it does not prolong the spell.
    pub fn note_stop(&mut self, conduct: &mut Conduct, was_cut: bool, run: Range<Instant>) {
        if !was_cut || *conduct == Conduct::Runaway {
            *conduct = Conduct::Runaway;
            self.wasted += run.end - run.start;
            self.last_stop = Some(run.end);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether each run, stopped after its pause, had the full limits.
    fn had_full_limits<const N: usize>(runs: [(u64, Conduct); N]) -> [bool; N] {
        let (full, mut ration, mut now) =
            (Limits::default(), Ration::default(), crate::meter::now());
        runs.map(|(pause, mut conduct)| {
            let started = now + Duration::from_millis(pause);
            let cut = ration.cut_limits(full, conduct, started);
            now = started + cut.unwrap_or(full).time;
            ration.note_stop(&mut conduct, cut.is_some(), started..now);
            cut.is_none()
        })
    }

    #[test]
    fn the_limits_shrink_from_the_second_runaway_request_until_it_is_calm() {
        let runs = [0, 0, 0, 0, 900, 900, 1100, 0].map(|pause| (pause, Conduct::Runaway));
        assert_eq!(had_full_limits(runs), [true, true, true, false, false, false, true, true]);
    }

    #[test]
    fn other_scripts_do_not_prolong_a_spell_and_good_ones_are_spared() {
        let (bad, new) = ((0, Conduct::Runaway), (500, Conduct::Unknown));
        assert_eq!(had_full_limits([bad, bad, bad, new, new])[3..], [false, true]);
        assert!(had_full_limits([bad, bad, bad, (0, Conduct::Good)])[3]);
    }
}
