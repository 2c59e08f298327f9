//! Records as an export gives them, and a bulk load takes them.

use bytes::Bytes;

use crate::collections::Part;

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
}

impl Portable {
    /// The key that it belongs to.
    pub fn key(&self) -> &Bytes {
        let (Self::Record(Record { key, .. }) | Self::Part(Part { key, .. })) = self;
        key
    }

    /// When that key expires, in Unix milliseconds.
    pub fn expiry(&self) -> Option<u64> {
        let (Self::Record(Record { expiry, .. }) | Self::Part(Part { expiry, .. })) = self;
        *expiry
    }

    /// Whether it is the first with its key: a string, or a collection's first part.
    pub fn starts_key(&self) -> bool {
        !matches!(self, Self::Part(part) if part.number > 1)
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
