//! The public parameters, and the sizes that follow from them.

use serde::{Deserialize, Serialize};

use crate::{Batch, Counts};

/// The clear bytes before an object, and the tag after a slot.
pub(crate) const PREFIX: u64 = 24;
const TAG: u64 = 16;
const MARK: u64 = 40;
const OBJECT_ID: u64 = 32;
/// The count before a list.
const COUNT: u64 = 4;
pub(crate) const FENCE_BYTES: u64 = PREFIX + 1 + 32 + TAG;
/// A commit's room for changes to the directory, for each access.
const ALLOWANCE: u64 = 100;
/// On a clock, it has that room for this many more.
const EXTRA_ALLOWANCES: u64 = 64;

/// The sizes of a store, which its header fixes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// The number of blocks.
    pub blocks: u32,
    /// The bytes in a block.
    pub block_size: u32,
    /// The accesses from one eviction to the next.
    pub period: u32,
    /// How many accesses late an eviction may take effect.
    pub lag: u32,
    /// How many evictions may run at once.
    pub evictors: u32,
    /// The number of trees.
    pub trees: u32,
    /// The children of an inner bucket.
    pub arity: u32,
    /// The slots of a bucket on each level, root first.
    pub slots: Vec<u16>,
    /// The pieces of a checkpoint.
    pub pieces: u8,
    /// The room in each for keys.
    pub piece_room: u64,
    /// The accesses from one piece to the next.
    pub piece_period: u64,
}

impl Shape {
    /// Whether a store could have it. That keeps every sum here from overflowing.
    pub(crate) fn is_possible(&self) -> bool {
        let leaves = u64::from(self.arity).checked_pow(self.slots.len().saturating_sub(1) as u32);
        (1..=16).contains(&self.slots.len())
            && self.slots.iter().all(|&slots| slots > 0)
            && (2..=64).contains(&self.arity)
            && self.trees <= 1 << 16
            && leaves.is_some_and(|leaves| {
                (1..=u64::from(self.blocks).min(1 << 24))
                    .contains(&leaves.saturating_mul(self.trees.into()))
            })
            && self.block_size <= 1 << 20
            && (1..=self.lag).contains(&self.period)
            && self.lag <= 1 << 16
            && (1..=16).contains(&self.evictors)
            && self.pieces > 0
            && self.piece_room < 1 << 48
            && (1..1 << 48).contains(&self.piece_period)
    }

    /// The buckets on a level of one tree.
    pub fn width(&self, level: usize) -> u64 {
        u64::from(self.arity).pow(level as u32)
    }

    /// The leaves of all trees.
    pub fn leaves(&self) -> u64 {
        u64::from(self.trees) * self.width(self.slots.len() - 1)
    }

    /// The index in a bucket's name, from its place among those on its level of the whole forest.
    pub(crate) fn index(&self, level: usize, place: u64) -> u64 {
        let above: u64 = (0..level).map(|level| self.width(level)).sum();
        (place / self.width(level)) << 32 | (above + place % self.width(level))
    }

    /// The level and the place of the bucket with this index.
    pub(crate) fn place(&self, index: u64) -> Option<(usize, u64)> {
        let (tree, mut node) = (index >> 32, index & u64::from(u32::MAX));
        for level in (0..self.slots.len()).filter(|_| tree < self.trees.into()) {
            if node < self.width(level) {
                return Some((level, tree * self.width(level) + node));
            }
            node -= self.width(level);
        }
        None
    }

    /// The leaf that a bucket's name stands for, among those of all trees, if it is a leaf's.
    pub fn leaf_of(&self, name: &str) -> Option<u64> {
        let [index, _, _] = crate::trace::numbers(crate::trace::stem(name), "bucket")?;
        self.place(index).filter(|&(level, _)| level + 1 == self.slots.len()).map(|(_, leaf)| leaf)
    }

    /// The indices of the buckets that an eviction rewrites, root first.
    pub(crate) fn eviction_path(&self, number: u64) -> Vec<u64> {
        let (trees, arity) = (u64::from(self.trees), u64::from(self.arity));
        let (mut place, mut turn) = (number % trees, number / trees);
        let step = |level| {
            let index = self.index(level, place);
            (place, turn) = (place * arity + turn % arity, turn / arity);
            index
        };
        (0..self.slots.len()).map(step).collect()
    }

    pub(crate) fn slot_bytes(&self) -> u64 {
        12 + u64::from(self.block_size) + TAG
    }

    pub(crate) fn bucket_bytes(&self, level: usize) -> u64 {
        PREFIX + u64::from(self.slots[level]) * self.slot_bytes()
    }

    pub(crate) fn piece_bytes(&self, piece: u64) -> u64 {
        let edge = |piece| u64::from(self.blocks) * piece / u64::from(self.pieces);
        PREFIX + (edge(piece + 1) - edge(piece)) * 15 + self.piece_room + TAG
    }

    /// The size of a record that commits `open`.
    pub(crate) fn record_bytes(&self, open: Batch, counts: Counts) -> u64 {
        let commit = COUNT + open.slots() * (self.slot_bytes() - TAG);
        let allowances = open.slots() + counts.tick.map_or(0, |_| EXTRA_ALLOWANCES);
        let changes = COUNT + allowances * ALLOWANCE + 9;
        let levels = self.slots.iter().map(|&slots| OBJECT_ID + COUNT + 4 * u64::from(slots));
        let eviction = 8 + MARK + COUNT + levels.sum::<u64>();
        let evictions = COUNT + u64::from(counts.evictions) * eviction;
        let piece = 1 + u64::from(counts.piece) * (OBJECT_ID + MARK);
        let access = 12 + 2 * self.slots.len() as u64;
        let intent = 2 * COUNT + u64::from(counts.batch.reads) * access + 4;
        PREFIX + 1 + commit + changes + evictions + piece + intent + TAG
    }

    /// The size of a floor, once this many fences, buckets and pieces are written.
    pub(crate) fn floor_bytes(&self, fences: u64, buckets: u64, pieces: u64) -> u64 {
        let (trees, levels) = (u64::from(self.trees), self.slots.len());
        let geometry = 20 + COUNT + trees * (14 + COUNT + 4 * levels as u64);
        let nodes: u64 = (0..levels).map(|level| self.width(level)).sum();
        let forest = 16 + COUNT + trees * (MARK + COUNT + nodes) + buckets * (OBJECT_ID + 2);
        let checkpoint = 8 + COUNT + u64::from(self.pieces) + pieces * (OBJECT_ID + MARK);
        PREFIX + 2 * MARK + COUNT + fences * MARK + COUNT + geometry + forest + checkpoint + TAG
    }
}

/// One rate of a clocked pace. An epoch is its read batches, and one write batch with the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rung {
    /// R: the read batches in an epoch.
    pub read_batches: u32,
    /// The paths that each reads.
    pub read_batch: u32,
    /// The blocks that an epoch writes with no read.
    pub write_batch: u32,
    /// The microseconds from one read batch to the next.
    pub interval: u64,
}

impl Rung {
    /// Its accesses a second.
    pub fn rate(&self) -> f64 {
        let batches = f64::from(self.read_batches);
        let accesses = f64::from(self.read_batch) + f64::from(self.write_batch) / batches;
        accesses * 1e6 / self.interval as f64
    }

    /// The batch at this place in an epoch.
    pub fn batch(&self, place: u32) -> Batch {
        let is_last = place + 1 == self.read_batches;
        Batch { reads: self.read_batch, writes: if is_last { self.write_batch } else { 0 } }
    }

    /// The accesses of its largest batch.
    pub fn most(&self) -> u64 {
        u64::from(self.read_batch) + u64::from(self.write_batch)
    }
}

/// A clocked pace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    /// The ladder, fastest first. A fixed pace has one rung.
    pub rungs: Vec<Rung>,
    /// The microseconds for which a choice of rung holds: `u64::MAX` at a fixed pace.
    pub window: u64,
}

impl Schedule {
    /// Whether no rung is ever chosen.
    pub fn is_fixed(&self) -> bool {
        self.window == u64::MAX
    }

    /// The most that the choices of rung can tell the store in a day.
    pub fn bits_per_day(&self) -> f64 {
        (self.rungs.len() as f64).log2() * 86_400e6 / self.window as f64
    }

    pub(crate) fn is_possible(&self, shape: &Shape) -> bool {
        let is_possible = |rung: &Rung| {
            rung.read_batches > 0
                && rung.most() <= u64::from(shape.lag / 2)
                && (1..1 << 40).contains(&rung.interval)
        };
        self.window > 0 && !self.rungs.is_empty() && self.rungs.iter().all(is_possible)
    }
}
