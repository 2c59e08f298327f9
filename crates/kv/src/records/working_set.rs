//! Finding room for values in the blocks that an epoch has in hand, or can write blind.

use tacit_epoch::ALLOWANCE;
use tacit_oram::{BlockId, EpochBlocks};

use super::change::Change;
use super::entry::Extent;
use super::{Records, Space, shared};

/// Why a write set was not applied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setback {
    /// The store has no room for it.
    Full,
    /// This epoch has none, but one that is planned for it will.
    Replan,
    /// No block is empty, and the only holes for a value are not in hand. Another plan may help, but
    /// values that fit one by one need not fit together.
    Cramped,
}

/// An epoch's blocks, and what its transactions so far have paid for and not used.
pub struct WorkingSet {
    pub batch: EpochBlocks,
    /// Commit slots that no block needs, so that each can carry a blind write.
    pub(super) spare: usize,
    /// The bytes of directory changes that are paid for.
    pub(super) allowance: usize,
    /// The block that took the last record.
    recent: Option<BlockId>,
    /// Blocks in hand that became empty, and how much of the list of freed blocks that covers.
    emptied: Vec<BlockId>,
    freed_seen: usize,
}

/// Room that is marked as taken, and not yet written.
pub struct Claim {
    pub extent: Extent,
    /// Whether the block held no record, so that its contents mean nothing.
    blank: bool,
}

impl WorkingSet {
    pub fn new(batch: EpochBlocks) -> Self {
        Self { batch, spare: 0, allowance: 0, recent: None, emptied: Vec::new(), freed_seen: 0 }
    }

    /// Adds what a transaction's accesses pay for. `spare` of them fetched no block.
    pub fn credit(&mut self, accesses: usize, spare: usize) {
        self.spare += spare;
        self.allowance += accesses * ALLOWANCE;
    }

    /// An empty block in hand.
    pub fn empty_block(&mut self, space: &Space) -> Result<BlockId, Setback> {
        self.emptied.extend(&space.freed[self.freed_seen..]);
        self.freed_seen = space.freed.len();
        while let Some(block) = self.emptied.pop() {
            if space.is_empty(block) && self.batch.get(block).is_some() {
                return Ok(block);
            }
        }
        let block = space.empty_block().ok_or(Setback::Full)?;
        if self.batch.get(block).is_none() {
            let has_slot = self.batch.ids().len() < self.batch.slots();
            self.spare = self.spare.checked_sub(1).filter(|_| has_slot).ok_or(Setback::Replan)?;
            self.batch.add(block);
        }
        Ok(block)
    }

    /// Claims a whole block, for a chain.
    pub(super) fn claim_block(&mut self, space: &mut Space) -> Result<BlockId, Setback> {
        self.empty_block(space).inspect(|&block| space.mark_whole(block, true))
    }

    /// Claims room for a value that fits a shared block, in a `preferred` block if it can.
    pub(super) fn claim_record(
        &mut self,
        space: &mut Space,
        len: usize,
        preferred: [Option<BlockId>; 2],
    ) -> Result<Claim, Setback> {
        let bytes = (len + shared::RECORD_HEADER) as u32;
        let fits = |&block: &BlockId| space.room(block) >= bytes;
        let mut near = preferred.into_iter().chain([self.recent]).flatten();
        let block = match near.find(|block| self.batch.get(*block).is_some() && fits(block)) {
            Some(block) => block,
            None => self.empty_block(space).or_else(|setback| {
                let cramped = setback == Setback::Full && space.best_fit(bytes).is_some();
                let elsewhere = if cramped { Setback::Cramped } else { setback };
                self.batch.ids().iter().copied().find(fits).ok_or(elsewhere)
            })?,
        };
        let extent =
            Extent { len: len as u32, block, tag: space.free_tag(block).ok_or(Setback::Replan)? };
        let claim = Claim { extent, blank: space.is_empty(block) };
        space.mark(extent, true);
        self.recent = Some(block);
        Ok(claim)
    }

    fn block(&mut self, block: BlockId) -> &mut [u8] {
        self.batch.get_mut(block).expect("a claimed block is in hand")
    }

    /// Writes values to their claims.
    pub(super) fn write_records(&mut self, space: &Space, records: &[(Claim, &[u8])]) {
        // Dead records go first, in every block: a claim may count on their room, or their tag.
        for &(Claim { extent: Extent { block, tag, .. }, blank }, _) in records {
            match blank {
                true => self.block(block).fill(0),
                false => {
                    shared::retain(self.block(block), |old| old != tag && space.has_tag(block, old))
                }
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
