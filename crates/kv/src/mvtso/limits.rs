//! The time and the memory that open transactions may take.

use super::{Progress, SessionId, Transactions};
use crate::{Error, MAX_TRANSACTION_BYTES};

/// How long a transaction may go without a request, unless the database is told otherwise.
pub const IDLE_LIMIT_MS: u64 = 30_000;
/// How long it waits for its sources, whose commits may be very large.
const WAIT_LIMIT_MS: u64 = 3_000;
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

    /// Rolls back the transactions that have been idle, or have waited for their sources, too long.
    pub fn limit_time(&mut self, steady: u64, idle_limit_ms: u64) {
        let age = |since: u64| steady.saturating_sub(since);
        let mut failed = Vec::new();
        for (&session, open) in &self.open {
            if !open.sources.is_empty() && age(open.waits_since) >= WAIT_LIMIT_MS {
                failed.push((session, SLOW_SOURCE));
            } else if open.progress == Progress::Active && age(open.last_seen) >= idle_limit_ms {
                failed.push((session, Error::Aborted("it was idle for too long")));
            }
        }
        failed.into_iter().for_each(|(session, error)| self.fail(session, &error));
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
