//! The public parameters, and the sizes that follow from them.

use serde::{Deserialize, Serialize};

use crate::{BatchSize, Counts};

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
/// At a padded pace, it has that room for this many more.
const EXTRA_ALLOWANCES: u64 = 64;

/// Keys and blocks are dealt into this many shards, and a piece holds a run of them.
pub(crate) const SHARDS: u64 = 64;
/// A bucket's index, its object's id and its key's generation. A piece has its snapshot too.
const VERSION: u64 = 8 + OBJECT_ID + 2;
const PIECE_NOTE: u64 = 2 + OBJECT_ID + MARK;
/// The pace that a store remembers, of any kind.
const PACE: u64 = 37;

/// The buckets at one height.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Level {
    /// There are [`Shape::base`] times two to this power.
    pub shift: u8,
    /// The slots of each.
    pub slots: u16,
}

/// A bucket's generation, its height and its place on that level.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Node {
    pub generation: u8,
    pub height: usize,
    pub place: u64,
}

impl Node {
    /// The node that a bucket's name stands for.
    pub fn of(name: &str) -> Option<Self> {
        let [index, _, _] = crate::trace::numbers(crate::trace::stem(name), "bucket")?;
        let (generation, height) = ((index >> 40) as u8, usize::from((index >> 32) as u8));
        Some(Self { generation, height, place: index & u64::from(u32::MAX) })
    }
}

/// The sizes of a store, from one step of its growth to the next.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
    /// The number of trees that the store began with.
    pub base: u32,
    /// How often it has doubled.
    pub generation: u8,
    /// The number of the list of stores that new buckets go to.
    pub spread: u16,
    /// The levels, leaves first.
    pub levels: Vec<Level>,
    /// Those of the generation before.
    pub former: Vec<Level>,
    /// The pieces of a checkpoint.
    pub pieces: u8,
    /// The room in each for keys.
    pub piece_room: u64,
    /// The accesses from one piece to the next.
    pub piece_period: u64,
    /// Whether its layout holds a pace. None did in format version 1, whose traces lack this.
    #[serde(default)]
    pub has_pace: bool,
}

impl Shape {
    /// Whether a store could have it. That keeps every sum here from overflowing.
    pub(crate) fn is_possible(&self) -> bool {
        let are_levels = |levels: &[Level]| {
            levels.len() <= 32
                && levels.iter().all(|level| level.slots > 0 && level.shift < 28)
                && levels
                    .windows(2)
                    .all(|two| (1..=6).contains(&two[0].shift.saturating_sub(two[1].shift)))
        };
        let halves = |(now, was): (&Level, &Level)| now.shift.wrapping_sub(was.shift) <= 1;
        !self.levels.is_empty()
            && are_levels(&self.levels)
            && are_levels(&self.former)
            && self.former.len() <= self.levels.len()
            && self.former.is_empty() == (self.generation == 0)
            && self.levels.iter().zip(&self.former).all(halves)
            && (1..=u64::from(self.blocks).min(1 << 27)).contains(&self.leaves())
            && self.trees() <= 1 << 20
            && self.block_size <= 1 << 20
            && (1..=self.lag).contains(&self.period)
            && self.lag <= 1 << 16
            && (1..=16).contains(&self.evictors)
            && self.pieces.is_power_of_two()
            && u64::from(self.pieces) <= SHARDS
            && self.piece_room < 1 << 48
            && (1..1 << 48).contains(&self.piece_period)
    }

    /// Whether one store could have both, at different times.
    pub(crate) fn is_compatible(&self, other: &Self) -> bool {
        let fixed = |it: &Self| (it.block_size, it.period, it.lag, it.evictors, it.base);
        let first = |it: &Self| it.blocks.checked_shr(it.generation.into());
        fixed(self) == fixed(other) && first(self) == first(other)
    }

    /// The leaves of all trees.
    pub fn leaves(&self) -> u64 {
        u64::from(self.base) << self.levels[0].shift
    }

    pub(crate) fn trees(&self) -> u64 {
        u64::from(self.base) << self.levels[self.levels.len() - 1].shift
    }

    /// The level of a node that is of this generation or the one before.
    pub(crate) fn level(&self, node: Node) -> Option<Level> {
        let age = usize::from(self.generation.checked_sub(node.generation)?);
        let level = *[&self.levels, &self.former].get(age)?.get(node.height)?;
        (node.place < u64::from(self.base) << level.shift).then_some(level)
    }

    /// The node at a height on the path to a leaf, and then that of the generation before. Each comes
    /// with the number of leaves below it.
    pub(crate) fn nodes(&self, height: usize, leaf: u64) -> impl Iterator<Item = (Node, u64)> {
        (0..).zip([&self.levels, &self.former]).filter_map(move |(age, levels)| {
            let span = 1 << (self.levels[0].shift - levels.get(height)?.shift);
            Some((Node { generation: self.generation - age, height, place: leaf / span }, span))
        })
    }

    /// The index in a new bucket's name.
    pub(crate) fn index(&self, Node { generation, height, place }: Node) -> u64 {
        u64::from(self.spread) << 48 | u64::from(generation) << 40 | (height as u64) << 32 | place
    }

    /// The leaf that a bucket's name stands for, if it is a leaf's of any generation.
    pub fn leaf_of(&self, name: &str) -> Option<u64> {
        let node = Node::of(name).filter(|node| node.height == 0)?;
        let leaf = u128::from(node.place).checked_shl(self.generation.into())?;
        let leaf = u64::try_from(leaf.checked_shr(node.generation.into())?).ok()?;
        (leaf < self.leaves()).then_some(leaf)
    }

    /// The leaf of an eviction. Its count of rounds gives the turns on the way down, lowest bit first.
    pub(crate) fn eviction_leaf(&self, number: u64) -> u64 {
        let (base, turns) = (u64::from(self.base), 0..self.levels[0].shift);
        turns.fold(number % base, |place, turn| place << 1 | (number / base) >> turn & 1)
    }

    /// How many evictions before this one the tree of a leaf had its last.
    pub(crate) fn age(&self, evictions: u64, leaf: u64) -> u64 {
        let (below, above) = (self.levels[0].shift, self.levels[self.levels.len() - 1].shift);
        let rounds: u64 = (0..above).map(|turn| (leaf >> (below - 1 - turn) & 1) << turn).sum();
        (evictions + self.trees() - rounds * u64::from(self.base) - (leaf >> below)) % self.trees()
    }

    pub(crate) fn slot_bytes(&self) -> u64 {
        16 + u64::from(self.block_size) + TAG
    }

    pub(crate) fn bucket_bytes(&self, slots: u16) -> u64 {
        PREFIX + u64::from(slots) * self.slot_bytes()
    }

    pub(crate) fn piece_bytes(&self, shards: std::ops::Range<u64>) -> u64 {
        let blocks =
            shards.map(|shard| u64::from(self.blocks).saturating_sub(shard).div_ceil(SHARDS));
        PREFIX + COUNT + blocks.sum::<u64>() * 15 + self.piece_room + TAG
    }

    fn layout_bytes(&self) -> u64 {
        let levels = 2 * COUNT + 5 * (self.levels.len() + self.former.len()) as u64;
        35 + levels + 41 + u64::from(self.has_pace) * PACE
    }

    /// The size of a record that commits `open`. It may bring this shape in, and its evictions write
    /// buckets of these sizes.
    pub(crate) fn record_bytes(
        &self,
        open: BatchSize,
        counts: Counts,
        is_new: bool,
        slots: &[u16],
    ) -> u64 {
        let commit = COUNT + open.slots() * (self.slot_bytes() - TAG);
        let allowances = open.slots() + counts.tick.map_or(0, |_| EXTRA_ALLOWANCES);
        let changes = COUNT + allowances * ALLOWANCE + 9;
        let buckets = slots.iter().map(|&slots| VERSION + COUNT + 4 * u64::from(slots));
        let evictions =
            COUNT + u64::from(counts.evictions) * (8 + MARK + COUNT) + buckets.sum::<u64>();
        let piece = 1 + u64::from(counts.piece) * PIECE_NOTE;
        let layout = 1 + u64::from(is_new) * self.layout_bytes();
        let access = 8 + 2 * self.levels.len() as u64;
        let intent = 2 * COUNT + u64::from(counts.batch.reads) * access + 4;
        PREFIX + 1 + commit + changes + evictions + piece + layout + intent + TAG
    }

    /// The size of a manifest, with this many fences, buckets and pieces.
    pub(crate) fn manifest_bytes(&self, fences: u64, buckets: u64, pieces: u64) -> u64 {
        let forest = 16 + COUNT + buckets * (VERSION + MARK + 2);
        let summary = self.layout_bytes() + forest + 8 + COUNT + pieces * PIECE_NOTE;
        PREFIX + 2 * MARK + COUNT + fences * MARK + COUNT + summary + TAG
    }
}
