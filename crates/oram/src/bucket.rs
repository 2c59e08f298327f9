//! Buckets: what the proxy knows of one, and how its slots are laid out.

use std::sync::Arc;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha20Rng;
use tacit_log::{
    BUCKETS, Error, Keys, Kind, ObjectId, ObjectKey, PREFIX_BYTES, Result, Salt, TAG_BYTES,
};

use crate::geometry::ENTRY_HEADER;
use crate::position::Label;
use crate::{BlockId, Geometry, Level};

/// The id and label at the start of an entry.
pub(crate) fn entry_header(entry: &[u8]) -> (BlockId, Label) {
    let (mut block, mut label) = ([0; 4], [0; 8]);
    block.copy_from_slice(&entry[..4]);
    label.copy_from_slice(&entry[4..ENTRY_HEADER]);
    (BlockId(u32::from_le_bytes(block)), Label(u64::from_le_bytes(label)))
}

/// An entry that holds no block.
pub(crate) fn dummy_entry(len: usize) -> Vec<u8> {
    let mut entry = vec![0; len];
    entry[..4].copy_from_slice(&BlockId::NONE.0.to_le_bytes());
    entry
}

/// A bucket's secret order: its dummies in the order that they are read, then its real slots.
///
/// Stores depend on this shuffle, so it is spelt out here and not left to a library's next version.
pub(crate) fn permutation(keys: &Keys, salt: Salt, level: Level) -> Vec<u16> {
    let mut stream = ChaCha20Rng::from_seed(*keys.derive("permutation", &salt.0));
    let mut order: Vec<u16> = (0..level.slots()).map(|slot| slot as u16).collect();
    for at in 0..order.len() {
        let choices = (order.len() - at) as u32;
        let choice = loop {
            let product = u64::from(stream.next_u32()) * u64::from(choices);
            // Rejecting these few products makes every choice exactly as likely.
            if product as u32 >= choices || product as u32 >= choices.wrapping_neg() % choices {
                break (product >> 32) as usize;
            }
        };
        order.swap(at, at + choice);
    }
    order
}

/// One written version of a bucket, and the means to open it.
pub struct BucketFile {
    /// Its name in the store.
    pub name: Arc<str>,
    /// Its length.
    pub bytes: usize,
    pub(crate) id: ObjectId,
    pub(crate) slot_bytes: usize,
    pub(crate) key: ObjectKey,
}

impl BucketFile {
    pub(crate) fn new(
        geometry: &Geometry,
        keys: &Keys,
        tree: usize,
        node: usize,
        id: ObjectId,
    ) -> Self {
        let shape = &geometry.trees[tree];
        Self {
            name: id.name(BUCKETS, (tree as u64) << 32 | node as u64).into(),
            bytes: geometry.bucket_bytes(shape.levels[shape.level_of(node)]),
            id,
            slot_bytes: geometry.slot_bytes(),
            key: keys.object(Kind::Bucket, id.salt),
        }
    }

    pub(crate) fn offset(&self, slot: u16) -> usize {
        PREFIX_BYTES + usize::from(slot) * self.slot_bytes
    }

    /// Opens every slot of the whole object in place, real or dummy, and returns the entries.
    pub fn open<'a>(
        &self,
        object: &'a mut [u8],
    ) -> Result<impl Iterator<Item = &'a [u8]> + use<'a>> {
        let whole = object.len() == self.bytes;
        let body =
            self.key.body(object).filter(|_| whole).ok_or_else(|| Error::forged(&self.name))?;
        let mut intact = true;
        for (slot, bytes) in (0..).zip(body.chunks_exact_mut(self.slot_bytes)) {
            intact &= self.key.open(slot, b"", bytes).is_some();
        }
        if !intact {
            return Err(Error::forged(&self.name));
        }
        Ok(body.chunks_exact(self.slot_bytes).map(|slot| &slot[..slot.len() - TAG_BYTES]))
    }
}

/// One bit for each slot of a bucket.
#[derive(Clone)]
pub(crate) struct SlotSet(Vec<u64>);

impl SlotSet {
    pub fn new(level: Level) -> Self {
        Self(vec![0; level.slots().div_ceil(64)])
    }

    pub fn contains(&self, slot: usize) -> bool {
        self.0[slot / 64] >> (slot % 64) & 1 == 1
    }

    pub fn set(&mut self, slot: u16, present: bool) {
        let (word, bit) = (&mut self.0[usize::from(slot / 64)], slot % 64);
        *word = *word & !(1 << bit) | u64::from(present) << bit;
    }
}

/// The current version of a bucket that has been written.
pub(crate) struct Bucket {
    pub file: Arc<BucketFile>,
    /// How many accesses have read it.
    pub reads: u16,
    /// The dummy for each read. Empty until recovery ends.
    pub dummies: Box<[u16]>,
    /// The slots that hold a block's current copy.
    pub live: SlotSet,
}
