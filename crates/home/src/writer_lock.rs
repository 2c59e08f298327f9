//! The right to write to a store from this machine, and telling whether its last writer has ended.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use tacit_log::{Error, Keys, Mark, Result, Salt, StoreId, encode, liveness};
use tacit_store::Store;

use crate::{FileLock, History, Home};

/// Keeps other processes on this machine from writing to a store, until it is dropped.
pub struct WriterLock {
    home: Home,
    id: StoreId,
    /// The fence of this folder's last writer before it.
    before: Option<Mark>,
    _file: FileLock,
}

/// The note with the fence of this folder's last writer, once that has ended. A copy of the folder that
/// was made while it ran has the same pin, but not the note.
const ENDED: &str = "ended";
/// The note with the last writer's fence and lock. Whoever gets that lock knows that the writer has
/// ended, even if it was killed.
const LOCKED: &str = "locked";

impl WriterLock {
    /// Whether the writer with this fence had this very lock and got as far as to note it, so that it has ended.
    pub fn follows(&self, fence: Mark) -> bool {
        self.home.was_locked_by(self.id, fence).unwrap_or(false)
    }

    /// Notes that this process has added the fence that is pinned.
    pub fn note_fence(&self) {
        let Self { home, id, .. } = self;
        // Without it, the next command only warns of a rollback.
        home.claim_pin(*id).ok();
        if let Some(note) = home.last_fence(*id).and_then(|fence| home.locked_by(*id, fence)) {
            // Without it, the next command after a crash only waits for an answer to its probe.
            home.save_note(*id, LOCKED, &note).ok();
        }
    }
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        if let Some(fence) = self.home.last_fence(self.id).filter(|it| Some(*it) != self.before) {
            // Without it, the next command only waits for an answer to its probe.
            self.home.save_note(self.id, ENDED, &encode(&fence)).ok();
            self.home.claim_pin(self.id).ok();
        }
    }
}

impl Home {
    /// Claims the right to write to a store from this machine.
    #[doc(hidden)]
    pub fn lock(&self, id: StoreId) -> Result<WriterLock> {
        let _file = self.try_lock(id, "lock", Error::Locked)?;
        Ok(WriterLock { home: self.clone(), id, before: self.last_fence(id), _file })
    }

    /// What the note `LOCKED` holds if the writer with this fence had this very lock, under the running
    /// kernel. No copy of the folder or of the machine has the same.
    fn locked_by(&self, id: StoreId, fence: Mark) -> Option<Vec<u8>> {
        let boot = fs::read("/proc/sys/kernel/random/boot_id").ok()?;
        let lock = self.file(id, "lock").metadata().ok()?;
        Some(encode(&(boot, lock.dev(), lock.ino(), fence)))
    }

    fn last_fence(&self, id: StoreId) -> Option<Mark> {
        Some(self.pin(id).load().ok()??.fence)
    }

    /// Whether the writer with this fence is known to have stopped, or there has never been one.
    pub(crate) fn has_ended(&self, id: StoreId, fence: Mark) -> Result<bool> {
        Ok(fence.number == 0 || self.note(id, ENDED)? == Some(encode(&fence)))
    }

    fn was_locked_by(&self, id: StoreId, fence: Mark) -> Result<bool> {
        Ok(self.note(id, LOCKED)?.is_some_and(|note| Some(note) == self.locked_by(id, fence)))
    }

    /// Probes the writer with this fence, unless it ran here and has ended, and fails if it answers.
    /// The caller must have the lock.
    #[doc(hidden)]
    pub fn check_ended(
        &self,
        store: &dyn Store,
        id: StoreId,
        fence: Mark,
        salt: Salt,
    ) -> Result<()> {
        let has_ended = self.has_ended(id, fence)? || self.was_locked_by(id, fence)?;
        let is_alive = !has_ended && liveness::is_answered(store, fence.number, salt)?;
        if is_alive { Err(Error::Contended) } else { Ok(()) }
    }

    /// The same for the store's last writer.
    #[doc(hidden)]
    pub fn check_no_writer(&self, store: &dyn Store, keys: &Arc<Keys>, salt: Salt) -> Result<()> {
        let fence = History::read(store, keys, &self.pins(keys.id())?)?.fence();
        self.check_ended(store, keys.id(), fence, salt)
    }
}
