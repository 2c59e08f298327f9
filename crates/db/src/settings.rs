//! What a user chooses for a new store, and the public layout that follows from it.

use std::ops::Range;

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_audit::Shape;
use tacit_oram::{Demand, Forest, Geometry};

use crate::records::{LINK_BYTES, MAX_PIECES};
use crate::{Error, Result};

const MIB: u64 = 1 << 20;
const MIN_BLOCKS: u64 = 16;
const MAX_BLOCKS: u64 = 1 << 30;
const DIRECTORY_BYTES: Range<u64> = 16 << 10..(64 << 30) + 1;
/// The size that a checkpoint's pieces aim for.
const PIECE_BYTES: u64 = 8 * MIB;
/// A checkpoint is written slowly enough to move at most this many slots' bytes per access.
const CHECKPOINT_SLOTS: u64 = 2;

/// The choices for a new store. They are fixed for its life.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The bytes of blocks.
    pub capacity: u64,
    /// The bytes in a block: a multiple of 64, from 128 to 1 MiB.
    pub block_size: u32,
    /// The proxy's memory for the stash, evictions and epochs. The key directory is extra.
    pub memory: u64,
    /// The byte budget of the key directory, where a key takes its length plus 23.
    ///
    /// `None` gives an eighth of the capacity, within 1 to 256 MiB, or 40 bytes a block if more.
    pub directory: Option<u64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { capacity: 1024 * MIB, block_size: 1024, memory: 256 * MIB, directory: None }
    }
}

/// The public sizes and schedules of a store. Its header holds them.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub(crate) struct Layout {
    /// The forest that the store began with.
    pub geometry: Geometry,
    pub memory: u64,
    pub directory_budget: u64,
    /// The number of pieces in a checkpoint.
    pub pieces: u8,
    /// The room in each piece for directory entries, live and staged.
    pub piece_room: u64,
    /// One piece is written for each of this many accesses.
    pub piece_period: u64,
}

impl Layout {
    pub fn new(settings: &Settings) -> Result<Self> {
        let Settings { capacity, block_size, memory, directory } = *settings;
        let refuse = |why: String| Err(Error::Settings(why));
        if block_size % 64 != 0 || !(128..=MIB).contains(&block_size.into()) {
            return refuse(format!(
                "a block size of {block_size} cannot work: it must be a multiple of 64, from 128 \
                 bytes to 1 MiB"
            ));
        }
        let blocks = capacity / u64::from(block_size);
        if !(MIN_BLOCKS..=MAX_BLOCKS).contains(&blocks) {
            return refuse(format!(
                "a capacity of {capacity} bytes is {blocks} blocks of {block_size}, and a store \
                 has from {MIN_BLOCKS} to {MAX_BLOCKS}. Change the capacity or the block size"
            ));
        }
        let budget = directory.unwrap_or((capacity / 8).clamp(MIB, 256 * MIB).max(40 * blocks));
        if !DIRECTORY_BYTES.contains(&budget) {
            return refuse("the key directory's size must be from 16 KiB to 64 GiB".to_owned());
        }
        let geometry = match (Demand { blocks: blocks as u32, block_size, memory }).derive() {
            Ok(geometry) => geometry,
            Err(needed) => {
                return refuse(format!(
                    "this capacity and block size need at least {} MiB of memory. Raise \
                     --memory, or choose smaller blocks",
                    needed.div_ceil(MIB)
                ));
            }
        };

        // The log must reach back one round of evictions anyway, so a faster cycle gains little.
        let bytes = budget + blocks * (Forest::POSITION_BYTES + LINK_BYTES) as u64;
        let round = geometry.trees.len() as u64 * u64::from(geometry.period);
        let cycle = round.max(bytes / (CHECKPOINT_SLOTS * geometry.slot_bytes() as u64));
        let most = (cycle / u64::from(geometry.lag)).clamp(1, MAX_PIECES as u64);
        let pieces = bytes.div_ceil(PIECE_BYTES).min(most);
        Ok(Self {
            geometry,
            memory,
            directory_budget: budget,
            pieces: pieces as u8,
            // The slack is for an uneven hash, and for the entries of stages.
            piece_room: (budget + budget / 16) / pieces + (16 << 10),
            piece_period: cycle.div_ceil(pieces),
        })
    }

    /// The same as an audit needs it.
    pub fn shape(&self) -> Shape {
        let Geometry { blocks, block_size, period, lag, evictors, ref trees } = self.geometry;
        Shape {
            blocks,
            block_size,
            period,
            lag,
            evictors,
            trees: trees.len() as u32,
            arity: trees[0].arity,
            slots: trees[0].levels.iter().map(|level| level.real + level.dummy).collect(),
            pieces: self.pieces,
            piece_room: self.piece_room,
            piece_period: self.piece_period,
        }
    }

    /// The blocks whose positions and links a piece holds.
    pub fn blocks_of(&self, piece: u8) -> Range<usize> {
        let edge = |piece: usize| self.geometry.blocks as usize * piece / usize::from(self.pieces);
        edge(piece.into())..edge(usize::from(piece) + 1)
    }
}
