//! RDB, which is Redis's format for snapshots and for the payloads of DUMP and RESTORE.
//!
//! It reads what Redis 6 to 8 and Valkey write, and writes what Redis 7.0 reads. No input makes it
//! panic, and it allocates only in proportion to the bytes that it has read.

mod checksum;
mod error;
mod format;
mod payload;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub use error::Error;
pub use payload::{dump, dump_libraries, restore, restore_in_parts, restore_libraries};
pub use read::{Entry, Reader, is_snapshot};
pub use write::Writer;

type Result<T> = std::result::Result<T, Error>;
