//! The threads that drive the engine on demand.
//!
//! One thread runs the engine and its foreground jobs, so that an epoch crosses no thread. Hands
//! run the background jobs. A watchdog answers clients while the store keeps the first one waiting,
//! both with time-outs and with the steps of interactive transactions that need no epoch.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use tacit_log::WriterLock;

use super::clock;
use super::crew::{Backend, Crew, Message, TICK};
use crate::engine::{Engine, Job};
use crate::{Result, Stats};

/// Enough to let the engine's thread go first, and too little to starve on a busy machine.
const HAND_NICENESS: i32 = 5;

/// A running engine.
pub struct OnDemand {
    crew: Arc<Crew>,
    /// Has the watchdog take the messages before its time.
    nudge: Sender<()>,
}

impl OnDemand {
    /// `lock` is held for as long as the engine might still write a pin.
    pub fn start(engine: Engine, crew: Arc<Crew>, hands: usize, lock: WriterLock) -> Result<Self> {
        let jobs = crew.hire(hands, HAND_NICENESS, |crew, done| crew.send(Message::Done(done)))?;
        let (nudge, nudges) = crossbeam_channel::bounded(1);
        let engine = Arc::new(Mutex::new(engine));
        let watched = Arc::clone(&engine);
        crew.spawn("tacit-watchdog", move |crew| watch(crew, &watched, &nudges))?;
        *crew.writer.lock() = Some(crew.spawn("tacit-engine", move |crew| {
            let _lock = lock;
            serve(crew, &engine, &jobs);
        })?);
        Ok(Self { crew, nudge })
    }
}

impl Backend for OnDemand {
    fn send(&self, message: Message) {
        let may_be_free = matches!(&message, Message::Submit(lane) if lane.is_interactive);
        self.crew.send(message);
        if may_be_free {
            self.nudge.try_send(()).ok();
        }
    }

    fn stats(&self) -> Stats {
        self.crew.stats()
    }

    fn ended(&self) -> Option<Result<()>> {
        self.crew.ended()
    }

    fn wait(&self) -> Result<()> {
        self.crew.wait()
    }
}

/// Hands the engine `first`, and then all else that has arrived.
fn deliver(crew: &Crew, engine: &mut Engine, first: Option<Message>) {
    let now = clock();
    for message in crew.messages(first) {
        match message {
            Message::Submit(lane) => engine.desk.submit(lane, now),
            Message::Cancel(session) => engine.desk.cancel(session),
            Message::IdleLimit(milliseconds) => engine.desk.set_idle_limit(milliseconds),
            Message::Wishes(wishes) => engine.keeper.wishes.update(wishes),
            Message::Stop => engine.desk.stopping = true,
            Message::Done(Ok(outcome)) => engine.complete(outcome, clock()),
            Message::Done(Err(error)) => engine.failed(error),
            Message::Notice(_) | Message::Wake => {}
        }
    }
}

fn publish(crew: &Crew, engine: &Engine) {
    *crew.stats.lock() = engine.stats(crew.meter.traffic());
    if let Some(result) = engine.ended() {
        crew.end(result.clone());
    }
}

fn serve(crew: &Crew, engine: &Mutex<Engine>, jobs: &Sender<Job>) {
    let (mut outcome, mut message) = (None, None);
    while crew.ended().is_none() {
        let mut engine = engine.lock();
        // This changes only under the engine's lock.
        crew.away.store(false, Ordering::SeqCst);
        // Messages go first, so that a cancelled transaction does not run.
        deliver(crew, &mut engine, message.take());
        if let Some(outcome) = outcome.take() {
            engine.complete(outcome, clock());
            deliver(crew, &mut engine, None);
        }
        while let Some(job) = engine.background() {
            jobs.send(job).ok();
        }
        let job = engine.foreground(clock());
        crew.away.store(job.is_some(), Ordering::SeqCst);
        publish(crew, &engine);
        drop(engine);
        match job {
            Some(job) => outcome = crew.persist(&job, |error| crew.send(Message::Done(Err(error)))),
            None => message = crew.inbox.recv().ok(),
        }
    }
}

fn watch(crew: &Crew, engine: &Mutex<Engine>, nudges: &Receiver<()>) {
    let mut ticked = 0;
    loop {
        nudges.recv_timeout(TICK).ok();
        let mut engine = engine.lock();
        if let Some(result) = crew.ended() {
            return result.unwrap_or_else(|error| engine.halt(error));
        }
        if crew.away.load(Ordering::SeqCst) {
            deliver(crew, &mut engine, None);
        }
        let now = clock();
        if u128::from(now.steady - ticked) >= TICK.as_millis() {
            ticked = now.steady;
            engine.tick(now);
            if engine.is_idle() && engine.desk.scheduler.has_waiting() {
                crew.send(Message::Wake);
            }
        }
        publish(crew, &engine);
    }
}
