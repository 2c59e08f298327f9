//! Whether a padded pace's requests leave on their deadlines.

/// A request is late once it is this many microseconds, or half an interval, behind its deadline.
const LEAST_TOLERANCE: u64 = 20_000;
/// A machine's own hiccups excuse one late request in this many, and none that is later than this.
const LATE_ONE_IN: u64 = 10;
const LATEST: u64 = 500_000;
/// A burst's record may be held back by this much, if the store has lately been slow over background
/// work: if it had that without a break for the second time, and that was within the third.
const LONGEST_HOLD: u64 = 480_000;
const SLOW_BACKGROUND: u64 = 100_000;
const LATELY: u64 = 1_000_000;

#[derive(Default)]
pub struct Timing {
    pub requests: u64,
    pub late: u64,
    pub latest: u64,
    /// The deadlines that a slow store put off.
    pub put_off: u64,
    /// When the store last answered, and when it last kept background work waiting.
    answered: u64,
    held_back: u64,
    /// The requests that it has yet to answer, and since when some of them have been background work.
    unanswered: u64,
    busy_since: Option<u64>,
    /// When it was last seen to be slow over that.
    slow_at: Option<u64>,
}

impl Timing {
    /// A server starts. The requests before that which were refused have no line for their end.
    pub fn forget_requests(&mut self) {
        (self.unanswered, self.busy_since, self.slow_at) = (0, None, None);
    }

    pub fn request(&mut self, at: u64, is_background: bool) {
        self.unanswered += 1;
        self.busy_since = self.busy_since.or(is_background.then_some(at));
    }

    /// A request is answered, or has failed.
    pub fn request_ended(&mut self, at: u64) {
        if self.busy_since.is_some_and(|since| at >= since + SLOW_BACKGROUND) {
            self.slow_at = Some(at);
        }
        self.unanswered = self.unanswered.saturating_sub(1);
        self.busy_since.take_if(|_| self.unanswered == 0);
    }

    pub fn answer(&mut self, at: u64, holds_back: bool) {
        self.request_ended(at);
        self.answered = at;
        if holds_back {
            self.held_back = at;
        }
    }

    /// The deadline of background work, allowing for the store's own delays.
    pub fn excused(&self, due: u64) -> u64 {
        due.max(self.held_back)
    }

    /// Takes a record's deadline, which follows that at `last`.
    pub fn deadline(&mut self, due: u64, last: u64, interval: u64) -> Result<(), String> {
        let usual = last + interval;
        if due < usual {
            return Err(format!("a deadline is {} early", milliseconds(usual - due)));
        }
        if due > usual {
            self.put_off += 1;
            self.lateness(due.saturating_sub(usual.max(self.answered + interval / 2)), interval)?;
        }
        Ok(())
    }

    /// Takes the deadline of a record in a burst, which follows that at `last` and reads that left at
    /// `read`. It must wait `delay` for their answer, or a tenth of the last record's time if more.
    pub fn delay(&mut self, due: u64, last: u64, read: u64, delay: u64) -> Result<(), String> {
        if due < read + delay {
            return Err(format!("a deadline is {} early", milliseconds(read + delay - due)));
        }
        let is_held = self.slow_at.is_some_and(|at| due <= at + LONGEST_HOLD + LATELY);
        let hold = if is_held { LONGEST_HOLD } else { 0 };
        let usual = self.answered + hold + delay.max(read.saturating_sub(last) / 10);
        self.lateness(due.saturating_sub(usual), 0)
    }

    /// Takes a request that left `at`.
    pub fn departure(&mut self, at: u64, due: u64, interval: u64) -> Result<(), String> {
        self.requests += 1;
        let early = || format!("a request left {} early", milliseconds(due - at));
        self.lateness(at.checked_sub(due).ok_or_else(early)?, interval)
    }

    /// Takes the moment at which the server acts on the store's last answer.
    pub fn reaction(&mut self, at: u64, interval: u64) -> Result<(), String> {
        self.lateness(at.saturating_sub(self.answered), interval)
    }

    fn lateness(&mut self, delay: u64, interval: u64) -> Result<(), String> {
        self.late += u64::from(delay > LEAST_TOLERANCE.max(interval / 2));
        self.latest = self.latest.max(delay);
        if delay > LATEST {
            return Err(format!(
                "a request left {} late, and the store was not the cause",
                milliseconds(delay)
            ));
        }
        Ok(())
    }

    pub fn is_often_late(&self) -> bool {
        self.late > 1 + self.requests / LATE_ONE_IN
    }
}

pub fn milliseconds(microseconds: u64) -> String {
    format!("{:.1} ms", microseconds as f64 / 1e3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_may_be_held_back_only_while_the_store_is_slow_over_background_work() {
        let is_late = |background: Option<u64>, hold| {
            let mut timing = Timing::default();
            background.inspect(|&at| timing.request(at, true));
            timing.request(1_000_000, false);
            timing.answer(1_001_000, false);
            timing.delay(1_001_400 + hold, 999_000, 1_000_000, 400).unwrap();
            timing.late == 1
        };
        assert!(!is_late(Some(400_000), LONGEST_HOLD) && is_late(Some(400_000), 600_000));
        assert!(is_late(None, 100_000) && is_late(Some(990_000), 100_000));
    }
}
