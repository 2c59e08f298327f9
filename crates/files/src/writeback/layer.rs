//! Some keys in memory, and the ranges of which it is known that they have no others.

use std::collections::BTreeMap;

use bytes::Bytes;
use rangemap::RangeSet;

use crate::Result;
use crate::keys::{self, Between};
use crate::step::{Keys, Meta};
use crate::stored::Stored;

/// What a key holds.
#[derive(Clone)]
pub enum Slot {
    Number(u64),
    Value(Bytes),
    /// A value that has not been read, or a number.
    Unread(Meta),
    /// A value of this length that cannot be read.
    Lost(usize),
}

impl Slot {
    pub fn meta(&self) -> Meta {
        match *self {
            Self::Number(word) => Meta { word, len: 0 },
            Self::Value(ref value) => Meta { word: 0, len: value.len() },
            Self::Unread(meta) => meta,
            Self::Lost(len) => Meta { word: 0, len },
        }
    }
}

/// How a range starts.
pub enum Start {
    /// With this key.
    Key(Vec<u8>, Meta),
    /// With no key before this one.
    EmptyUntil(Vec<u8>),
}

#[derive(Clone, Default)]
pub struct Layer {
    slots: BTreeMap<Vec<u8>, Slot>,
    /// Every slot is in it.
    known: RangeSet<Vec<u8>>,
}

impl Layer {
    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// About how many entries it has in memory.
    pub fn size(&self) -> usize {
        self.slots.len() + self.known.len()
    }

    /// How many of another's keys it has too.
    pub fn overlap(&self, other: &Self) -> usize {
        other.slots.keys().filter(|key| self.slots.contains_key(*key)).count()
    }

    /// `None` if it does not know the key.
    pub fn get(&self, key: &[u8]) -> Option<Option<&Slot>> {
        let slot = self.slots.get(key);
        (slot.is_some() || self.known.contains(&key.to_vec())).then_some(slot)
    }

    /// `None` if it does not know the start of the range.
    pub fn start(&self, Between(from, end): &Between) -> Option<Start> {
        let until = end.min(&self.known.get(from)?.end);
        Some(match self.slots.range::<Vec<u8>, _>(from..until).next() {
            Some((key, slot)) => Start::Key(key.clone(), slot.meta()),
            None => Start::EmptyUntil(until.clone()),
        })
    }

    /// Where in a range it starts to know anything.
    pub fn first_known(&self, Between(from, end): &Between) -> Option<Vec<u8>> {
        self.known.overlapping(from.clone()..end.clone()).next().map(|it| it.start.clone())
    }

    pub fn put(&mut self, key: &[u8], slot: Option<Slot>) {
        if self.get(key).is_none() {
            self.known.insert(key.to_vec()..keys::after(key));
        }
        match slot {
            Some(slot) => self.slots.insert(key.to_vec(), slot),
            None => self.slots.remove(key),
        };
    }

    /// Notes that a range has no keys.
    pub fn clear(&mut self, Between(first, end): Between) {
        if first < end {
            self.slots.extract_if(first.clone()..end.clone(), |_, _| true).for_each(drop);
            self.known.insert(first..end);
        }
    }

    /// Notes that a range has exactly these keys. Values that it has already stay.
    pub fn learn(&mut self, Between(first, end): Between, found: Vec<(Vec<u8>, Meta)>) {
        if first < end {
            self.known.insert(first..end);
        }
        for (key, meta) in found {
            self.slots.entry(key).or_insert(Slot::Unread(meta));
        }
    }

    /// Lays what `upper` knows of the inodes that pass a test over this.
    pub fn merge(&mut self, upper: Self, passes: fn(u64) -> bool) {
        for range in upper.known.into_iter().filter(|it| passes(keys::number(&it.start))) {
            self.clear(Between(range.start, range.end));
        }
        self.slots.extend(upper.slots.into_iter().filter(|it| passes(keys::number(&it.0))));
    }

    /// The keys of which it knows more than their [`Meta`].
    pub fn keys_with_values(&self) -> impl Iterator<Item = &Vec<u8>> {
        let has_value = |slot: &Slot| matches!(slot, Slot::Value(_) | Slot::Lost(_));
        self.slots.iter().filter(move |(_, slot)| has_value(slot)).map(|(key, _)| key)
    }

    /// Keeps only a key's [`Meta`].
    pub fn drop_value(&mut self, key: &[u8]) {
        if let Some(slot) = self.slots.get_mut(key) {
            *slot = Slot::Unread(slot.meta());
        }
    }

    /// Makes the store's keys the same as these, wherever these are known. It reads no value.
    pub fn store(&self, stored: &mut Stored<'_, '_>) -> Result<()> {
        let mut clear = |mut gap: Between| {
            // The ranges of new inodes join, and only one inode's can be cleared at a time.
            while !gap.is_empty()
                && let Some((first, _)) = stored.list(&gap, 1)?.pop()
            {
                let end = Between::all(keys::number(&first)).1.min(gap.1.clone());
                stored.clear(&Between(first, end.clone()))?;
                gap.0 = end;
            }
            Result::Ok(())
        };
        for range in self.known.iter() {
            let mut from = range.start.clone();
            for (key, _) in self.slots.range::<Vec<u8>, _>(&range.start..&range.end) {
                clear(Between(std::mem::replace(&mut from, keys::after(key)), key.clone()))?;
            }
            clear(Between(from, range.end.clone()))?;
        }
        self.slots.iter().try_for_each(|(key, slot)| match slot {
            Slot::Value(value) => stored.set(key, value.clone()),
            slot => stored.set_number(key, slot.meta().word),
        })
    }
}
