//! The forest's state, and the changes that both serving and recovery make to it.

use std::collections::VecDeque;
use std::sync::Arc;

use tacit_log::{Keys, Mark};
use tacit_pager::Pager;

use crate::bucket::{Bucket, entry_header};
use crate::buckets::Buckets;
use crate::position::{Label, Lookahead, Place, Position, Positions};
use crate::{BlockId, Geometry, Map};

/// The entries of the stashed blocks whose labels one tree owns.
pub(crate) type Stash = Map<BlockId, Arc<[u8]>>;

/// The proxy's side of the ORAM.
pub struct Forest {
    pub(crate) geometry: Arc<Geometry>,
    pub(crate) keys: Arc<Keys>,
    pub(crate) positions: Positions,
    pub(crate) buckets: Buckets,
    pub(crate) stashes: Vec<Stash>,
    /// The accesses in all intents, and how many of them are not committed yet.
    pub(crate) accesses: u64,
    pub(crate) uncommitted: u64,
    /// How many evictions have taken effect, and how many have been started.
    pub(crate) evicted: u64,
    pub(crate) started: u64,
    /// The committed accesses at the snapshots of the last round of them, latest first.
    pub(crate) snapshots: VecDeque<u64>,
    /// The blocks that have changed while evictions ran, each with how many had been started by then.
    pub(crate) changed: Map<BlockId, u64>,
    /// During a replay, the labels of the stashed blocks, so that it need read no position.
    pub(crate) replayed: Map<BlockId, Label>,
}

impl Forest {
    /// A forest with no block in it and no bucket written.
    pub fn new(geometry: Geometry, keys: Arc<Keys>, pager: &Pager) -> Self {
        Self {
            positions: Positions::new(geometry.blocks, pager),
            buckets: Buckets::default(),
            stashes: vec![Stash::default(); geometry.trees() as usize],
            geometry: Arc::new(geometry),
            keys,
            accesses: 0,
            uncommitted: 0,
            evicted: 0,
            started: 0,
            snapshots: VecDeque::new(),
            changed: Map::default(),
            replayed: Map::default(),
        }
    }

    /// What keeps its steps from waiting for pages of the position map.
    pub fn lookahead(&self) -> Lookahead {
        Lookahead(self.positions.clone())
    }

    /// The keys that seal it.
    pub fn keys(&self) -> &Arc<Keys> {
        &self.keys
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
        self.geometry.buckets() - self.buckets.written(&self.geometry)
    }

    /// The buckets that an earlier key than the current one seals.
    pub fn of_earlier_keys(&self) -> u64 {
        self.buckets.before_key(self.keys.current().number())
    }

    /// The evictions that have been started. A geometry that takes effect now applies from here.
    pub fn evictions_started(&self) -> u64 {
        self.started
    }

    /// Whether no bucket is left, or on its way, of a generation before this one.
    pub fn may_double(&self) -> bool {
        self.evicted >= self.geometry.since && self.buckets.are_from(0, self.geometry.generation)
    }

    /// Whether none is of a spread before this one.
    pub fn is_spread_from(&self, spread: u16) -> bool {
        spread == 0 || self.evicted >= self.geometry.since && self.buckets.are_from(spread, 0)
    }

    /// Takes on another spread or, if [`Forest::may_double`], the next generation. No block moves
    /// and no label changes: each former bucket is split when an eviction next reaches it.
    pub fn reshape(&mut self, geometry: Geometry) {
        self.positions.table.grow(geometry.blocks);
        if geometry.trees() != self.geometry.trees() {
            let empty = vec![Stash::default(); geometry.trees() as usize];
            for (block, entry) in std::mem::replace(&mut self.stashes, empty).into_iter().flatten()
            {
                self.stashes[geometry.tree_of(entry_header(&entry).1)].insert(block, entry);
            }
        }
        self.geometry = Arc::new(geometry);
    }

    /// The most accesses that the next batch may have. The bounds on buckets rest on this.
    pub fn room(&self) -> usize {
        self.room_after(self.evicted)
    }

    /// The same, once this many evictions have taken effect.
    pub fn room_after(&self, evictions: u64) -> usize {
        let Geometry { period, lag, .. } = *self.geometry;
        let limit = (evictions + 1) * u64::from(period) + u64::from(lag);
        (limit.saturating_sub(self.accesses) as usize).min(self.geometry.max_batch())
    }

    /// The last record that no stashed block depends on.
    pub fn flushed(&self) -> Mark {
        let geometry = &*self.geometry;
        let leaves = geometry.width(geometry.levels[0]);
        // The eviction that wrote a tree's highest bucket emptied its stash.
        let flushed = |leaf| {
            let mut path = geometry.heights().rev();
            let top = path.find_map(|height| self.buckets.on_path(geometry, height, leaf));
            top.map(|bucket| bucket.snapshot).unwrap_or_default()
        };
        (0..leaves)
            .step_by((leaves / geometry.trees()) as usize)
            .map(flushed)
            .min()
            .unwrap_or_default()
    }

    /// Forgets a block whose contents nothing needs, so that no eviction carries them along.
    ///
    /// The log does not hold this. Recovery discards the unused blocks again.
    pub fn discard(&mut self, block: BlockId) {
        self.discard_from(block, self.positions.get(block));
    }

    fn discard_from(&mut self, block: BlockId, position: Position) {
        if position.place != Place::Nowhere {
            self.vacate(block, position);
            self.positions.set(block, Position::NOWHERE);
        }
    }

    /// Discards a block if that needs no page to be read, and returns whether it did.
    pub fn try_discard(&mut self, block: BlockId) -> bool {
        self.positions.at_hand(block).map(|position| self.discard_from(block, position)).is_some()
    }

    /// Has the [`Lookahead`] prepare these blocks for that.
    pub fn will_discard(&self, blocks: Vec<BlockId>) {
        *self.positions.to_discard.lock() = blocks;
    }

    /// The written bucket at `height` on a label's path.
    pub(crate) fn holder(&mut self, label: Label, height: u8) -> Option<&mut Bucket> {
        self.buckets.on_path_mut(&self.geometry, height, self.geometry.leaf(label))
    }

    pub(crate) fn stashed(&self, block: BlockId, label: Label) -> Option<&[u8]> {
        self.stashes[self.geometry.tree_of(label)].get(&block).map(|entry| &**entry)
    }

    pub(crate) fn unstash(&mut self, block: BlockId, label: Label) {
        self.stashes[self.geometry.tree_of(label)].remove(&block);
    }

    pub(crate) fn unstash_replayed(&mut self, block: BlockId) {
        if !self.replayed.is_empty()
            && let Some(label) = self.replayed.remove(&block)
        {
            self.unstash(block, label);
        }
    }

    /// Makes a block's present copy stale.
    fn vacate(&mut self, block: BlockId, Position { label, place }: Position) {
        if self.started > self.evicted {
            self.changed.insert(block, self.started);
        }
        self.unstash_replayed(block);
        match place {
            Place::Nowhere => {}
            Place::Stash => self.unstash(block, label),
            Place::Bucket { height, slot } => {
                if let Some(bucket) = self.holder(label, height) {
                    bucket.live.set(slot, false);
                }
            }
        }
    }

    /// Puts a committed entry in the stash, under its new label.
    pub(crate) fn stash(&mut self, entry: &[u8]) {
        let block = entry_header(entry).0;
        self.vacate(block, self.positions.get(block));
        self.put_in_stash(entry);
    }

    /// The same for a block that is there no more.
    pub(crate) fn put_in_stash(&mut self, entry: &[u8]) {
        let (block, label) = entry_header(entry);
        self.positions.set(block, Position { label, place: Place::Stash });
        self.stashes[self.geometry.tree_of(label)].insert(block, entry.into());
    }
}
