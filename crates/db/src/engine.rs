//! Joining the executor to the epoch driver: their queues, and what each does when it is woken.
//!
//! There are no threads here, and the time is an argument. `runtime::threads` calls
//! [`Engine::poll_driver`], [`Engine::poll_executor`] and [`Engine::run`] from real threads, and
//! the simulation calls the same three in simulated time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::{Condvar, Mutex};
use tacit_copy::{LocalCopy, Reader};
use tacit_epoch::{
    Clock, Cover, Driver, Index, Input, Job, Mode, Next, Notice, Outcome, Output, Policy, Reconfig,
    Timer,
};
use tacit_kv::records::{MirrorView, Records};
use tacit_log::Appender;

use crate::executor::{Executor, LocalReads, Message};
use crate::offload::Offload;
use crate::prefetch::{Prefetch, Prefetcher};
use crate::{Error, Result, Stats};

/// A thread's queue, and the signal that wakes it.
pub struct Inbox<T> {
    queue: (Sender<T>, Receiver<T>),
    signal: (Sender<()>, Receiver<()>),
}

impl<T> Inbox<T> {
    fn new() -> Self {
        Self { queue: crossbeam_channel::unbounded(), signal: crossbeam_channel::bounded(1) }
    }

    /// Queues an item, and wakes nobody.
    pub fn push(&self, item: T) {
        self.queue.0.send(item).ok();
    }

    /// All that has arrived so far.
    pub fn drain(&self) -> impl Iterator<Item = T> {
        self.queue.1.try_iter().take(self.queue.1.len())
    }

    fn wake(&self) {
        self.signal.0.try_send(()).ok();
    }

    /// Whether it has been woken since it last asked or waited.
    pub fn is_woken(&self) -> bool {
        self.signal.1.try_recv().is_ok()
    }

    /// Waits to be woken, for at most this long. Returns whether it was.
    pub fn wait(&self, limit: Duration) -> bool {
        self.signal.1.recv_timeout(limit).is_ok()
    }
}

/// What the threads of an open database share.
pub struct Engine {
    pub executor: Mutex<Executor>,
    /// One thread polls it, and others look at its forest for a moment. Whoever needs the executor too
    /// locks that first.
    pub driver: Arc<Mutex<Driver>>,
    /// The copy that `log` goes through, if any.
    pub copy: Option<Arc<LocalCopy>>,
    pub to_executor: Inbox<Message>,
    pub to_driver: Inbox<Input>,
    /// Whether the driver's thread runs the executor too. Where records wait for the executor anyway,
    /// that saves an epoch two changes of thread. Where they have deadlines it must not.
    pub is_inline: bool,
    /// Where pieces come from, if they cannot wait for the executor.
    mirror: Option<MirrorView>,
    pub log: Appender,
    pub offload: Option<Offload>,
    /// Whether the driver's thread is in a request to the store.
    is_in_request: AtomicBool,
    /// The number of the last record that may have been sent.
    last_sent: AtomicU64,
    pub stats: Mutex<Stats>,
    ended: Mutex<Option<Result<()>>>,
    on_end: Condvar,
}

impl Engine {
    /// Readies a driver that has just taken a log over. It commits any open intent. Given a policy
    /// with deadlines, it then does all the background work that is due, and starts that.
    ///
    /// Any lease of the last writer must be over, since the log is told whether this one will have any.
    pub fn new(
        (mut driver, mut records): (Driver, Records),
        (log, copy): (Appender, Option<Arc<LocalCopy>>),
        policy: Option<Box<dyn Policy>>,
        (prefetch, memory): (Prefetch, u64),
        time_limit: Duration,
        clock: impl Fn() -> Clock,
    ) -> Result<Self> {
        let cover = policy.as_ref().map_or(Cover::None, |policy| policy.cover());
        let is_inline = cover == Cover::None;
        let needs_lease = copy.is_some() || prefetch != Prefetch::Off;
        let has_lease = Some(needs_lease).filter(|&it| it != driver.storage().layout.has_lease);
        driver.handle(Input::Reconfigure(Reconfig { has_lease, ..Reconfig::default() }), 0);
        let mode = if is_inline && has_lease.is_none() { Mode::Recovering } else { Mode::Flushing };
        driver.run_standalone(mode, &mut records, &log, &clock, |_| ())?;
        let mirror = (!is_inline).then(|| records.mirror());
        if let Some(policy) = policy {
            driver.set_policy(policy, clock().micros);
        }
        copy.iter().for_each(|copy| copy.reshape(&driver.storage().layout));
        let mut executor = Executor::new(records, time_limit, cover);
        executor.scheduler.runner.prefetcher = Prefetcher::new(prefetch, memory);
        executor.scheduler.lookahead = Some(driver.storage().forest.lookahead());
        let stats = Stats::default().with_executor(&executor).with_driver(&driver);
        let driver = Arc::new(Mutex::new(driver));
        let reader = copy.clone().map(|copy| Reader::new(copy, Arc::clone(&driver)));
        executor.scheduler.runner.local = reader.map(LocalReads::new);
        Ok(Self {
            stats: stats.into(),
            executor: executor.into(),
            driver,
            copy,
            last_sent: AtomicU64::new(0),
            to_executor: Inbox::new(),
            to_driver: Inbox::new(),
            is_inline,
            mirror,
            log,
            offload: None,
            is_in_request: AtomicBool::new(false),
            ended: Mutex::default(),
            on_end: Condvar::new(),
        })
    }

    /// Passes a client's message to the executor.
    pub fn send(&self, message: Message) {
        // The lock keeps the message from arriving after `end` has emptied the queue.
        let ended = self.ended.lock();
        if let Some(result) = &*ended {
            let error =
                result.clone().err().map(|error| Error::Unavailable(error.to_string().into()));
            drop(ended);
            if let (Message::Submit(submission), Some(error)) = (message, error) {
                submission.refuse(&error);
            }
            return;
        }
        let may_need_no_epoch =
            self.copy.is_some() || matches!(&message, Message::Submit(it) if it.is_interactive);
        self.to_executor.push(message);
        drop(ended);
        if self.is_inline && !(may_need_no_epoch && self.is_in_request()) {
            self.to_driver.wake();
        } else {
            self.to_executor.wake();
        }
    }

    /// Takes the finding of a probe, sent at this time in milliseconds, that no record follows `last`.
    pub fn found_last(&self, last: u64, sent_at: u64) {
        // A later record of this writer's could have been followed by a fence, and then collected.
        if self.copy.is_some() && self.last_sent.load(Ordering::SeqCst) <= last {
            self.send(Message::Lease(sent_at));
        }
    }

    /// Passes an input to the driver.
    pub fn tell_driver(&self, input: Input) {
        self.to_driver.push(input);
        self.to_driver.wake();
    }

    /// Lets the driver do all that it can, and gives its background jobs to `spawn`.
    pub fn poll_driver(&self, clock: &dyn Fn() -> Clock, mut spawn: impl FnMut(Job)) -> Next {
        loop {
            self.run_inline(clock);
            let executor = self.mirror.is_none().then(|| self.executor.lock());
            let index = |note: &_, blocks, proposals| match (&self.mirror, &executor) {
                (Some(mirror), _) => mirror.snapshot(*note, blocks, proposals),
                (None, Some(executor)) => executor.scheduler.runner.records.snapshot(note),
                (None, None) => unreachable!("with no mirror the executor is locked"),
            };
            let (mut driver, now) = (self.driver.lock(), clock().micros);
            self.to_driver.drain().for_each(|input| driver.handle(input, now));
            let (next, mut has_notices) = (driver.poll(now, &index), false);
            let mut stats = self.stats.lock();
            *stats = stats.with_driver(&driver);
            drop(stats);
            for output in driver.outputs.drain(..) {
                match output {
                    Output::Job(job) => spawn(job),
                    Output::Retired(names) => self.copy.iter().for_each(|copy| copy.forget(&names)),
                    Output::Notice(notice) => {
                        if let (Notice::Reshaped(layout), Some(copy)) = (&notice, &self.copy) {
                            copy.reshape(layout);
                        }
                        self.to_executor.push(Message::Notice(notice));
                        has_notices = true;
                    }
                }
            }
            drop((driver, executor));
            if has_notices && !self.is_inline {
                self.to_executor.wake();
            }
            if let Next::Run(_) = next {
                // Whoever sends a message after this wakes the executor's thread if that is needed.
                self.is_in_request.store(true, Ordering::SeqCst);
                self.run_inline(clock);
                return next;
            } else if !(has_notices && self.is_inline) {
                return next;
            }
        }
    }

    fn run_inline(&self, clock: &dyn Fn() -> Clock) {
        if self.is_inline && !self.to_executor.queue.1.is_empty() {
            self.poll_executor(clock);
        }
    }

    /// Lets the executor do all that it can. Returns when it wants to be polled again, in microseconds.
    pub fn poll_executor(&self, clock: &dyn Fn() -> Clock) -> u64 {
        let mut executor = self.executor.lock();
        // The lock is kept, so that no other thread runs it after it has lost a page of the index.
        tacit_pager::guard(|| Ok(self.poll_locked(&mut executor, clock))).unwrap_or_else(|error| {
            let result = Err(error);
            executor.halt(&result);
            self.end(result);
            0
        })
    }

    fn poll_locked(&self, executor: &mut Executor, clock: &dyn Fn() -> Clock) -> u64 {
        // A lease must cover a request's arrival, so the time is taken after that.
        let (messages, now) = (self.to_executor.drain(), clock());
        executor.look_at_copy();
        messages.for_each(|message| executor.handle(message, now));
        // What has arrived while transactions ran can still join the next batch.
        if executor.proposes_at().is_some() {
            self.to_executor.drain().for_each(|message| executor.handle(message, clock()));
        }
        if executor.read_locally(clock) {
            self.to_executor.wake();
        }
        let proposal = executor.propose(clock);
        // This goes by the time of the last notices, so that a slow transaction is no outage.
        let next_tick = executor.tick(now, || self.log.store.moved());
        let mut stats = self.stats.lock();
        *stats = stats.with_executor(executor);
        drop(stats);
        // The driver must not find that nothing waits, and then the proposal that clients wait for.
        let has_proposed = proposal.is_some();
        let inputs = proposal.map(Input::Proposal).into_iter();
        inputs.chain(executor.new_demand().map(Input::Demand)).for_each(|it| self.tell_driver(it));
        executor.scheduler.lookahead.iter().filter(|_| has_proposed).for_each(|it| it.end_batch());
        if let Some(result) = executor.ended.clone().or_else(|| self.ended()) {
            executor.halt(&result);
            self.end(result);
        }
        while !self.is_inline && self.to_executor.queue.1.is_empty() && executor.look_ahead() {}
        executor.proposes_at().map_or(next_tick, |at| at.min(next_tick))
    }

    /// Runs a job once, here or at a worker, unless the database has ended. Report what comes of it.
    pub fn run(&self, job: &Job, timer: &dyn Timer) -> tacit_epoch::Result<Outcome> {
        self.is_in_request.fetch_or(job.is_foreground(), Ordering::SeqCst);
        if self.ended().is_some() {
            return Err(tacit_epoch::Error::Halted("the database has stopped".into()));
        }
        if let Job::Append(record) = job {
            self.last_sent.store(record.mark().number, Ordering::SeqCst);
        }
        let delegated = self.offload.as_ref().and_then(|offload| offload.delegate(job, timer));
        delegated.map_or_else(|| job.run(&self.log, timer), Ok)
    }

    /// Tells the driver what came of a job, and gives back its error if it had one.
    pub fn report(
        &self,
        job: &Job,
        outcome: tacit_epoch::Result<Outcome>,
    ) -> tacit_epoch::Result<()> {
        self.is_in_request.fetch_and(!job.is_foreground(), Ordering::SeqCst);
        let result = outcome.as_ref().map(drop).map_err(Clone::clone);
        self.tell_driver(Input::Done(outcome));
        result
    }

    pub fn is_in_request(&self) -> bool {
        self.is_in_request.load(Ordering::SeqCst)
    }

    /// How it ended, if it has.
    pub fn ended(&self) -> Option<Result<()>> {
        self.ended.lock().clone()
    }

    /// Stops for good, from any thread.
    pub fn end(&self, result: Result<()>) {
        self.ended.lock().get_or_insert(result);
        self.on_end.notify_all();
        // Dropping a message refuses its transactions.
        self.to_executor.drain().for_each(drop);
        self.to_executor.wake();
        self.to_driver.wake();
    }

    /// Waits at most this long for it to end, and returns whether it has.
    pub fn ends_within(&self, time: Duration) -> bool {
        let mut ended = self.ended.lock();
        self.on_end.wait_while_for(&mut ended, |ended| ended.is_none(), time);
        ended.is_some()
    }

    /// Blocks until it has ended.
    pub fn wait(&self) -> Result<()> {
        let mut ended = self.ended.lock();
        self.on_end.wait_while(&mut ended, |ended| ended.is_none());
        ended.clone().unwrap_or(Ok(()))
    }
}
