//! A server at any pace in simulated time, which does what the threads in `io` do.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use rand::RngExt;
use rand_chacha::ChaCha20Rng;
use tacit_audit::{Audit, Event, Line, Report, Request};
use tacit_log::Appender;
use tacit_store::Observed;

use super::client::NOW;
use super::hostile::Hostile;
use super::sim::{Disk, Ticket, lane, rng, take_over};
use super::workload::{Answer, Script};
use crate::engine::{Clock, Desk, Engine, Job, Mode, Outcome, SessionId, Wishes};
use crate::io::{self, Follower, Foreman, Identity, Message};
use crate::pace::{self, Clerk, Handover, Next, Notice, Pacer};
use crate::trace::Recorder;
use crate::{Pace, Result, Role, Stats, Traffic, Workers};

pub const SECOND: u64 = 1_000_000;
const TICK: u64 = 100_000;
const RETRY_PAUSE: u64 = 20_000;

pub type Trace = Arc<Mutex<Vec<Line>>>;

enum Machine {
    OnDemand(Box<Engine>),
    Clocked(Box<Pacer>, Box<Clerk>),
}

enum Happening {
    /// With the store's last answer, which the trace has yet to get.
    Done(Job, Result<Outcome>, Option<Event>),
    Retry(Job),
    Handover(Handover),
}

pub struct Server {
    machine: Machine,
    pub link: Arc<Hostile>,
    log: Appender,
    recorder: Recorder,
    pub trace: Trace,
    time: Arc<AtomicU64>,
    /// What will happen, by time and then in the order in which it was set going.
    agenda: BTreeMap<(u64, u64), Happening>,
    happenings: u64,
    inbox: VecDeque<Message>,
    wakes_at: Option<u64>,
    ticked: u64,
    /// The microseconds that a job takes. They are drawn apart from all else, so that two runs
    /// with different secrets can have the same.
    pub store_delay: Range<u64>,
    delays: ChaCha20Rng,
    /// The microseconds that the clerk takes over a turn, and until when it is at one.
    pub clerk_delay: Box<dyn FnMut() -> u64>,
    clerk_is_free_at: u64,
    /// How many jobs took a forged bucket or slot for a true one.
    pub fooled: u64,
    /// How many records went without the clerk's handover.
    pub missed: u64,
    pub foreman: Option<Foreman>,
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
        Self::open_after(None, disk, pace, seed, link, trace)
    }

    pub fn open_after(
        follower: Option<Follower<'_>>,
        disk: &Disk,
        pace: &Pace,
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
        let store = Arc::new(Observed::new(disk.striped(link.clone()), Arc::new(recorder.clone())));
        let log = Appender { store, pinner: link.clone() };
        let identity = Identity { recorder: recorder.clone(), ..disk.identity() };
        let clock = || Clock { unix: NOW, steady: 0 };
        let mut engine = take_over(follower, &log, &identity, seed, clock())?;
        engine.desk.set_prefetch(disk.prefetch.0, disk.prefetch.1);
        link.mischief.lock().forges_listings = false;
        let machine = match pace.schedule(&disk.layout.shape(), false)? {
            None => Machine::OnDemand(engine.into()),
            Some(schedule) => {
                io::finish_chores(&mut engine, &log, clock)?;
                let (pacer, clerk) = pace::start(engine, schedule, || 0);
                Machine::Clocked(pacer.into(), clerk.into())
            }
        };
        let (agenda, happenings, inbox, wakes_at, ticked, clerk_is_free_at, fooled, missed) =
            Default::default();
        Ok(Self {
            machine,
            link,
            log,
            recorder,
            trace,
            time,
            agenda,
            happenings,
            inbox,
            wakes_at,
            ticked,
            store_delay: 100..2000,
            delays: rng(7),
            clerk_delay: Box::new(|| 0),
            clerk_is_free_at,
            fooled,
            missed,
            foreman: None,
        })
    }

    pub fn now(&self) -> u64 {
        self.time.load(Ordering::Relaxed)
    }

    fn clock(&self) -> Clock {
        Clock { unix: NOW, steady: self.now() / 1000 }
    }

    pub fn stats(&self) -> Stats {
        match &self.machine {
            Machine::OnDemand(engine) => engine.stats(Traffic::default()),
            Machine::Clocked(pacer, clerk) => {
                pacer.stats(Stats::default().with_desk(&clerk.desk), Traffic::default())
            }
        }
    }

    /// Whether it has stopped by itself.
    pub fn has_ended(&self) -> bool {
        match &self.machine {
            Machine::OnDemand(engine) => engine.ended().is_some(),
            Machine::Clocked(_, clerk) => clerk.ended.is_some(),
        }
    }

    pub fn send(&mut self, session: u64, requests: Vec<(Role, Script)>) -> Ticket {
        let (lane, ticket) = lane(session, Mode::Apply, requests);
        self.inbox.push_back(Message::Submit(lane));
        ticket
    }

    pub fn cancel(&mut self, session: u64) {
        self.inbox.push_back(Message::Cancel(SessionId(session)));
    }

    pub fn wish(&mut self, wishes: Wishes) {
        match &mut self.machine {
            Machine::OnDemand(engine) => engine.keeper.wishes.update(wishes),
            Machine::Clocked(pacer, _) => pacer.wish(wishes),
        }
    }

    pub fn hire(&mut self, workers: Arc<dyn Workers>, disk: &Disk) {
        let stores = disk.striped(disk.store.clone());
        self.foreman = Some(Foreman { workers, stores, recorder: self.recorder.clone() });
        self.wish(Wishes { order: None, is_lean: matches!(self.machine, Machine::OnDemand(_)) });
    }

    pub fn stop(&mut self) {
        self.inbox.push_back(Message::Stop);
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
        self.work();
        let clerk = match &self.machine {
            Machine::Clocked(_, clerk) => {
                clerk.hands_over_at().into_iter().chain(self.inbox.front().map(|_| 0)).min()
            }
            Machine::OnDemand(_) => None,
        };
        let free_at = |time: u64| time.max(self.clerk_is_free_at);
        let agenda = self.agenda.keys().next().map(|&(time, _)| time);
        let times = [agenda, self.wakes_at, clerk.map(free_at)].into_iter().flatten();
        let next = times.fold(free_at(self.ticked + TICK), u64::min).max(self.now());
        self.time.store(next, Ordering::Relaxed);
        match self
            .agenda
            .first_entry()
            .filter(|first| first.key().0 <= next)
            .map(|first| first.remove())
        {
            Some(Happening::Done(job, done, answer)) => {
                answer.into_iter().for_each(|answer| self.recorder.record(|| answer));
                self.complete(job, done);
            }
            Some(Happening::Retry(job)) => self.dispatch(job),
            Some(Happening::Handover(handover)) => {
                let Machine::Clocked(pacer, _) = &mut self.machine else { unreachable!() };
                pacer.hand_over(handover);
            }
            None => {}
        }
        self.work();
    }

    fn work(&mut self) {
        let (now, clock, mut jobs) = (self.now(), self.clock(), Vec::new());
        let is_free = now >= self.clerk_is_free_at;
        let ticks = is_free && now >= self.ticked + TICK;
        self.ticked = if ticks { now } else { self.ticked };
        match &mut self.machine {
            Machine::OnDemand(engine) => {
                self.inbox.drain(..).for_each(|message| take(&mut engine.desk, message, clock));
                if ticks {
                    engine.tick(clock);
                }
                jobs.extend(std::iter::from_fn(|| engine.background()));
                jobs.extend(engine.foreground(clock));
            }
            Machine::Clocked(pacer, clerk) => {
                jobs.extend(std::iter::from_fn(|| pacer.background()));
                self.wakes_at = match pacer.foreground(now) {
                    Next::Run(job) => {
                        jobs.push(job);
                        None
                    }
                    Next::Wait(time) => time,
                };
                let is_missed =
                    |notice: &&Notice| matches!(notice, Notice::Logged { has_handover: false });
                self.missed += pacer.notices.iter().filter(is_missed).count() as u64;
                self.inbox.extend(pacer.notices.drain(..).map(Message::Notice));
                while let Some(message) = self.inbox.pop_front_if(|_| is_free) {
                    match message {
                        Message::Notice(notice) => clerk.notify(notice, clock),
                        message => take(&mut clerk.desk, message, clock),
                    }
                }
                pacer.stopping = clerk.desk.stopping;
                if ticks {
                    clerk.tick(clock);
                }
                if let Some(handover) = is_free.then(|| clerk.hand_over(|| now, clock)).flatten() {
                    self.clerk_is_free_at = now + (self.clerk_delay)();
                    self.schedule(self.clerk_is_free_at, Happening::Handover(handover));
                }
            }
        }
        jobs.into_iter().for_each(|job| self.dispatch(job));
    }

    fn schedule(&mut self, time: u64, happening: Happening) {
        self.happenings += 1;
        self.agenda.insert((time, self.happenings), happening);
    }

    fn dispatch(&mut self, job: Job) {
        let (forgeries, lines) = (self.link.mischief.lock().forgeries, self.trace.lock().len());
        let delegated = self.foreman.as_ref().and_then(|foreman| foreman.delegate(&job));
        let done = delegated.map_or_else(|| io::run(&job, &self.log, self.clock()), Ok);
        let reads_buckets = matches!(job, Job::Read(_) | Job::Evict(_) | Job::Rewrite(_));
        self.fooled += u64::from(
            reads_buckets && done.is_ok() && self.link.mischief.lock().forgeries > forgeries,
        );
        let is_answer =
            |line: &mut Line| done.is_ok() && matches!(line.event, Event::Answer | Event::Fetched);
        let asked_the_store = self.trace.lock().len() > lines;
        let answer = asked_the_store.then(|| self.trace.lock().pop_if(is_answer));
        let delay =
            answer.as_ref().map_or(0, |_| self.delays.random_range(self.store_delay.clone()));
        self.schedule(
            self.now() + delay,
            Happening::Done(job, done, answer.flatten().map(|line| line.event)),
        );
    }

    fn complete(&mut self, job: Job, done: Result<Outcome>) {
        let (now, clock) = (self.now(), self.clock());
        if done.as_ref().is_err_and(|error| !error.is_fatal()) {
            self.schedule(now + RETRY_PAUSE, Happening::Retry(job));
        }
        match (&mut self.machine, done) {
            (Machine::OnDemand(engine), Ok(outcome)) => engine.complete(outcome, clock),
            (Machine::OnDemand(engine), Err(error)) => engine.failed(error),
            (Machine::Clocked(pacer, _), Ok(outcome)) => pacer.complete(outcome, now),
            (Machine::Clocked(pacer, _), Err(error)) => pacer.failed(error),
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

fn take(desk: &mut Desk, message: Message, clock: Clock) {
    match message {
        Message::Submit(lane) => desk.submit(lane, clock),
        Message::Cancel(session) => desk.cancel(session),
        _ => desk.stopping = true,
    }
}
