//! What the requests of a mount share, and the replies that depend on it.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Waker};
use std::time::Duration;

use fuser::{
    FileAttr, FileHandle, FopenFlags, Generation, INodeNo, Notifier, OpenAccMode, OpenFlags,
    ReplyAttr, ReplyCreate, ReplyEmpty, ReplyEntry,
};
use parking_lot::Mutex;
use rustix::fs::OFlags;
use tacit_files::{Entry, Errno, Freshness, Inode, Kind, Opened, Result, Tree, is_in_snapshot};
use tokio::runtime::Handle;

use crate::convert::{self, errno};
use crate::generations::Generations;
use crate::handles::Handles;
use crate::killed::{Caller, Killed};
use crate::listing::Listing;
use crate::locks::MountLocks;
use crate::split_pages::SplitPages;
use crate::{Options, Owner};

/// How long the kernel may believe a name or an attribute.
const TTL: Duration = Duration::from_secs(3600);
/// On a shared store it believes no name. So each open looks the file up, and learns its size anew.
const SHARED_ATTRIBUTE_TTL: Duration = Duration::from_secs(1);
#[cfg(target_os = "linux")]
const DIRECT: OFlags = OFlags::DIRECT;
#[cfg(not(target_os = "linux"))]
const DIRECT: OFlags = OFlags::empty();

pub struct OpenFile {
    pub handle: Opened,
    pub ino: u64,
    pub mode: OpenAccMode,
    /// That of the last lock after which its cache was dropped.
    pub freshness: Mutex<Option<Freshness>>,
    pub split_pages: Mutex<SplitPages>,
}

impl OpenFile {
    pub fn may_write(&self) -> bool {
        self.mode != OpenAccMode::O_RDONLY
    }
}

pub struct State {
    pub fs: Tree,
    pub files: Handles<OpenFile>,
    pub directories: Handles<tokio::sync::Mutex<Listing>>,
    pub notifier: OnceLock<Notifier>,
    /// Whether the kernel keeps its cache true to writes that bypass it, as Linux does from 6.6 on.
    pub may_bypass_cache: AtomicBool,
    /// `None` if the kernel keeps them.
    pub locks: Option<MountLocks>,
    pub killed: Killed,
    pub generations: Generations,
    /// How often the kernel will forget each inode without having been given a use of it.
    unearned: Mutex<HashMap<u64, u64>>,
    admits_only_root: bool,
    owner: Owner,
    pub runtime: Handle,
}

impl State {
    pub fn new(fs: Tree, options: &Options, runtime: Handle) -> Arc<Self> {
        let (files, directories, notifier) = (Handles::new(), Handles::new(), OnceLock::new());
        let (may_bypass_cache, locks) = (AtomicBool::new(false), fs.locks().map(MountLocks::new));
        let state = Arc::new(Self {
            fs,
            files,
            directories,
            notifier,
            may_bypass_cache,
            locks,
            killed: Killed::default(),
            generations: Generations::default(),
            unearned: Mutex::default(),
            admits_only_root: options.admits_only_root(),
            owner: options.owner,
            runtime,
        });
        let weak = Arc::downgrade(&state);
        state.fs.on_stale(move |ino, name| {
            if let Some(kernel) = weak.upgrade().and_then(|state| state.notifier.get().cloned()) {
                invalidate(&kernel, INodeNo(ino), name);
            }
        });
        state
    }

    /// Notes that the kernel will forget an inode that was only named to it.
    pub fn expect_forget(&self, ino: u64) {
        *self.unearned.lock().entry(ino).or_default() += 1;
    }

    pub fn forget(&self, ino: u64, count: u64) {
        let mut unearned = self.unearned.lock();
        let expected = unearned.remove(&ino).unwrap_or(0);
        unearned.extend((expected > count).then(|| (ino, expected - count)));
        drop(unearned);
        if count > expected {
            self.generations.note_forgotten(ino);
            self.fs.forget(ino, count - expected);
        }
    }

    /// Starts a request here, and hands it to the runtime only if it has to wait.
    pub fn start<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        request: impl FnOnce(Arc<Self>) -> F,
    ) {
        let (_inside, mut request) = (self.runtime.enter(), Box::pin(request(Arc::clone(self))));
        if request.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            self.runtime.spawn(request);
        }
    }

    /// The same for one whose program may be killed while it waits.
    pub fn start_for<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        caller: Caller,
        request: impl FnOnce(Arc<Self>) -> F,
    ) {
        self.start(|state| {
            let request = request(Arc::clone(&state));
            async move { state.killed.watch(caller, request).await }
        });
    }

    /// The inodes that a program may have changed through `mmap`, unseen by the file system.
    pub fn mappable(&self) -> BTreeSet<u64> {
        let files = self.files.all().into_iter();
        files.filter(|file| file.mode == OpenAccMode::O_RDWR).map(|file| file.ino).collect()
    }

    /// Has the kernel write an inode's changed pages and drop all. It blocks until they are written,
    /// which `syncfs` does not do for FUSE.
    pub fn write_back_pages(&self, ino: u64) {
        self.notifier.get().map(|kernel| kernel.inval_inode(INodeNo(ino), 0, 0));
    }

    /// How long the kernel may believe an inode's attributes, and its name.
    pub fn ttls(&self, inode: &Inode) -> (Duration, Duration) {
        match inode.kind() {
            _ if self.fs.is_shared() => (SHARED_ATTRIBUTE_TTL, Duration::ZERO),
            // So it asks before it lets anybody search one, and a stranger is turned away.
            Kind::Directory if self.admits_only_root => (Duration::ZERO, TTL),
            _ => (TTL, TTL),
        }
    }

    /// Takes note of the name under which the kernel is about to learn of an inode.
    pub fn note_name(&self, name: &[u8], entry: &Result<Entry>) {
        if let (Some(locks), Ok(entry)) = (&self.locks, entry) {
            locks.note_name(name, entry.ino);
        }
    }

    /// The attributes that the kernel is given.
    pub fn shown(&self, entry: Entry) -> FileAttr {
        convert::attributes(entry, self.fs.page_size(), self.owner)
    }

    /// What goes with them when the kernel learns a name.
    fn naming(&self, entry: &Entry) -> ((Duration, Duration), Generation) {
        (self.ttls(&entry.inode), self.generations.of_named(entry.ino))
    }

    pub fn entry(&self, reply: ReplyEntry, result: Result<Entry>) {
        match result {
            Ok(entry) => {
                let ((attribute_ttl, name_ttl), generation) = self.naming(&entry);
                reply.entry_with_ttls(&attribute_ttl, &name_ttl, &self.shown(entry), generation);
            }
            Err(error) => reply.error(errno(error)),
        }
    }

    pub fn created(&self, reply: ReplyCreate, made: Result<Entry>, flags: OpenFlags) {
        let open = |entry: Entry| {
            let opened = self.open(entry.ino, flags).inspect_err(|_| self.fs.forget(entry.ino, 1));
            Ok((entry, opened?))
        };
        match made.and_then(open) {
            Ok((entry, (file, flags))) => {
                let ((attribute_ttl, name_ttl), generation) = self.naming(&entry);
                let shown = self.shown(entry);
                reply.created_with_ttls(&attribute_ttl, &name_ttl, &shown, generation, file, flags);
            }
            Err(error) => reply.error(errno(error)),
        }
    }

    /// Answers a call that may have removed a directory.
    pub fn removed(&self, reply: ReplyEmpty, directory: Result<Option<u64>>) {
        let noted =
            directory.map(|it| it.into_iter().for_each(|it| self.generations.note_removed(it)));
        convert::done(reply, noted);
    }

    pub fn attributes(&self, reply: ReplyAttr, INodeNo(ino): INodeNo, result: Result<Inode>) {
        match result {
            Ok(inode) => reply.attr(&self.ttls(&inode).0, &self.shown(Entry { ino, inode })),
            Err(error) => reply.error(errno(error)),
        }
    }

    pub fn open(&self, ino: u64, flags: OpenFlags) -> Result<(FileHandle, FopenFlags)> {
        let (handle, mode) = (self.fs.open_file(ino)?, flags.acc_mode());
        if mode != OpenAccMode::O_RDONLY && is_in_snapshot(ino) {
            return Err(Errno::ROFS.into());
        }
        let (flags, mut how) = (OFlags::from_bits_retain(flags.0 as _), FopenFlags::empty());
        how.set(FopenFlags::FOPEN_KEEP_CACHE, handle.keeps_cache());
        // The kernel cuts a cached write at a page's end, where another site's append could come in.
        // It sends the parts of an O_DIRECT write side by side, so one that fails could leave a gap.
        let appends_beside_others =
            self.fs.is_shared() && mode == OpenAccMode::O_WRONLY && flags.contains(OFlags::APPEND);
        let writes_directly = mode != OpenAccMode::O_RDONLY && flags.intersects(DIRECT);
        let may_bypass = self.may_bypass_cache.load(Ordering::Relaxed);
        how.set(
            FopenFlags::FOPEN_DIRECT_IO,
            may_bypass && (appends_beside_others || writes_directly),
        );
        let (freshness, split_pages) = Default::default();
        Ok((self.files.add(OpenFile { handle, ino, mode, freshness, split_pages }), how))
    }

    /// Has the kernel drop the pages that it would otherwise read back one at a time.
    pub fn drop_split_pages(&self, file: &OpenFile) {
        let split = file.split_pages.lock().span().zip(self.notifier.get().cloned());
        if let (Some((Range { start, end }, kernel)), ino) = (split, INodeNo(file.ino)) {
            let (start, len) = (start.cast_signed(), (end - start).cast_signed());
            self.runtime.spawn_blocking(move || kernel.inval_inode(ino, start, len).ok());
        }
    }

    /// Invalidates after a call of which the kernel does not know whether it happened.
    pub fn invalidate_if_unsure<T>(
        &self,
        result: &Result<T>,
        subjects: &[(INodeNo, Option<&[u8]>)],
    ) {
        if result.as_ref().is_err_and(|error| error.errno() == Errno::IO)
            || self.killed.has_changes()
        {
            self.invalidate(subjects);
        }
    }

    /// Makes the kernel ask again about these inodes, or names in them. That waits for locks which a
    /// call holds until its reply.
    pub fn invalidate(&self, subjects: &[(INodeNo, Option<&[u8]>)]) {
        if let Some(notifier) = self.notifier.get().cloned() {
            let subjects: Vec<_> =
                subjects.iter().map(|(ino, name)| (*ino, name.map(<[u8]>::to_vec))).collect();
            tokio::task::spawn_blocking(move || {
                subjects
                    .iter()
                    .for_each(|(ino, name)| invalidate(&notifier, *ino, name.as_deref()));
            });
        }
    }
}

/// It blocks. The kernel refuses what it does not know, which is as good.
fn invalidate(kernel: &Notifier, ino: INodeNo, name: Option<&[u8]>) {
    match name {
        Some(name) => kernel.inval_entry(ino, OsStr::from_bytes(name)).ok(),
        None => kernel.inval_inode(ino, 0, 0).ok(),
    };
}
