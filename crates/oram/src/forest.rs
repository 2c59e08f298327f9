//! The forest's state, and the changes that both serving and recovery make to it.

use std::sync::Arc;

use tacit_log::{Keys, Mark};

use crate::bucket::{Bucket, entry_header};
use crate::position::{Label, Place, Position, Positions};
use crate::{BlockId, Geometry, Map};

pub(crate) struct TreeState {
    /// `None` for a bucket that has never been written.
    pub buckets: Vec<Option<Bucket>>,
    /// The entries of the stashed blocks whose labels this tree owns.
    pub stash: Map<BlockId, Arc<[u8]>>,
    /// The snapshot of the last eviction, which emptied the stash.
    pub flushed: Mark,
}

/// The proxy's side of the ORAM.
pub struct Forest {
    pub(crate) geometry: Arc<Geometry>,
    pub(crate) keys: Arc<Keys>,
    pub(crate) positions: Positions,
    pub(crate) trees: Vec<TreeState>,
    /// The accesses in all intents, and how many of them are not committed yet.
    pub(crate) accesses: u64,
    pub(crate) uncommitted: u64,
    /// How many evictions have taken effect, and how many have been started.
    pub(crate) evicted: u64,
    pub(crate) started: u64,
}

impl Forest {
    /// A forest with no block in it and no bucket written.
    pub fn new(geometry: Geometry, keys: Arc<Keys>) -> Self {
        let trees = geometry.trees.iter().map(|tree| TreeState {
            buckets: (0..tree.nodes()).map(|_| None).collect(),
            stash: Map::default(),
            flushed: Mark::default(),
        });
        Self {
            positions: Positions::new(geometry.blocks),
            trees: trees.collect(),
            geometry: Arc::new(geometry),
            keys,
            accesses: 0,
            uncommitted: 0,
            evicted: 0,
            started: 0,
        }
    }

    /// The forest's shape.
    pub fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    /// The accesses so far.
    pub fn accesses(&self) -> u64 {
        self.accesses
    }

    /// Those of them that are committed.
    pub fn committed(&self) -> u64 {
        self.accesses - self.uncommitted
    }

    /// The evictions that have taken effect.
    pub fn evictions(&self) -> u64 {
        self.evicted
    }

    /// The buckets that no eviction has reached yet.
    pub fn unwritten_buckets(&self) -> u64 {
        // Evictions go round the trees, and round each level of a tree, so the count follows.
        let trees = self.geometry.trees.len() as u64;
        let shape = &self.geometry.trees[0];
        let widths = (0..shape.levels.len() as u32).map(|depth| u64::from(shape.arity).pow(depth));
        widths.map(|width| (trees * width).saturating_sub(self.evicted)).sum()
    }

    /// The most accesses that the next batch may have. The bounds on buckets rest on this.
    pub fn room(&self) -> usize {
        let Geometry { period, lag, .. } = *self.geometry;
        let limit = (self.evicted + 1) * u64::from(period) + u64::from(lag);
        (limit.saturating_sub(self.accesses) as usize).min(self.geometry.max_batch())
    }

    /// The last record that no stashed block depends on.
    pub fn flushed(&self) -> Mark {
        self.trees.iter().map(|tree| tree.flushed).min().unwrap_or_default()
    }

    /// Forgets a block whose contents nothing needs, so that no eviction carries them along.
    ///
    /// The log does not hold this. Recovery discards the unused blocks again.
    pub fn discard(&mut self, block: BlockId) {
        if self.positions.get(block).place != Place::Nowhere {
            self.vacate(block);
            self.positions.set(block, Position { label: Label(0), place: Place::Nowhere });
        }
    }

    /// The tree and the bucket at `level` on a label's path.
    pub(crate) fn locate(&self, label: Label, level: u8) -> (usize, usize) {
        let tree = self.geometry.tree_of(label);
        let shape = &self.geometry.trees[tree];
        (tree, shape.node(level.into(), shape.leaf(label)))
    }

    /// Makes a block's present copy stale.
    fn vacate(&mut self, block: BlockId) {
        let Position { label, place } = self.positions.get(block);
        match place {
            Place::Nowhere => {}
            Place::Stash => drop(self.trees[self.geometry.tree_of(label)].stash.remove(&block)),
            Place::Bucket { level, slot } => {
                let (tree, node) = self.locate(label, level);
                if let Some(bucket) = &mut self.trees[tree].buckets[node] {
                    bucket.live.set(slot, false);
                }
            }
        }
    }

    /// Puts a committed entry in the stash, under its new label.
    pub(crate) fn stash(&mut self, entry: &[u8]) {
        let (block, label) = entry_header(entry);
        self.vacate(block);
        self.positions.set(block, Position { label, place: Place::Stash });
        self.trees[self.geometry.tree_of(label)].stash.insert(block, entry.into());
    }
}
