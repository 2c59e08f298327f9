//! Keeping the stash of a standby small.
//!
//! The log does not say which blocks its writer discarded, so they would stay in the stash for ever.
//! An eviction takes every other block that was stashed at its snapshot.

use crate::bucket::entry_header;
use crate::position::Label;
use crate::{BlockId, Forest};

/// What was in the stash after some number of evictions.
#[derive(Default)]
pub struct StashSweep {
    evicted: u64,
    stashed: Vec<(BlockId, Label)>,
}

impl StashSweep {
    /// Drops the blocks that the writer must have discarded. Call it often during a replay.
    pub fn run(&mut self, forest: &mut Forest) {
        // One round of evictions may have been under way, with snapshots from before.
        if forest.evicted < self.evicted + 2 * forest.stashes.len() as u64 {
            return;
        }
        for (block, label) in self.stashed.drain(..) {
            if forest.stashed(block, label).is_some_and(|entry| entry_header(entry).1 == label) {
                forest.discard(block);
            }
        }
        let entries = forest.stashes.iter().flat_map(|stash| stash.values());
        self.stashed.extend(entries.map(|entry| entry_header(entry)));
        self.evicted = forest.evicted;
    }

    /// How many blocks were in the stash after the last sweep. It is as secret as the labels.
    pub fn kept(&self) -> usize {
        self.stashed.len()
    }
}
