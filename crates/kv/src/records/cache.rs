//! Copies of values, by where they are stored.
//!
//! A value never changes while it has its place, so freeing the place is all that outdates a copy.

use bytes::Bytes;
use foldhash::fast::FixedState;
use lru::LruCache;

use super::entry::Extent;

/// About the memory that a copy takes, besides its bytes.
const OVERHEAD: usize = 128;

struct Cached {
    value: Bytes,
    /// Whether it was prefetched, and has not been read since.
    is_unused: bool,
}

pub struct Cache {
    values: LruCache<Extent, Cached, FixedState>,
    bytes: usize,
}

impl Default for Cache {
    fn default() -> Self {
        Self { values: LruCache::unbounded_with_hasher(FixedState::default()), bytes: 0 }
    }
}

impl Cache {
    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn get(&self, extent: Extent) -> Option<&Bytes> {
        self.values.peek(&extent).map(|cached| &cached.value)
    }

    /// Notes a read, and returns whether it is the first of a prefetched value.
    pub fn touch(&mut self, extent: Extent) -> bool {
        self.values.get_mut(&extent).is_some_and(|cached| std::mem::take(&mut cached.is_unused))
    }

    pub fn insert(&mut self, extent: Extent, value: Bytes, is_unused: bool) {
        if self.values.put(extent, Cached { value, is_unused }).is_none() {
            self.bytes += extent.len as usize + OVERHEAD;
        }
    }

    pub fn remove(&mut self, extent: Extent) {
        if self.bytes > 0 && self.values.pop(&extent).is_some() {
            self.bytes -= extent.len as usize + OVERHEAD;
        }
    }

    /// Drops the values that were used longest ago. No plan may count on any of them.
    pub fn trim(&mut self, most_bytes: usize) {
        while self.bytes > most_bytes
            && let Some((extent, _)) = self.values.pop_lru()
        {
            self.bytes -= extent.len as usize + OVERHEAD;
        }
    }
}
