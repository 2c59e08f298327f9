//! Unions, intersections and differences of sets and sorted sets. They go by the members' names, so
//! they cost only their keys, and the long members of the result.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;
use itertools::Itertools;

use super::member::{self, Index};
use super::score::{MEMBERS, Score, by_member};
use super::sorted_set::{Between, Scored};
use crate::records::Elements;
use crate::{Kind, Result, Txn};

/// A source is looked into member by member if it has this many times more than are looked for.
const PROBE_RATIO: usize = 16;
/// How many members of the leading source are taken at a time, so that a limit ends the work.
const BATCH: usize = 1024;

/// Which members of several sets are wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combination {
    /// Those in any.
    Union,
    /// Those in all.
    Intersection,
    /// Those in the first and no other.
    Difference,
}

/// What becomes of the scores that a member has in several sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregate {
    /// Their sum. Opposite infinities give zero.
    Sum,
    /// The least.
    Min,
    /// The greatest.
    Max,
}

impl Aggregate {
    /// `next` is NaN where a weight of zero met an infinite score.
    fn apply(self, score: Score, next: f64) -> Score {
        match self {
            Self::Sum => or_zero(score.get() + next),
            Self::Min if next < score.get() => or_zero(next),
            Self::Max if next > score.get() => or_zero(next),
            Self::Min | Self::Max => score,
        }
    }
}

fn or_zero(number: f64) -> Score {
    Score::new(number).unwrap_or_default()
}

/// One operand, which is a sorted set or else a set whose scores are all one.
struct Source<'k> {
    key: &'k [u8],
    is_sorted: bool,
    weight: f64,
    len: usize,
}

impl Source<'_> {
    fn open<'t, 'a>(&self, txn: &'t mut Txn<'a>) -> Result<(Elements<'t, 'a>, Index<'static>)> {
        let (kind, index) =
            if self.is_sorted { (Kind::SortedSet, MEMBERS) } else { (Kind::Set, Index::PLAIN) };
        Ok((txn.elements(self.key, kind)?, index))
    }

    fn weighted(&self, word: u64) -> f64 {
        self.weight * if self.is_sorted { Score::from_word(word).get() } else { 1.0 }
    }

    /// Visits the names after `after`, with their weighted scores.
    fn scan(
        &self,
        txn: &mut Txn<'_>,
        after: Option<&[u8]>,
        mut visit: impl FnMut(&[u8], f64) -> bool,
    ) -> Result<()> {
        let (mut elements, index) = self.open(txn)?;
        index.scan_names(&mut elements, after, |name, word| visit(name, self.weighted(word)));
        Ok(())
    }

    fn take(&self, txn: &mut Txn<'_>, after: Option<&[u8]>, count: usize) -> Result<Vec<Scored>> {
        let mut found = Vec::new();
        self.scan(txn, after, |member, score| {
            found.push((Bytes::copy_from_slice(member), or_zero(score)));
            found.len() < count
        })?;
        Ok(found)
    }

    /// The number of the element that has this name.
    fn word(&self, txn: &mut Txn<'_>, name: &[u8]) -> Result<Option<u64>> {
        let name = if self.is_sorted { by_member(name) } else { name.to_vec() };
        Ok(self.open(txn)?.0.peek(&name).map(|meta| meta.word))
    }

    fn probe(&self, txn: &mut Txn<'_>, name: &[u8]) -> Result<Option<f64>> {
        Ok(self.word(txn, name)?.map(|word| self.weighted(word)))
    }

    /// The weighted scores here of `wanted`, which are in order and come after `after`.
    fn merge(
        &self,
        txn: &mut Txn<'_>,
        after: Option<&[u8]>,
        wanted: &[Scored],
    ) -> Result<Vec<Option<f64>>> {
        let (mut scores, mut next) = (vec![None; wanted.len()], 0);
        self.scan(txn, after, |member, score| {
            next += wanted[next..].iter().take_while(|(name, _)| **name < *member).count();
            if wanted.get(next).is_some_and(|(name, _)| **name == *member) {
                scores[next] = Some(score);
            }
            next < wanted.len()
        })?;
        Ok(scores)
    }
}

impl Txn<'_> {
    /// Combines sets, and returns up to `limit` members of the result, by name.
    #[doc(hidden)]
    pub fn combine_members(
        &mut self,
        combination: Combination,
        keys: &[impl AsRef<[u8]>],
        limit: usize,
    ) -> Result<Vec<Bytes>> {
        keys.iter().try_for_each(|key| self.members(key.as_ref()).map(drop))?;
        let sources: Vec<_> = keys.iter().map(|key| (key.as_ref(), 1.0)).collect();
        let found = self.combine_scored(combination, &sources, Aggregate::Max, limit)?;
        Ok(found.into_iter().map(|(member, _)| member).collect())
    }

    /// The same for sorted sets, each with a weight that multiplies its scores.
    ///
    /// A plain set counts as one whose scores are all one. A score that is not a number becomes zero.
    #[doc(hidden)]
    pub fn combine_scored(
        &mut self,
        combination: Combination,
        weighted_keys: &[(&[u8], f64)],
        aggregate: Aggregate,
        limit: usize,
    ) -> Result<Vec<Scored>> {
        let sources = weighted_keys.iter().map(|&(key, weight)| self.source(key, weight));
        let mut sources: Vec<Source<'_>> = sources.try_collect()?;
        let mut named = HashSet::new();
        for repeated in sources.iter().filter(|source| !named.insert(source.key)) {
            self.revisit(repeated.len);
        }
        // The smallest leads an intersection. This is also the order in which Redis adds scores.
        if combination != Combination::Difference {
            sources.sort_by_key(|source| source.len);
        }
        let mut found = match (combination, sources.split_first()) {
            (Combination::Union, _) | (_, None) => self.union_of(&sources, aggregate)?,
            (_, Some((first, others))) => {
                self.filter_members(first, others, limit, |score, other| match combination {
                    Combination::Difference => other.is_none().then_some(score),
                    _ => other.map(|other| aggregate.apply(score, other)),
                })?
            }
        };
        found.truncate(limit);
        for (name, _) in found.iter_mut().filter(|(name, _)| member::long_len(name).is_some()) {
            *name = self.read_member(&sources, name.clone())?;
        }
        found.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(found)
    }

    /// A long member, from the first source that has its name.
    fn read_member(&mut self, sources: &[Source<'_>], name: Bytes) -> Result<Bytes> {
        for source in sources {
            if let Some(word) = source.word(self, &name)? {
                let (mut elements, index) = source.open(self)?;
                return Ok(member::read(&mut elements, name, |name| (index.holder)(name, word)));
            }
        }
        Ok(name)
    }

    fn source<'k>(&mut self, key: &'k [u8], weight: f64) -> Result<Source<'k>> {
        let is_sorted = self.meta(key)?.is_some_and(|meta| meta.kind == Kind::SortedSet);
        let len = match is_sorted {
            true => self.sorted_set(key)?.count(Between::ALL),
            false => self.members(key)?.len(),
        };
        Ok(Source { key, is_sorted, weight, len })
    }

    fn union_of(&mut self, sources: &[Source<'_>], aggregate: Aggregate) -> Result<Vec<Scored>> {
        let mut union = BTreeMap::<Bytes, Score>::new();
        for source in sources {
            source.scan(self, None, |member, score| {
                let score = or_zero(score);
                match union.get_mut(member) {
                    Some(total) => *total = aggregate.apply(*total, score.get()),
                    None => drop(union.insert(Bytes::copy_from_slice(member), score)),
                }
                true
            })?;
        }
        Ok(union.into_iter().collect())
    }

    /// The members of `first` for which `keep` gives a score, from theirs and that in each other.
    fn filter_members(
        &mut self,
        first: &Source<'_>,
        others: &[Source<'_>],
        limit: usize,
        keep: impl Fn(Score, Option<f64>) -> Option<Score>,
    ) -> Result<Vec<Scored>> {
        let (mut found, mut after) = (Vec::new(), None::<Bytes>);
        while found.len() < limit {
            let mut batch = first.take(self, after.as_deref(), BATCH)?;
            let Some((last, _)) = batch.last().cloned() else { break };
            for other in others {
                let scores = if other.len / PROBE_RATIO > first.len {
                    batch.iter().map(|(member, _)| other.probe(self, member)).try_collect()?
                } else {
                    other.merge(self, after.as_deref(), &batch)?
                };
                let kept = batch.into_iter().zip(scores);
                let kept = kept.filter_map(|((name, own), other)| Some((name, keep(own, other)?)));
                batch = kept.collect();
            }
            found.append(&mut batch);
            after = Some(last);
        }
        Ok(found)
    }
}
