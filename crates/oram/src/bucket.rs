//! Buckets: what the proxy knows of one, and how its slots are laid out.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha20Rng;
use tacit_log::{
    BUCKETS, Error, Generation, Keys, Kind, Mark, ObjectId, ObjectKey, PREFIX_BYTES, Result,
    SPREAD_SHIFT, TAG_BYTES,
};

use crate::geometry::{ID_AND_LABEL, Node};
use crate::position::Label;
use crate::{BlockId, Geometry, Level};

/// In a forest of more buckets than this, a bucket's key is derived at each use and not kept.
const MOST_KEPT_KEYS: u64 = 8192;
/// The dummies that all buckets together know ahead, and the least that one does.
const DUMMIES_AHEAD: u64 = 2 << 20;
const LEAST_DUMMIES_AHEAD: u64 = 16;
/// What a written bucket takes besides those and its live slots, and what a kept key does.
const BUCKET_BYTES: u64 = 512;
const KEY_BYTES: u64 = 640;

impl Geometry {
    /// How many of a bucket's dummies are worked out together.
    pub(crate) fn dummies_at_once(&self) -> usize {
        (DUMMIES_AHEAD / self.buckets()).max(LEAST_DUMMIES_AHEAD) as usize
    }

    /// The memory for what the proxy knows of all buckets.
    pub fn bucket_memory(&self) -> u64 {
        let key = if self.buckets() <= MOST_KEPT_KEYS { KEY_BYTES } else { 0 };
        let of_level = |&level: &Level| {
            let dummies = self.dummies_at_once().min(level.dummy.into());
            // The allocator rounds a size up by at most a quarter.
            let lists = (level.slots().div_ceil(64) * 8 + 2 * dummies) as u64 * 5 / 4;
            u64::from(self.width(level)) * (BUCKET_BYTES + key + lists)
        };
        self.levels.iter().map(of_level).sum()
    }
}

/// The id and label at the start of an entry.
pub(crate) fn entry_header(entry: &[u8]) -> (BlockId, Label) {
    let (mut block, mut label) = ([0; 4], [0; 8]);
    block.copy_from_slice(&entry[..4]);
    label.copy_from_slice(&entry[4..ID_AND_LABEL]);
    (BlockId(u32::from_le_bytes(block)), Label(u64::from_le_bytes(label)))
}

/// The reverse of [`entry_header`].
pub(crate) fn id_and_label(block: BlockId, label: Label) -> [u8; ID_AND_LABEL] {
    let mut bytes = [0; ID_AND_LABEL];
    bytes[..4].copy_from_slice(&block.0.to_le_bytes());
    bytes[4..].copy_from_slice(&label.0.to_le_bytes());
    bytes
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
    start_of_permutation(file, file.level.slots())
}

fn start_of_permutation(file: &BucketFile, len: usize) -> Vec<u16> {
    let seed = file.generation().derive("permutation", &file.version.id.salt.0);
    let (mut stream, level) = (ChaCha20Rng::from_seed(*seed), file.level);
    let mut order: Vec<u16> = (0..level.slots()).map(|slot| slot as u16).collect();
    for at in 0..len {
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
    order.truncate(len);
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
    keys: Arc<Keys>,
    key: Option<Arc<ObjectKey>>,
}

impl BucketFile {
    pub(crate) fn new(
        geometry: &Geometry,
        keys: &Arc<Keys>,
        version: Version,
    ) -> Result<Arc<Self>> {
        let Version { spread, node: Node { generation, height, place }, id, key } = version;
        let level = geometry.level(generation, height);
        let level = level.ok_or_else(|| Error::malformed("a bucket's place"))?;
        let index = u64::from(spread) << SPREAD_SHIFT
            | u64::from(generation) << 40
            | u64::from(height) << 32
            | u64::from(place);
        let name = id.name(BUCKETS, index);
        let generation = keys.generation(key, &name)?;
        let is_kept = geometry.buckets() <= MOST_KEPT_KEYS;
        Ok(Arc::new(Self {
            name: name.into(),
            bytes: geometry.bucket_bytes(level),
            version,
            level,
            slot_bytes: geometry.slot_bytes(),
            keys: Arc::clone(keys),
            key: is_kept.then(|| generation.object(Kind::Bucket, id.salt).into()),
        }))
    }

    fn generation(&self) -> &Generation {
        self.keys.generation(self.version.key, "").expect("it was found when the file was named")
    }

    pub(crate) fn key(&self) -> Arc<ObjectKey> {
        let derive = || self.generation().object(Kind::Bucket, self.version.id.salt).into();
        self.key.clone().unwrap_or_else(derive)
    }

    pub(crate) fn offset(&self, slot: u16) -> usize {
        PREFIX_BYTES + usize::from(slot) * self.slot_bytes
    }

    /// Opens every slot of the whole object in place, real or dummy, and returns the entries.
    pub fn open<'a>(
        &self,
        object: &'a mut [u8],
    ) -> Result<impl Iterator<Item = &'a [u8]> + use<'a>> {
        let (whole, key) = (object.len() == self.bytes, self.key());
        let body = key.body(object).filter(|_| whole).ok_or_else(|| Error::forged(&self.name))?;
        let mut intact = true;
        for (slot, bytes) in (0..).zip(body.chunks_exact_mut(self.slot_bytes)) {
            intact &= key.open(slot, b"", bytes).is_some();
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
    /// The dummies for some reads, from read number `first_dummy` on.
    pub dummies: Box<[u16]>,
    pub first_dummy: u16,
    /// The slots that hold a block's current copy.
    pub live: SlotSet,
}

impl Bucket {
    /// One with no live slot, whose dummies are yet to be worked out.
    pub fn new(file: Arc<BucketFile>, snapshot: Mark, reads: u16) -> Self {
        let live = SlotSet::new(file.level);
        Self { file, snapshot, reads, dummies: [].into(), first_dummy: 0, live }
    }

    /// Works out the dummies for up to so many of the next reads. When that happens follows from the
    /// count of reads, which the store knows.
    pub fn look_ahead(&mut self, reads: usize) {
        let first = usize::from(self.reads);
        let order =
            start_of_permutation(&self.file, (first + reads).min(self.file.level.dummy.into()));
        (self.dummies, self.first_dummy) =
            (order.get(first..).unwrap_or_default().into(), self.reads);
    }

    /// Counts a read, and returns its dummy if there is one left.
    pub fn next_dummy(&mut self, at_once: usize) -> Option<u16> {
        if usize::from(self.reads - self.first_dummy) >= self.dummies.len() {
            self.look_ahead(at_once);
        }
        let dummy = *self.dummies.get(usize::from(self.reads - self.first_dummy))?;
        self.reads += 1;
        Some(dummy)
    }
}
