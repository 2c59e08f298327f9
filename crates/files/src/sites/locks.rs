//! A mount's own copy of its locks, and its requests for them.
//!
//! A mount whose claims are refused has **lost** its locks. A lock may guard any file, so it then changes
//! nothing at all until their owners have let go of them.

use std::pin::pin;
use std::sync::Arc;

use rustix::io::Errno;

use super::Message;
use super::client::{Client, bytes, result};
use super::lock_server::{Intent, Verdict};
use super::table::{Lock, LockMode, MountId, Table};
use crate::{Error, Result};

pub struct OwnLocks {
    pub mount: MountId,
    /// As the holder last gave it.
    pub registration: Option<u64>,
    pub held: Table,
    lost: Table,
}

impl OwnLocks {
    pub fn new(mount: MountId) -> Self {
        Self { mount, registration: None, held: Table::default(), lost: Table::default() }
    }

    pub fn lose_all(&mut self) {
        std::mem::take(&mut self.held).all().for_each(|lock| self.lost.set(self.mount, &lock));
    }

    /// The processes that took the locks which are lost.
    pub fn losers(&self) -> std::collections::BTreeSet<u32> {
        self.lost.all().map(|lock| lock.pid).collect()
    }

    /// Fails if any lock is lost.
    pub fn check_all(&self) -> Result<()> {
        if self.lost.is_empty() { Ok(()) } else { Err(Error::LocksLost) }
    }

    /// Fails if one on this file is.
    pub fn check_file(&self, ino: u64) -> Result<()> {
        if self.lost.has_file(ino) { Err(Error::LocksLost) } else { Ok(()) }
    }
}

/// How far other mounts had changed the files when a lock was granted. What was read from the holder
/// since one grant is still true at another that has no later stamp.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Freshness {
    session: u64,
    changes: u64,
}

/// The advisory locks of a shared store's files, which hold across its mounts.
#[derive(Clone)]
pub struct Locks(pub(crate) Arc<Client>);

impl Locks {
    /// The strongest lock that a request's owner has on any of its bytes, or thinks that it has.
    pub fn strongest(&self, lock: &Lock) -> Option<LockMode> {
        let own = &self.0.state.lock().locks;
        own.held.strongest(own.mount, lock).max(own.lost.strongest(own.mount, lock))
    }

    /// Makes all of this mount's writes durable.
    pub async fn publish(&self) -> Result<()> {
        self.0.sync_all().await
    }

    /// A lock that is in this one's way, if there is any.
    pub async fn test(&self, lock: Lock, interrupted: impl Future) -> Result<Option<Lock>> {
        Ok(self.ask(lock, Intent::Test, interrupted).await?.err())
    }

    /// Takes a lock, or fails with `EAGAIN` unless it `waits`. Once `interrupted`, it may fail with `EINTR`.
    pub async fn take(
        &self,
        lock: Lock,
        waits: bool,
        interrupted: impl Future,
    ) -> Result<Freshness> {
        let intent = if waits { Intent::Wait } else { Intent::Try };
        self.ask(lock, intent, interrupted).await?.map_err(|_| Errno::AGAIN.into())
    }

    /// Unlocks. With no holder at hand that is done all the same, since the next is told what is left.
    pub async fn release(&self, lock: Lock) {
        let lock = Lock { mode: None, ..lock };
        let reply = {
            let state = &mut *self.0.state.lock();
            let OwnLocks { mount, held, lost, .. } = &mut state.locks;
            let was_held = held.strongest(*mount, &lock).is_some();
            [held, lost].into_iter().for_each(|table| table.set(*mount, &lock));
            let session = state.session.as_mut().filter(|_| was_held);
            session.map(|it| {
                it.ask_to_set(bytes(&Message::Lock(lock.clone(), Intent::Try)), Some(lock))
            })
        };
        result::<Verdict>(reply).await;
    }

    /// A request that meets a change of holder is made again: the new one knows only what was answered.
    async fn ask(
        &self,
        lock: Lock,
        intent: Intent,
        interrupted: impl Future,
    ) -> Result<std::result::Result<Freshness, Lock>> {
        let (mut interrupted, message) =
            (pin!(interrupted), bytes(&Message::Lock(lock.clone(), intent)));
        loop {
            tokio::select! {
                biased;
                connected = self.0.connect() => connected?,
                _ = &mut interrupted => return Err(Errno::INTR.into()),
            }
            let (session, number, reply) = {
                let state = &mut *self.0.state.lock();
                state.locks.check_file(lock.ino)?;
                let Some(session) = &mut state.session else { continue };
                let (number, sets) = (session.sent, (intent != Intent::Test).then(|| lock.clone()));
                (state.sessions, number, session.ask_to_set(message.clone(), sets))
            };
            let mut verdict = pin!(result::<Verdict>(Some(reply)));
            let verdict = tokio::select! {
                biased;
                verdict = &mut verdict => verdict,
                _ = &mut interrupted => {
                    self.interrupt(session, number);
                    Some(verdict.await.unwrap_or(Err(Errno::INTR.into())))
                }
            };
            match verdict.transpose()? {
                Some(Verdict::Clear(changes)) => return Ok(Ok(Freshness { session, changes })),
                Some(Verdict::Conflict(held)) => return Ok(Err(held)),
                None => {}
            }
        }
    }

    fn interrupt(&self, session: u64, number: u64) {
        let state = &mut *self.0.state.lock();
        if let Some(own) = state.session.as_mut().filter(|_| state.sessions == session) {
            own.send(bytes(&Message::Interrupt(number)));
        }
    }
}
