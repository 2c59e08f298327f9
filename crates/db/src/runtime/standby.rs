//! A database that refuses every transaction until its thread has taken the store over.

use std::mem::discriminant;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rand_chacha::ChaCha20Rng;
use tacit_audit::Event;
use tacit_epoch::{Clock, Identity, Layout, system_rng};
use tacit_home::Home;
use tacit_kv::records::Records;
use tacit_log::{Error as LogError, ReadLease, Replay, Salt};
use tacit_store::Store;

use super::{Backend, Writer, no_thread};
use crate::executor::Message;
use crate::pace_choice::PaceChoice;
use crate::{Error, Info, Pace, Result, Stats};

type Follower<'a> = tacit_epoch::Follower<'a, Records>;

/// The pause between two polls while the log moves.
pub const POLL_EVERY: Duration = Duration::from_millis(250);
/// After this many polls it checks the manifest, and moves its pin.
const POLLS_PER_PIN: u32 = 20;
/// A takeover that comes later than this after the last vouch is of a log that may be old.
const VOUCH_LASTS_MS: u64 = 30_000;
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Standby {
    /// It is set under the lock, and never once `ended` is.
    promoted: OnceLock<Box<dyn Backend>>,
    waiting: Mutex<Waiting>,
    changed: Condvar,
    later_infos: InfoList,
}

/// The store's description after each change of its pace. Callers may still borrow an earlier one.
#[derive(Default)]
struct InfoList(OnceLock<Box<(Info, InfoList)>>);

impl InfoList {
    fn last(&self) -> Option<&(Info, Self)> {
        std::iter::successors(self.0.get(), |entry| entry.1.0.get()).last().map(Box::as_ref)
    }

    fn push(&self, info: Info) {
        let end = self.last().map_or(self, |(_, rest)| rest);
        end.0.get_or_init(|| Box::new((info, Self::default())));
    }
}

#[derive(Default)]
struct Waiting {
    stats: Stats,
    /// The last of each kind of message that sets something.
    settings: Vec<Message>,
    ended: Option<Result<()>>,
}

/// What the thread has.
struct StandbyThread {
    standby: Arc<Standby>,
    writer: Writer,
    pace: PaceChoice,
    store: Arc<dyn Store>,
    home: Home,
    /// The pause between two polls while the log stands still.
    poll_every: Duration,
    /// The last error that was logged.
    last_error: Option<Error>,
}

impl Standby {
    /// It follows the log through `store`, which leaves no trace.
    pub fn start(
        (writer, pace): (Writer, PaceChoice),
        store: Arc<dyn Store>,
        home: Home,
        poll_every: Duration,
    ) -> Result<Arc<Self>> {
        let standby = Arc::<Self>::default();
        let mut thread_state = StandbyThread {
            standby: Arc::clone(&standby),
            writer,
            pace,
            store,
            home,
            poll_every,
            last_error: None,
        };
        let watch = move || {
            let panicked = |_| Err(Error::Halted("an internal error stopped the standby".into()));
            if let Err(error) =
                catch_unwind(AssertUnwindSafe(|| thread_state.run())).unwrap_or_else(panicked)
            {
                thread_state.standby.end(Err(error));
            }
        };
        let thread = std::thread::Builder::new().name("tacit-standby".into());
        thread.spawn(watch).map_err(no_thread)?;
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
        let mut waiting = self.waiting.lock();
        if waiting.ended.is_some() {
            return backend.send(Message::Stop);
        }
        waiting.settings.drain(..).for_each(|setting| backend.send(setting));
        self.promoted.get_or_init(|| backend);
        self.changed.notify_all();
        tracing::info!("no other writer is alive, and this process has taken the store over");
    }
}

impl StandbyThread {
    /// Ends with a takeover, a stop, or an error that no waiting mends.
    fn run(&mut self) -> Result<()> {
        loop {
            let manifest = Replay::manifest_number(&*self.store).ok();
            let Err(error) = self.follow() else { return Ok(()) };
            let has_fenced = self.writer.stand_down();
            match error {
                // The writer woke, or another standby came first.
                Error::Log(LogError::Fenced) => {}
                Error::Halted(_)
                | Error::Settings(_)
                | Error::Log(
                    LogError::RolledBack { .. } | LogError::Format(_) | LogError::Cache(_),
                ) => {
                    return Err(error);
                }
                // Fences are never collected, so it must not go on adding them.
                _ if has_fenced => return Err(error),
                // It fell behind what the writer collects.
                Error::Log(LogError::Damaged(_))
                    if Replay::manifest_number(&*self.store).ok() != manifest => {}
                _ => self.warn_once(error),
            }
            if !self.standby.pause(PAUSE_AFTER_ERROR) {
                return Ok(());
            }
        }
    }

    fn warn_once(&mut self, error: Error) {
        if self.last_error.replace(error.clone()) != Some(error.clone()) {
            tracing::warn!("still standing by: {error}");
        }
    }

    /// Who it is, with the latest records that this machine knows of.
    fn identity(&self) -> Result<Identity> {
        let pins = self.home.pins(self.writer.identity.keys.id())?;
        Ok(Identity { pins, ..self.writer.identity.clone() })
    }

    /// Moves this machine's pin, if the history still extends all that it knows.
    fn move_pin(&self, follower: &mut Follower<'_>) -> Result<()> {
        let Identity { keys, pins, .. } = self.identity()?;
        follower.check(&pins)?;
        Ok(self.home.pin_seen(keys.id(), &pins, &follower.settled())?)
    }

    /// Follows the log, and returns whether its writer is dead. A vouch is pinned before it is checked, so
    /// that a log which stops short of it is refused after a restart too.
    fn poll(&self, follower: &mut Follower<'_>, rng: &mut ChaCha20Rng) -> Result<bool> {
        if let Some(pin) = follower.poll_vouch(Salt::fresh(rng), Clock::now().steady())? {
            let Identity { keys, pins, .. } = self.identity()?;
            follower.catch_up()?;
            follower.chain().check_all(&pins)?;
            self.home.pin_seen(keys.id(), &pins, &pin)?;
        }
        Ok(follower.poll(Salt::fresh(rng), Clock::now)?)
    }

    /// Says so if it is about to take over a log that nothing shows to be the latest.
    fn warn_unless_fresh(&self, follower: &Follower<'_>) {
        let is_recent = |at| Clock::now().steady() < at + VOUCH_LASTS_MS;
        if !follower.vouched_at().is_some_and(is_recent)
            && !self.home.freshness(self.writer.identity.keys.id()).covers(follower.chain().fence())
        {
            tracing::warn!("{}", crate::rollback_warning(follower.state.index.last_written));
        }
    }

    /// Takes on the pace that the log remembers, for the sites' frames and for a takeover.
    fn follow_pace(&mut self, now: &Layout) -> Result<()> {
        let Writer { info, identity, .. } = &mut self.writer;
        let remembered = now.pace.map(Pace::from_stored);
        if remembered == info.remembered_pace {
            return Ok(());
        }
        let (later, stored) =
            (self.pace.describe(info, &identity.layout, now)?, remembered.unwrap_or_default());
        let pace = &later.pace;
        if self.pace.to_remember().is_some() && pace.shows_more_than(&stored) {
            tracing::warn!(
                "the store's pace is now {stored}. If this process takes over, it will change that \
                 to {pace} as it was told to, which shows the store more of the workload"
            );
        } else if pace.shows_more_than(&info.pace) {
            tracing::warn!(
                "the store's pace is now {pace}, which shows the store more of the workload. This \
                 process follows it"
            );
        } else if *pace != info.pace {
            tracing::info!("the store's pace is now {pace}, and this process follows it");
        }
        self.standby.later_infos.push(later.clone());
        *info = later;
        Ok(())
    }

    fn follow(&mut self) -> Result<()> {
        let (store, mut rng, id) =
            (Arc::clone(&self.store), system_rng()?, self.writer.identity.keys.id());
        // A busy writer would collect the checkpoint and the log faster than they can be read.
        let mut lease =
            ReadLease::new(Arc::clone(&store), Salt::fresh(&mut rng), Clock::now().unix)?;
        let mut follower =
            Follower::new(&*store, &self.identity()?, || lease.renew(Clock::now().unix))?;
        drop(lease);
        let mut polls = 0u32;
        let lock = loop {
            let before = follower.settled();
            let is_dead = self.poll(&mut follower, &mut rng).and_then(|is_dead| {
                // A site trusts the writer that the counters name, so its history is checked first.
                if polls == 0 || follower.chain().fence() != self.standby.stats().fence {
                    self.move_pin(&mut follower)?;
                }
                self.follow_pace(&follower.state.layout)?;
                self.standby.waiting.lock().stats = Stats {
                    fence: follower.chain().fence(),
                    ..Stats::default().with_state(&follower.state, follower.chain().tail())
                };
                Ok(is_dead)
            });
            polls = (polls + 1) % POLLS_PER_PIN;
            match is_dead.and_then(|is_dead| Ok(is_dead.then(|| self.home.lock(id)).transpose()?)) {
                Ok(Some(lock)) => break lock,
                Ok(None) => self.last_error = None,
                // Neither spoils the copy.
                Err(error @ Error::Log(LogError::Store(_) | LogError::Locked)) => {
                    self.warn_once(error)
                }
                Err(error) => return Err(error),
            }
            if !self.standby.pause(if follower.settled() == before {
                self.poll_every
            } else {
                POLL_EVERY
            }) {
                return Ok(());
            }
        };
        self.warn_unless_fresh(&follower);
        let (pins, writer) = (self.identity()?.pins, &self.writer);
        writer.recorder.record(|| Event::Open(tacit_audit::VERSION));
        // This fails if the log has moved since the last poll, so the pace is the latest.
        let mut recovered = follower.take_over(&writer.log, &pins, rng, writer.recorder.clone())?;
        writer.take_copy(&recovered.0);
        self.pace.remember(&mut recovered, &writer.log)?;
        self.standby.promote(Box::new(writer.start(recovered, lock)?));
        Ok(())
    }
}

impl Backend for Arc<Standby> {
    fn send(&self, message: Message) {
        let mut waiting = self.promoted.get().is_none().then(|| self.waiting.lock());
        match (self.promoted.get(), &mut waiting, message) {
            (
                None,
                Some(waiting),
                setting @ (Message::IdleLimit(_)
                | Message::OnExpiry(_)
                | Message::StoreWait(_)
                | Message::SharedStoreWait(_)),
            ) => {
                waiting.settings.retain(|earlier| discriminant(earlier) != discriminant(&setting));
                waiting.settings.push(setting);
            }
            (None, Some(waiting), Message::Stop) => {
                waiting.ended.get_or_insert(Ok(()));
                self.changed.notify_all();
            }
            // A pipeline's code must not run under the lock.
            (promoted, _, message) => {
                drop(waiting);
                match (promoted, message) {
                    (Some(promoted), message) => promoted.send(message),
                    (None, Message::Submit(submission)) => submission.refuse(&Error::standing_by()),
                    (None, _) => {}
                }
            }
        }
    }

    fn stats(&self) -> Stats {
        let own = || Stats { is_standby: true, ..self.waiting.lock().stats };
        self.promoted.get().map_or_else(own, |promoted| promoted.stats())
    }

    fn later_info(&self) -> Option<&Info> {
        self.later_infos.last().map(|(info, _)| info)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_for_the_store_is_kept_for_a_takeover() {
        let standby = Arc::<Standby>::default();
        standby.send(Message::StoreWait(Duration::ZERO));
        standby.send(Message::SharedStoreWait(Duration::ZERO));
        standby.send(Message::StoreWait(Duration::MAX));
        let waiting = standby.waiting.lock();
        assert!(matches!(
            waiting.settings[..],
            [Message::SharedStoreWait(Duration::ZERO), Message::StoreWait(Duration::MAX)]
        ));
    }
}
