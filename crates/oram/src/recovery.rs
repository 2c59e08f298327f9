//! Saving the forest in checkpoints, and rebuilding it from them and the log.
//!
//! The position map is saved in pieces, each at its own moment. The log only ever assigns to a
//! position, so replaying it from before the oldest piece gives the right map. The [`Head`] holds
//! counters, so it takes only the records after its own.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_log::{Error, Keys, Mark, Result};

use crate::bucket::{Bucket, BucketFile, SlotSet, Version, entry_header, permutation};
use crate::position::{POSITION_BYTES, Place, Position};
use crate::replacement::REPLACEMENT;
use crate::{BlockId, Commit, EvictionNote, Forest, Geometry, Intent};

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
    pub fn from_head(geometry: Geometry, head: Head, keys: Arc<Keys>) -> Result<Self> {
        let mut forest = Self::new(geometry, keys);
        (forest.accesses, forest.evicted) = (head.accesses, head.evicted);
        for (version, snapshot, reads) in head.buckets {
            forest.restore_bucket(version, snapshot, reads)?;
        }
        Ok(forest)
    }

    fn restore_bucket(&mut self, version: Version, snapshot: Mark, reads: u16) -> Result<()> {
        let file = BucketFile::new(&self.geometry, &self.keys, version)?;
        let (live, dummies) = (SlotSet::new(file.level), [].into());
        self.buckets.put(&self.geometry, Bucket { file, snapshot, reads, dummies, live });
        Ok(())
    }

    /// Every block's position, for a checkpoint.
    pub fn positions(&self) -> &[[u8; POSITION_BYTES]] {
        &self.positions.0
    }

    /// The same, to restore.
    pub fn positions_mut(&mut self) -> &mut [[u8; POSITION_BYTES]] {
        &mut self.positions.0
    }

    /// Repeats a logged commit.
    pub fn replay_commit(&mut self, commit: &Commit) {
        for entry in commit.0.chunks_exact(self.geometry.entry_bytes()) {
            if entry_header(entry).0 != BlockId::NONE {
                self.stash(entry);
            }
        }
    }

    /// Repeats a logged eviction or replacement, whose record may be after the head's.
    pub fn replay_eviction(&mut self, note: &EvictionNote, is_after_head: bool) -> Result<()> {
        for (version, moved) in &note.buckets {
            for (slot, &block) in moved.iter().enumerate().filter(|&(_, &b)| b != BlockId::NONE) {
                let label = self.positions.get(block).label;
                self.unstash(block, label);
                let place = Place::Bucket { height: version.node.height, slot: slot as u16 };
                self.positions.set(block, Position { label, place });
            }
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
        let all = (0..self.geometry.blocks).map(BlockId);
        all.clone().filter(|&block| !used(block)).for_each(|block| self.discard(block));
        for Bucket { file, dummies, .. } in self.buckets.iter_mut() {
            let order = permutation(file);
            *dummies = order[..file.level.dummy.into()].into();
        }
        for block in all.filter(|&block| used(block)) {
            let Position { label, place } = self.positions.get(block);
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
