//! Where pages go that do not fit memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use parking_lot::Mutex;

/// Bytes at offsets, which need not be durable and are not trusted.
pub trait Medium: Send + Sync {
    /// Fills `bytes`.
    fn read(&self, bytes: &mut [u8], at: u64) -> io::Result<()>;

    /// Writes all of `bytes`.
    fn write(&self, bytes: &[u8], at: u64) -> io::Result<()>;
}

impl Medium for File {
    fn read(&self, bytes: &mut [u8], at: u64) -> io::Result<()> {
        self.read_exact_at(bytes, at)
    }

    fn write(&self, bytes: &[u8], at: u64) -> io::Result<()> {
        self.write_all_at(bytes, at)
    }
}

/// A medium for simulations, which can be damaged or filled.
#[derive(Default)]
pub struct MemoryMedium {
    /// All that it holds.
    pub bytes: Mutex<Vec<u8>>,
    /// Whether it refuses writes.
    pub is_full: Mutex<bool>,
}

impl Medium for MemoryMedium {
    fn read(&self, bytes: &mut [u8], at: u64) -> io::Result<()> {
        let all = self.bytes.lock();
        let found = all.get(at as usize..at as usize + bytes.len());
        bytes.copy_from_slice(found.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write(&self, bytes: &[u8], at: u64) -> io::Result<()> {
        if *self.is_full.lock() {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let (mut all, end) = (self.bytes.lock(), at as usize + bytes.len());
        if all.len() < end {
            all.resize(end, 0);
        }
        all[at as usize..end].copy_from_slice(bytes);
        Ok(())
    }
}

type Open = dyn Fn() -> io::Result<Arc<dyn Medium>> + Send + Sync;

/// The way to a new medium for each pager.
#[derive(Clone)]
pub struct Spill {
    /// What an error calls the place.
    pub(crate) place: Arc<str>,
    pub(crate) open: Arc<Open>,
    /// A budget in place of the one that the pager is given.
    pub(crate) budget: Option<usize>,
}

impl Spill {
    /// `open` makes an empty medium in `place`.
    pub fn new(
        place: &str,
        open: impl Fn() -> io::Result<Arc<dyn Medium>> + Send + Sync + 'static,
    ) -> Self {
        Self { place: place.into(), open: Arc::new(open), budget: None }
    }

    /// One that keeps everything in memory.
    pub fn never() -> Self {
        Self::new("memory", || Ok(Arc::<MemoryMedium>::default())).with_budget(usize::MAX)
    }

    /// The same with this budget, whatever the store's memory. A tiny one makes pages tiny too.
    pub fn with_budget(self, bytes: usize) -> Self {
        Self { budget: Some(bytes), ..self }
    }
}
