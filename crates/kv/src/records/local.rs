//! Values from a whole local copy, which a run can read without an access.

use bytes::Bytes;
use itertools::Itertools;
use tacit_oram::BlockId;

use super::{Extent, Records, Values};

/// The blocks of a long value that are asked for together.
const AT_ONCE: usize = 256;

/// Gives any blocks that are in use, as they were after the last epoch that has been executed.
pub trait LocalBlocks {
    /// Their contents, unless it has stopped giving any.
    fn read(&self, blocks: &[BlockId]) -> Option<Vec<Vec<u8>>>;
}

impl Records {
    /// A value. The epoch that is being executed may have changed the blocks that are `at_hand`.
    pub(super) fn read_locally(
        &self,
        extent: Extent,
        at_hand: Option<&dyn Values>,
        local: &dyn LocalBlocks,
    ) -> Option<Bytes> {
        let (at_hand, mut value) = (|block| at_hand?.block(block), Vec::new());
        for blocks in &self.space.blocks(extent).chunks(AT_ONCE) {
            let blocks: Vec<_> = blocks.collect();
            let wanted: Vec<_> =
                blocks.iter().copied().filter(|&it| at_hand(it).is_none()).collect();
            let read = local.read(&wanted)?;
            let mut read = read.iter().map(Vec::as_slice);
            for block in blocks {
                self.append_value(extent, at_hand(block).or_else(|| read.next())?, &mut value);
            }
        }
        Some(value.into())
    }
}
