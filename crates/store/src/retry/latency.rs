//! How long a store usually takes, and so when a request is late.

use std::time::Duration;

/// No request is late sooner than this, and before the first answer none is sooner than the second.
const LEAST_WAIT: Duration = Duration::from_millis(200);
const FIRST_WAIT: Duration = Duration::from_secs(1);

/// A smoothed time and its deviation, kept as TCP keeps those of its round trips.
#[derive(Clone, Copy, Default)]
pub struct Latency {
    usual: Option<Duration>,
    deviation: Duration,
    quickest: Duration,
}

impl Latency {
    pub fn add(&mut self, time: Duration) {
        let Some(usual) = self.usual else {
            return *self = Self { usual: Some(time), deviation: time / 2, quickest: time };
        };
        self.deviation = (3 * self.deviation + usual.abs_diff(time)) / 4;
        (self.usual, self.quickest) = (Some((7 * usual + time) / 8), self.quickest.min(time));
    }

    /// How long a request may stand still before it is late.
    pub fn late_after(&self) -> Duration {
        let late = |usual| LEAST_WAIT.max(2 * usual + 4 * self.deviation);
        self.usual.map_or(FIRST_WAIT, late)
    }

    /// How much longer than the quickest the latest requests have taken.
    pub fn queueing(&self) -> Duration {
        self.usual.unwrap_or_default().saturating_sub(self.quickest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_that_is_always_slow_is_not_late() {
        let (mut latency, ms) = (Latency::default(), Duration::from_millis);
        (0..50).for_each(|_| latency.add(ms(20)));
        assert_eq!((latency.late_after(), latency.queueing()), (LEAST_WAIT, ms(0)));
        (0..2).for_each(|_| latency.add(ms(900)));
        assert!(latency.late_after() > ms(900) && latency.queueing() > ms(150));
    }
}
