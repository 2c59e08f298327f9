//! Sorted sets. The directory holds each member's name twice, by name and by score.

use std::ops::Bound::{self, Unbounded};

use bytes::Bytes;

use super::member;
use super::sample::{Draw, sample};
use super::score::{MEMBERS, NameRange, Score, by_member, by_score, decode, name_lens};
use super::ties::Ordered;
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
}

/// The sorted set at one key, which need not exist. It exists while it has a member.
///
/// Reading costs only the key's access. For a member of up to 47 bytes, giving it a score costs
/// three more and removing it two, whether or not that changes anything. A member of over 4,000 bytes
/// is kept in blocks, and is read or written as a value of its length is.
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
        members.iter().try_for_each(|(member, _)| member::check(member))?;
        self.delete(key)?;
        let mut set = self.sorted_set(key)?;
        set.charge_found(members);
        members.iter().try_for_each(|(member, score)| set.put(member, *score))
    }
}

impl SortedSet<'_, '_> {
    /// The number of members between two bounds.
    pub fn count(&mut self, between: Between<'_>) -> usize {
        Ordered::new(&mut self.0, between).count(between)
    }

    /// A member's score.
    pub fn score(&mut self, member: &[u8]) -> Result<Option<Score>> {
        member::check(member)?;
        Ok(self.peek(&member::name(member)))
    }

    /// How many members come before this one, by score.
    pub fn rank(&mut self, member: &[u8], order: Order) -> Result<Option<usize>> {
        let score = self.score(member)?;
        Ok(score.map(|score| Ordered::new(&mut self.0, Between::ALL).rank(member, score, order)))
    }

    /// Up to `limit` members between two bounds, after the first `skip`.
    pub fn range(
        &mut self,
        between: Between<'_>,
        order: Order,
        skip: usize,
        limit: usize,
    ) -> Vec<Scored> {
        Ordered::new(&mut self.0, between).range(between, order, skip, limit)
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
    pub fn scan(&mut self, after: Option<&[u8]>, mut visit: impl FnMut(&[u8], Score) -> bool) {
        MEMBERS.scan(&mut self.0, after, |member, word| visit(member, Score::from_word(word)));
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
        let mut found: Vec<_> = scored.collect();
        Ordered::new(&mut self.0, Between::ALL).read(&mut found);
        found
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
        let [named, ordered] = name_lens(member::name_len(member)).map(Elements::write_cost);
        self.0.charge_writes(named + 2 * ordered);
        if let Some(score) = decide(old).filter(|&score| Some(score) != old) {
            self.put(member, score)?;
        }
        Ok(old)
    }

    /// Removes members, and returns how many there were.
    pub fn remove(&mut self, members: &[impl AsRef<[u8]>]) -> Result<usize> {
        let members = members.iter().map(AsRef::as_ref);
        members.clone().try_for_each(member::check)?;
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

    fn charge_found(&mut self, found: &[Scored]) {
        let need: usize = found.iter().map(|(member, _)| write_cost(member)).sum();
        self.0.charge_writes(need.max(write_cost(&[])).next_power_of_two());
    }

    fn peek(&mut self, name: &[u8]) -> Option<Score> {
        self.0.peek(&by_member(name)).map(|meta| Score::from_word(meta.word))
    }

    fn put(&mut self, member: &[u8], score: Score) -> Result<()> {
        let name = member::name(member);
        if let Some(old) = self.peek(&name) {
            self.0.remove(&by_score(old, &name));
        }
        self.0.put_number(&by_member(&name), score.word());
        self.0.put(&by_score(score, &name), member::value(member, Bytes::new()))
    }

    fn take<'m>(&mut self, members: impl Iterator<Item = &'m [u8]>) -> usize {
        let mut removed = 0;
        for member in members {
            let name = member::name_in(&self.0, member);
            if let Some(score) = self.peek(&name) {
                self.0.remove(&by_member(&name));
                self.0.remove(&by_score(score, &name));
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
    name_lens(member::name_len(member)).map(Elements::write_cost).iter().sum()
}
