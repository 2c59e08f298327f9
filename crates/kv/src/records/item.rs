//! A key with its entry, packed as memory, the log and checkpoints all hold it.

use bytes::Buf;
use tacit_epoch::SHARDS;
use tacit_oram::BlockId;

use super::entry::{Entry, Extent, Inline, Kind};

const EXPIRES: u8 = 1;
const DELETED: u8 = 2;
const MARKED: u8 = 4;
/// The flags from this bit up are zero, or one more than the place in `KINDS` of what is inline.
const KIND_SHIFT: u8 = 3;
const KINDS: [Kind; 6] =
    [Kind::String, Kind::Hash, Kind::List, Kind::Set, Kind::SortedSet, Kind::Stream];
/// With no length, this tag marks a value as lost. The length that it had is in place of its block.
const LOST_TAG: u8 = 1;
/// Key length, shard, flags, value length, block and tag.
const FIXED_BYTES: usize = 13;
/// The most that an item adds to its key.
pub const ITEM_OVERHEAD: usize = FIXED_BYTES + 8;

fn code(kind: Kind) -> u8 {
    1 + KINDS.iter().position(|&it| it == kind).expect("every kind is listed") as u8
}

/// One packed item.
#[derive(Clone, Copy)]
pub struct Item<'a>(&'a [u8]);

impl<'a> Item<'a> {
    /// Where its key starts.
    pub const KEY_AT: usize = 4;

    /// Packs an item into `out`. No entry means that the key is deleted.
    pub fn pack(out: &'a mut Vec<u8>, key: &[u8], shard: u8, entry: Option<Entry>) -> Self {
        let Entry { extent, inline, expiry } = entry.unwrap_or(Entry::stored(Extent::EMPTY, None));
        let flags = (u8::from(expiry.is_some()) * EXPIRES)
            | (u8::from(entry.is_none()) * DELETED)
            | inline.map_or(0, |inline| code(inline.kind) << KIND_SHIFT);
        let (high, tag) = if extent.is_lost() {
            (extent.lost_len, LOST_TAG)
        } else {
            (extent.block.0, extent.tag)
        };
        let place = u64::from(extent.len) | u64::from(high) << 32;
        out.clear();
        out.extend_from_slice(&(key.len() as u16).to_le_bytes());
        out.extend_from_slice(&[shard, flags]);
        out.extend_from_slice(key);
        out.extend_from_slice(&inline.map_or(place, |inline| inline.word).to_le_bytes());
        out.push(tag);
        out.extend(expiry.into_iter().flat_map(u64::to_le_bytes));
        Self(out)
    }

    /// Sets or clears the mark of the item that was packed into `packed`.
    pub fn with_mark(packed: &'a mut [u8], marked: bool) -> Self {
        packed[3] = packed[3] & !MARKED | (u8::from(marked) * MARKED);
        Self(packed)
    }

    /// Whether the next sweep deletes it.
    pub fn is_marked(self) -> bool {
        self.0[3] & MARKED != 0
    }

    /// The item that `bytes` start with, if it is one that this format has.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let &[_, _, shard, flags] = bytes.first_chunk()?;
        let is_known = shard < SHARDS && usize::from(flags >> KIND_SHIFT) <= KINDS.len();
        Self::cut(bytes).filter(|item| is_known && !item.key().is_empty())
    }

    fn cut(bytes: &'a [u8]) -> Option<Self> {
        let &[low, high, _, flags] = bytes.first_chunk()?;
        let key = usize::from(u16::from_le_bytes([low, high]));
        bytes.get(..FIXED_BYTES + key + 8 * usize::from(flags & EXPIRES)).map(Self)
    }

    /// The item at the start of bytes that are known to hold one.
    pub fn at(bytes: &'a [u8]) -> Self {
        Self::cut(bytes).expect("a page holds whole items")
    }

    /// Bytes that are known to be exactly one item.
    pub fn whole(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Brings short items into the processor's cache.
    pub fn warm(items: &[Self]) {
        let ends = |Self(bytes): &Self| bytes[0] ^ bytes[bytes.len() - 1];
        std::hint::black_box(items.iter().fold(0, |seen, item| seen ^ ends(item)));
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn key(self) -> &'a [u8] {
        &self.0[4..4 + usize::from(u16::from_le_bytes([self.0[0], self.0[1]]))]
    }

    /// The shard of the directory that holds the key.
    pub fn shard(self) -> u8 {
        self.0[2]
    }

    pub fn entry(self) -> Option<Entry> {
        let (flags, mut rest) = (self.0[3], &self.0[4 + self.key().len()..]);
        let (word, tag) = (rest.get_u64_le(), rest.get_u8());
        let kind = KINDS.get(usize::from(flags >> KIND_SHIFT).wrapping_sub(1));
        let place = match (word as u32, (word >> 32) as u32, tag) {
            (0, lost_len, LOST_TAG) => Extent { lost_len, ..Extent::EMPTY },
            (len, block, tag) => Extent::new(len, BlockId(block), tag),
        };
        let entry = Entry {
            extent: if kind.is_some() { Extent::EMPTY } else { place },
            inline: kind.map(|&kind| Inline { kind, word }),
            expiry: rest.try_get_u64_le().ok(),
        };
        (flags & DELETED == 0).then_some(entry)
    }

    /// When the item expires, or `u64::MAX`.
    pub fn deadline(self) -> u64 {
        self.entry().and_then(|entry| entry.expiry).unwrap_or(u64::MAX)
    }
}
