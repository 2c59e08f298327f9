//! Knowing when records need a larger store.

use tacit_epoch::{Layout, Size};

use super::{Records, WriteError};

/// A store is filling once one block in this many is empty, whatever holes the others have.
const FEW_EMPTY: u64 = 16;

/// The state of one thing that can double.
#[derive(Clone, Copy, Default)]
struct Doubling {
    /// Whether the layout lets it, and whether a write is waiting for that.
    is_allowed: bool,
    is_awaited: bool,
}

/// The blocks and the room for keys each double when they fill.
pub(super) struct Growth {
    blocks: Doubling,
    keys: Doubling,
    /// The most of each that the store's disk has room for.
    most: Size,
    /// Whether it was the directory that refused the last write.
    lacks_keys: bool,
}

impl Growth {
    pub fn new(layout: &Layout) -> Self {
        let ((blocks, keys), most) =
            (Default::default(), Size { blocks: u32::MAX, directory: u64::MAX });
        let mut growth = Self { blocks, keys, most, lacks_keys: false };
        growth.reshape(layout.size(), layout);
        growth
    }

    /// Takes on a layout, which follows one of size `old`.
    pub fn reshape(&mut self, old: Size, layout: &Layout) {
        self.blocks.is_allowed = layout.grows && layout.doubled().is_some();
        self.keys.is_allowed = layout.grows && layout.with_more_keys().is_some();
        self.blocks.is_awaited &= old.blocks == layout.geometry.blocks;
        self.keys.is_awaited &= old.directory == layout.directory_budget;
    }
}

impl Records {
    pub(super) fn size(&self) -> Size {
        Size { blocks: self.space.block_count() as u32, directory: self.directory.budget() }
    }

    /// Whether the blocks will double when they must.
    pub fn can_grow(&self) -> bool {
        self.growth.blocks.is_allowed && self.size().blocks <= self.growth.most.blocks / 2
    }

    /// Whether the room for keys will.
    pub fn can_take_more_keys(&self) -> bool {
        self.growth.keys.is_allowed && self.size().directory <= self.growth.most.directory / 2
    }

    /// The most blocks that the store's disk has room for.
    pub fn most_blocks(&self) -> u32 {
        self.growth.most.blocks
    }

    /// Changes what the disk has room for. A write that waited for growth which cannot come then finds
    /// the store full.
    pub fn set_largest_size(&mut self, size: Size) {
        self.growth.most = size;
        self.growth.blocks.is_awaited &= self.can_grow();
        self.growth.keys.is_awaited &= self.can_take_more_keys();
    }

    fn has_few_empty_blocks(&self) -> bool {
        self.space.empty_blocks() < self.space.block_count() as u64 / FEW_EMPTY
    }

    /// The size that the store should have: twice as much of whatever can grow and is three quarters full.
    pub fn wanted_size(&self) -> Size {
        let Size { blocks, directory } = self.size();
        let capacity = u64::from(blocks) * self.space.block_size() as u64;
        let is_filling = || self.space.used_bytes > capacity / 4 * 3 || self.has_few_empty_blocks();
        let more_blocks = self.can_grow() && (self.growth.blocks.is_awaited || is_filling());
        let more_keys = self.can_take_more_keys()
            && (self.growth.keys.is_awaited || self.directory.is_filling());
        Size {
            blocks: blocks << u8::from(more_blocks),
            directory: directory << u8::from(more_keys),
        }
    }

    /// Whether a write is waiting for the store to grow.
    pub fn needs_growth(&self) -> bool {
        self.growth.blocks.is_awaited || self.growth.keys.is_awaited
    }

    /// The error of a write that the directory has no room for.
    pub(super) fn no_room_for_keys(&mut self) -> WriteError {
        self.growth.lacks_keys = true;
        WriteError::Full
    }

    /// Takes note of a write that found no room, and returns whether it should wait for growth.
    pub fn awaits_growth(&mut self) -> bool {
        let (can_grow, doubling) = match std::mem::take(&mut self.growth.lacks_keys) {
            true => (self.can_take_more_keys(), &mut self.growth.keys),
            false => (self.can_grow(), &mut self.growth.blocks),
        };
        doubling.is_awaited = can_grow;
        can_grow
    }

    /// How many unlisted holes to look at again after a commit of so many blocks. Where writes depend
    /// on holes, that keeps up with them.
    pub(super) fn holes_to_review(&self, written: usize) -> usize {
        1 + if self.has_few_empty_blocks() { written } else { written / 32 }
    }
}
