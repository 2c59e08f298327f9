//! What a transaction's code sees: its keys and their values.

use bytes::Bytes;
use indexmap::map::Entry as Slot;
use tacit_oram::BlockId;

use super::effects::{Effects, Touch, Write};
use super::entry::{Entry, Extent, Kind, Meta};
use super::key::{ALL, Key, Order, Span, length_cost};
use super::version_store::{Seen, View};
use super::{LocalBlocks, Records, Watch};
use crate::{Error, MAX_KEY_BYTES, MAX_TRANSACTION_BYTES, MAX_VALUE_BYTES, Map, Result};

/// Each count of a collection goes over the transaction's own changes to it. This bounds how long
/// many counts and many changes together hold up the engine.
const MAX_REVISITS: usize = 8 << 20;

/// The stored values that a run can reach.
pub trait Values {
    fn read(&self, records: &Records, key: &Key, extent: Extent) -> Option<Bytes>;

    /// A block's contents, if the values are in blocks and this is one of them.
    fn block(&self, _: BlockId) -> Option<&[u8]> {
        None
    }
}

/// What a run is for.
#[derive(Clone, Copy)]
pub enum Pass<'a> {
    /// It counts only if it asks for no value.
    Probe,
    /// A first dry run skips the work of a scan, and counts on no value but the prefetched ones.
    First,
    /// A later dry run.
    Again,
    /// It counts if its values are among these.
    Real(&'a dyn Values),
}

/// How many elements the transactions that are planned so far take from the ends of collections.
pub type Popped = Map<(u64, Order), usize>;

/// A serializable transaction, which sees its own writes.
///
/// Its code runs more than once: first as a dry run that plans the epoch's reads, and then for
/// real. So it must have no effect but through these methods and its result. A read of a value
/// that is not fetched yet fails with [`Error::Pending`], and the code runs again when it is. Ask
/// for independent values before passing that error up, and they share one epoch.
pub struct Txn<'a> {
    #[doc(hidden)]
    pub records: &'a Records,
    #[doc(hidden)]
    pub effects: &'a mut Effects,
    #[doc(hidden)]
    pub pass: Pass<'a>,
    #[doc(hidden)]
    pub now: u64,
    /// For a step of an interactive transaction, the versions that stand in for the directory's.
    #[doc(hidden)]
    pub view: Option<View<'a>>,
    /// The ids that an earlier run gave to new collections.
    #[doc(hidden)]
    pub collection_ids: &'a [u64],
    #[doc(hidden)]
    pub popped: Option<&'a Popped>,
    /// Where every value is to be had, in any pass that asks for one.
    #[doc(hidden)]
    pub local: Option<&'a dyn LocalBlocks>,
}

impl Txn<'_> {
    /// The transaction's time, in Unix milliseconds.
    pub fn now(&self) -> u64 {
        self.now
    }

    /// Whether this is a dry run.
    #[doc(hidden)]
    pub fn is_planning(&self) -> bool {
        matches!(self.pass, Pass::First | Pass::Again)
    }

    /// Pays for naming a key, so that the cost does not show how far the transaction got.
    pub fn charge(&mut self, key: &[u8]) -> Result<()> {
        check_key(key)?;
        self.effects.charges.keys += length_cost(key.len());
        Ok(())
    }

    /// Keeps its result back until every earlier write is durable, even if it reads none of them.
    #[doc(hidden)]
    pub fn wait_for_log(&mut self) {
        self.effects.waits_for_log = true;
    }

    /// Whether this is a step of an interactive transaction.
    #[doc(hidden)]
    pub fn is_step(&self) -> bool {
        self.view.is_some()
    }

    /// Has an interactive transaction's commit pay for writing a key, whether that happens or not.
    pub fn may_write(&mut self, key: &[u8]) -> Result<()> {
        let index = self.name(key)?;
        self.effects.touches[index].may_write = true;
        Ok(())
    }

    /// A record's kind, length and expiry. This never waits for a read.
    pub fn meta(&mut self, key: &[u8]) -> Result<Option<Meta>> {
        let index = self.name(key)?;
        Ok(self.current(index).meta())
    }

    /// A string's value.
    pub fn get(&mut self, key: &[u8]) -> Result<Option<Bytes>> {
        let index = self.name(key)?;
        self.value(index)
    }

    /// A string's value, with room planned for writing up to `new_len` bytes to it in the same epoch.
    pub fn get_for_update(&mut self, key: &[u8], new_len: usize) -> Result<Option<Bytes>> {
        let index = self.name(key)?;
        self.effects.charges.updates += 1;
        self.expect(index, new_len);
        self.value(index)
    }

    /// Writes a string, in place of whatever the key holds. An expiry that has passed deletes it.
    pub fn set(&mut self, key: &[u8], value: Bytes, expiry: Option<u64>) -> Result<()> {
        let index = self.name(key)?;
        self.set_value(index, value, expiry)
    }

    /// Sets or removes a record's expiry, and returns whether the record exists.
    pub fn set_expiry(&mut self, key: &[u8], expiry: Option<u64>) -> Result<bool> {
        let index = self.name(key)?;
        let write = match self.movable(index)? {
            Write::Delete => return Ok(false),
            Write::Value { value, .. } => Write::Value { value, expiry },
            Write::Inline { inline, .. } => Write::Inline { inline, expiry },
            Write::Stored { from, entry } => {
                Write::Stored { from, entry: Entry { expiry, ..entry } }
            }
        };
        self.write(index, write);
        Ok(true)
    }

    /// Deletes a record of any kind, and returns whether it existed.
    pub fn delete(&mut self, key: &[u8]) -> Result<bool> {
        let index = self.name(key)?;
        Ok(self.remove(index))
    }

    /// Moves a record and its expiry to another key, and returns whether it existed.
    pub fn rename(&mut self, from: &[u8], to: &[u8]) -> Result<bool> {
        let (from, to) = (self.name(from)?, self.name(to)?);
        self.shift(from, to)
    }

    /// Fails if a call that returns no `Result` lacked a long member. The engine asks at the end too.
    #[doc(hidden)]
    pub fn check(&mut self) -> Result<()> {
        self.effects.failure.take().map_or(Ok(()), Err)
    }

    /// Adds a key to `watch`, as of this transaction's commit.
    #[doc(hidden)]
    pub fn watch(&mut self, key: &[u8], watch: &Watch) -> Result<()> {
        self.name(key)?;
        if watch.bytes() > MAX_TRANSACTION_BYTES {
            return Err(Error::TransactionTooLarge);
        }
        self.effects.watches.push((Key::top(self.keyspace(), key), watch.clone()));
        Ok(())
    }

    /// Whether no key of `watch` has changed. If so, this transaction comes before any that will.
    #[doc(hidden)]
    pub fn relies_on(&mut self, watch: &Watch) -> bool {
        if watch.is_broken() {
            return false;
        }
        for key in watch.keys() {
            let collection = self.records.directory.get(&key).and_then(|entry| entry.collection());
            self.effects.spans.extend(collection.map(|id| Span::elements(id, ALL)));
            self.effects.spans.push(Span::only(&key));
        }
        true
    }
}

/// The same by the number of a touch, for keys of any namespace.
impl Txn<'_> {
    /// Counts going over a collection once more, at about four times the work of a count.
    pub(crate) fn revisit(&mut self, elements: usize) {
        self.effects.revisits.update(|count| count + 4 * elements);
    }

    pub(super) fn name(&mut self, key: &[u8]) -> Result<usize> {
        check_key(key)?;
        if self.effects.revisits.get() > MAX_REVISITS {
            return Err(Error::TooIntricate);
        }
        let index = self.touch(Key::top(self.keyspace(), key));
        self.effects.touches[index].named = true;
        Ok(index)
    }

    pub(super) fn touch(&mut self, key: Key) -> usize {
        let slot = self.effects.touches.entry(key);
        let index = slot.index();
        if let Slot::Vacant(slot) = slot {
            let old = self.records.directory.get(slot.key());
            slot.insert(Touch { old, ..Touch::default() });
        }
        index
    }

    /// What a touched key holds now, as a write that would give it that.
    pub(super) fn current(&mut self, index: usize) -> Write {
        let cleared = self.effects.cleared;
        let (key, touch) = self.effects.touches.get_index_mut(index).expect("a touch stays");
        if let Some(write) = &touch.write {
            return write.clone();
        }
        touch.looked = true;
        let seen = self.view.map_or(Seen::Stored, |view| view.get(key));
        self.effects.outdated |= matches!(seen, Seen::Gone);
        let state = match (seen, touch.old.filter(|_| !cleared.hold(key))) {
            (Seen::Version(write), _) => write.clone(),
            (_, None) => Write::Delete,
            (_, Some(Entry { inline: Some(inline), expiry, .. })) => {
                Write::Inline { inline, expiry }
            }
            (_, Some(entry)) => Write::Stored { from: index, entry },
        };
        self.unless_expired(state)
    }

    fn unless_expired(&self, write: Write) -> Write {
        if write.meta().is_some_and(|meta| meta.is_alive(self.now)) { write } else { Write::Delete }
    }

    pub(super) fn write(&mut self, index: usize, write: Write) {
        let write = self.unless_expired(write);
        if !self.effects.gaps.is_empty() && write != Write::Delete {
            self.close_gap(index);
        }
        let touch = &mut self.effects.touches[index];
        (touch.write, touch.may_write) = (Some(write), true);
    }

    pub(super) fn value(&mut self, index: usize) -> Result<Option<Bytes>> {
        self.effects.reads = true;
        if matches!(self.pass, Pass::Probe) {
            return Err(Error::Pending);
        }
        let is_own = self.effects.touches[index].write.is_some();
        match self.current(index) {
            Write::Delete => Ok(None),
            Write::Inline { inline, .. } if inline.kind == Kind::String => Ok(Some(Bytes::new())),
            Write::Inline { .. } => Err(Error::WrongType),
            Write::Value { value, .. } if is_own => Ok(Some(value)),
            Write::Value { value, .. } => {
                // The stored value is planned too, since this version may be gone when it counts.
                if let Some(old) = self.effects.touches[index].old.filter(|_| self.is_planning()) {
                    self.fetch(index, old.extent)?;
                }
                Ok(Some(value))
            }
            Write::Stored { entry, .. } if entry.extent.is_lost() => Err(Error::Lost),
            Write::Stored { from, entry } => {
                self.fetch(from, entry.extent)?;
                let value = self.effects.touches[from].value.clone();
                self.effects.stalled |= value.is_none();
                value.map(Some).ok_or(Error::Pending)
            }
        }
    }

    /// Asks for a touch's stored value, and gives it to the touch if it is to be had.
    fn fetch(&mut self, index: usize, extent: Extent) -> Result<()> {
        if self.effects.touches[index].read || extent.is_lost() {
            return Ok(());
        }
        self.count_bytes(extent.len as usize)?;
        self.effects.charges.long_reads += self.extra_cost(extent.len as usize);
        let uses_recent = self.effects.uses_recent;
        let (key, touch) = self.effects.touches.get_index_mut(index).expect("a touch stays");
        let cached = || self.records.tracker.value(key);
        let prefetched = || self.records.space.cache.get(extent).cloned();
        let local = |at_hand| self.records.read_locally(extent, at_hand, self.local?);
        touch.read = true;
        touch.value = match self.pass {
            _ if extent.len == 0 => Some(Bytes::new()),
            Pass::Probe => None,
            Pass::First => prefetched().or_else(|| local(None)),
            Pass::Again => cached().or_else(prefetched).or_else(|| local(None)),
            Pass::Real(values) => cached()
                .or_else(|| values.read(self.records, key, extent))
                .or_else(|| local(Some(values))),
        };
        if touch.value.is_none() && uses_recent {
            touch.value = self.records.space.recent.get(extent).cloned();
            touch.is_recent = touch.value.is_some();
        }
        Ok(())
    }

    /// Plans space for a write of up to `len` bytes.
    pub(super) fn expect(&mut self, index: usize, len: usize) {
        let len = len.min(MAX_VALUE_BYTES);
        let touch = &mut self.effects.touches[index];
        (touch.expected, touch.may_write) = (Some(len), true);
        self.effects.charges.long_writes += self.extra_cost(len);
    }

    pub(super) fn set_value(
        &mut self,
        index: usize,
        value: Bytes,
        expiry: Option<u64>,
    ) -> Result<()> {
        if value.len() > MAX_VALUE_BYTES {
            return Err(Error::ValueTooLong);
        }
        if let Some(Write::Value { value: earlier, .. }) = &self.effects.touches[index].write {
            self.effects.bytes = self.effects.bytes.saturating_sub(earlier.len());
        }
        self.count_bytes(value.len())?;
        if self.effects.touches[index].expected.is_none() {
            self.effects.charges.long_writes += self.extra_cost(value.len());
        }
        self.write(index, Write::Value { value, expiry });
        Ok(())
    }

    pub(super) fn remove(&mut self, index: usize) -> bool {
        self.effects.touches[index].may_write = true;
        let existed = self.current(index) != Write::Delete;
        if existed {
            self.write(index, Write::Delete);
        }
        existed
    }

    pub(super) fn shift(&mut self, from: usize, to: usize) -> Result<bool> {
        self.effects.touches[to].may_write = true;
        let record = self.movable(from)?;
        let existed = record != Write::Delete;
        if existed && from != to {
            self.write(from, Write::Delete);
            self.write(to, record);
        }
        Ok(existed)
    }

    /// What a key holds, to be written again. A stored value may move before an interactive
    /// transaction commits, so that has to read it.
    fn movable(&mut self, index: usize) -> Result<Write> {
        self.effects.touches[index].may_write = true;
        let record = self.current(index);
        if !self.is_step() {
            return Ok(record);
        }
        self.effects.reads = true;
        self.effects.charges.long_writes +=
            self.extra_cost(record.meta().map_or(0, |meta| meta.len));
        let Write::Stored { entry, .. } = record else { return Ok(record) };
        let value = self.value(index)?.unwrap_or_default();
        Ok(Write::Value { value, expiry: entry.expiry })
    }

    fn count_bytes(&mut self, len: usize) -> Result<()> {
        self.effects.bytes += len;
        let fits = self.effects.bytes <= MAX_TRANSACTION_BYTES;
        if fits { Ok(()) } else { Err(Error::TransactionTooLarge) }
    }

    /// The accesses that a value costs after the first.
    fn extra_cost(&self, len: usize) -> usize {
        self.records.space.shape(len).cost() - 1
    }
}

/// Collects results. It goes on past a value that is not fetched yet, so that one dry run names
/// every read.
pub fn gather<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let results = results.into_iter();
    let (mut items, mut pending) = (Vec::with_capacity(results.size_hint().0), false);
    for result in results {
        match result {
            Ok(item) => items.push(item),
            Err(Error::Pending) => pending = true,
            Err(error) => return Err(error),
        }
    }
    if pending { Err(Error::Pending) } else { Ok(items) }
}

pub(super) fn check_key(key: &[u8]) -> Result<()> {
    if key.len() > MAX_KEY_BYTES { Err(Error::KeyTooLong) } else { Ok(()) }
}
