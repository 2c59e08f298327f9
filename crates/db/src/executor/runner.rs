//! Running transactions' code in the serial order, whatever fetches their values and stores their
//! writes.

use std::collections::VecDeque;

use tacit_epoch::{Clock, Cover};
use tacit_kv::mvtso::{IDLE_LIMIT_MS, Transactions};
use tacit_kv::records::{Effects, Pass, Popped, Records, Stamp, Txn, Values, Write};

use super::SessionId;
use super::local_reads::LocalReads;
use super::submission::{Role, Submission};
use super::unlogged::Unlogged;
use crate::prefetch::Prefetcher;
use crate::{Error, MAX_TRANSACTION_BYTES, Map, Result};

/// How long a transaction may wait for its turn before its client is told to try again.
const QUEUE_LIMIT_MS: u64 = 3_000;
/// How long a pipeline may keep its first results back, so as to have a place in every padded batch.
const RUN_ON_MS: u64 = 500;

/// What came of a real run.
pub enum Verdict {
    /// It has its result.
    Ended(Result<()>),
    /// It needs values that are not fetched. `effects` names them.
    Stalled,
    /// It is a commit that must follow others.
    Early,
    /// Install `effects`, and then call [`TxnRunner::installed`].
    Install,
}

pub struct TxnRunner {
    pub records: Records,
    pub transactions: Transactions,
    pub prefetcher: Option<Prefetcher>,
    pub local: Option<LocalReads>,
    /// The submissions whose next transaction has yet to run against a whole copy.
    pub(super) reading: VecDeque<Submission>,
    /// What the last run did.
    pub effects: Effects,
    /// The submissions whose next transaction needs the store.
    pub waiting: Vec<Submission>,
    /// The submissions that wait for the commits of other transactions.
    pub(super) blocked: Map<SessionId, Submission>,
    /// The submissions that have all the results that they will get.
    pub finished: Vec<Submission>,
    /// What the keys that `effects` writes held, if an open transaction may want that.
    replaced: Vec<Option<Write>>,
    pub clock: Clock,
    pub idle_limit_ms: u64,
    /// With any cover the store cannot see when a reply leaves. A step's or a read's then leaves as
    /// soon as it has run, if all that it can have seen is durable.
    pub cover: Cover,
    /// Whether results wait for the next record.
    pub is_dirty: bool,
    pub(super) unlogged: Unlogged,
    /// From this time on, another server may have replaced this one, so a hit needs an epoch, and a
    /// local read waits.
    pub leased_until: u64,
}

impl TxnRunner {
    pub fn new(records: Records, cover: Cover) -> Self {
        let (transactions, effects, waiting, blocked, finished, replaced) = Default::default();
        let (clock, idle_limit_ms) = (Clock::default(), IDLE_LIMIT_MS);
        Self {
            records,
            transactions,
            prefetcher: None,
            local: None,
            reading: VecDeque::new(),
            effects,
            waiting,
            blocked,
            finished,
            replaced,
            clock,
            idle_limit_ms,
            cover,
            is_dirty: false,
            unlogged: Unlogged::default(),
            leased_until: 0,
        }
    }

    /// Runs a transaction's code into `effects`, at time `now` unless it has one of its own.
    pub fn run(
        &mut self,
        submission: &mut Submission,
        index: usize,
        now: u64,
        pass: Pass<'_>,
        popped: Option<&Popped>,
    ) -> Result<()> {
        self.effects.reset();
        let role = submission.role(index);
        if role == Role::Commit {
            self.transactions.write_set(submission.session, &self.records, &mut self.effects);
            self.effects.find_dropped();
            return Ok(());
        }
        let large = submission.large_of(index);
        let ids = large.map_or(Vec::new(), |large| large.collection_ids.clone());
        let (view, began) =
            (role == Role::Within).then(|| self.transactions.view(submission.session)).unzip();
        let now = began.flatten().or(large.map(|large| large.now)).unwrap_or(now);
        let (records, effects) = (&self.records, &mut self.effects);
        let local = self.local.as_ref().and_then(LocalReads::if_on);
        let mut txn =
            Txn { records, effects, pass, now, view, collection_ids: &ids, popped, local };
        let result = submission.run(index, &mut txn);
        let mut result = txn.check().and(result);
        if effects.bytes > MAX_TRANSACTION_BYTES {
            (result, effects.stalled) = (Err(Error::TransactionTooLarge), false);
        } else if effects.changes_databases() && role == Role::Within {
            result =
                Err(Error::Misplaced("an interactive transaction cannot empty or swap databases"));
        }
        effects.stalled |= result == Err(Error::Pending);
        if result.is_err() && !effects.stalled {
            effects.abort();
        }
        if role == Role::Alone {
            effects.find_dropped();
        }
        result
    }

    /// Runs a transaction for real.
    pub fn execute(
        &mut self,
        submission: &mut Submission,
        index: usize,
        now: u64,
        values: &dyn Values,
    ) -> Verdict {
        let (role, session) = (submission.role(index), submission.session);
        if role == Role::Within {
            let result = self.step(submission, index, now, Pass::Real(values));
            return result.map_or(Verdict::Stalled, Verdict::Ended);
        }
        if role == Role::Commit {
            if self.transactions.sources(session).next().is_some() {
                return Verdict::Early;
            }
            let transactions = &mut self.transactions;
            if let Err(error) =
                transactions.check(session).and_then(|()| transactions.certify(session))
            {
                return Verdict::Ended(Err(error));
            }
        }
        let result = self.run(submission, index, now, Pass::Real(values), None);
        if self.effects.stalled {
            return Verdict::Stalled;
        }
        self.learn_from_reads();
        if self.transactions.is_active() {
            if role == Role::Alone {
                self.transactions.observe(&self.effects);
            }
            self.replaced.clear();
            if self.transactions.has_before(self.stamp(submission, index)) {
                let old = |(key, touch, _)| self.records.replaced(key, touch, values);
                self.replaced.extend(self.effects.writes().map(old));
            }
        }
        if result.is_ok() { Verdict::Install } else { Verdict::Ended(result) }
    }

    fn stamp(&self, submission: &Submission, index: usize) -> Stamp {
        match submission.role(index) {
            Role::Alone => Stamp::MAX,
            _ => self.transactions.stamp(submission.session),
        }
    }

    /// Tells the open transactions that the last run's writes have taken effect.
    pub fn installed(&mut self, submission: &Submission, index: usize) {
        if !self.transactions.is_active() {
            return;
        }
        let replaced = std::mem::take(&mut self.replaced);
        self.transactions.installed(self.stamp(submission, index), &self.effects, replaced);
        if submission.role(index) == Role::Commit {
            self.transactions.committed(submission.session);
        } else if self.effects.changes_databases() {
            self.transactions.fail_started("a database was emptied or swapped");
        }
        self.transactions.limit_past();
    }

    /// Takes a submission as far as it can go without the store.
    pub fn admit(&mut self, mut submission: Submission) {
        submission.since = self.clock.steady();
        submission.arrived.get_or_insert(submission.since);
        if submission.is_interactive {
            return self.interact(submission);
        }
        while let Some(result) = self.answer_hit(&mut submission) {
            submission.push_result(result);
            if submission.is_at_a_stop() {
                return self.finished.push(submission);
            }
        }
        self.enqueue(submission);
    }

    /// Whether a submission has kept its first results back for long enough. One that waits for the store
    /// has no use for them until it has all.
    pub(super) fn has_run_on(&self, submission: &Submission) -> bool {
        !submission.waits_for_store && submission.age(self.clock.steady()) >= RUN_ON_MS
    }

    /// In bursts each key that the last run named takes a place, whether it is found or not. Padding
    /// takes those beyond the `places` that the transaction had.
    pub(super) fn owe_places(&mut self, places: usize) {
        if self.cover == Cover::Bursts && !self.is_planned_invisible() {
            let named = self.effects.touches.values().filter(|touch| touch.named).count();
            self.transactions
                .owe(named.max(self.effects.charges.keys).max(1).saturating_sub(places));
        }
    }

    /// Has the results of a submission's next transaction wait until what it saw is durable.
    pub(super) fn await_log(&self, submission: &mut Submission) {
        submission.awaits_log |=
            self.cover == Cover::None || self.is_dirty && submission.role(0) != Role::Within;
    }

    /// Takes the results of a submission's next transactions.
    pub fn conclude(&mut self, mut submission: Submission, results: Vec<Result<()>>) {
        if !submission.is_interactive {
            let may_run_on = self.cover != Cover::None && results.iter().all(Result::is_ok);
            submission.push_results(results);
            let runs_on = may_run_on && !submission.is_at_a_stop() && !self.has_run_on(&submission);
            return if runs_on { self.enqueue(submission) } else { self.finished.push(submission) };
        }
        results.into_iter().for_each(|result| self.take_result(&mut submission, result));
        self.admit(submission);
    }

    /// Rolls back or refuses what has taken too long. The caller has the submissions of `busy`.
    pub fn tick(&mut self, busy: impl Iterator<Item = SessionId>) {
        if self.transactions.count() > 0 {
            let queued = self.waiting.iter().chain(&self.reading);
            for session in busy.chain(queued.map(|submission| submission.session)) {
                self.transactions.seen(session, self.clock.steady());
            }
            self.transactions.limit_time(self.clock.steady(), self.idle_limit_ms);
            self.wake();
        }
        let now = self.clock.steady();
        let is_overdue =
            |it: &Submission| !it.waits_for_store && now.saturating_sub(it.since) >= QUEUE_LIMIT_MS;
        let error = Error::Unavailable("a large transaction is using the same keys".into());
        self.refuse_waiting(&error, |it| it.is_yielding && is_overdue(it));
        if self.cover == Cover::Clock {
            let cause = "more is asked of the server than its pace allows";
            self.refuse_waiting(&Error::Unavailable(cause.into()), is_overdue);
        }
    }

    /// Fails all of a submission, and with it its session's interactive transaction. One that has
    /// begun ends with the results that it has.
    pub fn refuse(&mut self, mut submission: Submission, error: &Error) {
        submission.drop_large(&mut self.records);
        if submission.has_begun() {
            return self.finished.push(submission);
        }
        self.abandon(&submission);
        submission.refuse(error);
    }

    /// Rolls back the transaction of a submission whose client will not get its results.
    pub fn abandon(&mut self, submission: &Submission) {
        if submission.is_interactive {
            self.transactions.fail(submission.session, &Error::NOT_CARRIED_OUT);
        }
    }

    /// Fails the waiting submissions that `is_refused` picks.
    pub fn refuse_waiting(&mut self, error: &Error, is_refused: impl Fn(&Submission) -> bool) {
        let blocked = self.blocked.extract_if(|_, it| is_refused(it)).map(|(_, it)| it);
        let waiting = self.waiting.extract_if(.., |it| is_refused(it));
        let (reading, rest): (VecDeque<_>, _) = self.reading.drain(..).partition(&is_refused);
        self.reading = rest;
        for submission in waiting.chain(blocked).chain(reading).collect::<Vec<_>>() {
            self.refuse(submission, error);
        }
    }
}
