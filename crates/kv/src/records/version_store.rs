//! The versions of keys beside the directory's, for as long as interactive transactions are open.

use std::collections::BTreeMap;

use super::effects::Write;
use super::key::{Key, Span};
use crate::Map;

/// A place in the serial order. No two transactions have the same.
pub type Stamp = u64;

/// The memory that a version takes beyond its key and value, roughly.
const VERSION_BYTES: usize = 200;

pub fn footprint(key: &[u8], write: Option<&Write>) -> usize {
    VERSION_BYTES + key.len() + write.and_then(Write::meta).map_or(0, |meta| meta.len)
}

/// A write that is not committed.
struct Pending {
    at: Stamp,
    write: Write,
    /// Whether its transaction has asked to commit, which lets others read it.
    is_shown: bool,
}

/// The versions of one key, both lists by ascending stamp.
#[derive(Default)]
pub struct Chain {
    /// Each commit, with what the key held until then. `None` if that is gone.
    past: Vec<(Stamp, Option<Write>)>,
    pending: Vec<Pending>,
}

impl Chain {
    /// The last commit before `stamp`, or zero.
    pub fn committed_before(&self, stamp: Stamp) -> Stamp {
        let count = self.past.partition_point(|&(at, _)| at < stamp);
        self.past[..count].last().map_or(0, |&(at, _)| at)
    }

    /// The stamps of the uncommitted writes.
    pub fn writers(&self) -> impl Iterator<Item = Stamp> {
        self.pending.iter().map(|it| it.at)
    }

    /// Those of them that others may read, or those that they may not.
    pub fn writers_shown(&self, is_shown: bool) -> impl DoubleEndedIterator<Item = Stamp> {
        self.pending.iter().filter(move |it| it.is_shown == is_shown).map(|it| it.at)
    }

    /// The uncommitted write that the transaction at `stamp` sees, which may be its own.
    pub fn visible(&self, stamp: Stamp) -> Option<(Stamp, &Write)> {
        let last =
            self.pending.iter().rfind(|it| it.at == stamp || it.at < stamp && it.is_shown)?;
        (last.at > self.committed_before(stamp)).then_some((last.at, &last.write))
    }

    /// The uncommitted write of the transaction at `stamp`.
    pub fn own(&self, stamp: Stamp) -> Option<&Write> {
        self.visible(stamp).filter(|&(at, _)| at == stamp).map(|(_, write)| write)
    }

    fn take(&mut self, stamp: Stamp) -> Option<Write> {
        let index = self.pending.binary_search_by_key(&stamp, |it| it.at).ok()?;
        Some(self.pending.remove(index).write)
    }

    fn is_empty(&self) -> bool {
        self.past.is_empty() && self.pending.is_empty()
    }
}

#[derive(Default)]
pub struct VersionStore {
    chains: BTreeMap<Key, Chain>,
    /// When each collection was dropped. Its elements have no past.
    dropped: Map<u64, Stamp>,
    /// The memory that the past takes.
    pub past_bytes: usize,
}

impl VersionStore {
    pub fn chain(&self, key: &[u8]) -> Option<&Chain> {
        self.chains.get(key)
    }

    pub fn chains(&self, span: &Span) -> impl DoubleEndedIterator<Item = (&Key, &Chain)> {
        self.chains.range::<[u8], _>(span.bounds())
    }

    /// Adds an uncommitted write that only its own transaction sees, and returns the one that it replaces.
    pub fn propose(&mut self, key: &Key, stamp: Stamp, write: Write) -> Option<Write> {
        let chain = self.chains.entry(key.clone()).or_default();
        let replaced = chain.take(stamp);
        let index = chain.pending.partition_point(|it| it.at < stamp);
        chain.pending.insert(index, Pending { at: stamp, write, is_shown: false });
        replaced
    }

    /// Lets later transactions read an uncommitted write.
    pub fn show(&mut self, key: &Key, stamp: Stamp) {
        let pending = self.chains.get_mut(key).into_iter().flat_map(|chain| &mut chain.pending);
        pending.filter(|it| it.at == stamp).for_each(|it| it.is_shown = true);
    }

    /// Takes an uncommitted write away, and returns it.
    pub fn withdraw(&mut self, key: &Key, stamp: Stamp) -> Option<Write> {
        let chain = self.chains.get_mut(key)?;
        let write = chain.take(stamp);
        if chain.is_empty() {
            self.chains.remove(key);
        }
        write
    }

    /// Notes a commit that replaced `old`. `reader` is the newest open transaction before it.
    pub fn supersede(
        &mut self,
        key: &Key,
        stamp: Stamp,
        old: Option<Write>,
        reader: Stamp,
    ) -> &Chain {
        let chain = self.chains.entry(key.clone()).or_default();
        chain.take(stamp);
        match chain.past.last_mut() {
            // Nobody is between the two commits, so they count as one.
            Some((at, _)) if *at > reader => *at = stamp,
            _ => {
                self.past_bytes += footprint(key, old.as_ref());
                chain.past.push((stamp, old));
            }
        }
        chain
    }

    pub fn drop_collection(&mut self, id: u64, stamp: Stamp) {
        self.past_bytes += VERSION_BYTES;
        self.dropped.insert(id, stamp);
    }

    /// Forgets what no transaction from `oldest` on can see.
    pub fn prune(&mut self, oldest: Stamp) {
        self.dropped.retain(|_, at| *at > oldest);
        self.past_bytes = self.dropped.len() * VERSION_BYTES;
        self.chains.retain(|key, chain| {
            chain.past.retain(|&(at, _)| at > oldest);
            let sizes = chain.past.iter().map(|(_, old)| footprint(key, old.as_ref()));
            self.past_bytes += sizes.sum::<usize>();
            !chain.is_empty()
        });
    }

    pub fn view(&self, stamp: Stamp) -> View<'_> {
        View { versions: self, stamp }
    }
}

/// Where a key's version is.
#[derive(Clone, Copy)]
pub enum Seen<'a> {
    /// In the directory.
    Stored,
    Version(&'a Write),
    /// It was overwritten, and its value was not in memory to keep.
    Gone,
}

/// The versions that one transaction sees.
#[derive(Clone, Copy)]
pub struct View<'a> {
    versions: &'a VersionStore,
    stamp: Stamp,
}

impl<'a> View<'a> {
    pub fn get(self, key: &[u8]) -> Seen<'a> {
        let Some(chain) = self.versions.chain(key) else { return Seen::Stored };
        if let Some((_, write)) = chain.visible(self.stamp) {
            return Seen::Version(write);
        }
        let next = chain.past.get(chain.past.partition_point(|&(at, _)| at < self.stamp));
        next.map_or(Seen::Stored, |(_, old)| old.as_ref().map_or(Seen::Gone, Seen::Version))
    }

    /// The keys in a span that have versions.
    pub fn keys(self, span: &Span) -> impl DoubleEndedIterator<Item = &'a Key> {
        self.versions.chains(span).map(|(key, _)| key)
    }

    /// Whether a collection's elements are gone.
    pub fn has_lost(self, id: u64) -> bool {
        self.versions.dropped.contains_key(&id)
    }
}
