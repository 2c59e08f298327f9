//! Reading a block where it lies, with no intent and no new label.
//!
//! Such a read would show the block's path and its real slot. So its range may go only to a copy on the
//! trusted machine, and never to the store.

use std::sync::Arc;

use tacit_store::Ranges;

use crate::bucket::entry_header;
use crate::geometry::{ENTRY_HEADER, Node};
use crate::position::{Label, Place, Position};
use crate::{BlockId, BucketFile, Forest, Geometry};

/// Where a block's contents are to be had.
pub struct UnloggedRead(Source);

enum Source {
    Stash(Vec<u8>),
    Slot(Arc<BucketFile>, u16, (BlockId, Label)),
}

impl UnloggedRead {
    /// The range that it needs, if any.
    pub fn range(&self) -> Option<Ranges> {
        let Source::Slot(file, slot, _) = &self.0 else { return None };
        let offsets = vec![file.offset(*slot) as u64];
        Some(Ranges { name: Arc::clone(&file.name), len: file.slot_bytes, offsets })
    }

    /// Takes that range off the front of `bytes`, and returns the contents if they pass their seal.
    pub fn open(self, bytes: &mut &mut [u8]) -> Option<Vec<u8>> {
        match self.0 {
            Source::Stash(contents) => Some(contents),
            Source::Slot(file, slot, header) => {
                let entry =
                    file.key().open(slot.into(), b"", bytes.split_off_mut(..file.slot_bytes)?)?;
                (entry_header(entry) == header).then(|| entry[ENTRY_HEADER..].to_vec())
            }
        }
    }
}

impl Forest {
    /// The way to a block's contents as of the last commit, if it has any.
    pub fn locate(&self, block: BlockId) -> Option<UnloggedRead> {
        let Position { label, place } = self.positions.get(block);
        Some(UnloggedRead(match place {
            Place::Nowhere => return None,
            Place::Stash => Source::Stash(self.stashed(block, label)?[ENTRY_HEADER..].to_vec()),
            Place::Bucket { height, slot } => {
                let bucket =
                    self.buckets.on_path(&self.geometry, height, self.geometry.leaf(label))?;
                Source::Slot(Arc::clone(&bucket.file), slot, (block, label))
            }
        }))
    }

    /// Whether a name is that of a current bucket.
    pub fn has_bucket(&self, name: &str) -> bool {
        let bucket = Node::parse(name).and_then(|node| self.buckets.get(node));
        bucket.is_some_and(|bucket| *bucket.file.name == *name)
    }
}

impl Geometry {
    /// The height of the bucket with this name, and the first place on that level that it serves.
    pub fn place_of(&self, name: &str) -> Option<(u8, u32)> {
        let Node { generation, height, place } = Node::parse(name)?;
        let halvings = self.halvings(height).filter(|_| generation < self.generation);
        Some((height, place << halvings.unwrap_or(0)))
    }
}
