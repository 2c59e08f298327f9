//! Collections in parts, as exports give them and bulk loads take them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::mem::take;

use bytes::Bytes;

use super::score::{NameRange, Score, by_member, by_score, decode};
use super::sorted_set::Scored;
use super::stream::{self, StreamEncoder, StreamItem};
use super::{list, member};
use crate::records::{ALL, Elements, Span};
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
    /// Entries, and what is known of their readers.
    Stream(Vec<StreamItem>),
}

impl Contents {
    /// The kind of collection that they belong to.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Hash(_) => Kind::Hash,
            Self::List(_) => Kind::List,
            Self::Set(_) => Kind::Set,
            Self::SortedSet(_) => Kind::SortedSet,
            Self::Stream(_) => Kind::Stream,
        }
    }

    /// Each element's field or member, which a list's has not, and its value, which a set's has not.
    /// A stream has one for each word of its entries.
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
            Self::Stream(items) => {
                let words = items.iter().flat_map(|item| match item {
                    StreamItem::Entry(_, words) => &words[..],
                    _ => &[],
                });
                words.map(|word| (None, Some(word))).collect()
            }
        }
    }

    /// The bytes of each stored element's name in the directory, and of its value in blocks.
    #[doc(hidden)]
    pub fn sizes(&self) -> Vec<(usize, usize)> {
        let mut encoder = Encoder::default();
        let elements = encoder.encode(self.clone()).into_iter().chain(encoder.finish());
        elements.map(|element| element.size()).collect()
    }

    /// Refuses a field, member or value that is over its limit.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        let value = |len| if len > MAX_VALUE_BYTES { Err(Error::ValueTooLong) } else { Ok(()) };
        match self {
            Self::Hash(pairs) => pairs.iter().try_for_each(|(field, own)| {
                member::check(field)?;
                value(member::value(field, Bytes::new()).len() + own.len())
            }),
            Self::List(values) => values.iter().try_for_each(|own| value(own.len())),
            Self::Set(members) => members.iter().try_for_each(|it| member::check(it)),
            Self::SortedSet(members) => members.iter().try_for_each(|(it, _)| member::check(it)),
            Self::Stream(items) => items.iter().try_for_each(StreamItem::check),
        }
    }
}

/// Gathers a collection's stored elements into parts.
pub struct Decoder {
    part: Part,
    elements: usize,
    bytes: usize,
    /// How many entries a stream has had so far, and the last of them.
    entries: (u64, stream::StreamId),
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
            Kind::Stream => (Contents::Stream(Vec::new()), None),
        };
        let span = Span::elements(meta.word, names.as_ref().map_or(ALL, NameRange::bounds));
        let key = Bytes::copy_from_slice(key);
        let part = Part { key, number: 1, contents, expiry: meta.expiry };
        Some((Self { part, elements: 0, bytes: 0, entries: Default::default() }, span))
    }

    /// Takes the next element, and returns the part that has no room for it, if so.
    pub fn push(&mut self, name: &[u8], meta: Meta, value: Bytes) -> Option<Part> {
        let bytes = name.len() + value.len();
        let is_full = self.elements == PART_ELEMENTS || self.bytes + bytes > PART_BYTES;
        let full = if is_full { self.take() } else { None };
        self.bytes += bytes;
        self.add(name, meta, value);
        full
    }

    /// The same with no limit on the part's size.
    pub(super) fn add(&mut self, name: &[u8], meta: Meta, value: Bytes) {
        match &mut self.part.contents {
            Contents::Hash(pairs) => pairs.push(member::split(name, value)),
            Contents::List(values) => values.push(value),
            Contents::Set(members) => members.push(member::split(name, value).0),
            Contents::SortedSet(members) => {
                let (name, score) = decode(name, 0);
                members.push((member::split(name, value).0, score));
            }
            Contents::Stream(items) => {
                let Some(mut item) = stream::decode(name, meta.word, value) else { return };
                match &mut item {
                    StreamItem::Entry(id, _) => self.entries = (self.entries.0 + 1, *id),
                    StreamItem::State(state) => {
                        state.entries_added = state.entries_added.saturating_add(self.entries.0);
                        state.last_id = state.last_id.max(self.entries.1);
                    }
                    _ => {}
                }
                items.push(item);
            }
        }
        self.elements += 1;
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
            Contents::Stream(items) => Contents::Stream(take(items)),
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

impl Element {
    /// The bytes of its name, and of its value.
    pub fn size(&self) -> (usize, usize) {
        match self {
            Self::Value(name, value) => (name.len(), value.len()),
            Self::Number(name, _) => (name.len(), 0),
        }
    }

    pub fn put(&self, elements: &mut Elements<'_, '_>) -> Result<()> {
        match self {
            Self::Value(name, value) => elements.put(name, value.clone())?,
            Self::Number(name, word) => elements.put_number(name, *word),
        }
        Ok(())
    }
}

/// Turns the parts of one collection into its stored elements.
#[derive(Default)]
pub struct Encoder {
    /// How many values a list has so far.
    len: u64,
    /// A sorted set waits for its end, since a load cannot take back a member's earlier score.
    scores: BTreeMap<Bytes, Score>,
    stream: Option<StreamEncoder>,
}

impl Encoder {
    pub fn encode(&mut self, contents: Contents) -> Vec<Element> {
        let stored = |(own, rest): (Bytes, Bytes)| match member::name(&own) {
            Cow::Borrowed(_) => (own.clone(), rest),
            Cow::Owned(name) => (name.into(), member::value(&own, rest)),
        };
        let pairs: Vec<_> = match contents {
            Contents::Hash(pairs) => pairs.into_iter().map(stored).collect(),
            Contents::List(values) => {
                let first = list::MIDDLE + self.len;
                self.len += values.len() as u64;
                (first..).map(|number| list::name(number).to_vec().into()).zip(values).collect()
            }
            Contents::Set(members) => {
                members.into_iter().map(|member| stored((member, Bytes::new()))).collect()
            }
            Contents::SortedSet(members) => {
                self.scores.extend(members);
                Vec::new()
            }
            Contents::Stream(items) => {
                let stream = self.stream.get_or_insert_default();
                return items.into_iter().filter_map(|item| stream.encode(item)).collect();
            }
        };
        pairs.into_iter().map(|(name, value)| Element::Value(name, value)).collect()
    }

    /// The elements that waited for the collection's end.
    pub fn finish(self) -> impl Iterator<Item = Element> {
        let scored = self.scores.into_iter().flat_map(|(member, score)| {
            let name = member::name(&member);
            [
                Element::Number(by_member(&name).into(), score.word()),
                Element::Value(by_score(score, &name).into(), member::value(&member, Bytes::new())),
            ]
        });
        scored.chain(self.stream.into_iter().flat_map(StreamEncoder::finish))
    }
}
