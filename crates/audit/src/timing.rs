//! Whether a padded pace's requests leave on their deadlines.

/// A request is late once it is this many microseconds, or half an interval, behind its deadline.
const LEAST_TOLERANCE: u64 = 20_000;
/// A machine's own hiccups excuse one late request in this many, and none that is later than this.
const LATE_ONE_IN: u64 = 10;
const LATEST: u64 = 500_000;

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
}

impl Timing {
    pub fn answer(&mut self, at: u64, holds_back: bool) {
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
        let usual = self.answered + delay.max(read.saturating_sub(last) / 10);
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
