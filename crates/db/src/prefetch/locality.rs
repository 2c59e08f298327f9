//! The merge counters: how often each key is read soon after its neighbour.
//!
//! Both tables go by a key's hash and have a fixed size. A collision only misjudges a pair.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use tacit_kv::records::{Directory, Key};

/// About how many reads ago a neighbour's may have been.
const RECENT_READS: usize = 4096;

pub struct Locality {
    /// The high half of the hash of each recent key, at a place that the low half picks.
    recent: Vec<u32>,
    /// For each key, the counter between it and the one before.
    counters: Vec<u8>,
}

fn hash(key: &[u8]) -> u64 {
    FixedState::default().hash_one(key)
}

impl Locality {
    /// About how often a random read follows a neighbour's. The cap is for a store so small that
    /// most do.
    pub fn chance(directory: &Directory) -> f64 {
        let keys = directory.totals().keys() + directory.totals().files;
        (2.0 * RECENT_READS as f64 / keys.max(1) as f64).min(0.25)
    }

    pub fn new(bytes: usize) -> Self {
        Self { recent: vec![0; RECENT_READS], counters: vec![0; bytes.max(RECENT_READS)] }
    }

    fn counter(&mut self, hash: u64) -> &mut u8 {
        let index = (hash % self.counters.len() as u64) as usize;
        &mut self.counters[index]
    }

    fn is_recent(&self, hash: u64) -> bool {
        self.recent[hash as usize % RECENT_READS] == (hash >> 32) as u32
    }

    /// Counts a read. If it follows one of a neighbour, returns the two in order, and their counter.
    pub fn observe(&mut self, key: &Key, directory: &Directory) -> Option<([Key; 2], u8)> {
        let ([before, after], own) = (directory.neighbours(key), hash(key));
        let is_recent = |other: &Key| self.is_recent(hash(other));
        let pair = (before.filter(is_recent).map(|before| [before, key.clone()]))
            .or_else(|| after.filter(is_recent).map(|after| [key.clone(), after]));
        self.recent[own as usize % RECENT_READS] = (own >> 32) as u32;
        let counter = self.counter(pair.as_ref().map_or(own, |[_, right]| hash(right)));
        *counter = counter.saturating_add_signed(if pair.is_some() { 1 } else { -1 });
        Some((pair?, *counter))
    }

    /// Starts the count between a key and the one before anew.
    pub fn reset(&mut self, key: &[u8]) {
        *self.counter(hash(key)) = 0;
    }
}
