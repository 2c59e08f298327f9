//! Which blocks have room. Only the links are stored: the rest follows from the directory.

use itertools::Itertools;
use roaring::RoaringBitmap;
use tacit_epoch::{LINK_BYTES, Layout};
use tacit_oram::BlockId;
use tacit_pager::{Part, Table};

use super::cache::Cache;
use super::entry::Extent;
use super::holes::Holes;
use super::mirror::Mirror;
use super::shared::RECORD_HEADER;

/// Marks a block that one write has reserved, so that no other is offered it.
const RESERVED: u32 = 1 << 31;
const MOST_WORDS: usize = 8;
/// The most blocks that one commit reports as freed. The rest wait for the next.
const MOST_FREED: usize = 1 << 16;
/// Recovery sorts values by their blocks in this share of the pager's budget.
const SORTING_SHARE: usize = 8;
const MOST_SORTED: usize = 1 << 22;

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

/// How one block is used.
#[derive(Clone, Copy)]
pub struct Fill {
    /// Its bytes in use, and perhaps [`RESERVED`].
    used: u32,
    /// A bit for each tag in use, in the first `words`.
    tags: [u32; MOST_WORDS],
    words: usize,
}

impl Fill {
    fn read(row: &[u8]) -> Self {
        let (mut words, mut tags) =
            (row.as_chunks().0.iter().copied().map(u32::from_le_bytes), [0; MOST_WORDS]);
        let used = words.next().unwrap_or(0);
        tags.iter_mut().zip(words).for_each(|(tag, word)| *tag = word);
        Self { used, tags, words: row.len() / 4 - 1 }
    }

    fn write(&self, table: &Table, block: BlockId) {
        let mut row = [self.used.to_le_bytes(); 1 + MOST_WORDS];
        row[1..].copy_from_slice(&self.tags.map(u32::to_le_bytes));
        table.write(block.0, row[..=self.words].as_flattened());
    }

    fn bytes(&self) -> u32 {
        self.used & !RESERVED
    }

    pub fn is_empty(&self) -> bool {
        self.bytes() == 0
    }

    pub fn has_tag(&self, tag: u8) -> bool {
        self.tags[usize::from(tag / 32)] >> (tag % 32) & 1 == 1
    }

    pub fn is_shared(&self) -> bool {
        self.tags != [0; MOST_WORDS]
    }

    fn free_tag(&self) -> Option<u8> {
        let index = self.tags[..self.words].iter().position(|&word| word != u32::MAX)?;
        Some((index as u32 * 32 + self.tags[index].trailing_ones()) as u8)
    }

    fn room(&self, block_size: u32) -> u32 {
        self.free_tag().map_or(0, |_| block_size - self.bytes())
    }

    /// Its room, if a write may be offered that.
    fn offer(&self, block_size: u32) -> Option<u32> {
        Some(self.room(block_size))
            .filter(|&room| room as usize > RECORD_HEADER && self.used & RESERVED == 0)
    }

    fn count(&mut self, bytes: u32, taken: bool, block_size: u32) {
        if taken {
            assert!(bytes + self.bytes() <= block_size, "two values claim the same space");
            self.used += bytes;
        } else {
            assert!(bytes <= self.bytes(), "space is freed twice");
            self.used -= bytes;
        }
    }

    fn mark_record(&mut self, extent: Extent, taken: bool, block_size: u32) {
        self.tags[usize::from(extent.tag / 32)] ^= 1 << (extent.tag % 32);
        self.count(extent.len + RECORD_HEADER as u32, taken, block_size);
    }
}

pub struct Space {
    block_size: u32,
    blocks: u32,
    /// Each block's [`Fill`].
    fills: Table,
    words: usize,
    /// The block that follows each in its chain.
    pub(super) links: Table,
    /// It is told of every link.
    mirror: Mirror,
    /// The blocks that could take a record: those that are empty, and the others.
    empty: RoaringBitmap,
    holes: Holes,
    reserved: Vec<BlockId>,
    /// The blocks that became empty since the last commit. Some may be in use again.
    pub freed: Vec<BlockId>,
    freed_besides: RoaringBitmap,
    pub used_bytes: u64,
    /// The values that super blocks have brought in, and those that scripts have used lately. They are
    /// here so that no place is ever freed without its copies.
    pub cache: Cache,
    pub(super) recent: Cache,
}

impl Space {
    pub(super) fn new(layout: &Layout, mirror: &Mirror) -> Self {
        let (blocks, pager) = (layout.geometry.blocks, mirror.pager());
        let (empty, reserved, freed, freed_besides, used_bytes, cache, recent) = Default::default();
        let mut space = Self {
            block_size: layout.geometry.block_size,
            blocks: 0,
            fills: Table::new(pager, Part::Fill, blocks, layout.fill_bytes()),
            words: layout.fill_bytes() / 4 - 1,
            links: Table::new(pager, Part::Links, blocks, LINK_BYTES),
            mirror: mirror.clone(),
            empty,
            holes: Holes::new(Layout::LISTED_HOLES),
            reserved,
            freed,
            freed_besides,
            used_bytes,
            cache,
            recent,
        };
        space.grow(blocks);
        space
    }

    /// Adds empty blocks until there are this many.
    pub fn grow(&mut self, blocks: u32) {
        if blocks > self.blocks {
            self.empty.insert_range(self.blocks..blocks);
            self.fills.grow(blocks);
            self.links.grow(blocks);
            self.mirror.grow(blocks);
            self.blocks = blocks;
        }
    }

    pub fn block_size(&self) -> usize {
        self.block_size as usize
    }

    pub fn block_count(&self) -> usize {
        self.blocks as usize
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
        // The last block's link means nothing, and is not worth a page.
        (0..self.shape_of(extent).blocks()).scan(extent.block, |block, index| {
            if index > 0 {
                *block = self.next(*block);
            }
            Some(*block)
        })
    }

    pub fn next(&self, block: BlockId) -> BlockId {
        BlockId(self.links.read(block.0, |mut row| bytes::Buf::get_u32_le(&mut row)))
    }

    pub fn link(&mut self, from: BlockId, to: BlockId) {
        self.links.write(from.0, &to.0.to_le_bytes());
        self.mirror.link(from, to);
    }

    pub fn fill(&self, block: BlockId) -> Fill {
        self.fills.read(block.0, Fill::read)
    }

    /// Brings the fills of these blocks into the processor's cache.
    pub(super) fn warm(&self, blocks: impl Iterator<Item = BlockId>) {
        self.fills.warm(blocks.map(|block| block.0));
    }

    pub fn is_shared(&self, block: BlockId) -> bool {
        self.fill(block).is_shared()
    }

    pub fn free_tags(&self, block: BlockId) -> u32 {
        self.fill(block).tags[..self.words].iter().map(|word| word.count_zeros()).sum()
    }

    pub fn free_tag(&self, block: BlockId) -> Option<u8> {
        self.fill(block).free_tag()
    }

    /// The bytes that no record takes.
    pub fn free_bytes(&self, block: BlockId) -> u32 {
        self.block_size - self.fill(block).bytes()
    }

    /// The largest record that the block could take now.
    pub fn room(&self, block: BlockId) -> u32 {
        self.fill(block).room(self.block_size)
    }

    pub fn is_empty(&self, block: BlockId) -> bool {
        if self.reserved.is_empty() {
            self.empty.contains(block.0)
        } else {
            self.fill(block).is_empty()
        }
    }

    pub fn used_blocks(&self) -> impl Iterator<Item = BlockId> {
        (0..self.blocks).map(BlockId).filter(|&block| !self.is_empty(block))
    }

    pub fn empty_block(&self) -> Option<BlockId> {
        self.empty.min().map(BlockId)
    }

    pub fn empty_blocks(&self) -> u64 {
        self.empty.len()
    }

    /// The fullest block in use that has room for a record of `bytes`.
    pub fn best_fit(&self, bytes: u32) -> Option<BlockId> {
        self.holes.best_fit(bytes)
    }

    /// Up to `count` of the emptiest blocks in use, as far as the others have room for their records.
    pub fn sparsest(&self, count: usize) -> Vec<BlockId> {
        let count = count.min((self.holes.bytes() / u64::from(self.block_size)) as usize);
        self.holes.largest().take(count).collect()
    }

    /// Keeps a block from being offered until [`Space::release_reserved`].
    pub fn reserve(&mut self, block: BlockId) {
        self.update(block, |fill| fill.used |= RESERVED);
        self.reserved.push(block);
    }

    pub fn is_reserved(&self, block: BlockId) -> bool {
        self.fill(block).used & RESERVED != 0
    }

    pub fn release_reserved(&mut self) {
        while let Some(block) = self.reserved.pop() {
            self.update(block, |fill| fill.used &= !RESERVED);
        }
    }

    /// Gives so many of the holes that are not listed another chance.
    pub(super) fn review_holes(&mut self, count: usize) {
        for _ in 0..count {
            let Some(block) = self.holes.next_unlisted() else { return };
            self.list_hole(block);
        }
    }

    /// Whether any block in use has room for a record of `bytes`. If so, [`Space::best_fit`] finds one.
    pub(super) fn has_hole(&mut self, bytes: u32) -> bool {
        self.holes.take_unlisted_for(bytes).into_iter().for_each(|it| self.list_hole(BlockId(it)));
        self.best_fit(bytes).is_some()
    }

    fn list_hole(&mut self, block: BlockId) {
        self.fill(block).offer(self.block_size).inspect(|&room| self.holes.insert(block, room));
    }

    /// Takes the list of freed blocks.
    pub(super) fn take_freed(&mut self) -> Vec<BlockId> {
        let mut freed = std::mem::take(&mut self.freed);
        let room = MOST_FREED - freed.len();
        if !self.freed_besides.is_empty() {
            freed.extend(self.freed_besides.iter().take(room).map(BlockId));
            self.freed_besides.remove_smallest(room as u64);
        }
        freed
    }

    /// Marks a value's space as taken, or as free.
    pub fn mark(&mut self, extent: Extent, taken: bool) {
        if !taken {
            self.forget(extent);
        }
        let block_size = self.block_size;
        match self.shape_of(extent) {
            Shape::Empty => {}
            Shape::Shared(_) => {
                self.update(extent.block, |fill| fill.mark_record(extent, taken, block_size));
            }
            Shape::Chain(blocks) => {
                let mut block = extent.block;
                self.mark_whole(block, taken);
                for _ in 1..blocks {
                    block = self.next(block);
                    self.mark_whole(block, taken);
                }
            }
        }
    }

    /// The same for many values. In order of their blocks, they share the work on pages.
    pub(super) fn mark_all(&mut self, extents: impl Iterator<Item = Extent>, taken: bool) {
        let most = self.mirror.pager().budget() / SORTING_SHARE / size_of::<Extent>();
        for batch in &extents.filter(|extent| extent.len > 0).chunks(most.clamp(1, MOST_SORTED)) {
            self.mark_batch(batch.collect(), taken);
        }
    }

    fn mark_batch(&mut self, mut extents: Vec<Extent>, taken: bool) {
        extents.sort_unstable_by_key(|extent| extent.block);
        extents.iter().filter(|_| !taken).for_each(|&extent| self.forget(extent));
        let block_size = self.block_size;
        for sharers in extents.chunk_by(|a, b| a.block == b.block) {
            if sharers.iter().all(|&extent| matches!(self.shape_of(extent), Shape::Shared(_))) {
                self.update(sharers[0].block, |fill| {
                    sharers.iter().for_each(|&extent| fill.mark_record(extent, taken, block_size));
                });
            } else {
                sharers.iter().for_each(|&extent| self.mark(extent, taken));
            }
        }
    }

    fn forget(&mut self, extent: Extent) {
        self.cache.remove(extent);
        self.recent.remove(extent);
    }

    /// Marks one block of a chain as taken, or as free.
    pub fn mark_whole(&mut self, block: BlockId, taken: bool) {
        let block_size = self.block_size;
        self.update(block, |fill| fill.count(block_size, taken, block_size));
    }

    /// Changes a block, and keeps the counts and the lists of blocks with room true.
    fn update(&mut self, block: BlockId, change: impl FnOnce(&mut Fill)) {
        let old = self.fill(block);
        let mut new = old;
        change(&mut new);
        new.write(&self.fills, block);
        self.used_bytes = self.used_bytes + u64::from(new.bytes()) - u64::from(old.bytes());
        match old.offer(self.block_size) {
            Some(_) if old.is_empty() => _ = self.empty.remove(block.0),
            Some(room) => self.holes.remove(block, room),
            None => {}
        }
        match new.offer(self.block_size) {
            Some(_) if new.is_empty() => _ = self.empty.insert(block.0),
            Some(room) => self.holes.insert(block, room),
            None => {}
        }
        match new.is_empty() && !old.is_empty() {
            true if self.freed.len() < MOST_FREED => self.freed.push(block),
            true => _ = self.freed_besides.insert(block.0),
            false => {}
        }
    }
}
