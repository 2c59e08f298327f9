//! The clients' side of the engine: their transactions, their replies, and their patience.

use std::sync::Arc;

use tacit_oram::{Batch, BlockId};

use super::Clock;
use super::SessionId;
use super::lane::Lane;
use super::scheduler::Scheduler;
use crate::Error;
use crate::prefetch::{Prefetch, Prefetcher};
use crate::records::Records;

/// For this long after an epoch that the log took, no standby can have taken over.
const LEASE_MS: u64 = tacit_log::liveness::SILENCE_MS / 3 * 2;

pub struct Desk {
    pub scheduler: Scheduler,
    /// Whether the log holds all that has been executed.
    pub is_durable: bool,
    /// When the last epoch ran.
    executed_at: u64,
    /// The lanes whose results wait for their commit.
    replies: Vec<Lane>,
    /// How long clients wait for a store that makes no progress, and since when they have.
    patience_ms: u64,
    pub waiting_since: Option<u64>,
    /// The last error from a job, and the cause of the outage if there is one.
    pub trouble: Option<Error>,
    pub outage: Option<Arc<str>>,
    pub stopping: bool,
}

impl Desk {
    pub fn new(records: Records, patience_ms: u64) -> Self {
        Self {
            scheduler: Scheduler::new(records),
            is_durable: true,
            executed_at: 0,
            replies: Vec::new(),
            patience_ms,
            waiting_since: None,
            trouble: None,
            outage: None,
            stopping: false,
        }
    }

    pub fn records(&mut self) -> &mut Records {
        &mut self.scheduler.runner.records
    }

    pub fn submit(&mut self, lane: Lane, clock: Clock) {
        let runner = &mut self.scheduler.runner;
        runner.clock = clock;
        match &self.outage {
            Some(cause) => runner.refuse(lane, &Error::Unavailable(Arc::clone(cause))),
            None if self.stopping || lane.transactions() == 0 => {
                runner.refuse(lane, &Error::closed())
            }
            None => runner.admit(lane),
        }
        self.answer();
    }

    pub fn cancel(&mut self, session: SessionId) {
        self.scheduler.cancel(session);
        self.answer();
    }

    /// Turns super blocks on or off, before the first transaction.
    pub fn set_prefetch(&mut self, mode: Prefetch, memory: u64) {
        self.scheduler.runner.prefetcher = Prefetcher::new(mode, memory);
    }

    pub fn set_idle_limit(&mut self, milliseconds: u64) {
        self.scheduler.runner.idle_limit_ms = milliseconds;
    }

    /// Settles the lanes that are finished, or holds them until what they saw is durable.
    fn answer(&mut self) {
        self.scheduler.runner.wake();
        for lane in self.scheduler.runner.finished.drain(..) {
            if lane.awaits_log && !self.is_durable {
                self.replies.push(lane)
            } else {
                lane.settle()
            }
        }
    }

    /// Once it is stopping, refuses all that no epoch has taken on.
    pub fn wind_down(&mut self) {
        if self.stopping {
            self.scheduler.refuse(&Error::closed(), false, |_| true);
            self.answer();
            self.scheduler.runner.transactions.owed = 0;
        }
    }

    /// Runs the planned transactions. Returns the blocks to commit, and those that hold nothing now.
    pub fn execute(&mut self, batch: Batch, clock: Clock) -> (Batch, Vec<BlockId>) {
        (self.scheduler.runner.clock, self.is_durable) = (clock, false);
        self.executed_at = clock.steady;
        let mut batch = self.scheduler.execute(batch);
        let unused = self.records().tidy(&mut batch);
        self.answer();
        (batch, unused)
    }

    /// The log now holds all that has been executed, so the replies leave together.
    pub fn confirm(&mut self) {
        self.is_durable = true;
        self.scheduler.runner.leased_until = self.executed_at + LEASE_MS;
        self.replies.drain(..).for_each(Lane::settle);
    }

    pub fn made_progress(&mut self) {
        (self.waiting_since, self.trouble) = (None, None);
        if self.outage.take().is_some() {
            tracing::info!("the store is answering again");
        }
    }

    /// Ends the transactions that have taken too long, and returns whether the store has.
    ///
    /// If it `is_behind` with background work and nothing else, long transactions wait on, or they
    /// could never finish.
    pub fn tick(&mut self, clock: Clock, is_behind: bool) -> bool {
        self.scheduler.runner.clock = clock;
        self.scheduler.tick();
        self.answer();
        let waited = self.waiting_since.map(|since| clock.steady.saturating_sub(since));
        if waited.is_none_or(|waited| waited < self.patience_ms) {
            return false;
        }
        let cause = match &self.trouble {
            Some(error @ Error::Log(tacit_log::Error::Damaged(_))) => error.to_string(),
            Some(error) => format!("the store is failing: {error}"),
            None => "the store is not answering, or is too slow to keep up".to_owned(),
        };
        if self.outage.is_none() {
            tracing::error!("refusing commands, because {cause}");
        }
        let only_slow = is_behind && self.trouble.is_none();
        self.fail(cause.into(), |lane| !(only_slow && lane.long));
        true
    }

    /// Fails everything, for good.
    pub fn halt(&mut self, error: &Error) {
        self.fail(error.to_string().into(), |_| true);
        self.waiting_since = None;
    }

    fn fail(&mut self, cause: Arc<str>, doomed: impl Fn(&Lane) -> bool) {
        self.scheduler.refuse(&Error::Unavailable(Arc::clone(&cause)), true, doomed);
        self.answer();
        for lane in std::mem::take(&mut self.replies) {
            self.scheduler.runner.abandon(&lane);
            lane.spoil(&Error::Unknown(Arc::clone(&cause)));
        }
        self.outage = Some(cause);
    }
}

/// Should its thread end early, a commit may have been sent.
impl Drop for Desk {
    fn drop(&mut self) {
        for lane in self.replies.drain(..) {
            lane.spoil(&Error::Unknown("the database stopped".into()));
        }
    }
}
