//! A page of the directory: about a hundred items, packed in key order.

use std::hash::BuildHasher;
use std::hint::black_box;
use std::ops::Range;

use bytes::{Buf, BufMut};
use smallvec::SmallVec;

use super::item::Item;

/// Pages grow in steps of this size, not by doubling, to keep memory tight.
const GROWTH: usize = 192;
const CACHE_LINE: usize = 64;
/// A pointer in the pager's file, and room for all else that a page has there.
const PTR_BYTES: usize = 3;
const SPARE: usize = 32;

/// Something for each of the keys that are looked up together. It seldom needs the heap.
pub type Few<T> = SmallVec<[T; 64]>;

/// Where an item starts in its page, and enough about it that most need not be looked at.
#[derive(Clone, Copy)]
pub struct ItemPtr {
    pub start: u16,
    pub hash: u8,
}

impl ItemPtr {
    fn new(start: usize, item: Item<'_>) -> Self {
        Self { start: start as u16, hash: hash(item.key()) as u8 }
    }
}

pub fn hash(key: &[u8]) -> u64 {
    foldhash::quality::FixedState::default().hash_one(key)
}

/// Items in key order.
#[derive(Clone)]
pub struct Page {
    pub bytes: Vec<u8>,
    pub ptrs: Vec<ItemPtr>,
    /// No item expires before this.
    pub deadline: u64,
}

impl Page {
    pub fn new<'a>(items: impl Iterator<Item = Item<'a>>) -> Self {
        // The allocator would keep the memory of a list that had doubled, even if asked to shrink it.
        let items: Vec<_> = items.collect();
        let mut page = Self {
            bytes: Vec::with_capacity(items.iter().map(|item| item.bytes().len()).sum()),
            ptrs: Vec::with_capacity(items.len()),
            deadline: u64::MAX,
        };
        for item in items {
            page.ptrs.push(ItemPtr::new(page.bytes.len(), item));
            page.bytes.extend_from_slice(item.bytes());
            page.deadline = page.deadline.min(item.deadline());
        }
        page
    }

    pub fn item(&self, ptr: &ItemPtr) -> Item<'_> {
        Item::at(&self.bytes[ptr.start.into()..])
    }

    /// Where item `index` starts, or the last one ends.
    fn edge(&self, index: usize) -> usize {
        self.ptrs.get(index).map_or(self.bytes.len(), |ptr| ptr.start.into())
    }

    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        self.ptrs.iter().map(|ptr| self.item(ptr))
    }

    /// Brings the pointers of pages into the processor's cache.
    pub fn warm_ptrs<'a>(pages: impl Iterator<Item = &'a Self>) {
        let all: Few<&[ItemPtr]> = pages.map(|page| &page.ptrs[..]).collect();
        let mut seen = 0;
        for ptrs in all {
            let lines = ptrs.iter().step_by(CACHE_LINE / size_of::<ItemPtr>()).chain(ptrs.last());
            lines.for_each(|ptr| seen ^= ptr.hash);
        }
        black_box(seen);
    }

    /// The item that a key with this hash most likely has, if any. That is not looked at.
    pub fn likely(&self, hash: u64) -> Option<Item<'_>> {
        self.ptrs.iter().position(|ptr| ptr.hash == hash as u8).map(|index| self.nth(index))
    }

    /// Taking the length from the pointers lets the processor fetch many items at once.
    pub fn nth(&self, index: usize) -> Item<'_> {
        Item::whole(&self.bytes[self.edge(index)..self.edge(index + 1)])
    }

    /// The memory that it takes.
    pub fn weight(&self) -> usize {
        self.bytes.capacity() + self.ptrs.capacity() * size_of::<ItemPtr>()
    }

    /// Its items come first, so that they can stay where they are read to.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.bytes.len() + PTR_BYTES * self.ptrs.len() + SPARE);
        out.put_slice(&self.bytes);
        out.put_u64_le(self.deadline);
        let ptr = |&ItemPtr { start, hash }| [start as u8, (start >> 8) as u8, hash];
        out.extend(self.ptrs.iter().flat_map(ptr));
        out.put_u32_le(self.bytes.len() as u32);
        out
    }

    /// Reads what that wrote.
    pub fn decode(mut bytes: Vec<u8>) -> Self {
        let (rest, mut len) = bytes.split_at(bytes.len() - size_of::<u32>());
        let len = len.get_u32_le() as usize;
        let mut rest = &rest[len..];
        let deadline = rest.get_u64_le();
        let ptr = |&[start @ .., hash]: &[u8; PTR_BYTES]| ItemPtr {
            start: u16::from_le_bytes(start),
            hash,
        };
        let ptrs = rest.as_chunks().0.iter().map(ptr).collect();
        bytes.truncate(len);
        Self { bytes, ptrs, deadline }
    }

    /// The index of a key. This waits for memory once or twice, and a binary search six times.
    pub fn find(&self, key: &[u8], hash: u64) -> Option<usize> {
        self.ptrs.iter().position(|ptr| ptr.hash == hash as u8 && self.item(ptr).key() == key)
    }

    /// How many items are below a key.
    pub fn rank(&self, key: &[u8]) -> usize {
        self.ptrs.partition_point(|ptr| self.item(ptr).key() < key)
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
        let later = self.ptrs[indices.end..].iter_mut();
        later.for_each(|ptr| ptr.start = ptr.start.wrapping_add(shift));
        if item.is_some() && self.ptrs.len() == self.ptrs.capacity() {
            self.ptrs.reserve_exact(GROWTH / 32);
        }
        self.ptrs.splice(indices, item.map(|item| ItemPtr::new(old.start, item)));
    }
}
