//! Super blocks, after "PrORAM: Dynamic Prefetcher for Oblivious RAM" (ISCA 2015). No I/O.
//!
//! Neighbours in key order that are read close in time (`locality`) merge into a group (`groups`).
//! A read that misses the cache brings in its whole group, and small records then move into one
//! block (`fetch`). A group whose prefetches go unused breaks in half. `throttle` has the thresholds.
//!
//! All of it follows from the workload's own history, and none of it outlives the process. Records
//! that have moved stay together.

mod fetch;
mod groups;
mod locality;
mod throttle;

use std::collections::BTreeMap;
use std::fmt;

use tacit_kv::records::{Effects, Key, Records};

pub use throttle::PrefetchStats;

use fetch::Fetch;
use groups::{Groups, Members};
use locality::Locality;
use throttle::Throttle;

/// Of the store's memory, one part in so many goes to the cache, the groups and the merge counters.
const CACHE_SHARE: u64 = 16;
const GROUPS_SHARE: u64 = 32;
const COUNTERS_SHARE: u64 = 128;

/// Whether neighbouring records are fetched together, and what decides which.
///
/// With any but `Off`, a read that needs no block of its own costs no access. On demand, the number
/// of accesses then shows how local the workload is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Prefetch {
    /// Every read costs the same.
    #[default]
    Off,
    /// Groups merge and break as they are used, the more warily the more accesses that has wasted.
    Adaptive,
    /// The same, at thresholds that never change.
    Constant,
    /// Every record is grouped with its neighbours for good, however it is used.
    Static,
}

impl fmt::Display for Prefetch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Off => "off",
            Self::Adaptive => "adaptive",
            Self::Constant => "constant",
            Self::Static => "static",
        })
    }
}

pub struct Prefetcher {
    mode: Prefetch,
    cache_bytes: usize,
    locality: Locality,
    groups: Groups,
    pub throttle: Throttle,
    /// What the current epoch brings in, by the first key of each group.
    fetches: BTreeMap<Key, Fetch>,
}

impl Prefetcher {
    pub fn new(mode: Prefetch, memory: u64) -> Option<Self> {
        let share = |parts: u64| (memory / parts) as usize;
        (mode != Prefetch::Off).then(|| Self {
            mode,
            cache_bytes: share(CACHE_SHARE),
            locality: Locality::new(share(COUNTERS_SHARE)),
            groups: Groups::new(share(GROUPS_SHARE)),
            throttle: Throttle::new(mode),
            fetches: BTreeMap::new(),
        })
    }

    pub fn stats(&self, records: &Records) -> PrefetchStats {
        PrefetchStats {
            groups: self.groups.count() as u64,
            cached_bytes: records.space.cache.bytes() as u64,
            ..self.throttle.stats
        }
    }

    /// Learns from the stored values that a run has read.
    pub fn observe(&mut self, effects: &Effects, records: &mut Records) {
        for (key, touch) in effects.touches.iter().filter(|(_, touch)| touch.read) {
            let Some(old) = touch.old.filter(|old| old.extent.len > 0) else { continue };
            if self.throttle.is_paused() {
                self.throttle.count_skipped();
                continue;
            }
            let is_hit = records.space.cache.touch(old.extent);
            self.throttle.count_read(is_hit);
            if is_hit && let Some((_, group)) = self.groups.find(key) {
                group.count_hit();
            }
            if self.mode == Prefetch::Static {
                continue;
            }
            let found = self.locality.observe(key, &records.directory);
            self.throttle.count_locality(found.is_some(), Locality::chance(&records.directory));
            if let Some(([left, right], count)) = found {
                self.consider([&left, &right], count, records);
            }
        }
    }

    /// Merges the groups of two neighbours, if they have been read together often enough.
    fn consider(&mut self, [left, right]: [&[u8]; 2], count: u8, records: &Records) {
        if u32::from(count) < self.throttle.merge_threshold(1, 2) {
            return;
        }
        // Records that lie together cost nothing to fetch together, so they merge at one go.
        for key in [left, right] {
            let (groups, cache) = (&self.groups, self.cache_bytes);
            if !groups.has(key)
                && let Some(own) = records.directory.get(key).map(|entry| entry.extent.block)
                && let Some(members) =
                    Members::around(&Key::new(key), groups, records, cache, |block| block == own)
            {
                self.merge(&members);
            }
        }
        let (first, last, size) = self.groups.bounds(left);
        if *right <= *last {
            return;
        }
        let (_, last, other) = self.groups.bounds(right);
        if u32::from(count) >= self.throttle.merge_threshold(size.min(other), size + other)
            && let Some(members) = Members::between(&first, &last, records, self.cache_bytes)
        {
            self.merge(&members);
        }
    }

    fn merge(&mut self, members: &Members) {
        self.groups.insert(&members.0);
        self.throttle.stats.merges += 1;
    }

    /// The group of a key that has missed the cache, once it has been broken or made as is due.
    fn group_of(&mut self, key: &Key, records: &Records) -> Option<Members> {
        let Some((first, group)) = self.groups.find(key) else {
            let members = (self.mode == Prefetch::Static).then(|| {
                Members::around(key, &self.groups, records, self.cache_bytes, |_| true)
            })??;
            self.merge(&members);
            return Some(members);
        };
        let (first, is_due) = (first.clone(), self.throttle.breaks(group.counter, group.size));
        let members = Members::between(&first, &group.last, records, self.cache_bytes);
        if !is_due && members.is_some() {
            return members;
        }
        // Writes may have left it too large or too small, and then nothing of it stays.
        self.groups.remove(&first);
        self.throttle.stats.breaks += 1;
        let mut lower = members?.0;
        let upper = lower.split_off(lower.len() / 2);
        [&lower, &upper].into_iter().for_each(|half| self.groups.insert(half));
        self.locality.reset(&upper[0].0);
        let own = if *key < upper[0].0 { lower } else { upper };
        (own.len() > 1).then_some(Members(own))
    }
}
