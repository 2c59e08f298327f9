//! The first lane of every row.

use tacit_oblivious::{Choice, Lane};

/// The id of padding and of an empty row. It sorts last.
const NO_ID: [u64; 2] = [u64::MAX, u64::MAX - 1];

/// What a row says about the value in its other lanes.
#[derive(Clone, Copy, Default)]
pub struct Head {
    /// In a frame, the key's digest. Past the intake, a keyed hash of it whose lowest bit is zero.
    pub id: [u64; 2],
    /// The value's length in bytes.
    pub len: u64,
    /// Flags, and in the upper half a request's place in the queue for room.
    pub control: u64,
}

impl Head {
    /// A request stores its value.
    pub const SET: u64 = 1;
    /// A request deletes its record. One with neither flag reads.
    pub const DELETE: u64 = 1 << 1;
    /// A frame concerns a client's rights on the key, and not the key's value.
    pub const GRANT: u64 = 1 << 2;
    /// The record existed.
    pub const FOUND: u64 = 1 << 3;
    /// An insert found no room.
    pub const FULL: u64 = 1 << 4;
    /// The client has no right to this.
    pub const DENIED: u64 = 1 << 5;
    /// Inside a shard: this is a request, and not a record.
    pub(crate) const REQUEST: u64 = 1 << 6;
    /// A frame is of the same command as the one before it. Rights allow all of a command, or none.
    pub(crate) const SAME_COMMAND: u64 = 1 << 7;
    /// A frame is of the same group as the one before it. All of a group is admitted, or none.
    pub(crate) const SAME_GROUP: u64 = 1 << 8;
    /// A frame needs the room for one new record to be reserved.
    pub(crate) const RESERVES: u64 = 1 << 9;
    /// A frame had no effect, because its group asked for more room than there is.
    pub(crate) const DEFERRED: u64 = 1 << 10;
    pub(crate) const WRITE: u64 = Self::SET | Self::DELETE;

    /// The head of padding, and of an empty row.
    pub const NONE: Self = Self { id: NO_ID, len: 0, control: 0 };

    /// Reads a row's head.
    #[inline(always)]
    pub fn of(row: &[Lane]) -> Self {
        let [high, low, len, control] = row[0].0;
        Self { id: [high, low], len, control }
    }

    /// The head as a row holds it.
    #[inline(always)]
    pub fn lane(self) -> Lane {
        Lane([self.id[0], self.id[1], self.len, self.control])
    }

    /// Whether it has any of `flags`.
    #[inline(always)]
    pub fn has(self, flags: u64) -> Choice {
        !Choice::equal([self.control & flags], [0])
    }

    #[inline(always)]
    pub(crate) fn is_real(self) -> Choice {
        Choice::less(self.id, NO_ID)
    }

    #[inline(always)]
    pub(crate) fn arrival(self) -> u64 {
        self.control >> 32
    }

    /// Which of `parts` equal ranges of ids this one is in. Shards and bins are such ranges, so
    /// rows in order of id are in order of both.
    #[inline(always)]
    pub(crate) fn part(self, parts: usize) -> u64 {
        ((u128::from(self.id[0]) * parts as u128) >> 64) as u64
    }
}

/// Keeps `row` if `keep`, and otherwise turns it into padding.
#[inline(always)]
pub(crate) fn keep_or_pad(row: &mut [Lane], keep: Choice) {
    keep_or_zero(row, keep);
    row[0].0.iter_mut().zip(NO_ID).for_each(|(word, none)| *word |= (!keep).keep(none));
}

#[inline(always)]
pub(crate) fn keep_or_zero(row: &mut [Lane], keep: Choice) {
    row.iter_mut().for_each(|lane| lane.0 = lane.0.map(|word| keep.keep(word)));
}

/// Turns `row` into a response or a reply, which has no id, and a value only if `has_value`.
#[inline(always)]
pub(crate) fn answer(row: &mut [Lane], has_value: Choice, control: u64) {
    keep_or_zero(row, has_value);
    row[0] = Head { id: [0; 2], control, ..Head::of(row) }.lane();
}
