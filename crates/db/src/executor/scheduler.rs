//! Sharing an epoch among the waiting clients.

use std::sync::Arc;

use super::cost::{self, Paid};
use super::large_txn::LargeTxn;
use super::plan::{Plan, Share};
use super::priority::{AFTER_SETBACKS, Priority};
use super::runner::TxnRunner;
use super::submission::{Mode, Role, Submission};
use super::{SessionId, cancelled};
use crate::{Error, MAX_TRANSACTION_BYTES, Map, Result, Set};
use tacit_epoch::{Cost, MIN_SHARE};
use tacit_kv::records::{Extent, Pass, Stage, StageId};

/// How many transactions may be spread over epochs at once. Each holds its values in memory, so a
/// light one, of up to these bytes, has a line of its own.
const LONG_TRANSACTIONS: usize = 4;
const LIGHT_TRANSACTIONS: (usize, usize) = (64, 256 << 10);
/// About what it holds for each key besides.
const TOUCH_BYTES: usize = 256;
/// How often a transaction may have to start again before its client is told.
const MAX_SETBACKS: u32 = 32;
/// How many of a pipeline's keys are looked up together.
pub(super) const LOOK_AHEAD: usize = 32;

/// What an epoch does for one submission.
pub enum Work {
    /// Runs its first transactions.
    Whole(Vec<Share>),
    /// Moves a long transaction on.
    Part(Share),
    /// Fails its first transaction, which cannot work.
    Refusal(Error),
}

/// A submission in the current epoch.
pub struct Turn {
    pub submission: Submission,
    pub work: Work,
}

/// The transactions that are waiting or running.
pub struct Scheduler {
    pub runner: TxnRunner,
    pub(super) running: Vec<Turn>,
    /// The bulk loads that are open.
    pub(super) loads: Map<SessionId, Stage>,
    stages: u32,
    /// While an epoch is planned, that of the one submission that has it.
    priority: Option<Arc<Priority>>,
    /// The time of the current epoch.
    pub(super) now: u64,
}

impl Scheduler {
    pub fn new(runner: TxnRunner) -> Self {
        let (running, loads) = Default::default();
        Self { runner, running, loads, stages: 0, priority: None, now: 0 }
    }

    pub fn has_waiting(&self) -> bool {
        !self.runner.waiting.is_empty() || self.runner.transactions.owed > 0
    }

    /// Fails the submissions that `doomed` picks and that have not run.
    pub fn refuse(
        &mut self,
        error: &Error,
        running_too: bool,
        doomed: impl Fn(&Submission) -> bool,
    ) {
        for turn in self.running.extract_if(.., |turn| running_too && doomed(&turn.submission)) {
            self.runner.refuse(turn.submission, error);
        }
        self.runner.refuse_waiting(error, doomed);
    }

    /// Drops all that a session has under way.
    pub fn cancel(&mut self, session: SessionId) {
        self.runner.transactions.roll_back(session);
        self.refuse(&cancelled(), true, |submission| submission.session == session);
        if let Some(stage) = self.loads.remove(&session) {
            self.runner.records.abandon(&stage);
        }
    }

    pub fn tick(&mut self) {
        self.runner.tick(self.running.iter().map(|turn| turn.submission.session));
    }

    /// Chooses the next epoch's accesses. Once time is up, it takes on nothing more.
    pub fn plan(&mut self, plan: &mut Plan, now: u64, is_time_up: &dyn Fn() -> bool) {
        self.now = now;
        let TxnRunner { records, transactions, waiting, .. } = &mut self.runner;
        records.expire(now, |key, entry| transactions.expired(key, entry));
        let mut submissions = std::mem::take(waiting);
        self.priority =
            submissions.iter().find_map(|submission| submission.large.as_ref()?.priority.clone());
        let mut long = Spread::default();
        let spread = submissions
            .iter()
            .filter(|submission| submission.is_large && submission.large.is_some());
        spread.for_each(|submission| long.add(submission));
        // Commits go in the order of their stamps. Of the rest the smallest go first, so that what
        // they leave is shared among the larger.
        submissions.sort_by_cached_key(|submission| match submission {
            Submission { is_large: true, urgent: false, .. } => (true, true, u64::MAX),
            _ if submission.role(0) == Role::Commit => {
                (!submission.urgent, false, transactions.stamp(submission.session))
            }
            Submission { urgent: true, .. } => (false, true, 0),
            _ => (true, true, submission.transactions() as u64),
        });
        let mut committing = Set::default();
        plan.prefers_blind =
            submissions.iter().map(Submission::transactions).sum::<usize>() > plan.left().reads;
        for (others, mut submission) in (0..submissions.len()).rev().zip(submissions) {
            let quota = Quota { fair: plan.fair_share(others + 1), is_time_up };
            let work = match submission.role(0) {
                _ if !self.running.is_empty() && is_time_up() => None,
                Role::Commit => {
                    self.plan_commit(&mut submission, plan, quota, &mut long, &mut committing)
                }
                _ => self.plan_submission(&mut submission, plan, quota, &mut long),
            };
            submission.urgent = work.is_none();
            if work.is_some() {
                submission.since = self.runner.clock.steady();
            }
            match work {
                Some(work) => self.running.push(Turn { submission, work }),
                None => self.runner.waiting.push(submission),
            }
        }
        let owed = &mut self.runner.transactions.owed;
        *owed = plan.cover(*owed);
        let padding = plan.left().accesses.min(*owed);
        plan.pad(&mut Share::default(), padding);
        *owed -= padding;
        if let TxnRunner { prefetcher: Some(prefetcher), records, .. } = &mut self.runner {
            prefetcher.plan(plan, records, is_time_up);
            // With no access there would be no epoch to run the free reads in.
            if plan.spent == 0 && !self.running.is_empty() {
                plan.pad(&mut Share::default(), plan.cover(1));
            }
        }
    }

    /// Plans a commit, if those that it must follow are among the epoch's so far.
    fn plan_commit(
        &mut self,
        submission: &mut Submission,
        plan: &mut Plan,
        quota: Quota<'_>,
        long: &mut Spread,
        committing: &mut Set<SessionId>,
    ) -> Option<Work> {
        if !self
            .runner
            .transactions
            .sources(submission.session)
            .all(|one| committing.contains(&one))
        {
            return None;
        }
        let work = self.plan_submission(submission, plan, quota, long)?;
        self.runner.transactions.paid(submission.session);
        committing.extend((!submission.is_large).then_some(submission.session));
        Some(work)
    }

    fn plan_submission(
        &mut self,
        submission: &mut Submission,
        plan: &mut Plan,
        quota: Quota<'_>,
        long: &mut Spread,
    ) -> Option<Work> {
        let is_busy = |submission: &Submission| {
            submission.large.as_ref().is_some_and(|large| large.is_busy())
        };
        if plan.left().accesses == 0 || plan.left().slots == 0 || long.must_wait(submission) {
            return None;
        }
        if !is_busy(submission) {
            let shares = self.plan_whole(submission, plan, quota);
            if !shares.is_empty() {
                return Some(Work::Whole(shares));
            }
            submission.gives_way = self.gives_way(submission, 0);
            if submission.gives_way
                || plan.fits_whole(self.price(submission, 0, plan)) && self.runs_whole(submission)
                || self.takes_priority(submission)
            {
                return None;
            }
            let TxnRunner { effects, .. } = &self.runner;
            let bytes = effects.bytes + effects.touches.len() * TOUCH_BYTES;
            (submission.is_large, submission.is_light) = (true, bytes <= LIGHT_TRANSACTIONS.1);
            if long.must_wait(submission) {
                return None;
            }
            if submission.large.is_none() {
                long.add(submission);
            }
            if let Err(error) = self.spread(submission) {
                plan.pad(&mut Share::default(), 1);
                return Some(Work::Refusal(error));
            }
        }
        // Moving a record takes two reads.
        let least = Cost { accesses: MIN_SHARE, reads: 2, slots: 2 };
        let large = submission.large.as_mut().filter(|_| least.fits(plan.left()))?;
        let quota = quota.fair.clamp(MIN_SHARE, plan.left().accesses);
        Some(Work::Part(large.plan(plan, &mut self.runner.records, quota)))
    }

    /// Plans as many of a submission's transactions as its fair share allows. If that is none, `effects` is
    /// the first one's dry run.
    fn plan_whole(
        &mut self,
        submission: &mut Submission,
        plan: &mut Plan,
        quota: Quota<'_>,
    ) -> Vec<Share> {
        let (mut shares, mut spent, role) = (Vec::new(), 0, submission.role(0));
        // A stage's blocks are not in hand, so nothing may read them in the epoch that publishes it.
        let count =
            if submission.is_large || role == Role::Commit { 1 } else { submission.transactions() };
        for index in 0..count {
            if submission.role(index) != role || index > 0 && submission.pauses_before(index) {
                break;
            }
            if index % LOOK_AHEAD == 0 && index + 1 < count {
                if index > 0 && (quota.is_time_up)() {
                    break;
                }
                let likely = LOOK_AHEAD.min(quota.fair.saturating_sub(spent) + 1);
                self.runner.records.directory.warm(submission.likely_keys(index, likely));
            }
            self.dry_run(submission, index, plan);
            let price = self.price(submission, index, plan);
            let weight = plan.weight(price);
            let is_fair = index == 0 || weight == 0 || spent + weight <= quota.fair;
            let fits = price.fits(plan.left()) && plan.fits_whole(price);
            if !(is_fair && fits && self.runs_whole(submission))
                || self.gives_way(submission, index)
            {
                break;
            }
            spent += weight;
            let TxnRunner { effects, records, .. } = &mut self.runner;
            shares.push(plan.add(effects, submission.stage_of(index), price, &mut records.space));
        }
        shares
    }

    /// Makes a dry run. Only its effects count: the run that commits gives the result.
    fn dry_run(&mut self, submission: &mut Submission, index: usize, plan: &Plan) {
        let pass = if submission.large_of(index).is_some() { Pass::Again } else { Pass::First };
        let popped = (!submission.is_large).then_some(&plan.popped);
        self.runner.run(submission, index, self.now, pass, popped).ok();
        let TxnRunner { effects, records, .. } = &mut self.runner;
        if submission.role(index) == Role::Within {
            effects.keep_reads();
        } else if index == 0
            && let Some(large) = &mut submission.large
            && !effects.stalled
            && large.stage.as_ref().is_some_and(|stage| !records.can_publish(stage, effects))
        {
            large.abandon(records);
        }
    }

    fn price(&self, submission: &Submission, index: usize, plan: &Plan) -> Cost {
        let TxnRunner { effects, records, .. } = &self.runner;
        let may_write = || {
            submission.role(index) != Role::Within
                && (submission.mode != Mode::Apply
                    || submission.stage_of(index).is_some()
                    || effects.may_write())
        };
        let cost = self.cost(submission, index, plan.free_reads(&records.space));
        plan.price(effects, submission.stage_of(index), cost, may_write, &records.space)
    }

    fn cost(
        &self,
        submission: &Submission,
        index: usize,
        at_hand: impl FnMut(Extent) -> bool,
    ) -> usize {
        let TxnRunner { effects, records, .. } = &self.runner;
        // A step that reads nothing leaves all its cost to the commit, wherever it runs.
        if index > 0 && submission.role(index) == Role::Within && !effects.reads {
            return 0;
        }
        let paid = submission.large_of(index).map_or(Paid::Nothing, |large| large.paid);
        cost::cost_unless(effects, submission.stage_of(index), paid, &records.space, at_hand)
    }

    /// Whether the dry run in `effects` writes what a transaction with priority depends on.
    fn gives_way(&self, submission: &Submission, index: usize) -> bool {
        let others = self.priority.as_ref().filter(|first| first.session != submission.session);
        submission.role(index) != Role::Within
            && others.is_some_and(|first| first.stops(&self.runner.effects))
    }

    /// Gives priority to a submission that needs it. It then starts again in the next epoch, when the
    /// writers that are planned already have run.
    fn takes_priority(&mut self, submission: &mut Submission) -> bool {
        let needs_it = |large: &&mut LargeTxn| large.setbacks >= AFTER_SETBACKS;
        let large = submission.large.as_deref_mut().filter(needs_it);
        let Some(large) = large.filter(|_| self.priority.is_none()) else { return false };
        self.priority = Some(Arc::new(Priority::new(submission.session, &self.runner.effects)));
        large.priority.clone_from(&self.priority);
        !self.running.is_empty()
    }

    fn runs_whole(&self, submission: &Submission) -> bool {
        submission.mode != Mode::Load && self.runner.effects.bytes <= MAX_TRANSACTION_BYTES
    }

    /// Turns the dry run in `effects` into work for several epochs.
    fn spread(&mut self, submission: &mut Submission) -> Result<()> {
        let cost = self.cost(submission, 0, |_| false);
        let TxnRunner { effects, records, .. } = &mut self.runner;
        if effects.bytes > MAX_TRANSACTION_BYTES {
            return Err(Error::TransactionTooLarge);
        }
        let (mode, session, role) = (submission.mode, submission.session, submission.role(0));
        let large = submission.make_large(self.now);
        if large.stage.is_none() {
            self.stages += 1;
            let id = StageId(self.stages);
            large.stage = Some(match mode {
                Mode::Load => self.loads.remove(&session).unwrap_or(Stage::for_load(id)),
                _ => Stage::for_transaction(id),
            });
        }
        large.take_on(effects, cost, records).map_err(|_| Error::Full)?;
        if role == Role::Within {
            large.paid = Paid::Everything;
        }
        check_setbacks(large)
    }
}

/// How many transactions are spread over epochs.
#[derive(Default)]
struct Spread {
    heavy: usize,
    light: usize,
}

impl Spread {
    fn add(&mut self, submission: &Submission) {
        *if submission.is_light { &mut self.light } else { &mut self.heavy } += 1;
    }

    fn must_wait(&self, submission: &Submission) -> bool {
        let is_full = match submission.is_light {
            true => self.light >= LIGHT_TRANSACTIONS.0,
            false => self.heavy >= LONG_TRANSACTIONS,
        };
        submission.is_large && submission.large.is_none() && is_full
    }
}

/// What one submission may take of an epoch, beyond its first transaction.
#[derive(Clone, Copy)]
struct Quota<'a> {
    /// Its even share of what is left.
    fair: usize,
    is_time_up: &'a dyn Fn() -> bool,
}

pub fn check_setbacks(large: &LargeTxn) -> Result<()> {
    if large.setbacks > MAX_SETBACKS {
        return Err(Error::Unavailable(
            "other writers kept changing what the transaction read".into(),
        ));
    }
    Ok(())
}
