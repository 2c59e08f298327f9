//! What a stream is made of.

use bytes::Bytes;

/// The longest name of a consumer group, or of a consumer.
pub const MAX_GROUP_NAME_BYTES: usize = 1024;

/// The id of an entry. Entries are in the order of their ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId {
    /// Usually the Unix millisecond in which the entry was added.
    pub ms: u64,
    /// Its number within that millisecond.
    pub sequence: u64,
}

impl StreamId {
    /// The least, which no entry has.
    pub const MIN: Self = Self { ms: 0, sequence: 0 };
    /// The greatest.
    pub const MAX: Self = Self { ms: u64::MAX, sequence: u64::MAX };

    /// The least id above this one.
    pub fn next(self) -> Option<Self> {
        self.number().checked_add(1).map(Self::from_number)
    }

    /// The greatest id below this one.
    pub fn previous(self) -> Option<Self> {
        self.number().checked_sub(1).map(Self::from_number)
    }

    /// Both parts as one number, in the same order.
    pub fn number(self) -> u128 {
        u128::from(self.ms) << 64 | u128::from(self.sequence)
    }

    /// The reverse of [`StreamId::number`].
    pub fn from_number(number: u128) -> Self {
        Self { ms: (number >> 64) as u64, sequence: number as u64 }
    }
}

impl std::fmt::Display for StreamId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{}", self.ms, self.sequence)
    }
}

/// What a stream remembers of entries that it may no longer have.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct StreamState {
    /// A new entry's id must be greater.
    pub last_id: StreamId,
    /// The greatest that was deleted by its id, and not by trimming.
    pub max_deleted_id: StreamId,
    /// How many entries it has ever had.
    pub entries_added: u64,
}

/// A consumer group.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Group {
    /// Its name.
    pub name: Bytes,
    /// The last entry that it has delivered.
    pub last_id: StreamId,
    /// How many of the entries that were ever added are up to that one, if that is known.
    pub entries_read: Option<u64>,
}

/// A reader in a group.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Consumer {
    /// Its name.
    pub name: Bytes,
    /// When it last read or claimed, in Unix milliseconds.
    pub seen: u64,
}

/// An entry that a group has delivered, and that has not been acknowledged.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PendingEntry {
    /// The entry, which may have been deleted since.
    pub id: StreamId,
    /// Who has it.
    pub consumer: Bytes,
    /// When it was last delivered, in Unix milliseconds.
    pub delivered: u64,
    /// How often it has been.
    pub deliveries: u64,
}

/// One piece of a stream. An export gives the entries, then each group before its consumers and
/// pending entries, and then the state. A load takes them in any order.
#[derive(Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StreamItem {
    /// An entry, with its fields and their values in turn.
    Entry(StreamId, Vec<Bytes>),
    /// A group.
    Group(Group),
    /// A consumer of the group that has this name.
    Consumer(Bytes, Consumer),
    /// A pending entry of the group that has this name.
    Pending(Bytes, PendingEntry),
    /// The state.
    State(StreamState),
}
