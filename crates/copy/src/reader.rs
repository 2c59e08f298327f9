//! Reading blocks from a whole copy, with no access. Nothing here can reach the store.

use std::sync::Arc;

use parking_lot::Mutex;
use tacit_epoch::Driver;
use tacit_oram::{BlockId, Lookahead, UnloggedRead};

use crate::LocalCopy;
use crate::copy::is_damage;

/// Gives blocks as of the driver's last commit. Its caller sees neither labels nor the stash.
pub struct Reader {
    copy: Arc<LocalCopy>,
    driver: Arc<Mutex<Driver>>,
    lookahead: Lookahead,
}

impl Reader {
    /// One for the driver that writes through this copy.
    pub fn new(copy: Arc<LocalCopy>, driver: Arc<Mutex<Driver>>) -> Self {
        let lookahead = driver.lock().storage().forest.lookahead();
        Self { copy, driver, lookahead }
    }

    /// Whether every bucket is local.
    pub fn is_whole(&self) -> bool {
        let plainly = self.copy.holdings.lock().is_plainly_whole();
        plainly.unwrap_or_else(|| {
            let driver = self.driver.lock();
            self.copy.holdings.lock().is_whole(&driver.storage().forest)
        })
    }

    /// The blocks' contents, if the copy is whole.
    ///
    /// A file that is missing or damaged has the whole copy fetched again. If only that file were, the store
    /// would learn which bucket a read had needed.
    pub fn read(&self, blocks: &[BlockId]) -> Option<Vec<Vec<u8>>> {
        // The driver must not be kept waiting while a page of the position map is read.
        self.lookahead.with_ready(blocks, || self.read_ready(blocks))
    }

    fn read_ready(&self, blocks: &[BlockId]) -> Option<Vec<Vec<u8>>> {
        let mut failed_at = None;
        loop {
            let driver = self.driver.lock();
            let (forest, mut holdings) = (&driver.storage().forest, self.copy.holdings.lock());
            let folder = holdings.folder.clone().filter(|_| holdings.is_whole(forest))?;
            // Otherwise an eviction may have retired the file in the middle of the read.
            if failed_at.replace(forest.evictions()) == Some(forest.evictions()) {
                holdings.distrust_all();
                drop(holdings);
                self.copy
                    .leave_folder("its files are damaged or deleted, and will be fetched again");
                return None;
            }
            drop(holdings);
            let reads: Vec<_> =
                blocks.iter().map(|&block| forest.locate(block)).collect::<Option<_>>()?;
            drop(driver);
            let ranges: Vec<_> = reads.iter().filter_map(UnloggedRead::range).collect();
            let mut bytes = match folder.files.read_ranges(&ranges) {
                Ok(bytes) => bytes,
                Err(error) if is_damage(&error) => continue,
                Err(error) => {
                    self.copy.leave_folder(error);
                    return None;
                }
            };
            let mut bytes = &mut bytes[..];
            if let contents @ Some(_) =
                reads.into_iter().map(|read| read.open(&mut bytes)).collect()
            {
                return contents;
            }
        }
    }
}
