//! What a reader of whole buckets may know. It must ask the store for nothing on account of it.

use std::ops::Range;
use std::sync::Arc;

use tacit_log::{Error, ObjectId, PREFIX_BYTES, Result, SPREAD_SHIFT, name_fields};

use crate::bucket::{BucketFile, Version, entry_header};
use crate::geometry::{ENTRY_HEADER, Node};
use crate::position::{Label, Place, Position};
use crate::{BlockId, Forest};

/// A copy of a block, in a slot that has passed its seal.
pub struct BlockCopy<'a> {
    /// The slot.
    pub slot: u16,
    /// The block.
    pub block: BlockId,
    /// Its contents.
    pub contents: &'a [u8],
    label: Label,
}

/// What the position map says of a [`BlockCopy`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CopyStatus {
    /// An access would read this very slot.
    Current,
    /// It would read the same contents elsewhere.
    Duplicate,
    /// The block has changed since.
    Stale,
    /// The block's position has been lost.
    Unknown,
}

impl BucketFile {
    /// The last record that was durable when its contents were chosen.
    pub fn snapshot(&self) -> u64 {
        self.version.id.snapshot
    }

    /// Where one slot is in the object.
    pub fn range(&self, slot: u16) -> Range<usize> {
        self.offset(slot)..self.offset(slot) + self.slot_bytes
    }

    /// Opens one slot in place, and returns the block's contents.
    pub fn open_block<'a>(&self, slot: u16, bytes: &'a mut [u8]) -> Result<&'a [u8]> {
        let entry = self.key().open(slot.into(), b"", bytes);
        entry.and_then(|entry| entry.get(ENTRY_HEADER..)).ok_or_else(|| Error::forged(&self.name))
    }

    /// How many of its slots are missing from the object, or fail their seals. The store knows this.
    pub fn damaged_slots(&self, object: &[u8]) -> usize {
        let passes = |&slot: &u16| {
            let mut bytes = object.get(self.range(slot)).unwrap_or_default().to_vec();
            self.open_block(slot, &mut bytes).is_ok()
        };
        self.level.slots() - (0..self.level.slots() as u16).filter(passes).count()
    }

    /// Opens every slot in place, and returns the blocks of those that pass, and whether it is intact.
    pub fn open_intact_slots<'a>(&self, object: &'a mut [u8]) -> (Vec<BlockCopy<'a>>, bool) {
        let key = self.key();
        let mut is_intact = object.len() == self.bytes && object.starts_with(key.prefix());
        let body = object.get_mut(PREFIX_BYTES..).unwrap_or_default();
        let mut found = Vec::new();
        for (slot, bytes) in
            (0..self.level.slots() as u16).zip(body.chunks_exact_mut(self.slot_bytes))
        {
            let entry = key.open(slot.into(), b"", bytes);
            is_intact &= entry.is_some();
            let copy = |entry: &'a [u8]| {
                let (block, label) = entry_header(entry);
                BlockCopy { slot, block, label, contents: &entry[ENTRY_HEADER..] }
            };
            found.extend(entry.map(copy).filter(|it| it.block != BlockId::NONE));
        }
        (found, is_intact)
    }
}

impl Forest {
    /// A block's contents, if they are in the stash.
    pub fn in_stash(&self, block: BlockId) -> Option<&[u8]> {
        let Position { label, place } = self.positions.get(block);
        let entry = self.stashed(block, label).filter(|_| place == Place::Stash)?;
        Some(&entry[ENTRY_HEADER..])
    }

    /// Every change gives a block a new label, so the label tells which contents a copy has.
    pub fn status_of(&self, file: &BucketFile, copy: &BlockCopy<'_>) -> CopyStatus {
        if copy.block.0 >= self.geometry.blocks {
            return CopyStatus::Stale;
        }
        let (Position { label, place }, height) =
            (self.positions.get(copy.block), file.version.node.height);
        let holder = self.buckets.on_path(&self.geometry, height, self.geometry.leaf(label));
        let is_there = place == Place::Bucket { height, slot: copy.slot }
            && holder.is_some_and(|bucket| bucket.file.name == file.name);
        match label {
            Label(0) => CopyStatus::Unknown,
            label if label != copy.label => CopyStatus::Stale,
            _ if is_there => CopyStatus::Current,
            _ => CopyStatus::Duplicate,
        }
    }

    /// A bucket that the log does not name, as far as its own name tells how to open it.
    pub fn unnamed_bucket(&self, name: &str) -> Option<Arc<BucketFile>> {
        let (node, [index, ..]) = (Node::parse(name)?, name_fields::<4>(name)?);
        let (spread, id) = ((index >> SPREAD_SHIFT) as u16, ObjectId::parse(name)?);
        let version = Version { spread, node, id, key: self.keys.current().number() };
        BucketFile::new(&self.geometry, &self.keys, version).ok()
    }
}
