//! Taking a submission through the parts of an interactive transaction.
//!
//! A step may read the writes of transactions that have only asked to commit. Its result is then *in
//! doubt*, and so are those after it. They leave once those commits are durable, and are taken back if
//! the transaction fails first.

use tacit_kv::mvtso::Readiness;
use tacit_kv::records::{Effects, Pass};

use super::cost;
use super::runner::TxnRunner;
use super::submission::{Role, Submission};
use crate::{Error, Result};

const TAKEN_BACK: Error = Error::Aborted("it failed before what it had read was committed");

impl TxnRunner {
    /// Runs a step of an interactive transaction. Returns `None` if it needs more than `pass` has.
    pub(super) fn step(
        &mut self,
        submission: &mut Submission,
        index: usize,
        now: u64,
        pass: Pass<'_>,
    ) -> Option<Result<()>> {
        let session = submission.session;
        if let Err(error) = self.transactions.check(session) {
            return Some(Err(error));
        }
        let counts =
            |effects: &Effects| !(effects.stalled || effects.reads && matches!(pass, Pass::Probe));
        let mut result = self.run(submission, index, now, pass, None);
        if counts(&self.effects) && self.transactions.is_late(session, &self.effects) {
            if let Err(error) = self.transactions.renew(session) {
                return Some(Err(error));
            }
            result = self.run(submission, index, now, pass, None);
        }
        if !counts(&self.effects) {
            return None;
        }
        self.learn_from_reads();
        let debt =
            if self.is_invisible() { 0 } else { cost::debt(&self.effects, &self.records.space) };
        submission.has_read_locally |= self.reads_locally();
        let now = submission.large_of(index).map_or(now, |large| large.now);
        let result = self.transactions.record_step(session, &self.effects, debt, now).and(result);
        submission.awaits_log |= self.unlogged.were_seen(&self.effects);
        if self.has_sources(submission) {
            submission.doubt_from(index);
        }
        if let Err(error @ Error::Aborted(_)) = &result {
            self.transactions.fail(session, error);
        }
        Some(result)
    }

    fn has_sources(&self, submission: &Submission) -> bool {
        self.transactions.sources(submission.session).next().is_some()
    }

    /// Takes a submission as far as it can go without the store.
    pub(super) fn interact(&mut self, mut submission: Submission) {
        let (session, unix) = (submission.session, self.clock.unix);
        self.transactions.seen(session, self.clock.steady());
        loop {
            let role = self.next_role(&submission);
            let is_in_doubt = self.review_doubt(&mut submission);
            let result = match role {
                Some(Role::Within) => self
                    .step(&mut submission, 0, unix, Pass::Probe)
                    .or_else(|| self.answer_hit(&mut submission)),
                Some(Role::Commit) => match self.transactions.ask_to_commit(session) {
                    Ok(Readiness::Queued) => None,
                    Ok(Readiness::Blocked) => break,
                    Ok(Readiness::Done) => Some(Ok(())),
                    Err(error) => Some(Err(error)),
                },
                _ if is_in_doubt => break,
                Some(Role::Alone) => None,
                Some(Role::Begin) => Some(self.transactions.begin(session, self.clock.steady())),
                Some(Role::Rollback) => {
                    self.transactions.roll_back(session);
                    Some(Ok(()))
                }
                None => return self.finished.push(submission),
            };
            let Some(result) = result else { return self.enqueue(submission) };
            self.take_result(&mut submission, result);
        }
        self.blocked.insert(session, submission);
    }

    /// The role of a submission's next transaction, unless the results so far should leave first.
    fn next_role(&self, submission: &Submission) -> Option<Role> {
        let is_due = submission.time_limit.is_some() && self.has_run_on(submission);
        let stops = submission.is_at_a_stop()
            || submission.has_final_result()
            || is_due && submission.has_results();
        (!stops).then(|| submission.role(0))
    }

    /// Confirms the results that are in doubt, or takes them back. Returns whether they must wait on.
    fn review_doubt(&mut self, submission: &mut Submission) -> bool {
        if submission.is_in_doubt() {
            match self.transactions.check(submission.session) {
                Ok(()) if self.has_sources(submission) => return true,
                Ok(()) => submission.end_doubt(None),
                Err(_) => submission.end_doubt(Some(&TAKEN_BACK)),
            }
        }
        false
    }

    pub(super) fn take_result(&mut self, submission: &mut Submission, result: Result<()>) {
        let session = submission.session;
        match (submission.role(0), &result) {
            (Role::Commit, Ok(())) => submission.end_doubt(None),
            (Role::Commit, Err(_)) => {
                submission.end_doubt(Some(&TAKEN_BACK));
                self.transactions.roll_back(session);
            }
            (Role::Within, Err(error @ (Error::TransactionTooLarge | Error::TooIntricate))) => {
                self.transactions.fail(session, error);
            }
            (Role::Within, Err(Error::Unavailable(_))) => {
                self.transactions.fail(session, &Error::NOT_CARRIED_OUT)
            }
            _ => {}
        }
        submission.push_result(result);
    }

    /// Moves on the submissions whose transactions have failed, or need wait no longer.
    pub fn wake(&mut self) {
        loop {
            while let Some(session) = self.transactions.woken.pop() {
                if let Some(submission) = self.blocked.remove(&session) {
                    self.admit(submission);
                }
            }
            if !std::mem::take(&mut self.transactions.has_failures) {
                return;
            }
            let has_failed = |submission: &mut Submission| {
                submission.role(0) != Role::Alone
                    && self.transactions.check(submission.session).is_err()
            };
            for mut submission in self.waiting.extract_if(.., has_failed).collect::<Vec<_>>() {
                submission.drop_large(&mut self.records);
                self.admit(submission);
            }
        }
    }
}
