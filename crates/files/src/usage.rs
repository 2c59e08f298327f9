//! How full a file system is.

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_db::Db;

/// About what a small file takes of the directory's budget: an entry, an inode and a page.
pub const FILE_DIRECTORY_BYTES: u64 = 128;
/// What a page takes of it, at most.
pub const PAGE_DIRECTORY_BYTES: u64 = 48;
/// Once less than this share of the capacity is free, nothing is buffered.
const NEARLY_FULL: u64 = 32;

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

impl Usage {
    /// With so many pages that are buffered counted in. This costs no access.
    pub(crate) fn of(db: &Db, page_size: u64, buffered: usize) -> Self {
        let (info, stats) = (db.info(), db.stats());
        let bytes = info.grows_to.unwrap_or(0).min(stats.capacity_limit).max(stats.capacity);
        let directory = stats.directory_budget.saturating_mul(bytes / stats.capacity.max(1));
        let free_directory = directory.saturating_sub(stats.directory_bytes);
        let free_pages = free_directory / PAGE_DIRECTORY_BYTES;
        let free_bytes = bytes.saturating_sub(stats.used_bytes);
        Self {
            bytes,
            free_bytes: free_bytes
                .min(free_pages.saturating_mul(page_size))
                .saturating_sub(buffered as u64 * page_size),
            files: directory / FILE_DIRECTORY_BYTES,
            free_files: free_directory / FILE_DIRECTORY_BYTES,
        }
    }

    /// Whether there would be little room left after so many more bytes.
    pub(crate) fn is_nearly_full(&self, with_bytes: u64) -> bool {
        self.free_bytes < (self.bytes / NEARLY_FULL).saturating_add(with_bytes)
    }
}
