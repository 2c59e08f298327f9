//! A transaction's way through keys in order: the directory's, other versions and its own writes.

use std::ops::Bound::{Excluded, Included, Unbounded};

use bytes::Bytes;
use itertools::Itertools;

use super::entry::{Entry, Kind, Meta};
use super::key::{ALL, Key, Order, Span, name_of};
use super::txn::{Pass, Txn, check_key, gather};
use super::version_store::Seen;
use crate::{Error, Result};

/// A walk that passes this many deleted keys before its first live one leaves a gap for the next.
const GAP_KEYS: usize = 16;
/// How many gaps are kept.
const GAPS: usize = 8;

impl Txn<'_> {
    /// The number of keys in the database.
    pub fn key_count(&mut self) -> u64 {
        let keyspace = self.keyspace();
        let stored = self.records.directory.totals().keyspaces[keyspace.index()].keys as usize;
        self.count_from(stored, Span::top(keyspace, ALL)) as u64
    }

    /// A key picked at random. The same seed picks the same one from the same keys.
    #[doc(hidden)]
    pub fn random_key(&mut self, seed: u64) -> Option<Bytes> {
        let (rank, mut found) = (seed.checked_rem(self.key_count())?, None);
        for skip in [rank as usize, 0] {
            if found.is_none() {
                self.walk(Span::top(self.keyspace(), ALL), Order::Ascending, skip, |key, _| {
                    found = Some(Bytes::copy_from_slice(name_of(key)));
                    false
                });
            }
        }
        found
    }

    /// Visits the keys after `after`, or all of them, in order, until `visit` returns false.
    pub fn scan(
        &mut self,
        after: Option<&[u8]>,
        mut visit: impl FnMut(&[u8], Meta) -> bool,
    ) -> Result<()> {
        if matches!(self.pass, Pass::Probe | Pass::First) {
            self.effects.stalled = true;
            return Err(Error::Pending);
        }
        let span = Span::top(self.keyspace(), (after.map_or(Unbounded, Excluded), Unbounded));
        self.walk(span, Order::Ascending, 0, |key, meta| visit(name_of(key), meta));
        Ok(())
    }

    /// Up to `limit` strings with their keys, from `min` to `max` inclusive.
    ///
    /// It costs one access for each, rounded up to a power of two.
    pub fn range(
        &mut self,
        min: &[u8],
        max: &[u8],
        order: Order,
        limit: usize,
    ) -> Result<Vec<(Bytes, Bytes)>> {
        self.range_where(min, max, order, limit, |_| true)
    }

    /// The same among the keys that `wanted` picks.
    #[doc(hidden)]
    pub fn range_where(
        &mut self,
        min: &[u8],
        max: &[u8],
        order: Order,
        limit: usize,
        wanted: impl Fn(&[u8]) -> bool,
    ) -> Result<Vec<(Bytes, Bytes)>> {
        check_key(min).and(check_key(max))?;
        self.effects.reads = true;
        if matches!(self.pass, Pass::Probe) {
            return Err(Error::Pending);
        }
        let mut keys = Vec::new();
        if limit > 0 {
            let span = Span::top(self.keyspace(), (Included(min), Included(max)));
            self.walk(span, order, 0, |key, meta| {
                if meta.kind == Kind::String && wanted(name_of(key)) {
                    keys.push(Key::new(key));
                }
                keys.len() < limit
            });
        }
        self.effects.charges.unnamed_reads += keys.len().next_power_of_two();
        gather(keys.into_iter().map(|key| {
            let name = Bytes::copy_from_slice(name_of(&key));
            let index = self.touch(key);
            Ok((name, self.value(index)?.unwrap_or_default()))
        }))
    }

    /// Visits the live keys of a span after the first `skip`, until `visit` returns false.
    pub(super) fn walk(
        &mut self,
        mut span: Span,
        order: Order,
        skip: usize,
        mut visit: impl FnMut(&[u8], Meta) -> bool,
    ) {
        self.sort_touches();
        let mut rest = self.past_gap(&span, order);
        let (mut outdated, mut dead, mut first, mut last) = (false, 0, None, None);
        let leap = self.narrow(&mut rest, order, skip, &mut outdated);
        let stored = self.records.directory.range(&rest, order, leap);
        let stored = stored.take_while(|_| !self.effects.hides(&rest.start));
        let keys = stored.merge_join_by(self.overlay(&rest, order), |(a, _), b| match order {
            Order::Ascending => (**a).cmp(b),
            Order::Descending => (*b).cmp(a),
        });
        for found in keys {
            let (key, meta) = match found.left_and_right() {
                (stored, Some(key)) => (
                    Key::new(key),
                    self.overlaid(key, stored.map(|(_, entry)| entry), &mut outdated),
                ),
                (Some((key, entry)), None) => (key, Some(entry.meta())),
                (None, None) => continue,
            };
            let Some(meta) = meta.filter(|meta| meta.is_alive(self.now)) else {
                dead += usize::from(first.is_none());
                continue;
            };
            first.get_or_insert_with(|| key.clone());
            if !visit(&key, meta) {
                last = Some(key);
                break;
            }
        }
        if let Some(first) = first.filter(|_| skip == 0 && dead >= GAP_KEYS) {
            let gap = match order {
                Order::Ascending => Span { start: span.start.clone(), end: first },
                Order::Descending => Span { start: first.next(), end: span.end.clone() },
            };
            self.effects.gaps.truncate(GAPS - 1);
            self.effects.gaps.insert(0, gap);
        }
        match (last, order) {
            (Some(last), Order::Ascending) => span.end = last.next(),
            (Some(last), Order::Descending) => span.start = last,
            (None, _) => {}
        }
        self.effects.outdated |= outdated;
        self.effects.spans.push(span);
    }

    /// Takes keys off the front of `rest` until those that are left to skip are all the directory's,
    /// which can skip whole pages. Returns how many that is. None of them may have an expiry.
    fn narrow(&self, rest: &mut Span, order: Order, mut skip: usize, outdated: &mut bool) -> usize {
        if skip == 0 {
            return 0;
        }
        let directory = Some(&self.records.directory).filter(|_| !self.effects.hides(&rest.start));
        for key in self.overlay(&rest.clone(), order) {
            let (before, after) = rest.around(key, order);
            let stored = directory.map_or(0, |directory| directory.count(&before));
            if stored >= skip {
                break;
            }
            let entry = directory.and_then(|directory| directory.get(key));
            skip -= stored + usize::from(self.overlaid(key, entry, outdated).is_some());
            *rest = after;
        }
        skip
    }

    /// The keys in a span, of which the directory has `stored`.
    pub(super) fn count_from(&mut self, stored: usize, span: Span) -> usize {
        self.sort_touches();
        let is_hidden = self.effects.hides(&span.start);
        let (mut count, mut outdated) = (if is_hidden { 0 } else { stored }, false);
        for key in self.overlay(&span, Order::Ascending) {
            let entry = self.records.directory.get(key).filter(|_| !is_hidden);
            count += usize::from(self.overlaid(key, entry, &mut outdated).is_some());
            count -= usize::from(entry.is_some());
        }
        self.effects.outdated |= outdated;
        self.effects.spans.push(span);
        count
    }

    fn sort_touches(&mut self) {
        let new = self.effects.touches[self.effects.sorted.len()..].keys();
        self.effects.sorted.extend(new.cloned());
    }

    /// The keys in a span for which the directory may not have the last word.
    fn overlay<'a>(&'a self, span: &'a Span, order: Order) -> impl Iterator<Item = &'a [u8]> {
        let touched = order.apply(self.effects.sorted.range::<[u8], _>(span.bounds()));
        let versioned = self.view.into_iter().flat_map(move |view| order.apply(view.keys(span)));
        let keys = touched.merge_by(versioned, move |a, b| (a < b) == (order == Order::Ascending));
        keys.dedup().inspect(|_| self.effects.revisits.update(|count| count + 1)).map(|key| &**key)
    }

    /// What one of those keys holds.
    fn overlaid(&self, key: &[u8], stored: Option<Entry>, outdated: &mut bool) -> Option<Meta> {
        if let Some(write) = self.effects.touches.get(key).and_then(|touch| touch.write.as_ref()) {
            return write.meta();
        }
        match self.view.map_or(Seen::Stored, |view| view.get(key)) {
            Seen::Version(write) => return write.meta(),
            Seen::Gone => *outdated = true,
            Seen::Stored => {}
        }
        stored.map(|entry| entry.meta())
    }

    /// A span without the gap that it begins with, so that taking n keys from one end is not n².
    fn past_gap(&self, span: &Span, order: Order) -> Span {
        let mut rest = span.clone();
        for gap in &self.effects.gaps {
            match order {
                Order::Ascending if gap.contains(&rest.start) => {
                    rest.start = (&gap.end).min(&rest.end).clone();
                }
                Order::Descending if gap.start < rest.end && rest.end <= gap.end => {
                    rest.end = (&gap.start).max(&rest.start).clone();
                }
                _ => {}
            }
        }
        rest
    }

    /// Forgets the gaps that a touch's key is about to be written into.
    pub(super) fn close_gap(&mut self, index: usize) {
        let (key, _) = self.effects.touches.get_index(index).expect("a touch stays");
        self.effects.gaps.retain(|gap| !gap.contains(key));
    }
}
