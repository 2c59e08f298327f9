//! The pieces of a checkpoint: which are current, and what each holds.
//!
//! A piece has the keys of a run of shards, and the positions and links of the blocks whose numbers,
//! modulo the count of shards, are in that run.

use std::ops::Range;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
use tacit_log::{Garbage, Keys, Kind, Mark, ObjectId, PIECES, Result, TAG_BYTES};
use tacit_oram::Forest;
use tacit_pager::{COLUMNS, TableSnapshot, guard};

use crate::{Error, LINK_BYTES, Layout};

/// The shards of the index, and so the most pieces in a checkpoint.
pub const SHARDS: u8 = 64;
// A shard's rows of a table are one column, which has pages of its own.
const _: () = assert!(SHARDS as usize == COLUMNS);

/// One saved version of a piece.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct PieceNote {
    first: u8,
    end: u8,
    id: ObjectId,
    pub(crate) snapshot: Mark,
}

impl PieceNote {
    /// The shards that it has.
    pub fn shards(&self) -> Range<u8> {
        self.first..self.end
    }

    /// Its object's name.
    pub fn name(&self) -> String {
        self.id.name(PIECES, u64::from(self.first) << 8 | u64::from(self.end))
    }

    /// Whether it has a shard as of this record.
    pub fn holds(&self, shard: u8, snapshot: Mark) -> bool {
        self.shards().contains(&shard) && self.snapshot == snapshot
    }

    /// Verifies its object in place, and returns the contents.
    pub fn open<'a>(&self, keys: &Keys, object: &'a mut [u8]) -> Result<&'a [u8]> {
        let name = self.name();
        keys.open(Kind::Piece, name.as_bytes(), object, &name)
    }
}

/// The current pieces. After a growth step, a wide one serves until both its halves are saved.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Pieces {
    /// The count of accesses at which the next is due.
    pub due: u64,
    /// Oldest first.
    pub notes: Vec<PieceNote>,
}

impl Pieces {
    /// Those of a new store, which has none.
    pub fn new(layout: &Layout) -> Self {
        Self { due: layout.piece_period(), notes: Vec::new() }
    }

    /// The note of the piece whose turn it is.
    pub fn next(&self, layout: &Layout, id: ObjectId, snapshot: Mark) -> PieceNote {
        let first = self.notes.last().map_or(0, |note| note.end % SHARDS);
        PieceNote { first, end: first + SHARDS / layout.pieces, id, snapshot }
    }

    /// Makes a piece current, and returns the one that it retires.
    pub(crate) fn add(&mut self, note: PieceNote, layout: &Layout) -> Option<Garbage> {
        let old = self.notes.extract_if(.., |old| old.end == note.end).last();
        self.notes.push(note);
        self.due += layout.piece_period();
        // Only a reader that is still finding the end of the log needs a piece.
        old.map(|old| Garbage { name: old.name(), life: 0..0 })
    }

    /// The last record that is saved of each shard.
    pub fn snapshots(&self) -> impl Iterator<Item = Mark> {
        (0..SHARDS).map(|shard| {
            let newest = self.notes.iter().rfind(|note| note.shards().contains(&shard));
            newest.map(|note| note.snapshot).unwrap_or_default()
        })
    }
}

/// Appends what a piece holds of the index: its rows of links, and then its keys.
pub type IndexSnapshot = Box<dyn Fn(&mut Vec<u8>) + Send + Sync>;

/// A piece's contents at one moment, which any thread can seal.
pub struct PieceSnapshot {
    keys: Arc<Keys>,
    note: PieceNote,
    /// The blocks of the whole store.
    blocks: u32,
    positions: TableSnapshot,
    index: IndexSnapshot,
    /// The bytes that the index's part is padded to.
    room: usize,
}

/// A piece that is ready to be written.
#[derive(Clone)]
pub struct SealedPiece {
    pub object: Bytes,
    pub note: PieceNote,
}

impl PieceSnapshot {
    /// Takes the forest's part, to go with the index's.
    pub fn new(note: PieceNote, layout: &Layout, forest: &Forest, index: IndexSnapshot) -> Self {
        let (keys, blocks) = (Arc::clone(forest.keys()), layout.geometry.blocks);
        let positions = forest.positions().snapshot(note.shards(), blocks);
        let links = positions.bytes() / Forest::POSITION_BYTES * LINK_BYTES;
        Self { keys, note, blocks, positions, index, room: links + layout.piece_room as usize }
    }

    /// Pads and seals it.
    pub fn seal(&self) -> crate::Result<SealedPiece> {
        // Trying again would not bring a lost page back.
        guard(|| Ok(self.seal_pages()))
            .map_err(|error: tacit_log::Error| Error::Halted(error.to_string()))
    }

    fn seal_pages(&self) -> SealedPiece {
        let note = self.note;
        let object = self.keys.seal(Kind::Piece, note.id.salt, note.name().as_bytes(), |out| {
            out.extend(self.blocks.to_le_bytes());
            let end = out.len() + self.positions.bytes() + self.room;
            out.reserve_exact(end + TAG_BYTES - out.len());
            self.positions.write(out);
            (self.index)(out);
            assert!(out.len() <= end, "the index keeps each piece within its room");
            out.resize(end, 0);
        });
        SealedPiece { object: object.into(), note }
    }
}
