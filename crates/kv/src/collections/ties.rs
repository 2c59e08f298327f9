//! The exact order of a sorted set that has long members.
//!
//! Members are *tied* if one of them is long and they share their first [`PREFIX_BYTES`], and in an order
//! of scores their score too. Their names are together but not in their order, so they are read and sorted.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use bytes::Bytes;

use super::member::{self, MARK, NAME_BYTES, PREFIX_BYTES, SHORT_BYTES};
use super::score::{NameRange, Score, by_member, by_score, decode};
use super::sorted_set::{Between, Scored};
use crate::Order;
use crate::records::Elements;

/// The members between two bounds: a range of names, less so many at its low and its high end.
struct Window {
    names: NameRange,
    outside: [usize; 2],
}

/// One of a sorted set's two orders.
pub struct Ordered<'e, 't, 'a> {
    elements: &'e mut Elements<'t, 'a>,
    is_by_score: bool,
}

impl<'e, 't, 'a> Ordered<'e, 't, 'a> {
    pub fn new(elements: &'e mut Elements<'t, 'a>, between: Between<'_>) -> Self {
        Self { elements, is_by_score: matches!(between, Between::Scores(..)) }
    }

    pub fn count(&mut self, between: Between<'_>) -> usize {
        let Window { names, outside: [low, high] } = self.window(between);
        self.elements.count(names.bounds()).saturating_sub(low + high)
    }

    /// How many members come before one that is in the set.
    pub fn rank(&mut self, member: &[u8], score: Score, order: Order) -> usize {
        let name = member::name(member);
        let own = by_score(score, &name);
        let [before, _] = NameRange::all_scores().around(&own, order);
        let count = self.elements.count(before.bounds());
        let Some(tie) = self.tie(&name, score) else { return count };
        let counted = self.elements.count(tie.around(&own, order)[0].bounds());
        let is_before =
            |other: &[u8]| other != member && (other < member) == (order == Order::Ascending);
        count - counted + self.members(&tie).iter().filter(|(other, _)| is_before(other)).count()
    }

    /// Up to `limit` members, after the first `skip`.
    pub fn range(
        &mut self,
        between: Between<'_>,
        order: Order,
        skip: usize,
        mut limit: usize,
    ) -> Vec<Scored> {
        let Window { names, outside: [low, high] } = self.window(between);
        let (lead, trail) = if order == Order::Ascending { (low, high) } else { (high, low) };
        let skip = skip.saturating_add(lead);
        if trail > 0 {
            let count = self.elements.count(names.bounds());
            limit = limit.min(count.saturating_sub(skip.saturating_add(trail)));
        }
        let found = self.names(&names, order, skip, limit);
        let (len, before, after) =
            (found.len(), self.tied(found.first(), order, 0), self.tied(found.last(), order, 1));
        let lead = before.len();
        let mut all = if lead + after.len() == 0 { found } else { [before, found, after].concat() };
        if self.read(&mut all) {
            let key =
                |(member, score): &Scored| (self.is_by_score.then_some(*score), member.clone());
            all.sort_by_key(key);
            all = order.apply(all.into_iter()).collect();
        }
        all.drain(..lead);
        all.truncate(len);
        all
    }

    /// Puts each long member in place of its name, and returns whether there is any.
    pub fn read(&mut self, found: &mut [Scored]) -> bool {
        let mut has_long = false;
        for (name, score) in found.iter_mut().filter(|(name, _)| member::long_len(name).is_some()) {
            *name = member::read(self.elements, name.clone(), |name| by_score(*score, name));
            has_long = true;
        }
        has_long
    }

    /// A bound that falls among tied members moves to the edge of them.
    fn window(&mut self, between: Between<'_>) -> Window {
        let (min, max) = match between {
            Between::Scores(min, max) => {
                return Window { names: NameRange::scores(min, max), outside: [0, 0] };
            }
            Between::Names(min, max) => (min, max),
        };
        let mut window = Window { names: NameRange::members(min, max), outside: [0, 0] };
        for (end, bound) in [min, max].into_iter().enumerate() {
            let (Included(name) | Excluded(name)) = bound else { continue };
            let Some(tie) = self.tie(name, Score::default()) else { continue };
            let inside = if end == 0 { (bound, Unbounded) } else { (Unbounded, bound) };
            let is_outside =
                |(member, _): &&Scored| !RangeBounds::<[u8]>::contains(&inside, &member[..]);
            window.outside[end] = self.members(&tie).iter().filter(is_outside).count();
            if end == 0 { window.names.0 = tie.0 } else { window.names.1 = tie.1 }
        }
        window
    }

    fn element(&self, name: &[u8], score: Score) -> Vec<u8> {
        if self.is_by_score { by_score(score, name) } else { by_member(name) }
    }

    /// The elements of all that are tied with a member or its name, if any are.
    fn tie(&mut self, name: &[u8], score: Score) -> Option<NameRange> {
        let prefix = name.get(..PREFIX_BYTES).filter(|_| name.len() > PREFIX_BYTES)?;
        let start = self.element(prefix, score);
        let up_to = |start: &[u8], more| Included([start, &vec![u8::MAX; more]].concat());
        let marked = [&start[..], &MARK].concat();
        let long = NameRange(Included(marked.clone()), up_to(&marked, NAME_BYTES));
        self.names(&long, Order::Ascending, 0, 1).pop()?;
        Some(NameRange(Excluded(start.clone()), up_to(&start, SHORT_BYTES - PREFIX_BYTES)))
    }

    /// The names that are tied with one at the edge of a result, on side 0 before it or 1 after it.
    fn tied(&mut self, edge: Option<&Scored>, order: Order, side: usize) -> Vec<Scored> {
        let Some((name, score)) = edge else { return Vec::new() };
        let Some(tie) = self.tie(name, *score) else { return Vec::new() };
        let sides = tie.around(&self.element(name, *score), order);
        self.names(&sides[side], order, 0, usize::MAX)
    }

    fn members(&mut self, names: &NameRange) -> Vec<Scored> {
        let mut found = self.names(names, Order::Ascending, 0, usize::MAX);
        self.read(&mut found);
        found
    }

    fn names(&mut self, names: &NameRange, order: Order, skip: usize, limit: usize) -> Vec<Scored> {
        let mut found = Vec::new();
        if limit > 0 {
            self.elements.visit(names.bounds(), order, skip, |name, meta| {
                let (name, score) = decode(name, meta.word);
                found.push((Bytes::copy_from_slice(name), score));
                found.len() < limit
            });
        }
        found
    }
}
