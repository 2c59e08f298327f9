//! One runaway script is bounded by its limits. This bounds many in a row, as when every client
//! calls the same faulty script.

use std::time::{Duration, Instant};

use crate::meter::Limits;

/// A spell of runaways is over when none has been stopped for this long.
const CALM: Duration = Duration::from_secs(1);

/// The time that stopped runs have taken in the current spell.
#[derive(Default)]
pub(crate) struct Ration {
    wasted: Duration,
    last_stop: Option<Instant>,
}

impl Ration {
    /// The limits of a run that starts `now`. They are cut to what everyday scripts need once more
    /// time has been wasted than the two runs of one request can take.
    pub fn limits(&mut self, full: Limits, now: Instant) -> Limits {
        if self.last_stop.is_some_and(|stop| now - stop > CALM) {
            *self = Ration::default();
        }
        if self.wasted <= full.time * 9 / 4 {
            return full;
        }
        Limits { steps: full.steps / 1000, time: full.time / 12, ..full }
    }

    pub fn note_stop(&mut self, started: Instant, now: Instant) {
        self.wasted += now - started;
        self.last_stop = Some(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limits_shrink_from_the_second_runaway_request_until_it_is_calm() {
        let (full, mut ration, mut now) =
            (Limits::default(), Ration::default(), crate::meter::now());
        let mut run_away = |pause| {
            let started = now + pause;
            let limits = ration.limits(full, started);
            now = started + limits.time;
            ration.note_stop(started, now);
            limits.steps == full.steps
        };
        let pauses = [0, 0, 0, 0, 900, 900, 1100, 0].map(Duration::from_millis);
        assert_eq!(pauses.map(&mut run_away), [true, true, true, false, false, false, true, true]);
    }
}
