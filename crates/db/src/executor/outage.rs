//! Telling a slow store from one that is away, and what waiting clients get then.

use std::time::Duration;

use tacit_epoch::Clock;

use super::{Executor, Submission};
use crate::Error;

const SILENCE: &str = "the store is not answering, or is too slow to keep up";
const TOO_LATE: &str =
    "the store is too slow, or the server too busy, to do it before the client's time-out";

/// The last error from a job, and when it came.
pub(super) struct Failure(pub Error, pub u64);

impl Failure {
    /// Waiting does not mend this.
    fn is_damage(&self) -> bool {
        matches!(self.0, Error::Log(tacit_log::Error::Damaged(_)))
    }

    /// Why clients wait.
    fn describe(&self) -> String {
        if self.is_damage() {
            self.0.to_string()
        } else {
            format!("the store is failing: {}", self.0)
        }
    }
}

impl Executor {
    /// The store has answered. If another answer is needed, the wait for that starts at `next`.
    pub(super) fn made_progress(&mut self, next: Option<Clock>) {
        (self.waiting_since, self.is_stalled, self.failure) =
            (next.map(Clock::steady), false, None);
        let now = next.unwrap_or(self.scheduler.runner.clock).steady();
        self.unleased_since = self.unleased_since.map(|_| now);
        if self.outage.take().is_some() {
            tracing::info!("the store is answering again");
        }
    }

    /// Takes the store's count of moving bytes. A job that keeps failing moves bytes too, so they are
    /// progress only if none has failed lately.
    pub(super) fn note_moved(&mut self, moved: u64, clock: Clock) {
        let age = |it: &Failure| Duration::from_millis(clock.steady().saturating_sub(it.1));
        let is_failing =
            self.failure.as_ref().is_some_and(|it| it.is_damage() || age(it) < self.time_limit);
        // A stop does not wait for a slow store.
        let counts = self.waiting_since.is_some() && !is_failing && !self.is_stopping;
        if std::mem::replace(&mut self.moved, moved) != moved && counts {
            let is_stalled = self.is_stalled;
            self.made_progress(Some(clock));
            self.is_stalled = is_stalled;
        }
    }

    /// Settles the submissions whose own time limits are over.
    pub(super) fn check_reply_limits(&mut self, clock: Clock) {
        let cause = self.failure.as_ref().map_or_else(|| TOO_LATE.to_owned(), Failure::describe);
        self.give_up(&cause.into(), |it| it.is_overdue(clock.steady(), 0));
    }

    /// How long the store has made no progress.
    fn waited(&self, clock: Clock) -> Option<Duration> {
        let waited = |since| Duration::from_millis(clock.steady().saturating_sub(since));
        self.waiting_since.or(self.unleased_since).map(waited)
    }

    /// Whether those that [wait for the store](super::Pipeline::waits_for_store) still do.
    pub(super) fn is_worth_waiting(&self, clock: Clock) -> bool {
        self.waited(clock).is_some_and(|waited| waited < self.store_wait)
            && !self.is_stopping
            && !self.failure.as_ref().is_some_and(Failure::is_damage)
    }

    /// Starts an outage, or goes on with it, if the store has made no progress for too long.
    pub(super) fn check_store(&mut self, clock: Clock) {
        if self.waited(clock).is_none_or(|waited| waited < self.time_limit) {
            return;
        }
        let cause = self.failure.as_ref().map_or_else(|| SILENCE.to_owned(), Failure::describe);
        if self.outage.is_none() {
            match self.store_wait.is_zero() {
                true => tracing::error!("refusing commands, because {cause}"),
                false => tracing::error!(
                    "waiting for the store, and refusing commands that cannot wait, because {cause}"
                ),
            }
        }
        // Large transactions wait on for slow background work, or they could never finish.
        let is_only_slow = self.is_stalled && self.failure.is_none();
        let is_worth_waiting = self.is_worth_waiting(clock);
        self.fail(cause.into(), |it: &Submission| {
            !(is_only_slow && it.is_large || is_worth_waiting && it.waits_for_store)
        });
        if self.is_stopping {
            self.ended.get_or_insert(Ok(()));
        }
    }
}
