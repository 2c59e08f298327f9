//! The scores of a sorted set, and the names of the two elements that hold each member.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use super::member::Index;
use crate::records::{Bounds, Order};

/// Starts the name of the element that is found by its member, and holds the score as its number.
const BY_MEMBER: u8 = b'm';
/// Starts the name of the element that is ordered by its score, and then by its member.
const BY_SCORE: u8 = b's';
const SIGN: u64 = 1 << 63;

/// The members by name. A long one is the value of its element that is ordered by score.
pub const MEMBERS: Index<'static> = Index {
    head: &[BY_MEMBER],
    end: Excluded(&[BY_MEMBER + 1]),
    holder: |name, word| by_score(Score::from_word(word), name),
};

/// A number that may be infinite, but is not NaN. A sorted set stores -0 as 0.
#[derive(Clone, Copy, PartialEq, Debug, Default)]
pub struct Score(f64);

impl Score {
    /// Returns `None` for NaN.
    pub fn new(number: f64) -> Option<Self> {
        (!number.is_nan()).then_some(Self(number))
    }

    /// The number.
    pub fn get(self) -> f64 {
        self.0
    }

    /// The number of a member's first element. Adding zero drops the sign of -0.
    pub(crate) fn word(self) -> u64 {
        (self.0 + 0.0).to_bits()
    }

    pub(crate) fn from_word(word: u64) -> Self {
        Self(f64::from_bits(word))
    }

    /// An integer that sorts as the score does. Infinity is well below the greatest.
    fn ordinal(self) -> u64 {
        let word = self.word();
        if word & SIGN == 0 { word | SIGN } else { !word }
    }

    fn from_ordinal(ordinal: u64) -> Self {
        Self::from_word(if ordinal & SIGN == 0 { !ordinal } else { ordinal ^ SIGN })
    }
}

impl From<i32> for Score {
    fn from(number: i32) -> Self {
        Self(number.into())
    }
}

impl Eq for Score {}

impl Hash for Score {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.word().hash(hasher);
    }
}

impl Ord for Score {
    fn cmp(&self, other: &Self) -> Ordering {
        self.ordinal().cmp(&other.ordinal())
    }
}

impl PartialOrd for Score {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

pub fn by_member(member: &[u8]) -> Vec<u8> {
    [&[BY_MEMBER], member].concat()
}

pub fn by_score(score: Score, member: &[u8]) -> Vec<u8> {
    ordinal_name(score.ordinal(), member)
}

fn ordinal_name(ordinal: u64, member: &[u8]) -> Vec<u8> {
    [&[BY_SCORE][..], &ordinal.to_be_bytes(), member].concat()
}

/// The lengths of the two names of a member of `len` bytes.
pub fn name_lens(len: usize) -> [usize; 2] {
    [1 + len, 1 + size_of::<u64>() + len]
}

/// The member and score of either element.
pub fn decode(name: &[u8], word: u64) -> (&[u8], Score) {
    match name.strip_prefix(&[BY_SCORE]).and_then(<[u8]>::split_first_chunk) {
        Some((ordinal, member)) => (member, Score::from_ordinal(u64::from_be_bytes(*ordinal))),
        None => (name.get(1..).unwrap_or_default(), Score::from_word(word)),
    }
}

/// A range of the names of one of the two kinds.
pub struct NameRange(pub Bound<Vec<u8>>, pub Bound<Vec<u8>>);

impl NameRange {
    pub fn all_scores() -> Self {
        Self::scores(Unbounded, Unbounded)
    }

    pub fn members(min: Bound<&[u8]>, max: Bound<&[u8]>) -> Self {
        let or = |bound: Bound<&[u8]>, end| match bound {
            Unbounded => end,
            bound => bound.map(by_member),
        };
        Self(or(min, Included(vec![BY_MEMBER])), or(max, Excluded(vec![BY_MEMBER + 1])))
    }

    pub fn scores(min: Bound<Score>, max: Bound<Score>) -> Self {
        let start = match min {
            Included(score) => score.ordinal(),
            Excluded(score) => score.ordinal() + 1,
            Unbounded => 0,
        };
        let end = match max {
            Included(score) => score.ordinal() + 1,
            Excluded(score) => score.ordinal(),
            Unbounded => u64::MAX,
        };
        Self(Included(ordinal_name(start, &[])), Excluded(ordinal_name(end, &[])))
    }

    /// The parts of it that come before and after one of its names.
    pub fn around(&self, name: &[u8], order: Order) -> [Self; 2] {
        let own = || Excluded(name.to_vec());
        let (below, above) = (Self(self.0.clone(), own()), Self(own(), self.1.clone()));
        if order == Order::Ascending { [below, above] } else { [above, below] }
    }

    pub fn bounds(&self) -> Bounds<'_> {
        (self.0.as_ref().map(Vec::as_slice), self.1.as_ref().map(Vec::as_slice))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_sort_as_scores_do_and_give_them_back() {
        let positive = [5e-324, f64::MIN_POSITIVE, 0.1, 1.0, 1e300, f64::MAX, f64::INFINITY];
        let numbers = positive.iter().rev().map(|n| -n).chain([0.0]).chain(positive);
        let scores: Vec<Score> = numbers.map(Score).collect();
        for pair in scores.windows(2) {
            assert!(by_score(pair[0], b"\xff") < by_score(pair[1], b""), "{pair:?}");
        }
        for score in scores {
            assert_eq!(decode(&by_score(score, b"s"), 0), (&b"s"[..], score));
            assert_eq!(decode(&by_member(b"s"), score.word()), (&b"s"[..], score));
        }
        assert_eq!(by_score(Score(-0.0), b""), by_score(Score(0.0), b""));
        assert_eq!([by_member(b"abc").len(), by_score(1.into(), b"abc").len()], name_lens(3));
    }
}
