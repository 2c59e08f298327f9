//! How much one epoch has for transactions.

use crate::MAX_KEY_BYTES;
use crate::records::KEY_UNIT;

/// The accesses of the longest key, which cannot be spread over epochs.
pub const MIN_SHARE: usize = MAX_KEY_BYTES / KEY_UNIT;

/// An amount of each thing that an epoch can run out of.
#[derive(Clone, Copy, Default)]
pub struct Price {
    /// Each pays for some changes to the directory. On demand each is also a read and a slot.
    pub accesses: usize,
    pub reads: usize,
    /// The blocks that are read, and those that are written blind.
    pub slots: usize,
}

impl Price {
    pub fn fits(self, other: Self) -> bool {
        self.accesses <= other.accesses && self.reads <= other.reads && self.slots <= other.slots
    }
}

#[derive(Clone, Copy)]
pub struct Room {
    pub all: Price,
    /// The most that one transaction may take and still run whole.
    pub whole: Price,
    /// Whether the batch has a fixed size, so that no cost need be hidden.
    pub is_clocked: bool,
}

impl Room {
    /// Up to `budget` accesses. A transaction that costs over `whole` is spread over epochs.
    pub fn on_demand(budget: usize, whole: usize) -> Self {
        let price = |accesses| Price { accesses, reads: usize::MAX, slots: usize::MAX };
        Self { all: price(budget), whole: price(whole), is_clocked: false }
    }

    /// A batch of `reads` and `writes`, at a pace whose write batch has `most_writes`.
    ///
    /// However small it is, its record has room for the longest key.
    pub fn clocked(reads: usize, writes: usize, most_writes: usize) -> Self {
        let price = |slots| Price { accesses: slots + MIN_SHARE, reads, slots };
        Self { all: price(reads + writes), whole: price(reads + most_writes), is_clocked: true }
    }

    /// The weight that each of some lanes may take of what is left.
    ///
    /// On a clock a lane is away for the batch after its turn, while its results wait for their
    /// commit. Double shares leave half of the lanes for that batch, which might otherwise be empty.
    pub fn share(&self, left: Price, lanes: usize) -> usize {
        self.weight(left) * (1 + usize::from(self.is_clocked)) / lanes
    }

    /// The part of a price that clients share evenly.
    pub fn weight(&self, price: Price) -> usize {
        if self.is_clocked { price.slots } else { price.accesses }
    }
}
