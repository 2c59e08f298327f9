//! A [`FileSystem`] and a [`Volume`], made of a database's transactions.
//!
//! Both keep their bytes in pages of one size, and a page that was never written takes no room.
//! Calls from many tasks share epochs. `docs/reference/format.md` has the keys and their values.
//!
//! ```
//! use tacit_db::{Home, Location, Settings, Vault};
//! use tacit_files::Volume;
//!
//! # #[tokio::main]
//! # async fn main() -> tacit_files::Result<()> {
//! # let folder = tempfile::tempdir().unwrap();
//! # let folder = folder.path();
//! let vault = Vault::new(Location::Directory(folder.join("vault")), Home::at(folder.join("keys")))?;
//! vault.create_if_new(&Settings::default())?;
//! let volume = Volume::open(vault.open()?, Some(1 << 20)).await?;
//! volume.write(3, "tacit".into()).await?;
//! assert_eq!(volume.read(2, 7).await?, b"\0tacit\0");
//! # Ok(())
//! # }
//! ```

mod acl;
mod engine;
mod error;
mod executor;
mod fs;
mod inode;
mod keys;
mod lost;
mod pages;
mod patch;
mod portable;
mod salvage;
mod sites;
mod snapshots;
mod step;
mod stored;
#[cfg(test)]
mod tests;
mod tree;
mod usage;
mod volume;
mod writeback;

pub use acl::ACCESS_ACL;
pub use error::{Error, Result};
pub use fs::{Entry, FileSystem, Handle, Listed, NewFile, Rename, SetXattr};
pub use inode::{Changes, Inode, Kind, Time};
pub use portable::{Contents, Description, Destination, Folder, Importer, Item, Totals, Upload};
pub use portable::{export, has_snapshots};
pub use rustix::io::Errno;
pub use salvage::{DamagedFile, make_up_inodes, repair};
pub use sites::{Freshness, Host, Lock, LockMode, LockOwner, Locks};
pub use snapshots::Snapshot;
pub use snapshots::view::is_in_snapshot;
pub use tree::{Opened, Tree};
pub use usage::Usage;
pub use volume::Volume;
pub use writeback::WriteBack;

/// The number of the top directory.
pub const ROOT: u64 = 1;
/// The longest name of a file.
pub const MAX_NAME_BYTES: usize = 255;
/// The largest file or volume.
pub const MAX_SIZE: u64 = i64::MAX as u64;
