//! The holder's locks, and how they outlast a stream or a holder.
//!
//! Locks are in memory only, here and at the mount that has them. What is durable is each mount's
//! **registration**, and it is deleted before any lock of that mount is given away. So a mount that is
//! still registered can claim its locks on a new stream, and a new holder grants none until each
//! registered mount has made its claims or been struck off. No step relies on a clock for safety.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::io::Errno;
use tokio::sync::{Notify, OwnedMutexGuard};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::table::{Lock, MountId, Table};
use super::{Hello, LOCKS_ARE_LOST};
use crate::error::require;
use crate::{FileSystem, Result};

/// A mount with no stream keeps its locks for this long, and after that until one is wanted.
pub const GRACE: Duration = Duration::from_secs(10);
/// Beyond this many mounts, those with no stream are struck off unasked.
pub const MOST_MOUNTS: usize = 256;
const BUSY_PAUSE: Duration = Duration::from_millis(20);

pub struct LockServer {
    pub fs: FileSystem,
    state: Mutex<State>,
    /// Notified when a request that waits may be able to go on.
    changed: Notify,
}

#[derive(Default)]
struct State {
    table: Table,
    mounts: HashMap<MountId, Mount>,
    /// The requests that wait for another owner, by their mount and their number.
    waiting: HashMap<(MountId, u64), Lock>,
    /// How many changes all mounts have made to files.
    changes: u64,
}

#[derive(Default)]
struct Mount {
    /// The number of its latest session, and what ends that.
    session: u64,
    over: CancellationToken,
    /// Held by a session until all that it began has ended, and while the mount is struck off.
    turn: Arc<tokio::sync::Mutex<()>>,
    /// The session that registered it, as the store has it.
    registration: Option<u64>,
    /// When its grace ends, unless it has a session.
    kept_until: Option<Instant>,
    /// Whether it may have locks from an earlier holder, which it has yet to claim.
    is_awaited: bool,
}

/// What a request for a lock does if another owner is in its way.
#[derive(Clone, Copy, PartialEq, Eq, borsh::BorshSerialize, borsh::BorshDeserialize)]
pub enum Intent {
    /// It names that lock, and never sets its own.
    Test,
    Try,
    Wait,
}

/// What a request has come to.
#[derive(borsh::BorshSerialize, borsh::BorshDeserialize)]
pub enum Verdict {
    /// With how many changes other sessions have made to files.
    Clear(u64),
    Conflict(Lock),
}

enum Obstacle {
    /// A lock, and when the grace of its mount ends.
    Held(Lock, Option<Instant>),
    /// A mount that has yet to make its claims.
    Awaited(Option<Instant>),
    /// A mount whose grace has ended.
    Overdue(MountId),
}

impl State {
    fn obstacle(&self, mount: MountId, lock: &Lock, now: Instant) -> Option<Obstacle> {
        let kept_until = |id: &MountId| self.mounts.get(id)?.kept_until;
        let is_overdue = |id: &MountId| kept_until(id).is_some_and(|until| until <= now);
        let mut overdue = None;
        for (other, held) in self.table.conflicts(mount, lock) {
            if !is_overdue(&other) {
                return Some(Obstacle::Held(held, kept_until(&other)));
            }
            overdue = Some(other);
        }
        for (other, _) in self.mounts.iter().filter(|(_, it)| it.is_awaited && lock.mode.is_some())
        {
            if !is_overdue(other) {
                return Some(Obstacle::Awaited(kept_until(other)));
            }
            overdue = Some(*other);
        }
        overdue.map(Obstacle::Overdue)
    }

    /// Whether those in a request's way wait, in the end, for its owner.
    fn would_deadlock(&self, mount: MountId, lock: &Lock) -> bool {
        let (mut seen, mut requests) = (HashSet::new(), vec![(mount, lock)]);
        while let Some((asker, request)) = requests.pop() {
            for (other, Lock { owner, .. }) in self.table.conflicts(asker, request) {
                if seen.insert((other, owner)) {
                    let own =
                        self.waiting.iter().filter(|(key, it)| key.0 == other && it.owner == owner);
                    requests.extend(own.map(|(_, wanted)| (other, wanted)));
                }
            }
        }
        seen.contains(&(mount, lock.owner))
    }
}

impl LockServer {
    /// `registered` are the mounts that the store names, each with its registration.
    pub fn new(fs: FileSystem, registered: Vec<(u64, u64)>) -> Arc<Self> {
        let kept_until = Some(Instant::now() + GRACE);
        let awaited = |(id, session)| {
            let registration = Some(session);
            (MountId(id), Mount { registration, kept_until, is_awaited: true, ..Mount::default() })
        };
        let state =
            State { mounts: registered.into_iter().map(awaited).collect(), ..State::default() };
        Arc::new(Self { fs, state: Mutex::new(state), changed: Notify::new() })
    }

    /// Starts a mount's session, once all that its last one began has ended. `over` ends it.
    pub async fn join(self: &Arc<Self>, hello: &Hello, over: CancellationToken) -> Result<Seat> {
        let (id, is_crowded) = (hello.mount, self.state.lock().mounts.len() > MOST_MOUNTS);
        if is_crowded {
            let others: Vec<_> = self.state.lock().mounts.keys().copied().collect();
            for other in others.into_iter().filter(|&other| other != id) {
                self.strike_off_if_absent(other).await?;
            }
        }
        let turn = {
            let mut state = self.state.lock();
            let absent = || Mount { kept_until: Some(Instant::now()), ..Mount::default() };
            let mount = state.mounts.entry(id).or_insert_with(absent);
            require(hello.session > mount.session, Errno::STALE)?;
            mount.session = hello.session;
            std::mem::replace(&mut mount.over, over.clone()).cancel();
            Arc::clone(&mount.turn)
        };
        let turn = turn.lock_owned().await;
        require(!over.is_cancelled(), Errno::STALE)?;
        let mut registration = self.state.lock().mounts.get(&id).and_then(|it| it.registration);
        let is_known = registration.is_some() && registration == hello.registration;
        require(is_known || hello.claims.is_empty(), LOCKS_ARE_LOST)?;
        if registration.is_none() {
            registration = match self.fs.register_mount(id.0, Some(hello.session)).await {
                // A full store must still be mounted. Its locks then end with their stream.
                Err(error) if error.errno() == Errno::NOSPC => None,
                registered => registered.map(|()| Some(hello.session))?,
            };
        }
        let State { table, mounts, .. } = &mut *self.state.lock();
        let is_clear =
            hello.claims.iter().all(|it| table.conflicts(id, it).all(|(by, _)| by == id));
        require(is_clear, LOCKS_ARE_LOST)?;
        table.remove_mount(id);
        hello.claims.iter().for_each(|claim| table.set(id, claim));
        let mount = mounts.entry(id).or_default();
        (mount.registration, mount.kept_until, mount.is_awaited) = (registration, None, false);
        self.changed.notify_waiters();
        let (server, changes) = (Arc::clone(self), AtomicU64::new(0));
        Ok(Seat { server, mount: id, registration, over, changes, turn })
    }

    /// Returns false if the mount has a session, or something else is busy with it.
    async fn strike_off_if_absent(&self, id: MountId) -> Result<bool> {
        let turn = self.state.lock().mounts.get(&id).map(|it| Arc::clone(&it.turn));
        let Some(Ok(_turn)) = turn.map(|turn| turn.try_lock_owned()) else { return Ok(false) };
        self.strike_off(id).await.map(|()| true)
    }

    /// Gives up a mount's locks for good. The caller has its turn.
    async fn strike_off(&self, id: MountId) -> Result<()> {
        let session = self.state.lock().mounts.get_mut(&id).map(|mount| {
            mount.registration = None;
            mount.session
        });
        self.fs.register_mount(id.0, None).await?;
        let State { table, mounts, .. } = &mut *self.state.lock();
        table.remove_mount(id);
        match mounts.get_mut(&id).filter(|mount| Some(mount.session) != session) {
            // A new session waits for the turn.
            Some(mount) => mount.is_awaited = false,
            None => drop(mounts.remove(&id)),
        }
        self.changed.notify_waiters();
        Ok(())
    }
}

/// A mount's session. Nothing that may change a file goes on without it, so no lock is given away meanwhile.
pub struct Seat {
    server: Arc<LockServer>,
    mount: MountId,
    pub registration: Option<u64>,
    over: CancellationToken,
    changes: AtomicU64,
    turn: OwnedMutexGuard<()>,
}

impl Seat {
    /// Notes that it has changed a file, which other mounts may have cached.
    pub fn note_change(&self) {
        let mut state = self.server.state.lock();
        state.changes += 1;
        self.changes.fetch_add(1, Ordering::Relaxed);
    }

    /// Carries out the request with this number. A verdict is answered before any later change to the
    /// locks, so that the mount's copy of them stays the same.
    pub async fn lock(
        &self,
        (number, lock, intent): (u64, Lock, Intent),
        interrupted: CancellationToken,
        answer: impl Fn(Result<Verdict>),
    ) {
        let failure = loop {
            let changed = self.server.changed.notified();
            let until = match self.attempt((number, &lock, intent), &answer) {
                Ok(None) => break None,
                Ok(Some(Obstacle::Held(_, until) | Obstacle::Awaited(until))) => until,
                Ok(Some(Obstacle::Overdue(other))) => {
                    match self.server.strike_off_if_absent(other).await {
                        Ok(true) => tracing::warn!(
                            "a mount has gone silent, and loses any locks that it had"
                        ),
                        Ok(false) => sleep(BUSY_PAUSE).await,
                        Err(error) => break Some(error),
                    }
                    continue;
                }
                Err(error) => break Some(error),
            };
            let woken = async {
                match until {
                    Some(until) => _ = timeout_at(until, changed).await,
                    None => changed.await,
                }
            };
            if interrupted.run_until_cancelled(woken).await.is_none() {
                break Some(Errno::INTR.into());
            }
        };
        self.server.state.lock().waiting.remove(&(self.mount, number));
        failure.into_iter().for_each(|error| answer(Err(error)));
    }

    /// Answers, or returns what to wait for.
    fn attempt(
        &self,
        (number, lock, intent): (u64, &Lock, Intent),
        answer: impl Fn(Result<Verdict>),
    ) -> Result<Option<Obstacle>> {
        let mut state = self.server.state.lock();
        require(!self.over.is_cancelled(), Errno::INTR)?;
        require(!lock.bytes.is_empty(), Errno::INVAL)?;
        let verdict = match state.obstacle(self.mount, lock, Instant::now()) {
            None => {
                if intent != Intent::Test {
                    state.table.set(self.mount, lock);
                    self.server.changed.notify_waiters();
                }
                Verdict::Clear(state.changes - self.changes.load(Ordering::Relaxed))
            }
            Some(Obstacle::Held(held, _)) if intent != Intent::Wait => Verdict::Conflict(held),
            Some(held @ Obstacle::Held(..)) if !lock.owner.is_flock => {
                require(!state.would_deadlock(self.mount, lock), Errno::DEADLK)?;
                state.waiting.insert((self.mount, number), lock.clone());
                return Ok(Some(held));
            }
            obstacle => return Ok(obstacle),
        };
        state.waiting.remove(&(self.mount, number));
        answer(Ok(verdict));
        Ok(None)
    }

    /// Ends the mount, so that no later holder waits for it.
    pub async fn leave(self: Arc<Self>) -> Result<()> {
        let (server, mount) = (Arc::clone(&self.server), self.mount);
        let turn = Arc::clone(OwnedMutexGuard::mutex(&self.turn));
        self.over.cancel();
        drop(self);
        let _turn = turn.lock().await;
        server.strike_off(mount).await
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        if let Some(mount) = self.server.state.lock().mounts.get_mut(&self.mount) {
            mount.kept_until = Some(Instant::now() + GRACE);
        }
        self.server.changed.notify_waiters();
    }
}
