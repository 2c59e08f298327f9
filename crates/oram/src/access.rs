//! An epoch's accesses: the intent, the reads that it allows, and the commit.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use rand::CryptoRng;
use tacit_log::Durable;
use tacit_store::Ranges;

use crate::bucket::{BucketFile, dummy_entry, entry_header};
use crate::geometry::ENTRY_HEADER;
use crate::position::{Label, Place, Position};
use crate::{Batch, BlockId, Error, Fault, Forest, Map, Result};

#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub(crate) struct Access {
    pub block: BlockId,
    pub tree: u32,
    pub leaf: u32,
}

/// The slots that a batch will read, and the blocks behind them. Its size shows only their count.
#[derive(Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct Intent {
    pub(crate) accesses: Vec<Access>,
    /// One slot for each level of each access, root first.
    pub(crate) slots: Vec<u16>,
    /// The accesses that read nothing, and are only a slot in the commit.
    pub(crate) writes: u32,
}

impl Intent {
    /// The number of accesses.
    pub fn accesses(&self) -> usize {
        self.reads() + self.writes as usize
    }

    /// The number of them that read a path.
    pub fn reads(&self) -> usize {
        self.accesses.len()
    }
}

/// One entry for each access of a batch: a block under its new label, or a dummy.
#[derive(Default, BorshSerialize, BorshDeserialize)]
pub struct Commit(pub(crate) Vec<u8>);

/// The range reads of a durable intent, sorted by bucket and slot.
pub struct Reads {
    ranges: Vec<Ranges>,
    files: Vec<Arc<BucketFile>>,
    /// For each read, in order: the slot, and its index in the intent's slots.
    slots: Vec<(u16, u32)>,
    intent_slots: usize,
    /// Empty but for [`Fault::DummyUnverified`].
    unverified: Vec<u32>,
}

/// The slots that a batch read, every one of them verified.
pub struct Opened {
    bytes: Vec<u8>,
    /// Where each of the intent's slots starts in `bytes`.
    offsets: Vec<usize>,
}

impl Reads {
    /// What to ask of the store.
    pub fn ranges(&self) -> &[Ranges] {
        &self.ranges
    }

    /// Verifies the store's answer. A bad dummy fails the batch exactly as a bad block does.
    pub fn open(&self, mut bytes: Vec<u8>) -> tacit_log::Result<Opened> {
        if bytes.len() != self.ranges.iter().map(Ranges::bytes).sum::<usize>() {
            return Err(tacit_log::Error::malformed("the answer to a batch of reads"));
        }
        let mut offsets = vec![0; self.intent_slots];
        let (mut slots, mut at, mut forged) = (self.slots.iter(), 0, None);
        for (file, ranges) in self.files.iter().zip(&self.ranges) {
            for &(slot, index) in slots.by_ref().take(ranges.offsets.len()) {
                if file.key.open(slot.into(), b"", &mut bytes[at..at + ranges.len]).is_none()
                    && !(Fault::DummyUnverified.is_planted() && self.unverified.contains(&index))
                {
                    forged.get_or_insert(file);
                }
                offsets[index as usize] = at;
                at += ranges.len;
            }
        }
        match forged {
            Some(file) => Err(tacit_log::Error::forged(&file.name)),
            None => Ok(Opened { bytes, offsets }),
        }
    }
}

impl Forest {
    /// Plans one access for each of `blocks`. `None` or a repeat reads a fresh random path. The
    /// commit has `writes` more slots, for blind writes.
    ///
    /// # Panics
    /// If there are more than [`Forest::room`] allows, or the last batch is not committed.
    pub fn plan(
        &mut self,
        blocks: &[Option<BlockId>],
        writes: u32,
        rng: &mut impl CryptoRng,
    ) -> Result<Intent> {
        let accesses = blocks.len() + writes as usize;
        assert!(accesses <= self.room() && self.uncommitted == 0, "a batch must wait its turn");
        let mut seen: Map<BlockId, ()> = Map::default();
        seen.reserve(blocks.len());
        let mut intent = Intent { writes, ..Intent::default() };
        let asked = blocks;
        let blocks: Vec<_> = blocks
            .iter()
            .map(|block| block.filter(|&block| seen.insert(block, ()).is_none()))
            .collect();
        // In a loop of their own, these reads of memory overlap.
        let known: Vec<_> =
            blocks.iter().map(|block| block.map(|block| self.positions.get(block))).collect();
        for ((block, mut known), asked) in blocks.iter().zip(known).zip(asked) {
            let random = Position { label: Label::fresh(rng), place: Place::Nowhere };
            if Fault::DuplicatesNotReplaced.is_planted() && block.is_none() {
                known = asked
                    .map(|block| Position { place: Place::Stash, ..self.positions.get(block) });
            } else if Fault::RandomPathForStashHit.is_planted() {
                known = known.filter(|known| known.place != Place::Stash);
            }
            // A stashed block has its own path read too: which blocks are still in the stash
            // depends on their labels, so skipping those paths would skew the rest.
            let position = known.filter(|known| known.place != Place::Nowhere).unwrap_or(random);
            let tree = self.geometry.tree_of(position.label);
            let shape = &self.geometry.trees[tree];
            let leaf = shape.leaf(position.label);
            for level in 0..shape.levels.len() {
                let Some(bucket) = &mut self.trees[tree].buckets[shape.node(level, leaf)] else {
                    intent.slots.push(0);
                    continue;
                };
                let dummy = bucket.dummies.get(usize::from(bucket.reads));
                let dummy = *dummy.ok_or(Error::BoundHit("dummy"))?;
                bucket.reads += 1;
                intent.slots.push(match position.place {
                    Place::Bucket { level: own, slot } if usize::from(own) == level => slot,
                    _ => dummy,
                });
            }
            intent.accesses.push(Access {
                block: block.unwrap_or(BlockId::NONE),
                tree: tree as u32,
                leaf,
            });
        }
        self.accesses += accesses as u64;
        self.uncommitted = accesses as u64;
        Ok(intent)
    }

    /// The tree and node of each of an intent's slots.
    pub(crate) fn buckets_of<'a>(
        geometry: &'a crate::Geometry,
        intent: &'a Intent,
    ) -> impl Iterator<Item = (usize, usize)> + 'a {
        intent.accesses.iter().flat_map(|&Access { tree, leaf, .. }| {
            let shape = &geometry.trees[tree as usize];
            (0..shape.levels.len()).map(move |level| (tree as usize, shape.node(level, leaf)))
        })
    }

    /// The reads of an intent, which may leave only once it is durable.
    pub fn reads(&self, intent: &Intent, _: &Durable) -> Reads {
        let buckets = Self::buckets_of(&self.geometry, intent).zip(&intent.slots).zip(0u32..);
        let mut wanted: Vec<(u64, u16, u32)> = buckets
            .map(|(((tree, node), &slot), index)| ((tree as u64) << 32 | node as u64, slot, index))
            .collect();
        wanted.sort_unstable();
        let (mut ranges, mut files, mut slots) = (Vec::new(), Vec::new(), Vec::new());
        let mut unverified = Vec::new();
        for run in wanted.chunk_by(|a, b| a.0 == b.0) {
            let (tree, node) = ((run[0].0 >> 32) as usize, run[0].0 as u32 as usize);
            let Some(bucket) = &self.trees[tree].buckets[node] else { continue };
            let file = &bucket.file;
            let offsets = run.iter().map(|&(_, slot, _)| file.offset(slot) as u64).collect();
            ranges.push(Ranges { name: Arc::clone(&file.name), len: file.slot_bytes, offsets });
            files.push(Arc::clone(file));
            slots.extend(run.iter().map(|&(_, slot, index)| (slot, index)));
            if Fault::DummyUnverified.is_planted() {
                let dummies = run.iter().filter(|(_, slot, _)| bucket.dummies.contains(slot));
                unverified.extend(dummies.map(|&(.., index)| index));
            }
        }
        Reads { ranges, files, slots, intent_slots: intent.slots.len(), unverified }
    }

    /// Takes the intent's blocks in hand, from the slots that were read or from the stash.
    pub fn fetch(&self, intent: &Intent, opened: &Opened) -> Result<Batch> {
        let entry_bytes = self.geometry.entry_bytes();
        let mut batch = Batch::new(intent.accesses(), self.geometry.block_size as usize);
        let mut first_slot = 0;
        for &Access { block, tree, .. } in &intent.accesses {
            let offsets = &opened.offsets[first_slot..];
            first_slot += self.geometry.trees[tree as usize].levels.len();
            if block == BlockId::NONE {
                continue;
            }
            let data = batch.add(block);
            let Position { label, place } = self.positions.get(block);
            let entry = match place {
                Place::Nowhere => continue,
                Place::Stash => {
                    self.trees[self.geometry.tree_of(label)].stash.get(&block).map(|entry| &**entry)
                }
                Place::Bucket { level, .. } => {
                    let at = offsets[usize::from(level)];
                    opened.bytes.get(at..at + entry_bytes)
                }
            };
            let entry = entry.filter(|entry| entry_header(entry) == (block, label));
            let entry = entry.ok_or_else(|| tacit_log::Error::malformed("the position map"))?;
            data.copy_from_slice(&entry[ENTRY_HEADER..]);
        }
        Ok(batch)
    }

    /// Gives every block in hand a fresh label and puts it in the stash.
    pub fn commit(&mut self, mut batch: Batch, rng: &mut impl CryptoRng) -> Commit {
        let entry_bytes = self.geometry.entry_bytes();
        let len = batch.slots * entry_bytes;
        let mut entries = Vec::with_capacity(len);
        for (block, data) in batch.iter_mut() {
            entries.extend_from_slice(&block.0.to_le_bytes());
            let kept = Fault::NoRelabelling.is_planted().then(|| self.positions.get(block));
            let kept = kept.filter(|old| old.place != Place::Nowhere);
            let label = kept.map_or_else(|| Label::fresh(rng), |old| old.label);
            entries.extend_from_slice(&label.0.to_le_bytes());
            entries.extend_from_slice(data);
            self.stash(&entries[entries.len() - entry_bytes..]);
        }
        let dummy = dummy_entry(entry_bytes);
        while entries.len() < len && !Fault::UnpaddedCommit.is_planted() {
            entries.extend_from_slice(&dummy);
        }
        self.uncommitted = 0;
        Commit(entries)
    }
}
