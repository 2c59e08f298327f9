//! The keys that have been written since the last durable record. A step that has looked at one must
//! keep its result back, or a crash could roll back what its client has seen.

use std::hash::BuildHasher;

use tacit_kv::records::{Effects, Key};

use crate::Set;

/// With more keys than this, every key counts.
const MAX_KEYS: usize = 1 << 16;

#[derive(Default)]
pub struct Unlogged {
    hashes: Set<u64>,
    has_all: bool,
}

impl Unlogged {
    /// Adds the writes of a run that has been installed.
    pub fn add(&mut self, effects: &Effects) {
        self.has_all |= effects.changes_databases() || !effects.cuts.is_empty();
        self.hashes.extend(effects.writes().take(MAX_KEYS).map(|(key, ..)| hash(key)));
        if self.hashes.len() >= MAX_KEYS {
            self.add_all();
        }
    }

    pub fn add_all(&mut self) {
        self.hashes.clear();
        self.has_all = true;
    }

    pub fn clear(&mut self) {
        self.hashes.clear();
        self.has_all = false;
    }

    /// Whether a run may have seen any of them.
    pub fn were_seen(&self, effects: &Effects) -> bool {
        self.has_all
            || !self.hashes.is_empty()
                && (effects.waits_for_log
                    || !effects.spans.is_empty()
                    || effects.looked_at().any(|key| self.hashes.contains(&hash(key))))
    }
}

fn hash(key: &Key) -> u64 {
    foldhash::fast::FixedState::default().hash_one(key)
}
