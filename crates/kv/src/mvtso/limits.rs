//! The time and the memory that open transactions may take.

use super::{Progress, SessionId, Transactions};
use crate::{Error, MAX_TRANSACTION_BYTES, Set};

/// How long a transaction may go without a request, unless the database is told otherwise.
pub const IDLE_LIMIT_MS: u64 = 30_000;
/// How long a commit waits for the transactions that it has read from to ask for theirs.
const WAIT_LIMIT_MS: u64 = 2_000;
/// Those of them that have made no request for this long are then rolled back.
const STALE_MS: u64 = 1_000;
/// How long a transaction may hold others up in all, by its work or by the size of its commit.
const HOLD_UP_MS: u64 = 3_000;
/// The memory of all open transactions together, and of the old versions that are kept for them.
const MAX_OPEN_BYTES: usize = 2 * MAX_TRANSACTION_BYTES;
const MAX_PAST_BYTES: usize = 256 << 20;
/// How much the past grows between two prunings, at least.
const PRUNE_STEP: usize = 64 << 10;
const SLOW_SOURCE: Error = Error::Aborted("it read from one that is taking too long");

impl Transactions {
    /// Notes that a session has a request in the engine.
    pub fn seen(&mut self, session: SessionId, steady: u64) {
        self.open.entry(session).and_modify(|open| open.last_seen = steady);
    }

    /// Rolls back the transactions that have been idle, or have kept a commit waiting, too long.
    pub fn limit_time(&mut self, steady: u64, idle_limit_ms: u64) {
        let age = |since: u64| steady.saturating_sub(since);
        let is_past = |since: Option<u64>, limit| since.is_some_and(|since| age(since) >= limit);
        let (mut failed, mut overdue) = (Vec::new(), Vec::new());
        for (&session, open) in &self.open {
            match open.progress {
                Progress::Active if age(open.last_seen) >= idle_limit_ms => {
                    failed.push((session, Error::Aborted("it was idle for too long")));
                }
                Progress::Active
                    if is_past(open.blocking_since, HOLD_UP_MS) && !open.dependents.is_empty() =>
                {
                    failed.push((session, Error::Aborted("it kept others waiting for too long")));
                }
                _ if is_past(open.asked, HOLD_UP_MS) && !open.sources.is_empty() => {
                    failed.push((session, SLOW_SOURCE));
                }
                Progress::Waiting if is_past(open.asked, WAIT_LIMIT_MS) => overdue.push(session),
                _ => {}
            }
        }
        failed.into_iter().for_each(|(session, error)| self.fail(session, &error));
        overdue.sort_by_key(|&session| self.stamp(session));
        for session in overdue {
            let (blockers, asked) = (self.blockers(session), self.open[&session].asked);
            for &blocker in &blockers {
                let since = &mut self.get(blocker).blocking_since;
                *since = since.or(asked);
            }
            let is_stale = |blocker: &&SessionId| age(self.open[blocker].last_seen) >= STALE_MS;
            let stale: Vec<_> = blockers.iter().filter(is_stale).copied().collect();
            self.fail_all(stale, &Error::Aborted("it was idle while another waited for it"));
            if !blockers.is_empty() {
                self.fail(session, &SLOW_SOURCE);
            }
        }
    }

    /// The transactions that a commit waits for, directly or not, and that have not asked to commit.
    fn blockers(&self, session: SessionId) -> Vec<SessionId> {
        let (mut blockers, mut met, mut next) = (Vec::new(), Set::default(), vec![session]);
        while let Some(waiter) = next.pop() {
            for source in self.sources(waiter).filter(|&source| met.insert(source)) {
                match self.open[&source].progress {
                    Progress::Active => blockers.push(source),
                    _ => next.push(source),
                }
            }
        }
        blockers
    }

    /// Rolls back a transaction that has grown too large.
    pub(super) fn limit_size(&mut self, session: SessionId) {
        if self.get(session).bytes > MAX_TRANSACTION_BYTES {
            self.fail(session, &Error::TransactionTooLarge);
        } else if self.bytes > MAX_OPEN_BYTES {
            self.fail(session, &Error::Aborted("the open transactions hold too much memory"));
        }
    }

    /// Forgets old versions, and rolls back the oldest transactions if they keep too many alive.
    pub fn limit_past(&mut self) {
        while self.versions.past_bytes > self.prune_at {
            self.versions.prune(self.oldest());
            if self.versions.past_bytes <= MAX_PAST_BYTES {
                let step = PRUNE_STEP.max(self.bytes).max(self.versions.past_bytes);
                self.prune_at = self.versions.past_bytes + step.min(MAX_PAST_BYTES / 2);
                return;
            }
            let older = self.by_stamp.range(..=self.oldest().midpoint(self.last_stamp));
            let older: Vec<_> = older.map(|(_, &session)| session).collect();
            self.fail_all(older, &Error::Aborted("too much was written while it was open"));
        }
    }
}
