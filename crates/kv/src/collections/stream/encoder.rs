//! Turning a stream's items into its elements, whatever their order and whichever are missing.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::names::{self, ENTRY};
use super::{
    Consumer, Group, MAX_GROUP_NAME_BYTES, PendingEntry, StreamId, StreamItem, StreamState,
};
use crate::collections::Element;
use crate::{Error, MAX_VALUE_BYTES, Result};

/// All but the entries wait for the stream's end, since a load cannot take an element back.
#[derive(Default)]
pub struct StreamEncoder {
    entries: u64,
    state: StreamState,
    groups: BTreeMap<Bytes, Readers>,
}

#[derive(Default)]
struct Readers {
    position: (StreamId, Option<u64>),
    consumers: BTreeMap<Bytes, u64>,
    pending: BTreeMap<StreamId, PendingEntry>,
}

impl StreamEncoder {
    pub fn encode(&mut self, item: StreamItem) -> Option<Element> {
        match item {
            StreamItem::Entry(id, words) => {
                self.entries += 1;
                return Some(Element::Value(names::with_id(ENTRY, id).into(), names::pack(&words)));
            }
            StreamItem::State(state) => self.state = state,
            StreamItem::Group(Group { name, last_id, entries_read }) => {
                self.groups.entry(name).or_default().position = (last_id, entries_read);
            }
            StreamItem::Consumer(group, Consumer { name, seen }) => {
                self.groups.entry(group).or_default().consumers.insert(name, seen);
            }
            StreamItem::Pending(group, entry) => {
                let readers = self.groups.entry(group).or_default();
                readers.consumers.entry(entry.consumer.clone()).or_insert(entry.delivered);
                readers.pending.insert(entry.id, entry);
            }
        }
        None
    }

    pub fn finish(self) -> impl Iterator<Item = Element> {
        let StreamState { last_id, max_deleted_id, entries_added } = self.state;
        let removed = entries_added.saturating_sub(self.entries);
        let mut elements = vec![names::state(last_id, max_deleted_id, removed)];
        for (group, Readers { position: (last_id, entries_read), consumers, pending }) in
            self.groups
        {
            let consumers = consumers.into_iter().map(|(name, seen)| Consumer { name, seen });
            elements.extend(consumers.map(|consumer| names::consumer(&group, &consumer)));
            elements.extend(pending.values().flat_map(|entry| names::pending(&group, entry)));
            elements.push(names::position(&Group { name: group, last_id, entries_read }));
        }
        elements.into_iter().map(|(name, word)| Element::Number(name.into(), word))
    }
}

impl StreamItem {
    /// Refuses an item that no stream can have.
    pub(in crate::collections) fn check(&self) -> Result<()> {
        let longest = match self {
            Self::Entry(_, words) if words.is_empty() || words.len() % 2 == 1 => {
                return Err(Error::Misplaced(
                    "a stream's entry must have fields, each with a value",
                ));
            }
            Self::Entry(StreamId::MIN, _) => {
                return Err(Error::Misplaced("a stream's entry cannot have the id 0-0"));
            }
            Self::Entry(_, words)
                if words.iter().map(|it| 4 + it.len()).sum::<usize>() > MAX_VALUE_BYTES =>
            {
                return Err(Error::ValueTooLong);
            }
            Self::Entry(..) | Self::State(_) => 0,
            Self::Group(group) => group.name.len(),
            Self::Consumer(group, consumer) => group.len().max(consumer.name.len()),
            Self::Pending(group, entry) => group.len().max(entry.consumer.len()),
        };
        match longest <= MAX_GROUP_NAME_BYTES {
            true => Ok(()),
            false => Err(Error::Misplaced(
                "the name of a group or a consumer is longer than the limit of 1,024 bytes",
            )),
        }
    }
}
