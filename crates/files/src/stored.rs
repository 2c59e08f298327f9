//! The keys as the store has them. A write first sets aside what a snapshot needs.

use bytes::Bytes;
use rustix::io::Errno;
use tacit_db::{FileKeys, Order};

use crate::Result;
use crate::error::require;
use crate::keys::{self, Between, Part, VOLUME, key};
use crate::snapshots::past::{self, Generation};
use crate::snapshots::view;
use crate::step::{Keys, Meta, Visitor};

/// A transaction's cuts must all fit one epoch, however narrow.
const MOST_CUTS: usize = 2;
/// The longest bound that the database takes for a cut.
const MAX_BOUND_BYTES: usize = 39;
/// Up to this many keys are not worth one of a transaction's few cuts.
const FEW_KEYS: usize = 8;

/// The keys with no regard to snapshots.
pub struct Raw<'t, 'a> {
    keys: FileKeys<'t, 'a>,
    is_pending: bool,
    cuts: usize,
}

impl Raw<'_, '_> {
    /// Moves what a key holds, for no read. Returns whether it held anything.
    pub fn rename(&mut self, from: &[u8], to: &[u8]) -> Result<bool> {
        Ok(self.keys.rename(from, to)?)
    }

    pub fn last(&mut self, between: &Between) -> Option<(Vec<u8>, Meta)> {
        self.before_last(between, 0)
    }

    /// The key of a range that has `count` others after it.
    pub fn before_last(&mut self, between: &Between, count: usize) -> Option<(Vec<u8>, Meta)> {
        let (mut found, mut seen) = (None, 0);
        if !between.is_empty() {
            self.keys.visit(between.bounds(), Order::Descending, |key, meta| {
                (found, seen) = ((seen == count).then(|| (key.to_vec(), meta)), seen + 1);
                found.is_none()
            });
        }
        found
    }

    /// The highest number that an inode has had.
    pub fn last_ino(&mut self) -> Result<u64> {
        let retired = self.peek(&key(VOLUME, Part::Retired, b""))?.map(|meta| meta.word);
        let last = self.last(&Between::from_inode(VOLUME)).map(|(key, _)| keys::number(&key));
        Ok(last.max(retired).unwrap_or(0).max(crate::ROOT))
    }

    /// Deletes the inodes from this one on, and keeps their numbers from being used again.
    pub fn delete_inodes_from(&mut self, first: u64) -> Result<()> {
        let last = self.last_ino()?;
        self.set_number(&key(VOLUME, Part::Retired, b""), last)?;
        self.cut(&Between::from_inode(first)).map(drop)
    }

    /// [`Keys::cut`] for a transaction that has any number of ranges, with bounds of any length.
    pub fn clear(&mut self, between: &Between) -> Result<()> {
        let fits = between.0.len().max(between.1.len()) <= MAX_BOUND_BYTES;
        if fits && self.cuts < MOST_CUTS && self.list(between, FEW_KEYS + 1)?.len() > FEW_KEYS {
            return self.cut(between).map(drop);
        }
        self.list(between, usize::MAX)?.iter().try_for_each(|(key, _)| self.delete(key))
    }
}

impl Keys for Raw<'_, '_> {
    fn meta(&mut self, key: &[u8]) -> Result<Option<Meta>> {
        Ok(self.keys.meta(key)?)
    }

    fn get(&mut self, key: &[u8]) -> Result<Option<Bytes>> {
        match self.keys.get(key) {
            Err(tacit_db::Error::Pending) => {
                self.is_pending = true;
                Ok(self.len(key)?.map(|len| vec![0; len].into()))
            }
            Err(tacit_db::Error::Lost) => Err(crate::Error::Lost),
            value => Ok(value?),
        }
    }

    fn is_pending(&self) -> bool {
        self.is_pending
    }

    fn set(&mut self, key: &[u8], value: Bytes) -> Result<()> {
        Ok(self.keys.set(key, value)?)
    }

    fn set_number(&mut self, key: &[u8], word: u64) -> Result<()> {
        Ok(self.keys.set_number(key, word)?)
    }

    fn delete(&mut self, key: &[u8]) -> Result<()> {
        Ok(self.keys.delete(key).map(drop)?)
    }

    fn visit(&mut self, between: &Between, visit: Visitor<'_>) -> Result<()> {
        if !between.is_empty() {
            self.keys.visit(between.bounds(), Order::Ascending, visit);
        }
        Ok(())
    }

    fn cut(&mut self, between: &Between) -> Result<usize> {
        self.cuts += 1;
        Ok(self.keys.cut(between.bounds())?)
    }
}

/// The keys of the tree, of its snapshots and of the volume.
pub struct Stored<'t, 'a> {
    pub raw: Raw<'t, 'a>,
    /// The latest snapshot, once that has been looked for.
    latest: Option<Option<Generation>>,
}

impl<'t, 'a> Stored<'t, 'a> {
    pub fn new(keys: FileKeys<'t, 'a>) -> Self {
        Self { raw: Raw { keys, is_pending: false, cuts: 0 }, latest: None }
    }

    /// The latest snapshot, if it can hold this inode. Any earlier one that can, it can too.
    pub fn snapshot_of(&mut self, ino: u64) -> Option<Generation> {
        if ino == VOLUME {
            return None;
        }
        let latest = self.latest.get_or_insert_with(|| past::latest(&mut self.raw));
        latest.filter(|latest| ino <= latest.last_ino)
    }

    /// Afterwards the key may be gone.
    fn prepare_write(&mut self, key: &[u8]) -> Result<()> {
        require(!view::is_in_snapshot(keys::number(key)), Errno::ROFS)?;
        match self.snapshot_of(keys::number(key)) {
            Some(latest) => past::preserve(&mut self.raw, key, latest.serial),
            None => Ok(()),
        }
    }

    /// Deletes a range of one inode's keys one by one, if a snapshot may need them.
    fn delete_each(&mut self, between: &Between) -> Result<Option<usize>> {
        let ino = keys::number(&between.0);
        require(!view::is_in_snapshot(ino), Errno::ROFS)?;
        if self.snapshot_of(ino).is_none() {
            return Ok(None);
        }
        let found = self.raw.list(between, usize::MAX)?;
        found.iter().try_for_each(|(key, _)| self.delete(key)).map(|()| Some(found.len()))
    }

    /// See [`Raw::clear`].
    pub fn clear(&mut self, between: &Between) -> Result<()> {
        self.delete_each(between)?.map_or_else(|| self.raw.clear(between), |_| Ok(()))
    }
}

impl Keys for Stored<'_, '_> {
    fn meta(&mut self, key: &[u8]) -> Result<Option<Meta>> {
        match view::is_in_snapshot(keys::number(key)) {
            true => view::meta(&mut self.raw, key),
            false => self.raw.meta(key),
        }
    }

    fn get(&mut self, key: &[u8]) -> Result<Option<Bytes>> {
        match view::is_in_snapshot(keys::number(key)) {
            true => view::get(&mut self.raw, key),
            false => self.raw.get(key),
        }
    }

    fn is_pending(&self) -> bool {
        self.raw.is_pending
    }

    fn set(&mut self, key: &[u8], value: Bytes) -> Result<()> {
        self.prepare_write(key)?;
        self.raw.set(key, value)
    }

    fn set_number(&mut self, key: &[u8], word: u64) -> Result<()> {
        self.prepare_write(key)?;
        self.raw.set_number(key, word)
    }

    fn delete(&mut self, key: &[u8]) -> Result<()> {
        self.prepare_write(key)?;
        self.raw.delete(key)
    }

    fn visit(&mut self, between: &Between, visit: Visitor<'_>) -> Result<()> {
        match view::is_in_snapshot(keys::number(&between.0)) {
            true => view::visit(&mut self.raw, between, visit),
            false => self.raw.visit(between, visit),
        }
    }

    fn cut(&mut self, between: &Between) -> Result<usize> {
        self.delete_each(between)?.map_or_else(|| self.raw.cut(between), Ok)
    }
}
