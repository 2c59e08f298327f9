//! What a transaction's code sees, and what it leaves behind.

use std::iter::Peekable;

use bytes::Bytes;
use indexmap::IndexMap;
use tacit_oram::Batch;

use super::key::{Entry, Key, key_cost};
use super::{Records, Watch};
use crate::{Error, MAX_KEY_BYTES, MAX_TRANSACTION_BYTES, MAX_VALUE_BYTES, Result};

/// What a transaction gives a key.
#[derive(Clone, PartialEq)]
pub enum Write {
    Delete,
    Value {
        value: Bytes,
        expiry: Option<u64>,
    },
    /// The stored value of the key with touch number `from`, which stays where it is.
    Stored {
        from: usize,
        entry: Entry,
    },
}

/// What a transaction did with one key.
#[derive(Default)]
pub struct Touch {
    /// The directory's entry.
    pub old: Option<Entry>,
    /// Whether the stored value was asked for, and the value if it was to be had.
    pub read: bool,
    pub value: Option<Bytes>,
    /// The length that the transaction said it may write.
    pub expected: Option<usize>,
    pub write: Option<Write>,
}

/// What one run of a transaction's code did.
#[derive(Default)]
pub struct Effects {
    pub touches: IndexMap<Key, Touch, foldhash::fast::RandomState>,
    pub cleared: bool,
    pub watches: Vec<(Key, Watch)>,
    /// The accesses that it costs at least, whatever it finds.
    pub charged: usize,
    /// Whether it asked for a value, found or not.
    pub reads: bool,
    /// Whether something that it needed was not at hand.
    pub stalled: bool,
    /// The bytes of values that it reads and writes.
    pub bytes: usize,
}

impl Effects {
    /// Empties it for another run, and keeps a little of its memory.
    pub fn reset(&mut self) {
        let mut touches = std::mem::take(&mut self.touches);
        touches.clear();
        if touches.capacity() > 64 {
            touches.shrink_to(0);
        }
        *self = Self { touches, ..Self::default() };
    }

    /// Forgets the writes.
    pub fn abort(&mut self) {
        self.cleared = false;
        self.watches.clear();
        self.touches.values_mut().for_each(|touch| touch.write = None);
    }

    pub fn writes(&self) -> impl Iterator<Item = (&Key, &Touch, &Write)> + Clone {
        self.touches.iter().filter_map(|(key, touch)| Some((key, touch, touch.write.as_ref()?)))
    }
}

/// What the directory knows of a record, without reading it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Meta {
    /// The value's length.
    pub len: usize,
    /// When the record expires, in Unix milliseconds.
    pub expiry: Option<u64>,
}

/// A serializable transaction, which sees its own writes.
///
/// Its code runs more than once: first as a dry run that plans the epoch's reads, and then for
/// real. So it must have no effect but through these methods and its result. A read of a value
/// that is not fetched yet fails with [`Error::Pending`], and the code runs again when it is. Ask
/// for independent values before passing that error up, and they share one epoch.
pub struct Txn<'a> {
    pub(crate) records: &'a Records,
    pub(crate) effects: &'a mut Effects,
    /// The blocks in hand. `None` in a dry run.
    pub(crate) batch: Option<&'a Batch>,
    /// A first dry run skips the work of a scan, and counts on no value that another has cached.
    pub(crate) is_first_run: bool,
    pub(crate) now: u64,
}

impl Txn<'_> {
    /// The transaction's time, in Unix milliseconds.
    pub fn now(&self) -> u64 {
        self.now
    }

    /// Whether this is a dry run.
    pub fn is_planning(&self) -> bool {
        self.batch.is_none()
    }

    /// Pays for naming a key, so that the cost does not show how far the transaction got.
    pub fn charge(&mut self, key: &[u8]) -> Result<()> {
        check_key(key)?;
        self.effects.charged += key_cost(key);
        Ok(())
    }

    fn touch(&mut self, key: &[u8]) -> Result<usize> {
        check_key(key)?;
        let touches = &mut self.effects.touches;
        Ok(touches.get_index_of(key).unwrap_or_else(|| {
            let touch = Touch { old: self.records.directory.get(key), ..Touch::default() };
            touches.insert_full(Key::new(key), touch).0
        }))
    }

    /// The stored entry of a touch, if the transaction can see it.
    fn stored(&self, touch: &Touch) -> Option<Entry> {
        touch.old.filter(|old| !self.effects.cleared && old.is_alive(self.now))
    }

    /// What a touched key holds now, as a write that would give it that.
    fn current(&self, index: usize) -> Write {
        let touch = &self.effects.touches[index];
        let stored = || self.stored(touch).map(|entry| Write::Stored { from: index, entry });
        touch.write.clone().or_else(stored).unwrap_or(Write::Delete)
    }

    fn write(&mut self, index: usize, write: Write) {
        let expiry = match &write {
            Write::Delete => None,
            Write::Value { expiry, .. } => *expiry,
            Write::Stored { entry, .. } => entry.expiry,
        };
        let expired = expiry.is_some_and(|expiry| expiry <= self.now);
        self.effects.touches[index].write = Some(if expired { Write::Delete } else { write });
    }

    fn count_bytes(&mut self, len: usize) -> Result<()> {
        self.effects.bytes += len;
        if self.effects.bytes > MAX_TRANSACTION_BYTES {
            Err(Error::TransactionTooLarge)
        } else {
            Ok(())
        }
    }

    fn charge_value(&mut self, len: usize) {
        self.effects.charged += self.records.space.shape(len).cost() - 1;
    }

    /// A record's length and expiry. This never waits for a read.
    pub fn meta(&mut self, key: &[u8]) -> Result<Option<Meta>> {
        let index = self.touch(key)?;
        Ok(match self.current(index) {
            Write::Delete => None,
            Write::Value { value, expiry } => Some(Meta { len: value.len(), expiry }),
            Write::Stored { entry, .. } => {
                Some(Meta { len: entry.extent.len as usize, expiry: entry.expiry })
            }
        })
    }

    /// A record's value.
    pub fn get(&mut self, key: &[u8]) -> Result<Option<Bytes>> {
        let index = self.touch(key)?;
        self.effects.reads = true;
        let (from, extent) = match self.current(index) {
            Write::Delete => return Ok(None),
            Write::Value { value, .. } => return Ok(Some(value)),
            Write::Stored { from, entry } => (from, entry.extent),
        };
        if !self.effects.touches[from].read {
            self.count_bytes(extent.len as usize)?;
            self.charge_value(extent.len as usize);
            let (key, touch) = self.effects.touches.get_index_mut(from).expect("a touch stays");
            let cached = || {
                self.records
                    .versions
                    .values
                    .get(key)
                    .filter(|_| !self.is_first_run)?
                    .lock()
                    .value
                    .clone()
            };
            touch.read = true;
            touch.value = (extent.len == 0)
                .then(Bytes::new)
                .or_else(cached)
                .or_else(|| self.records.read(extent, self.batch?));
        }
        let value = self.effects.touches[from].value.clone();
        self.effects.stalled |= value.is_none();
        value.map(Some).ok_or(Error::Pending)
    }

    /// A record's value, with room planned for writing up to `new_len` bytes to it in the same epoch.
    pub fn get_for_update(&mut self, key: &[u8], new_len: usize) -> Result<Option<Bytes>> {
        let index = self.touch(key)?;
        let new_len = new_len.min(MAX_VALUE_BYTES);
        self.effects.touches[index].expected = Some(new_len);
        self.effects.charged += 1;
        self.charge_value(new_len);
        self.get(key)
    }

    /// Writes a record. An expiry that has passed deletes it.
    pub fn set(&mut self, key: &[u8], value: Bytes, expiry: Option<u64>) -> Result<()> {
        if value.len() > MAX_VALUE_BYTES {
            return Err(Error::ValueTooLong);
        }
        let index = self.touch(key)?;
        if let Some(Write::Value { value: earlier, .. }) = &self.effects.touches[index].write {
            self.effects.bytes -= earlier.len();
        }
        self.count_bytes(value.len())?;
        if self.effects.touches[index].expected.is_none() {
            self.charge_value(value.len());
        }
        self.write(index, Write::Value { value, expiry });
        Ok(())
    }

    /// Sets or removes a record's expiry, and returns whether the record exists.
    pub fn set_expiry(&mut self, key: &[u8], expiry: Option<u64>) -> Result<bool> {
        let index = self.touch(key)?;
        let write = match self.current(index) {
            Write::Delete => return Ok(false),
            Write::Value { value, .. } => Write::Value { value, expiry },
            Write::Stored { from, entry } => {
                Write::Stored { from, entry: Entry { expiry, ..entry } }
            }
        };
        self.write(index, write);
        Ok(true)
    }

    /// Deletes a record, and returns whether it existed.
    pub fn delete(&mut self, key: &[u8]) -> Result<bool> {
        let index = self.touch(key)?;
        let existed = !matches!(self.current(index), Write::Delete);
        if existed {
            self.write(index, Write::Delete);
        }
        Ok(existed)
    }

    /// Moves a record and its expiry to another key, and returns whether it existed.
    pub fn rename(&mut self, from: &[u8], to: &[u8]) -> Result<bool> {
        let (from, to) = (self.touch(from)?, self.touch(to)?);
        let record = self.current(from);
        let existed = !matches!(record, Write::Delete);
        if existed && from != to {
            self.write(from, Write::Delete);
            self.write(to, record);
        }
        Ok(existed)
    }

    /// The number of records.
    pub fn key_count(&mut self) -> u64 {
        let stored = |present: bool| i64::from(present && !self.effects.cleared);
        let added = self.effects.writes().map(|(_, touch, write)| {
            i64::from(!matches!(write, Write::Delete)) - stored(touch.old.is_some())
        });
        (stored(true) * self.records.directory.tally().keys + added.sum::<i64>()) as u64
    }

    /// Visits the keys after `after`, or all of them, in order, until `visit` returns false.
    pub fn scan(
        &mut self,
        after: Option<&[u8]>,
        mut visit: impl FnMut(&[u8]) -> bool,
    ) -> Result<()> {
        if self.is_first_run {
            self.effects.stalled = true;
            return Err(Error::Pending);
        }
        let effects = &*self.effects;
        let added = effects.writes().filter(|(.., write)| !matches!(write, Write::Delete));
        let mut added: Vec<&[u8]> =
            added.map(|(key, ..)| &**key).filter(|&key| Some(key) > after).collect();
        added.sort_unstable();
        let unwritten =
            |key: &[u8]| effects.touches.get(key).is_none_or(|touch| touch.write.is_none());
        let stored = self.records.directory.iter(after).take_while(|_| !effects.cleared);
        let stored = stored.filter(|(key, entry)| entry.is_alive(self.now) && unwritten(key));
        let (mut added, mut stored) =
            (added.into_iter().peekable(), stored.map(|(key, _)| key).peekable());
        while lesser(&mut added, &mut stored).is_some_and(&mut visit) {}
        Ok(())
    }

    /// Deletes every record.
    pub fn clear(&mut self) {
        self.effects.touches.values_mut().for_each(|touch| touch.write = None);
        self.effects.cleared = true;
    }

    /// Adds a key to `watch`, as of this transaction's commit.
    pub fn watch(&mut self, key: &[u8], watch: &Watch) -> Result<()> {
        self.touch(key)?;
        self.effects.watches.push((Key::new(key), watch.clone()));
        Ok(())
    }
}

fn check_key(key: &[u8]) -> Result<()> {
    if key.len() > MAX_KEY_BYTES { Err(Error::KeyTooLong) } else { Ok(()) }
}

/// The next key from two sorted sequences.
fn lesser<'a>(
    a: &mut Peekable<impl Iterator<Item = &'a [u8]>>,
    b: &mut Peekable<impl Iterator<Item = &'a [u8]>>,
) -> Option<&'a [u8]> {
    a.next_if(|first| b.peek().is_none_or(|second| first < second)).or_else(|| b.next())
}
