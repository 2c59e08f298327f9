//! Which blocks have room. Only the links are stored: the rest follows from the directory.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;
use tacit_epoch::LINK_BYTES;
use tacit_oram::BlockId;

use super::cache::Cache;
use super::entry::Extent;
use super::shared::RECORD_HEADER;

/// Marks a block in `used` that one write has reserved, so that no other is offered it.
const RESERVED: u32 = 1 << 31;

/// How a value of some length is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Empty,
    /// As a record of this many bytes in a shared block.
    Shared(u32),
    /// In this many linked blocks.
    Chain(usize),
}

impl Shape {
    pub fn blocks(self) -> usize {
        match self {
            Self::Empty => 0,
            Self::Shared(_) => 1,
            Self::Chain(blocks) => blocks,
        }
    }

    /// The blocks that it has to itself.
    pub fn chained(self) -> usize {
        if let Self::Chain(blocks) = self { blocks } else { 0 }
    }

    /// The accesses that reading or writing it costs, which show its size only roughly.
    pub fn cost(self) -> usize {
        self.blocks().next_power_of_two()
    }
}

#[derive(Default)]
pub struct Space {
    block_size: u32,
    /// The bytes in use in each block.
    used: Vec<u32>,
    /// For each block, `words` words with a bit for each tag in use.
    tags: Vec<u32>,
    words: usize,
    /// The block that follows each in its chain.
    pub(super) links: Vec<[u8; LINK_BYTES]>,
    /// The blocks that could take a record, by how many bytes they have free.
    by_room: BTreeMap<u32, RoaringBitmap>,
    reserved: Vec<BlockId>,
    /// The blocks that became empty since the last commit. Some may be in use again.
    pub freed: Vec<BlockId>,
    pub used_bytes: u64,
    /// It is here so that no place is ever freed without its copy.
    pub cache: Cache,
}

impl Space {
    pub fn new(blocks: u32, block_size: u32) -> Self {
        // A block shares out one tag for each 16 bytes, from 32 to 256 in all.
        let words = (block_size as usize / 512).clamp(1, 8);
        let mut space = Self { block_size, words, ..Self::default() };
        space.grow(blocks);
        space
    }

    /// Adds empty blocks until there are this many.
    pub fn grow(&mut self, blocks: u32) {
        /// Unlike `resize`, it touches no memory that is still unused.
        fn extend<T: Copy + Default>(list: &mut Vec<T>, len: usize) {
            let old = std::mem::replace(list, vec![T::default(); len]);
            list[..old.len()].copy_from_slice(&old);
        }
        let new = self.used.len() as u32..blocks;
        if !new.is_empty() {
            self.by_room.entry(self.block_size).or_default().insert_range(new);
            extend(&mut self.used, blocks as usize);
            extend(&mut self.tags, blocks as usize * self.words);
            extend(&mut self.links, blocks as usize);
        }
    }

    pub fn block_size(&self) -> usize {
        self.block_size as usize
    }

    pub fn block_count(&self) -> usize {
        self.used.len()
    }

    /// The most records that share a block.
    pub fn tags_in_a_block(&self) -> usize {
        32 * self.words
    }

    pub fn shape(&self, len: usize) -> Shape {
        match len {
            0 => Shape::Empty,
            _ if len + RECORD_HEADER <= self.block_size() => {
                Shape::Shared((len + RECORD_HEADER) as u32)
            }
            _ => Shape::Chain(len.div_ceil(self.block_size())),
        }
    }

    pub fn shape_of(&self, extent: Extent) -> Shape {
        self.shape(extent.len as usize)
    }

    /// A value's blocks, in order.
    pub fn blocks(&self, extent: Extent) -> impl Iterator<Item = BlockId> {
        let chain = std::iter::successors(Some(extent.block), |&block| Some(self.next(block)));
        chain.take(self.shape_of(extent).blocks())
    }

    pub fn next(&self, block: BlockId) -> BlockId {
        BlockId(u32::from_le_bytes(self.links[block.index()]))
    }

    pub fn link(&mut self, from: BlockId, to: BlockId) {
        self.links[from.index()] = to.0.to_le_bytes();
    }

    fn tag_words(&self, block: BlockId) -> &[u32] {
        &self.tags[block.index() * self.words..][..self.words]
    }

    pub fn has_tag(&self, block: BlockId, tag: u8) -> bool {
        self.tag_words(block)[usize::from(tag / 32)] >> (tag % 32) & 1 == 1
    }

    pub fn is_shared(&self, block: BlockId) -> bool {
        self.tag_words(block).iter().any(|&word| word != 0)
    }

    pub fn free_tags(&self, block: BlockId) -> u32 {
        self.tag_words(block).iter().map(|word| word.count_zeros()).sum()
    }

    pub fn free_tag(&self, block: BlockId) -> Option<u8> {
        let (index, word) =
            self.tag_words(block).iter().enumerate().find(|(_, word)| **word != u32::MAX)?;
        Some((index as u32 * 32 + word.trailing_ones()) as u8)
    }

    /// The bytes that no record takes.
    pub fn free_bytes(&self, block: BlockId) -> u32 {
        self.block_size - (self.used[block.index()] & !RESERVED)
    }

    /// The largest record that the block could take now.
    pub fn room(&self, block: BlockId) -> u32 {
        self.free_tag(block).map_or(0, |_| self.free_bytes(block))
    }

    pub fn is_empty(&self, block: BlockId) -> bool {
        self.free_bytes(block) == self.block_size
    }

    pub fn used_blocks(&self) -> impl Iterator<Item = BlockId> {
        (0..self.used.len() as u32).map(BlockId).filter(|&block| !self.is_empty(block))
    }

    pub fn empty_block(&self) -> Option<BlockId> {
        self.by_room.get(&self.block_size)?.min().map(BlockId)
    }

    pub fn empty_blocks(&self) -> u64 {
        self.by_room.get(&self.block_size).map_or(0, RoaringBitmap::len)
    }

    /// The fullest block in use that has room for a record of `bytes`.
    pub fn best_fit(&self, bytes: u32) -> Option<BlockId> {
        self.by_room.range(bytes..self.block_size).next()?.1.min().map(BlockId)
    }

    /// Up to `count` of the emptiest blocks in use, as far as the others have room for their records.
    pub fn sparsest(&self, count: usize) -> Vec<BlockId> {
        let partial = || self.by_room.range(..self.block_size);
        let holes: u64 = partial().map(|(&room, blocks)| u64::from(room) * blocks.len()).sum();
        let count = count.min((holes / u64::from(self.block_size)) as usize);
        partial().rev().flat_map(|(_, blocks)| blocks).map(BlockId).take(count).collect()
    }

    /// Keeps a block from being offered until [`Space::release_reserved`].
    pub fn reserve(&mut self, block: BlockId) {
        self.update(block, |space| space.used[block.index()] |= RESERVED);
        self.reserved.push(block);
    }

    pub fn release_reserved(&mut self) {
        while let Some(block) = self.reserved.pop() {
            self.update(block, |space| space.used[block.index()] &= !RESERVED);
        }
    }

    /// Marks a value's space as taken, or as free.
    pub fn mark(&mut self, extent: Extent, taken: bool) {
        if !taken {
            self.cache.remove(extent);
        }
        match self.shape_of(extent) {
            Shape::Empty => {}
            Shape::Shared(bytes) => self.update(extent.block, |space| {
                space.tags[extent.block.index() * space.words + usize::from(extent.tag / 32)] ^=
                    1 << (extent.tag % 32);
                space.count(extent.block, bytes, taken);
            }),
            Shape::Chain(blocks) => {
                let mut block = extent.block;
                for _ in 0..blocks {
                    self.mark_whole(block, taken);
                    block = self.next(block);
                }
            }
        }
    }

    /// Marks one block of a chain as taken, or as free.
    pub fn mark_whole(&mut self, block: BlockId, taken: bool) {
        self.update(block, |space| space.count(block, space.block_size, taken));
    }

    fn count(&mut self, block: BlockId, bytes: u32, taken: bool) {
        if taken {
            assert!(bytes <= self.free_bytes(block), "two values claim the same space");
            self.used[block.index()] += bytes;
            self.used_bytes += u64::from(bytes);
        } else {
            assert!(bytes + self.free_bytes(block) <= self.block_size, "space is freed twice");
            self.used[block.index()] -= bytes;
            self.used_bytes -= u64::from(bytes);
            if self.is_empty(block) {
                self.freed.push(block);
            }
        }
    }

    /// Changes a block, and keeps the index by room true.
    fn update(&mut self, block: BlockId, change: impl FnOnce(&mut Self)) {
        let offered = |space: &Self| {
            let room = space.room(block);
            (room as usize > RECORD_HEADER && space.used[block.index()] & RESERVED == 0)
                .then_some(room)
        };
        if let Some(room) = offered(self)
            && let Some(blocks) = self.by_room.get_mut(&room)
            && blocks.remove(block.0)
            && blocks.is_empty()
        {
            self.by_room.remove(&room);
        }
        change(self);
        if let Some(room) = offered(self) {
            self.by_room.entry(room).or_default().insert(block.0);
        }
    }
}
