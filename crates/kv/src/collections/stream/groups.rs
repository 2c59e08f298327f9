//! A stream's consumer groups. As in Redis, only the end of a group breaks a watch of the key, so one
//! reader's work wakes no other.

use std::ops::RangeInclusive;

use super::names::{self, CONSUMER, GROUP, PENDING, POSITION};
use super::{
    Consumer, Group, MAX_GROUP_NAME_BYTES, PendingEntry, Stream, StreamId, StreamItem, items,
};
use crate::Order;

/// A name that is written must have at most [`MAX_GROUP_NAME_BYTES`].
impl Stream<'_, '_> {
    /// The group that has this name.
    pub fn group(&mut self, name: &[u8]) -> Option<Group> {
        let start =
            (name.len() <= MAX_GROUP_NAME_BYTES).then(|| names::in_group(name, POSITION))?;
        match self.items_under(&start, 1).pop()? {
            StreamItem::Group(group) => Some(group),
            _ => None,
        }
    }

    /// Every group, by name.
    pub fn groups(&mut self) -> Vec<Group> {
        let (mut groups, mut start, end) = (Vec::new(), GROUP.to_vec(), names::end_of(GROUP));
        while let Some(StreamItem::Group(group)) =
            items(self.names_between(&start, &end, Order::Ascending, 1)).next()
        {
            start = names::end_of(&names::of_group(&group.name));
            groups.push(group);
        }
        groups.sort_by(|one, other| one.name.cmp(&other.name));
        groups
    }

    /// Makes a group, or moves it.
    pub fn put_group(&mut self, group: &Group) {
        self.create();
        let start = names::in_group(&group.name, POSITION);
        self.quietly(|stream| stream.replace(&start, names::position(group)));
    }

    /// Removes a group that exists, with its consumers and pending entries.
    pub fn remove_group(&mut self, group: &[u8]) {
        for (name, _) in self.names_under(&names::of_group(group), usize::MAX) {
            self.remove(&name);
        }
    }

    /// A group's consumers, by name.
    pub fn consumers(&mut self, group: &[u8]) -> Vec<Consumer> {
        let all = self.items_under(&names::in_group(group, CONSUMER), usize::MAX).into_iter();
        all.filter_map(|it| if let StreamItem::Consumer(_, it) = it { Some(it) } else { None })
            .collect()
    }

    /// Whether a group has this consumer.
    pub fn has_consumer(&mut self, group: &[u8], name: &[u8]) -> bool {
        self.elements.peek(&[&names::in_group(group, CONSUMER)[..], name].concat()).is_some()
    }

    /// Makes a consumer, or notes that it was seen.
    pub fn put_consumer(&mut self, group: &[u8], consumer: &Consumer) {
        self.quietly(|stream| stream.put(names::consumer(group, consumer)));
    }

    /// Removes a consumer that exists. Returns how many pending entries went with it.
    pub fn remove_consumer(&mut self, group: &[u8], name: &[u8]) -> usize {
        let all = StreamId::MIN..=StreamId::MAX;
        let pending = self.pending(group, Some(name), all, Order::Ascending, usize::MAX);
        pending.iter().for_each(|entry| self.remove_pending(group, entry));
        let element = [&names::in_group(group, CONSUMER)[..], name].concat();
        self.quietly(|stream| _ = stream.remove(&element));
        pending.len()
    }

    /// How many pending entries a group has, or one of its consumers.
    pub fn pending_count(&mut self, group: &[u8], consumer: Option<&[u8]>) -> usize {
        let of_group = || names::in_group(group, PENDING);
        self.count_under(&consumer.map_or_else(of_group, |name| names::owned_by(group, name)))
    }

    /// Up to `limit` of them.
    pub fn pending(
        &mut self,
        group: &[u8],
        consumer: Option<&[u8]>,
        within: RangeInclusive<StreamId>,
        order: Order,
        limit: usize,
    ) -> Vec<PendingEntry> {
        if let Some(consumer) = consumer {
            let ids = self.ids_under(&names::owned_by(group, consumer), within, order, limit);
            return ids.into_iter().filter_map(|id| self.pending_entry(group, id)).collect();
        }
        let found =
            items(self.names_within(&names::in_group(group, PENDING), within, order, limit));
        found
            .filter_map(|it| if let StreamItem::Pending(_, it) = it { Some(it) } else { None })
            .collect()
    }

    /// The one that has this id.
    pub fn pending_entry(&mut self, group: &[u8], id: StreamId) -> Option<PendingEntry> {
        self.pending(group, None, id..=id, Order::Ascending, 1).pop()
    }

    /// Makes an entry pending, in place of what was with its id.
    pub fn put_pending(&mut self, group: &[u8], entry: &PendingEntry) {
        if let Some(old) = self.pending_entry(group, entry.id) {
            self.remove_pending(group, &old);
        }
        self.quietly(|stream| {
            names::pending(group, entry).into_iter().for_each(|it| stream.put(it))
        });
    }

    /// Removes a pending entry that was found.
    pub fn remove_pending(&mut self, group: &[u8], entry: &PendingEntry) {
        let elements = names::pending(group, entry);
        self.quietly(|stream| elements.iter().for_each(|(name, _)| _ = stream.remove(name)));
    }

    fn quietly(&mut self, change: impl FnOnce(&mut Self)) {
        self.elements.breaks_watches = false;
        change(self);
        self.elements.breaks_watches = true;
    }
}
