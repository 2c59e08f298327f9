//! How far a group has read, in entries. Deletions can make that unknown, by the rules of Redis.

use tacit_db::{Group, Order, Stream, StreamId, StreamState};

/// What is known of a stream's entries as a whole.
pub struct Extent {
    pub state: StreamState,
    pub len: u64,
    pub first: Option<StreamId>,
}

impl Extent {
    pub fn of(stream: &mut Stream) -> Extent {
        Extent {
            state: stream.state(),
            len: stream.count() as u64,
            first: stream.edge(Order::Ascending),
        }
    }

    /// Whether an entry from `id` on, and after the first, may have been deleted.
    fn has_gaps_from(&self, id: StreamId) -> bool {
        self.first.is_some_and(|first| first.max(id) <= self.state.max_deleted_id)
    }

    /// How many of the entries that were ever added are up to `id`.
    fn added_up_to(&self, id: StreamId) -> Option<u64> {
        let StreamState { last_id, entries_added, .. } = self.state;
        match self.first {
            _ if entries_added == 0 || id == last_id => Some(entries_added),
            None => (id < last_id).then_some(entries_added),
            Some(first) if id <= first && !self.has_gaps_from(first) => {
                Some(entries_added.saturating_sub(self.len) + u64::from(id == first))
            }
            Some(_) => None,
        }
    }

    /// Moves a group past its next entry.
    pub fn advance(&self, group: &mut Group, id: StreamId) {
        let counted = group.entries_read.filter(|_| !self.has_gaps_from(id));
        group.entries_read =
            counted.map(|read| read.saturating_add(1)).or_else(|| self.added_up_to(id));
        group.last_id = id;
    }

    /// How many entries a group has yet to deliver.
    pub fn lag(&self, group: &Group) -> Option<i128> {
        let added = self.state.entries_added;
        let counted =
            group.entries_read.filter(|_| added > 0 && !self.has_gaps_from(group.last_id));
        counted
            .or_else(|| self.added_up_to(group.last_id))
            .map(|read| i128::from(added) - i128::from(read))
    }
}
