//! Checking blocks against the directory, and doing without a lost part of the checkpoint.

use tacit_epoch::SHARDS;
use tacit_oram::BlockId;

use super::pages::Scope;
use super::{Key, Records, shared};

/// The link of a block whose piece is lost, until the log sets it.
const UNKNOWN: BlockId = BlockId(u32::MAX);

impl Records {
    /// Whether a block has a record for each tag in use, and those take the bytes that they should.
    pub fn agrees(&self, block: BlockId, contents: &[u8]) -> bool {
        let named = shared::records(contents).filter(|&(tag, _)| self.space.has_tag(block, tag));
        !self.space.is_shared(block)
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

    /// Deletes and returns the keys whose chains need a link that is forgotten.
    pub fn drop_unlinked(&mut self) -> Vec<Key> {
        let (space, mut unlinked) = (&self.space, Vec::new());
        self.directory.remove(Scope::All, |item| {
            let breaks = item.entry().is_some_and(|entry| {
                let follow = |block, _| Some(space.next(block)).filter(|&next| next != UNKNOWN);
                let mut links = 1..space.shape_of(entry.extent).blocks();
                links.try_fold(entry.extent.block, follow).is_none()
            });
            unlinked.extend(breaks.then(|| Key::new(item.key())));
            breaks
        });
        unlinked
    }
}
