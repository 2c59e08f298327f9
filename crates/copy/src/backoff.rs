//! Pauses that double, for work whose failures cost a download. Times are in milliseconds.

/// How long work must go well, beyond the last pause, for the next to be short again.
const FORGOTTEN_AFTER: u64 = 24 * 3600 * 1000;

pub(crate) struct Backoff {
    least: u64,
    most: u64,
    pause: u64,
    until: u64,
}

impl Backoff {
    pub fn new(least: u64, most: u64) -> Self {
        Self { least, most, pause: 0, until: 0 }
    }

    pub fn is_over(&self, now: u64) -> bool {
        now >= self.until
    }

    /// Starts a pause, and returns whether it is the first in a row.
    pub fn fail(&mut self, now: u64) -> bool {
        let is_first = self.pause == 0 || now > self.until + FORGOTTEN_AFTER;
        self.pause = if is_first { self.least } else { self.most.min(2 * self.pause) };
        self.until = now + self.pause;
        is_first
    }

    pub fn reset(&mut self) {
        (self.pause, self.until) = (0, 0);
    }
}
