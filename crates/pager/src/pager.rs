//! The budget of memory, and the way to the file.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use tacit_log::{Error, Result};

use crate::failure::raise;
use crate::file::SealedFile;
use crate::tape::Chunk;
use crate::{Spill, Stored};

pub(crate) const PAGE_BYTES: usize = 4096;
/// A budget under this is a simulation's, whose few keys and blocks should still fill many pages.
const TINY_BUDGET: usize = 256 << 10;
const TINY_PAGE_BYTES: usize = 256;

/// A user of the budget. Each is sure of a share, and may take more while the others leave it.
#[derive(Clone, Copy)]
pub enum Part {
    /// The key directory.
    Directory,
    /// The position map.
    Positions,
    /// How full each block is.
    Fill,
    /// The links of chains.
    Links,
    /// Tables that no command waits for.
    Other,
    /// Tapes are read seldom and in order, so they have no share and leave first.
    Tapes,
}

/// The shares, in sixteenths.
const SHARES: [usize; 6] = [7, 4, 3, 1, 1, 0];

struct Shared {
    spill: Spill,
    budget: AtomicUsize,
    total: AtomicUsize,
    used: [AtomicUsize; SHARES.len()],
    /// The chunks of tapes that may be in memory, oldest first.
    chunks: Mutex<VecDeque<Weak<Chunk>>>,
    file: OnceLock<SealedFile>,
    failure: OnceLock<Error>,
    reads: AtomicU64,
}

/// One budget and one file. Clones share them.
#[derive(Clone)]
pub struct Pager(Arc<Shared>);

impl Pager {
    /// One with a budget of so many bytes.
    pub fn new(spill: &Spill, budget: u64) -> Self {
        let (total, used, chunks, file, failure, reads) = Default::default();
        let (budget, spill) = (spill.budget.unwrap_or(budget as usize).into(), spill.clone());
        Self(Arc::new(Shared { spill, budget, total, used, chunks, file, failure, reads }))
    }

    /// Changes the budget.
    pub fn set_budget(&self, budget: u64) {
        self.0.budget.store(self.0.spill.budget.unwrap_or(budget as usize), Relaxed);
    }

    /// The bytes that may be in memory.
    pub fn budget(&self) -> usize {
        self.0.budget.load(Relaxed)
    }

    /// Those that are.
    pub fn resident_bytes(&self) -> usize {
        self.0.total.load(Relaxed)
    }

    /// The length of the file.
    pub fn file_bytes(&self) -> u64 {
        self.0.file.get().map_or(0, SealedFile::bytes)
    }

    /// The pages that have been read from it.
    pub fn reads(&self) -> u64 {
        self.0.reads.load(Relaxed)
    }

    /// The size that pages aim for.
    pub fn page_bytes(&self) -> usize {
        if self.0.spill.budget.is_some_and(|it| it < TINY_BUDGET) {
            TINY_PAGE_BYTES
        } else {
            PAGE_BYTES
        }
    }

    /// Fails if a page has ever been lost.
    pub fn check(&self) -> Result<()> {
        self.0.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Notes that something of a part's took `before` bytes, and now takes `after`.
    pub fn count(&self, part: Part, before: usize, after: usize) {
        if before != after {
            self.0.total.fetch_add(after.wrapping_sub(before), Relaxed);
            self.0.used[part as usize].fetch_add(after.wrapping_sub(before), Relaxed);
        }
    }

    pub(crate) fn share(&self, part: Part) -> usize {
        self.budget() / 16 * SHARES[part as usize]
    }

    fn is_spent(&self) -> bool {
        self.resident_bytes() > self.budget()
    }

    /// Whether a part has more than it may. This does no I/O.
    pub(crate) fn is_over(&self, part: Part) -> bool {
        self.is_spent() && self.0.used[part as usize].load(Relaxed) > self.share(part)
    }

    /// Whether a part must write pages out, even after tapes have made what room they can.
    pub fn must_shed(&self, part: Part) -> bool {
        while self.is_spent() {
            let Some(chunk) = self.0.chunks.lock().pop_front() else { return self.is_over(part) };
            chunk.upgrade().inspect(|chunk| chunk.write_out());
        }
        false
    }

    pub(crate) fn add_chunk(&self, chunk: &Arc<Chunk>) {
        let mut chunks = self.0.chunks.lock();
        if chunks.len() == chunks.capacity() {
            chunks.retain(|chunk| chunk.strong_count() > 0);
            let kept = chunks.len();
            chunks.reserve(kept);
        }
        chunks.push_back(Arc::downgrade(chunk));
    }

    fn or_fail<T>(&self, work: impl FnOnce(&SealedFile) -> io::Result<T>) -> T {
        let Shared { spill, file, failure, .. } = &*self.0;
        let open = || match file.get() {
            Some(file) => Ok(file),
            None => SealedFile::new((spill.open)()?).map(|new| file.get_or_init(|| new)),
        };
        let explain = |error| {
            Error::Cache(format!(
                "cannot keep the index in {}: {error}. Nothing is lost. Make room there or give \
                 another --cache, and start again",
                spill.place
            ))
        };
        let result = open().and_then(work);
        result.unwrap_or_else(|error| raise(failure.get_or_init(|| explain(error)).clone()))
    }

    /// Seals a page and writes it. It takes up room until it is freed.
    pub fn write(&self, page: Vec<u8>) -> Stored {
        self.or_fail(|file| file.write(page))
    }

    /// Exactly what was written.
    pub fn read(&self, stored: Stored) -> Vec<u8> {
        self.0.reads.fetch_add(1, Relaxed);
        self.or_fail(|file| file.read(stored))
    }

    /// Gives a page's room back. Call it once.
    pub fn free(&self, stored: Stored) {
        self.0.file.get().inspect(|file| file.free(stored));
    }
}

/// A page in the file, which is freed when this is dropped.
pub(crate) struct Blob(Pager, Stored);

impl Blob {
    pub fn write(pager: &Pager, page: Vec<u8>) -> Self {
        Self(pager.clone(), pager.write(page))
    }

    pub fn read(&self) -> Vec<u8> {
        self.0.read(self.1)
    }
}

impl Drop for Blob {
    fn drop(&mut self) {
        self.0.free(self.1);
    }
}
