//! The ordered directory of keys, with its public byte budget.
//!
//! A keyed hash assigns each key to one shard, for its staged entries too, and a checkpoint's piece
//! holds a run of shards. So each shard is a directory of its own, which recovery brings up to date
//! from the moment it was saved.

use std::collections::BTreeMap;

use siphasher::sip::SipHasher13;
use tacit_epoch::{Layout, SHARDS};
use tacit_log::Keys;

use super::change::{Change, PUT_OVERHEAD, STAGE_OVERHEAD, StageId, place_of};
use super::databases::Databases;
use super::entry::{Entry, Extent};
use super::item::Item;
use super::key::{ALL, Key, Order, Span, is_file, keyspace_of};
use super::mirror::Mirror;
use super::pages::{Pages, Scope};
use crate::DATABASES;

/// The keys of one keyspace, and how many of them have an expiry.
#[derive(Clone, Copy, Default)]
pub struct Count {
    pub keys: i64,
    pub expiring: i64,
}

/// What the directory holds, or what a write set would add to it.
#[derive(Clone)]
pub struct Totals {
    /// The keys that clients name, without the elements of collections.
    pub keyspaces: [Count; DATABASES as usize],
    pub databases: Databases,
    /// Those of all keyspaces that have an expiry.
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
        let (keyspaces, databases) = Default::default();
        Self { keyspaces, databases, expiring: 0, files: 0, bytes: 0, shards: [0; SHARDS as usize] }
    }
}

impl Totals {
    /// The keys of all keyspaces.
    pub fn keys(&self) -> i64 {
        self.keyspaces.iter().map(|count| count.keys).sum()
    }

    /// Counts a live key in, or with a `sign` of -1 out.
    pub fn live(&mut self, key: &[u8], shard: u8, sign: i64) {
        let bytes = sign * (key.len() + PUT_OVERHEAD) as i64;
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
        self.databases.toggle(item.key(), || item.entry());
        if let Some(keyspace) = keyspace_of(item.key()) {
            let expiring = sign * i64::from(item.deadline() != u64::MAX);
            let count = &mut self.keyspaces[keyspace.index()];
            *count = Count { keys: count.keys + sign, expiring: count.expiring + expiring };
            self.expiring += expiring;
        }
    }
}

/// A key in a stage.
pub struct Staged {
    pub key: Key,
    pub shard: u8,
    /// `None` deletes the key.
    pub entry: Option<Entry>,
}

pub struct Directory {
    live: Pages,
    stages: BTreeMap<StageId, Pages>,
    totals: Totals,
    /// It is told of every item that comes or goes.
    mirror: Mirror,
    hasher: SipHasher13,
    pieces: u8,
    budget: i64,
    piece_room: i64,
    /// A bit for each shard whose piece a salvage has lost, with whatever was staged in it.
    pub(super) lost_shards: u64,
}

impl Directory {
    pub(super) fn new(layout: &Layout, keys: &Keys, mirror: &Mirror) -> Self {
        let mut key = [0; 16];
        key.copy_from_slice(&keys.derive_lasting("pieces")[..16]);
        Self {
            live: Pages::new(mirror.pager()),
            mirror: mirror.clone(),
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

    pub(super) fn budget(&self) -> u64 {
        self.budget as u64
    }

    /// Fills an empty directory with what its mirror has loaded.
    pub(super) fn fill(&mut self) {
        let Self { live, stages, totals, mirror, .. } = self;
        let (mut fillings, pager) = (BTreeMap::<_, Vec<u8>>::new(), mirror.pager());
        mirror.visit(|stage, item| {
            let pages = match stage {
                Some(stage) => {
                    totals.staged(item.key(), item.shard(), 1);
                    stages.entry(stage).or_insert_with(|| Pages::new(pager))
                }
                None => {
                    totals.item(item, 1);
                    &mut *live
                }
            };
            pages.push(fillings.entry(stage).or_default(), item);
        });
        for (stage, mut filling) in fillings {
            let pages = stage.and_then(|stage| stages.get_mut(&stage));
            pages.unwrap_or(live).finish_pushing(&mut filling);
        }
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
        self.live.get(key, |item| item.entry())?
    }

    /// The keys before and after a live one.
    pub fn neighbours(&self, key: &[u8]) -> [Option<Key>; 2] {
        self.live.neighbours(key)
    }

    /// Makes the lookups of these keys faster, and returns about the places of their values.
    pub(super) fn warm(&self, keys: impl Iterator<Item = Key>) -> impl Iterator<Item = Extent> {
        self.live.warm(keys, |item| Some(item.entry()?.extent)).into_iter()
    }

    /// The live keys, in order.
    pub fn iter(&self) -> impl Iterator<Item = (Key, Entry)> {
        self.live.iter(unpack).flatten()
    }

    /// Their entries alone.
    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.live.iter(|item| item.entry()).flatten()
    }

    /// The live keys in a span, but for the first `skip`.
    pub fn range(
        &self,
        span: &Span,
        order: Order,
        skip: usize,
    ) -> impl Iterator<Item = (Key, Entry)> + use<'_> {
        self.live.range(span, (order, skip), unpack).flatten()
    }

    pub fn count_all(&self) -> usize {
        self.live.len()
    }

    pub fn count(&self, span: &Span) -> usize {
        self.live.count(span)
    }

    /// The keys that clients name, in order within each database, and each with its database.
    pub fn named(&self) -> impl Iterator<Item = (u8, Key, Entry)> {
        (0..DATABASES).flat_map(|database| {
            let span = Span::top(self.totals.databases.keyspace(database), ALL);
            self.range(&span, Order::Ascending, 0).map(move |(key, entry)| (database, key, entry))
        })
    }

    pub fn staged(&self, stage: StageId) -> impl Iterator<Item = Staged> {
        let unpack = |item: Item<'_>| Staged {
            key: Key::new(item.key()),
            shard: item.shard(),
            entry: item.entry(),
        };
        self.stages.get(&stage).into_iter().flat_map(move |pages| pages.iter(unpack))
    }

    /// What a stage would make a key's entry, if it has the key.
    pub fn staged_entry(&self, stage: StageId, key: &[u8]) -> Option<Option<Entry>> {
        self.stages.get(&stage)?.get(key, |item| item.entry())
    }

    /// Applies a change to the shards that `applies` picks.
    pub fn apply(&mut self, change: Change<'_>, applies: impl Fn(u8) -> bool) {
        let Self { live, stages, totals, mirror, .. } = self;
        match change {
            Change::Put(item) if applies(item.shard()) => put(live, totals, mirror, item),
            Change::Stage(stage, item) if applies(item.shard()) => {
                totals.staged(item.key(), item.shard(), 1);
                let replaced = |old: Item<'_>| totals.staged(old.key(), old.shard(), -1);
                // The live pages would otherwise keep what they had before a bulk load.
                live.trim();
                let pages = stages.entry(stage).or_insert_with(|| Pages::new(mirror.pager()));
                pages.set(item.key(), Some(item), replaced);
                mirror.set(Some(stage), item);
            }
            Change::Publish(stage) => {
                // What is lost of the stage may have replaced any key of such a shard.
                if let lost_shards @ 1.. = self.lost_shards {
                    self.remove(Scope::All, |item| lost_shards >> item.shard() & 1 == 1);
                }
                self.end_stage(stage, true, applies);
            }
            Change::Clear => {
                self.remove(Scope::Span(&Span::first_records()), |item| applies(item.shard()))
            }
            Change::Empty(keyspaces) => {
                for span in keyspaces.iter().map(|keyspace| Span::top(keyspace, ALL)) {
                    self.remove(Scope::Span(&span), |item| applies(item.shard()));
                }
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
                let marked = live.iter(|item| {
                    (item.is_marked() && applies(item.shard())).then(|| item.bytes().to_vec())
                });
                for mut packed in marked.flatten().collect::<Vec<_>>() {
                    put(live, totals, mirror, Item::with_mark(&mut packed, false));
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
        let lost = self.live.iter(|item| {
            let entry = item.entry().filter(|it| it.extent.len > 0 && is_lost(item, it.extent))?;
            Some((Key::new(item.key()), item.shard(), entry.lost()))
        });
        for (key, shard, entry) in lost.flatten().collect::<Vec<_>>() {
            let mut packed = Vec::new();
            put(
                &mut self.live,
                &mut self.totals,
                &self.mirror,
                Item::pack(&mut packed, &key, shard, Some(entry)),
            );
        }
    }

    /// Removes the live keys that `is_removed` picks.
    pub fn remove(&mut self, scope: Scope<'_>, mut is_removed: impl FnMut(Item<'_>) -> bool) {
        self.live.remove_where(scope, |item| {
            let is_removed = is_removed(item);
            if is_removed {
                self.totals.item(item, -1);
                self.mirror.remove(None, item);
            }
            is_removed
        });
    }

    /// Publishes or drops a stage, in the shards that `applies` picks.
    pub fn end_stage(&mut self, stage: StageId, publish: bool, applies: impl Fn(u8) -> bool) {
        let Some(pages) = self.stages.get_mut(&stage) else { return };
        pages.remove_where(Scope::All, |item| {
            if applies(item.shard()) {
                self.totals.staged(item.key(), item.shard(), -1);
                self.mirror.remove(Some(stage), item);
                if publish {
                    put(&mut self.live, &mut self.totals, &self.mirror, item);
                }
            }
            applies(item.shard())
        });
        if pages.len() == 0 {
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

fn unpack(item: Item<'_>) -> Option<(Key, Entry)> {
    Some((Key::new(item.key()), item.entry()?))
}

fn put(live: &mut Pages, totals: &mut Totals, mirror: &Mirror, item: Item<'_>) {
    let new = item.entry().map(|_| item);
    live.set(item.key(), new, |old| totals.item(old, -1));
    totals.item(item, new.is_some().into());
    if new.is_some() { mirror.set(None, item) } else { mirror.remove(None, item) }
}
