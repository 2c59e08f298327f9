//! A store in a directory: a file for each object, and segment files for the log.

mod files;
mod frame;
mod ranges;
mod segments;
mod spares;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::{Ranges, Result, Store};
use files::Files;
use ranges::{Cached, open_to_read, read_if_cached};
use segments::Segments;

/// Files kept open for range reads. The usual limit for a process is 1,024.
const OPEN_FILES: usize = 512;
/// The range reads that make another thread worth starting.
const READS_PER_THREAD: usize = 512;

/// A store in a directory.
pub struct DirectoryStore {
    files: Files,
    log: Segments,
    open: Arc<Mutex<HashMap<Arc<str>, Arc<File>>>>,
    /// The most threads that share a batch of range reads.
    readers: usize,
}

impl DirectoryStore {
    /// Uses the directory at `root`.
    pub fn new(root: &Path) -> Self {
        Self::over(Files::new(root))
    }

    /// The same for a directory whose size counts, since no deleted file is kept for reuse.
    pub fn without_spares(root: &Path) -> Self {
        Self::over(Files::without_spares(root))
    }

    fn over(files: Files) -> Self {
        let readers = std::thread::available_parallelism().map_or(1, usize::from);
        Self { log: Segments::new(files.clone()), files, open: Arc::default(), readers }
    }

    /// The same directory as another process would use it, but with the same open files.
    #[cfg(feature = "daemon")]
    pub(crate) fn sibling(&self) -> Self {
        let (files, open) = (self.files.clone(), Arc::clone(&self.open));
        Self { log: Segments::new(files.clone()), files, open, readers: self.readers }
    }

    /// Makes the directory. No other call does, so a volume that is not mounted stays an error.
    pub fn prepare(&self) -> Result<()> {
        self.files.make_root()
    }

    /// Removes the files that a crashed writer left half written.
    pub fn clear_partial(&self) -> Result<()> {
        self.files.clear_partial()
    }

    /// Reads some buckets' ranges. Those that are not cached are all asked for before any is waited for.
    fn read<'a>(&self, work: impl Iterator<Item = (&'a Ranges, &'a mut [u8])>) -> Result<()> {
        let mut missed = Vec::new();
        for (ranges, into) in work {
            let file = self.open(&ranges.name)?;
            for (&offset, into) in ranges.offsets.iter().zip(into.chunks_mut(ranges.len.max(1))) {
                match read_if_cached(&file, into, offset) {
                    Cached::Read => {}
                    Cached::Coming => missed.push((ranges, offset, into)),
                    Cached::Unknown => self.wait_for(ranges, offset, into)?,
                }
            }
        }
        missed.into_iter().try_for_each(|(ranges, at, into)| self.wait_for(ranges, at, into))
    }

    fn wait_for(&self, ranges: &Ranges, offset: u64, into: &mut [u8]) -> Result<()> {
        self.open(&ranges.name)?.read_exact_at(into, offset).map_err(|error| {
            self.open.lock().remove(&ranges.name);
            match error.kind() {
                ErrorKind::UnexpectedEof => ranges.cut_short(),
                _ => self.files.error("read", &ranges.name, &error),
            }
        })
    }

    fn open(&self, name: &Arc<str>) -> Result<Arc<File>> {
        if let Some(file) = self.open.lock().get(name) {
            return Ok(Arc::clone(file));
        }
        let file = open_to_read(&self.files.path(name));
        let file = Arc::new(file.map_err(|error| self.files.error("open", name, &error))?);
        let mut open = self.open.lock();
        if open.len() >= OPEN_FILES {
            open.extract_if(|_, _| true).next();
        }
        open.insert(Arc::clone(name), Arc::clone(&file));
        Ok(file)
    }
}

impl Store for DirectoryStore {
    fn get(&self, name: &str) -> Result<Vec<u8>> {
        fs::read(self.files.path(name)).map_err(|error| self.files.error("read", name, &error))
    }

    fn read_ranges(&self, batch: &[Ranges]) -> Result<Vec<u8>> {
        let mut joined = vec![0; batch.iter().map(Ranges::bytes).sum()];
        let mut rest = &mut joined[..];
        let work = Mutex::new(batch.iter().map(|ranges| {
            let (into, after) = std::mem::take(&mut rest).split_at_mut(ranges.bytes());
            rest = after;
            (ranges, into)
        }));
        let next = || work.lock().next();
        let read = || self.read(std::iter::from_fn(next));
        let count: usize = batch.iter().map(|ranges| ranges.offsets.len()).sum();
        std::thread::scope(|scope| {
            // A thread that cannot start leaves its share to the others.
            let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, read).ok();
            let helpers: Vec<_> =
                (1..self.readers.min(count / READS_PER_THREAD)).filter_map(spawn).collect();
            let results = helpers
                .into_iter()
                .map(|helper| helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
            results.fold(read(), Result::and)
        })?;
        Ok(joined)
    }

    fn create(&self, name: &str, bytes: Bytes) -> Result<()> {
        self.files.create(name, &[&bytes]).map(drop)
    }

    fn put_back(&self, name: &str, bytes: Bytes) -> Result<()> {
        self.files.write(name, &[&bytes], true)?;
        let open = self.open.lock().remove(name);
        drop(open);
        Ok(())
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        for name in names {
            // Closing a large deleted file is slow, so it must not happen under the lock.
            let open = self.open.lock().remove(name.as_str());
            drop(open);
            self.files.retire(name)?;
        }
        Ok(())
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.files.list(folder)
    }

    fn append(&self, number: u64, record: Bytes) -> Result<()> {
        self.log.append(number, &record)
    }

    fn records(&self, from: u64, limit: usize) -> Result<Vec<Bytes>> {
        self.log.records(from, limit)
    }

    fn trim(&self, numbers: Range<u64>, keep: &[u64]) -> Result<()> {
        self.log.trim(numbers.end, keep)
    }

    fn room(&self) -> Result<Option<u64>> {
        self.files.room()
    }

    fn refresh(&self) {
        self.open.lock().clear();
    }

    fn has_object_per_record(&self) -> bool {
        false
    }
}
