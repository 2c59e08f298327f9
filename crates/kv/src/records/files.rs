//! The namespace that files and volumes are made of. No Redis command reaches it.

use bytes::Bytes;

use super::effects::Write;
use super::entry::{Inline, Kind, Meta};
use super::key::{Bounds, Key, Order, Span, name_of};
use super::txn::{Txn, check_key};
use crate::{Error, Result};

/// The longest bound of a cut, so that both fit one access's allowance for changes.
const MAX_BOUND_BYTES: usize = 40;

/// Keys in order, each with a value or a number. They never expire.
///
/// Each key that is named costs what a record does. Walking and counting cost nothing.
pub struct FileKeys<'t, 'a>(&'t mut Txn<'a>);

/// What the directory knows of such a key.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct FileMeta {
    /// Its number, or zero if it has a value.
    pub word: u64,
    /// The length of its value, or zero if it has a number.
    pub len: usize,
}

impl FileMeta {
    fn of(Meta { word, len, .. }: Meta) -> Self {
        Self { word, len }
    }
}

impl<'a> Txn<'a> {
    /// Opens the keys of files and volumes, for the `tacit-files` crate.
    #[doc(hidden)]
    pub fn file_keys(&mut self) -> Result<FileKeys<'_, 'a>> {
        if self.is_step() {
            return Err(Error::Misplaced("an interactive transaction cannot use files"));
        }
        Ok(FileKeys(self))
    }
}

impl FileKeys<'_, '_> {
    fn name(&mut self, key: &[u8]) -> Result<usize> {
        check_key(key)?;
        let index = self.0.touch(Key::file(key));
        self.0.effects.touches[index].named = true;
        Ok(index)
    }

    /// A key's number and the length of its value. This never waits for a read.
    pub fn meta(&mut self, key: &[u8]) -> Result<Option<FileMeta>> {
        let index = self.name(key)?;
        Ok(self.0.current(index).meta().map(FileMeta::of))
    }

    /// A key's value.
    pub fn get(&mut self, key: &[u8]) -> Result<Option<Bytes>> {
        let index = self.name(key)?;
        self.0.value(index)
    }

    /// Gives a key a value.
    pub fn set(&mut self, key: &[u8], value: Bytes) -> Result<()> {
        let index = self.name(key)?;
        self.0.set_value(index, value, None)
    }

    /// Gives a key a number, which takes no room in any block.
    pub fn set_number(&mut self, key: &[u8], word: u64) -> Result<()> {
        let (index, inline) = (self.name(key)?, Inline { kind: Kind::String, word });
        self.0.write(index, Write::Inline { inline, expiry: None });
        Ok(())
    }

    /// Deletes a key, and returns whether it existed.
    pub fn delete(&mut self, key: &[u8]) -> Result<bool> {
        let index = self.name(key)?;
        Ok(self.0.remove(index))
    }

    /// Gives what one key holds to another, without moving its bytes. Returns whether it existed.
    ///
    /// No cut of the same transaction may have either key.
    pub fn rename(&mut self, from: &[u8], to: &[u8]) -> Result<bool> {
        let (from, to) = (self.name(from)?, self.name(to)?);
        self.0.shift(from, to)
    }

    /// Visits the keys within bounds until `visit` returns false.
    pub fn visit(
        &mut self,
        bounds: Bounds<'_>,
        order: Order,
        mut visit: impl FnMut(&[u8], FileMeta) -> bool,
    ) {
        let span = Span::files(bounds);
        self.0.walk(span, order, 0, |key, meta| visit(name_of(key), FileMeta::of(meta)));
    }

    /// Deletes the keys within bounds for one access, and returns how many there are.
    ///
    /// That happens last, at the commit. Until then this transaction still sees them.
    pub fn cut(&mut self, bounds: Bounds<'_>) -> Result<usize> {
        let span = Span::files(bounds);
        if span.start.len().max(span.end.len()) > MAX_BOUND_BYTES {
            return Err(Error::KeyTooLong);
        }
        self.0.effects.cuts.push(span.clone());
        Ok(self.0.count_from(self.0.records.directory.count(&span), span))
    }
}
