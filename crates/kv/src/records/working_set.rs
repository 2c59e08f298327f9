//! Finding space for values in the blocks that an epoch has fetched, or can write blind.

use tacit_epoch::ALLOWANCE;
use tacit_oram::{BlockId, EpochBlocks};

use super::change::Change;
use super::entry::Extent;
use super::{Records, Space, shared};

/// Why a write set was not applied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WriteError {
    /// The store has no room for it.
    Full,
    /// This epoch has none, but one that is planned for it will.
    Replan,
    /// No block is empty, and the only holes for a value are not fetched. Another plan may help, but
    /// values that fit one by one need not fit together.
    Fragmented,
}

/// An epoch's blocks, and what its transactions so far have paid for and not used.
pub struct WorkingSet {
    pub blocks: EpochBlocks,
    /// Commit slots that no block needs, so that each can take a blind write.
    pub(super) spare: usize,
    /// The bytes of directory changes that are paid for.
    pub(super) allowance: usize,
    /// The block that took the last record.
    recent: Option<BlockId>,
    /// Its blocks that became empty, and how much of the list of freed blocks that covers.
    emptied: Vec<BlockId>,
    freed_seen: usize,
}

/// Space that is marked as taken, and not yet written.
#[derive(Clone, Copy)]
pub struct Claim {
    pub extent: Extent,
    /// Whether the block held no record, so that its contents mean nothing.
    blank: bool,
}

impl WorkingSet {
    pub fn new(blocks: EpochBlocks) -> Self {
        Self { blocks, spare: 0, allowance: 0, recent: None, emptied: Vec::new(), freed_seen: 0 }
    }

    /// Adds what a transaction's accesses pay for. `spare` of them fetched no block.
    pub fn credit(&mut self, accesses: usize, spare: usize) {
        self.spare += spare;
        self.allowance += accesses * ALLOWANCE;
    }

    /// An empty block, which joins the working set if need be.
    pub fn empty_block(&mut self, space: &Space) -> Result<BlockId, WriteError> {
        self.emptied.extend(&space.freed[self.freed_seen..]);
        self.freed_seen = space.freed.len();
        while let Some(block) = self.emptied.pop() {
            if space.is_empty(block) && self.blocks.get(block).is_some() {
                return Ok(block);
            }
        }
        let block = space.empty_block().ok_or(WriteError::Full)?;
        if self.blocks.get(block).is_none() {
            let has_slot = self.blocks.ids().len() < self.blocks.slots();
            self.spare =
                self.spare.checked_sub(1).filter(|_| has_slot).ok_or(WriteError::Replan)?;
            self.blocks.add(block);
        }
        Ok(block)
    }

    /// Claims `count` more whole blocks for a chain.
    pub(super) fn claim_blocks(
        &mut self,
        space: &mut Space,
        count: usize,
        chain: &mut Vec<BlockId>,
    ) -> Result<(), WriteError> {
        for _ in 0..count {
            chain.push(self.empty_block(space).inspect(|&block| space.mark_whole(block, true))?);
        }
        Ok(())
    }

    /// Claims space for a value that fits a shared block, in a `preferred` block if it can.
    pub(super) fn claim_record(
        &mut self,
        space: &mut Space,
        len: usize,
        preferred: [Option<BlockId>; 2],
    ) -> Result<Claim, WriteError> {
        let bytes = (len + shared::RECORD_HEADER) as u32;
        let mut near = preferred.into_iter().chain([self.recent]).flatten();
        let block = match near
            .find(|block| self.blocks.get(*block).is_some() && space.room(*block) >= bytes)
        {
            Some(block) => block,
            None => self.empty_block(space).or_else(|error| {
                let is_fragmented = error == WriteError::Full && space.has_hole(bytes);
                let elsewhere = if is_fragmented { WriteError::Fragmented } else { error };
                self.blocks
                    .ids()
                    .iter()
                    .copied()
                    .find(|&block| space.room(block) >= bytes)
                    .ok_or(elsewhere)
            })?,
        };
        let tag = space.free_tag(block).ok_or(WriteError::Replan)?;
        let extent = Extent::new(len as u32, block, tag);
        let claim = Claim { extent, blank: space.is_empty(block) };
        space.mark(extent, true);
        self.recent = Some(block);
        Ok(claim)
    }

    fn block(&mut self, block: BlockId) -> &mut [u8] {
        self.blocks.get_mut(block).expect("a claimed block is in the working set")
    }

    /// Writes values to their claims.
    pub(super) fn write_records(&mut self, space: &Space, records: &[(Claim, &[u8])]) {
        // Dead records go first, in every block: a claim may count on their room, or their tag.
        for &(Claim { extent: Extent { block, tag, .. }, blank }, _) in records {
            if blank {
                self.block(block).fill(0);
            } else {
                let fill = space.fill(block);
                shared::retain(self.block(block), |old| old != tag && fill.has_tag(old));
            }
        }
        for (claim, value) in records {
            shared::append(self.block(claim.extent.block), claim.extent.tag, value);
        }
    }

    /// Writes `value`'s blocks from number `first` on, and links each to the one before.
    pub(super) fn write_chain(
        &mut self,
        records: &mut Records,
        chain: &[BlockId],
        first: usize,
        value: &[u8],
    ) {
        let parts = value.chunks(records.space.block_size());
        for (index, (&block, part)) in chain.iter().zip(parts).enumerate().skip(first) {
            let (data, rest) = self.block(block).split_at_mut(part.len());
            data.copy_from_slice(part);
            rest.fill(0);
            if index > 0 {
                records.record(Change::Link(chain[index - 1], block));
            }
        }
    }
}
