//! The position map: each block's label, and where on its path it is.

use rand::CryptoRng;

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

pub(crate) struct Positions(pub Vec<[u8; POSITION_BYTES]>);

impl Positions {
    pub fn new(blocks: u32) -> Self {
        Self(vec![[0; POSITION_BYTES]; blocks as usize])
    }

    pub fn grow(&mut self, blocks: u32) {
        self.0.reserve_exact(blocks as usize - self.0.len());
        self.0.resize(blocks as usize, [0; POSITION_BYTES]);
    }

    /// Brings positions into the processor's cache. In a loop of their own, the waits overlap.
    pub fn warm(&self, blocks: impl Iterator<Item = BlockId>) {
        let rows = blocks.map(|block| &self.0[block.index()]);
        std::hint::black_box(rows.fold(0, |seen, [first, .., last]| seen ^ first ^ last));
    }

    pub fn get(&self, block: BlockId) -> Position {
        let [label @ .., low, high, code] = self.0[block.index()];
        let place = match code {
            0 => Place::Nowhere,
            1 => Place::Stash,
            _ => Place::Bucket { height: code - 2, slot: u16::from_le_bytes([low, high]) },
        };
        Position { label: Label(u64::from_le_bytes(label)), place }
    }

    pub fn set(&mut self, block: BlockId, position: Position) {
        let (code, slot) = match position.place {
            Place::Nowhere => (0, 0),
            Place::Stash => (1, 0),
            Place::Bucket { height, slot } => (height + 2, slot),
        };
        let bytes = &mut self.0[block.index()];
        bytes[..8].copy_from_slice(&position.label.0.to_le_bytes());
        bytes[8..10].copy_from_slice(&slot.to_le_bytes());
        bytes[10] = code;
    }
}
