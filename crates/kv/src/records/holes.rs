//! The blocks in use that could take another record.
//!
//! Only so many are listed by the size of their holes. The smallest holes make way, and their blocks are
//! looked at again in turn, or all at once before a record would be refused.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;
use tacit_oram::BlockId;

#[derive(Default)]
pub struct Holes {
    by_room: BTreeMap<u32, RoaringBitmap>,
    /// How many more blocks that may have.
    spare: u64,
    unlisted: RoaringBitmap,
    /// None of those has more room.
    unlisted_room: u32,
    /// The block from which the next of those is sought.
    cursor: u32,
}

impl Holes {
    pub fn new(most_listed: u64) -> Self {
        Self { spare: most_listed, ..Self::default() }
    }

    pub fn insert(&mut self, block: BlockId, room: u32) {
        if self.spare == 0 {
            let smallest = self.by_room.first_key_value().filter(|&(&least, _)| least < room);
            match smallest.and_then(|(&least, blocks)| Some((blocks.max()?, least))) {
                Some((other, least)) => {
                    self.remove(BlockId(other), least);
                    self.leave_out(other, least);
                }
                None => return self.leave_out(block.0, room),
            }
        }
        self.spare -= u64::from(self.by_room.entry(room).or_default().insert(block.0));
    }

    fn leave_out(&mut self, block: u32, room: u32) {
        self.unlisted.insert(block);
        self.unlisted_room = self.unlisted_room.max(room);
    }

    /// Takes out every block that is not listed, if only one of those can have a hole of so many bytes.
    ///
    /// Once they are inserted again the largest holes are listed, so this finds nothing until as many
    /// records as the list has places have been written.
    pub fn take_unlisted_for(&mut self, bytes: u32) -> RoaringBitmap {
        if self.unlisted_room < bytes || self.best_fit(bytes).is_some() {
            return RoaringBitmap::new();
        }
        self.unlisted_room = 0;
        std::mem::take(&mut self.unlisted)
    }

    pub fn remove(&mut self, block: BlockId, room: u32) {
        if let Some(blocks) = self.by_room.get_mut(&room)
            && blocks.remove(block.0)
        {
            self.spare += 1;
            if blocks.is_empty() {
                self.by_room.remove(&room);
            }
        } else {
            self.unlisted.remove(block.0);
        }
    }

    /// Takes out the block that is not listed and whose turn it is.
    pub fn next_unlisted(&mut self) -> Option<BlockId> {
        let block = self.unlisted.range(self.cursor..).next().or_else(|| self.unlisted.min())?;
        self.unlisted.remove(block);
        self.cursor = block + 1;
        Some(BlockId(block))
    }

    /// The listed block with the smallest hole that takes so many bytes.
    pub fn best_fit(&self, bytes: u32) -> Option<BlockId> {
        self.by_room.range(bytes..).next()?.1.min().map(BlockId)
    }

    /// The bytes of the listed holes.
    pub fn bytes(&self) -> u64 {
        self.by_room.iter().map(|(&room, blocks)| u64::from(room) * blocks.len()).sum()
    }

    /// Their blocks, emptiest first.
    pub fn largest(&self) -> impl Iterator<Item = BlockId> {
        self.by_room.values().rev().flatten().map(BlockId)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_holes_are_listed_and_the_others_come_back() {
        let (mut holes, room) = (Holes::new(3), |block: BlockId| 10 + block.0 * 7 % 10);
        (0..10).map(BlockId).for_each(|block| holes.insert(block, room(block)));
        assert!(holes.largest().map(room).eq([19, 18, 17]));
        let mut taken = Vec::new();
        while let Some(block) = holes.best_fit(10) {
            holes.remove(block, room(block));
            taken.push(block.0);
            holes.next_unlisted().inspect(|&block| holes.insert(block, room(block)));
        }
        taken.sort_unstable();
        assert!(taken.into_iter().eq(0..10));
    }

    #[test]
    fn a_hole_is_found_though_all_that_are_listed_have_become_too_small() {
        let mut holes = Holes::new(3);
        (0..10).map(BlockId).for_each(|block| holes.insert(block, 60));
        let mut filled = 0;
        loop {
            for block in holes.take_unlisted_for(54).into_iter().map(BlockId) {
                holes.insert(block, if filled >> block.0 & 1 == 1 { 6 } else { 60 });
            }
            let Some(block) = holes.best_fit(54) else { break };
            holes.remove(block, 60);
            holes.insert(block, 6);
            filled |= 1 << block.0;
        }
        assert_eq!(filled, (1 << 10) - 1);
        assert!(holes.take_unlisted_for(54).is_empty());
    }
}
