//! Saving the forest in checkpoints, and rebuilding it from them and the log.
//!
//! The position map is saved in pieces, each at its own moment. The log only ever assigns to a
//! position, so replaying it from before the oldest piece gives the right map. The [`Head`] holds
//! counters, so it takes only the records after its own.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_log::{Error, Keys, Mark, Result};
use tacit_pager::{Pager, Table};

use crate::bucket::{Bucket, BucketFile, Version, entry_header};
use crate::position::{POSITION_BYTES, Place, Position};
use crate::replacement::REPLACEMENT;
use crate::{BlockId, Commit, EvictionNote, Forest, Geometry, Intent, Map};

/// The small, public part of the forest: the counters, and each written bucket with its snapshot and
/// how often it was read.
#[derive(Default, BorshSerialize, BorshDeserialize)]
pub struct Head {
    accesses: u64,
    evicted: u64,
    buckets: Vec<(Version, Mark, u16)>,
}

impl Forest {
    /// The bytes of each block's position in a checkpoint.
    pub const POSITION_BYTES: usize = POSITION_BYTES;

    /// The head as it is now.
    pub fn head(&self) -> Head {
        let save = |bucket: &Bucket| (bucket.file.version, bucket.snapshot, bucket.reads);
        let buckets = self.buckets.sorted().into_iter().map(save).collect();
        Head { accesses: self.accesses, evicted: self.evicted, buckets }
    }

    /// Starts recovery from a head, and the geometry of its time.
    pub fn from_head(
        geometry: Geometry,
        head: Head,
        keys: Arc<Keys>,
        pager: &Pager,
    ) -> Result<Self> {
        let mut forest = Self::new(geometry, keys, pager);
        (forest.accesses, forest.evicted) = (head.accesses, head.evicted);
        for (version, snapshot, reads) in head.buckets {
            forest.restore_bucket(version, snapshot, reads)?;
        }
        Ok(forest)
    }

    fn restore_bucket(&mut self, version: Version, snapshot: Mark, reads: u16) -> Result<()> {
        let file = BucketFile::new(&self.geometry, &self.keys, version)?;
        self.buckets.put(&self.geometry, Bucket::new(file, snapshot, reads));
        Ok(())
    }

    /// Every block's position, for a checkpoint to save or restore.
    pub fn positions(&self) -> &Table {
        &self.positions.table
    }

    /// Repeats a logged commit.
    pub fn replay_commit(&mut self, commit: &Commit) {
        for entry in commit.0.chunks_exact(self.geometry.entry_bytes()) {
            let (block, label) = entry_header(entry);
            if block != BlockId::NONE {
                self.unstash_replayed(block);
                self.replayed.insert(block, label);
                self.put_in_stash(entry);
            }
        }
        self.positions.table.tidy();
    }

    /// Repeats a logged eviction or replacement, whose record may be after the head's.
    pub fn replay_eviction(&mut self, note: &EvictionNote, is_after_head: bool) -> Result<()> {
        for (version, moved) in &note.buckets {
            moved.iter().for_each(|&block| self.unstash_replayed(block));
            self.positions.move_to(version.node.height, moved);
            if is_after_head {
                self.restore_bucket(*version, note.snapshot, 0)?;
            }
        }
        if note.number != REPLACEMENT {
            self.evicted = self.evicted.max(note.number + 1);
        }
        Ok(())
    }

    /// Counts a logged intent that is newer than the head.
    pub fn replay_intent(&mut self, intent: &Intent) {
        self.accesses += intent.accesses() as u64;
        for access in &intent.accesses {
            for height in self.geometry.heights() {
                if let Some(bucket) = self.buckets.on_path_mut(&self.geometry, height, access.leaf)
                {
                    bucket.reads += 1;
                }
            }
        }
    }

    /// Ends recovery. `open` is the last intent, which no commit has answered, and `used` says
    /// which blocks hold anything.
    pub fn finish_recovery(&mut self, open: &Intent, used: impl Fn(BlockId) -> bool) -> Result<()> {
        (self.uncommitted, self.started) = (open.accesses() as u64, self.evicted);
        self.replayed = Map::default();
        let window = self.geometry.dummies_at_once();
        self.buckets.iter_mut().for_each(|bucket| bucket.look_ahead(window));
        for block in (0..self.geometry.blocks).map(BlockId) {
            let Position { label, place } = self.positions.get(block);
            if !used(block) {
                // The writer may have discarded it long ago, and its slot may be another block's now.
                self.unstash(block, label);
                if place != Place::Nowhere {
                    self.positions.set(block, Position::NOWHERE);
                }
                continue;
            }
            let found = match place {
                Place::Nowhere => false,
                Place::Stash => self.stashed(block, label).is_some(),
                Place::Bucket { height, slot } => {
                    self.holder(label, height).map(|bucket| bucket.live.set(slot, true)).is_some()
                }
            };
            if !found {
                return Err(Error::Damaged("the log does not account for a block".to_owned()));
            }
        }
        Ok(())
    }

    /// Every written bucket, in a public order.
    pub fn buckets(&self) -> impl Iterator<Item = &Arc<BucketFile>> {
        self.buckets.sorted().into_iter().map(|bucket| &bucket.file)
    }
}
