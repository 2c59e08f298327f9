//! The blocks in use that could take another record.
//!
//! Only so many are listed by the size of their holes. The smallest holes make way, and their blocks are
//! looked at again in turn.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;
use tacit_oram::BlockId;

#[derive(Default)]
pub struct Holes {
    by_room: BTreeMap<u32, RoaringBitmap>,
    /// How many more blocks that may have.
    spare: u64,
    unlisted: RoaringBitmap,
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
                    self.unlisted.insert(other);
                }
                None => {
                    self.unlisted.insert(block.0);
                    return;
                }
            }
        }
        self.spare -= u64::from(self.by_room.entry(room).or_default().insert(block.0));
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
}
