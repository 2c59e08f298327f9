//! Naming what a damaged store has lost.

use std::collections::BTreeMap;

use bytes::Bytes;
use tacit_kv::records::{ALL, Bounds, Kind, Order, Records, Span, name_of};

/// How much of a key is lost.
#[derive(Clone, PartialEq, Eq)]
pub enum Loss {
    /// All of it.
    Whole,
    /// The values of these fields of a hash.
    Fields(Vec<Bytes>),
    /// This many values of a list, long members of a set or a sorted set, or entries of a stream.
    Values(u64),
    /// The code of the library of functions that has this name. It is no key.
    Library,
}

/// A key that has lost something.
#[derive(Clone, PartialEq, Eq)]
pub struct Lost {
    /// The number of its database.
    pub database: u8,
    /// The key.
    pub key: Bytes,
    /// What is lost of it.
    pub loss: Loss,
}

/// The keys of clients that have a value which is marked as lost, in order.
pub(crate) fn lost_keys(records: &Records) -> Vec<Lost> {
    let (directory, mut elements) = (&records.directory, BTreeMap::<u64, Vec<Bytes>>::new());
    for (key, _) in directory.iter().filter(|(_, entry)| entry.extent.is_lost()) {
        if let Some(id) = tacit_kv::records::collection_of(&key) {
            elements.entry(id).or_default().push(Bytes::copy_from_slice(name_of(&key)));
        }
    }
    let lost = directory.named().filter_map(|(database, key, entry)| {
        let loss = match entry.collection() {
            None => entry.extent.is_lost().then_some(Loss::Whole)?,
            Some(id) if entry.meta().kind != Kind::Hash => {
                Loss::Values(elements.remove(&id)?.len() as u64)
            }
            Some(id) => Loss::Fields(elements.remove(&id)?),
        };
        Some(Lost { database, key: Bytes::copy_from_slice(name_of(&key)), loss })
    });
    let libraries = directory.libraries().filter(|(_, entry)| entry.extent.is_lost());
    lost.chain(libraries.map(|(key, _)| Lost { database: 0, key, loss: Loss::Library })).collect()
}

/// The keys of a store's files and volume.
#[derive(Clone, Copy)]
pub struct FileIndex<'a>(pub(crate) &'a Records);

impl FileIndex<'_> {
    /// The bytes in a block of the store.
    pub fn block_size(self) -> u64 {
        self.0.space.block_size() as u64
    }

    /// Visits them in order, each with its number and the length of its value.
    pub fn visit(self, mut visit: impl FnMut(&[u8], u64, usize)) {
        self.visit_within(ALL, |key, word, len, _| visit(key, word, len));
    }

    /// The same for those within bounds, each also with whether its value is lost.
    pub fn visit_within(self, bounds: Bounds<'_>, mut visit: impl FnMut(&[u8], u64, usize, bool)) {
        for (key, entry) in self.0.directory.range(&Span::files(bounds), Order::Ascending, 0) {
            let word = entry.inline.map_or(0, |inline| inline.word);
            visit(name_of(&key), word, entry.meta().len, entry.extent.is_lost());
        }
    }
}
