//! The threads of an open database, at every pace: the driver's, the executor's, and a few for
//! background jobs. Each only waits, and calls the [`Engine`].

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use tacit_epoch::{Clock, Cover, Job, Next, SystemTimer};
use tacit_home::WriterLock;
use tacit_store::{Meter, retry};

use super::Backend;
use crate::engine::Engine;
use crate::executor::Message;
use crate::{Error, Result, Stats};

/// Enough to let the driver's thread go first, and too little to starve on a busy machine.
const BACKGROUND_NICENESS: i32 = 5;
/// On a clock a background job has several intervals, and the other threads a part of one.
const NICENESS_ON_A_CLOCK: i32 = 12;
/// The microseconds before a deadline at which the driver's thread wakes.
const WAKE_EARLY: u64 = 100;

/// An engine whose threads are running.
pub struct Threads {
    engine: Arc<Engine>,
    meter: Arc<Meter>,
    driver: Mutex<Option<JoinHandle<()>>>,
}

impl Threads {
    /// `lock` is held for as long as the driver might still write a pin.
    pub fn start(engine: Arc<Engine>, meter: Arc<Meter>, lock: WriterLock) -> Result<Self> {
        let (jobs, queue) = crossbeam_channel::unbounded();
        // One thread for each eviction, one for the checkpoint and one for collection.
        let evictors = engine.driver.lock().storage().layout.geometry.evictors;
        for queue in std::iter::repeat_n(queue, evictors as usize + 2) {
            spawn(&engine, "tacit-background", move |engine| run_background(engine, &queue))?;
        }
        spawn(&engine, "tacit-executor", run_executor)?;
        let driver = spawn(&engine, "tacit-driver", move |engine| {
            let _lock = lock;
            run_driver(engine, &jobs);
            engine.copy.iter().for_each(|copy| copy.close());
        })?;
        Ok(Self { engine, meter, driver: Some(driver).into() })
    }
}

/// Starts a thread. If it panics the database ends, and serves nothing from a doubtful state.
pub fn spawn(
    engine: &Arc<Engine>,
    name: &str,
    body: impl FnOnce(&Engine) + Send + 'static,
) -> Result<JoinHandle<()>> {
    let shared = Arc::clone(engine);
    let spawned = std::thread::Builder::new().name(name.to_owned()).spawn(move || {
        if catch_unwind(AssertUnwindSafe(|| body(&shared))).is_err() {
            let cause = "an internal error stopped the engine. Acknowledged data is safe";
            let result = Err(Error::Halted(cause.into()));
            shared.end(result.clone());
            // The thread that would answer the waiting clients may be this one.
            shared.executor.lock().halt(&result);
        }
    });
    spawned.map_err(super::no_thread).inspect_err(|error| engine.end(Err(error.clone())))
}

fn until(micros: u64) -> Duration {
    Duration::from_micros(micros.saturating_sub(Clock::now().micros))
}

fn run_driver(engine: &Engine, jobs: &Sender<Job>) {
    let poll = || engine.poll_driver(&Clock::now, |job| drop(jobs.send(job)));
    while engine.ended().is_none() {
        match poll() {
            // The driver passes each failure on, so that clients can be told its cause.
            Next::Run(job) => run_job(engine, &job, || drop(poll())),
            Next::Wait(at) => wait_exactly(engine, at),
        }
    }
}

/// Waits for the driver's next input, or until a deadline. How long a thread takes to wake depends on
/// the machine's load, so it wakes early and stays awake for the rest.
fn wait_exactly(engine: &Engine, deadline: Option<u64>) {
    let asleep = deadline.map_or(Duration::MAX, |at| until(at.saturating_sub(WAKE_EARLY)));
    let mut is_woken = engine.to_driver.wait(asleep);
    while !is_woken && deadline.is_some_and(|at| Clock::now().micros < at) {
        std::thread::yield_now();
        is_woken = engine.to_driver.is_woken();
    }
}

fn run_executor(engine: &Engine) {
    loop {
        // Its last poll comes after the end, and fails whatever is left.
        let has_ended = engine.ended().is_some();
        let at = engine.poll_executor(&Clock::now);
        if has_ended {
            return;
        }
        engine.to_executor.wait(until(at));
    }
}

fn run_background(engine: &Engine, jobs: &Receiver<Job>) {
    // Clients wait for other threads and not for this one. Only Linux sets this by thread.
    if cfg!(target_os = "linux") {
        let is_clocked = engine.executor.lock().scheduler.runner.cover == Cover::Clock;
        let niceness = if is_clocked { NICENESS_ON_A_CLOCK } else { BACKGROUND_NICENESS };
        rustix::process::nice(niceness).ok();
    }
    jobs.iter().for_each(|job| run_job(engine, &job, || ()));
}

/// Runs a job until it works, it never can, or the database ends.
fn run_job(engine: &Engine, job: &Job, mut after_failure: impl FnMut()) {
    let mut is_logged = false;
    let goes_on = |error: &tacit_epoch::Error| {
        after_failure();
        if !error.is_fatal() && !std::mem::replace(&mut is_logged, true) {
            tracing::warn!("retrying until the store works: {error}");
        }
        !error.is_fatal()
    };
    retry(|| engine.report(job, engine.run(job, &SystemTimer)), goes_on).ok();
}

impl Backend for Threads {
    fn send(&self, message: Message) {
        self.engine.send(message);
    }

    fn stats(&self) -> Stats {
        let (stats, traffic) = (*self.engine.stats.lock(), self.meter.traffic());
        let workers = self.engine.offload.as_ref().map(|offload| &offload.workers);
        let (workers, worker_bytes) =
            workers.map(|it| (it.count(), it.bytes())).unwrap_or_default();
        let slots_moved = stats.slots_moved + traffic.range_reads;
        let retention = self.engine.log.store.retention();
        Stats { traffic, retention, slots_moved, workers, worker_bytes, ..stats }
    }

    fn ended(&self) -> Option<Result<()>> {
        self.engine.ended()
    }

    fn wait(&self) -> Result<()> {
        let result = self.engine.wait();
        // A thread that is stuck in a request to the store is left to end by itself.
        if !self.engine.is_in_request()
            && let Some(thread) = self.driver.lock().take()
        {
            thread.join().ok();
        }
        result
    }
}
