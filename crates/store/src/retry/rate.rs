//! The rate of requests that a store takes without throttling them.
//!
//! There is no limit until the store refuses a good part of its requests. The limit then falls while
//! that goes on, and rises while it does not. It is a rate, since a store that is near takes too many
//! requests a second even when they are sent one at a time.

use std::time::Duration;

use tokio::time::Instant;

/// The limit is reviewed after this many answers, or after this time with at least a few.
const ANSWERS: u32 = 32;
const REVIEW_AFTER: Duration = Duration::from_millis(250);
const FEW_ANSWERS: u32 = 4;
/// It falls if over one in this many were refused. Any cloud refuses a request now and then.
const TOLERATED: u32 = 8;
const FALL: f64 = 0.75;
const RISE: f64 = 1.1;
/// In requests a second: the least limit, the least first one, and that at which it is lifted.
const LEAST: f64 = 20.0;
const LEAST_FIRST: f64 = 100.0;
const LIFTED: f64 = 20_000.0;
/// It is also lifted after this long with no fall.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(30);
/// Timers are coarse, so requests may make up for this much lost time.
const CATCH_UP: Duration = Duration::from_millis(10);
const SECOND: Duration = Duration::from_secs(1);

pub struct Rate {
    /// Requests a second, and when that last fell.
    limit: Option<f64>,
    fell: Instant,
    next_turn: Instant,
    /// The answers since the last review.
    reviewed: Instant,
    answers: u32,
    refusals: u32,
    /// The requests that were served in the second that began then, and in the one before.
    second: Instant,
    served: [u32; 2],
}

impl Rate {
    pub fn new(now: Instant) -> Self {
        let (limit, answers, refusals, served) = Default::default();
        let [fell, next_turn, reviewed, second] = [now; 4];
        Self { limit, fell, next_turn, reviewed, answers, refusals, second, served }
    }

    /// Gives a request its turn, and returns when that is if it must wait.
    pub fn turn(&mut self, now: Instant) -> Option<Instant> {
        self.limit.take_if(|_| now > self.fell + FORGOTTEN_AFTER);
        let turn = self.next_turn.max(now.checked_sub(CATCH_UP).unwrap_or(now));
        self.next_turn = turn + SECOND.div_f64(self.limit?);
        (turn > now).then_some(turn)
    }

    /// Counts the answer to a request that left at `sent`.
    pub fn answered(&mut self, sent: Instant, is_refused: bool, now: Instant) {
        if now >= self.second + SECOND {
            let last = if now < self.second + 2 * SECOND { self.served[0] } else { 0 };
            (self.second, self.served) = (now, [0, last]);
        }
        self.served[0] += u32::from(!is_refused);
        // The last fall has already allowed for those that were on their way.
        if sent < self.fell {
            return;
        }
        (self.answers, self.refusals) = (self.answers + 1, self.refusals + u32::from(is_refused));
        let is_time = self.answers >= FEW_ANSWERS && now >= self.reviewed + REVIEW_AFTER;
        if self.answers >= ANSWERS || is_time {
            self.review(now);
        }
    }

    fn review(&mut self, now: Instant) {
        if self.refusals > 1 && TOLERATED * self.refusals > self.answers {
            let served = f64::from(self.served[0].max(self.served[1])).max(LEAST_FIRST);
            self.limit = Some(self.limit.map_or(served, |limit| LEAST.max(FALL * limit)));
            self.fell = now;
        } else if 2 * TOLERATED * self.refusals <= self.answers {
            self.limit = self.limit.map(|limit| RISE * limit).filter(|&limit| limit < LIFTED);
        }
        (self.reviewed, self.answers, self.refusals) = (now, 0, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends requests one after another for a minute, each of which takes 1 ms. Returns how many were
    /// served and refused.
    fn minute(mut refuses: impl FnMut(Duration) -> bool) -> [u32; 2] {
        let (start, mut counts) = (Instant::now(), [0; 2]);
        let (mut rate, mut now) = (Rate::new(start), start);
        while now < start + 60 * SECOND {
            let sent = rate.turn(now).unwrap_or(now);
            let is_refused = refuses(sent - start);
            now = sent + Duration::from_millis(1);
            rate.answered(sent, is_refused, now);
            counts[usize::from(is_refused)] += 1;
        }
        counts
    }

    #[test]
    fn it_settles_near_what_the_store_takes() {
        let (mut second, mut count) = (0, 0);
        let by_the_second = minute(|at| {
            count =
                if std::mem::replace(&mut second, at.as_secs()) == second { count + 1 } else { 1 };
            count > 250
        });
        let (mut last, mut tokens) = (Duration::ZERO, 25.0);
        let by_tokens = minute(|at| {
            tokens += 250.0 * (at - std::mem::replace(&mut last, at)).as_secs_f64();
            let is_refused = tokens < 1.0;
            tokens = f64::min(25.0, tokens) - f64::from(u8::from(!is_refused));
            is_refused
        });
        for [served, refused] in [by_the_second, by_tokens] {
            assert!(served > 60 * 190 && refused < served / 4, "{served}, {refused}");
        }
    }

    #[test]
    fn scattered_refusals_set_no_limit_and_one_from_an_outage_is_lifted() {
        let mut count = 0;
        let scattered = minute(|_| {
            count += 1;
            count % 20 == 0
        });
        assert_eq!(scattered, [57_000, 3_000]);
        let [served, refused] = minute(|at| at < 10 * SECOND);
        assert!(served > 40_000 && refused < 500, "{served}, {refused}");
    }
}
