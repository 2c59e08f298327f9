//! A server at any pace in simulated time. It stands in for `runtime::threads`: it wakes each thread
//! when the engine signals it or its time comes, and gives each job a delay.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rand::RngExt;
use rand_chacha::ChaCha20Rng;
use tacit_audit::{Audit, Event, Line, Report, Request};
use tacit_copy::Keeper;
use tacit_epoch::{
    Burst, Clock, Clocked, Input, Job, Next, Outcome, Policy, Proposal, Reconfig, Recorder, Timer,
};
use tacit_log::Appender;
use tacit_log::liveness::LEASE_MS;
use tacit_store::{Meter, Observed, Store};

use super::client::NOW;
use super::faulty::Planted;
use super::hostile::{Hostile, JobAnswers};
use super::sim::{Disk, Follower, Ticket, rng, submission, take_over};
use super::slow_link::SlowLink;
use super::workload::{Answer, Script};
use crate::engine::Engine;
use crate::executor::{Message, Mode, SessionId, Submission};
use crate::offload::Offload;
use crate::{Pace, Result, Role, Stats, TIME_LIMIT, Workers};

pub const SECOND: u64 = 1_000_000;
const RETRY_PAUSE: u64 = 20_000;
/// A local copy verifies the store in this time.
pub const PASS: Duration = Duration::from_secs(60);

pub type Trace = Arc<Mutex<Vec<Line>>>;

enum Happening {
    /// The store's last answer to a job, which the trace has yet to get.
    Answer(Event),
    Done(Job, tacit_epoch::Result<Outcome>),
    Retry(Job),
    Proposal(Proposal),
}

/// The time as a job has it. It is that of the store's answer at first, and then `work` later.
struct JobTimer {
    at: Cell<u64>,
    work: Cell<u64>,
}

impl Timer for JobTimer {
    fn now(&self) -> Clock {
        Clock { unix: NOW, micros: self.at.replace(self.at.get() + self.work.take()) }
    }

    fn sleep_until(&self, micros: u64) {
        self.at.set(self.at.get().max(micros));
    }
}

pub struct Server {
    pub engine: Engine,
    /// The copy's keeper, and when it and the liveness thread next wake.
    keeper: Option<Keeper>,
    keeper_wakes_at: u64,
    probes_at: u64,
    /// Whether the store answers probes.
    pub answers_probes: bool,
    planted: Planted,
    pub link: Arc<Hostile>,
    recorder: Recorder,
    pub trace: Trace,
    time: Arc<AtomicU64>,
    pub unix: u64,
    /// What will happen, by time and then in the order in which it was set going.
    agenda: BTreeMap<(u64, u64), Happening>,
    happenings: u64,
    /// When each thread wakes by itself, and whether the driver's is at a job.
    driver_wakes_at: Option<u64>,
    executor_wakes_at: u64,
    is_at_a_job: bool,
    /// The microseconds that a job takes. They are drawn apart from all else, so that two runs
    /// with different secrets can have the same.
    pub store_delay: Range<u64>,
    delays: ChaCha20Rng,
    /// What the link adds to that, for the traffic that the meter shows.
    pub slow_link: SlowLink,
    pub meter: Arc<Meter>,
    /// The microseconds that the executor's thread takes over a turn, and until when it is at one.
    pub executor_delay: Box<dyn FnMut() -> u64>,
    executor_is_free_at: u64,
    /// The same for the work on an eviction's buckets, or on a piece.
    pub background_delay: u64,
    /// How much longer the store takes over an eviction's old buckets.
    pub bucket_delay: u64,
    /// How many jobs took a forged bucket or slot for a true one.
    pub fooled: u64,
    /// How many records left while the executor was still at its turn.
    pub missed: u64,
}

pub fn policy(pace: &Pace, disk: &Disk) -> Option<Box<dyn Policy>> {
    let (layout, patience) = (&disk.layout, TIME_LIMIT.as_micros() as u64);
    match pace.ladder(layout, true) {
        Some(ladder) => Some(Box::new(Burst::new(ladder, layout.geometry.block_size, patience))),
        None => Some(Box::new(Clocked::new(pace.schedule(layout, false).unwrap()?))),
    }
}

impl Server {
    /// Opens an honest store.
    pub fn open(disk: &Disk, pace: &Pace, seed: u64) -> Self {
        let link = Hostile::new(disk.store.clone(), disk.pin.clone(), rng(seed));
        Self::open_with(disk, pace, seed, link, Trace::default()).unwrap()
    }

    pub fn open_with(
        disk: &Disk,
        pace: &Pace,
        seed: u64,
        link: Arc<Hostile>,
        trace: Trace,
    ) -> Result<Self> {
        Self::open_after(None, disk, policy(pace, disk), seed, link, trace)
    }

    pub fn open_after(
        follower: Option<Follower<'_>>,
        disk: &Disk,
        policy: Option<Box<dyn Policy>>,
        seed: u64,
        link: Arc<Hostile>,
        trace: Trace,
    ) -> Result<Self> {
        let time = Arc::<AtomicU64>::default();
        let (lines, now) = (Arc::clone(&trace), Arc::clone(&time));
        let recorder = Recorder::new(move |event| {
            lines.lock().push(Line { at: now.load(Ordering::Relaxed), event })
        });
        recorder.record(|| Event::Open(tacit_audit::VERSION));
        let meter = Arc::<Meter>::default();
        let store: Arc<dyn Store> =
            Arc::new(Observed::new(disk.striped(link.clone()), meter.clone()));
        let store = disk
            .observer
            .clone()
            .into_iter()
            .fold(store, |store, it| Arc::new(Observed::new(store, it)));
        let copy = disk.local_copy(Arc::clone(&store));
        let store = copy.clone().map_or(store, |copy| copy);
        let store = Arc::new(Observed::new(store, Arc::new(recorder.clone())));
        let log = Appender { store, pinner: link.clone() };
        let (parts, clock) = ((disk, log, recorder.clone()), Clock { unix: NOW, micros: 0 });
        let mut engine = take_over(follower, parts, copy.clone(), policy, seed, clock)?;
        let keeper = copy.map(|copy| Keeper::new(copy, Arc::clone(&engine.driver), Some(PASS)));
        link.mischief.lock().forges_listings = false;
        Ok(Self {
            planted: Planted::new(&mut engine),
            engine,
            keeper,
            keeper_wakes_at: 0,
            probes_at: 0,
            answers_probes: true,
            link,
            recorder,
            trace,
            time,
            unix: NOW,
            agenda: BTreeMap::new(),
            happenings: 0,
            driver_wakes_at: Some(0),
            executor_wakes_at: 0,
            is_at_a_job: false,
            store_delay: 100..2000,
            delays: rng(7),
            slow_link: SlowLink::default(),
            meter,
            executor_delay: Box::new(|| 0),
            executor_is_free_at: 0,
            background_delay: 0,
            bucket_delay: 0,
            fooled: 0,
            missed: 0,
        })
    }

    pub fn now(&self) -> u64 {
        self.time.load(Ordering::Relaxed)
    }

    fn clock(&self) -> Clock {
        Clock { unix: self.unix, micros: self.now() }
    }

    pub fn stats(&self) -> Stats {
        *self.engine.stats.lock()
    }

    pub fn empty_blocks(&self) -> u64 {
        self.engine.executor.lock().records().space.empty_blocks()
    }

    /// Whether it has stopped by itself.
    pub fn has_ended(&self) -> bool {
        self.engine.ended().is_some()
    }

    pub fn send(&mut self, session: u64, requests: Vec<(Role, Script)>) -> Ticket {
        self.send_as(session, requests, |_| ())
    }

    /// The same for a kind of client, which gives the submission its limits.
    pub fn send_as(
        &mut self,
        session: u64,
        requests: Vec<(Role, Script)>,
        client: fn(&mut Submission),
    ) -> Ticket {
        let (mut submission, ticket) = submission(session, Mode::Apply, requests);
        client(&mut submission);
        self.tell(Message::Submit(submission));
        ticket
    }

    pub fn tell(&mut self, message: Message) {
        self.engine.send(message);
    }

    pub fn cancel(&mut self, session: u64) {
        self.engine.send(Message::Cancel(SessionId(session)));
    }

    pub fn reconfigure(&mut self, reconfig: Reconfig) {
        self.engine.tell_driver(Input::Reconfigure(reconfig));
    }

    pub fn add_workers(&mut self, workers: Arc<dyn Workers>, disk: &Disk) {
        let stores = disk.striped(disk.store.clone());
        self.engine.offload = Some(Offload { workers, stores, recorder: self.recorder.clone() });
        self.reconfigure(Reconfig { has_rare_pieces: true, ..Reconfig::default() });
    }

    pub fn stop(&mut self) {
        self.engine.send(Message::Stop);
    }

    /// Runs one transaction to its end.
    pub fn one(&mut self, script: impl Into<Script>) -> Result<Answer> {
        let ticket = self.send(u64::MAX, vec![(Role::Alone, script.into())]);
        let deadline = self.now() + 600 * SECOND;
        loop {
            assert!(self.now() < deadline, "a client waits for ever");
            self.step();
            if let Ok(mut results) = ticket.try_recv() {
                return results.remove(0);
            }
        }
    }

    /// Runs clients that each send their next requests as soon as they have results. Returns those.
    pub fn drive(
        &mut self,
        clients: u64,
        until: u64,
        mut next: impl FnMut(u64) -> Vec<(Role, Script)>,
    ) -> Vec<Result<Answer>> {
        let mut tickets: Vec<_> =
            (0..clients).map(|client| self.send(client, next(client))).collect();
        let mut results = Vec::new();
        while self.now() < until {
            self.step();
            for (client, ticket) in (0..).zip(&mut tickets) {
                if let Ok(settled) = ticket.try_recv() {
                    results.extend(settled);
                    *ticket = self.send(client, next(client));
                }
            }
        }
        results
    }

    /// Does all that can be done now, and then goes on to the next thing that happens.
    pub fn step(&mut self) {
        self.keep_copy();
        self.run_threads();
        let agenda = self.agenda.keys().next().map(|&(time, _)| time);
        let executor = self.executor_wakes_at.max(self.executor_is_free_at);
        let times = [agenda, self.driver_wakes_at].into_iter().flatten();
        let next = times.fold(executor, u64::min).max(self.now());
        self.time.store(next, Ordering::Relaxed);
        self.link.mischief.lock().moved += u64::from(self.slow_link.is_moving(next));
        let first = self.agenda.first_entry().filter(|first| first.key().0 <= next);
        match first.map(|first| first.remove()) {
            Some(Happening::Answer(answer)) => self.recorder.record(|| answer),
            Some(Happening::Done(job, outcome)) => self.complete(job, outcome),
            Some(Happening::Retry(job)) => self.dispatch(job),
            Some(Happening::Proposal(mut proposal)) => {
                self.planted.on_proposal(&mut self.engine.driver.lock(), &mut proposal);
                self.engine.tell_driver(Input::Proposal(proposal));
            }
            None => {}
        }
        self.run_threads();
    }

    /// Whether it has told the log that the next writer must wait.
    pub fn has_lease(&self) -> bool {
        self.engine.driver.lock().storage().layout.has_lease
    }

    /// Lets the time of a lease pass.
    pub fn outlive_lease(&mut self) {
        let end = self.now() + 1000 * LEASE_MS;
        while self.now() < end && !self.has_ended() {
            self.step();
        }
    }

    /// Stands in for the keeper's thread and for the probes, whose requests take no time.
    fn keep_copy(&mut self) {
        let now = self.now();
        let Some(keeper) = &mut self.keeper else { return };
        if now >= self.keeper_wakes_at {
            let pause = if keeper.step(now / 1000) { SECOND / 100 } else { SECOND };
            (self.keeper_wakes_at, self.engine.stats.lock().copy) = (now + pause, keeper.stats());
        }
        if now >= self.probes_at && self.answers_probes {
            self.probes_at = now + SECOND;
            let last = self.engine.stats.lock().log_records;
            // A store that hid a later fence from a probe would fork the two writers, which is declared.
            let is_last =
                |store: &dyn Store| store.records(last + 1, 1).is_ok_and(|it| it.is_empty());
            if is_last(&*self.link) && is_last(&*self.link.store) {
                self.engine.found_last(last, now / 1000);
            }
        }
    }

    /// Runs each thread that is awake, until both wait.
    pub fn run_threads(&mut self) {
        let now = self.now();
        loop {
            let (to_driver, to_executor) = (&self.engine.to_driver, &self.engine.to_executor);
            if now >= self.executor_is_free_at
                && (to_executor.wait(Duration::ZERO) || now >= self.executor_wakes_at)
            {
                self.poll_executor();
            } else if !self.is_at_a_job
                && (to_driver.wait(Duration::ZERO)
                    || self.driver_wakes_at.is_some_and(|at| now >= at))
            {
                self.poll_driver();
            } else {
                return;
            }
            if self.has_ended() {
                return self.poll_executor();
            }
        }
    }

    fn poll_executor(&mut self) {
        let clock = self.clock();
        self.planted.before_executor(&self.engine, clock);
        let earlier: Vec<_> = self.engine.to_driver.drain().collect();
        self.executor_wakes_at = self.engine.poll_executor(&|| clock);
        let sent: Vec<_> = self.engine.to_driver.drain().collect();
        earlier.into_iter().for_each(|input| self.engine.to_driver.push(input));
        for input in sent {
            match input {
                Input::Proposal(proposal) if !self.engine.is_inline => {
                    self.executor_is_free_at = clock.micros + (self.executor_delay)();
                    self.executor_wakes_at = self.executor_is_free_at;
                    self.schedule(self.executor_is_free_at, Happening::Proposal(proposal));
                }
                input => self.engine.to_driver.push(input),
            }
        }
    }

    fn poll_driver(&mut self) {
        let (clock, mut jobs) = (self.clock(), Vec::new());
        let pager = self.engine.driver.lock().storage().pager.clone();
        let page_reads = pager.reads();
        self.driver_wakes_at = match self.engine.poll_driver(&|| clock, |job| jobs.push(job)) {
            Next::Wait(time) => time,
            Next::Run(job) => {
                let is_late = clock.micros < self.executor_is_free_at;
                self.missed += u64::from(is_late && matches!(job, Job::Append(_)));
                self.is_at_a_job = true;
                jobs.push(job);
                None
            }
        };
        assert!(
            self.engine.is_inline || pager.reads() == page_reads,
            "a record has waited for a page"
        );
        jobs.into_iter().for_each(|job| self.dispatch(job));
    }

    fn schedule(&mut self, time: u64, happening: Happening) {
        self.happenings += 1;
        self.agenda.insert((time, self.happenings), happening);
    }

    fn dispatch(&mut self, job: Job) {
        let lines = self.trace.lock().len();
        self.link.mischief.lock().job = JobAnswers::default();
        let is_local = matches!(job, Job::SealPiece(..));
        let delay = if is_local { 0 } else { self.delays.random_range(self.store_delay.clone()) };
        // A path that was never written is not read, so the store cannot delay its rewrite.
        let reads_nothing = matches!(&job, Job::Rewrite(it, _) if it.sources().is_empty());
        let is_whole = self.engine.stats.lock().copy.is_whole;
        let reads_nothing =
            reads_nothing || is_whole && matches!(job, Job::Read(_) | Job::Rewrite(..));
        let delay = if reads_nothing { 0 } else { delay };
        let delay = delay + u64::from(matches!(job, Job::Rewrite(..))) * self.bucket_delay;
        let works = matches!(job, Job::Rewrite(..) | Job::SealPiece(..));
        let (at, work) = (self.now() + delay, u64::from(works) * self.background_delay);
        let timer = JobTimer { at: at.into(), work: work.into() };
        let before = self.meter.traffic();
        let mut done = self.planted.run(&self.engine, &job, &timer);
        let traffic = [before, self.meter.traffic()];
        let on_link = self.slow_link.carry(traffic, job.is_foreground(), self.now());
        if let Ok(Outcome::Read(_, answered)) = &mut done {
            *answered += on_link;
        }
        let reads_buckets = matches!(job, Job::Read(_) | Job::Evict(_) | Job::Rewrite(..));
        // A job asks again after a bad seal, in case the local copy gave it. Then its last try counts.
        let is_repeated = match &self.trace.lock()[lines..] {
            [first, rest @ ..] => rest.iter().any(|line| line.event == first.event),
            [] => false,
        };
        let JobAnswers { is_any_forged, is_last_forged, .. } = self.link.mischief.lock().job;
        let is_forged = if is_repeated { is_last_forged } else { is_any_forged };
        self.fooled += u64::from(reads_buckets && done.is_ok() && is_forged);
        let is_answer =
            |line: &mut Line| done.is_ok() && matches!(line.event, Event::Answer | Event::Fetched);
        let asked_the_store = self.trace.lock().len() > lines;
        let answer = asked_the_store.then(|| self.trace.lock().pop_if(is_answer)).flatten();
        answer
            .into_iter()
            .for_each(|line| self.schedule(at + on_link, Happening::Answer(line.event)));
        self.schedule(timer.now().micros + on_link, Happening::Done(job, done));
    }

    fn complete(&mut self, job: Job, outcome: tacit_epoch::Result<Outcome>) {
        let tries_again = self.engine.report(&job, outcome).is_err_and(|error| !error.is_fatal());
        if job.is_foreground() {
            self.is_at_a_job = tries_again;
            self.poll_driver();
        }
        if tries_again {
            self.schedule(self.now() + RETRY_PAUSE, Happening::Retry(job));
        }
    }

    pub fn audit(&self) -> Report {
        Audit::of(self.trace.lock().clone()).unwrap()
    }

    /// The requests so far, with their times and without what is drawn at random.
    pub fn view(&self) -> Vec<(u64, Request)> {
        view(&self.trace.lock())
    }
}

/// The same of any trace. Of a batch of ranges only their number is left.
pub fn view(trace: &[Line]) -> Vec<(u64, Request)> {
    let seen = |Line { at, event }: &Line| match event {
        Event::Request(Request::Ranges(batch)) => {
            let count: usize = batch.iter().map(|ranges| ranges.offsets.len()).sum();
            Some((*at, Request::List(format!("{count} ranges"))))
        }
        Event::Request(request) => Some((*at, request.unsalted())),
        _ => None,
    };
    trace.iter().filter_map(seen).collect()
}
