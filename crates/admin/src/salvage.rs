//! Copying what survives of a damaged store to a new one, and naming what does not.

use bytes::Bytes;
use tacit_epoch::Layout;
use tacit_kv::Result;
use tacit_kv::collections::repair;
use tacit_kv::records::{Entry, Extent, Inline, Key, is_file, name_of};
use tacit_log::StoreId;

use crate::losses::lost_keys;
use crate::{FileIndex, Image, Loss, Lost, Rebuild, Repository, Snapshot, Watcher};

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
    /// Whether databases that had been swapped would now have their first numbers again.
    pub undoes_swaps: bool,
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
        let tail = from.tail.number;
        let (image, lost, built) = tacit_pager::guard(|| {
            let layout = self.plan_rebuild(&from, changes)?;
            let mut image = Image::new(from, true, watcher)?;
            let files = image.mark_lost();
            let mut lost = image.repair_collections();
            lost.extend(lost_keys(&image.state.index));
            lost.sort_unstable_by(|a, b| (a.database, &a.key).cmp(&(b.database, &b.key)));
            repair_files(&mut image, files)?;
            let built = self.build(&image, (layout, changes.new_key), watcher)?;
            Result::Ok((image, lost, built))
        })?;
        let undoes_swaps = tacit_pager::guard(|| {
            Result::Ok(image.state.index.directory.may_have_lost_swaps(image.gaps.shards))
        })?;
        let (gaps, unnamed) = (image.gaps, f64::from(u64::BITS).recip());
        let mut damage = gaps.damage;
        damage.sort_unstable();
        damage.dedup();
        let unnamed = unnamed * f64::from(gaps.shards.count_ones());
        Ok((
            built,
            Salvage {
                damage,
                lost,
                unnamed,
                undoes_swaps,
                ends_at: gaps.ends_early.then_some(tail),
            },
        ))
    }
}

impl Image {
    /// Marks the values that are not all here as lost. Those of files are deleted, and their keys returned.
    fn mark_lost(&mut self) -> Vec<Bytes> {
        let records = &self.state.index;
        let is_lost = |entry: &Entry| {
            entry.extent.is_lost() || !records.space.blocks(entry.extent).all(|it| self.has(it))
        };
        let lost = records.directory.iter().filter(|(_, entry)| is_lost(entry));
        let (lost, mut files): (Vec<_>, _) = (lost.collect(), Vec::new());
        for (key, entry) in lost {
            files.extend(is_file(&key).then(|| Bytes::copy_from_slice(name_of(&key))));
            self.state.index.put_unlogged(&key, (!is_file(&key)).then(|| entry.lost()));
        }
        files
    }

    /// Makes each collection whole in itself if elements went with their names, and returns those that
    /// have none left.
    fn repair_collections(&mut self) -> Vec<Lost> {
        let (records, mut emptied) = (&mut self.state.index, Vec::new());
        let all = records.directory.named();
        let all = all.filter_map(|(database, key, entry)| Some((database, key, entry.inline?)));
        let doubted: Vec<_> = all.take_while(|_| self.gaps.shards != 0).collect();
        for (database, key, Inline { kind, word }) in doubted {
            if !repair(records, kind, word) {
                records.put_unlogged(&key, None);
                let key = Bytes::copy_from_slice(name_of(&key));
                emptied.push(Lost { database, key, loss: Loss::Whole });
            }
        }
        emptied
    }

    /// Whether it has lost keys that cannot be named.
    #[doc(hidden)]
    pub fn has_unnamed_losses(&self) -> bool {
        self.gaps.shards != 0
    }

    /// The keys of files and volumes.
    pub fn files(&self) -> FileIndex<'_> {
        FileIndex(&self.state.index)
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

    /// Deletes one.
    pub fn delete_file_key(&mut self, key: &[u8]) {
        self.state.index.put_unlogged(&Key::file(key), None);
    }

    /// Gives one a number.
    pub fn set_file_number(&mut self, key: &[u8], word: u64) {
        self.state.index.put_unlogged(&Key::file(key), Some(Entry::number(word)));
    }
}
