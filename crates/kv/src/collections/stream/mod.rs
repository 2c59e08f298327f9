//! Streams: here their entries, and in `groups` those who read them.

mod encoder;
mod groups;
mod items;
mod names;

use std::ops::Bound::{Excluded, Included};
use std::ops::RangeInclusive;

use bytes::Bytes;

pub(super) use encoder::StreamEncoder;
pub use items::{
    Consumer, Group, MAX_GROUP_NAME_BYTES, PendingEntry, StreamId, StreamItem, StreamState,
};
pub(super) use names::decode;
use names::{ENTRY, Numbered, STATE};

use crate::records::Elements;
use crate::{Kind, Order, Result, Txn, gather};

/// The stream at one key, which need not exist. Once it does, it stays even with no entry.
///
/// It costs an access for each entry that is read and each element that is written, and either number is
/// rounded up to a power of two.
pub struct Stream<'t, 'a> {
    elements: Elements<'t, 'a>,
    /// The accesses that its writes need, and those that have been charged for them.
    needed: usize,
    charged: usize,
}

impl<'a> Txn<'a> {
    /// Opens the stream at `key`. Fails with [`WrongType`](crate::Error::WrongType) for another kind.
    #[doc(hidden)]
    pub fn stream(&mut self, key: &[u8]) -> Result<Stream<'_, 'a>> {
        Ok(Stream { elements: self.elements(key, Kind::Stream)?, needed: 0, charged: 0 })
    }
}

impl Stream<'_, '_> {
    /// Whether the key holds a stream.
    pub fn exists(&self) -> bool {
        self.elements.exists()
    }

    /// Makes the stream, if there is none.
    pub fn create(&mut self) {
        if !self.exists() {
            self.put(names::state(StreamId::MIN, StreamId::MIN, 0));
        }
    }

    /// Pays for at least this many writes, whether they happen or not.
    pub fn may_write(&mut self, accesses: usize) {
        let due = accesses.next_power_of_two().max(self.charged);
        self.elements.charge_writes(due - std::mem::replace(&mut self.charged, due));
    }

    /// The number of entries.
    pub fn count(&mut self) -> usize {
        self.count_under(ENTRY)
    }

    /// Up to `limit` ids of entries.
    pub fn ids(
        &mut self,
        within: RangeInclusive<StreamId>,
        order: Order,
        limit: usize,
    ) -> Vec<StreamId> {
        self.ids_under(ENTRY, within, order, limit)
    }

    /// The id of the first entry in this order.
    pub fn edge(&mut self, order: Order) -> Option<StreamId> {
        self.ids(StreamId::MIN..=StreamId::MAX, order, 1).pop()
    }

    /// Whether there is such an entry.
    pub fn contains(&mut self, id: StreamId) -> bool {
        self.elements.peek(&names::with_id(ENTRY, id)).is_some()
    }

    /// The fields and values of each of these entries that exists.
    pub fn read(&mut self, ids: &[StreamId]) -> Result<Vec<Option<Vec<Bytes>>>> {
        self.elements.charge_reads(ids.len().next_power_of_two());
        let read = |id: &StreamId| self.elements.get(&names::with_id(ENTRY, *id));
        Ok(gather(ids.iter().map(read))?.into_iter().map(|it| it.map(names::unpack)).collect())
    }

    /// What a new entry's id must be above.
    pub fn last_id(&mut self) -> StreamId {
        self.stored().last_id.max(self.edge(Order::Descending).unwrap_or_default())
    }

    /// The last id, and what else it remembers.
    pub fn state(&mut self) -> StreamState {
        let stored = self.stored();
        let entries_added = stored.entries_added.saturating_add(self.count() as u64);
        StreamState { last_id: self.last_id(), entries_added, ..stored }
    }

    /// Replaces that. The last id must not be below the last entry's.
    pub fn set_state(&mut self, state: StreamState) {
        let entries_added = state.entries_added.saturating_sub(self.count() as u64);
        self.store(StreamState { entries_added, ..state });
    }

    /// Adds an entry, whose id must be above the last.
    pub fn add(&mut self, id: StreamId, words: &[Bytes]) -> Result<()> {
        let name = names::with_id(ENTRY, id);
        self.create();
        self.charge(&name);
        self.elements.put(&name, names::pack(words))
    }

    /// Deletes entries by their ids, and returns how many there were.
    pub fn delete(&mut self, ids: &[StreamId]) -> usize {
        self.remove_entries(ids, true)
    }

    /// The same for the oldest entries, which leave no gap behind.
    pub fn trim(&mut self, ids: &[StreamId]) -> usize {
        self.remove_entries(ids, false)
    }

    fn remove_entries(&mut self, ids: &[StreamId], leaves_gaps: bool) -> usize {
        let (mut stored, last_id) = (self.stored(), self.last_id());
        let ids = ids.iter().copied();
        let removed: Vec<_> = ids.filter(|&id| self.remove(&names::with_id(ENTRY, id))).collect();
        let Some(&greatest) = removed.iter().max() else { return 0 };
        stored.entries_added = stored.entries_added.saturating_add(removed.len() as u64);
        if greatest == last_id {
            stored.last_id = last_id;
        }
        if leaves_gaps {
            stored.max_deleted_id = stored.max_deleted_id.max(greatest);
        }
        self.store(stored);
        removed.len()
    }

    /// The state as its element has it.
    fn stored(&mut self) -> StreamState {
        match self.items_under(STATE, 1).pop() {
            Some(StreamItem::State(state)) => state,
            _ => StreamState::default(),
        }
    }

    fn store(&mut self, StreamState { last_id, max_deleted_id, entries_added }: StreamState) {
        self.replace(STATE, names::state(last_id, max_deleted_id, entries_added));
    }
}

/// The elements whose names have a common start.
impl Stream<'_, '_> {
    fn charge(&mut self, name: &[u8]) {
        self.needed += Elements::write_cost(name.len());
        self.may_write(self.needed);
    }

    fn put(&mut self, (name, word): Numbered) {
        self.charge(&name);
        self.elements.put_number(&name, word);
    }

    fn remove(&mut self, name: &[u8]) -> bool {
        self.charge(name);
        self.elements.remove(name)
    }

    /// Makes `new` the only element under `start`.
    fn replace(&mut self, start: &[u8], new: Numbered) {
        for (old, _) in self.names_under(start, 1).into_iter().filter(|old| old.0 != new.0) {
            self.remove(&old);
        }
        self.put(new);
    }

    fn count_under(&mut self, start: &[u8]) -> usize {
        self.elements.count((Included(start), Excluded(&names::end_of(start))))
    }

    fn names_between(
        &mut self,
        start: &[u8],
        end: &[u8],
        order: Order,
        limit: usize,
    ) -> Vec<Numbered> {
        let mut found = Vec::new();
        if limit > 0 {
            self.elements.visit((Included(start), Excluded(end)), order, 0, |name, meta| {
                found.push((name.to_vec(), meta.word));
                found.len() < limit
            });
        }
        found
    }

    fn names_under(&mut self, start: &[u8], limit: usize) -> Vec<Numbered> {
        self.names_between(start, &names::end_of(start), Order::Ascending, limit)
    }

    fn items_under(&mut self, start: &[u8], limit: usize) -> Vec<StreamItem> {
        items(self.names_under(start, limit)).collect()
    }

    /// The names that have `start`, and then an id within a range.
    fn names_within(
        &mut self,
        start: &[u8],
        within: RangeInclusive<StreamId>,
        order: Order,
        limit: usize,
    ) -> Vec<Numbered> {
        let end = names::end_of(&names::with_id(start, *within.end()));
        self.names_between(&names::with_id(start, *within.start()), &end, order, limit)
    }

    fn ids_under(
        &mut self,
        start: &[u8],
        within: RangeInclusive<StreamId>,
        order: Order,
        limit: usize,
    ) -> Vec<StreamId> {
        let found = self.names_within(start, within, order, limit);
        found.iter().filter_map(|(name, _)| names::last_id_of(name)).collect()
    }
}

fn items(found: Vec<Numbered>) -> impl Iterator<Item = StreamItem> {
    found.into_iter().filter_map(|(name, word)| decode(&name, word, Bytes::new()))
}
