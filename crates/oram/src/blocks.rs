//! The blocks that one epoch works on.

use crate::{BlockId, Map};

/// The blocks that an epoch read or writes blind. Its commit writes them all back.
#[derive(Clone, Default)]
pub struct EpochBlocks {
    pub(crate) slots: usize,
    block_size: usize,
    blocks: Vec<BlockId>,
    indices: Map<BlockId, usize>,
    data: Vec<u8>,
}

impl EpochBlocks {
    pub(crate) fn new(slots: usize, block_size: usize) -> Self {
        let mut batch = Self { slots, block_size, ..Self::default() };
        batch.indices.reserve(slots);
        batch.data.reserve(slots * block_size);
        batch
    }

    /// The slots of its commit.
    pub fn slots(&self) -> usize {
        self.slots
    }

    /// Gives it another number of slots. With more, it can be written blind by a batch of padding.
    ///
    /// # Panics
    /// If its blocks do not fit.
    pub fn resize(&mut self, slots: usize) {
        assert!(self.blocks.len() <= slots, "a commit has one slot for each block");
        self.slots = slots;
    }

    /// Its blocks, in the order that they came.
    pub fn ids(&self) -> &[BlockId] {
        &self.blocks
    }

    /// A block's contents, if it is here.
    pub fn get(&self, block: BlockId) -> Option<&[u8]> {
        let at = self.indices.get(&block)? * self.block_size;
        Some(&self.data[at..at + self.block_size])
    }

    /// A block's contents to change, if it is here.
    pub fn get_mut(&mut self, block: BlockId) -> Option<&mut [u8]> {
        let at = self.indices.get(&block)? * self.block_size;
        Some(&mut self.data[at..at + self.block_size])
    }

    /// Every block, with its contents.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (BlockId, &mut [u8])> {
        self.blocks.iter().copied().zip(self.data.chunks_exact_mut(self.block_size.max(1)))
    }

    /// Adds a block of zeros, for a blind write in the slot of a padding access.
    ///
    /// # Panics
    /// If the block is here already, or no slot is spare.
    pub fn add(&mut self, block: BlockId) -> &mut [u8] {
        assert!(self.blocks.len() < self.slots, "a commit has one slot for each access");
        assert!(self.indices.insert(block, self.blocks.len()).is_none(), "a block is added once");
        self.blocks.push(block);
        let at = self.data.len();
        self.data.resize(at + self.block_size, 0);
        &mut self.data[at..]
    }

    /// Takes back the blind writes that were added since there were `len` blocks.
    pub fn truncate(&mut self, len: usize) {
        for block in self.blocks.drain(len..) {
            self.indices.remove(&block);
        }
        self.data.truncate(len * self.block_size);
    }
}
