//! The executor: it turns clients' transactions into proposals for the epoch driver, and holds their
//! replies until the log has what they saw. Its only I/O is to read a whole local copy.
//!
//! This file takes the messages and answers the clients. `turn` answers the driver, `scheduler` and
//! `plan` choose a batch's blocks, and `execution` and `runner` run the transactions on them.
//! `local_reads` and `lease` answer without an epoch, and `outage` decides when the store is away.

mod compaction;
mod cost;
mod execution;
mod expiries;
mod hits;
mod interactive;
mod joining;
mod large_txn;
mod lease;
mod local_reads;
mod look_ahead;
mod outage;
mod plan;
mod priority;
mod runner;
mod scheduler;
mod submission;
mod turn;
mod unlogged;

use std::sync::Arc;
use std::time::Duration;

use tacit_epoch::{Clock, Cover, Demand, Index, Notice, Size};
pub use tacit_kv::mvtso::SessionId;
use tacit_kv::records::Records;

pub use expiries::ExpiryListener;
pub use local_reads::LocalReads;
pub use plan::{Plan, Share};
pub use runner::{TxnRunner, Verdict};
pub use submission::{Mode, Pipeline, Role, Submission};

use crate::{Error, Result};
use outage::Failure;
use scheduler::Scheduler;

/// How often time-outs are looked at, in microseconds.
const TICK: u64 = 100_000;

pub enum Message {
    Submit(Submission),
    Cancel(SessionId),
    /// In milliseconds.
    IdleLimit(u64),
    /// How long those that wait for the store do.
    StoreWait(Duration),
    /// The same at a server that has other clients too.
    SharedStoreWait(Duration),
    /// The most that the store's disk has room for.
    LargestSize(Size),
    /// A probe that was sent at this time, in milliseconds, found no record after this writer's last.
    Lease(u64),
    OnExpiry(Option<ExpiryListener>),
    Stop,
    Notice(Notice),
}

pub struct Executor {
    pub scheduler: Scheduler,
    /// The turn that is yet to be answered.
    executed: Option<turn::Executed>,
    /// Whether the last plan left work waiting, the accesses that it spent, and its microseconds.
    was_full: bool,
    spent: usize,
    planned_for: u64,
    /// The places that it took, and how far the keys of the work that waits have been looked up since.
    places: usize,
    looked_ahead: look_ahead::LookAhead,
    /// The submissions that it left waiting, and those that have been settled since.
    expected: usize,
    /// What the driver was last told.
    demand: Demand,
    /// When the last turn began.
    executed_at: u64,
    /// The submissions whose results wait for their commit.
    replies: Vec<Submission>,
    /// Those whose results wait for a lease, and since when one has been wanted.
    unleased: Vec<Submission>,
    unleased_since: Option<u64>,
    /// How long clients wait for a store that makes no progress, and since when they have.
    time_limit: Duration,
    waiting_since: Option<u64>,
    /// The same limit for those that wait for the store, and its last count of moving bytes.
    store_wait: Duration,
    is_shared: bool,
    moved: u64,
    /// Whether they wait for background work and nothing else.
    is_stalled: bool,
    next_tick: u64,
    /// The last error from a job, and the cause of the outage if there is one.
    failure: Option<Failure>,
    pub outage: Option<Arc<str>>,
    expiry_listener: Option<ExpiryListener>,
    is_stopping: bool,
    pub ended: Option<Result<()>>,
}

impl Executor {
    pub fn new(records: Records, time_limit: Duration, cover: Cover) -> Self {
        Self {
            scheduler: Scheduler::new(TxnRunner::new(records, cover)),
            executed: None,
            was_full: false,
            spent: 0,
            places: 0,
            looked_ahead: look_ahead::LookAhead::default(),
            expected: 0,
            planned_for: 0,
            demand: Demand::default(),
            executed_at: 0,
            replies: Vec::new(),
            unleased: Vec::new(),
            unleased_since: None,
            time_limit,
            waiting_since: None,
            store_wait: Duration::ZERO,
            is_shared: false,
            moved: 0,
            is_stalled: false,
            next_tick: 0,
            failure: None,
            outage: None,
            expiry_listener: None,
            is_stopping: false,
            ended: None,
        }
    }

    pub fn records(&mut self) -> &mut Records {
        &mut self.scheduler.runner.records
    }

    /// Looks whether reads can do without epochs. Call it before the messages that woke the executor.
    pub fn look_at_copy(&mut self) {
        self.scheduler.runner.local.iter_mut().for_each(LocalReads::refresh);
    }

    /// Does some of those reads, and returns whether more are left.
    pub fn read_locally(&mut self, clock: &dyn Fn() -> Clock) -> bool {
        self.scheduler.runner.read_queued(clock);
        self.answer();
        !self.scheduler.runner.reading.is_empty()
    }

    pub fn handle(&mut self, message: Message, clock: Clock) {
        match message {
            Message::Submit(submission) => self.submit(submission, clock),
            Message::Cancel(session) => self.scheduler.cancel(session),
            Message::IdleLimit(limit) => self.scheduler.runner.idle_limit_ms = limit,
            Message::StoreWait(limit) => self.store_wait = limit,
            Message::SharedStoreWait(limit) => (self.store_wait, self.is_shared) = (limit, true),
            Message::LargestSize(size) => self.records().set_largest_size(size),
            Message::Lease(from) => {
                self.scheduler.runner.clock = clock;
                self.renew_lease(from);
                if self.waiting_since.is_none() && self.ended.is_none() {
                    self.made_progress(None);
                }
            }
            Message::OnExpiry(listener) => self.listen_for_expiries(listener, clock),
            Message::Stop => self.is_stopping = true,
            Message::Notice(_) if self.ended.is_some() => {}
            Message::Notice(notice) => self.notify(notice, clock),
        }
        self.answer();
    }

    fn submit(&mut self, submission: Submission, clock: Clock) {
        let waits = submission.waits_for_store && self.is_worth_waiting(clock);
        let runner = &mut self.scheduler.runner;
        runner.clock = clock;
        match self.outage.as_ref().filter(|_| !waits) {
            Some(cause) => runner.refuse(submission, &Error::Unavailable(Arc::clone(cause))),
            None if self.is_stopping || submission.transactions() == 0 => {
                runner.refuse(submission, &closed())
            }
            None => runner.admit(submission),
        }
    }

    fn notify(&mut self, notice: Notice, clock: Clock) {
        match notice {
            Notice::Turn(turn) => {
                self.execute(turn, clock);
                self.made_progress(Some(clock));
            }
            Notice::Durable { has_proposal, has_intent } => {
                if has_proposal {
                    self.confirm();
                }
                self.made_progress(has_intent.then_some(clock));
            }
            Notice::Reshaped(layout) => self.records().reshape(&layout),
            Notice::Stalled => (self.is_stalled, self.waiting_since) = (true, Some(clock.steady())),
            Notice::Failed(error) => self.failure = Some(Failure(error.into(), clock.steady())),
            Notice::Ended(result) => self.ended = Some(result.map_err(Error::from)),
        }
    }

    /// What it needs of the driver, if that has changed.
    pub fn new_demand(&mut self) -> Option<Demand> {
        let Scheduler { runner: TxnRunner { records, transactions, .. }, running, loads, .. } =
            &self.scheduler;
        let owes_replies = self.executed.is_some() && !self.replies.is_empty();
        let is_open = match self.scheduler.runner.reads_locally() {
            true => transactions.has_debts(),
            false => transactions.is_active(),
        };
        let demand = Demand {
            is_waiting: self.scheduler.has_waiting() || !running.is_empty() || owes_replies,
            is_open: is_open || !loads.is_empty(),
            size: records.wanted_size(),
            needs_growth: records.needs_growth(),
            is_patient: !self.store_wait.is_zero() && !self.is_shared,
            is_stopping: self.is_stopping,
        };
        (std::mem::replace(&mut self.demand, demand) != demand).then_some(demand)
    }

    /// Settles the submissions that are finished, or holds them until what they saw is durable.
    fn answer(&mut self) {
        self.scheduler.runner.wake();
        self.report_expiries();
        let mut finished = std::mem::take(&mut self.scheduler.runner.finished);
        for submission in finished.drain(..) {
            if submission.awaits_log && self.scheduler.runner.is_dirty {
                self.replies.push(submission)
            } else {
                self.release(submission)
            }
        }
        self.scheduler.runner.finished = finished;
    }

    /// The log now holds all that has been executed, so the replies leave together.
    fn confirm(&mut self) {
        self.scheduler.runner.is_dirty = false;
        self.scheduler.runner.unlogged.clear();
        self.renew_lease(self.executed_at);
        std::mem::take(&mut self.replies).into_iter().for_each(|it| self.release(it));
    }

    /// Once it is stopping, refuses all that no epoch has taken on.
    fn wind_down(&mut self) {
        if self.is_stopping {
            self.scheduler.refuse(&closed(), false, |_| true);
            self.answer();
            self.scheduler.runner.transactions.owed = 0;
        }
    }

    /// Ends the transactions that have taken too long, and starts an outage if the store has. Returns
    /// when it is next due, in microseconds.
    pub fn tick(&mut self, clock: Clock, moved: impl FnOnce() -> u64) -> u64 {
        if clock.micros >= self.next_tick {
            self.next_tick = clock.micros + TICK;
            self.note_moved(moved(), clock);
            self.check_time_limits(clock);
        }
        self.next_tick
    }

    pub fn check_time_limits(&mut self, clock: Clock) {
        self.scheduler.runner.clock = clock;
        self.scheduler.tick();
        self.expire_for_listener(clock);
        self.answer();
        self.check_store(clock);
        self.check_reply_limits(clock);
    }

    /// Fails everything, for good.
    pub fn halt(&mut self, result: &Result<()>) {
        let cause = result.as_ref().err().map_or(CLOSED.to_owned(), Error::to_string);
        self.fail(cause.into(), |_| true);
        (self.ended, self.executed, self.waiting_since) = (Some(result.clone()), None, None);
    }

    fn fail(&mut self, cause: Arc<str>, is_refused: impl Fn(&Submission) -> bool) {
        self.give_up(&cause, is_refused);
        self.outage = Some(cause);
    }

    /// Settles the submissions that `is_over` picks, however far they have come.
    fn give_up(&mut self, cause: &Arc<str>, is_over: impl Fn(&Submission) -> bool) {
        self.scheduler.refuse(&Error::Unavailable(Arc::clone(cause)), true, &is_over);
        self.answer();
        for submission in self.replies.extract_if(.., |it| is_over(it)) {
            self.scheduler.runner.abandon(&submission);
            submission.replace_results(&Error::Unknown(Arc::clone(cause)));
        }
        for submission in self.unleased.extract_if(.., |it| is_over(it)) {
            self.scheduler.runner.abandon(&submission);
            submission.replace_results(&Error::Unavailable(Arc::clone(cause)));
        }
    }
}

const CLOSED: &str = "the database is closed";

/// What a transaction gets that comes too late.
pub fn closed() -> Error {
    Error::Unavailable(CLOSED.into())
}

/// What one gets whose client has cancelled it.
pub fn cancelled() -> Error {
    Error::Unavailable("the client gave up".into())
}
