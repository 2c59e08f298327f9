//! How a proxy's memory is shared out.

use tacit_oram::Forest;
use tacit_pager::{Table, Tape};

use crate::{LINK_BYTES, Layout};

const MIB: u64 = 1 << 20;
/// The program, its threads, its connections' buffers, and memory that the allocator has yet to reuse.
const BASE_BYTES: u64 = 80 * MIB;
/// With that, so much of what grows with the store is outside its memory. The rest is taken from the
/// index's part.
const OUTSIDE_BYTES: u64 = 48 * MIB;
const LEAST_INDEX_BYTES: u64 = 8 * MIB;
/// What a manifest has for each bucket, and the copies of that which are made on its way to the store.
const MANIFEST_BYTES: u64 = 3 * 84;
/// The most pieces that are fetched at once, if they fit [`OUTSIDE_BYTES`].
const PARALLEL_PIECES: u64 = 4;

impl Layout {
    /// The most blocks with holes that the index lists by the size of the hole.
    pub const LISTED_HOLES: u64 = 1 << 16;

    /// The bytes that the index keeps for each block, to know how full it is and which tags it has.
    /// A block shares out one tag for each 16 bytes, from 32 to 256 in all.
    pub fn fill_bytes(&self) -> usize {
        4 + 4 * (self.geometry.block_size as usize / 512).clamp(1, 8)
    }

    fn piece_bytes(&self) -> u64 {
        (self.checkpoint_bytes() - self.directory_budget) / u64::from(self.pieces) + self.piece_room
    }

    pub(crate) fn pieces_at_once(&self) -> usize {
        (OUTSIDE_BYTES / self.piece_bytes()).clamp(1, PARALLEL_PIECES) as usize
    }

    /// What grows with the store and is not paged: one piece, the buckets' names and live slots, where
    /// each table's pages are, and which blocks have room.
    fn unpaged_memory(&self) -> u64 {
        let (geometry, blocks) = (&self.geometry, self.geometry.blocks);
        let widths = [Forest::POSITION_BYTES, self.fill_bytes(), LINK_BYTES, LINK_BYTES];
        let tables: u64 = widths.into_iter().map(|width| Table::overhead(blocks, width)).sum();
        let chunks = Tape::overhead(self.directory_budget);
        // Two bits for each block. A listed one takes 64 bytes if none near it has a hole of its size.
        let alone = u64::from(blocks.div_ceil(1 << 16)) * u64::from(geometry.block_size);
        let room = u64::from(blocks) / 4 + 64 * alone.min(Self::LISTED_HOLES).min(blocks.into());
        let buckets = geometry.bucket_memory() + geometry.buckets() * MANIFEST_BYTES;
        self.piece_bytes() + buckets + tables + chunks + room
    }

    /// A quarter is left for the cache of super blocks, a mount's buffers and queues.
    fn other_memory(&self) -> u64 {
        self.geometry.memory() + self.memory / 4
    }

    /// The memory for pages of the key directory, the position map and the tables of blocks.
    pub fn index_memory(&self) -> u64 {
        let taken = self.other_memory() + self.unpaged_memory().saturating_sub(OUTSIDE_BYTES);
        self.memory.saturating_sub(taken).max(self.memory / 8).max(LEAST_INDEX_BYTES)
    }

    /// The most memory that a server takes, however full its store is.
    pub fn proxy_memory(&self) -> u64 {
        // Where little is not paged, the allocator keeps more.
        let unpaged = self.unpaged_memory().max(OUTSIDE_BYTES);
        BASE_BYTES + self.other_memory() + unpaged + self.index_memory()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    #[test]
    fn memory_hardly_grows_with_the_store() {
        let layout = |capacity: u64, block_size| {
            let capacity = Some(capacity << 30);
            Layout::new(&Settings { capacity, block_size, ..Settings::default() }).unwrap()
        };
        for layout in [layout(1, 1024), layout(2, 192), layout(27, 4096), layout(27, 32 << 10)] {
            let (all, unpaged) = (layout.proxy_memory() / MIB, layout.unpaged_memory() / MIB);
            assert!(
                all <= layout.memory / MIB + 128,
                "{all} MiB, of which {unpaged} are not paged"
            );
        }
        let terabyte = layout(1334, 4096).proxy_memory();
        assert!(terabyte <= 1 << 30, "{} MiB", terabyte / MIB);
    }
}
