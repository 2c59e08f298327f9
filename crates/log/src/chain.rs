//! The hash chain of records and fences. No I/O.

use std::sync::Arc;

use aws_lc_rs::digest;
use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;

use crate::{Error, Keys, Kind, Pin, Result, Salt, encode};

const FENCE: u8 = 0;
const DATA: u8 = 1;
/// The size of a sealed fence.
pub(crate) const FENCE_BYTES: usize = crate::PREFIX_BYTES + 1 + 32 + crate::TAG_BYTES;

/// A place in the log: a record's number and hash. The default is the place before record 1.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize,
)]
pub struct Mark {
    /// The record's number.
    pub number: u64,
    /// The SHA-256 of the sealed record.
    pub hash: [u8; 32],
}

impl Mark {
    /// The place of `record`, if it follows this one.
    pub fn next(&self, record: &[u8]) -> Self {
        let mut hash = [0; 32];
        hash.copy_from_slice(digest::digest(&digest::SHA256, record).as_ref());
        Self { number: self.number + 1, hash }
    }
}

/// What a record says.
pub enum Entry {
    /// A new writer starts here.
    Fence,
    /// The writer's own content.
    Data(Vec<u8>),
}

/// A record that is ready to be appended.
#[derive(Clone)]
pub struct SealedRecord {
    pub(crate) pin: Pin,
    pub(crate) bytes: Bytes,
}

impl SealedRecord {
    /// The record's place in the log.
    pub fn mark(&self) -> Mark {
        self.pin.record
    }
}

/// The end of a log, and every fence in it.
#[derive(Clone)]
pub struct Chain {
    keys: Arc<Keys>,
    tail: Mark,
    fences: Vec<Mark>,
}

impl Chain {
    /// A log that ends at `tail`, with these fences before it.
    pub fn new(keys: Arc<Keys>, tail: Mark, fences: Vec<Mark>) -> Self {
        Self { keys, tail, fences }
    }

    /// A log with no records yet.
    pub fn empty(keys: Arc<Keys>) -> Self {
        Self::new(keys, Mark::default(), Vec::new())
    }

    pub(crate) fn keys(&self) -> &Keys {
        &self.keys
    }

    /// Every fence so far.
    pub fn fences(&self) -> &[Mark] {
        &self.fences
    }

    /// The last record.
    pub fn tail(&self) -> Mark {
        self.tail
    }

    /// The last fence.
    pub fn fence(&self) -> Mark {
        self.fences.last().copied().unwrap_or_default()
    }

    /// Seals `content` as the next record.
    pub fn seal(&mut self, salt: Salt, content: &impl BorshSerialize) -> SealedRecord {
        let bytes = self.extend(salt, &(DATA, content));
        SealedRecord { pin: Pin { fence: self.fence(), record: self.tail }, bytes }
    }

    /// Seals a fence as the next record.
    pub fn seal_fence(&mut self, salt: Salt) -> SealedRecord {
        let bytes = self.extend(salt, &(FENCE, self.fence().hash));
        self.fences.push(self.tail);
        SealedRecord { pin: Pin { fence: self.tail, record: self.tail }, bytes }
    }

    fn extend(&mut self, salt: Salt, content: &impl BorshSerialize) -> Bytes {
        let bytes = self.keys.seal(Kind::Record, salt, &encode(&self.tail), |out| {
            out.reserve(borsh::object_length(content).unwrap_or_default() + crate::TAG_BYTES);
            content.serialize(out).expect("writing to memory cannot fail");
        });
        self.tail = self.tail.next(&bytes);
        bytes.into()
    }

    /// Opens `record`, which must be the next one.
    pub fn open(&mut self, record: &[u8]) -> Result<Entry> {
        if record == crate::header::REBUILT_RECORD {
            return Err(Error::Damaged("the manifest of this rebuilt store is missing".to_owned()));
        }
        let mark = self.tail.next(record);
        let what = format!("record {} of the log", mark.number);
        let mut record = record.to_vec();
        let entry = match self.keys.open(Kind::Record, &encode(&self.tail), &mut record, &what)? {
            [DATA, content @ ..] => Entry::Data(content.to_vec()),
            [FENCE, previous @ ..] if previous == self.fence().hash => {
                self.fences.push(mark);
                Entry::Fence
            }
            _ => return Err(Error::malformed(&what)),
        };
        self.tail = mark;
        Ok(entry)
    }

    /// Checks that the pinned fence is in this chain, and that its writer got as far as the pinned
    /// record. A writer never seals two records under one number, so the number settles it.
    pub fn check(&self, pin: &Pin) -> Result<()> {
        pin.check(&self.fences, self.tail)
    }

    /// The same for each of a machine's pins.
    pub fn check_all(&self, pins: &[Pin]) -> Result<()> {
        pins.iter().try_for_each(|pin| self.check(pin))
    }
}

impl Pin {
    /// [`Chain::check`], for a log of which only the fences and the last record are known.
    pub fn check(&self, fences: &[Mark], tail: Mark) -> Result<()> {
        let rolled_back = |found| Err(Error::RolledBack { pinned: self.record.number, found });
        if self.record.number > tail.number {
            return rolled_back(format!("ends at record {}", tail.number));
        }
        let mut earlier = fences.iter().filter(|fence| fence.number <= self.record.number);
        if earlier.next_back().copied().unwrap_or_default() != self.fence {
            return rolled_back("has another writer's record in its place".to_owned());
        }
        Ok(())
    }
}
