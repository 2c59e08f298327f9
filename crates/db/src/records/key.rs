//! Keys, and what the directory knows of each.

use std::borrow::Borrow;
use std::ops::Deref;

use smallvec::SmallVec;
use tacit_oram::BlockId;

/// A key costs one access for each started run of this many bytes.
pub const KEY_UNIT: usize = 64;

/// A record's key. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(SmallVec<[u8; 24]>);

impl Key {
    pub fn new(bytes: &[u8]) -> Self {
        Self(SmallVec::from_slice(bytes))
    }
}

impl Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for Key {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

/// The accesses that naming a key costs.
pub fn key_cost(key: &[u8]) -> usize {
    key.len().div_ceil(KEY_UNIT).max(1)
}

/// Where a value is. Its length decides whether that is nowhere, a shared block or a chain.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Extent {
    pub len: u32,
    /// The shared block, or the first of the chain.
    pub block: BlockId,
    /// Which of a shared block's records.
    pub tag: u8,
}

impl Extent {
    pub const EMPTY: Self = Self { len: 0, block: BlockId(0), tag: 0 };
}

/// The directory's entry for a key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    pub extent: Extent,
    /// In Unix milliseconds.
    pub expiry: Option<u64>,
}

impl Entry {
    pub fn is_alive(&self, now: u64) -> bool {
        self.expiry.is_none_or(|expiry| expiry > now)
    }
}
