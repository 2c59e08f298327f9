//! The ordered directory of keys, with its public byte budget.
//!
//! A keyed hash assigns each key to one shard, for its staged entries too, and a checkpoint's piece
//! holds a run of shards. So each shard is a directory of its own, which recovery brings up to date
//! from the moment it was saved.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use siphasher::sip::SipHasher13;
use tacit_epoch::{Layout, SHARDS};
use tacit_log::Keys;

use super::change::{Change, PUT_OVERHEAD, STAGE_OVERHEAD, StageId, place_of};
use super::entry::{Entry, Extent};
use super::item::Item;
use super::key::{Key, Order, Span, is_file, is_top};
use super::page::Page;
use super::pages::{ChangedPages, Pages, Scope};

const PAGES_AT_ONCE: usize = 32;

/// What the directory holds, or what a write set would add to it.
#[derive(Clone)]
pub struct Totals {
    /// The keys that clients name, without the elements of collections.
    pub keys: i64,
    pub expiring: i64,
    /// The keys of files and volumes.
    pub files: i64,
    /// The live entries' share of the budget.
    pub bytes: i64,
    /// What each shard holds, live and staged.
    shards: [i64; SHARDS as usize],
}

impl Default for Totals {
    fn default() -> Self {
        Self { keys: 0, expiring: 0, files: 0, bytes: 0, shards: [0; SHARDS as usize] }
    }
}

impl Totals {
    /// Counts a live key in, or with a `sign` of -1 out.
    pub fn live(&mut self, key: &[u8], shard: u8, sign: i64) {
        let bytes = sign * (key.len() + PUT_OVERHEAD) as i64;
        self.keys += sign * i64::from(is_top(key));
        self.files += sign * i64::from(is_file(key));
        self.bytes += bytes;
        self.shards[usize::from(shard)] += bytes;
    }

    /// The same for a staged one.
    pub fn staged(&mut self, key: &[u8], shard: u8, sign: i64) {
        self.shards[usize::from(shard)] += sign * (key.len() + STAGE_OVERHEAD) as i64;
    }

    /// What each of this many pieces holds.
    fn pieces(&self, pieces: u8) -> impl Iterator<Item = i64> {
        self.shards.chunks((SHARDS / pieces).into()).map(|shards| shards.iter().sum())
    }

    fn item(&mut self, item: Item<'_>, sign: i64) {
        self.live(item.key(), item.shard(), sign);
        self.expiring += sign * i64::from(item.deadline() != u64::MAX);
    }
}

/// The directory at one moment, which another thread can save a piece of.
pub struct DirectorySnapshot(pub(super) Vec<(Option<StageId>, Vec<Arc<Page>>)>);

impl DirectorySnapshot {
    /// Writes the changes that rebuild some shards.
    pub fn write(&self, shards: &Range<u8>, out: &mut Vec<u8>) {
        let mut items = Vec::new();
        for (stage, pages) in &self.0 {
            for run in pages.chunks(PAGES_AT_ONCE) {
                // Each step is taken for all, so that the waits for memory overlap.
                Page::warm_ptrs(run.iter().map(|page| &**page));
                items.clear();
                run.iter().for_each(|page| page.collect_shards(shards, &mut items));
                Item::warm(&items);
                for &item in &items {
                    stage.map_or(Change::Put(item), |stage| Change::Stage(stage, item)).write(out);
                }
            }
        }
    }
}

pub struct Directory {
    live: Pages,
    stages: BTreeMap<StageId, Pages>,
    totals: Totals,
    hasher: SipHasher13,
    pieces: u8,
    budget: i64,
    piece_room: i64,
    /// A bit for each shard whose piece a salvage has lost, with whatever was staged in it.
    pub(super) lost_shards: u64,
}

impl Directory {
    pub fn new(layout: &Layout, keys: &Keys) -> Self {
        let mut key = [0; 16];
        key.copy_from_slice(&keys.derive_lasting("pieces")[..16]);
        Self {
            live: Pages::default(),
            stages: BTreeMap::new(),
            totals: Totals::default(),
            hasher: SipHasher13::new_with_key(&key),
            pieces: layout.pieces,
            budget: layout.directory_budget as i64,
            piece_room: layout.piece_room as i64,
            lost_shards: 0,
        }
    }

    pub(super) fn reshape(&mut self, layout: &Layout) {
        (self.pieces, self.budget) = (layout.pieces, layout.directory_budget as i64);
        self.piece_room = layout.piece_room as i64;
    }

    /// Whether it takes over three quarters of its budget, staged entries included.
    pub(super) fn is_filling(&self) -> bool {
        self.totals.shards.iter().sum::<i64>() > self.budget / 4 * 3
    }

    pub fn shard_of(&self, key: &[u8]) -> u8 {
        (self.hasher.hash(key) % u64::from(SHARDS)) as u8
    }

    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    /// Whether there is room for `growth`.
    pub fn admits(&self, growth: &Totals) -> bool {
        let mut pieces = self.totals.pieces(self.pieces).zip(growth.pieces(self.pieces));
        self.totals.bytes + growth.bytes <= self.budget
            && pieces.all(|(bytes, more)| bytes + more <= self.piece_room)
    }

    pub fn get(&self, key: &[u8]) -> Option<Entry> {
        self.live.get(key)?.entry()
    }

    /// The keys before and after a live one. For speed, about one key in fifty lacks one.
    pub fn neighbours(&self, key: &[u8]) -> [Option<&[u8]>; 2] {
        self.live.neighbours(key).map(|item| item.map(Item::key))
    }

    /// Makes the lookups of these keys faster.
    pub fn warm(&self, keys: impl Iterator<Item = Key>) {
        self.live.warm(keys);
    }

    /// The live keys, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Entry)> {
        self.live.iter().filter_map(unpack)
    }

    /// The live keys in a span, but for the first `skip`.
    pub fn range<'a>(
        &'a self,
        span: &'a Span,
        order: Order,
        skip: usize,
    ) -> impl Iterator<Item = (&'a [u8], Entry)> {
        self.live.range(span, order, skip).filter_map(unpack)
    }

    pub fn count(&self, span: &Span) -> usize {
        self.live.count(span)
    }

    /// What a clear would do to the totals.
    pub fn cleared(&self) -> Totals {
        let mut growth = Totals::default();
        let records = self.live.iter().take_while(|item| !is_file(item.key()));
        records.for_each(|item| growth.item(item, -1));
        growth
    }

    pub fn staged(&self, stage: StageId) -> impl Iterator<Item = Item<'_>> {
        self.stages.get(&stage).into_iter().flat_map(|pages| pages.iter())
    }

    pub fn staged_item(&self, stage: StageId, key: &[u8]) -> Option<Item<'_>> {
        self.stages.get(&stage)?.get(key)
    }

    pub fn snapshot(&self) -> DirectorySnapshot {
        let stages = self.stages.iter().map(|(&stage, pages)| (Some(stage), pages.snapshot()));
        DirectorySnapshot(stages.chain([(None, self.live.snapshot())]).collect())
    }

    /// The live pages and each stage's, as far as they have changed since the last call.
    pub(super) fn take_changed(&mut self) -> Vec<(Option<StageId>, ChangedPages)> {
        let stages = self.stages.iter_mut().map(|(&stage, pages)| (Some(stage), pages));
        let all = stages.chain([(None, &mut self.live)]);
        all.map(|(stage, pages)| (stage, pages.take_changed())).collect()
    }

    /// Applies a change to the shards that `applies` picks.
    pub fn apply(&mut self, change: Change<'_>, applies: impl Fn(u8) -> bool) {
        let Self { live, stages, totals, .. } = self;
        match change {
            Change::Put(item) if applies(item.shard()) => put(live, totals, item),
            Change::Stage(stage, item) if applies(item.shard()) => {
                totals.staged(item.key(), item.shard(), 1);
                let replaced = |old: Item<'_>| totals.staged(old.key(), old.shard(), -1);
                stages.entry(stage).or_default().set(item.key(), Some(item), replaced);
            }
            Change::Publish(stage) => {
                // What is lost of the stage may have replaced any key of such a shard.
                if let lost_shards @ 1.. = self.lost_shards {
                    self.remove(Scope::All, |item| lost_shards >> item.shard() & 1 == 1);
                }
                self.end_stage(stage, true, applies);
            }
            Change::Clear => {
                self.remove(Scope::Span(&Span::all_records()), |item| applies(item.shard()))
            }
            Change::Cut(start, end) => {
                let span = Span { start: Key::new(start), end: Key::new(end) };
                self.remove(Scope::Span(&span), |item| applies(item.shard()));
            }
            Change::Expire(now) => self.remove(Scope::ExpiredBy(now), |item| applies(item.shard())),
            Change::Sweep => {
                self.remove(Scope::All, |item| item.is_marked() && applies(item.shard()))
            }
            Change::Unmark => {
                let marked = live.iter().filter(|item| item.is_marked() && applies(item.shard()));
                for mut packed in marked.map(|item| item.bytes().to_vec()).collect::<Vec<_>>() {
                    put(live, totals, Item::with_mark(&mut packed, false));
                }
            }
            Change::Lose(places) => {
                let places: crate::Set<_> = places.iter().collect();
                self.lose(|item, extent| {
                    applies(item.shard()) && places.contains(&place_of(extent))
                });
            }
            Change::Put(_) | Change::Stage(..) | Change::Link(..) => {}
        }
    }

    /// Marks the stored values that `is_lost` picks as lost.
    pub fn lose(&mut self, is_lost: impl Fn(Item<'_>, Extent) -> bool) {
        let lost = self.live.iter().filter_map(|item| {
            let entry = item.entry().filter(|it| it.extent.len > 0 && is_lost(item, it.extent))?;
            Some((Key::new(item.key()), item.shard(), entry.lost()))
        });
        for (key, shard, entry) in lost.collect::<Vec<_>>() {
            let mut packed = Vec::new();
            put(
                &mut self.live,
                &mut self.totals,
                Item::pack(&mut packed, &key, shard, Some(entry)),
            );
        }
    }

    /// Removes the live keys that `is_removed` picks.
    pub fn remove(&mut self, scope: Scope<'_>, mut is_removed: impl FnMut(Item<'_>) -> bool) {
        self.live.remove_where(scope, |item| {
            let is_removed = is_removed(item);
            self.totals.item(item, -i64::from(is_removed));
            is_removed
        });
    }

    /// Publishes or drops a stage, in the shards that `applies` picks.
    pub fn end_stage(&mut self, stage: StageId, publish: bool, applies: impl Fn(u8) -> bool) {
        let Some(pages) = self.stages.get_mut(&stage) else { return };
        pages.remove_where(Scope::All, |item| {
            if applies(item.shard()) {
                self.totals.staged(item.key(), item.shard(), -1);
                if publish {
                    put(&mut self.live, &mut self.totals, item);
                }
            }
            applies(item.shard())
        });
        if pages.iter().next().is_none() {
            self.stages.remove(&stage);
        }
    }

    /// Drops every stage, as a new writer's fence does.
    pub fn drop_stages(&mut self, applies: impl Fn(u8) -> bool) {
        for stage in self.stages.keys().copied().collect::<Vec<_>>() {
            self.end_stage(stage, false, &applies);
        }
    }
}

fn unpack(item: Item<'_>) -> Option<(&[u8], Entry)> {
    Some((item.key(), item.entry()?))
}

fn put(live: &mut Pages, totals: &mut Totals, item: Item<'_>) {
    let new = item.entry().map(|_| item);
    live.set(item.key(), new, |old| totals.item(old, -1));
    totals.item(item, new.is_some().into());
}
