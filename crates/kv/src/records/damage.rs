//! Checking blocks against the directory, and doing without lost blocks or a lost part of the checkpoint.

use tacit_epoch::SHARDS;
use tacit_oram::BlockId;

use super::change::{Change, Place, place_of};
use super::pages::Scope;
use super::{Extent, Records, shared};

/// The link of a block whose piece is lost, until the log sets it.
const UNKNOWN: BlockId = BlockId(u32::MAX);

impl Records {
    /// Whether a block has a record for each tag in use, and those take the bytes that they should.
    pub fn agrees(&self, block: BlockId, contents: &[u8]) -> bool {
        let fill = self.space.fill(block);
        let named = shared::records(contents).filter(|&(tag, _)| fill.has_tag(tag));
        !fill.is_shared()
            || named.map(|(_, bytes)| bytes.len()).sum::<usize>()
                + self.space.free_bytes(block) as usize
                == contents.len()
    }

    /// Forgets the keys and links of the shards with these bits, before the log is replayed.
    pub fn forget(&mut self, shards: u64) {
        self.directory.lost_shards = shards;
        self.directory.drop_stages(|shard| shards >> shard & 1 == 1);
        self.directory.remove(Scope::All, |item| shards >> item.shard() & 1 == 1);
        let blocks = 0..self.space.block_count() as u32;
        let lost = blocks.filter(|block| shards >> (block % u32::from(SHARDS)) & 1 == 1);
        lost.for_each(|block| self.space.link(BlockId(block), UNKNOWN));
    }

    /// Marks the values whose chains need a link that is forgotten as lost.
    pub fn lose_unlinked(&mut self) {
        let space = &self.space;
        self.directory.lose(|_, extent| {
            let follow = |block, _| Some(space.next(block)).filter(|&next| next != UNKNOWN);
            (1..space.shape_of(extent).blocks()).try_fold(extent.block, follow).is_none()
        });
    }

    /// Marks these values as lost, and returns the change for the log. It is padded to the most that so
    /// many damaged `slots` could cost.
    pub fn lose(&mut self, values: &[Extent], slots: usize) -> Vec<u8> {
        let places: Vec<_> = values.iter().copied().map(place_of).collect();
        self.record(Change::Lose(&places));
        let mut change = self.take_changes();
        let spare = (slots * self.space.tags_in_a_block()).saturating_sub(places.len());
        change.resize(change.len() + spare * size_of::<Place>(), 0);
        change
    }
}
