//! Records as an export gives them, and a bulk load takes them.

use bytes::Bytes;

use crate::collections::{Contents, Part};

static NO_KEY: Bytes = Bytes::new();

/// A key with its string.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Record {
    /// The key.
    pub key: Bytes,
    /// The value.
    pub value: Bytes,
    /// When the record expires, in Unix milliseconds.
    pub expiry: Option<u64>,
}

/// What an export gives, and a load takes.
#[derive(Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Portable {
    /// A string.
    Record(Record),
    /// Some of a collection. Its parts come one after another.
    Part(Part),
    /// The strings and collections that follow are of this database. Until the first, they are of 0.
    Database(u8),
    /// A library of Lua functions, which belongs to no database.
    Library {
        /// The name that its first line gives.
        name: Bytes,
        /// All of its code.
        code: Bytes,
    },
}

/// All that one key holds.
#[derive(Clone, PartialEq, Eq)]
pub enum Whole {
    /// A string.
    String(Bytes),
    /// Every element of a collection.
    Collection(Contents),
}

impl Portable {
    /// The key that it belongs to. That of a database or a library is empty.
    pub fn key(&self) -> &Bytes {
        match self {
            Self::Record(Record { key, .. }) | Self::Part(Part { key, .. }) => key,
            Self::Database(_) | Self::Library { .. } => &NO_KEY,
        }
    }

    /// When that key expires, in Unix milliseconds.
    pub fn expiry(&self) -> Option<u64> {
        match self {
            Self::Record(Record { expiry, .. }) | Self::Part(Part { expiry, .. }) => *expiry,
            Self::Database(_) | Self::Library { .. } => None,
        }
    }

    /// Whether it is the first with its key: a string, or a collection's first part.
    pub fn starts_key(&self) -> bool {
        matches!(self, Self::Record(_) | Self::Part(Part { number: ..=1, .. }))
    }
}

impl From<Record> for Portable {
    fn from(record: Record) -> Self {
        Self::Record(record)
    }
}

impl From<Part> for Portable {
    fn from(part: Part) -> Self {
        Self::Part(part)
    }
}
