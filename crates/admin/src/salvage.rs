//! Copying what survives of a damaged store to a new one, and naming what does not.

use bytes::Bytes;
use std::collections::BTreeMap;
use tacit_epoch::Layout;
use tacit_kv::Result;
use tacit_log::StoreId;

use crate::{Image, Rebuild, Repository, Snapshot, Watcher};
use tacit_kv::collections::repair;
use tacit_kv::records::{
    ALL, Bounds, Entry, Extent, Inline, Key, Kind, Order, Span, collection_of, is_file, name_of,
};

/// How much of a key is lost.
#[derive(Clone, PartialEq, Eq)]
pub enum Loss {
    /// All of it.
    Whole,
    /// These fields of a hash.
    Fields(Vec<Bytes>),
    /// This many values of a list. The others close up.
    Values(u64),
}

/// A key that a salvage could not save whole.
#[derive(Clone, PartialEq, Eq)]
pub struct Lost {
    /// The key.
    pub key: Bytes,
    /// What is lost of it.
    pub loss: Loss,
}

/// What a salvage found.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Salvage {
    /// The objects that are damaged.
    pub damage: Vec<String>,
    /// The keys that are lost, as far as their names survive.
    pub lost: Vec<Lost>,
    /// The share of all keys, elements and pages, from 0 to 1, that may be lost with their names.
    pub unnamed: f64,
    /// The last record that could be read, if the writes after it are lost.
    pub ends_at: Option<u64>,
}

impl Repository {
    /// [`Repository::rebuild`] from a store that is damaged. No value that it copies is wrong or stale.
    ///
    /// `repair_files` gets what is left, and the keys of files whose values are lost.
    pub fn salvage(
        &self,
        from: Snapshot,
        changes: Rebuild,
        repair_files: impl FnOnce(&mut Image, Vec<Bytes>) -> Result<()>,
        watcher: Watcher<'_>,
    ) -> Result<((StoreId, Layout), Salvage)> {
        let (layout, tail) = (self.plan_rebuild(&from, changes)?, from.tail.number);
        let mut image = Image::new(from, true, watcher)?;
        let (files, records): (Vec<_>, Vec<_>) =
            image.drop_lost().into_iter().partition(|key| is_file(key));
        let lost = image.repair_records(records);
        let files = files.iter().map(|key| Bytes::copy_from_slice(name_of(key))).collect();
        repair_files(&mut image, files)?;
        let built = self.build(&image, (layout, changes.new_key), watcher)?;
        let (gaps, unnamed) = (image.gaps, f64::from(u64::BITS).recip());
        let mut damage = gaps.damage;
        damage.sort_unstable();
        damage.dedup();
        let unnamed = unnamed * f64::from(gaps.shards.count_ones());
        Ok((built, Salvage { damage, lost, unnamed, ends_at: gaps.ends_early.then_some(tail) }))
    }
}

impl Image {
    /// Deletes the keys whose values are not all here, and returns them in order.
    fn drop_lost(&mut self) -> Vec<Key> {
        let (records, mut lost) = (&self.state.index, std::mem::take(&mut self.gaps.unlinked));
        let is_lost =
            |entry: &Entry| !records.space.blocks(entry.extent).all(|block| self.has(block));
        let entries = records.directory.iter();
        lost.extend(entries.filter(|(_, entry)| is_lost(entry)).map(|(key, _)| Key::new(key)));
        lost.iter().for_each(|key| self.delete(key));
        lost.sort_unstable();
        lost
    }

    fn delete(&mut self, key: &[u8]) {
        self.given.remove(key);
        self.state.index.put_unlogged(key, None);
    }

    /// Makes each collection whole in itself, and says what clients' keys have lost.
    fn repair_records(&mut self, keys: Vec<Key>) -> Vec<Lost> {
        let (mut lost, mut elements) = (BTreeMap::new(), BTreeMap::<u64, Vec<Bytes>>::new());
        for (key, name) in keys.iter().map(|key| (key, Bytes::copy_from_slice(name_of(key)))) {
            match collection_of(key) {
                Some(id) => elements.entry(id).or_default().push(name),
                None => _ = lost.insert(name, Loss::Whole),
            }
        }
        let (records, top) = (&mut self.state.index, Span::top(ALL));
        let collections = records.directory.range(&top, Order::Ascending, 0);
        let collections: Vec<_> =
            collections.filter_map(|(key, entry)| Some((Key::new(key), entry.inline?))).collect();
        for (key, Inline { kind, word }) in collections {
            let names = elements.remove(&word).unwrap_or_default();
            if names.is_empty() && self.gaps.shards == 0 {
                continue;
            }
            let loss = if !repair(records, kind, word) {
                records.put_unlogged(&key, None);
                Loss::Whole
            } else if names.is_empty() {
                continue;
            } else if kind == Kind::List {
                Loss::Values(names.len() as u64)
            } else {
                Loss::Fields(names)
            };
            lost.insert(Bytes::copy_from_slice(name_of(&key)), loss);
        }
        lost.into_iter().map(|(key, loss)| Lost { key, loss }).collect()
    }

    /// The bytes in a block of the damaged store.
    pub fn block_size(&self) -> u64 {
        self.state.layout.geometry.block_size.into()
    }

    /// Whether it has lost keys that cannot be named.
    #[doc(hidden)]
    pub fn has_unnamed_losses(&self) -> bool {
        self.gaps.shards != 0
    }

    /// The keys of files and volumes within bounds, in order, each with its number and its value's length.
    pub fn visit_file_keys(&self, bounds: Bounds<'_>, mut visit: impl FnMut(&[u8], u64, usize)) {
        for (key, entry) in
            self.state.index.directory.range(&Span::files(bounds), Order::Ascending, 0)
        {
            visit(name_of(key), entry.inline.map_or(0, |inline| inline.word), entry.meta().len);
        }
    }

    /// The value of one.
    pub fn file_value(&self, key: &[u8]) -> Result<Option<Bytes>> {
        let entry = self.state.index.directory.get(&Key::file(key));
        entry.map(|entry| self.value(entry.extent)).transpose()
    }

    /// Gives one a value.
    pub fn set_file_value(&mut self, key: &[u8], value: Bytes) {
        self.state.index.put_unlogged(&Key::file(key), Some(Entry::stored(Extent::EMPTY, None)));
        self.given.insert(Key::file(key), value);
    }

    /// Gives one a number.
    pub fn set_file_number(&mut self, key: &[u8], word: u64) {
        self.state.index.put_unlogged(&Key::file(key), Some(Entry::number(word)));
    }
}
