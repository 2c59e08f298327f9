//! What a server takes of the disk, at the most.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, anyhow};

/// The time between two samples of a folder's size.
const INTERVAL: Duration = Duration::from_millis(100);

/// Samples the size of a folder in the background.
pub struct PeakSize {
    running: Sender<()>,
    sampler: JoinHandle<u64>,
}

impl PeakSize {
    pub fn watch(folder: PathBuf) -> Self {
        let (running, stopped) = mpsc::channel();
        let sampler = thread::spawn(move || {
            let mut peak = 0;
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(size(&folder));
            }
            peak
        });
        Self { running, sampler }
    }

    /// The largest sample, in bytes.
    pub fn finish(self) -> Result<u64> {
        drop(self.running);
        self.sampler.join().map_err(|_| anyhow!("the sampler failed"))
    }
}

/// The files of a directory store, which are all one folder down.
pub fn files(store: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    entries(store).flat_map(move |folder| entries(&folder.path())).map(|file| file.path())
}

/// A file that is deleted meanwhile counts as none.
fn size(store: &Path) -> u64 {
    files(store).filter_map(|file| file.metadata().ok()).map(|found| found.len()).sum()
}
