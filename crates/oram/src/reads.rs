//! The range reads of a batch, and verifying what they return.

use std::sync::Arc;

use tacit_log::{Error, Result};
use tacit_store::Ranges;

use crate::{BucketFile, Geometry};

/// Stands for the access that wants a dummy.
pub(crate) const NOTHING: u32 = u32::MAX;

/// The slots to read of one bucket, in order, each with the access whose block it holds.
pub(crate) type Slots = Vec<(u16, u32)>;

/// The range reads of a durable intent, sorted by bucket and slot.
pub struct Reads {
    pub(crate) geometry: Arc<Geometry>,
    pub(crate) files: Vec<(Arc<BucketFile>, Slots)>,
    pub(crate) accesses: usize,
    ranges: Vec<Ranges>,
}

/// The slots that a batch read, every one of them verified.
pub struct Opened {
    pub(crate) bytes: Vec<u8>,
    /// For each access, where its block's entry starts in `bytes` if it was read.
    pub(crate) offsets: Vec<Option<usize>>,
}

impl Opened {
    pub(crate) fn entry(&self, access: usize, bytes: usize) -> Option<&[u8]> {
        self.bytes.get((*self.offsets.get(access)?)?..)?.get(..bytes)
    }
}

impl Reads {
    pub(crate) fn new(
        geometry: Arc<Geometry>,
        files: Vec<(Arc<BucketFile>, Slots)>,
        accesses: usize,
    ) -> Self {
        let ranges = files.iter().map(|(file, slots)| Ranges {
            name: Arc::clone(&file.name),
            len: file.slot_bytes,
            offsets: slots.iter().map(|&(slot, _)| file.offset(slot) as u64).collect(),
        });
        Self { ranges: ranges.collect(), geometry, files, accesses }
    }

    /// What to ask of the store.
    pub fn ranges(&self) -> &[Ranges] {
        &self.ranges
    }

    /// Verifies the store's answer. A bad dummy fails the batch exactly as a bad block does.
    pub fn open(&self, mut bytes: Vec<u8>) -> Result<Opened> {
        if bytes.len() != self.ranges.iter().map(Ranges::bytes).sum::<usize>() {
            return Err(Error::malformed("the answer to a batch of reads"));
        }
        let (mut offsets, mut at, mut forged) = (vec![None; self.accesses], 0, None);
        for (file, slots) in &self.files {
            let key = file.key();
            for &(slot, access) in slots {
                if key.open(slot.into(), b"", &mut bytes[at..at + file.slot_bytes]).is_none() {
                    forged.get_or_insert(file);
                }
                if let Some(offset) = offsets.get_mut(access as usize) {
                    *offset = Some(at);
                }
                at += file.slot_bytes;
            }
        }
        match forged {
            Some(file) => Err(Error::forged(&file.name)),
            None => Ok(Opened { bytes, offsets }),
        }
    }
}
