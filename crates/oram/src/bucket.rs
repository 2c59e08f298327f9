//! Buckets: what the proxy knows of one, and how its slots are laid out.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha20Rng;
use tacit_log::{
    BUCKETS, Error, Keys, Kind, Mark, ObjectId, ObjectKey, PREFIX_BYTES, Result, SPREAD_SHIFT,
    TAG_BYTES,
};
use zeroize::Zeroizing;

use crate::geometry::{ID_AND_LABEL, Node};
use crate::position::Label;
use crate::{BlockId, Geometry, Level};

/// The id and label at the start of an entry.
pub(crate) fn entry_header(entry: &[u8]) -> (BlockId, Label) {
    let (mut block, mut label) = ([0; 4], [0; 8]);
    block.copy_from_slice(&entry[..4]);
    label.copy_from_slice(&entry[4..ID_AND_LABEL]);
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
pub(crate) fn permutation(file: &BucketFile) -> Vec<u16> {
    let (mut stream, level) = (ChaCha20Rng::from_seed(*file.seed), file.level);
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

/// What names one written version of a bucket.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub(crate) struct Version {
    pub spread: u16,
    pub node: Node,
    pub id: ObjectId,
    /// The generation of the key that seals it.
    pub key: u16,
}

/// One written version of a bucket, and the means to open it.
pub struct BucketFile {
    /// Its name in the store.
    pub name: Arc<str>,
    /// Its length.
    pub bytes: usize,
    pub(crate) version: Version,
    pub(crate) level: Level,
    pub(crate) slot_bytes: usize,
    pub(crate) key: ObjectKey,
    seed: Zeroizing<[u8; 32]>,
}

impl BucketFile {
    pub(crate) fn new(geometry: &Geometry, keys: &Keys, version: Version) -> Result<Arc<Self>> {
        let Version { spread, node: Node { generation, height, place }, id, key } = version;
        let level = geometry.level(generation, height);
        let level = level.ok_or_else(|| Error::malformed("a bucket's place"))?;
        let index = u64::from(spread) << SPREAD_SHIFT
            | u64::from(generation) << 40
            | u64::from(height) << 32
            | u64::from(place);
        let name = id.name(BUCKETS, index);
        let keys = keys.generation(key, &name)?;
        Ok(Arc::new(Self {
            name: name.into(),
            seed: keys.derive("permutation", &id.salt.0),
            bytes: geometry.bucket_bytes(level),
            version,
            level,
            slot_bytes: geometry.slot_bytes(),
            key: keys.object(Kind::Bucket, id.salt),
        }))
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
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub(crate) struct SlotSet(Vec<u64>);

impl SlotSet {
    pub fn new(level: Level) -> Self {
        Self(vec![0; level.slots().div_ceil(64)])
    }

    pub fn contains(&self, slot: usize) -> bool {
        self.0.get(slot / 64).is_some_and(|word| word >> (slot % 64) & 1 == 1)
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// A replay may name a slot of an earlier, larger version of the bucket.
    pub fn set(&mut self, slot: u16, present: bool) {
        if let Some(word) = self.0.get_mut(usize::from(slot / 64)) {
            *word = *word & !(1 << (slot % 64)) | u64::from(present) << (slot % 64);
        }
    }
}

/// The current version of a bucket that has been written.
pub(crate) struct Bucket {
    pub file: Arc<BucketFile>,
    /// The last record that its eviction saw.
    pub snapshot: Mark,
    /// How many accesses have read it.
    pub reads: u16,
    /// The dummy for each read. Empty until recovery ends.
    pub dummies: Box<[u16]>,
    /// The slots that hold a block's current copy.
    pub live: SlotSet,
}
