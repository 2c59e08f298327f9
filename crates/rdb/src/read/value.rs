//! One key's value, in any of its encodings, a piece at a time.

use std::collections::HashSet;
use std::io::Read;

use bytes::Bytes;
use tacit_kv::collections::{Contents, Part, Score};
use tacit_kv::{MAX_KEY_BYTES, Portable, Record, Whole};

use super::input::{Input, MOST_BYTES};
use super::packed::{Packing, Unpacker};
use super::stream::StreamReader;
use crate::error::require;
use crate::format::{Dialect, records, types};
use crate::{Error, Result};

/// A part ends once it takes this much memory.
const PART_BYTES: u64 = 256 << 10;
const FIELD_EXPIRY: Error = Error::Unsupported("a hash whose fields have expiries of their own");
/// The two kinds of a list's node: one large value, and a listpack.
const PLAIN_NODE: u64 = 1;
const PACKED_NODE: u64 = 2;

/// What a value is a run of.
enum Unit {
    String,
    /// An element, whose strings come one after another.
    Element,
    /// A member, and its score as text.
    TextScored,
    /// A field and its value, after its expiry.
    ExpiryFirst,
    /// A field and its value, before its expiry.
    ExpiryLast,
    Pack(Packing),
    /// A listpack in which each field and value are followed by an expiry.
    ExpiringPack,
    ListNode,
    Stream(StreamReader),
}

pub struct ValueReader {
    unit: Unit,
    /// How many units are still to be read.
    left: u64,
    /// A collection of its kind, with nothing in it.
    empty: Contents,
    /// The fields or members so far.
    names: HashSet<Bytes>,
}

impl ValueReader {
    /// Reads as far as the first element.
    pub fn start(value_type: u8, dialect: Dialect, input: &mut Input<impl Read>) -> Result<Self> {
        use Packing::{Intset, Listpack, Ziplist};
        let (hash, list) = (Contents::Hash(Vec::new()), Contents::List(Vec::new()));
        let (set, sorted_set) = (Contents::Set(Vec::new()), Contents::SortedSet(Vec::new()));
        let (empty, unit, left) = match value_type {
            types::STRING => (list, Unit::String, 1),
            types::LIST => (list, Unit::Element, input.number()?),
            types::LIST_ZIPLIST => (list, Unit::Pack(Ziplist), 1),
            types::LIST_ZIPLISTS => (list, Unit::Pack(Ziplist), input.number()?),
            types::LIST_NODES => (list, Unit::ListNode, input.number()?),
            types::SET => (set, Unit::Element, input.number()?),
            types::SET_INTSET => (set, Unit::Pack(Intset), 1),
            types::SET_LISTPACK => (set, Unit::Pack(Listpack), 1),
            types::SORTED_SET => (sorted_set, Unit::Element, input.number()?),
            types::SORTED_SET_TEXT => (sorted_set, Unit::TextScored, input.number()?),
            types::SORTED_SET_ZIPLIST => (sorted_set, Unit::Pack(Ziplist), 1),
            types::SORTED_SET_LISTPACK => (sorted_set, Unit::Pack(Listpack), 1),
            types::HASH => (hash, Unit::Element, input.number()?),
            types::HASH_ZIPLIST => (hash, Unit::Pack(Ziplist), 1),
            types::HASH_LISTPACK => (hash, Unit::Pack(Listpack), 1),
            types::MODULE | types::MODULE_DRAFT => {
                return Err(Error::ModuleType(input.module_type()?));
            }
            types::VALKEY_HASH_EXPIRING if dialect == Dialect::Valkey => {
                (hash, Unit::ExpiryLast, input.number()?)
            }
            23.. if dialect == Dialect::Valkey => return Err(Error::UnknownType(value_type)),
            // These two start with the earliest expiry, which outlives the expiries themselves.
            types::HASH_EXPIRING => {
                (hash, Unit::ExpiryFirst, input.time().and_then(|_| input.number())?)
            }
            types::HASH_LISTPACK_EXPIRING => (hash, Unit::ExpiringPack, input.time().map(|_| 1)?),
            types::STREAM_1
            | types::STREAM_2
            | types::STREAM_3
            | types::STREAM_4
            | types::STREAM_5 => {
                // What follows its nodes is one more unit.
                let (stream, nodes) = (StreamReader::new(value_type), input.number()?);
                (Contents::Stream(Vec::new()), Unit::Stream(stream), nodes.saturating_add(1))
            }
            types::ARRAY => return Err(Error::Unsupported("the type array")),
            records::KEY_METADATA => {
                return Err(Error::Unsupported("the metadata that a module has attached to a key"));
            }
            _ => return Err(Error::UnknownType(value_type)),
        };
        Ok(Self { unit, left, empty, names: HashSet::new() })
    }

    /// Reads elements until the input has spent `bytes`. Returns `None` if there are no more.
    pub fn read(&mut self, input: &mut Input<impl Read>, bytes: u64) -> Result<Option<Whole>> {
        let mut contents = self.empty.clone();
        while self.left > 0 && (input.spent() < bytes || contents == self.empty) {
            self.left -= 1;
            if let Unit::String = self.unit {
                return Ok(Some(Whole::String(input.string()?)));
            }
            self.read_unit(input, &mut contents)?;
        }
        contents.check()?;
        Ok((contents != self.empty).then_some(Whole::Collection(contents)))
    }

    fn read_unit(&mut self, input: &mut Input<impl Read>, contents: &mut Contents) -> Result<()> {
        let names = &mut self.names;
        let mut name = |name: Bytes| {
            require(names.insert(name.clone()), "a field or a member is there twice").map(|()| name)
        };
        let packing = match (&mut self.unit, &mut *contents) {
            (Unit::Pack(packing), _) => *packing,
            (Unit::ExpiringPack, _) => Packing::Listpack,
            (Unit::ListNode, Contents::List(values)) => match input.number()? {
                PLAIN_NODE => return input.string().map(|value| values.push(value)),
                PACKED_NODE => Packing::Listpack,
                _ => return Err(Error::Damaged("a list has an unknown kind of node")),
            },
            (Unit::Stream(stream), Contents::Stream(items)) => {
                return match self.left {
                    0 => stream.read_end(input, items),
                    _ => stream.read_node(input, items),
                };
            }
            (unit, contents) => return read_element(unit, input, contents, name),
        };
        let mut pack = Unpacker::new(packing, input.pack()?)?;
        while !pack.is_empty() {
            let mut next = || {
                // Its bytes were counted with the pack's.
                input.spend(0)?;
                pack.element().map(|element| element.into_bytes())
            };
            match contents {
                Contents::Hash(pairs) => pairs.push((name(next()?)?, next()?)),
                Contents::List(values) => values.push(next()?),
                Contents::Set(members) => members.push(name(next()?)?),
                Contents::SortedSet(members) => members.push((name(next()?)?, parse(&next()?)?)),
                _ => return Err(Error::Damaged("a packed list is out of place")),
            }
            if matches!(self.unit, Unit::ExpiringPack) && pack.integer()? != 0 {
                return Err(FIELD_EXPIRY);
            }
        }
        Ok(())
    }
}

/// Reads an element that is not packed. Each field or member passes through `name`.
fn read_element(
    unit: &Unit,
    input: &mut Input<impl Read>,
    contents: &mut Contents,
    mut name: impl FnMut(Bytes) -> Result<Bytes>,
) -> Result<()> {
    if matches!(unit, Unit::ExpiryFirst) && input.number()? != 0 {
        return Err(FIELD_EXPIRY);
    }
    let first = input.string()?;
    match contents {
        Contents::Hash(pairs) => pairs.push((name(first)?, input.string()?)),
        Contents::List(values) => values.push(first),
        Contents::Set(members) => members.push(name(first)?),
        Contents::SortedSet(members) => members.push((name(first)?, read_score(unit, input)?)),
        _ => return Err(Error::Damaged("an element is out of place")),
    }
    if matches!(unit, Unit::ExpiryLast) && i64::from_le_bytes(input.array()?) != -1 {
        return Err(FIELD_EXPIRY);
    }
    Ok(())
}

fn read_score(unit: &Unit, input: &mut Input<impl Read>) -> Result<Score> {
    let Unit::TextScored = unit else { return score(f64::from_le_bytes(input.array()?)) };
    match input.byte()? {
        253 => score(f64::NAN),
        254 => score(f64::INFINITY),
        255 => score(f64::NEG_INFINITY),
        len => parse(&input.bytes(len.into())?),
    }
}

fn parse(text: &[u8]) -> Result<Score> {
    score(str::from_utf8(text).ok().and_then(|text| text.parse().ok()).unwrap_or(f64::NAN))
}

fn score(number: f64) -> Result<Score> {
    Score::new(number).ok_or(Error::Damaged("a score is not a number"))
}

/// A key's value as a bulk load takes it. An empty collection has no parts, and is skipped so.
pub struct Parts {
    key: Bytes,
    expiry: Option<u64>,
    value: ValueReader,
    number: u64,
}

impl Parts {
    pub fn new(key: Bytes, expiry: Option<u64>, value: ValueReader) -> Result<Self> {
        if key.len() > MAX_KEY_BYTES {
            return Err(tacit_kv::Error::KeyTooLong.into());
        }
        Ok(Self { key, expiry, value, number: 0 })
    }

    /// The next part. There is none after an error.
    pub fn next(&mut self, input: &mut Input<impl Read>) -> Result<Option<Portable>> {
        input.allow(MOST_BYTES);
        let whole = self.value.read(input, PART_BYTES).inspect_err(|_| self.value.left = 0)?;
        self.number += 1;
        let (key, number, expiry) = (self.key.clone(), self.number, self.expiry);
        Ok(whole.map(|whole| match whole {
            Whole::String(value) => Record { key, value, expiry }.into(),
            Whole::Collection(contents) => Part { key, number, contents, expiry }.into(),
        }))
    }
}
