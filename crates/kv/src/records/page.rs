//! A page of the directory: a few dozen items, packed in key order.

use std::hash::BuildHasher;
use std::hint::black_box;
use std::ops::Range;

use super::item::Item;

/// Pages grow in steps of this size, not by doubling, to keep memory tight.
const GROWTH: usize = 192;
const CACHE_LINE: usize = 64;

/// Where an item starts in its page, and enough about it that most need not be looked at.
#[derive(Clone, Copy)]
pub struct Tab {
    pub start: u16,
    pub hash: u8,
    shard: u8,
}

impl Tab {
    fn new(start: usize, item: Item<'_>) -> Self {
        Self { start: start as u16, hash: hash(item.key()) as u8, shard: item.shard() }
    }
}

pub fn hash(key: &[u8]) -> u64 {
    foldhash::quality::FixedState::default().hash_one(key)
}

/// Items in key order.
#[derive(Clone)]
pub struct Page {
    pub bytes: Vec<u8>,
    pub tabs: Vec<Tab>,
    /// No item expires before this.
    pub deadline: u64,
}

impl Page {
    pub fn new<'a>(items: impl Iterator<Item = Item<'a>>) -> Self {
        // The allocator would keep the room of a list that had doubled, even if asked to shrink it.
        let items: Vec<_> = items.collect();
        let mut page = Self {
            bytes: Vec::with_capacity(items.iter().map(|item| item.bytes().len()).sum()),
            tabs: Vec::with_capacity(items.len()),
            deadline: u64::MAX,
        };
        for item in items {
            page.tabs.push(Tab::new(page.bytes.len(), item));
            page.bytes.extend_from_slice(item.bytes());
            page.deadline = page.deadline.min(item.deadline());
        }
        page
    }

    pub fn item(&self, tab: &Tab) -> Item<'_> {
        Item::at(&self.bytes[tab.start.into()..])
    }

    /// Where item `index` starts, or the last one ends.
    fn edge(&self, index: usize) -> usize {
        self.tabs.get(index).map_or(self.bytes.len(), |tab| tab.start.into())
    }

    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        self.tabs.iter().map(|tab| self.item(tab))
    }

    /// Brings the tabs of pages into the processor's cache.
    pub fn warm_tabs<'a>(pages: impl Iterator<Item = &'a Self>) {
        let all: Vec<&[Tab]> = pages.map(|page| &page.tabs[..]).collect();
        let mut seen = 0;
        for tabs in all {
            let lines = tabs.iter().step_by(CACHE_LINE / size_of::<Tab>()).chain(tabs.last());
            lines.for_each(|tab| seen ^= tab.hash);
        }
        black_box(seen);
    }

    /// The item that a key with this hash most likely has, if any. That is not looked at.
    pub fn likely(&self, hash: u64) -> Option<Item<'_>> {
        self.tabs.iter().position(|tab| tab.hash == hash as u8).map(|index| self.nth(index))
    }

    /// Taking the length from the tabs lets the processor fetch many items at once.
    pub fn nth(&self, index: usize) -> Item<'_> {
        Item::whole(&self.bytes[self.edge(index)..self.edge(index + 1)])
    }

    /// Adds the items of some shards to `items`.
    pub fn gather<'a>(&'a self, shards: &Range<u8>, items: &mut Vec<Item<'a>>) {
        let (first, count) = (shards.start, shards.end - shards.start);
        for (before, tabs) in (0..).step_by(64).zip(self.tabs.chunks(64)) {
            // A branch for each tab would be mispredicted often.
            let is_wanted = |tab: &Tab| u64::from(tab.shard.wrapping_sub(first) < count);
            let mut wanted = tabs.iter().rfold(0, |bits, tab| bits << 1 | is_wanted(tab));
            while wanted != 0 {
                items.push(self.nth(before + wanted.trailing_zeros() as usize));
                wanted &= wanted - 1;
            }
        }
    }

    /// The index of a key. This waits for memory once or twice, and a binary search six times.
    pub fn find(&self, key: &[u8], hash: u64) -> Option<usize> {
        self.tabs.iter().position(|tab| tab.hash == hash as u8 && self.item(tab).key() == key)
    }

    /// How many items are below a key.
    pub fn rank(&self, key: &[u8]) -> usize {
        self.tabs.partition_point(|tab| self.item(tab).key() < key)
    }

    /// Replaces the items at `indices`, of which there is at most one, with `item`.
    pub fn splice(&mut self, indices: Range<usize>, item: Option<Item<'_>>) {
        let (old, new) =
            (self.edge(indices.start)..self.edge(indices.end), item.map_or(&[][..], Item::bytes));
        if old.len() == new.len() {
            return self.bytes[old].copy_from_slice(new);
        }
        let (end, len) = (self.bytes.len(), self.bytes.len() + new.len() - old.len());
        if len > self.bytes.capacity() {
            self.bytes.reserve_exact(len + GROWTH - end);
        }
        self.bytes.resize(len.max(end), 0);
        self.bytes.copy_within(old.end..end, old.start + new.len());
        self.bytes[old.start..][..new.len()].copy_from_slice(new);
        self.bytes.truncate(len);
        if len < self.bytes.capacity() / 2 {
            self.bytes.shrink_to(len + GROWTH);
        }
        let shift = (new.len() as u16).wrapping_sub(old.len() as u16);
        self.tabs[indices.end..]
            .iter_mut()
            .for_each(|tab| tab.start = tab.start.wrapping_add(shift));
        if item.is_some() && self.tabs.len() == self.tabs.capacity() {
            self.tabs.reserve_exact(GROWTH / 32);
        }
        self.tabs.splice(indices, item.map(|item| Tab::new(old.start, item)));
    }
}
