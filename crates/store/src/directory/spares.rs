//! The files of deleted buckets, which new ones are written over.
//!
//! That saves the file system from finding blocks for each bucket and the kernel from finding
//! pages, and both from freeing them again.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};
use tempfile::NamedTempFile;

/// Enough for the evictions that run at once.
const MOST: usize = 8;
const LEAST_BYTES: u64 = 1 << 20;

/// They are deleted when this is dropped.
#[derive(Default)]
pub struct Spares {
    /// Each with its length, the oldest first.
    files: Mutex<VecDeque<(u64, NamedTempFile)>>,
    is_off: bool,
}

/// The length of a plain file that has one name. Another may be somebody's copy of the store.
fn own_len(file: &File) -> Option<u64> {
    let found = file.metadata().ok()?;
    (found.is_file() && found.nlink() == 1).then_some(found.len())
}

impl Spares {
    /// One that never keeps a file.
    pub fn none() -> Self {
        Self { is_off: true, ..Self::default() }
    }

    /// Has a file `put_aside` if it is worth keeping, and returns whether that was done.
    pub fn keep(
        &self,
        path: &Path,
        put_aside: impl FnOnce() -> io::Result<NamedTempFile<()>>,
    ) -> bool {
        // The folder is not trusted, so a name in it must never lead a write to another file.
        let flags = OFlags::RDWR | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let Ok(file) = rustix::fs::open(path, flags, Mode::empty()).map(File::from) else {
            return false;
        };
        let Some(len) = own_len(&file).filter(|&len| len >= LEAST_BYTES && !self.is_off) else {
            return false;
        };
        let Ok(spare) = put_aside() else { return false };
        let mut spares = self.files.lock();
        spares.push_back((len, NamedTempFile::from_parts(file, spare.into_temp_path())));
        let oldest = (spares.len() > MOST).then(|| spares.pop_front());
        // Deleting a large file is slow.
        drop(spares);
        drop(oldest);
        true
    }

    /// A file of exactly this length, open for writing.
    pub fn take(&self, len: u64) -> Option<NamedTempFile> {
        let mut spares = self.files.lock();
        let at = spares.iter().position(|(own, _)| *own == len)?;
        let (_, spare) = spares.remove(at)?;
        drop(spares);
        (own_len(spare.as_file()) == Some(len)).then_some(spare)
    }

    pub fn clear(&self) {
        self.files.lock().clear();
    }
}
