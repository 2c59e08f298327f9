//! Collections in parts, as exports give them and bulk loads take them.

use std::collections::BTreeMap;
use std::mem::take;

use bytes::Bytes;

use super::score::{NameRange, Score, by_member, by_score, decode};
use super::sorted_set::Scored;
use super::{check_member, list};
use crate::records::{ALL, Span};
use crate::{Error, Kind, MAX_VALUE_BYTES, Meta, Result};

/// An exported part has at most this many elements, and this many bytes unless it has only one.
const PART_ELEMENTS: usize = 1000;
const PART_BYTES: usize = 1 << 20;

/// Some of a collection's elements.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Part {
    /// The collection's key.
    pub key: Bytes,
    /// Which of the collection's parts this is, from one.
    pub number: u64,
    /// The elements.
    pub contents: Contents,
    /// When the collection expires, in Unix milliseconds.
    pub expiry: Option<u64>,
}

/// Elements of one kind of collection.
#[derive(Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Contents {
    /// Fields with their values.
    Hash(Vec<(Bytes, Bytes)>),
    /// Values, from left to right.
    List(Vec<Bytes>),
    /// Members.
    Set(Vec<Bytes>),
    /// Members with their scores.
    SortedSet(Vec<Scored>),
}

impl Contents {
    /// The kind of collection that they belong to.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Hash(_) => Kind::Hash,
            Self::List(_) => Kind::List,
            Self::Set(_) => Kind::Set,
            Self::SortedSet(_) => Kind::SortedSet,
        }
    }

    /// Each element's field or member, which a list's has not, and its value, which a set's has not.
    #[doc(hidden)]
    pub fn elements(&self) -> Vec<(Option<&Bytes>, Option<&Bytes>)> {
        match self {
            Self::Hash(pairs) => {
                pairs.iter().map(|(field, value)| (Some(field), Some(value))).collect()
            }
            Self::List(values) => values.iter().map(|value| (None, Some(value))).collect(),
            Self::Set(members) => members.iter().map(|member| (Some(member), None)).collect(),
            Self::SortedSet(members) => {
                members.iter().map(|(member, _)| (Some(member), None)).collect()
            }
        }
    }

    /// Refuses a field, member or value that is over its limit.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        self.elements().into_iter().try_for_each(|(name, value)| match value {
            Some(value) if value.len() > MAX_VALUE_BYTES => Err(Error::ValueTooLong),
            _ => name.map_or(Ok(()), |name| check_member(name)),
        })
    }
}

/// Gathers a collection's stored elements into parts.
pub struct Decoder {
    part: Part,
    elements: usize,
    bytes: usize,
}

impl Decoder {
    /// Also returns the elements that it must be given, in order. A string has no decoder.
    pub fn new(key: &[u8], meta: Meta) -> Option<(Self, Span)> {
        let (contents, names) = match meta.kind {
            Kind::String => return None,
            Kind::Hash => (Contents::Hash(Vec::new()), None),
            Kind::List => (Contents::List(Vec::new()), None),
            Kind::Set => (Contents::Set(Vec::new()), None),
            Kind::SortedSet => (Contents::SortedSet(Vec::new()), Some(NameRange::all_scores())),
        };
        let span = Span::elements(meta.word, names.as_ref().map_or(ALL, NameRange::bounds));
        let key = Bytes::copy_from_slice(key);
        let part = Part { key, number: 1, contents, expiry: meta.expiry };
        Some((Self { part, elements: 0, bytes: 0 }, span))
    }

    /// Takes the next element, and returns the part that has no room for it, if so.
    pub fn push(&mut self, name: &[u8], value: Bytes) -> Option<Part> {
        let bytes = name.len() + value.len();
        let is_full = self.elements == PART_ELEMENTS || self.bytes + bytes > PART_BYTES;
        let full = if is_full { self.take() } else { None };
        (self.elements, self.bytes) = (self.elements + 1, self.bytes + bytes);
        match &mut self.part.contents {
            Contents::Hash(pairs) => pairs.push((Bytes::copy_from_slice(name), value)),
            Contents::List(values) => values.push(value),
            Contents::Set(members) => members.push(Bytes::copy_from_slice(name)),
            Contents::SortedSet(members) => {
                let (member, score) = decode(name, 0);
                members.push((Bytes::copy_from_slice(member), score));
            }
        }
        full
    }

    /// The part so far, unless it is empty.
    pub fn take(&mut self) -> Option<Part> {
        if self.elements == 0 {
            return None;
        }
        let contents = match &mut self.part.contents {
            Contents::Hash(pairs) => Contents::Hash(take(pairs)),
            Contents::List(values) => Contents::List(take(values)),
            Contents::Set(members) => Contents::Set(take(members)),
            Contents::SortedSet(members) => Contents::SortedSet(take(members)),
        };
        let part = Part { contents, ..self.part.clone() };
        (self.part.number, self.elements, self.bytes) = (part.number + 1, 0, 0);
        Some(part)
    }
}

/// An element as it is stored.
pub enum Element {
    Value(Bytes, Bytes),
    Number(Bytes, u64),
}

/// Turns the parts of one collection into its stored elements.
#[derive(Default)]
pub struct Encoder {
    /// How many values a list has so far.
    len: u64,
    /// A sorted set waits for its end, since a load cannot take back a member's earlier score.
    scores: BTreeMap<Bytes, Score>,
}

impl Encoder {
    pub fn encode(&mut self, contents: Contents) -> Vec<Element> {
        let pairs = match contents {
            Contents::Hash(pairs) => pairs,
            Contents::List(values) => {
                let first = list::MIDDLE + self.len;
                self.len += values.len() as u64;
                (first..).map(|number| list::name(number).to_vec().into()).zip(values).collect()
            }
            Contents::Set(members) => {
                members.into_iter().map(|name| (name, Bytes::new())).collect()
            }
            Contents::SortedSet(members) => {
                self.scores.extend(members);
                Vec::new()
            }
        };
        pairs.into_iter().map(|(name, value)| Element::Value(name, value)).collect()
    }

    /// The elements that waited for the collection's end.
    pub fn finish(self) -> impl Iterator<Item = Element> {
        self.scores.into_iter().flat_map(|(member, score)| {
            [
                Element::Number(by_member(&member).into(), score.word()),
                Element::Value(by_score(score, &member).into(), Bytes::new()),
            ]
        })
    }
}
