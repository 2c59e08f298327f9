//! A transactional key-value store that hides from its storage which records are used.
//!
//! A [`Vault`] names a store and the trusted folder with its key. Opening it gives a [`Db`], which
//! any number of threads may share. Every result is durable when it is returned.
//!
//! ```
//! use tacit_db::{Home, Location, Settings, Vault};
//!
//! # fn main() -> tacit_db::Result<()> {
//! # let folder = tempfile::tempdir().unwrap();
//! # let folder = folder.path();
//! let store = Location::Directory(folder.join("vault"));
//! let vault = Vault::new(store, Home::at(folder.join("keys")))?;
//! vault.create_if_new(&Settings::default())?;
//! let db = vault.open()?;
//!
//! db.set(b"chart:17", "no known allergies")?;
//! let moved = db.transact(|txn| txn.rename(b"chart:17", b"archive:17"))?;
//! assert!(moved);
//! assert_eq!(db.get(b"archive:17")?.unwrap(), "no known allergies");
//! db.close()
//! # }
//! ```
//!
//! Every release keeps what these pages show working. Hidden items, and the workspace's other crates,
//! serve the `tacit` program alone and may change. [`Bytes`] is that of `bytes` 1, and secrets come as
//! the `Zeroizing` of `zeroize` 1. Make [`Settings`], [`Batches`] and [`Rebuild`] with
//! `..Default::default()`, since they may gain fields.

// `records`, `mvtso`, `prefetch`, `engine` and `pace` are state machines that do no I/O. `io` owns a
// writer's threads, its clock and its store, and `offline` works on a whole store at once.

#[doc(hidden)]
pub mod bench;
mod collections;
mod db;
mod engine;
mod error;
mod forecast;
mod info;
mod io;
mod keys;
mod layout;
mod load;
mod mvtso;
mod offline;
mod open;
mod orders;
mod pace;
mod prefetch;
mod records;
mod session;
mod settings;
#[cfg(test)]
mod tests;
mod timed;
mod trace;
mod transaction;
mod vault;

pub use bytes::Bytes;
pub use tacit_log::{
    Ask, BackupId, Error as LogError, Fingerprint, History, Home, Passphrase, Purpose, RecoveryKey,
};
pub use tacit_store::{Error as StoreError, Location, Traffic};

pub use collections::{
    Between, Contents, End, Hash, List, Members, Part, Score, Scored, SortedSet,
};
pub use db::Db;
pub use engine::Stats;
pub use error::{Error, Result};
pub use info::Info;
pub use load::{Load, Portable, Record};
pub use offline::{Backup, Rebuild, Snapshot, Step, Watcher};
pub use orders::{Progress, Stores};
pub use pace::{Batches, Pace};
pub use prefetch::{Prefetch, PrefetchStats};
pub use records::{Kind, Meta, Order, Txn, gather};
pub use settings::Settings;
pub use transaction::Transaction;
pub use vault::Vault;

#[doc(hidden)]
pub use {
    collections::{Aggregate, Combination, Draw},
    engine::{Pipeline, Role},
    forecast::{Forecast, Workload},
    io::{Worker, Workers},
    offline::{Image, Loss, Lost, Salvage},
    records::{FileKeys, Watch},
    session::Session,
    tacit_audit::{Rung, Schedule, Usage},
    timed::Timer,
};

/// The longest key.
pub const MAX_KEY_BYTES: usize = 4096;
/// The longest field of a hash, or member of a set or a sorted set.
pub const MAX_MEMBER_BYTES: usize = 4000;
/// The longest value.
pub const MAX_VALUE_BYTES: usize = 64 << 20;
/// The most bytes of values that one transaction may read and write.
pub const MAX_TRANSACTION_BYTES: usize = 512 << 20;

/// A map that iterates in the same order on every run, for keys that no client chooses.
type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;
/// A set of the same kind.
type Set<K> = std::collections::HashSet<K, foldhash::fast::FixedState>;
