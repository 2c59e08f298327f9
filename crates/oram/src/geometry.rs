//! The forest's public shape.
//!
//! Each level cuts all labels into equal slices, one for each bucket, and each count of slices is
//! `base` times a power of two. So a bucket of one generation is one or two of the next.

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_log::{BUCKETS, PREFIX_BYTES, TAG_BYTES, name_fields};

use crate::position::Label;

/// A block's id and its label.
pub(crate) const ID_AND_LABEL: usize = 12;
/// What precedes a block's data in a slot or a commit: those, and zeros up to a whole block of AES.
/// A part of one would make a small slot a quarter slower to seal.
pub(crate) const ENTRY_HEADER: usize = 16;

/// The buckets at one height.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Level {
    /// There are [`Geometry::base`] times two to this power.
    pub shift: u8,
    /// Z: the most blocks that a bucket holds.
    pub real: u16,
    /// S: the most reads of a bucket between rewrites.
    pub dummy: u16,
}

impl Level {
    /// Z + S.
    pub fn slots(self) -> usize {
        usize::from(self.real) + usize::from(self.dummy)
    }
}

/// A bucket's place in the forest of one generation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize)]
pub(crate) struct Node {
    pub generation: u8,
    /// A leaf's is 0, so a new level on top changes no block's position.
    pub height: u8,
    pub place: u32,
}

impl Node {
    /// That of a bucket's name.
    pub fn parse(name: &str) -> Option<Self> {
        let [index, ..] = name_fields::<4>(name).filter(|_| name.starts_with(BUCKETS))?;
        Some(Self {
            generation: (index >> 40) as u8,
            height: (index >> 32) as u8,
            place: index as u32,
        })
    }
}

/// Everything about the forest that the store may know.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Geometry {
    /// N: the number of blocks.
    pub blocks: u32,
    /// The bytes in a block.
    pub block_size: u32,
    /// A: one path is evicted for each of this many accesses.
    pub period: u32,
    /// How many accesses may pass between an eviction falling due and its taking effect.
    pub lag: u32,
    /// How many evictions may run at once. It is at most `base`, so each has a tree to itself.
    pub evictors: u32,
    /// The number of trees that the forest began with.
    pub base: u32,
    /// How often it has doubled.
    pub generation: u8,
    /// The number of the list of stores that new buckets go to.
    pub spread: u16,
    /// The first eviction that was started with this generation and spread.
    pub since: u64,
    /// The levels, leaves first.
    pub levels: Vec<Level>,
    /// Those of the generation before, whose buckets serve until an eviction reaches them.
    pub former: Vec<Level>,
}

impl Geometry {
    /// Whether its sizes are within those of any that Tacit derives.
    pub(crate) fn is_possible(&self) -> bool {
        let narrows = |levels: &[Level]| {
            levels.is_sorted_by(|below, above| below.shift >= above.shift)
                && levels.iter().all(|level| {
                    level.shift < 32
                        && u64::from(self.base) << level.shift <= u32::MAX.into()
                        && level.slots() <= u16::MAX.into()
                })
        };
        self.block_size <= 1 << 20
            && self.lag <= 1 << 16
            && self.base > 0
            && !self.levels.is_empty()
            && narrows(&self.levels)
            && narrows(&self.former)
    }

    /// The most accesses in one batch.
    pub fn max_batch(&self) -> usize {
        self.lag as usize / 2
    }

    /// The bytes of a block with its id and label.
    pub fn entry_bytes(&self) -> usize {
        ENTRY_HEADER + self.block_size as usize
    }

    /// The bytes of a sealed slot.
    pub fn slot_bytes(&self) -> usize {
        self.entry_bytes() + TAG_BYTES
    }

    /// The bytes of a bucket on `level`.
    pub fn bucket_bytes(&self, level: Level) -> usize {
        PREFIX_BYTES + level.slots() * self.slot_bytes()
    }

    /// The buckets on a level.
    pub fn width(&self, level: Level) -> u32 {
        self.base << level.shift
    }

    /// P: the number of trees.
    pub fn trees(&self) -> u32 {
        self.width(self.levels[self.levels.len() - 1])
    }

    /// The number of buckets.
    pub fn buckets(&self) -> u64 {
        self.levels.iter().map(|&level| u64::from(self.width(level))).sum()
    }

    /// The bytes of all buckets.
    pub fn stored_bytes(&self) -> u64 {
        let bytes = |&level| u64::from(self.width(level)) * self.bucket_bytes(level) as u64;
        self.levels.iter().map(bytes).sum()
    }

    /// The bytes of the buckets on one path.
    pub fn path_bytes(&self) -> u64 {
        self.levels.iter().map(|&level| self.bucket_bytes(level) as u64).sum()
    }

    pub(crate) fn heights(&self) -> std::ops::Range<u8> {
        0..self.levels.len() as u8
    }

    /// The level of a node of this generation or the one before.
    pub(crate) fn level(&self, generation: u8, height: u8) -> Option<Level> {
        let age = usize::from(self.generation.checked_sub(generation)?);
        [&self.levels, &self.former].get(age)?.get(usize::from(height)).copied()
    }

    pub(crate) fn tree_of(&self, label: Label) -> usize {
        label.slice(self.trees()) as usize
    }

    pub(crate) fn leaf(&self, label: Label) -> u32 {
        label.slice(self.width(self.levels[0]))
    }

    /// The bucket at `height` on the path to `leaf`.
    pub(crate) fn node(&self, height: u8, leaf: u32) -> Node {
        let place = leaf >> (self.levels[0].shift - self.levels[usize::from(height)].shift);
        Node { generation: self.generation, height, place }
    }

    /// How many times a former bucket at this height is halved: once or not at all.
    pub(crate) fn halvings(&self, height: u8) -> Option<u8> {
        let height = usize::from(height);
        Some(self.levels.get(height)?.shift - self.former.get(height)?.shift)
    }

    /// The bucket of the generation before that has the labels of a current one.
    pub(crate) fn predecessor(&self, node: Node) -> Option<Node> {
        let place = node.place >> self.halvings(node.height)?;
        Some(Node { generation: self.generation.checked_sub(1)?, height: node.height, place })
            .filter(|_| node.generation == self.generation)
    }

    /// The leaf of eviction `number`, in reverse lexicographic order. A level of w buckets has each
    /// of them rewritten every w evictions, and that carries on across a doubling.
    pub(crate) fn eviction_leaf(&self, number: u64) -> u32 {
        let (base, shift) = (u64::from(self.base), self.levels[0].shift);
        let within = u64::from(((number / base) as u32).reverse_bits()) >> (32 - shift);
        ((number % base) << shift | within) as u32
    }
}
