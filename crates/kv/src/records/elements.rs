//! The elements of one collection, which hashes, lists, sets, sorted sets and streams are made of.
//!
//! The collection's key holds only its kind and an id. Each element is a key of its own under that
//! id, so one costs the same however many there are, and a rename or a delete touches none of them.
//! The key holds no count, so writers of different elements do not conflict.

use std::sync::OnceLock;

use bytes::Bytes;

use super::effects::Write;
use super::entry::{Inline, Kind, Meta};
use super::key::{ALL, Bounds, ELEMENT_PREFIX, Key, Order, Span, length_cost, name_of};
use super::txn::Txn;
use crate::{Error, Result};

/// How many of one transaction's pops allow for those of others, which takes ever longer.
const FORESEEN_POPS: usize = 64;

/// One collection, which need not exist. Its first element creates it.
///
/// Nothing here pays for an element by itself, except for the further blocks of a long value. The
/// caller charges what its command could need at most, so that the cost does not show what it found.
/// A read needs one access and a write [`Elements::write_cost`]. Looking at names needs none.
pub struct Elements<'t, 'a> {
    txn: &'t mut Txn<'a>,
    /// The touch of the collection's key.
    header: usize,
    kind: Kind,
    id: Option<u64>,
    /// Whether its changes break the watches of its key.
    pub(crate) breaks_watches: bool,
}

impl<'a> Txn<'a> {
    /// Opens the collection at `key`. Fails with [`Error::WrongType`] if it holds something else.
    #[doc(hidden)]
    pub fn elements(&mut self, key: &[u8], kind: Kind) -> Result<Elements<'_, 'a>> {
        let header = self.name(key)?;
        let id = match self.current(header).meta() {
            Some(meta) if meta.kind != kind => return Err(Error::WrongType),
            meta => meta.map(|meta| meta.word),
        };
        self.effects.outdated |= self.view.zip(id).is_some_and(|(view, id)| view.has_lost(id));
        Ok(Elements { txn: self, header, kind, id, breaks_watches: true })
    }

    /// Puts a bulk load's new collection at `key`, and opens it for writing. The first call sets `id`.
    pub(crate) fn loaded_elements(
        &mut self,
        key: &[u8],
        kind: Kind,
        expiry: Option<u64>,
        id: &OnceLock<u64>,
    ) -> Result<Elements<'_, 'a>> {
        let (header, word) = (self.name(key)?, *id.get_or_init(|| self.records.allocate_id()));
        self.write(header, Write::Inline { inline: Inline { kind, word }, expiry });
        Ok(Elements { txn: self, header, kind, id: Some(word), breaks_watches: true })
    }
}

impl Elements<'_, '_> {
    /// The bytes of an element's key besides its name.
    pub const KEY_OVERHEAD: usize = ELEMENT_PREFIX;

    /// The accesses that putting or removing an element with a name of this length needs.
    pub fn write_cost(name_len: usize) -> usize {
        length_cost(ELEMENT_PREFIX - 1 + name_len)
    }

    /// Pays for reading values.
    pub fn charge_reads(&mut self, accesses: usize) {
        self.txn.effects.charges.unnamed_reads += accesses;
        self.txn.effects.reads = true;
    }

    /// Pays for putting and removing elements.
    pub fn charge_writes(&mut self, accesses: usize) {
        self.txn.effects.charges.unnamed_writes += accesses;
        self.txn.effects.touches[self.header].may_write = true;
    }

    pub fn exists(&self) -> bool {
        self.id.is_some()
    }

    fn find(&mut self, name: &[u8]) -> Option<usize> {
        Some(self.txn.touch(Key::element(self.id?, name)))
    }

    /// The touch of an element that is about to be put.
    fn make(&mut self, name: &[u8]) -> usize {
        let id = *self.id.get_or_insert_with(|| {
            let earlier = self.txn.collection_ids.get(self.txn.effects.created.len()).copied();
            let word = earlier.unwrap_or_else(|| self.txn.records.allocate_id());
            self.txn.effects.created.push(word);
            let inline = Inline { kind: self.kind, word };
            self.txn.write(self.header, Write::Inline { inline, expiry: None });
            word
        });
        self.txn.effects.touches[self.header].altered |= self.breaks_watches;
        self.txn.touch(Key::element(id, name))
    }

    /// An element's length (`len`) or number (`word`), without reading it.
    pub fn peek(&mut self, name: &[u8]) -> Option<Meta> {
        let index = self.find(name)?;
        self.txn.current(index).meta()
    }

    pub fn get(&mut self, name: &[u8]) -> Result<Option<Bytes>> {
        self.find(name).map_or(Ok(None), |index| self.txn.value(index))
    }

    /// The same for a caller that returns no `Result`. After an error the run does not count.
    pub(crate) fn get_or_note(&mut self, name: &[u8]) -> Option<Bytes> {
        self.get(name).unwrap_or_else(|error| {
            // A value that is lost must not hide that others are yet to be fetched.
            self.txn.effects.failure.take_if(|_| error == Error::Pending);
            self.txn.effects.failure.get_or_insert(error);
            None
        })
    }

    /// Whether the run has lacked a value, so that it will not count.
    pub(crate) fn is_stalled(&self) -> bool {
        self.txn.effects.stalled
    }

    /// An element's value, with room planned for writing up to `new_len` bytes to it.
    pub fn get_for_update(&mut self, name: &[u8], new_len: usize) -> Result<Option<Bytes>> {
        let Some(index) = self.find(name) else { return Ok(None) };
        self.txn.expect(index, new_len);
        self.txn.value(index)
    }

    /// Gives an element a value. An empty one takes no room in any block.
    pub fn put(&mut self, name: &[u8], value: Bytes) -> Result<()> {
        if value.len() > crate::MAX_VALUE_BYTES {
            return Err(Error::ValueTooLong);
        }
        let index = self.make(name);
        self.txn.set_value(index, value, None)
    }

    /// The same unless there is such an element. Returns whether it is new.
    pub fn put_if_new(&mut self, name: &[u8], value: Bytes) -> Result<bool> {
        if self.peek(name).is_some() { Ok(false) } else { self.put(name, value).map(|()| true) }
    }

    /// Gives an element a number, which the directory holds.
    pub fn put_number(&mut self, name: &[u8], word: u64) {
        let index = self.make(name);
        let inline = Inline { kind: Kind::String, word };
        self.txn.write(index, Write::Inline { inline, expiry: None });
    }

    /// Removes an element, and returns whether it existed. Call `close_if_empty` after the last.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        let removed = self.find(name).is_some_and(|index| self.txn.remove(index));
        self.txn.effects.touches[self.header].altered |= removed && self.breaks_watches;
        removed
    }

    /// Removes elements, and the key with the last of them. Returns how many existed.
    pub fn remove_all(&mut self, names: &[impl AsRef<[u8]>]) -> usize {
        let removed = names.iter().filter(|name| self.remove(name.as_ref())).count();
        if removed > 0 {
            self.close_if_empty();
        }
        removed
    }

    /// Gives an element another name, which is two writes. Only an interactive transaction reads it.
    pub fn rename(&mut self, from: &[u8], to: &[u8]) -> Result<()> {
        let Some(from) = self.find(from) else { return Ok(()) };
        let to = self.make(to);
        self.txn.shift(from, to).map(drop)
    }

    /// Deletes the collection's key if it has no element left.
    pub fn close_if_empty(&mut self) {
        let mut is_empty = self.exists();
        self.visit(ALL, Order::Ascending, 0, |_, _| {
            is_empty = false;
            false
        });
        if is_empty {
            self.txn.remove(self.header);
            self.id = None;
        }
    }

    /// The number of elements within bounds.
    pub fn count(&mut self, bounds: Bounds<'_>) -> usize {
        let Some(id) = self.id else { return 0 };
        let span = Span::elements(id, bounds);
        self.txn.count_from(self.txn.records.directory.count(&span), span)
    }

    /// Visits the names within bounds after the first `skip`, until `visit` returns false.
    pub fn visit(
        &mut self,
        bounds: Bounds<'_>,
        order: Order,
        skip: usize,
        mut visit: impl FnMut(&[u8], Meta) -> bool,
    ) {
        if let Some(id) = self.id {
            let span = Span::elements(id, bounds);
            self.txn.walk(span, order, skip, |key, meta| visit(name_of(key), meta));
        }
    }

    /// The names of up to `count` elements at one end, which the caller will read and remove.
    ///
    /// A dry run passes over those that the epoch's earlier transactions will take, so that it
    /// plans the right reads. What it then sees of the collection may have holes.
    pub fn next_to_pop(&mut self, order: Order, count: usize) -> Vec<(Bytes, Meta)> {
        let mut names = Vec::new();
        let Some(end) = self.id.filter(|_| count > 0).map(|id| (id, order)) else { return names };
        let popped = self.txn.popped.filter(|_| self.txn.effects.popped.len() < FORESEEN_POPS);
        let taken = popped.and_then(|popped| popped.get(&end)).copied();
        self.visit(ALL, order, taken.unwrap_or(0), |name, meta| {
            names.push((Bytes::copy_from_slice(name), meta));
            names.len() < count
        });
        self.txn.effects.popped.push((end, names.len()));
        names
    }
}
