//! Sorted runs of the directory's items on tapes, and their merge.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use bytes::Buf;
use tacit_pager::{Pager, Tape, TapeReader};

use super::change::StageId;
use super::change::code::{PUT, STAGE};
use super::item::Item;

/// Set in the code of an item that is gone.
const GONE: u8 = 128;

/// An item, live or in a stage. Unless it is gone, its bytes are the change that a piece has for it.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub stage: Option<StageId>,
    pub item: Item<'a>,
    pub is_gone: bool,
}

impl<'a> Row<'a> {
    /// The row that `bytes` are known to start with, and its length.
    pub fn at(mut bytes: &'a [u8]) -> (Self, usize) {
        let (len, code) = (bytes.len(), bytes.get_u8());
        let stage = (code & !GONE == STAGE).then(|| StageId(bytes.get_u32_le()));
        let row = Self { stage, item: Item::at(bytes), is_gone: code & GONE != 0 };
        (row, len - bytes.len() + row.item.bytes().len())
    }

    /// Appends it to a tape, after `prefix`.
    pub fn push(self, prefix: &[u8], tape: &mut Tape, pager: &Pager) {
        let code = self.stage.map_or(PUT, |_| STAGE) | (u8::from(self.is_gone) * GONE);
        let stage = self.stage.map(|stage| stage.0.to_le_bytes());
        tape.push(
            pager,
            &[prefix, &[code], stage.as_ref().map_or(&[], |it| it), self.item.bytes()],
        );
    }

    /// What runs are sorted by.
    pub fn order(self) -> (Option<StageId>, &'a [u8]) {
        (self.stage, self.item.key())
    }
}

/// The next row of a run.
struct Cursor {
    reader: TapeReader,
    /// The run's place among the others.
    age: usize,
    stage: Option<StageId>,
    /// The key is from here to there among the bytes ahead, and the row ends at `len`.
    key: (usize, usize),
    len: usize,
}

impl Cursor {
    /// Reads the row ahead, and returns whether there is one.
    fn look(&mut self) -> bool {
        let Some((row, len)) = Some(self.reader.ahead()).filter(|it| !it.is_empty()).map(Row::at)
        else {
            return false;
        };
        let start = len - row.item.bytes().len() + Item::KEY_AT;
        (self.stage, self.key, self.len) = (row.stage, (start, start + row.item.key().len()), len);
        true
    }

    fn order(&self) -> (Option<StageId>, &[u8]) {
        (self.stage, &self.reader.ahead()[self.key.0..self.key.1])
    }
}

/// The greatest has the least row, and of equal ones the newest.
impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> Ordering {
        other.order().cmp(&self.order()).then(self.age.cmp(&other.age))
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}

/// Visits in order the bytes of the newest row for each key, unless that is gone. Runs come oldest
/// first, and within one the newest of equal rows does.
pub fn merge(runs: impl IntoIterator<Item = Tape>, mut visit: impl FnMut(&[u8])) {
    let start = |(age, run): (usize, Tape)| {
        let mut cursor =
            Cursor { reader: run.into_reader(), age, stage: None, key: (0, 0), len: 0 };
        cursor.look().then(|| Box::new(cursor))
    };
    let mut heap: BinaryHeap<_> = runs.into_iter().enumerate().filter_map(start).collect();
    // No key is empty.
    let (mut last_stage, mut last_key) = (None, Vec::new());
    while let Some(mut next) = heap.peek_mut() {
        let ((stage, key), len) = (next.order(), next.len);
        if (stage, key) != (last_stage, &last_key[..]) {
            last_stage = stage;
            key.clone_into(&mut last_key);
            let row = &next.reader.ahead()[..len];
            if row[0] & GONE == 0 {
                visit(row);
            }
        }
        next.reader.advance(len);
        if !next.look() {
            PeekMut::pop(next);
        }
    }
}
