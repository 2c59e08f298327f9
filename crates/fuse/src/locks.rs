//! `fcntl` and `flock` locks on a shared store, where the kernel leaves them to the file system.
//!
//! Taking a lock drops what the kernel has cached of the open files, if another mount has changed any file
//! since. Giving up an exclusive one first makes this mount's writes durable.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use fuser::{FileHandle, RequestId};
use parking_lot::Mutex;
use rustix::process::FlockType;
use tacit_files::{Errno, Freshness, Lock, LockMode, LockOwner, Locks, Result};
use tokio::sync::{Notify, RwLock};

use crate::state::State;

/// SQLite's write-ahead log has its index in such a file, which it maps and changes with no lock of its
/// own on the bytes. That works within one kernel only. It has some lock on the file all the while.
const SHARED_MEMORY_SUFFIX: &[u8] = b"-shm";

pub struct MountLocks {
    locks: Locks,
    /// The open file through which each owner last locked each inode.
    owners: Mutex<HashMap<(u64, LockOwner), FileHandle>>,
    /// The inodes that stand for shared memory, and how often each was found under such a name.
    shared_memory: Mutex<HashMap<u64, u64>>,
    interrupts: Mutex<HashMap<RequestId, Arc<Notify>>>,
    /// Held for reading while a closed file's locks go. The kernel does not wait for that, so the next
    /// request for a lock does.
    closing: RwLock<()>,
    /// Held while caches are dropped.
    refreshing: tokio::sync::Mutex<()>,
}

/// A request as the kernel makes it: the first and the last byte, the type and the process.
pub type Asked = (u64, u64, i32, u32);

pub fn type_of(mode: Option<LockMode>) -> i32 {
    match mode {
        Some(LockMode::Shared) => FlockType::ReadLock as i32,
        Some(LockMode::Exclusive) => FlockType::WriteLock as i32,
        None => FlockType::Unlocked as i32,
    }
}

/// Has the kernel write these inodes' changed pages, and drop all that it knows of them.
async fn write_back(state: &Arc<State>, inodes: BTreeSet<u64>) {
    if !inodes.is_empty() {
        let state = Arc::clone(state);
        let all = move || inodes.into_iter().for_each(|ino| state.write_back_pages(ino));
        tokio::task::spawn_blocking(all).await.ok();
    }
}

impl MountLocks {
    pub fn new(locks: Locks) -> Self {
        let (owners, shared_memory, interrupts, closing, refreshing) = Default::default();
        Self { locks, owners, shared_memory, interrupts, closing, refreshing }
    }

    pub fn note_name(&self, name: &[u8], ino: u64) {
        if name.ends_with(SHARED_MEMORY_SUFFIX) {
            *self.shared_memory.lock().entry(ino).or_default() += 1;
        }
    }

    pub fn forget(&self, ino: u64, count: u64) {
        let mut all = self.shared_memory.lock();
        if let Some(found) = all.remove(&ino).filter(|&found| found > count) {
            all.insert(ino, found - count);
        }
    }

    fn lock(&self, ino: u64, owner: LockOwner, (first, last, kind, pid): Asked) -> Result<Lock> {
        let modes = [Some(LockMode::Shared), Some(LockMode::Exclusive), None];
        let mode = modes.into_iter().find(|&mode| type_of(mode) == kind).ok_or(Errno::INVAL)?;
        let excludes_other_mounts = self.shared_memory.lock().contains_key(&ino);
        let bytes = first..last.saturating_add(1).min(Lock::WHOLE.end);
        Ok(Lock { ino, owner, bytes, mode, pid, excludes_other_mounts })
    }

    /// Runs a request that a signal to its process may cut short.
    async fn interruptible<T>(&self, id: RequestId, run: impl AsyncFnOnce(Arc<Notify>) -> T) -> T {
        let interrupt = Arc::clone(self.interrupts.lock().entry(id).or_default());
        drop(self.closing.write().await);
        let result = run(interrupt).await;
        self.interrupts.lock().remove(&id);
        result
    }

    pub fn interrupt(&self, id: RequestId) {
        self.interrupts.lock().get(&id).inspect(|interrupt| interrupt.notify_one());
    }

    pub async fn test(
        &self,
        id: RequestId,
        (ino, owner): (u64, LockOwner),
        asked: Asked,
    ) -> Result<Option<Lock>> {
        let lock = self.lock(ino, owner, asked)?;
        self.interruptible(id, async move |interrupt| {
            self.locks.test(lock, interrupt.notified()).await
        })
        .await
    }

    pub async fn set(
        &self,
        state: &Arc<State>,
        (id, file): (RequestId, FileHandle),
        (ino, owner): (u64, LockOwner),
        asked: Asked,
        waits: bool,
    ) -> Result<()> {
        let lock = self.lock(ino, owner, asked)?;
        if lock.mode.is_none() {
            return self.release(state, lock).await;
        }
        let take = async move |interrupt: Arc<Notify>| {
            self.publish_before(state, &lock).await?;
            // As in Linux, or two that convert at once would wait for each other.
            if owner.is_flock && self.locks.strongest(&lock) < lock.mode {
                self.locks.release(lock.clone()).await;
            }
            self.locks.take(lock, waits, interrupt.notified()).await
        };
        let freshness = self.interruptible(id, take).await?;
        self.owners.lock().insert((ino, owner), file);
        self.refresh(state, freshness).await;
        Ok(())
    }

    /// Makes this mount's writes durable, if a request gives up an exclusive lock that other mounts may get.
    async fn publish_before(&self, state: &Arc<State>, lock: &Lock) -> Result<()> {
        let exclusive = Some(LockMode::Exclusive);
        if lock.mode == exclusive
            || lock.excludes_other_mounts
            || self.locks.strongest(lock) != exclusive
        {
            return Ok(());
        }
        write_back(state, state.mappable()).await;
        self.locks.publish().await
    }

    /// The lock goes even if the writes have failed.
    async fn release(&self, state: &Arc<State>, lock: Lock) -> Result<()> {
        let published = self.publish_before(state, &lock).await;
        self.locks.release(lock).await;
        published
    }

    async fn refresh(&self, state: &Arc<State>, freshness: Freshness) {
        let _guard = self.refreshing.lock().await;
        let mut stale = state.files.all();
        stale.retain(|file| *file.freshness.lock() < Some(freshness));
        write_back(state, stale.iter().map(|file| file.ino).collect()).await;
        stale.iter().for_each(|file| *file.freshness.lock() = Some(freshness));
    }

    /// Drops a process's locks on a file, of which it has closed some descriptor.
    pub async fn close(&self, state: &Arc<State>, ino: u64, id: u64) {
        let owner = LockOwner { id, is_flock: false };
        if self.owners.lock().remove(&(ino, owner)).is_some() {
            self.release(state, Lock::none(ino, owner)).await.ok();
        }
    }

    /// Drops the locks that belong to an open file, whose last descriptor is closed.
    pub async fn close_for_good(&self, state: &Arc<State>, file: FileHandle) {
        let owned: Vec<_> = self.owners.lock().extract_if(|_, it| *it == file).collect();
        if owned.is_empty() {
            return;
        }
        let _closing = self.closing.read().await;
        for ((ino, owner), _) in owned {
            self.release(state, Lock::none(ino, owner)).await.ok();
        }
    }
}
