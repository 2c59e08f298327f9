//! An epoch's accesses: the intent, the reads that it allows, and the commit.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use rand::CryptoRng;
use tacit_log::Durable;

use crate::bucket::{dummy_entry, entry_header, id_and_label};
use crate::geometry::{ENTRY_HEADER, ID_AND_LABEL};
use crate::position::{Label, Place, Position};
use crate::reads::NOTHING;
use crate::{BlockId, EpochBlocks, Error, Forest, Map, Opened, Reads, Result};

/// How many blocks' positions are fetched from memory together.
const AT_ONCE: usize = 256;

#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub(crate) struct Access {
    pub block: BlockId,
    pub leaf: u32,
}

/// The slots that a batch will read, and the blocks behind them. Its size shows only their count.
#[derive(Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct Intent {
    pub(crate) accesses: Vec<Access>,
    /// One slot for each level of each access, leaf first.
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
        // A batch with no access only commits, which loses nothing and lets evictions take effect.
        let stashed: usize = self.stashes.iter().map(Map::len).sum();
        if accesses > 0 && stashed as u64 > self.geometry.stash_bound() {
            return Err(Error::BoundHit("the stash has passed its bound"));
        }
        let mut seen: Map<BlockId, ()> = Map::default();
        seen.reserve(blocks.len());
        let mut intent = Intent { writes, ..Intent::default() };
        let blocks: Vec<_> = blocks
            .iter()
            .map(|block| block.filter(|&block| seen.insert(block, ()).is_none()))
            .collect();
        self.positions.warm(blocks.iter().flatten().copied());
        let window = self.geometry.dummies_at_once();
        for block in &blocks {
            let known = block.map(|block| self.positions.get(block));
            let random = Position { label: Label::fresh(rng), place: Place::Nowhere };
            // A stashed block has its own path read too: which blocks are still in the stash
            // depends on their labels, so skipping those paths would skew the rest.
            let position = known.filter(|known| known.place != Place::Nowhere).unwrap_or(random);
            let leaf = self.geometry.leaf(position.label);
            for height in self.geometry.heights() {
                let Some(bucket) = self.buckets.on_path_mut(&self.geometry, height, leaf) else {
                    intent.slots.push(0);
                    continue;
                };
                let dummy = bucket.next_dummy(window);
                let dummy = dummy.ok_or(Error::BoundHit("a bucket ran out of dummy slots"))?;
                intent.slots.push(match position.place {
                    Place::Bucket { height: own, slot } if own == height => slot,
                    _ => dummy,
                });
            }
            intent.accesses.push(Access { block: block.unwrap_or(BlockId::NONE), leaf });
        }
        self.accesses += accesses as u64;
        self.uncommitted = accesses as u64;
        Ok(intent)
    }

    /// The reads of an intent. They use up the proof that it is durable.
    pub fn reads(&self, intent: &Intent, _: Durable) -> Reads {
        let geometry = &self.geometry;
        let mut all = Vec::with_capacity(intent.slots.len());
        self.positions.warm(intent.blocks());
        let paths = intent.accesses.iter().zip(intent.slots.chunks(geometry.levels.len()));
        for (access, (&Access { block, leaf }, slots)) in (0..).zip(paths) {
            let place = (block != BlockId::NONE).then(|| self.positions.get(block).place);
            for (height, &slot) in (0..).zip(slots) {
                let Some(bucket) = self.buckets.on_path(geometry, height, leaf) else { continue };
                let is_own = place == Some(Place::Bucket { height, slot });
                let wanted_by = if is_own { access } else { NOTHING };
                all.push((bucket.file.version.node, slot, wanted_by, &bucket.file));
            }
        }
        all.sort_unstable_by_key(|&(node, slot, ..)| (node, slot));
        let files = all.chunk_by(|a, b| a.0 == b.0).map(|run| {
            (Arc::clone(run[0].3), run.iter().map(|&(_, slot, access, _)| (slot, access)).collect())
        });
        Reads::new(Arc::clone(geometry), files.collect(), intent.reads())
    }

    /// Takes the intent's blocks from the slots that were read or from the stash.
    pub fn fetch(&self, intent: &Intent, opened: &Opened) -> Result<EpochBlocks> {
        let mut batch = EpochBlocks::new(intent.accesses(), self.geometry.block_size as usize);
        self.positions.warm(intent.blocks());
        for (access, &Access { block, .. }) in intent.accesses.iter().enumerate() {
            if block == BlockId::NONE {
                continue;
            }
            let data = batch.add(block);
            let Position { label, place } = self.positions.get(block);
            let entry = match place {
                Place::Nowhere => continue,
                Place::Stash => self.stashed(block, label),
                Place::Bucket { .. } => opened.entry(access, self.geometry.entry_bytes()),
            };
            let entry = entry.filter(|entry| entry_header(entry) == (block, label));
            let entry = entry.ok_or_else(|| tacit_log::Error::malformed("the position map"))?;
            data.copy_from_slice(&entry[ENTRY_HEADER..]);
        }
        Ok(batch)
    }

    /// Gives each block a fresh label and puts it in the stash.
    pub fn commit(&mut self, mut batch: EpochBlocks, rng: &mut impl CryptoRng) -> Commit {
        let entry_bytes = self.geometry.entry_bytes();
        let len = batch.slots * entry_bytes;
        let mut entries = Vec::with_capacity(len);
        for (block, data) in batch.iter_mut() {
            entries.extend_from_slice(&id_and_label(block, Label::fresh(rng)));
            entries.extend_from_slice(&[0; ENTRY_HEADER - ID_AND_LABEL]);
            entries.extend_from_slice(data);
        }
        for (blocks, entries) in
            batch.ids().chunks(AT_ONCE).zip(entries.chunks(AT_ONCE * entry_bytes))
        {
            self.positions.warm(blocks.iter().copied());
            entries.chunks(entry_bytes).for_each(|entry| self.stash(entry));
        }
        let dummy = dummy_entry(entry_bytes);
        while entries.len() < len {
            entries.extend_from_slice(&dummy);
        }
        self.uncommitted = 0;
        Commit(entries)
    }
}
