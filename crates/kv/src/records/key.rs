//! The directory's keys, in their namespaces, and spans of them.

use std::borrow::Borrow;
use std::ops::{Bound, Deref};

use itertools::Either;
use smallvec::SmallVec;

use super::databases::Keyspace;
use crate::DATABASES;

/// A key costs one access for each started run of this many bytes, after its namespace.
pub const KEY_UNIT: usize = 64;

/// The namespace of the first keyspace, which holds keys that clients name.
const TOP: u8 = 0;
/// The namespace of collections' elements: the collection's id, and then the element's name.
const ELEMENT: u8 = 1;
/// The namespace of files and volumes.
const FILE: u8 = 2;
/// The namespace of what belongs to no database: their order, and the libraries of functions.
const SYSTEM: u8 = 3;
/// Each later keyspace has this namespace plus its number.
const LATER_TOP: u8 = 16;
/// The bytes of an element's key before its name.
pub const ELEMENT_PREFIX: usize = 9;

/// A key of the directory. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(SmallVec<[u8; 24]>);

impl Key {
    /// A key whose bytes have their namespace already.
    pub fn new(bytes: &[u8]) -> Self {
        Self(SmallVec::from_slice(bytes))
    }

    pub fn top(keyspace: Keyspace, name: &[u8]) -> Self {
        Self::join(&[namespace(keyspace)], name)
    }

    pub fn system(name: &[u8]) -> Self {
        Self::join(&[SYSTEM], name)
    }

    pub fn element(collection: u64, name: &[u8]) -> Self {
        let mut prefix = [ELEMENT; ELEMENT_PREFIX];
        prefix[1..].copy_from_slice(&collection.to_be_bytes());
        Self::join(&prefix, name)
    }

    pub fn file(name: &[u8]) -> Self {
        Self::join(&[FILE], name)
    }

    fn join(prefix: &[u8], name: &[u8]) -> Self {
        let mut bytes = SmallVec::with_capacity(prefix.len() + name.len());
        bytes.extend_from_slice(prefix);
        bytes.extend_from_slice(name);
        Self(bytes)
    }

    /// The memory that it takes besides its own size.
    pub(super) fn heap_bytes(&self) -> usize {
        if self.0.spilled() { self.0.capacity() } else { 0 }
    }

    /// The least key above this one.
    pub fn next(mut self) -> Self {
        self.0.push(0);
        self
    }
}

impl Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for Key {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

/// The collection that a key is an element of.
pub fn collection_of(key: &[u8]) -> Option<u64> {
    key.strip_prefix(&[ELEMENT])?.first_chunk().copied().map(u64::from_be_bytes)
}

fn namespace(Keyspace(number): Keyspace) -> u8 {
    if number == 0 { TOP } else { LATER_TOP + number }
}

/// The keyspace of a key that a client names.
pub fn keyspace_of(key: &[u8]) -> Option<Keyspace> {
    match *key.first()? {
        TOP => Some(Keyspace(0)),
        first => first.checked_sub(LATER_TOP).filter(|&it| it < DATABASES).map(Keyspace),
    }
}

pub fn is_system(key: &[u8]) -> bool {
    key.first() == Some(&SYSTEM)
}

pub fn is_file(key: &[u8]) -> bool {
    key.first() == Some(&FILE)
}

pub fn is_element(key: &[u8]) -> bool {
    key.first() == Some(&ELEMENT)
}

/// A key as its client names it.
pub fn name_of(key: &[u8]) -> &[u8] {
    &key[if is_element(key) { ELEMENT_PREFIX } else { 1 }..]
}

/// The accesses that a key of this many bytes, after its namespace, costs.
pub fn length_cost(len: usize) -> usize {
    len.div_ceil(KEY_UNIT).max(1)
}

/// The accesses that naming a key costs.
pub fn key_cost(key: &[u8]) -> usize {
    length_cost(key.len() - 1)
}

/// A direction through keys or elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// From the least.
    Ascending,
    /// From the greatest.
    Descending,
}

impl Order {
    /// Puts ascending items in this order.
    #[doc(hidden)]
    pub fn apply<I: DoubleEndedIterator>(self, items: I) -> impl Iterator<Item = I::Item> {
        match self {
            Self::Ascending => Either::Left(items),
            Self::Descending => Either::Right(items.rev()),
        }
    }
}

/// The least and the greatest of some names.
pub type Bounds<'a> = (Bound<&'a [u8]>, Bound<&'a [u8]>);
pub const ALL: Bounds<'static> = (Bound::Unbounded, Bound::Unbounded);

/// The keys from `start` up to but not including `end`, which is never below it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: Key,
    pub end: Key,
}

impl Span {
    pub fn top(keyspace: Keyspace, bounds: Bounds<'_>) -> Self {
        Self::of(bounds, |name| Key::top(keyspace, name), Key::new(&[namespace(keyspace) + 1]))
    }

    /// The system's keys that start with `tag`.
    pub fn system(tag: u8) -> Self {
        Self { start: Key::system(&[tag]), end: Key::system(&[tag + 1]) }
    }

    pub fn elements(collection: u64, bounds: Bounds<'_>) -> Self {
        Self::of(bounds, |name| Key::element(collection, name), Key::element(collection + 1, &[]))
    }

    /// The elements of every collection.
    pub fn all_elements() -> Self {
        Self { start: Key::new(&[ELEMENT]), end: Key::new(&[ELEMENT + 1]) }
    }

    /// The first keyspace, and the elements of every collection.
    pub(super) fn first_records() -> Self {
        Self { start: Key::new(&[TOP]), end: Key::file(&[]) }
    }

    pub fn files(bounds: Bounds<'_>) -> Self {
        Self::of(bounds, Key::file, Key::new(&[FILE + 1]))
    }

    pub fn only(key: &Key) -> Self {
        Self { start: key.clone(), end: key.clone().next() }
    }

    fn of((min, max): Bounds<'_>, key: impl Fn(&[u8]) -> Key, limit: Key) -> Self {
        let start = match min {
            Bound::Included(name) => key(name),
            Bound::Excluded(name) => key(name).next(),
            Bound::Unbounded => key(&[]),
        };
        let end = match max {
            Bound::Included(name) => key(name).next(),
            Bound::Excluded(name) => key(name),
            Bound::Unbounded => limit,
        };
        Self { end: if end < start { start.clone() } else { end }, start }
    }

    /// The parts that come before and after one of its keys.
    pub fn around(&self, key: &[u8], order: Order) -> (Self, Self) {
        let below = Self { start: self.start.clone(), end: Key::new(key) };
        let above = Self { start: Key::new(key).next(), end: self.end.clone() };
        if order == Order::Ascending { (below, above) } else { (above, below) }
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        (&*self.start..&*self.end).contains(&key)
    }

    /// The span as a range of an ordered map.
    pub fn bounds(&self) -> Bounds<'_> {
        (Bound::Included(&self.start), Bound::Excluded(&self.end))
    }
}
