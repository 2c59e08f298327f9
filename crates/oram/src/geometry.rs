//! The forest's public shape.

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_log::{PREFIX_BYTES, TAG_BYTES};

use crate::position::Label;

/// What precedes a block's data in a slot or a commit: its id and its label.
pub(crate) const ENTRY_HEADER: usize = 12;

/// The slots of each bucket on one level of a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Level {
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

/// One tree, which owns slice `part` of `parts` equal slices of all labels.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Tree {
    /// Which slice.
    pub part: u32,
    /// How many slices of this width make the whole.
    pub parts: u32,
    /// Which store holds the tree's buckets. 0 is the one with the log.
    pub store: u16,
    /// The children of each inner bucket.
    pub arity: u32,
    /// The levels, root first.
    pub levels: Vec<Level>,
}

impl Tree {
    fn depth(&self) -> u32 {
        self.levels.len() as u32 - 1
    }

    pub(crate) fn leaves(&self) -> u32 {
        self.arity.pow(self.depth())
    }

    /// The number of buckets.
    pub fn nodes(&self) -> usize {
        self.node(self.levels.len() - 1, self.leaves() - 1) + 1
    }

    /// The bucket at `level` on the path to `leaf`. Buckets are numbered level by level.
    pub(crate) fn node(&self, level: usize, leaf: u32) -> usize {
        let above: u32 = (0..level as u32).map(|level| self.arity.pow(level)).sum();
        (above + leaf / self.arity.pow(self.depth() - level as u32)) as usize
    }

    pub(crate) fn level_of(&self, node: usize) -> usize {
        (1..self.levels.len()).take_while(|&level| self.node(level, 0) <= node).count()
    }

    /// The leaf of a label that this tree owns.
    pub(crate) fn leaf(&self, label: Label) -> u32 {
        Label(label.0.wrapping_mul(self.parts.into())).slice(self.leaves())
    }

    /// The deepest level that the paths to two leaves share.
    pub(crate) fn shared_level(&self, mut a: u32, mut b: u32) -> usize {
        let mut level = self.levels.len() - 1;
        while a != b {
            (a, b, level) = (a / self.arity, b / self.arity, level - 1);
        }
        level
    }

    /// The leaf of this tree's eviction number `turn`: reverse lexicographic order.
    pub(crate) fn eviction_leaf(&self, turn: u64) -> u32 {
        let arity = u64::from(self.arity);
        (0..self.depth()).fold(0, |leaf, digit| leaf * arity + turn / arity.pow(digit) % arity)
            as u32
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
    /// How many evictions may run at once.
    pub evictors: u32,
    /// The trees, in the order of their labels.
    pub trees: Vec<Tree>,
}

impl Geometry {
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
    pub(crate) fn bucket_bytes(&self, level: Level) -> usize {
        PREFIX_BYTES + level.slots() * self.slot_bytes()
    }

    /// The bytes of all buckets.
    pub fn stored_bytes(&self) -> u64 {
        let levels = self.trees.iter().flat_map(|tree| {
            (0..).zip(&tree.levels).map(|(depth, &level)| (u64::from(tree.arity).pow(depth), level))
        });
        levels.map(|(buckets, level)| buckets * self.bucket_bytes(level) as u64).sum()
    }

    /// The tree that owns a label.
    pub(crate) fn tree_of(&self, label: Label) -> usize {
        self.trees.partition_point(|tree| label.slice(tree.parts) > tree.part)
    }

    /// The tree and leaf of eviction `number`. Trees take turns.
    pub(crate) fn eviction_path(&self, number: u64) -> (usize, u32) {
        let trees = self.trees.len() as u64;
        let tree = (number % trees) as usize;
        (tree, self.trees[tree].eviction_leaf(number / trees))
    }
}
