//! Knowing when records need a larger store.

use super::Records;
use tacit_epoch::Layout;

/// A store is filling once one block in this many is empty, whatever holes the others have.
const FEW_EMPTY: u64 = 16;

pub(super) fn grows(layout: &Layout) -> bool {
    layout.grows && layout.doubled().is_some()
}

impl Records {
    /// Whether the store will double when it must.
    pub fn can_grow(&self) -> bool {
        self.grows && 2 * self.space.block_count() <= self.most_blocks as usize
    }

    /// The most blocks that the store's disk has room for.
    pub fn most_blocks(&self) -> u32 {
        self.most_blocks
    }

    /// Changes that. A write that waited for growth which cannot come then finds the store full.
    pub fn set_most_blocks(&mut self, blocks: u32) {
        self.most_blocks = blocks;
        self.needs_growth &= self.can_grow();
    }

    /// The blocks that the store should have: twice as many if it grows and is three quarters full.
    pub fn wanted_blocks(&self) -> u32 {
        let (space, blocks) = (&self.space, self.space.block_count() as u64);
        let is_filling = || {
            space.used_bytes > blocks * space.block_size() as u64 / 4 * 3
                || space.empty_blocks() < blocks / FEW_EMPTY
                || self.directory.is_filling()
        };
        (blocks as u32) << u8::from(self.can_grow() && (self.needs_growth || is_filling()))
    }

    /// Takes note of a write that found no room, and returns whether it should wait for growth.
    pub fn awaits_growth(&mut self) -> bool {
        self.needs_growth = self.can_grow();
        self.needs_growth
    }
}
