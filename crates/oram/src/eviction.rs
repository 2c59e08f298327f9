//! Evictions: rewriting one path in the background while reads go on.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
use rand::CryptoRng;
use tacit_log::{Durable, Garbage, Keys, Mark, ObjectId, Salt};

use crate::bucket::{Bucket, BucketFile, SlotSet, dummy_entry, entry_header, permutation};
use crate::position::{Label, Place, Position};
use crate::{BlockId, Error, Fault, Forest, Geometry, Result};

/// All that is needed to rewrite one path. Running it again gives the same bytes.
pub struct Eviction {
    number: u64,
    snapshot: Mark,
    geometry: Arc<Geometry>,
    keys: Arc<Keys>,
    /// The path's written buckets, with the slots that were live at the snapshot.
    sources: Vec<(Arc<BucketFile>, SlotSet)>,
    stash: Vec<Arc<[u8]>>,
    targets: Vec<ObjectId>,
}

/// A bucket to create: its name and its bytes.
pub type NewBucket = (Arc<str>, Bytes);

struct Written {
    bucket: Bucket,
    blocks: Vec<(BlockId, Label, u16)>,
}

/// An eviction whose buckets are written, and which has yet to take effect.
pub struct Evicted {
    /// Its place in the order of evictions.
    pub number: u64,
    /// The slots that it read and wrote.
    pub slots_moved: u64,
    snapshot: Mark,
    levels: Vec<Written>,
}

/// What the log says of an eviction.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct EvictionNote {
    pub(crate) number: u64,
    pub(crate) snapshot: Mark,
    /// For each level, the new bucket and the block that moved to each of its slots, if any.
    pub(crate) levels: Vec<(ObjectId, Vec<BlockId>)>,
}

impl Eviction {
    /// The buckets to read, whole.
    pub fn sources(&self) -> Vec<String> {
        self.sources.iter().map(|(file, _)| file.name.to_string()).collect()
    }

    /// Turns the old buckets into the new ones, with each block as deep as it can go.
    pub fn run(&self, mut sources: Vec<Vec<u8>>) -> Result<(Evicted, Vec<NewBucket>)> {
        assert_eq!(sources.len(), self.sources.len(), "an eviction needs all its buckets");
        let (tree, leaf) = self.geometry.eviction_path(self.number);
        let shape = &self.geometry.trees[tree];
        let mut entries: Vec<Vec<&[u8]>> = vec![Vec::new(); shape.levels.len()];
        let level_for = |entry: &[u8]| shape.shared_level(leaf, shape.leaf(entry_header(entry).1));
        let mut slots_moved = 0;
        for ((file, live), object) in self.sources.iter().zip(&mut sources) {
            for (slot, entry) in file.open(object)?.enumerate() {
                slots_moved += 1;
                if live.contains(slot) {
                    entries[level_for(entry)].push(entry);
                }
            }
        }
        for entry in &self.stash {
            entries[level_for(entry)].push(entry);
        }

        let (mut levels, mut objects) = (Vec::new(), Vec::new());
        for (level, entries) in entries.iter().enumerate() {
            let (written, object) = self.write(tree, shape.node(level, leaf), level, entries)?;
            slots_moved += shape.levels[level].slots() as u64;
            objects.push((Arc::clone(&written.bucket.file.name), object));
            levels.push(written);
        }
        Ok((Evicted { number: self.number, slots_moved, snapshot: self.snapshot, levels }, objects))
    }

    fn write(
        &self,
        tree: usize,
        node: usize,
        level: usize,
        entries: &[&[u8]],
    ) -> Result<(Written, Bytes)> {
        let (id, shape) = (self.targets[level], self.geometry.trees[tree].levels[level]);
        if entries.len() > shape.real.into() {
            return Err(Error::BoundHit("real"));
        }
        let mut order = permutation(&self.keys, id.salt, shape);
        if Fault::DummiesInOrder.is_planted() {
            order[..shape.dummy.into()].sort_unstable();
        }
        let (dummies, reals) = order.split_at(shape.dummy.into());
        let dummy = dummy_entry(self.geometry.entry_bytes());
        let mut contents = vec![&dummy[..]; shape.slots()];
        let mut blocks = Vec::with_capacity(entries.len());
        for (&entry, &slot) in entries.iter().zip(reals) {
            contents[usize::from(slot)] = entry;
            let (block, label) = entry_header(entry);
            blocks.push((block, label, slot));
        }

        let file = BucketFile::new(&self.geometry, &self.keys, tree, node, id);
        let mut object = Vec::with_capacity(file.bytes);
        object.extend_from_slice(file.key.prefix());
        for entry in contents {
            object.extend_from_slice(entry);
            object.extend_from_slice(&[0; tacit_log::TAG_BYTES]);
        }
        let slots = object[tacit_log::PREFIX_BYTES..].chunks_exact_mut(file.slot_bytes);
        (0..).zip(slots).for_each(|(slot, bytes)| file.key.seal(slot, b"", bytes));
        let live = SlotSet::new(shape);
        let bucket = Bucket { file: Arc::new(file), reads: 0, dummies: dummies.into(), live };
        Ok((Written { bucket, blocks }, object.into()))
    }
}

impl Forest {
    /// Snapshots the next eviction, if one is due and may run.
    ///
    /// The forest must hold nothing newer than `durable`. `fence` is this writer's.
    pub fn start_eviction(
        &mut self,
        durable: &Durable,
        fence: u64,
        rng: &mut impl CryptoRng,
    ) -> Option<Eviction> {
        let due = self.committed() / u64::from(self.geometry.period);
        // A tree runs one eviction at a time.
        if self.started >= due || self.started - self.evicted >= self.trees.len() as u64 {
            return None;
        }
        let number = self.started;
        self.started += 1;
        let (tree, leaf) = self.geometry.eviction_path(number);
        let (shape, state) = (&self.geometry.trees[tree], &self.trees[tree]);
        let path = (0..shape.levels.len()).map(|level| &state.buckets[shape.node(level, leaf)]);
        let snapshot = durable.mark();
        let target = |_| ObjectId { fence, snapshot: snapshot.number, salt: Salt::fresh(rng) };
        Some(Eviction {
            number,
            snapshot,
            geometry: Arc::clone(&self.geometry),
            keys: Arc::clone(&self.keys),
            sources: path.flatten().map(|old| (Arc::clone(&old.file), old.live.clone())).collect(),
            stash: state.stash.values().cloned().collect(),
            targets: shape.levels.iter().map(target).collect(),
        })
    }

    /// Makes the next eviction take effect with log record `record`.
    ///
    /// Returns the note for that record, and the buckets that it retires.
    ///
    /// # Panics
    /// If the eviction is not the next, or a batch is not committed.
    pub fn finish_eviction(
        &mut self,
        evicted: Evicted,
        record: u64,
    ) -> (EvictionNote, Vec<Garbage>) {
        assert!(
            evicted.number == self.evicted && self.uncommitted == 0,
            "an eviction must wait its turn"
        );
        let (tree, leaf) = self.geometry.eviction_path(evicted.number);
        let (shape, state) = (&self.geometry.trees[tree], &mut self.trees[tree]);
        let (mut levels, mut retired) = (Vec::new(), Vec::new());
        for (level, Written { mut bucket, blocks }) in evicted.levels.into_iter().enumerate() {
            let mut moved = vec![BlockId::NONE; shape.levels[level].slots()];
            // In a loop of their own, these reads of memory overlap.
            let now: Vec<Position> =
                blocks.iter().map(|&(block, ..)| self.positions.get(block)).collect();
            for ((block, label, slot), now) in blocks.into_iter().zip(now) {
                // Any change since the snapshot gave the block a new label.
                if now.label != label || now.place == Place::Nowhere {
                    continue;
                }
                if now.place == Place::Stash {
                    state.stash.remove(&block);
                }
                let place = Place::Bucket { level: level as u8, slot };
                self.positions.set(block, Position { label, place });
                bucket.live.set(slot, true);
                moved[usize::from(slot)] = block;
            }
            levels.push((bucket.file.id, moved));
            if let Some(old) = state.buckets[shape.node(level, leaf)].replace(bucket) {
                retired.push(Garbage {
                    name: old.file.name.to_string(),
                    life: old.file.id.snapshot..record,
                });
            }
        }
        state.flushed = evicted.snapshot;
        self.evicted += 1;
        (EvictionNote { number: evicted.number, snapshot: evicted.snapshot, levels }, retired)
    }
}
