//! Refuses a file that gives a key or an element twice, or a collection out of order.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use anyhow::{Context, Result, bail, ensure};
use tacit_db::{Bytes, Contents, Kind, Portable, StreamId, StreamItem};
use tacit_pager::{Pager, Spill, Tape};

use super::quoted;

/// Keys are dealt into this many lots, which are checked one at a time, and have this much memory.
const LOTS: usize = 256;
const MEMORY: u64 = 16 << 20;

/// The line on which each name was first seen.
type FirstLines = HashMap<Box<[u8]>, u64>;
/// A part's key, kind, expiry and number.
type Heading = (Box<[u8]>, Kind, Option<u64>, u64);

/// What the lines so far have used.
pub struct Repeats {
    /// What the source calls a line.
    unit: &'static str,
    database: u8,
    /// Each key, after its line, its length and its database.
    keys: Vec<Tape>,
    hasher: RandomState,
    pager: Pager,
    /// The fields or members of the last collection.
    names: FirstLines,
    /// The part that could come next.
    next: Option<Heading>,
    stream: StreamSoFar,
}

/// What the last stream has had.
#[derive(Default)]
struct StreamSoFar {
    last: StreamId,
    /// Its other items, each as its group, its consumer and its id, if it has those.
    others: HashSet<(Option<Bytes>, Option<Bytes>, Option<StreamId>)>,
}

impl StreamSoFar {
    fn check(&mut self, item: &StreamItem) -> Result<()> {
        let (what, group, consumer, id) = match item {
            StreamItem::Entry(id, _) => {
                let last = std::mem::replace(&mut self.last, *id);
                ensure!(*id > last, "the stream's entry {id} comes after {last}. Ids must rise");
                return Ok(());
            }
            StreamItem::Group(group) => ("a group", Some(&group.name), None, None),
            StreamItem::Consumer(group, it) => ("a consumer", Some(group), Some(&it.name), None),
            StreamItem::Pending(group, it) => ("a pending entry", Some(group), None, Some(it.id)),
            _ => ("its state", None, None, None),
        };
        let is_new = self.others.insert((group.cloned(), consumer.cloned(), id));
        ensure!(is_new, "the stream has {what} twice. Keep one");
        Ok(())
    }
}

impl Repeats {
    pub fn new(spill: &Spill, unit: &'static str) -> Self {
        let (hasher, names, next, stream) = Default::default();
        Self {
            unit,
            database: 0,
            keys: vec![Tape::default(); LOTS],
            hasher,
            pager: Pager::new(spill, MEMORY),
            names,
            next,
            stream,
        }
    }

    /// Refuses the first key that is repeated. That comes before whatever else has ended the `reading`.
    pub fn finish<T>(self, reading: Result<T>) -> Result<T> {
        let Some((line, first, key)) = self.keys.into_iter().filter_map(first_repeat).min() else {
            return reading;
        };
        let (unit, key) = (self.unit, quoted(&key[1..]));
        bail!("{unit} {first} and {unit} {line} have the same key, {key}. Each row needs its own")
    }

    pub fn check(&mut self, line: u64, portable: &Portable) -> Result<()> {
        let (key, next) = (&portable.key()[..], self.next.take());
        let unit = self.unit;
        if portable.starts_key() {
            (self.names, self.stream) = Default::default();
            let lot = &mut self.keys[self.hasher.hash_one(key) as usize % LOTS];
            let len = 1 + key.len() as u32;
            lot.push(
                &self.pager,
                &[&line.to_le_bytes(), &len.to_le_bytes(), &[self.database], key],
            );
        }
        let part = match portable {
            Portable::Part(part) => part,
            Portable::Database(database) => {
                self.database = *database;
                return Ok(());
            }
            _ => return Ok(()),
        };
        let kind = part.contents.kind();
        ensure!(
            portable.starts_key() || next == Some((key.into(), kind, part.expiry, part.number)),
            "line {line}: part {} must come straight after part {}, with the same key, type and \
             expiry, in the same database. A line may be missing or out of order",
            part.number,
            part.number - 1,
        );
        self.next = Some((key.into(), kind, part.expiry, part.number + 1));
        if let Contents::Stream(items) = &part.contents {
            let checked = items.iter().try_for_each(|item| self.stream.check(item));
            return checked.with_context(|| format!("{unit} {line}"));
        }
        for name in part.contents.elements().into_iter().filter_map(|(name, _)| name) {
            if let Some(first) = self.names.insert(name[..].into(), line) {
                bail!(
                    "line {line}: the collection has the field or member {} already, from line \
                     {first}. Keep one",
                    quoted(name),
                );
            }
        }
        Ok(())
    }
}

/// The line of a lot's first repeat, the earlier line, and the key after its database.
fn first_repeat(lot: Tape) -> Option<(u64, u64, Box<[u8]>)> {
    let (mut reader, mut seen) = (lot.into_reader(), FirstLines::new());
    loop {
        let (line, rest) = reader.ahead().split_first_chunk()?;
        let (len, rest) = rest.split_first_chunk()?;
        let (line, key) = (u64::from_le_bytes(*line), &rest[..u32::from_le_bytes(*len) as usize]);
        if let Some(first) = seen.insert(key.into(), line) {
            return Some((line, first, key.into()));
        }
        reader.advance(size_of::<u64>() + size_of::<u32>() + key.len());
    }
}
