//! What the threads of an open database share, at any pace.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::{Condvar, Mutex};
use tacit_log::Appender;
use tacit_store::{Meter, retry};

use super::{Foreman, clock, run};
use crate::engine::{Job, Lane, Outcome, SessionId, Wishes};
use crate::pace::Notice;
use crate::{Error, Result, Stats};

/// How often time-outs are looked at.
pub const TICK: Duration = Duration::from_millis(100);

pub enum Message {
    Submit(Lane),
    Cancel(SessionId),
    IdleLimit(u64),
    Wishes(Wishes),
    Stop,
    /// What came of a job, on demand.
    Done(Result<Outcome>),
    /// What the pacer says, on a clock.
    Notice(Notice),
    /// Something changed that the engine's thread should look at.
    Wake,
}

/// What a [`Db`](crate::Db) sends its messages to.
pub trait Backend: Send + Sync {
    fn send(&self, message: Message);

    fn stats(&self) -> Stats;

    /// How it ended, if it has.
    fn ended(&self) -> Option<Result<()>>;

    /// Blocks until it has ended.
    fn wait(&self) -> Result<()>;
}

pub struct Crew {
    log: Appender,
    pub foreman: Option<Foreman>,
    pub meter: Arc<Meter>,
    outbox: Sender<Message>,
    pub inbox: Receiver<Message>,
    pub stats: Mutex<Stats>,
    /// The thread that runs the foreground jobs, and whether it is away on one.
    pub writer: Mutex<Option<JoinHandle<()>>>,
    pub away: AtomicBool,
    ended: Mutex<Option<Result<()>>>,
    on_end: Condvar,
}

impl Crew {
    pub fn new(
        log: Appender,
        foreman: Option<Foreman>,
        meter: Arc<Meter>,
        stats: Stats,
    ) -> Arc<Self> {
        let (outbox, inbox) = crossbeam_channel::unbounded();
        let (writer, away, ended, on_end) = Default::default();
        Arc::new(Self {
            log,
            foreman,
            meter,
            outbox,
            inbox,
            stats: stats.into(),
            writer,
            away,
            ended,
            on_end,
        })
    }

    /// Starts a thread. If it panics the database ends, and serves nothing from a doubtful state.
    pub fn spawn(
        self: &Arc<Self>,
        name: &str,
        body: impl FnOnce(&Self) + Send + 'static,
    ) -> Result<JoinHandle<()>> {
        let crew = Arc::clone(self);
        let spawned = std::thread::Builder::new().name(name.to_owned()).spawn(move || {
            if catch_unwind(AssertUnwindSafe(|| body(&crew))).is_err() {
                let cause = "an internal error stopped the engine. Acknowledged data is safe";
                crew.end(Err(Error::Halted(cause.into())));
            }
        });
        spawned.map_err(Error::no_thread).inspect_err(|error| self.end(Err(error.clone())))
    }

    /// Starts threads for background jobs, which `report` each failure and then the outcome.
    pub fn hire(
        self: &Arc<Self>,
        hands: usize,
        niceness: i32,
        report: impl Fn(&Self, Result<Outcome>) + Clone + Send + 'static,
    ) -> Result<Sender<Job>> {
        let (jobs, queue) = crossbeam_channel::unbounded::<Job>();
        for (queue, report) in std::iter::repeat_n((queue, report), hands) {
            self.spawn("tacit-hand", move |crew| {
                // Clients wait for other threads and not for this one. Only Linux sets this by thread.
                if cfg!(target_os = "linux") {
                    rustix::process::nice(niceness).ok();
                }
                let persist = |job| crew.persist(&job, |error| report(crew, Err(error)));
                queue.iter().filter_map(persist).for_each(|outcome| report(crew, Ok(outcome)));
            })?;
        }
        Ok(jobs)
    }

    /// Runs a job until it works. Returns `None` if it never can, or the database ends first.
    pub fn persist(&self, job: &Job, mut report: impl FnMut(Error)) -> Option<Outcome> {
        if let Some(outcome) = self.foreman.as_ref().and_then(|foreman| foreman.delegate(job)) {
            return Some(outcome);
        }
        let mut is_logged = false;
        let attempt = || self.ended().is_none().then(|| run(job, &self.log, clock())).transpose();
        let goes_on = |error: &Error| {
            report(error.clone());
            if !error.is_fatal() && !std::mem::replace(&mut is_logged, true) {
                tracing::warn!("retrying until the store works: {error}");
            }
            !error.is_fatal()
        };
        retry(attempt, goes_on).ok()?
    }

    pub fn ended(&self) -> Option<Result<()>> {
        self.ended.lock().clone()
    }

    pub fn end(&self, result: Result<()>) {
        self.ended.lock().get_or_insert(result);
        self.on_end.notify_all();
        // Dropping a message refuses its transactions.
        self.inbox.try_iter().for_each(drop);
        self.outbox.send(Message::Wake).ok();
    }

    pub fn send(&self, message: Message) {
        // The lock keeps the message from arriving after `end` has emptied the inbox.
        let ended = self.ended.lock();
        match (&*ended, message) {
            (None, message) => drop(self.outbox.send(message)),
            (Some(Err(error)), Message::Submit(lane)) => {
                let error = Error::Unavailable(error.to_string().into());
                drop(ended);
                lane.refuse(&error);
            }
            (Some(_), _) => drop(ended),
        }
    }

    /// All that has arrived so far, after `first`.
    pub fn messages(&self, first: Option<Message>) -> impl Iterator<Item = Message> {
        first.into_iter().chain(self.inbox.try_iter().take(self.inbox.len()))
    }
}

impl Backend for Arc<Crew> {
    fn send(&self, message: Message) {
        Crew::send(self, message);
    }

    fn stats(&self) -> Stats {
        let counts = |Foreman { workers, .. }: &Foreman| (workers.count(), workers.bytes());
        let (workers, worker_bytes) = self.foreman.as_ref().map(counts).unwrap_or_default();
        Stats { workers, worker_bytes, ..*self.stats.lock() }
    }

    fn ended(&self) -> Option<Result<()>> {
        Crew::ended(self)
    }

    fn wait(&self) -> Result<()> {
        let mut ended = self.ended.lock();
        self.on_end.wait_while(&mut ended, |ended| ended.is_none());
        let result = ended.clone().unwrap_or(Ok(()));
        drop(ended);
        // A thread that is stuck in a request to the store is left to end by itself.
        if !self.away.load(Ordering::SeqCst)
            && let Some(thread) = self.writer.lock().take()
        {
            thread.join().ok();
        }
        result
    }
}
