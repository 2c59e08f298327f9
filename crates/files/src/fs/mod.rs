//! A tree of files. Each call on names or attributes is one transaction, and writes are buffered.
//!
//! It is built to stand behind a kernel, which checks permissions,
//! and says through [`FileSystem::forget`] when an inode is no longer in use.

mod attributes;
mod data;
mod flush;
mod names;
mod nodes;
mod orphans;

use std::ops::Bound::Unbounded;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use parking_lot::Mutex;
use tacit_db::{Db, Order};

pub use self::attributes::{CAPABILITY, SetXattr};
pub use self::data::Handle;
pub(crate) use self::names::Target;
pub use self::names::{Listed, NewFile, Rename};
use self::nodes::Nodes;
use crate::keys::{self, Between, Part, VOLUME, key};
use crate::pages::Pages;
use crate::step::{Done, Executor, Step};
use crate::{Inode, ROOT, Result, Time};

/// At most this many bytes of written pages wait in memory.
const MOST_BUFFERED: u64 = 32 << 20;
/// About what a small file takes of the directory's budget: an entry, an inode and a page.
const FILE_DIRECTORY_BYTES: u64 = 128;
/// What a page takes of it, at most.
const PAGE_DIRECTORY_BYTES: u64 = 48;

/// A file system. Clones share it. It must be the only one on its database.
#[derive(Clone)]
pub struct FileSystem(Arc<Shared>);

struct Shared {
    executor: Executor,
    pages: Pages,
    /// The most pages that may be buffered.
    most_dirty: usize,
    next_ino: AtomicU64,
    nodes: Mutex<Nodes>,
    /// Changes after each round of a flush.
    freed: tokio::sync::watch::Sender<()>,
    /// Held for reading while an orphan is deleted.
    reaping: Arc<tokio::sync::RwLock<()>>,
    on_loss: OnceLock<Box<dyn Fn(u64) + Send + Sync>>,
}

/// An inode that a name led to. It stays in use until it is forgotten once for each such result.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Entry {
    /// Its number.
    pub ino: u64,
    /// Its attributes.
    pub inode: Inode,
}

/// How full a file system is.
#[derive(Clone, Copy, Debug, BorshSerialize, BorshDeserialize)]
pub struct Usage {
    /// The store's capacity in bytes, or the most that it can grow to by itself on its disk.
    pub bytes: u64,
    /// What is left of that.
    pub free_bytes: u64,
    /// About how many small files the key directory has room for.
    pub files: u64,
    /// What is left of that.
    pub free_files: u64,
}

impl FileSystem {
    /// Opens the file system, or makes one whose top directory has this owner and group.
    pub async fn open(db: Db, uid: u32, gid: u32) -> Result<Self> {
        Self::open_as(db, (uid, gid), false).await.map(|(fs, _)| fs)
    }

    /// The same, with the mounts that are registered. Unless it `is_shared`, it strikes them off, since its
    /// kernel will grant locks that they do not know of.
    pub(crate) async fn open_as(
        db: Db,
        (uid, gid): (u32, u32),
        is_shared: bool,
    ) -> Result<(Self, Vec<(u64, u64)>)> {
        let (executor, now) = (Executor::new(db), Time::now());
        let pages = Pages::open(&executor).await?;
        let opened = executor.run(move |step| {
            let root = match step.keys.len(&key(ROOT, Part::Inode, b""))? {
                Some(_) => step.inode(ROOT)?,
                None => {
                    let new = NewFile { mode: 0o40_755, uid, gid, device: 0 };
                    step.put_inode(ROOT, new.inode(ROOT, now))?
                }
            };
            let retired = step.keys.number(&key(VOLUME, Part::Retired, b""))?;
            // A full store must have room for it later.
            if retired.is_none() {
                step.keys.set_number(&key(VOLUME, Part::Retired, b""), ROOT)?;
            }
            let mut last = retired.unwrap_or(ROOT);
            step.keys.visit((Unbounded, Unbounded), Order::Descending, |key, _| {
                last = last.max(keys::number(key));
                false
            });
            let (mut mounts, between) = (Vec::new(), Between::part(VOLUME, Part::Mount, b""));
            step.keys.visit(between.bounds(), Order::Ascending, |key, registration| {
                mounts.push((keys::number(keys::rest(key)), registration));
                true
            });
            if !is_shared && !mounts.is_empty() {
                step.keys.cut(between.bounds())?;
            }
            Ok((root, last, mounts))
        });
        let (root, last, mounts) = opened.await?.result;
        let buffered = MOST_BUFFERED.min(executor.db.info().memory / 8);
        let fs = Self(Arc::new(Shared {
            most_dirty: (buffered / pages.size).max(4) as usize,
            next_ino: AtomicU64::new(last + 1),
            nodes: Mutex::new(Nodes::new(root)),
            freed: tokio::sync::watch::Sender::new(()),
            reaping: Arc::default(),
            on_loss: OnceLock::new(),
            executor,
            pages,
        }));
        fs.reap_left_over().await?;
        tokio::spawn(Self::flush_periodically(Arc::downgrade(&fs.0)));
        Ok((fs, mounts))
    }

    /// Gives a mount of a shared store this registration, or none.
    pub(crate) async fn register_mount(&self, id: u64, registration: Option<u64>) -> Result<()> {
        let key = key(VOLUME, Part::Mount, &id.to_be_bytes());
        self.run(move |step| match registration {
            Some(registration) => Ok(step.keys.set_number(&key, registration)?),
            None => Ok(step.keys.delete(&key).map(drop)?),
        })
        .await
    }

    /// Has `tell` called with each inode whose buffered writes are dropped. It must not block.
    pub fn on_loss(&self, tell: impl Fn(u64) + Send + Sync + 'static) {
        self.0.on_loss.get_or_init(|| Box::new(tell));
    }

    pub(crate) fn set_store_wait(&self, limit: Duration) {
        self.0.executor.db.set_store_wait(limit);
    }

    /// The length of a page. Writing whole pages needs no read.
    pub fn page_size(&self) -> u64 {
        self.0.pages.size
    }

    /// How full it is, with buffered writes counted in. This costs no access.
    pub fn usage(&self) -> Usage {
        let (info, stats) = (self.0.executor.db.info(), self.0.executor.db.stats());
        let dirty = self.0.nodes.lock().dirty_pages as u64 * self.page_size();
        let bytes = info.grows_to.unwrap_or(0).min(stats.capacity_limit).max(stats.capacity);
        let directory = stats.directory_budget.saturating_mul(bytes / stats.capacity.max(1));
        let free_directory = directory.saturating_sub(stats.directory_bytes);
        let free_pages = free_directory / PAGE_DIRECTORY_BYTES;
        let free_bytes = bytes.saturating_sub(stats.used_bytes);
        Usage {
            bytes,
            free_bytes: free_bytes
                .min(free_pages.saturating_mul(self.page_size()))
                .saturating_sub(dirty),
            files: directory / FILE_DIRECTORY_BYTES,
            free_files: free_directory / FILE_DIRECTORY_BYTES,
        }
    }

    /// Refuses further writes, and makes the buffered ones durable.
    pub async fn close(&self) -> Result<()> {
        self.0.nodes.lock().is_closed = true;
        let flushed = self.flush_all().await;
        self.reaped().await;
        flushed
    }

    /// Runs one transaction, and learns what it saw of the inodes that are in use.
    async fn run<T: Send + 'static>(
        &self,
        code: impl Fn(&mut Step<'_, '_>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let stamp = self.0.nodes.lock().stamp();
        let done = self.0.executor.run(code).await;
        self.0.nodes.lock().learn(&done, stamp);
        done.map(|Done { result, .. }| result)
    }
}
