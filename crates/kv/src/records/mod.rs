//! Records on top of blocks: the key directory, free space, versions and transactions. It never uses
//! the store, and reaches the cache folder only through its pager.

mod arena;
mod branch;
mod cache;
mod change;
mod damage;
mod databases;
mod directory;
mod effects;
mod elements;
mod entry;
mod files;
mod growth;
mod holes;
mod install;
mod item;
mod key;
mod libraries;
mod local;
mod mirror;
mod orphans;
mod page;
mod pages;
mod recent;
mod recovery;
mod runs;
pub mod shared;
mod space;
mod stage;
mod tracking;
mod tree;
mod txn;
mod version_store;
mod walk;
mod working_set;

use std::sync::atomic::AtomicU64;

use bytes::Bytes;
use tacit_oram::{BlockId, EpochBlocks};

pub use change::{PUT_OVERHEAD, StageId};
pub use databases::{Databases, Keyspace, Keyspaces};
pub use directory::Directory;
pub use effects::{Charges, Effects, Touch, Write};
pub use elements::Elements;
pub use entry::{Entry, Extent, Inline, Kind, Meta};
pub use files::{FileKeys, FileMeta};
pub use key::{
    ALL, Bounds, KEY_UNIT, Key, Order, Span, collection_of, is_element, is_file, key_cost, name_of,
};
pub use local::LocalBlocks;
pub use mirror::MirrorView;
pub use shared::RECORD_HEADER;
pub use space::{Shape, Space};
pub use stage::{Put, Stage};
pub use tracking::{VersionRef, Watch};
pub use txn::{Pass, Popped, Txn, Values, gather};
pub use version_store::{Chain, Stamp, VersionStore, View, footprint};
pub use working_set::{WorkingSet, WriteError};

use change::Change;
use growth::Growth;
use item::Item;
use mirror::Mirror;
use pages::Scope;
use stage::Marks;
use tracking::ChangeTracker;

/// All that the proxy knows about records.
pub struct Records {
    pub directory: Directory,
    pub space: Space,
    pub tracker: ChangeTracker,
    marks: Option<Marks>,
    growth: Growth,
    /// The time of the last record that has one, after recovery.
    pub last_written: Option<u64>,
    /// The id of the next collection.
    next_id: AtomicU64,
    /// The changes that the next log record must hold.
    changes: Vec<u8>,
    /// The time by which keys have been deleted for their expiry, if those changes do not say so yet.
    expired_by: Option<u64>,
    /// The keys that have expired and have not been taken, with their databases, if anyone wants them.
    pub expired: Option<Vec<(u8, Bytes)>>,
    mirror: Mirror,
    scratch: Vec<u8>,
}

impl Records {
    /// Applies a change to the shards that `applies` picks.
    fn apply(&mut self, change: Change<'_>, applies: impl Fn(u8) -> bool) {
        match change {
            Change::Link(from, to) => self.space.link(from, to),
            change => self.directory.apply(change, applies),
        }
    }

    /// Applies a change, and keeps it for the log.
    fn record(&mut self, change: Change<'_>) {
        change.write(&mut self.changes);
        self.apply(change, |_| true);
    }

    /// Sets or deletes a key, for all to see or in a stage.
    fn record_put(&mut self, stage: Option<StageId>, key: &[u8], entry: Option<Entry>) {
        let mut scratch = std::mem::take(&mut self.scratch);
        Item::pack(&mut scratch, key, self.directory.shard_of(key), entry);
        let marked =
            stage.is_none() && self.marks.as_ref().is_some_and(|marks| marks.keys.contains(key));
        let item = Item::with_mark(&mut scratch, marked);
        self.record(stage.map_or(Change::Put(item), |stage| Change::Stage(stage, item)));
        self.scratch = scratch;
    }

    /// Sets or deletes a key in the directory alone, where no log follows the changes.
    pub fn put_unlogged(&mut self, key: &[u8], entry: Option<Entry>) {
        let item = Item::pack(&mut self.scratch, key, self.directory.shard_of(key), entry);
        self.directory.apply(Change::Put(item), |_| true);
    }

    /// Deletes the keys that have expired, and shows each to `expired`. This costs no access, and
    /// at most one change.
    pub fn expire(&mut self, now: u64, expired: impl FnMut(&[u8], Entry)) {
        self.expire_unlogged(now, expired);
        if let Some(time) = self.expired_by.take() {
            Change::Expire(time).write(&mut self.changes);
        }
    }

    /// Whether [`Records::expire`] must come before the changes are taken.
    pub fn has_unlogged_expiry(&self) -> bool {
        self.expired_by.is_some()
    }

    /// The same, but the change is left to the next call of that.
    pub fn expire_unlogged(&mut self, now: u64, mut expired: impl FnMut(&[u8], Entry)) {
        let (now, mut any, mut collections) =
            (now.max(self.expired_by.unwrap_or(0)), false, Vec::new());
        let databases = self.directory.totals().databases;
        self.directory.remove(Scope::ExpiredBy(now), |item| {
            if let Some(keys) = &mut self.expired {
                let name = Bytes::copy_from_slice(name_of(item.key()));
                keys.extend(databases.of(item.key()).map(|database| (database, name)));
            }
            if let Some(entry) = item.entry() {
                self.space.mark(entry.extent, false);
                collections.extend(entry.collection());
                expired(item.key(), entry);
            }
            self.tracker.replaced(item.key(), None);
            any = true;
            true
        });
        collections.into_iter().for_each(|id| self.drop_collection(id));
        if any {
            self.expired_by = Some(now);
        }
    }

    /// Makes the next transactions on these keys faster.
    pub fn warm(&self, keys: impl Iterator<Item = Key>) {
        let extents = self.directory.warm(keys);
        self.space.warm(extents.filter(|it| it.len > 0).map(|it| it.block));
    }

    /// Whether the next record must hold any changes.
    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    /// Those changes.
    pub fn take_changes(&mut self) -> Vec<u8> {
        self.mirror.end_step();
        std::mem::take(&mut self.changes)
    }

    /// Wipes the dead records from an epoch's blocks, and returns the blocks that hold nothing.
    pub fn vacuum(&mut self, blocks: &mut EpochBlocks) -> Vec<BlockId> {
        let reviewed = self.holes_to_review(blocks.ids().len());
        let space = &mut self.space;
        space.release_reserved();
        space.review_holes(reviewed);
        let mut unused = space.take_freed();
        space.warm(blocks.ids().iter().copied());
        for (block, bytes) in blocks.iter_mut() {
            let fill = space.fill(block);
            if fill.is_shared() {
                shared::retain(bytes, |tag| fill.has_tag(tag));
            } else if fill.is_empty() {
                bytes.fill(0);
                unused.push(block);
            }
        }
        unused.retain(|&block| space.is_empty(block));
        unused
    }

    /// Moves a small record to block `target`, if both are in the working set, it still fits, and the
    /// change is paid for. Returns whether it did.
    pub fn relocate(&mut self, key: &[u8], target: BlockId, working_set: &mut WorkingSet) -> bool {
        let Some(entry) = self.directory.get(key) else { return false };
        if matches!(self.space.shape_of(entry.extent), Shape::Shared(bytes) if self.space.room(target) >= bytes)
            && self.changes.len() + key.len() + PUT_OVERHEAD <= working_set.allowance
            && let Some(value) = self.read(entry.extent, &working_set.blocks)
            && let Ok(claim) =
                working_set.claim_record(&mut self.space, value.len(), [Some(target), None])
        {
            working_set.write_records(&self.space, &[(claim, &value)]);
            self.space.mark(entry.extent, false);
            self.record_put(None, key, Some(Entry { extent: claim.extent, ..entry }));
            return true;
        }
        false
    }

    /// Adds to `value` what one of its blocks holds of it.
    pub fn append_value(&self, extent: Extent, block: &[u8], value: &mut Vec<u8>) {
        let rest = extent.len as usize - value.len();
        value.reserve_exact(rest);
        value.extend_from_slice(match self.space.shape_of(extent) {
            Shape::Shared(_) => shared::find(block, extent.tag)
                .filter(|found| found.len() == rest)
                .expect("a sealed block holds the records that the directory names"),
            _ => &block[..rest.min(block.len())],
        });
    }

    /// What a key held before a write, if that is to be had without another access.
    pub fn replaced(&self, key: &Key, touch: &Touch, values: &dyn Values) -> Option<Write> {
        let Some(Entry { extent, inline, expiry }) = touch.old else { return Some(Write::Delete) };
        if let Some(inline) = inline {
            return Some(Write::Inline { inline, expiry });
        }
        let known = touch.value.clone().or_else(|| self.tracker.value(key));
        Some(Write::Value { value: known.or_else(|| values.read(self, key, extent))?, expiry })
    }

    /// A value, if it is cached or all its blocks are among `blocks`.
    pub fn read(&self, extent: Extent, blocks: &EpochBlocks) -> Option<Bytes> {
        if let Some(value) = self.space.cache.get(extent) {
            return Some(value.clone());
        }
        let mut value = Vec::new();
        for block in self.space.blocks(extent) {
            self.append_value(extent, blocks.get(block)?, &mut value);
        }
        (!extent.is_lost()).then(|| value.into())
    }
}

impl Values for EpochBlocks {
    fn read(&self, records: &Records, _: &Key, extent: Extent) -> Option<Bytes> {
        records.read(extent, self)
    }

    fn block(&self, block: BlockId) -> Option<&[u8]> {
        self.get(block)
    }
}
