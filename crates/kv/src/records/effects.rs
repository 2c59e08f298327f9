//! What one run of a transaction's code leaves behind.

use std::cell::Cell;
use std::collections::BTreeSet;

use bytes::Bytes;
use indexmap::IndexMap;

use super::entry::{Entry, Extent, Inline, Meta};
use super::key::{Key, Order, Span, collection_of};
use super::{Databases, Keyspaces, Space, Watch};
use crate::{Error, Set};

/// What a transaction gives a key.
#[derive(Clone, PartialEq)]
pub enum Write {
    Delete,
    Value {
        value: Bytes,
        expiry: Option<u64>,
    },
    Inline {
        inline: Inline,
        expiry: Option<u64>,
    },
    /// The stored value of the key with touch number `from`, which stays where it is.
    Stored {
        from: usize,
        entry: Entry,
    },
}

impl Write {
    /// What the key holds afterwards.
    pub fn meta(&self) -> Option<Meta> {
        match self {
            Self::Delete => None,
            Self::Value { value, expiry } => Some(Meta::new(value.len(), None, *expiry)),
            Self::Inline { inline, expiry } => Some(Meta::new(0, Some(*inline), *expiry)),
            Self::Stored { entry, .. } => Some(entry.meta()),
        }
    }

    /// A copy that does not keep alive the buffer that the value arrived in.
    pub fn detached(&self) -> Self {
        match *self {
            Self::Value { ref value, expiry } => {
                Self::Value { value: Bytes::copy_from_slice(value), expiry }
            }
            _ => self.clone(),
        }
    }

    /// The key's new entry. `place` finds room for a new value.
    pub fn entry<'a, E>(
        &'a self,
        place: impl FnOnce(&'a [u8]) -> Result<Extent, E>,
    ) -> Result<Option<Entry>, E> {
        Ok(match *self {
            Self::Delete => None,
            Self::Value { ref value, expiry } => Some(Entry::stored(place(value)?, expiry)),
            Self::Inline { inline, expiry } => {
                Some(Entry { extent: Extent::EMPTY, inline: Some(inline), expiry })
            }
            Self::Stored { entry, .. } => Some(entry),
        })
    }
}

/// What a transaction did with one key.
#[derive(Default)]
pub struct Touch {
    /// The directory's entry.
    pub old: Option<Entry>,
    /// Whether the client named the key, which is not so for an element or a key that a scan found.
    pub named: bool,
    /// Whether the transaction depends on what the key held before it.
    pub looked: bool,
    /// Whether the stored value was asked for, and the value if it was to be had.
    pub read: bool,
    pub value: Option<Bytes>,
    /// Whether that is only a copy from the recent values, so that it must still be fetched.
    pub is_recent: bool,
    /// Whether a write was asked for, even if it found nothing to change.
    pub may_write: bool,
    /// The length that the transaction said it may write.
    pub expected: Option<usize>,
    pub write: Option<Write>,
    /// Whether it changed an element of the key's collection.
    pub altered: bool,
}

impl Touch {
    /// The place of the value that it read, if that is in the cache.
    pub fn prefetched(&self, space: &Space) -> Option<Extent> {
        let extent = self.old.filter(|_| self.read)?.extent;
        space.cache.get(extent).map(|_| extent)
    }

    pub fn is_writer(&self) -> bool {
        self.may_write || self.altered || self.write.is_some()
    }
}

/// The accesses that a run has said it costs, whatever it finds.
#[derive(Clone, Copy, Default)]
pub struct Charges {
    /// For the keys that it names.
    pub keys: usize,
    /// For writing those of them that it reads too.
    pub updates: usize,
    /// For the elements of collections, and the records in ranges.
    pub unnamed_reads: usize,
    pub unnamed_writes: usize,
    /// For the blocks of long values, after the first.
    pub long_reads: usize,
    pub long_writes: usize,
}

/// What one run of a transaction's code did.
#[derive(Default)]
pub struct Effects {
    pub touches: IndexMap<Key, Touch, foldhash::fast::RandomState>,
    /// The spans whose keys it depends on, present or not.
    pub spans: Vec<Span>,
    /// Whether its result must wait until every earlier write is durable, whatever it has read.
    pub waits_for_log: bool,
    /// The database that it has chosen, and the order of all if that is not the directory's.
    pub(super) database: u8,
    pub(crate) databases: Option<Databases>,
    pub(super) has_swapped: bool,
    /// The keyspaces whose keys it deletes, but for those that it writes.
    pub(super) cleared: Keyspaces,
    /// The spans of the keys of files that it deletes.
    pub cuts: Vec<Span>,
    pub watches: Vec<(Key, Watch)>,
    /// The collections that it made, and those that no key names after it.
    pub created: Vec<u64>,
    pub dropped: Vec<u64>,
    /// How many elements it took from the ends of collections.
    pub popped: Vec<((u64, Order), usize)>,
    pub charges: Charges,
    pub(super) uses_recent: bool,
    /// Whether it asked for a value, found or not.
    pub reads: bool,
    /// Whether something that it needed was not fetched.
    pub stalled: bool,
    /// The error of a call that returns no `Result`, which went on with a stand-in for a value.
    pub failure: Option<Error>,
    /// Whether it needed an old version that is gone.
    pub outdated: bool,
    /// The bytes of values that it reads and writes.
    pub bytes: usize,
    /// The keys of the first touches, in order. A walk brings it up to date.
    pub(super) sorted: BTreeSet<Key>,
    /// How many touches and versions its walks and counts have gone over.
    pub(super) revisits: Cell<usize>,
    /// The last few spans where a walk began with nothing but deleted keys.
    pub(super) gaps: Vec<Span>,
}

impl Effects {
    /// Empties it for another run, and keeps a little of its memory.
    pub fn reset(&mut self) {
        let mut touches = std::mem::take(&mut self.touches);
        touches.clear();
        if touches.capacity() > 512 {
            touches.shrink_to(0);
        }
        *self = Self { touches, ..Self::default() };
    }

    /// Forgets the writes.
    pub fn abort(&mut self) {
        (self.cleared, self.has_swapped) = Default::default();
        self.cuts.clear();
        self.watches.clear();
        self.popped.clear();
        self.created.clear();
        self.touches.values_mut().for_each(|touch| (touch.write, touch.altered) = (None, false));
    }

    /// Leaves only what a step of an interactive transaction needs of its own epoch.
    pub fn keep_reads(&mut self) {
        self.touches.retain(|_, touch| {
            (touch.write, touch.expected) = (None, None);
            touch.looked
        });
        self.charges = Charges { updates: 0, unnamed_writes: 0, long_writes: 0, ..self.charges };
    }

    /// Works out which collections the writes drop, and writes nothing into those.
    pub fn find_dropped(&mut self) {
        let replaced = self.writes().filter_map(|(_, touch, _)| touch.old?.collection());
        let mut dropped: Vec<u64> = replaced.chain(self.created.iter().copied()).collect();
        if dropped.is_empty() {
            return;
        }
        let kept = self.writes().filter_map(|(.., write)| match write {
            Write::Inline { inline, .. } => inline.collection(),
            _ => None,
        });
        let kept: Set<u64> = kept.collect();
        dropped.retain(|id| !kept.contains(id));
        dropped.sort_unstable();
        for (key, touch) in self.touches.iter_mut().filter(|(_, touch)| touch.write.is_some()) {
            if collection_of(key).is_some_and(|id| dropped.binary_search(&id).is_ok()) {
                touch.write = touch.old.map(|_| Write::Delete);
            }
        }
        self.dropped = dropped;
    }

    pub fn writes(&self) -> impl Iterator<Item = (&Key, &Touch, &Write)> + Clone {
        self.touches.iter().filter_map(|(key, touch)| Some((key, touch, touch.write.as_ref()?)))
    }

    /// The stored values that keep their places, under whatever key.
    pub fn kept(&self) -> Set<Extent> {
        let kept = self.writes().filter_map(|(.., write)| match write {
            Write::Stored { entry, .. } => Some(entry.extent),
            _ => None,
        });
        kept.collect()
    }

    /// Whether it writes, or might with other values.
    pub fn may_write(&self) -> bool {
        self.changes_databases()
            || !self.cuts.is_empty()
            || self.touches.values().any(Touch::is_writer)
    }

    /// Whether it empties or swaps databases, and so may change any key.
    pub fn changes_databases(&self) -> bool {
        self.has_swapped || !self.cleared.is_empty()
    }

    /// Whether a key's entry in the directory is gone by a clear.
    pub(super) fn hides(&self, key: &[u8]) -> bool {
        self.cleared.hold(key)
    }

    /// The keys whose earlier state it depends on.
    pub fn looked_at(&self) -> impl Iterator<Item = &Key> {
        self.touches.iter().filter(|(_, touch)| touch.looked).map(|(key, _)| key)
    }
}
