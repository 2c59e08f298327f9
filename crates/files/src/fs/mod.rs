//! A tree of files. Each call on names or attributes is one transaction, and writes are buffered.
//!
//! It is built to stand behind a kernel, which checks permissions,
//! and says through [`FileSystem::forget`] when an inode is no longer in use.

mod attributes;
mod create;
mod data;
mod flush;
mod names;
mod nodes;
mod orphans;
mod rename;
mod snapshots;
mod space;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use parking_lot::Mutex;
use tacit_db::Db;

pub use self::attributes::{CAPABILITY, SetXattr};
pub use self::create::NewFile;
pub use self::data::Handle;
pub use self::names::Listed;
pub(crate) use self::names::Target;
use self::nodes::Nodes;
pub use self::rename::Rename;
use crate::executor::Executor;
use crate::keys::{self, Between, Part, VOLUME, key};
use crate::pages::Pages;
use crate::step::{Done, Keys, Step};
use crate::stored::Stored;
use crate::writeback::{Buffer, WriteBack};
use crate::{Inode, ROOT, Result, Time, Usage, portable};

/// At most this many bytes of written pages wait in memory.
const MOST_BUFFERED: u64 = 32 << 20;

/// What is told that an inode, or a name in it, is no longer what a call has said.
type Invalidate = Arc<dyn Fn(u64, Option<&[u8]>) + Send + Sync>;

/// How a file system is used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// By one kernel.
    Own(WriteBack),
    /// By the mounts of a shared store.
    Shared,
}

/// A file system. Clones share it. It must be the only one on its database.
#[derive(Clone)]
pub struct FileSystem(Arc<Shared>);

struct Shared {
    executor: Executor,
    mode: Mode,
    pages: Pages,
    /// The most pages that may be buffered.
    most_dirty: usize,
    next_ino: AtomicU64,
    nodes: Mutex<Nodes>,
    /// Changes after each round of a flush.
    freed: tokio::sync::watch::Sender<()>,
    /// Held for reading while an orphan is deleted.
    reaping: Arc<tokio::sync::RwLock<()>>,
    /// Held while a snapshot is taken, deleted or reverted to.
    snapshotting: tokio::sync::Mutex<()>,
    invalidate: OnceLock<Invalidate>,
}

/// An inode that a name led to. It stays in use until it is forgotten once for each such result.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Entry {
    /// Its number.
    pub ino: u64,
    /// Its attributes.
    pub inode: Inode,
}

impl FileSystem {
    /// Opens the file system, or makes one whose top directory has this owner and group.
    pub async fn open(db: Db, uid: u32, gid: u32) -> Result<Self> {
        Self::open_with(db, (uid, gid), WriteBack::Off).await
    }

    /// The same, with a choice of when calls are stored.
    pub async fn open_with(db: Db, owner: (u32, u32), writeback: WriteBack) -> Result<Self> {
        Self::open_as(db, owner, Mode::Own(writeback)).await.map(|(fs, _)| fs)
    }

    /// The same, with the mounts that are registered. Unless it is shared, it strikes them off, since its
    /// kernel will grant locks that they do not know of.
    pub(crate) async fn open_as(
        db: Db,
        (uid, gid): (u32, u32),
        mode: Mode,
    ) -> Result<(Self, Vec<(u64, u64)>)> {
        let (mut executor, now) = (Executor::new(db), Time::now());
        let skips_unchanged = mode == Mode::Own(WriteBack::ForDatabase);
        let pages = Pages { skips_unchanged, ..Pages::open(&executor).await? };
        let opened = executor.engine.run(move |stored: &mut Stored<'_, '_>| {
            let root =
                Step::run(stored, |step| match step.keys.len(&key(ROOT, Part::Inode, b""))? {
                    Some(_) => step.inode(ROOT),
                    None => {
                        let new = NewFile { mode: 0o40_755, uid, gid, ..NewFile::default() };
                        step.put_inode(ROOT, new.inode(ROOT, now))
                    }
                })?;
            // A full store must have room for it later.
            if stored.number(&key(VOLUME, Part::Retired, b""))?.is_none() {
                stored.set_number(&key(VOLUME, Part::Retired, b""), ROOT)?;
            }
            portable::discard_unfinished(&mut stored.raw)?;
            let between = Between::part(VOLUME, Part::Mount, b"");
            let mounts = stored.list(&between, usize::MAX)?.into_iter();
            let mounts: Vec<_> =
                mounts.map(|(key, it)| (keys::number(keys::rest(&key)), it.word)).collect();
            if mode != Mode::Shared && !mounts.is_empty() {
                stored.cut(&between)?;
            }
            Ok((root.result, stored.raw.last_ino()?, mounts))
        });
        let (root, last, mounts) = opened.await?;
        let buffered = MOST_BUFFERED.min(executor.engine.db.info().memory / 8);
        let most_dirty = (buffered / pages.size).max(4) as usize;
        if let Mode::Own(when @ (WriteBack::Timed | WriteBack::ForDatabase)) = mode {
            let engine = Arc::clone(&executor.engine);
            executor.writeback = Some(Buffer::start(engine, pages.size, most_dirty, when));
        }
        let fs = Self(Arc::new(Shared {
            most_dirty,
            mode,
            next_ino: AtomicU64::new(last + 1),
            nodes: Mutex::new(Nodes::new(root)),
            freed: tokio::sync::watch::Sender::new(()),
            reaping: Arc::default(),
            snapshotting: tokio::sync::Mutex::default(),
            invalidate: OnceLock::new(),
            executor,
            pages,
        }));
        fs.finish_work_on_snapshots().await?;
        fs.reap_left_over(|_, _| true).await?;
        tokio::spawn(Self::flush_periodically(Arc::downgrade(&fs.0)));
        Ok((fs, mounts))
    }

    /// Gives a mount of a shared store this registration, or none.
    pub(crate) async fn register_mount(&self, id: u64, registration: Option<u64>) -> Result<()> {
        let key = key(VOLUME, Part::Mount, &id.to_be_bytes());
        self.run(move |step| match registration {
            Some(registration) => step.keys.set_number(&key, registration),
            None => step.keys.delete(&key),
        })
        .await
    }

    /// Has `tell` called with each inode, and each name in one, of which a cache may be wrong: after
    /// buffered writes are dropped, or snapshots change. It may block.
    pub fn on_stale(&self, tell: impl Fn(u64, Option<&[u8]>) + Send + Sync + 'static) {
        self.0.invalidate.get_or_init(|| Arc::new(tell));
    }

    /// It starts at once, whether or not it is awaited.
    fn invalidate(&self, stale: Vec<(u64, Option<Vec<u8>>)>) -> tokio::task::JoinHandle<()> {
        let tell = self.0.invalidate.get().cloned();
        tokio::task::spawn_blocking(move || {
            if let Some(tell) = tell {
                stale.iter().for_each(|(ino, name)| tell(*ino, name.as_deref()));
            }
        })
    }

    /// Whether calls return before they are durable.
    pub fn is_writeback(&self) -> bool {
        self.0.executor.writeback.is_some()
    }

    pub(crate) fn set_store_wait(&self, limit: Duration) {
        self.0.executor.engine.db.set_store_wait(limit);
    }

    /// The length of a page. Writing whole pages needs no read.
    pub fn page_size(&self) -> u64 {
        self.0.pages.size
    }

    /// How full it is, with buffered writes counted in. This costs no access.
    pub fn usage(&self) -> Usage {
        let dirty = self.0.nodes.lock().dirty_pages;
        let waiting = self.0.executor.writeback.as_ref().map_or(0, |writeback| writeback.weight());
        Usage::of(&self.0.executor.engine.db, self.page_size(), dirty + waiting)
    }

    /// Makes durable the calls on names that have returned. Without write-back they are already.
    pub async fn sync_names(&self) -> Result<()> {
        self.0.executor.drain().await
    }

    /// Refuses further writes, and makes the buffered ones durable.
    pub async fn close(&self) -> Result<()> {
        self.0.nodes.lock().is_closed = true;
        let flushed = self.flush_all().await.and(self.sync_names().await);
        self.reaped().await;
        flushed
    }

    /// Runs one transaction, and learns what it saw of the inodes that are in use.
    async fn run<T: Send + 'static>(
        &self,
        code: impl Fn(&mut Step<'_>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        self.learn_from(self.0.executor.run(code)).await
    }

    /// The same for one that may visit any number of keys, if it `is_large`.
    async fn run_sized<T: Send + 'static>(
        &self,
        is_large: bool,
        code: impl Fn(&mut Step<'_>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        match is_large {
            true => self.learn_from(self.0.executor.run_directly(code)).await,
            false => self.run(code).await,
        }
    }

    async fn learn_from<T>(&self, transaction: impl Future<Output = Result<Done<T>>>) -> Result<T> {
        let stamp = self.0.nodes.lock().stamp();
        let done = transaction.await;
        self.0.nodes.lock().learn(&done, stamp);
        done.map(|Done { result, .. }| result)
    }
}
