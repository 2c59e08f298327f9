//! Evictions: rewriting one path in the background while reads go on.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
use rand::CryptoRng;
use tacit_log::{Garbage, Mark, ObjectId, Salt};

use crate::bucket::{Bucket, BucketFile, SlotSet, Version, permutation};
use crate::geometry::Node;
use crate::position::Label;
use crate::{BlockId, Error, Forest, Geometry, Result};

/// All that is needed to rewrite one path. Running it again gives the same bytes.
pub struct Eviction {
    pub(crate) number: u64,
    pub(crate) snapshot: Mark,
    pub(crate) geometry: Arc<Geometry>,
    /// The path's written buckets, with the slots that were live at the snapshot.
    pub(crate) sources: Vec<(Arc<BucketFile>, SlotSet)>,
    pub(crate) stash: Vec<Arc<[u8]>>,
    /// A public bound on the mean length of `stash`.
    pub(crate) stash_mean: f64,
    /// The new buckets, lowest first. A former bucket gives way to both its halves.
    pub(crate) targets: Vec<Arc<BucketFile>>,
}

/// A bucket to create: its name and its bytes.
pub type NewBucket = (Arc<str>, Bytes);

pub(crate) struct Written {
    pub bucket: Bucket,
    pub blocks: Vec<(BlockId, Label, u16)>,
}

/// An eviction whose buckets are written, and which has yet to take effect.
pub struct Evicted {
    /// Its place in the order of evictions.
    pub number: u64,
    /// The slots that it read and wrote.
    pub slots_moved: u64,
    snapshot: Mark,
    pub(crate) written: Vec<Written>,
}

/// What the log says of an eviction.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct EvictionNote {
    pub(crate) number: u64,
    pub(crate) snapshot: Mark,
    /// Each new bucket, and the block that moved to each of its slots, if any.
    pub(crate) buckets: Vec<(Version, Vec<BlockId>)>,
}

impl Eviction {
    /// The buckets to read, whole.
    pub fn sources(&self) -> Vec<String> {
        self.sources.iter().map(|(file, _)| file.name.to_string()).collect()
    }

    /// The buckets that it creates.
    pub fn targets(&self) -> &[Arc<BucketFile>] {
        &self.targets
    }

    /// Gives each of a new bucket's blocks its slot.
    pub(crate) fn lay_out(
        &self,
        file: &Arc<BucketFile>,
        blocks: impl ExactSizeIterator<Item = (BlockId, Label)>,
    ) -> Result<Written> {
        let level = file.level;
        if blocks.len() > level.real.into() {
            return Err(Error::BoundHit("a bucket ran out of real slots"));
        }
        let order = permutation(file);
        let (dummies, reals) = order.split_at(level.dummy.into());
        let blocks =
            blocks.zip(reals).map(|((block, label), &slot)| (block, label, slot)).collect();
        let dummies = dummies[..dummies.len().min(self.geometry.dummies_at_once())].into();
        let bucket = Bucket { dummies, ..Bucket::new(Arc::clone(file), self.snapshot, 0) };
        Ok(Written { bucket, blocks })
    }

    pub(crate) fn done(&self, written: Vec<Written>) -> Evicted {
        let files = self.sources.iter().map(|(file, _)| file).chain(&self.targets);
        let slots_moved = files.map(|file| file.level.slots() as u64).sum();
        Evicted { number: self.number, slots_moved, snapshot: self.snapshot, written }
    }
}

impl Forest {
    /// Snapshots the next eviction, if one is due and may run.
    ///
    /// The forest must hold nothing newer than the durable record `snapshot`. `fence` is this writer's.
    pub fn start_eviction(
        &mut self,
        snapshot: Mark,
        fence: u64,
        rng: &mut impl CryptoRng,
    ) -> Option<Eviction> {
        let (geometry, number) = (&self.geometry, self.started);
        let period = u64::from(geometry.period);
        // A tree runs one eviction at a time, and so does a former one.
        let trees = geometry.former.last().map_or(geometry.trees(), |&root| geometry.width(root));
        if number >= self.committed() / period || number - self.evicted >= trees.into() {
            return None;
        }
        let leaf = geometry.eviction_leaf(number);
        let (mut sources, mut nodes) = (Vec::new(), Vec::new());
        for height in geometry.heights() {
            let (node, old) =
                (geometry.node(height, leaf), self.buckets.on_path(geometry, height, leaf));
            sources.extend(old.map(|old| (Arc::clone(&old.file), old.live.clone())));
            let is_former = old.is_some_and(|old| old.file.version.node != node);
            let halves = u32::from(is_former && geometry.halvings(height) == Some(1));
            nodes.extend(
                (node.place & !halves..=node.place | halves).map(|place| Node { place, ..node }),
            );
        }
        let roots = nodes.iter().filter(|node| node.height + 1 == geometry.heights().end);
        let stash = roots.clone().flat_map(|root| self.stashes[root.place as usize].values());
        // These trees' last eviction saw every access up to its snapshot, and at least until it fell due.
        let round = u64::from(geometry.trees()) / roots.count() as u64;
        let seen = self.snapshots.get(round as usize - 1).copied();
        let stashed =
            self.committed() - seen.unwrap_or((number + 1).saturating_sub(round) * period);
        let target = |&node| {
            let id = ObjectId { fence, snapshot: snapshot.number, salt: Salt::fresh(rng) };
            let key = self.keys.current().number();
            BucketFile::new(
                geometry,
                &self.keys,
                Version { spread: geometry.spread, node, id, key },
            )
            .expect("the node is of this generation")
        };
        let eviction = Eviction {
            number,
            snapshot,
            geometry: Arc::clone(geometry),
            sources,
            stash: stash.cloned().collect(),
            stash_mean: stashed as f64 / round as f64,
            targets: nodes.iter().map(target).collect(),
        };
        self.started += 1;
        self.snapshots.push_front(self.committed());
        self.snapshots.truncate(self.geometry.trees() as usize);
        Some(eviction)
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
        let (mut buckets, mut retired) = (Vec::new(), Vec::new());
        for Written { mut bucket, blocks } in evicted.written {
            let version = bucket.file.version;
            let mut moved = vec![BlockId::NONE; bucket.file.level.slots()];
            for (block, label, slot) in blocks {
                if self.changed.get(&block).is_some_and(|&started| started > evicted.number) {
                    continue;
                }
                self.unstash(block, label);
                bucket.live.set(slot, true);
                moved[usize::from(slot)] = block;
            }
            self.positions.move_to(version.node.height, &moved);
            buckets.push((version, moved));
            retired.extend(self.buckets.put(&self.geometry, bucket).map(|old| Garbage {
                name: old.file.name.to_string(),
                life: old.snapshot.number..record,
            }));
        }
        self.evicted += 1;
        self.changed.retain(|_, started| *started > self.evicted);
        (EvictionNote { number: evicted.number, snapshot: evicted.snapshot, buckets }, retired)
    }
}
