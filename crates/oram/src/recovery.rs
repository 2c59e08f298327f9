//! Saving the forest in checkpoints, and rebuilding it from them and the log.
//!
//! The position map is saved in pieces, each at its own moment. The log only ever assigns to a
//! position, so replaying it from before the oldest piece gives the right map. The [`Head`] holds
//! counters, so it takes only the records after its own.

use std::ops::Range;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_log::{Error, Keys, Mark, ObjectId, Result};

use crate::bucket::{Bucket, BucketFile, SlotSet, entry_header, permutation};
use crate::forest::TreeState;
use crate::geometry::ENTRY_HEADER;
use crate::position::{POSITION_BYTES, Place, Position};
use crate::{BlockId, Commit, EvictionNote, Forest, Geometry, Intent};

/// A bucket's version and how often it was read, if it has been written.
type SavedBucket = Option<(ObjectId, u16)>;

/// The small, public part of the forest: the table of trees, their buckets, and the counters.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct Head {
    geometry: Geometry,
    accesses: u64,
    evicted: u64,
    trees: Vec<(Mark, Vec<SavedBucket>)>,
}

/// Where a reader of whole buckets finds a block.
pub enum Found<'a> {
    /// Here are its contents.
    Here(&'a [u8]),
    /// It is in the slot at these bytes of this bucket.
    InBucket(&'a BucketFile, u16, Range<usize>),
}

impl BucketFile {
    /// Opens one slot in place, and returns the block's contents.
    pub fn open_block<'a>(&self, slot: u16, bytes: &'a mut [u8]) -> Result<&'a [u8]> {
        let entry = self.key.open(slot.into(), b"", bytes);
        entry.and_then(|entry| entry.get(ENTRY_HEADER..)).ok_or_else(|| Error::forged(&self.name))
    }
}

impl Forest {
    /// The bytes of each block's position in a checkpoint.
    pub const POSITION_BYTES: usize = POSITION_BYTES;

    /// The head as it is now.
    pub fn head(&self) -> Head {
        let save = |bucket: &Option<Bucket>| bucket.as_ref().map(|b| (b.file.id, b.reads));
        let tree = |tree: &TreeState| (tree.flushed, tree.buckets.iter().map(save).collect());
        Head {
            geometry: (*self.geometry).clone(),
            accesses: self.accesses,
            evicted: self.evicted,
            trees: self.trees.iter().map(tree).collect(),
        }
    }

    /// Starts recovery from a head.
    pub fn from_head(head: Head, keys: Arc<Keys>) -> Self {
        let mut forest = Self::new(head.geometry, keys);
        (forest.accesses, forest.evicted) = (head.accesses, head.evicted);
        for (tree, (flushed, buckets)) in head.trees.into_iter().enumerate() {
            forest.trees[tree].flushed = flushed;
            for (node, saved) in buckets.into_iter().enumerate() {
                if let Some((id, reads)) = saved {
                    forest.restore_bucket(tree, node, id, reads);
                }
            }
        }
        forest
    }

    fn restore_bucket(&mut self, tree: usize, node: usize, id: ObjectId, reads: u16) {
        let shape = &self.geometry.trees[tree];
        let file = Arc::new(BucketFile::new(&self.geometry, &self.keys, tree, node, id));
        let live = SlotSet::new(shape.levels[shape.level_of(node)]);
        self.trees[tree].buckets[node] = Some(Bucket { file, reads, dummies: [].into(), live });
    }

    /// The positions of these blocks, for a checkpoint.
    pub fn save_positions(&self, blocks: Range<usize>) -> &[u8] {
        self.positions.bytes(blocks)
    }

    /// Restores what [`Forest::save_positions`] returned.
    pub fn restore_positions(&mut self, blocks: Range<usize>, bytes: &[u8]) {
        self.positions.bytes_mut(blocks).copy_from_slice(bytes);
    }

    /// Repeats a logged commit.
    pub fn replay_commit(&mut self, commit: &Commit) {
        for entry in commit.0.chunks_exact(self.geometry.entry_bytes()) {
            if entry_header(entry).0 != BlockId::NONE {
                self.stash(entry);
            }
        }
    }

    /// Repeats a logged eviction.
    pub fn replay_eviction(&mut self, note: &EvictionNote) {
        let (tree, leaf) = self.geometry.eviction_path(note.number);
        for (level, (id, moved)) in note.levels.iter().enumerate() {
            for (slot, &block) in moved.iter().enumerate().filter(|&(_, &b)| b != BlockId::NONE) {
                self.trees[tree].stash.remove(&block);
                let place = Place::Bucket { level: level as u8, slot: slot as u16 };
                self.positions.set(block, Position { place, ..self.positions.get(block) });
            }
            if note.number >= self.evicted {
                self.restore_bucket(tree, self.geometry.trees[tree].node(level, leaf), *id, 0);
            }
        }
        if note.number >= self.evicted {
            (self.trees[tree].flushed, self.evicted) = (note.snapshot, note.number + 1);
        }
    }

    /// Counts a logged intent that is newer than the head.
    pub fn replay_intent(&mut self, intent: &Intent) {
        self.accesses += intent.accesses() as u64;
        for (tree, node) in Self::buckets_of(&self.geometry, intent) {
            if let Some(bucket) = &mut self.trees[tree].buckets[node] {
                bucket.reads += 1;
            }
        }
    }

    /// Ends recovery. `open` is the last intent, which no commit has answered, and `used` says
    /// which blocks hold anything.
    pub fn finish_recovery(&mut self, open: &Intent, used: impl Fn(BlockId) -> bool) -> Result<()> {
        (self.uncommitted, self.started) = (open.accesses() as u64, self.evicted);
        let all = (0..self.geometry.blocks).map(BlockId);
        all.clone().filter(|&block| !used(block)).for_each(|block| self.discard(block));
        for (shape, state) in self.geometry.trees.iter().zip(&mut self.trees) {
            for (node, bucket) in state.buckets.iter_mut().enumerate() {
                let Some(bucket) = bucket else { continue };
                let level = shape.levels[shape.level_of(node)];
                let order = permutation(&self.keys, bucket.file.id.salt, level);
                bucket.dummies = order[..level.dummy.into()].into();
            }
        }
        for block in all.filter(|&block| used(block)) {
            let Position { label, place } = self.positions.get(block);
            let found = match place {
                Place::Nowhere => false,
                Place::Stash => self.trees[self.geometry.tree_of(label)].stash.contains_key(&block),
                Place::Bucket { level, slot } => {
                    let (tree, node) = self.locate(label, level);
                    let bucket = self.trees[tree].buckets[node].as_mut();
                    bucket.map(|bucket| bucket.live.set(slot, true)).is_some()
                }
            };
            if !found {
                return Err(Error::Damaged("the log does not account for a block".to_owned()));
            }
        }
        Ok(())
    }

    /// Every written bucket, in a public order.
    pub fn buckets(&self) -> impl Iterator<Item = &BucketFile> {
        self.trees.iter().flat_map(|tree| tree.buckets.iter().flatten()).map(|bucket| &*bucket.file)
    }

    /// Where a block is, for a reader that has a private copy of [`Forest::buckets`].
    ///
    /// Never ask the store for what this returns: that would reveal the block's label.
    pub fn find(&self, block: BlockId) -> Option<Found<'_>> {
        let Position { label, place } = self.positions.get(block);
        match place {
            Place::Nowhere => None,
            Place::Stash => {
                let entry = self.trees[self.geometry.tree_of(label)].stash.get(&block)?;
                Some(Found::Here(&entry[ENTRY_HEADER..]))
            }
            Place::Bucket { level, slot } => {
                let (tree, node) = self.locate(label, level);
                let file = &self.trees[tree].buckets[node].as_ref()?.file;
                let at = file.offset(slot);
                Some(Found::InBucket(file, slot, at..at + file.slot_bytes))
            }
        }
    }
}
