//! Changes to the directory, as commits and checkpoints hold them.

use bytes::Buf;
use tacit_oram::BlockId;

use super::databases::Keyspaces;
use super::entry::Extent;
use super::item::{ITEM_OVERHEAD, Item};
use super::key::KEY_UNIT;

/// What a key's entry takes of the directory's budget, beyond the key.
pub const PUT_OVERHEAD: usize = 1 + ITEM_OVERHEAD;
/// The same for a staged entry.
pub const STAGE_OVERHEAD: usize = PUT_OVERHEAD + 4;
/// The bytes of a link.
pub const LINK_CHANGE: usize = 9;
/// The bytes of a cut, beyond its two keys.
pub const CUT_OVERHEAD: usize = 3;
/// The bytes of a clear, a sweep and a publish together.
pub const CLOSING_CHANGES: usize = 9;

// An access pays enough to end a chain and stage its key, and every record has room for one expiry.
const _: () = assert!(tacit_epoch::ALLOWANCE == 1 + KEY_UNIT + STAGE_OVERHEAD + LINK_CHANGE);
const _: () = assert!(tacit_epoch::SPARE_ALLOWANCE == 1 + size_of::<u64>());
// The longest key cannot be spread over epochs.
const _: () = assert!(tacit_epoch::MIN_SHARE == crate::MAX_KEY_BYTES / KEY_UNIT);

/// The first byte of each change.
pub mod code {
    pub const PUT: u8 = 1;
    pub const STAGE: u8 = 2;
    pub const PUBLISH: u8 = 3;
    pub const CLEAR: u8 = 4;
    pub const EXPIRE: u8 = 5;
    pub const LINK: u8 = 6;
    pub const UNMARK: u8 = 7;
    pub const SWEEP: u8 = 8;
    pub const CUT: u8 = 9;
    pub const LOSE: u8 = 10;
    pub const EMPTY: u8 = 11;
}

/// Names a write set that is staged over several epochs. Unique within one writer's run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct StageId(pub u32);

/// A value's first block, and its tag.
pub type Place = [u8; 5];

pub fn place_of(extent: Extent) -> Place {
    let [a, b, c, d] = extent.block.0.to_le_bytes();
    [a, b, c, d, extent.tag]
}

#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// Sets or deletes a key.
    Put(Item<'a>),
    /// Adds a put to a stage, where nothing sees it yet.
    Stage(StageId, Item<'a>),
    /// Applies a stage's puts.
    Publish(StageId),
    /// Deletes the first keyspace, and every element. Only format version 1 writes it.
    Clear,
    /// Deletes the keys of these keyspaces.
    Empty(Keyspaces),
    /// Deletes the keys that expire by this time.
    Expire(u64),
    /// The second block follows the first in a chain.
    Link(BlockId, BlockId),
    /// Takes the mark off every key.
    Unmark,
    /// Deletes every marked key.
    Sweep,
    /// Deletes the keys from the first up to but not including the second. Both are short.
    Cut(&'a [u8], &'a [u8]),
    /// Marks the values that start at these places as lost.
    Lose(&'a [Place]),
}

impl<'a> Change<'a> {
    pub fn write(self, out: &mut Vec<u8>) {
        let mut put = |code: u8, first: &[u8], second: &[u8]| {
            out.push(code);
            out.extend_from_slice(first);
            out.extend_from_slice(second);
        };
        match self {
            Self::Put(item) => put(code::PUT, item.bytes(), &[]),
            Self::Stage(stage, item) => put(code::STAGE, &stage.0.to_le_bytes(), item.bytes()),
            Self::Publish(stage) => put(code::PUBLISH, &stage.0.to_le_bytes(), &[]),
            Self::Clear => put(code::CLEAR, &[], &[]),
            Self::Empty(keyspaces) => put(code::EMPTY, &keyspaces.0.to_le_bytes(), &[]),
            Self::Expire(now) => put(code::EXPIRE, &now.to_le_bytes(), &[]),
            Self::Link(from, to) => put(code::LINK, &from.0.to_le_bytes(), &to.0.to_le_bytes()),
            Self::Unmark => put(code::UNMARK, &[], &[]),
            Self::Sweep => put(code::SWEEP, &[], &[]),
            Self::Cut(start, end) => {
                put(code::CUT, &[start.len() as u8, end.len() as u8], &[start, end].concat())
            }
            Self::Lose(places) => {
                put(code::LOSE, &(places.len() as u32).to_le_bytes(), places.as_flattened())
            }
        }
    }

    /// Takes one change off the front of `bytes`.
    pub fn read(bytes: &mut &'a [u8]) -> Option<Self> {
        let number = |bytes: &mut &[u8]| bytes.try_get_u32_le().ok();
        let item = |bytes: &mut &'a [u8]| {
            Item::parse(bytes).inspect(|item| bytes.advance(item.bytes().len()))
        };
        Some(match bytes.try_get_u8().ok()? {
            code::PUT => Self::Put(item(bytes)?),
            code::STAGE => Self::Stage(StageId(number(bytes)?), item(bytes)?),
            code::PUBLISH => Self::Publish(StageId(number(bytes)?)),
            code::CLEAR => Self::Clear,
            code::EXPIRE => Self::Expire(bytes.try_get_u64_le().ok()?),
            code::LINK => Self::Link(BlockId(number(bytes)?), BlockId(number(bytes)?)),
            code::UNMARK => Self::Unmark,
            code::SWEEP => Self::Sweep,
            code::CUT => {
                let [start, end] = [bytes.try_get_u8().ok()?, bytes.try_get_u8().ok()?];
                let [start, end] =
                    [bytes.split_off(..start.into())?, bytes.split_off(..end.into())?];
                (start <= end).then_some(Self::Cut(start, end))?
            }
            code::LOSE => {
                let len = (number(bytes)? as usize).checked_mul(size_of::<Place>())?;
                Self::Lose(bytes.split_off(..len)?.as_chunks().0)
            }
            code::EMPTY => Self::Empty(Keyspaces(bytes.try_get_u16_le().ok()?)),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_changes_are_refused_or_written_back_as_they_were() {
        use super::super::entry::Entry;
        let (mut scratch, mut sample) = (Vec::new(), Vec::new());
        let entry = Entry { expiry: Some(9), ..Entry::number(7) };
        let (item, stage) = (Item::pack(&mut scratch, b"\0key", 3, Some(entry)), StageId(1));
        let changes = [
            Change::Put(item),
            Change::Stage(stage, item),
            Change::Cut(b"a", b"b"),
            Change::Lose(&[[1; 5]]),
        ];
        let more =
            [Change::Link(BlockId(1), BlockId(2)), Change::Expire(5), Change::Publish(stage)];
        changes.into_iter().chain(more).for_each(|change| change.write(&mut sample));
        tacit_harness::fuzz(&[sample], 50_000, |bytes| {
            let (mut rest, mut written) = (bytes, Vec::new());
            while let Some(change) = Change::read(&mut rest) {
                if let Change::Put(item) = change {
                    assert!(item.shard() < tacit_epoch::SHARDS);
                    assert!(item.entry().is_some() || item.deadline() == u64::MAX);
                }
                change.write(&mut written);
            }
            assert!(bytes.starts_with(&written));
        });
    }
}
