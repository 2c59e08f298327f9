//! Sorted sets. The directory holds each member twice, by name and by score, and no block does.

use std::ops::Bound::{self, Excluded, Unbounded};

use bytes::Bytes;

use super::check_member;
use super::sample::{Draw, sample};
use super::score::{NameRange, Score, by_member, by_score, decode, name_lens};
use crate::records::Elements;
use crate::{Kind, Order, Result, Txn};

/// A member with its score.
pub type Scored = (Bytes, Score);

/// Some of a sorted set's members: those between a least and a greatest, and an order for them.
#[derive(Clone, Copy)]
pub enum Between<'a> {
    /// By score, and by name where scores are equal.
    Scores(Bound<Score>, Bound<Score>),
    /// By name, whatever their scores.
    Names(Bound<&'a [u8]>, Bound<&'a [u8]>),
}

impl Between<'_> {
    /// Every member, by score.
    pub const ALL: Self = Self::Scores(Unbounded, Unbounded);

    fn names(self) -> NameRange {
        match self {
            Self::Scores(min, max) => NameRange::scores(min, max),
            Self::Names(min, max) => NameRange::members(min, max),
        }
    }
}

/// The sorted set at one key, which need not exist. It exists while it has a member.
///
/// Reading costs only the key's access. For a member of up to 47 bytes, giving it a score costs
/// three more and removing it two, whether or not that changes anything.
pub struct SortedSet<'t, 'a>(Elements<'t, 'a>);

impl<'a> Txn<'a> {
    /// Opens the sorted set at `key`. Fails with [`WrongType`](crate::Error::WrongType) for another
    /// kind.
    pub fn sorted_set(&mut self, key: &[u8]) -> Result<SortedSet<'_, 'a>> {
        self.elements(key, Kind::SortedSet).map(SortedSet)
    }

    /// Makes a sorted set, in place of whatever the key holds. With no members it deletes the key.
    ///
    /// The accesses for the members are rounded up to a power of two.
    #[doc(hidden)]
    pub fn store_sorted_set(&mut self, key: &[u8], members: &[Scored]) -> Result<()> {
        members.iter().try_for_each(|(member, _)| check_member(member))?;
        self.delete(key)?;
        let mut set = self.sorted_set(key)?;
        set.charge_found(members);
        members.iter().try_for_each(|(member, score)| set.put(member, *score))
    }
}

impl SortedSet<'_, '_> {
    /// The number of members between two bounds.
    pub fn count(&mut self, between: Between<'_>) -> usize {
        self.0.count(between.names().bounds())
    }

    /// A member's score.
    pub fn score(&mut self, member: &[u8]) -> Result<Option<Score>> {
        check_member(member)?;
        Ok(self.peek(member))
    }

    /// How many members come before this one, by score.
    pub fn rank(&mut self, member: &[u8], order: Order) -> Result<Option<usize>> {
        let before = self.score(member)?.map(|score| NameRange::before(score, member, order));
        Ok(before.map(|before| self.0.count(before.bounds())))
    }

    /// Up to `limit` members between two bounds, after the first `skip`.
    pub fn range(
        &mut self,
        between: Between<'_>,
        order: Order,
        skip: usize,
        limit: usize,
    ) -> Vec<Scored> {
        let mut found = Vec::new();
        if limit > 0 {
            self.visit(between, order, skip, |member, score| {
                found.push((Bytes::copy_from_slice(member), score));
                found.len() < limit
            });
        }
        found
    }

    /// The members with ranks from `first` to `last`. A negative rank counts from the end.
    pub fn range_by_rank(&mut self, first: i64, last: i64, order: Order) -> Vec<Scored> {
        // Ranks that count from one end need no count of the members, and so conflict less.
        if first < 0 && last < 0 {
            let other =
                if order == Order::Ascending { Order::Descending } else { Order::Ascending };
            let mut found = self.range_by_rank(!last, !first, other);
            found.reverse();
            return found;
        }
        let len = if first < 0 || last < -1 { self.count(Between::ALL) as i64 } else { i64::MAX };
        let [first, last] = [first, last].map(|rank| if rank < 0 { rank + len } else { rank });
        let first = first.max(0);
        let limit = if last < first { 0 } else { (last - first) as usize + 1 };
        self.range(Between::ALL, order, first as usize, limit)
    }

    /// Visits the members after `after`, or all of them, by name, until `visit` returns false.
    pub fn scan(&mut self, after: Option<&[u8]>, visit: impl FnMut(&[u8], Score) -> bool) {
        let rest = Between::Names(after.map_or(Unbounded, Excluded), Unbounded);
        self.visit(rest, Order::Ascending, 0, visit);
    }

    /// Members picked at random. The same seed picks the same ones from the same set.
    #[doc(hidden)]
    pub fn random(&mut self, draw: Draw, seed: u64) -> Vec<Scored> {
        let names = NameRange::members(Unbounded, Unbounded);
        let picked = sample(&mut self.0, names.bounds(), draw, seed);
        let scored = picked.into_iter().map(|(name, meta)| {
            let (member, score) = decode(&name, meta.word);
            (name.slice_ref(member), score)
        });
        scored.collect()
    }

    /// Gives a member a score, and returns the one that it had.
    pub fn insert(&mut self, member: &[u8], score: Score) -> Result<Option<Score>> {
        self.update(member, |_| Some(score))
    }

    /// Gives a member the score, if any, that `decide` picks from the one it has. Returns the latter.
    pub fn update(
        &mut self,
        member: &[u8],
        decide: impl FnOnce(Option<Score>) -> Option<Score>,
    ) -> Result<Option<Score>> {
        let old = self.score(member)?;
        let [named, ordered] = name_lens(member.len()).map(Elements::write_cost);
        self.0.charge_writes(named + 2 * ordered);
        if let Some(score) = decide(old).filter(|&score| Some(score) != old) {
            self.put(member, score)?;
        }
        Ok(old)
    }

    /// Removes members, and returns how many there were.
    pub fn remove(&mut self, members: &[impl AsRef<[u8]>]) -> Result<usize> {
        let members = members.iter().map(AsRef::as_ref);
        members.clone().try_for_each(check_member)?;
        self.0.charge_writes(members.clone().map(write_cost).sum());
        Ok(self.take(members))
    }

    /// Removes members that a range returned.
    ///
    /// The accesses for them are rounded up to a power of two, and none costs as much as one.
    #[doc(hidden)]
    pub fn remove_found(&mut self, found: &[Scored]) {
        self.charge_found(found);
        self.take(found.iter().map(|(member, _)| &member[..]));
    }

    /// Removes and returns the first `count` members by score, at the cost of [`Self::remove_found`].
    pub fn pop(&mut self, order: Order, count: usize) -> Vec<Scored> {
        let found = self.range(Between::ALL, order, 0, count);
        self.remove_found(&found);
        found
    }

    fn visit(
        &mut self,
        between: Between<'_>,
        order: Order,
        skip: usize,
        mut visit: impl FnMut(&[u8], Score) -> bool,
    ) {
        self.0.visit(between.names().bounds(), order, skip, |name, meta| {
            let (member, score) = decode(name, meta.word);
            visit(member, score)
        });
    }

    fn charge_found(&mut self, found: &[Scored]) {
        let need: usize = found.iter().map(|(member, _)| write_cost(member)).sum();
        self.0.charge_writes(need.max(write_cost(&[])).next_power_of_two());
    }

    fn peek(&mut self, member: &[u8]) -> Option<Score> {
        self.0.peek(&by_member(member)).map(|meta| Score::from_word(meta.word))
    }

    fn put(&mut self, member: &[u8], score: Score) -> Result<()> {
        if let Some(old) = self.peek(member) {
            self.0.remove(&by_score(old, member));
        }
        self.0.put_number(&by_member(member), score.word());
        self.0.put(&by_score(score, member), Bytes::new())
    }

    fn take<'m>(&mut self, members: impl Iterator<Item = &'m [u8]>) -> usize {
        let mut removed = 0;
        for member in members {
            if let Some(score) = self.peek(member) {
                self.0.remove(&by_member(member));
                self.0.remove(&by_score(score, member));
                removed += 1;
            }
        }
        // A change of score leaves a member, so only this can empty the set.
        if removed > 0 {
            self.0.close_if_empty();
        }
        removed
    }
}

/// The accesses that putting or removing both of a member's elements needs.
fn write_cost(member: &[u8]) -> usize {
    name_lens(member.len()).map(Elements::write_cost).iter().sum()
}
