//! The super blocks, as spans of keys with their break counters.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};

use tacit_kv::records::{Extent, Key, Order, RECORD_HEADER, Records, Shape, Space, Span};
use tacit_oram::BlockId;

/// The most blocks in a group of records that cannot share one.
const MOST_BLOCKS: usize = 32;
/// Such a group takes at most one part in this many of the cache.
const LEAST_IN_THE_CACHE: usize = 16;
/// The most keys that a group's span may hold, with or without values.
const MOST_KEYS: usize = 64;
/// About the memory that a group takes, besides its two keys.
const OVERHEAD: usize = 96;
/// To make room, it skips this many groups and drops one. Dropping the oldest, or the next, would
/// leave none for a scan that is a little too long.
const STRIDE: usize = 12;

/// The keys of a group that have stored values, in order. There are at least two.
pub struct Members(pub Vec<(Key, Extent)>);

impl Members {
    /// Those from `first` to `last`, if they can be a group.
    pub fn between(first: &Key, last: &Key, records: &Records, cache: usize) -> Option<Self> {
        let span = Span { start: first.clone(), end: last.clone().next() };
        let keys: Vec<_> =
            records.directory.range(&span, Order::Ascending, 0).take(MOST_KEYS + 1).collect();
        let stored = keys.iter().filter(|(_, entry)| entry.extent.len > 0);
        let members = Self(stored.map(|(key, entry)| (key.clone(), entry.extent)).collect());
        (keys.len() <= MOST_KEYS && members.0.len() > 1 && members.fit(&records.space, cache))
            .then_some(members)
    }

    /// As many of those around `key` as fit and are in no group yet, while their blocks are wanted.
    pub fn around(
        key: &Key,
        groups: &Groups,
        records: &Records,
        cache: usize,
        is_wanted: impl Fn(BlockId) -> bool,
    ) -> Option<Self> {
        let all = Span { start: Key::new(&key[..1]), end: Key::new(&[key[0] + 1]) };
        let (below, above) = all.around(key, Order::Ascending);
        let mut members = Self(vec![(key.clone(), records.directory.get(key)?.extent)]);
        for (span, order) in [(&above, Order::Ascending), (&below, Order::Descending)] {
            let keys = records.directory.range(span, order, 0).take(MOST_KEYS / 2 - 1);
            let keys = keys.take_while(|(key, entry)| {
                entry.extent.len > 0 && is_wanted(entry.extent.block) && !groups.has(key)
            });
            for (key, entry) in keys {
                members.0.push((key, entry.extent));
                if !members.fit(&records.space, cache) {
                    members.0.pop();
                    break;
                }
            }
        }
        members.0.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        (members.0.len() > 1).then_some(members)
    }

    /// The bytes that they take, if one block can hold them all.
    pub fn packed_bytes(&self, space: &Space) -> Option<u32> {
        let bytes = self.0.iter().map(|&(_, extent)| match space.shape_of(extent) {
            Shape::Shared(bytes) => Some(bytes),
            _ => None,
        });
        let fits = |&bytes: &u32| bytes as usize <= space.block_size();
        bytes.sum::<Option<u32>>().filter(fits).filter(|_| self.0.len() <= space.tags_in_a_block())
    }

    /// How many of them are in a block.
    pub fn count_in(&self, block: BlockId) -> usize {
        self.0.iter().filter(|(_, extent)| extent.block == block).count()
    }

    /// The keys of the others, as far as the block has room for them.
    pub fn movers(&self, block: BlockId, space: &Space) -> impl Iterator<Item = &Key> {
        let mut room = Some(space.free_bytes(block));
        let others = self.0.iter().filter(move |(_, extent)| extent.block != block);
        let fitting = others.take_while(move |(_, extent)| {
            room = room.and_then(|room| room.checked_sub(extent.len + RECORD_HEADER as u32));
            room.is_some()
        });
        fitting.take(space.free_tags(block) as usize).map(|(key, _)| key)
    }

    /// Small records stop at one block. Larger ones go on while they fill most of their own.
    fn fit(&self, space: &Space, cache: usize) -> bool {
        let extents = || self.0.iter().map(|&(_, extent)| extent);
        let blocks: usize = extents().map(|extent| space.shape_of(extent).blocks()).sum();
        let bytes: usize = extents().map(|extent| extent.len as usize).sum();
        self.packed_bytes(space).is_some()
            || blocks <= MOST_BLOCKS
                && 2 * bytes > blocks * space.block_size()
                && bytes <= cache / LEAST_IN_THE_CACHE
    }
}

pub struct Group {
    pub last: Key,
    /// How many members it had when it was made.
    pub size: u32,
    /// Up by one for each prefetched member that is read, and down by one for each that is not.
    pub counter: i32,
}

impl Group {
    /// A prefetch counts as unused until its hit.
    pub fn count_prefetch(&mut self) {
        self.counter = self.counter.saturating_sub(1);
    }

    /// The counter is capped, so that a group soon breaks when its use changes.
    pub fn count_hit(&mut self) {
        self.counter = (self.counter + 2).min(2 * self.size as i32);
    }
}

/// Groups that do not overlap, by their first keys.
pub struct Groups {
    groups: BTreeMap<Key, Group>,
    bytes: usize,
    most_bytes: usize,
    /// The group that last made room for another.
    dropped: Key,
}

impl Groups {
    pub fn new(most_bytes: usize) -> Self {
        Self { groups: BTreeMap::new(), bytes: 0, most_bytes, dropped: Key::default() }
    }

    pub fn count(&self) -> usize {
        self.groups.len()
    }

    fn get(&self, key: &[u8]) -> Option<(&Key, &Group)> {
        let before = self.groups.range::<[u8], _>((Unbounded, Included(key))).next_back();
        before.filter(|(_, group)| *key <= *group.last)
    }

    pub fn has(&self, key: &[u8]) -> bool {
        self.get(key).is_some()
    }

    pub fn find(&mut self, key: &[u8]) -> Option<(&Key, &mut Group)> {
        let before = self.groups.range_mut::<[u8], _>((Unbounded, Included(key))).next_back();
        before.filter(|(_, group)| *key <= *group.last)
    }

    /// The first key, the last key and the size of a key's group, which may be the key alone.
    pub fn bounds(&self, key: &[u8]) -> (Key, Key, u32) {
        match self.get(key) {
            Some((first, group)) => (first.clone(), group.last.clone(), group.size),
            None => (Key::new(key), Key::new(key), 1),
        }
    }

    /// Makes a group of two or more, in place of those that it overlaps.
    pub fn insert(&mut self, members: &[(Key, Extent)]) {
        let [(first, _), .., (last, _)] = members else { return };
        while let Some((old, group)) = self.groups.range::<Key, _>(..=last).next_back()
            && group.last >= *first
        {
            self.remove(&old.clone());
        }
        self.bytes += first.len() + last.len() + OVERHEAD;
        while self.bytes > self.most_bytes
            && let Some((old, _)) = (self.groups.range::<Key, _>(&self.dropped..).nth(STRIDE))
                .or(self.groups.first_key_value())
        {
            self.dropped = old.clone();
            self.remove(&self.dropped.clone());
        }
        let size = members.len() as u32;
        let group = Group { last: last.clone(), size, counter: 2 * size as i32 };
        self.groups.insert(first.clone(), group);
    }

    pub fn remove(&mut self, first: &Key) {
        if let Some(group) = self.groups.remove(first) {
            self.bytes -= first.len() + group.last.len() + OVERHEAD;
        }
    }
}
