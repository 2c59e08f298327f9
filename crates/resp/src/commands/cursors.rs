//! SCAN's cursors. Clients need a number, and the directory resumes after a key.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

use bytes::Bytes;

const MAX_CURSORS: usize = 1 << 16;
const MAX_BYTES: usize = 16 << 20;

/// The most recent cursors of all connections, since a client's pool may use any of them.
#[derive(Default)]
pub(crate) struct Cursors {
    keys: HashMap<u64, Bytes>,
    oldest_first: VecDeque<u64>,
    bytes: usize,
    /// Keyed anew by each process, so that a cursor from before a restart is unknown, not wrong.
    numbering: RandomState,
    issued: u64,
}

impl Cursors {
    /// A new cursor that resumes after `key`: not zero, and below 2^53 for JavaScript's sake.
    pub fn issue(&mut self, key: Bytes) -> u64 {
        let mut cursor = 0;
        while cursor == 0 || self.keys.contains_key(&cursor) {
            self.issued += 1;
            cursor = self.numbering.hash_one(self.issued) >> 11;
        }
        self.bytes += key.len();
        self.keys.insert(cursor, key);
        self.oldest_first.push_back(cursor);
        while (self.keys.len() > MAX_CURSORS || self.bytes > MAX_BYTES)
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.bytes -= self.keys.remove(&oldest).map_or(0, |key| key.len());
        }
        cursor
    }

    pub fn last_key(&self, cursor: u64) -> Option<Bytes> {
        self.keys.get(&cursor).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_cursor_goes_at_either_bound() {
        for (key_bytes, room) in [(1, MAX_CURSORS), (4096, MAX_BYTES / 4096)] {
            let (mut cursors, key) = (Cursors::default(), Bytes::from(vec![0; key_bytes]));
            let issued: Vec<u64> = (0..=room).map(|_| cursors.issue(key.clone())).collect();
            assert!(issued.iter().all(|cursor| (1..1 << 53).contains(cursor)));
            assert_eq!(cursors.last_key(issued[0]), None);
            assert_eq!(cursors.last_key(issued[1]), Some(key));
        }
    }
}
