//! What a server takes of the disk, at the most.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use crate::measure::while_repeating;

/// The time between two samples of a folder's size.
const INTERVAL: Duration = Duration::from_millis(100);

/// Runs `work`, and also returns the largest sample of a store's bytes meanwhile.
pub fn with_peak_size<T>(store: &Path, work: impl FnOnce() -> Result<T>) -> Result<(T, u64)> {
    let sample = || {
        // A file that is deleted meanwhile counts as none.
        let size = files(store).filter_map(|file| file.metadata().ok()).map(|it| it.len()).sum();
        std::thread::sleep(INTERVAL);
        Ok(size)
    };
    let (worked, sizes) = while_repeating("the sampler", [sample], work)?;
    Ok((worked?, sizes.into_iter().fold(0, u64::max)))
}

/// The files of a directory store, which are all one folder down.
pub fn files(store: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    entries(store).flat_map(move |folder| entries(&folder.path())).map(|file| file.path())
}
