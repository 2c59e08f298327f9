//! Writing a damaged bucket anew, out of its turn.
//!
//! The new one has the same place and blocks, under a fresh name and in a fresh order, so the store
//! learns nothing of which slots were real. No block changes its label or leaves its level.

use std::collections::BTreeMap;

use tacit_log::{Error, ObjectId, Result};

use crate::bucket::{Version, permutation};
use crate::bulk_load::Leaf;
use crate::position::{Place, Position};
use crate::{
    BlockId, BucketFile, CopyStatus, EpochBlocks, EvictionNote, Forest, Intent, NewBucket,
};

/// The number that the log gives a replacement, in place of an eviction's.
pub(crate) const REPLACEMENT: u64 = u64::MAX;

/// The contents of some blocks.
pub type Contents = BTreeMap<BlockId, Vec<u8>>;

impl Intent {
    /// The blocks that it reads.
    pub fn blocks(&self) -> impl Iterator<Item = BlockId> {
        self.accesses.iter().map(|access| access.block).filter(|&block| block != BlockId::NONE)
    }
}

impl Forest {
    /// [`Forest::fetch`] for a reader of whole buckets, which has kept those of the intent's blocks that
    /// are in use and not in the stash.
    pub fn fetch_known(&self, intent: &Intent, known: &Contents) -> EpochBlocks {
        let mut batch = EpochBlocks::new(intent.accesses(), self.geometry.block_size as usize);
        for block in intent.blocks() {
            if let Some(contents) = self.in_stash(block).or(known.get(&block).map(Vec::as_slice)) {
                batch.add(block).copy_from_slice(contents);
            }
        }
        batch
    }

    /// Whether another forest of the same store, such as a backup's, has a block as this one has it.
    pub fn shares(&self, other: &Self, block: BlockId) -> bool {
        block.0 < other.geometry.blocks
            && other.positions.get(block).label == self.positions.get(block).label
    }

    /// Seals the bucket that replaces `old`, from what is intact of its `object` and from `known`.
    /// Returns the note that makes it take effect too. No batch may be open.
    pub fn replacement(
        &self,
        (old, object): (&BucketFile, &mut [u8]),
        known: &Contents,
        id: ObjectId,
    ) -> Result<(EvictionNote, NewBucket)> {
        let (node, geometry) = (old.version.node, &*self.geometry);
        let is_inside = |block: BlockId| {
            let Position { label, place } = self.positions.get(block);
            let holder = self.buckets.on_path(geometry, node.height, geometry.leaf(label));
            matches!(place, Place::Bucket { height, .. } if height == node.height)
                && holder.is_some_and(|bucket| bucket.file.name == old.name)
        };
        let (intact, _) = old.open_intact_slots(object);
        let intact = intact.iter().filter(|copy| self.status_of(old, copy) == CopyStatus::Current);
        let given = known.iter().filter(|&(&block, _)| is_inside(block));
        let given = given.map(|(&block, contents)| (block, &contents[..]));
        let blocks: BTreeMap<_, _> =
            intact.map(|it| (it.block, it.contents)).chain(given).collect();

        let current = self.buckets.sorted().into_iter().find(|it| it.file.name == old.name);
        let current = current.filter(|it| it.live.count() == blocks.len());
        let snapshot = current.ok_or_else(|| Error::malformed("the position map"))?.snapshot;
        let version =
            Version { spread: geometry.spread, node, id, key: self.keys.current().number() };
        let file = BucketFile::new(geometry, &self.keys, version)?;
        let mut moved = vec![BlockId::NONE; file.level.slots()];
        for (&block, &slot) in blocks.keys().zip(&permutation(&file)[file.level.dummy.into()..]) {
            moved[usize::from(slot)] = block;
        }
        let labelled = blocks.keys().map(|&block| (block, self.positions.get(block).label));
        let bucket = Leaf { file, blocks: labelled.collect() }.seal(|block, into| {
            into.copy_from_slice(blocks[&block]);
            Result::Ok(())
        })?;
        // It takes no block from the stash, so the log must reach as far back as for the old one.
        Ok((
            EvictionNote { number: REPLACEMENT, snapshot, buckets: vec![(version, moved)] },
            bucket,
        ))
    }
}
