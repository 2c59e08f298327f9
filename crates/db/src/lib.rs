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

// `executor`, `prefetch` and `engine` are state machines that own no thread and no clock. `runtime` runs
// them. The other modules are the API.

mod admin;
#[doc(hidden)]
pub mod bench;
mod copy_choice;
mod db;
mod engine;
mod executor;
mod forecast;
mod info;
mod load;
mod offload;
mod open;
mod pace;
mod pace_choice;
mod prefetch;
mod reconfig;
mod runtime;
mod session;
mod spending;
mod stats;
#[cfg(test)]
mod tests;
mod transaction;
mod vault;

pub use bytes::Bytes;
pub use tacit_admin::{Backup, BackupId, Rebuild, Step, Watcher};
pub use tacit_copy::CopyStats;
pub use tacit_epoch::Settings;
pub use tacit_home::{Ask, Fingerprint, History, Home, Passphrase, Purpose, RecoveryKey};
pub use tacit_kv::collections::{
    Between, Consumer, Contents, End, Group, Hash, List, MAX_GROUP_NAME_BYTES, Members, Part,
    PendingEntry, Score, Scored, SortedSet, StreamId, StreamItem, StreamState,
};
pub use tacit_kv::{
    DATABASES, Error, Kind, MAX_KEY_BYTES, MAX_MEMBER_BYTES, MAX_TRANSACTION_BYTES,
    MAX_VALUE_BYTES, Meta, Order, Portable, Record, Result, Txn, gather,
};
pub use tacit_log::Error as LogError;
pub use tacit_store::{Error as StoreError, Location, Retention, Traffic};

pub use admin::Snapshot;
pub use db::Db;
pub use info::Info;
pub use load::Load;
pub use pace::{Batches, Pace};
pub use prefetch::{Prefetch, PrefetchStats};
pub use reconfig::{Progress, Stores};
pub use stats::Stats;
pub use transaction::Transaction;
pub use vault::Vault;

#[doc(hidden)]
pub use {
    executor::{ExpiryListener, Pipeline, Role},
    forecast::{Forecast, Workload},
    offload::{Worker, Workers},
    open::TIME_LIMIT,
    session::{Session, Timer},
    tacit_admin::Needs,
    tacit_admin::{FileIndex, Image, Loss, Lost, Repair, Salvage, rollback_warning},
    tacit_audit::Usage,
    tacit_epoch::{ALLOWANCE, Fill, Ladder, Rung, Schedule, Stages},
    tacit_home::Spending,
    tacit_kv::Whole,
    tacit_kv::collections::{Aggregate, Combination, Draw, Stream, scan_position},
    tacit_kv::load::FileWrite,
    tacit_kv::records::{FileKeys, FileMeta, Watch},
    tacit_store::Billed,
};

use tacit_kv::{Map, Set};
