//! The position map: each block's label, and where on its path it is.

use std::sync::Arc;

use parking_lot::Mutex;
use rand::CryptoRng;
use tacit_pager::{Pager, Part, Table};

use crate::BlockId;

/// A block's secret, uniform label, which names its path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Label(pub u64);

impl Label {
    pub fn fresh(rng: &mut impl CryptoRng) -> Self {
        Self(rng.next_u64())
    }

    /// Which of `slices` equal slices of all labels this one is in.
    pub fn slice(self, slices: u32) -> u32 {
        ((u128::from(self.0) * u128::from(slices)) >> 64) as u32
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    /// The block has never been written, or was discarded. It reads as zeros.
    Nowhere,
    Stash,
    Bucket {
        height: u8,
        slot: u16,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Position {
    pub label: Label,
    pub place: Place,
}

/// The bytes of one position, in memory and in a checkpoint: label, slot, and a code for the place.
pub(crate) const POSITION_BYTES: usize = 11;

/// Where its place starts.
const PLACE: usize = 8;

impl Place {
    fn to_bytes(self) -> [u8; POSITION_BYTES - PLACE] {
        let (code, [low, high]) = match self {
            Self::Nowhere => (0, [0; 2]),
            Self::Stash => (1, [0; 2]),
            Self::Bucket { height, slot } => (height + 2, slot.to_le_bytes()),
        };
        [low, high, code]
    }
}

impl Position {
    pub const NOWHERE: Self = Self { label: Label(0), place: Place::Nowhere };

    fn from_row(bytes: &[u8]) -> Self {
        let mut row = [0; POSITION_BYTES];
        row.copy_from_slice(bytes);
        let [label @ .., low, high, code] = row;
        let place = match code {
            0 => Place::Nowhere,
            1 => Place::Stash,
            _ => Place::Bucket { height: code - 2, slot: u16::from_le_bytes([low, high]) },
        };
        Self { label: Label(u64::from_le_bytes(label)), place }
    }
}

/// Writing a position never waits for the pager's file. Reading one does, unless a [`Lookahead`] has
/// prepared it.
#[derive(Clone)]
pub(crate) struct Positions {
    pub table: Table,
    /// The blocks that the forest wants to discard next.
    pub to_discard: Arc<Mutex<Vec<BlockId>>>,
}

impl Positions {
    pub fn new(blocks: u32, pager: &Pager) -> Self {
        let table = Table::new(pager, Part::Positions, blocks, POSITION_BYTES);
        Self { table, to_discard: Arc::default() }
    }

    /// Brings positions into the processor's cache.
    pub fn warm(&self, blocks: impl Iterator<Item = BlockId>) {
        self.table.warm(blocks.map(|block| block.0));
    }

    pub fn get(&self, block: BlockId) -> Position {
        self.table.read(block.0, Position::from_row)
    }

    /// The same if that needs no page to be read.
    pub fn at_hand(&self, block: BlockId) -> Option<Position> {
        self.table.read_at_hand(block.0, Position::from_row)
    }

    pub fn set(&mut self, block: BlockId, position: Position) {
        let mut row = [0; POSITION_BYTES];
        row[..PLACE].copy_from_slice(&position.label.0.to_le_bytes());
        row[PLACE..].copy_from_slice(&position.place.to_bytes());
        self.table.write_blind(0, [(block.0, row)]);
    }

    /// Notes the slot of a bucket at `height` that each block has moved to. Labels stay.
    pub fn move_to(&mut self, height: u8, slots: &[BlockId]) {
        let moved = (0..=u16::MAX).zip(slots).filter(|&(_, &block)| block != BlockId::NONE);
        let rows = moved.map(|(slot, block)| (block.0, Place::Bucket { height, slot }.to_bytes()));
        self.table.write_blind(PLACE, rows);
    }
}

/// Does the position map's I/O on another thread than the forest's. It shows nothing of a position.
#[derive(Clone)]
pub struct Lookahead(pub(crate) Positions);

impl Lookahead {
    /// Readies blocks that the next batch will read, or the next commit will write.
    pub fn prepare(&self, blocks: impl Iterator<Item = BlockId>) {
        self.0.table.hold(blocks.map(|block| block.0));
    }

    /// Readies blocks for `work` alone, which is no part of a batch.
    pub fn with_ready<T>(&self, blocks: &[BlockId], work: impl FnOnce() -> T) -> T {
        self.0.table.while_holding(blocks.iter().map(|block| block.0), work)
    }

    /// Call it once for each batch, after preparing that. It writes out what does not fit memory.
    pub fn end_batch(&self) {
        let to_discard = std::mem::take(&mut *self.0.to_discard.lock());
        self.prepare(to_discard.into_iter());
        self.0.table.next_round();
        self.0.table.tidy();
    }
}
