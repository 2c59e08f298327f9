//! A database that refuses every transaction until its thread has taken the store over.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tacit_audit::Event;
use tacit_log::{Error as LogError, Home, ReadLease, Replay, Salt};
use tacit_store::Store;

use super::{Backend, Follower, Identity, Message, Writer, clock, system_rng};
use crate::{Error, Result, Stats};

/// The pause between two looks while the log moves.
pub const LOOK_EVERY: Duration = Duration::from_millis(250);
/// After this many looks it checks the floor, and moves its pin.
const LOOKS_PER_PIN: u32 = 20;
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Standby {
    /// It is set under the lock, and never once `ended` is.
    promoted: OnceLock<Box<dyn Backend>>,
    waiting: Mutex<Waiting>,
    changed: Condvar,
}

#[derive(Default)]
struct Waiting {
    stats: Stats,
    idle_limit: Option<u64>,
    ended: Option<Result<()>>,
}

/// What the thread has.
struct Vigil {
    standby: Arc<Standby>,
    writer: Writer,
    store: Arc<dyn Store>,
    home: Home,
    /// The pause between two looks while the log stands still.
    look_every: Duration,
    /// The last trouble that was logged.
    trouble: Option<Error>,
}

impl Standby {
    /// It follows the log through `store`, which leaves no trace.
    pub fn start(
        writer: Writer,
        store: Arc<dyn Store>,
        home: Home,
        look_every: Duration,
    ) -> Result<Arc<Self>> {
        let standby = Arc::<Self>::default();
        let mut vigil =
            Vigil { standby: Arc::clone(&standby), writer, store, home, look_every, trouble: None };
        let watch = move || {
            let panicked = |_| Err(Error::Halted("an internal error stopped the standby".into()));
            if let Err(error) =
                catch_unwind(AssertUnwindSafe(|| vigil.keep())).unwrap_or_else(panicked)
            {
                vigil.standby.end(Err(error));
            }
        };
        let thread = std::thread::Builder::new().name("tacit-standby".into());
        thread.spawn(watch).map_err(Error::no_thread)?;
        Ok(standby)
    }

    fn end(&self, result: Result<()>) {
        self.waiting.lock().ended.get_or_insert(result);
        self.changed.notify_all();
    }

    /// Waits, and returns whether to go on.
    fn pause(&self, time: Duration) -> bool {
        let mut waiting = self.waiting.lock();
        self.changed.wait_while_for(&mut waiting, |waiting| waiting.ended.is_none(), time);
        waiting.ended.is_none()
    }

    fn promote(&self, backend: Box<dyn Backend>) {
        let waiting = self.waiting.lock();
        if waiting.ended.is_some() {
            return backend.send(Message::Stop);
        }
        waiting.idle_limit.into_iter().for_each(|limit| backend.send(Message::IdleLimit(limit)));
        self.promoted.get_or_init(|| backend);
        self.changed.notify_all();
        tracing::info!("no other writer is alive, and this process has taken the store over");
    }
}

impl Vigil {
    /// Ends with a takeover, a stop, or an error that no waiting mends.
    fn keep(&mut self) -> Result<()> {
        loop {
            let floor = Replay::manifest_number(&*self.store).ok();
            let Err(error) = self.follow() else { return Ok(()) };
            let has_fenced = self.writer.stand_down();
            match error {
                // The writer woke, or another standby came first.
                Error::Log(LogError::Fenced) => {}
                Error::Halted(_) | Error::Log(LogError::RolledBack { .. }) => return Err(error),
                // Fences are never collected, so it must not go on adding them.
                _ if has_fenced => return Err(error),
                // It fell behind what the writer collects.
                Error::Log(LogError::Damaged(_))
                    if Replay::manifest_number(&*self.store).ok() != floor => {}
                _ => self.complain(error),
            }
            if !self.standby.pause(PAUSE_AFTER_ERROR) {
                return Ok(());
            }
        }
    }

    fn complain(&mut self, error: Error) {
        if self.trouble.replace(error.clone()) != Some(error.clone()) {
            tracing::warn!("still standing by: {error}");
        }
    }

    /// Who it is, with the latest records that this machine knows of.
    fn identity(&self) -> Result<Identity> {
        let pins = self.home.pins(self.writer.identity.keys.id())?;
        Ok(Identity { pins, ..self.writer.identity.clone() })
    }

    /// Moves this machine's pin, if the history still extends all that it knows.
    fn witness(&self, follower: &mut Follower<'_>) -> Result<()> {
        let Identity { keys, pins, .. } = self.identity()?;
        follower.check(&pins)?;
        Ok(self.home.pin_seen(keys.id(), &pins, &follower.settled())?)
    }

    fn follow(&mut self) -> Result<()> {
        let (store, mut rng, id) =
            (Arc::clone(&self.store), system_rng()?, self.writer.identity.keys.id());
        // A busy writer would collect the checkpoint and the log faster than they can be read.
        let hold = ReadLease::new(Arc::clone(&store), Salt::fresh(&mut rng), clock().unix)?;
        let mut follower = Follower::new(&*store, &self.identity()?)?;
        drop(hold);
        let mut looks = 0u32;
        let lock = loop {
            let before = follower.settled();
            let is_dead = follower.look(Salt::fresh(&mut rng), clock).and_then(|is_dead| {
                // A site trusts the writer that the counters name, so its history is checked first.
                if looks == 0 || follower.stats().fence != self.standby.stats().fence {
                    self.witness(&mut follower)?;
                }
                self.standby.waiting.lock().stats = follower.stats();
                Ok(is_dead)
            });
            looks = (looks + 1) % LOOKS_PER_PIN;
            match is_dead.and_then(|is_dead| Ok(is_dead.then(|| self.home.lock(id)).transpose()?)) {
                Ok(Some(lock)) => break lock,
                Ok(None) => self.trouble = None,
                // Neither spoils the copy.
                Err(error @ Error::Log(LogError::Store(_) | LogError::Locked)) => {
                    self.complain(error)
                }
                Err(error) => return Err(error),
            }
            if !self.standby.pause(if follower.settled() == before {
                self.look_every
            } else {
                LOOK_EVERY
            }) {
                return Ok(());
            }
        };
        let (identity, writer) = (self.identity()?, &self.writer);
        identity.recorder.record(|| Event::Open(tacit_audit::VERSION));
        let engine = follower.take_over(&writer.log, &identity, rng, writer.patience_ms, clock)?;
        self.standby.promote(writer.start(engine, lock)?);
        Ok(())
    }
}

impl Backend for Arc<Standby> {
    fn send(&self, message: Message) {
        let mut waiting = self.promoted.get().is_none().then(|| self.waiting.lock());
        match (self.promoted.get(), &mut waiting, message) {
            (None, Some(waiting), Message::IdleLimit(limit)) => waiting.idle_limit = Some(limit),
            (None, Some(waiting), Message::Stop) => {
                waiting.ended.get_or_insert(Ok(()));
                self.changed.notify_all();
            }
            // A pipeline's code must not run under the lock.
            (promoted, _, message) => {
                drop(waiting);
                match (promoted, message) {
                    (Some(promoted), message) => promoted.send(message),
                    (None, Message::Submit(lane)) => lane.refuse(&Error::standing_by()),
                    (None, _) => {}
                }
            }
        }
    }

    fn stats(&self) -> Stats {
        let own = || Stats { is_standby: true, ..self.waiting.lock().stats };
        self.promoted.get().map_or_else(own, |promoted| promoted.stats())
    }

    fn ended(&self) -> Option<Result<()>> {
        self.promoted.get().map_or_else(|| self.waiting.lock().ended.clone(), |it| it.ended())
    }

    fn wait(&self) -> Result<()> {
        let mut waiting = self.waiting.lock();
        let is_waiting =
            |waiting: &mut Waiting| waiting.ended.is_none() && self.promoted.get().is_none();
        self.changed.wait_while(&mut waiting, is_waiting);
        let ended = waiting.ended.clone().unwrap_or(Ok(()));
        drop(waiting);
        self.promoted.get().map_or(ended, |promoted| promoted.wait())
    }
}
