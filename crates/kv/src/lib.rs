//! Keys and values on top of blocks: the index, the heap, transactions and collections. No I/O.
//!
//! `tacit-db` exports the types that programs use. The rest serves its executor and `tacit-admin`.

pub mod collections;
mod error;
pub mod load;
#[expect(missing_docs, reason = "only this workspace uses it")]
pub mod mvtso;
mod portable;
#[expect(missing_docs, reason = "only this workspace uses it, apart from `Txn` and its types")]
pub mod records;

pub use error::{Error, Result};
pub use portable::{Portable, Record, Whole};
pub use records::{Kind, Meta, Order, Txn, gather};

/// How many numbered databases a store has.
pub const DATABASES: u8 = 16;
/// The longest key.
pub const MAX_KEY_BYTES: usize = 4096;
/// The longest field of a hash, or member of a set or a sorted set.
pub const MAX_MEMBER_BYTES: usize = MAX_VALUE_BYTES;
/// The longest value.
pub const MAX_VALUE_BYTES: usize = 64 << 20;
/// The most bytes of values that one transaction may read and write.
pub const MAX_TRANSACTION_BYTES: usize = 512 << 20;

/// A map that iterates in the same order on every run, for keys that no client chooses.
pub type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;
/// A set of the same kind.
pub type Set<K> = std::collections::HashSet<K, foldhash::fast::FixedState>;
