//! What the directory knows of a key.

use tacit_oram::BlockId;

/// What a key holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Bytes.
    String,
    /// Fields with values.
    Hash,
    /// Values in a row.
    List,
    /// Distinct members.
    Set,
    /// Distinct members with scores.
    SortedSet,
    /// Entries by id, and the groups that read them.
    Stream,
}

/// Where a value is. Its length decides whether that is nowhere, a shared block or a chain.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Extent {
    pub len: u32,
    /// The shared block, or the first of the chain.
    pub block: BlockId,
    /// Which of a shared block's records.
    pub tag: u8,
    /// The length of a value that is lost, or 0. Such an extent is otherwise empty.
    pub lost_len: u32,
}

impl Extent {
    pub const EMPTY: Self = Self::new(0, BlockId(0), 0);

    pub const fn new(len: u32, block: BlockId, tag: u8) -> Self {
        Self { len, block, tag, lost_len: 0 }
    }

    /// What stands for this value once it is lost.
    pub fn lost(self) -> Self {
        Self { lost_len: self.value_len(), ..Self::EMPTY }
    }

    pub fn is_lost(self) -> bool {
        self.lost_len > 0
    }

    /// The value's length, even if it is lost.
    fn value_len(self) -> u32 {
        self.len.max(self.lost_len)
    }
}

/// What an entry holds in place of a value: a collection's id, or as a `String` an element's number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Inline {
    pub kind: Kind,
    pub word: u64,
}

impl Inline {
    pub fn collection(self) -> Option<u64> {
        (self.kind != Kind::String).then_some(self.word)
    }
}

/// The directory's entry for a key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    /// Empty if it has something inline.
    pub extent: Extent,
    pub inline: Option<Inline>,
    /// In Unix milliseconds.
    pub expiry: Option<u64>,
}

impl Entry {
    pub fn stored(extent: Extent, expiry: Option<u64>) -> Self {
        Self { extent, inline: None, expiry }
    }

    pub fn number(word: u64) -> Self {
        let inline = Some(Inline { kind: Kind::String, word });
        Self { extent: Extent::EMPTY, inline, expiry: None }
    }

    /// The same key with its value lost.
    pub fn lost(self) -> Self {
        Self { extent: self.extent.lost(), ..self }
    }

    pub fn collection(&self) -> Option<u64> {
        self.inline?.collection()
    }

    pub fn meta(&self) -> Meta {
        Meta::new(self.extent.value_len() as usize, self.inline, self.expiry)
    }
}

/// What the directory knows of a record, without reading it.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Meta {
    /// What it holds.
    pub kind: Kind,
    /// A string's length. Zero for a collection.
    pub len: usize,
    /// When the record expires, in Unix milliseconds.
    pub expiry: Option<u64>,
    /// An element's number, or a collection's id.
    pub(crate) word: u64,
}

impl Meta {
    pub(super) fn new(len: usize, inline: Option<Inline>, expiry: Option<u64>) -> Self {
        let Inline { kind, word } = inline.unwrap_or(Inline { kind: Kind::String, word: 0 });
        Self { kind, len, expiry, word }
    }

    pub(super) fn is_alive(&self, now: u64) -> bool {
        self.expiry.is_none_or(|expiry| expiry > now)
    }
}
