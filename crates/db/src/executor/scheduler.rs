//! Sharing an epoch among the waiting clients.

use std::sync::Arc;

use tacit_epoch::{Cost, Cover, MIN_SHARE};
use tacit_kv::records::{Extent, Key, Pass, Stage, StageId};

use super::cost::{self, Paid};
use super::joining::Hole;
use super::large_txn::LargeTxn;
use super::plan::{Plan, Share};
use super::priority::{AFTER_RESTARTS, Priority};
use super::runner::TxnRunner;
use super::submission::{Mode, Role, Submission};
use super::{SessionId, cancelled};
use crate::{Error, MAX_TRANSACTION_BYTES, Map, Result, Set};

/// How many large transactions may be under way at once. Each holds its values in memory, so the light
/// ones, of up to `LIGHT_BYTES`, have a limit of their own.
const MAX_HEAVY: usize = 4;
const MAX_LIGHT: usize = 64;
const LIGHT_BYTES: usize = 256 << 10;
/// About what one holds for each key besides.
const TOUCH_BYTES: usize = 256;
/// How many of a pipeline's keys are looked up together.
pub(super) const LOOK_AHEAD: usize = 32;

/// What an epoch does for one submission.
pub enum Work {
    /// Runs its first transactions.
    Whole(Vec<Share>),
    /// Moves a large transaction on.
    Part(Share),
    /// Fails its first transaction, which cannot work.
    Refusal(Error),
}

/// A submission in the current epoch.
pub struct Task {
    pub submission: Submission,
    pub work: Work,
}

/// The transactions that are waiting or running.
pub struct Scheduler {
    pub runner: TxnRunner,
    /// What brings in the positions of the blocks that are planned.
    pub lookahead: Option<tacit_oram::Lookahead>,
    pub(super) running: Vec<Task>,
    /// The keys that are fetched for scripts whose dry runs lacked their values.
    pub(super) guessed: Vec<Key>,
    /// The bulk loads that are open.
    pub(super) loads: Map<SessionId, Stage>,
    stages: u32,
    /// While an epoch is planned, the priority that one submission may have.
    priority: Option<Arc<Priority>>,
    /// The time of the current epoch.
    pub(super) now: u64,
    pub(super) hole: Hole,
    /// The microseconds that work which may be slow has taken in the last epoch.
    pub(super) ran_for: u64,
    /// Whether that epoch has published a large transaction.
    pub(super) has_published: bool,
}

impl Scheduler {
    pub fn new(runner: TxnRunner) -> Self {
        let (running, guessed, loads) = Default::default();
        Self {
            runner,
            lookahead: None,
            running,
            guessed,
            loads,
            stages: 0,
            priority: None,
            now: 0,
            hole: Hole::default(),
            ran_for: 0,
            has_published: false,
        }
    }

    pub fn has_waiting(&self) -> bool {
        !self.runner.waiting.is_empty() || self.runner.transactions.owed > 0
    }

    /// Fails the submissions that `is_refused` picks and that have not run.
    pub fn refuse(
        &mut self,
        error: &Error,
        running_too: bool,
        is_refused: impl Fn(&Submission) -> bool,
    ) {
        for task in self.running.extract_if(.., |task| running_too && is_refused(&task.submission))
        {
            self.runner.refuse(task.submission, error);
        }
        self.runner.refuse_waiting(error, is_refused);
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
        self.runner.tick(self.running.iter().map(|task| task.submission.session));
    }

    /// Moves the time on, which removes what has expired.
    pub(super) fn advance(&mut self, now: u64) {
        let TxnRunner { records, transactions, waiting, .. } = &mut self.runner;
        records.expire(now, |key, entry| transactions.expired(key, entry));
        self.priority = waiting.iter().find_map(|it| it.large.as_ref()?.priority.clone());
        self.now = now;
    }

    /// Chooses the next epoch's accesses, and returns the places that count as work. Once time is up,
    /// it takes on nothing more.
    pub fn plan(&mut self, plan: &mut Plan, now: u64, is_time_up: &dyn Fn() -> bool) -> usize {
        self.advance(now);
        let TxnRunner { transactions, waiting, .. } = &mut self.runner;
        let mut submissions = std::mem::take(waiting);
        // Its client waits for the next record too. Without this, a client whose every transaction is a
        // little too large would never fill enough of a stage to get a width that it fits.
        plan.is_crowded |= std::mem::take(&mut self.has_published);
        let mut draft = Draft::new(plan, is_time_up);
        let started = submissions.iter().filter(|it| it.is_large && it.large.is_some());
        started.for_each(|submission| draft.count_large(submission));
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
        let count: usize = submissions.iter().map(Submission::transactions).sum();
        draft.plan.prefers_blind = count > draft.plan.left().reads;
        for (others, mut submission) in (0..submissions.len()).rev().zip(submissions) {
            draft.fair = draft.plan.fair_share(others + 1);
            let work = match submission.role(0) {
                _ if !self.running.is_empty() && is_time_up() => {
                    draft.plan.is_crowded = true;
                    None
                }
                Role::Commit => self.plan_commit(&mut submission, &mut draft),
                _ => self.plan_work(&mut submission, &mut draft),
            };
            submission.urgent = work.is_none();
            draft.plan.is_crowded |= submission.is_large && work.is_some();
            if work.is_some() {
                submission.since = self.runner.clock.steady();
            }
            match work {
                Some(work) => self.running.push(Task { submission, work }),
                None => self.runner.waiting.push(submission),
            }
        }
        let TxnRunner { transactions, cover, .. } = &mut self.runner;
        transactions.owed = if *cover == Cover::Clock { 0 } else { plan.pay(transactions.owed) };
        let work = plan.places() + if plan.is_crowded { plan.left().slots } else { 0 };
        self.hole.plan(plan, &self.runner.records.space);
        if let TxnRunner { prefetcher: Some(prefetcher), records, .. } = &mut self.runner {
            prefetcher.plan(plan, records, is_time_up);
        }
        // With no access there would be no epoch to run the free reads in.
        if plan.spent == 0 && !self.running.is_empty() {
            plan.pad(&mut Share::default(), plan.cover(1));
        }
        work
    }

    /// Plans a commit, if those that it must follow are among the epoch's so far.
    fn plan_commit(&mut self, submission: &mut Submission, draft: &mut Draft) -> Option<Work> {
        let session = submission.session;
        if !self.runner.transactions.sources(session).all(|one| draft.committing.contains(&one)) {
            return None;
        }
        let work = self.plan_work(submission, draft)?;
        self.runner.transactions.paid(session);
        draft.committing.extend((!submission.is_large).then_some(session));
        Some(work)
    }

    /// Starts the only large transaction, in what is left of a batch that has been read.
    pub(super) fn plan_first_part(
        &mut self,
        submission: &mut Submission,
        plan: &mut Plan,
    ) -> Option<Work> {
        let fair = plan.left().accesses;
        self.plan_work(
            submission,
            &mut Draft { fair, is_joining: true, ..Draft::new(plan, &|| false) },
        )
    }

    fn plan_work(&mut self, submission: &mut Submission, draft: &mut Draft) -> Option<Work> {
        let left = draft.plan.left();
        if left.accesses == 0 || left.slots == 0 || draft.must_wait(submission) {
            return None;
        }
        if !submission.large.as_deref().is_some_and(LargeTxn::is_busy) {
            if submission.awaits_hang_up(self.runner.clock.steady()) {
                // It does not wait for room, so the queue's limit is not for it.
                submission.since = self.runner.clock.steady();
                draft.plan.pad(&mut Share::default(), 1);
                return None;
            }
            let shares = self.plan_whole(submission, draft);
            if !shares.is_empty() {
                return Some(Work::Whole(shares));
            }
            submission.is_yielding = self.must_yield(submission, 0);
            let fits_whole = || draft.plan.fits_whole(self.cost(submission, 0, draft.plan));
            if submission.is_yielding
                || fits_whole() && self.runs_whole(submission)
                || self.takes_priority(submission)
            {
                return None;
            }
            let TxnRunner { effects, .. } = &self.runner;
            let bytes = effects.bytes + effects.touches.len() * TOUCH_BYTES;
            (submission.is_large, submission.is_light) = (true, bytes <= LIGHT_BYTES);
            submission.note_spread();
            if draft.must_wait(submission) {
                return None;
            }
            if submission.large.is_none() {
                draft.count_large(submission);
            }
            if let Err(error) = self.start_large(submission) {
                draft.plan.pad(&mut Share::default(), 1);
                return Some(Work::Refusal(error));
            }
        }
        let (Draft { plan, fair, is_joining, .. }, large) = (draft, submission.large.as_mut()?);
        // Moving a record takes two reads.
        let reads = if *is_joining && !large.may_read() { 0 } else { 2 };
        if !(Cost { accesses: MIN_SHARE, reads, slots: 2 }).fits(plan.left()) {
            return None;
        }
        let quota = (*fair).clamp(MIN_SHARE, plan.left().accesses);
        Some(Work::Part(large.plan(plan, &mut self.runner.records, quota)))
    }

    /// Plans as many of a submission's transactions as its fair share allows. If that is none,
    /// `effects` is the first one's dry run.
    fn plan_whole(&mut self, submission: &mut Submission, draft: &mut Draft) -> Vec<Share> {
        let (plan, fair) = (&mut *draft.plan, draft.fair);
        let (mut shares, mut spent, role) = (Vec::new(), 0, submission.role(0));
        // A stage's blocks are not fetched, so nothing may read them in the epoch that publishes it.
        let count =
            if submission.is_large || role == Role::Commit { 1 } else { submission.transactions() };
        let count = submission.window.map_or(count, |window| window.min(count));
        for index in 0..count {
            if submission.role(index) != role || index > 0 && submission.pauses_before(index) {
                break;
            }
            if index % LOOK_AHEAD == 0 && index + 1 < count {
                if index > 0 && (draft.is_time_up)() {
                    plan.is_crowded = true;
                    break;
                }
                let likely = LOOK_AHEAD.min(fair.saturating_sub(spent) + 1);
                self.runner.records.warm(submission.likely_keys(index, likely));
            }
            self.dry_run(submission, index, plan);
            let cost = self.cost(submission, index, plan);
            let weight = plan.weight(cost);
            let is_fair = index == 0 || weight == 0 || spent + weight <= fair;
            let fits = cost.fits(plan.left()) && plan.fits_whole(cost);
            plan.is_crowded |= !(is_fair && fits);
            if !(is_fair && fits && self.runs_whole(submission))
                || self.must_yield(submission, index)
            {
                break;
            }
            spent += weight;
            shares.push(self.add(submission, index, cost, plan));
        }
        shares
    }

    /// Adds the dry run in `effects` to a plan.
    pub(super) fn add(
        &mut self,
        submission: &mut Submission,
        index: usize,
        cost: Cost,
        plan: &mut Plan,
    ) -> Share {
        let (TxnRunner { effects, records, .. }, before) = (&mut self.runner, plan.places());
        let reads = plan.reads.len();
        let share = plan.add(effects, submission.stage_of(index), cost, &mut records.space);
        self.guessed.extend(effects.guessed().cloned());
        // That counts towards the time for planning.
        self.lookahead
            .iter()
            .for_each(|it| it.prepare(plan.reads[reads..].iter().flatten().copied()));
        let large = submission.large.as_mut().filter(|_| index == 0);
        let earlier = large.map_or(0, |large| std::mem::take(&mut large.places));
        self.runner.owe_places(plan.places() - before + earlier);
        share
    }

    /// Makes a dry run. Only its effects count: the run that commits gives the result.
    pub(super) fn dry_run(&mut self, submission: &mut Submission, index: usize, plan: &Plan) {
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

    pub(super) fn cost(&self, submission: &Submission, index: usize, plan: &Plan) -> Cost {
        let TxnRunner { effects, records, .. } = &self.runner;
        let may_write = || {
            submission.role(index) != Role::Within
                && (submission.mode != Mode::Apply
                    || submission.stage_of(index).is_some()
                    || effects.may_write())
        };
        let accesses = self.accesses(submission, index, plan.free_reads(&records.space));
        plan.cost(effects, submission.stage_of(index), accesses, may_write, &records.space)
    }

    fn accesses(
        &self,
        submission: &Submission,
        index: usize,
        is_fetched: impl FnMut(Extent) -> bool,
    ) -> usize {
        let TxnRunner { effects, records, .. } = &self.runner;
        // A step that reads nothing leaves all its cost to the commit, wherever it runs.
        if index > 0 && submission.role(index) == Role::Within && !effects.reads {
            return 0;
        }
        let is_plain = submission.mode == Mode::Apply
            && submission.role(index) != Role::Commit
            && submission.large_of(index).is_none();
        if is_plain && self.runner.is_planned_invisible() {
            return 0;
        }
        let paid = submission.large_of(index).map_or(Paid::Nothing, |large| large.paid);
        cost::accesses(effects, submission.stage_of(index), paid, &records.space, is_fetched)
    }

    /// Whether the dry run in `effects` writes what a transaction with priority depends on.
    pub(super) fn must_yield(&self, submission: &Submission, index: usize) -> bool {
        let others = self.priority.as_ref().filter(|first| first.session != submission.session);
        submission.role(index) != Role::Within
            && others.is_some_and(|first| first.blocks(&self.runner.effects))
    }

    /// Gives priority to a submission that needs it. It then starts again in the next epoch, when the
    /// writers that are planned already have run.
    fn takes_priority(&mut self, submission: &mut Submission) -> bool {
        let needs_it = |large: &&mut LargeTxn| large.restarts >= AFTER_RESTARTS;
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
    fn start_large(&mut self, submission: &mut Submission) -> Result<()> {
        let accesses = self.accesses(submission, 0, |_| false);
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
        large.enqueue(effects, accesses, records).map_err(|_| Error::Full)?;
        if role == Role::Within {
            large.paid = Paid::Everything;
        }
        large.check_restarts()
    }
}

/// A plan that is being filled from the waiting submissions.
struct Draft<'a> {
    plan: &'a mut Plan,
    is_time_up: &'a dyn Fn() -> bool,
    /// The current submission's even share of what is left. Its first transaction may take more.
    fair: usize,
    /// How many large transactions of each kind are under way.
    heavy: usize,
    light: usize,
    /// The sessions whose commits are planned so far.
    committing: Set<SessionId>,
    /// Whether the batch has been read already.
    is_joining: bool,
}

impl<'a> Draft<'a> {
    fn new(plan: &'a mut Plan, is_time_up: &'a dyn Fn() -> bool) -> Self {
        let (heavy, light, fair, committing) = Default::default();
        Self { plan, is_time_up, fair, heavy, light, committing, is_joining: false }
    }

    fn count_large(&mut self, submission: &Submission) {
        *if submission.is_light { &mut self.light } else { &mut self.heavy } += 1;
    }

    /// Whether a submission would start one large transaction too many.
    fn must_wait(&self, submission: &Submission) -> bool {
        let is_full =
            if submission.is_light { self.light >= MAX_LIGHT } else { self.heavy >= MAX_HEAVY };
        submission.is_large && submission.large.is_none() && is_full
    }
}
