//! A link to the store that is slow, throttled or away, in simulated time.

use std::ops::Range;

use tacit_store::Traffic;

use super::server::SECOND;

/// All times are in microseconds. At first nothing is limited.
#[derive(Clone, Default)]
pub struct SlowLink {
    /// Bytes a second in each direction, and requests a second.
    pub up: Option<u64>,
    pub down: Option<u64>,
    pub requests: Option<u64>,
    /// One job in this many stands still for 5 s.
    pub tail: Option<u64>,
    /// Nothing moves in this time.
    pub away: Range<u64>,
    jobs: u64,
    /// When the background jobs so far are through, and when bytes are moving.
    free_at: u64,
    moving: Vec<Range<u64>>,
}

impl SlowLink {
    /// How long a job takes that began at `now`, and took the meter from `before` to `after`. Background
    /// jobs go one at a time, and share the link evenly with an epoch's requests.
    pub fn carry(&mut self, [before, after]: [Traffic; 2], is_foreground: bool, now: u64) -> u64 {
        let time = |count: fn(Traffic) -> u64, rate: Option<u64>| {
            rate.map_or(0, |rate| (count(after) - count(before)) * SECOND / rate)
        };
        let alone = time(|it| it.bytes_written, self.up)
            + time(|it| it.bytes_read, self.down)
            + time(|it| it.range_reads + it.appends + it.gets + it.creates, self.requests);
        if before == after {
            return 0;
        }
        self.jobs += 1;
        let start = if self.away.contains(&now) { self.away.end } else { now };
        let end = match is_foreground {
            true if self.free_at <= start => start + alone,
            true => {
                self.free_at += alone;
                start + 2 * alone
            }
            false => {
                self.free_at = self.free_at.max(start) + alone;
                self.free_at
            }
        };
        self.moving.retain(|time| time.end > now);
        self.moving.push(start..end);
        let is_in_tail = self.tail.is_some_and(|every| self.jobs.is_multiple_of(every));
        end - now + u64::from(is_in_tail) * 5 * SECOND
    }

    pub fn is_moving(&self, now: u64) -> bool {
        !self.away.contains(&now) && self.moving.iter().any(|time| time.contains(&now))
    }
}
