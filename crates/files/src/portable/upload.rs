//! Loading a tree into a store that exists, in parts that outlast an interruption.
//!
//! The top directory comes last, so until the end no name leads to anything. Each part notes how many
//! writes there have been, and their digest. A later try whose writes start the same skips those.

use std::hash::Hasher;

use siphasher::sip::SipHasher;
use tacit_db::{Db, FileWrite, Load, Result};

use super::Destination;
use crate::ROOT;
use crate::engine::transact;
use crate::keys::{self, Part, VOLUME, key};
use crate::snapshots::marker;
use crate::step::Keys;
use crate::stored::Raw;

pub const MARKERS: [Part; 3] = [Part::Importing, Part::ImportCount, Part::ImportDigest];
/// An interruption loses about this much work.
const PART_BYTES: usize = 8 << 20;
/// What a key counts for, besides its value.
const KEY_BYTES: usize = 512;

/// Deletes what an upload that was not finished has stored.
pub fn discard_unfinished(raw: &mut Raw<'_, '_>) -> crate::Result<()> {
    let Some(first) = marker(raw, Part::Importing)? else { return Ok(()) };
    if first > ROOT {
        raw.delete_inodes_from(first)?;
    }
    MARKERS.iter().try_for_each(|&part| raw.delete(&key(VOLUME, part, b"")))
}

/// The writes of an [`Importer`](super::Importer) on their way into a store.
pub struct Upload<'a> {
    db: &'a Db,
    /// The store as it was before the first try.
    pub destination: Destination,
    /// The count and the digest of the writes that an earlier try has stored.
    earlier: (u64, u64),
    count: u64,
    digest: SipHasher,
    load: Load,
    bytes: usize,
    last: Vec<FileWrite>,
}

impl<'a> Upload<'a> {
    /// Starts one, or goes on with one that was interrupted. It blocks, as the other calls do.
    pub fn start(db: &'a Db) -> Result<Self> {
        let earlier = transact(db, |stored| {
            let mut number = |part| marker(&mut stored.raw, part).map(Option::unwrap_or_default);
            Ok((number(Part::ImportCount)?, number(Part::ImportDigest)?))
        })?;
        let (destination, (count, digest, bytes, last)) =
            (Destination::before_upload(db)?, Default::default());
        Ok(Self { db, destination, earlier, count, digest, load: db.load(), bytes, last })
    }

    /// Whether an earlier try has stored anything.
    pub fn is_resumed(&self) -> bool {
        self.earlier.0 > 0
    }

    /// Returns false if the earlier try had other writes. They are then deleted, and it must start anew.
    pub fn add(&mut self, write: FileWrite) -> Result<bool> {
        let (key, word, value) = match &write {
            FileWrite::Value(key, value) => (key, 0, &value[..]),
            FileWrite::Number(key, word) => (key, *word, &[][..]),
        };
        if keys::number(key) <= ROOT {
            self.last.push(write);
            return Ok(true);
        }
        let lengths = [key.len() as u64, value.len() as u64, word].map(u64::to_le_bytes);
        [lengths.as_flattened(), key, value].iter().for_each(|part| self.digest.write(part));
        self.count += 1;
        if self.count <= self.earlier.0 {
            let is_same = self.count < self.earlier.0 || self.digest.finish() == self.earlier.1;
            return if is_same { Ok(true) } else { self.discard().map(|()| false) };
        }
        self.bytes += value.len() + KEY_BYTES;
        self.load.add_file_write(write)?;
        if self.bytes >= PART_BYTES {
            let words = [self.destination.last_ino + 1, self.count, self.digest.finish()];
            self.commit(words)?;
        }
        Ok(true)
    }

    fn discard(&self) -> Result<()> {
        transact(self.db, |stored| discard_unfinished(&mut stored.raw))
    }

    fn commit(&mut self, markers: [u64; 3]) -> Result<()> {
        let mut load = std::mem::replace(&mut self.load, self.db.load());
        for (part, word) in MARKERS.into_iter().zip(markers) {
            load.add_file_write(FileWrite::Number(key(VOLUME, part, b""), word))?;
        }
        self.bytes = 0;
        load.commit()
    }

    /// Makes the whole tree appear at once. It returns false as [`Upload::add`] does.
    pub fn finish(mut self) -> Result<bool> {
        if self.count < self.earlier.0 {
            return self.discard().map(|()| false);
        }
        std::mem::take(&mut self.last)
            .into_iter()
            .try_for_each(|it| self.load.add_file_write(it))?;
        // A load cannot delete, so the markers first come to say that no inode is left over.
        self.commit([0; 3])?;
        self.discard().ok();
        Ok(true)
    }
}
