//! Refuses a file that gives a key, a field or a member twice, or a collection's parts out of order.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use anyhow::{Result, bail, ensure};
use tacit_db::{Kind, Portable};
use tacit_pager::{Pager, Spill, Tape};

use super::excerpt;

/// Keys are dealt into this many lots, which are checked one at a time, and have this much memory.
const LOTS: usize = 256;
const MEMORY: u64 = 16 << 20;

/// The line on which each name was first seen.
type FirstLines = HashMap<Box<[u8]>, u64>;
/// A part's key, kind, expiry and number.
type Heading = (Box<[u8]>, Kind, Option<u64>, u64);

/// What the lines so far have used.
pub struct Repeats {
    /// Each key, after its line and its length.
    keys: Vec<Tape>,
    hasher: RandomState,
    pager: Pager,
    /// The fields or members of the last collection.
    names: FirstLines,
    /// The part that could come next.
    next: Option<Heading>,
}

impl Repeats {
    pub fn new(spill: &Spill) -> Self {
        let (hasher, names, next) = Default::default();
        Self {
            keys: vec![Tape::default(); LOTS],
            hasher,
            pager: Pager::new(spill, MEMORY),
            names,
            next,
        }
    }

    /// Refuses the first key that is repeated. That comes before whatever else has ended the `reading`.
    pub fn finish<T>(self, reading: Result<T>) -> Result<T> {
        let Some((line, first, key)) = self.keys.into_iter().filter_map(first_repeat).min() else {
            return reading;
        };
        let key = excerpt(&String::from_utf8_lossy(&key)).to_string();
        bail!("line {first} and line {line} have the same key, {key}. Each row needs its own")
    }

    pub fn check(&mut self, line: u64, portable: &Portable) -> Result<()> {
        let (key, next) = (&portable.key()[..], self.next.take());
        if portable.starts_key() {
            self.names = FirstLines::new();
            let lot = &mut self.keys[self.hasher.hash_one(key) as usize % LOTS];
            lot.push(&self.pager, &[&line.to_le_bytes(), &(key.len() as u32).to_le_bytes(), key]);
        }
        let Portable::Part(part) = portable else { return Ok(()) };
        let kind = part.contents.kind();
        ensure!(
            portable.starts_key() || next == Some((key.into(), kind, part.expiry, part.number)),
            "line {line}: part {} must come straight after part {}, with the same key, type and \
             expiry. A line may be missing or out of order",
            part.number,
            part.number - 1,
        );
        self.next = Some((key.into(), kind, part.expiry, part.number + 1));
        for name in part.contents.elements().into_iter().filter_map(|(name, _)| name) {
            if let Some(first) = self.names.insert(name[..].into(), line) {
                bail!(
                    "line {line}: the collection has the field or member {} already, from line \
                     {first}. Keep one",
                    excerpt(&String::from_utf8_lossy(name)),
                );
            }
        }
        Ok(())
    }
}

/// The line of a lot's first repeat, the earlier line, and the key.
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
