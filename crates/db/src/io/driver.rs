//! The threads that drive the engine.
//!
//! One thread runs the engine and its foreground jobs, so that an epoch crosses no thread. Workers
//! run the background jobs. A watchdog answers clients while the store keeps the first one waiting,
//! both with time-outs and with the steps of interactive transactions that need no epoch.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::{Condvar, Mutex};
use tacit_log::{Appender, WriterLock};
use tacit_store::Meter;

use super::{clock, run};
use crate::engine::{Engine, Job, Lane, Outcome, SessionId};
use crate::{Error, Result, Stats};

const TICK: Duration = Duration::from_millis(100);
/// The pause before a failed job runs again.
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// Enough to let the engine's thread go first, and too little to starve on a busy machine.
const WORKER_NICENESS: i32 = 5;

pub enum Message {
    Submit(Lane),
    Cancel(SessionId),
    IdleLimit(u64),
    Stop,
    Done(Outcome),
    Failed(Error),
    /// Something changed that the engine's thread should look at.
    Wake,
}

/// What a [`Db`](crate::Db) sends its messages to.
pub trait Backend: Send + Sync {
    fn send(&self, message: Message);

    fn stats(&self) -> Stats;

    /// Blocks until it has ended.
    fn wait(&self) -> Result<()>;
}

struct Shared {
    engine: Mutex<Engine>,
    log: Appender,
    meter: Arc<Meter>,
    outbox: Sender<Message>,
    inbox: Receiver<Message>,
    /// Whether the engine's thread is away on a job. It changes only under the engine's lock.
    away: AtomicBool,
    /// Has the watchdog take the messages before its time.
    nudge: Sender<()>,
    stats: Mutex<Stats>,
    ended: Mutex<Option<Result<()>>>,
    on_end: Condvar,
}

/// A running engine.
pub struct Driver {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Driver {
    /// `lock` is held for as long as the engine might still write a pin.
    pub fn start(
        engine: Engine,
        log: Appender,
        meter: Arc<Meter>,
        workers: usize,
        lock: WriterLock,
    ) -> Result<Self> {
        let (outbox, inbox) = crossbeam_channel::unbounded();
        let (jobs, queue) = crossbeam_channel::unbounded::<Job>();
        let (nudge, nudges) = crossbeam_channel::bounded(1);
        let shared = Arc::new(Shared {
            stats: Mutex::new(engine.stats(meter.traffic())),
            engine: Mutex::new(engine),
            log,
            meter,
            outbox,
            inbox,
            away: AtomicBool::new(false),
            nudge,
            ended: Mutex::new(None),
            on_end: Condvar::new(),
        });
        for _ in 0..workers {
            let queue = queue.clone();
            shared.spawn("tacit-worker", move |shared| shared.work(&queue))?;
        }
        shared.spawn("tacit-watchdog", move |shared| shared.watch(&nudges))?;
        let thread = shared.spawn("tacit-engine", move |shared| {
            let _lock = lock;
            shared.serve(&jobs);
        })?;
        Ok(Self { shared, thread: Mutex::new(Some(thread)) })
    }
}

impl Backend for Driver {
    fn send(&self, message: Message) {
        let may_be_free = matches!(&message, Message::Submit(lane) if lane.is_interactive);
        self.shared.send(message);
        if may_be_free {
            self.shared.nudge.try_send(()).ok();
        }
    }

    fn stats(&self) -> Stats {
        *self.shared.stats.lock()
    }

    fn wait(&self) -> Result<()> {
        let mut ended = self.shared.ended.lock();
        self.shared.on_end.wait_while(&mut ended, |ended| ended.is_none());
        let result = ended.clone().unwrap_or(Ok(()));
        drop(ended);
        // A thread that is stuck in a request to the store is left to end by itself.
        if !self.shared.away.load(Ordering::SeqCst)
            && let Some(thread) = self.thread.lock().take()
        {
            thread.join().ok();
        }
        result
    }
}

impl Shared {
    /// Starts a thread. If it panics the engine halts, and serves nothing from a doubtful state.
    fn spawn(
        self: &Arc<Self>,
        name: &str,
        body: impl FnOnce(&Self) + Send + 'static,
    ) -> Result<JoinHandle<()>> {
        let shared = Arc::clone(self);
        let spawned = std::thread::Builder::new().name(name.to_owned()).spawn(move || {
            if catch_unwind(AssertUnwindSafe(|| body(&shared))).is_err() {
                let error = Error::Halted(
                    "an internal error stopped the engine. Acknowledged data is safe".into(),
                );
                shared.end(Err(error.clone()));
                shared.engine.lock().halt(error);
            }
        });
        let failed = |error| Error::Halted(format!("cannot start a thread: {error}"));
        spawned.map_err(failed).inspect_err(|error| self.end(Err(error.clone())))
    }

    fn has_ended(&self) -> bool {
        self.ended.lock().is_some()
    }

    fn end(&self, result: Result<()>) {
        self.ended.lock().get_or_insert(result);
        self.on_end.notify_all();
        // Dropping a message refuses its transactions.
        self.inbox.try_iter().for_each(drop);
        self.outbox.send(Message::Wake).ok();
    }

    fn send(&self, message: Message) {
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

    /// Hands the engine `first`, and then all else that has arrived.
    fn deliver(&self, engine: &mut Engine, first: Option<Message>) {
        let now = clock();
        for message in first.into_iter().chain(self.inbox.try_iter().take(self.inbox.len())) {
            match message {
                Message::Submit(lane) => engine.submit(lane, now),
                Message::Cancel(session) => engine.cancel(session),
                Message::IdleLimit(milliseconds) => engine.set_idle_limit(milliseconds),
                Message::Stop => engine.stop(),
                Message::Done(outcome) => engine.complete(outcome, clock()),
                Message::Failed(error) => engine.failed(error),
                Message::Wake => {}
            }
        }
    }

    fn publish(&self, engine: &Engine) {
        *self.stats.lock() = engine.stats(self.meter.traffic());
        if let Some(result) = engine.ended() {
            self.end(result.clone());
        }
    }

    /// Runs a job until it works. Returns `None` if the engine ends first.
    fn persist(&self, job: &Job) -> Option<Outcome> {
        let mut reported = false;
        while !self.has_ended() {
            let error = match run(job, &self.log, clock()) {
                Ok(outcome) => return Some(outcome),
                Err(error) => error,
            };
            if error.is_fatal() {
                self.send(Message::Failed(error));
                break;
            }
            if !std::mem::replace(&mut reported, true) {
                tracing::warn!("retrying until the store works: {error}");
            }
            self.send(Message::Failed(error));
            std::thread::sleep(RETRY_PAUSE);
        }
        None
    }

    fn serve(&self, jobs: &Sender<Job>) {
        let (mut outcome, mut message) = (None, None);
        while !self.has_ended() {
            let mut engine = self.engine.lock();
            self.away.store(false, Ordering::SeqCst);
            // Messages go first, so that a cancelled transaction does not run.
            self.deliver(&mut engine, message.take());
            if let Some(outcome) = outcome.take() {
                engine.complete(outcome, clock());
                self.deliver(&mut engine, None);
            }
            while let Some(job) = engine.background() {
                jobs.send(job).ok();
            }
            let job = engine.foreground(clock());
            self.away.store(job.is_some(), Ordering::SeqCst);
            self.publish(&engine);
            drop(engine);
            match job {
                Some(job) => outcome = self.persist(&job),
                None => message = self.inbox.recv().ok(),
            }
        }
    }

    fn work(&self, queue: &Receiver<Job>) {
        // Clients wait for the engine's thread and not for this one. Only Linux sets this by thread.
        if cfg!(target_os = "linux") {
            rustix::process::nice(WORKER_NICENESS).ok();
        }
        for outcome in queue.iter().filter_map(|job| self.persist(&job)) {
            self.send(Message::Done(outcome));
        }
    }

    fn watch(&self, nudges: &Receiver<()>) {
        let mut ticked = 0;
        while !self.has_ended() {
            nudges.recv_timeout(TICK).ok();
            let mut engine = self.engine.lock();
            if self.away.load(Ordering::SeqCst) {
                self.deliver(&mut engine, None);
            }
            let now = clock();
            if u128::from(now.steady - ticked) >= TICK.as_millis() {
                ticked = now.steady;
                engine.tick(now);
                if engine.is_idle() && engine.has_waiting() {
                    self.send(Message::Wake);
                }
            }
            self.publish(&engine);
        }
    }
}
