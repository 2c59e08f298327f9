//! Checkpoints: the position map, links and directory, saved one padded piece at a time.

use std::ops::Range;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
use parking_lot::Mutex;
use tacit_log::{Durable, Garbage, Keys, Kind, Mark, ObjectId, PIECES, TAG_BYTES};
use tacit_oram::Forest;

use super::job::Job;
use crate::records::{Delta, Frozen, LINK_BYTES, Mirror, Records};
use crate::settings::Layout;

/// One saved version of a piece.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct PieceNote {
    id: ObjectId,
    snapshot: Mark,
}

/// The current version of each piece.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Pieces {
    /// How many versions have been logged. Pieces take turns.
    written: u64,
    notes: Vec<Option<PieceNote>>,
}

impl Pieces {
    pub fn new(layout: &Layout) -> Self {
        Self { written: 0, notes: vec![None; layout.pieces.into()] }
    }

    fn next(&self) -> u8 {
        (self.written % self.notes.len() as u64) as u8
    }

    /// Makes `note` the next piece's version, and returns the one that it retires.
    pub fn add(&mut self, note: PieceNote) -> Option<Garbage> {
        let piece = self.next();
        self.written += 1;
        let old = self.notes[usize::from(piece)].replace(note)?;
        // Only a reader that is still finding the end of the log needs a piece.
        Some(Garbage { name: old.id.name(PIECES, piece.into()), life: 0..0 })
    }

    pub fn written(&self) -> u64 {
        self.written
    }

    /// The last record that each piece holds.
    pub fn snapshots(&self) -> impl Iterator<Item = Mark> {
        self.notes.iter().map(|note| note.map(|note| note.snapshot).unwrap_or_default())
    }

    /// The pieces that have been written, with their names.
    pub fn names(&self) -> impl Iterator<Item = (u8, String)> {
        (0..)
            .zip(&self.notes)
            .filter_map(|(piece, note)| Some((piece, note.as_ref()?.id.name(PIECES, piece.into()))))
    }
}

/// Where a piece's links and keys come from.
pub enum Contents {
    Taken(Vec<u8>, Frozen),
    /// A mirror, once it has been given these deltas. That is left to the thread that seals.
    Mirrored(Arc<Mutex<Mirror>>, Mutex<Vec<Delta>>),
}

/// A piece's contents at one moment.
pub struct PieceSnapshot {
    keys: Arc<Keys>,
    piece: u8,
    note: PieceNote,
    blocks: Range<usize>,
    positions: Vec<u8>,
    contents: Contents,
    room: usize,
}

/// A piece that is ready to be written.
#[derive(Clone)]
pub struct SealedPiece {
    pub name: String,
    pub object: Bytes,
    pub note: PieceNote,
}

impl PieceSnapshot {
    pub fn seal(&self) -> SealedPiece {
        match &self.contents {
            Contents::Taken(links, directory) => self.seal_with(links, directory),
            Contents::Mirrored(mirror, deltas) => {
                let mut mirror = mirror.lock();
                deltas.lock().drain(..).for_each(|delta| mirror.apply(delta));
                self.seal_with(mirror.save_links(self.blocks.clone()), &mirror.freeze())
            }
        }
    }

    fn seal_with(&self, links: &[u8], directory: &Frozen) -> SealedPiece {
        let name = self.note.id.name(PIECES, self.piece.into());
        let object = self.keys.seal(Kind::Piece, self.note.id.salt, name.as_bytes(), |out| {
            let end = out.len() + self.positions.len() + links.len() + self.room;
            out.reserve_exact(end + TAG_BYTES - out.len());
            out.extend_from_slice(&self.positions);
            out.extend_from_slice(links);
            directory.write(self.piece, out);
            assert!(out.len() <= end, "the directory keeps each piece within its room");
            out.resize(end, 0);
        });
        SealedPiece { name, object: object.into(), note: self.note }
    }
}

/// Loads the opened contents of a piece.
pub fn restore(
    layout: &Layout,
    piece: u8,
    contents: &[u8],
    forest: &mut Forest,
    records: &mut Records,
) -> tacit_log::Result<()> {
    let blocks = layout.blocks_of(piece);
    let malformed = || tacit_log::Error::malformed("a checkpoint");
    let (positions, rest) =
        contents.split_at_checked(blocks.len() * Forest::POSITION_BYTES).ok_or_else(malformed)?;
    let (links, changes) =
        rest.split_at_checked(blocks.len() * LINK_BYTES).ok_or_else(malformed)?;
    forest.restore_positions(blocks.clone(), positions);
    records.space.restore_links(blocks, links);
    records.replay(changes, |_| true)
}

/// How far the next piece has come.
enum Progress {
    NotStarted,
    Running,
    Sealed(SealedPiece),
    Written(PieceNote),
}

/// Writes pieces on a schedule that follows from the count of accesses.
pub struct Checkpointer {
    pub layout: Layout,
    keys: Arc<Keys>,
    pub pieces: Pieces,
    progress: Progress,
    /// The count of accesses at which the running piece was started.
    pub started_at: u64,
}

impl Checkpointer {
    pub fn new(layout: Layout, keys: Arc<Keys>, pieces: Pieces) -> Self {
        Self { layout, keys, pieces, progress: Progress::NotStarted, started_at: 0 }
    }

    pub fn due_at(&self) -> u64 {
        (self.pieces.written + 1) * self.layout.piece_period
    }

    /// Whether batches must wait, so that the log stays bounded.
    pub fn is_behind(&self, forest: &Forest) -> bool {
        forest.accesses()
            > self.due_at() + self.layout.piece_period + u64::from(forest.geometry().lag)
    }

    /// Starts the next piece, if it is due by `accesses`. Neither the forest nor what `contents`
    /// gives for the piece's blocks may hold anything newer than `durable`.
    pub fn start(
        &mut self,
        accesses: u64,
        forest: &Forest,
        id: impl FnOnce() -> ObjectId,
        durable: &Durable,
        contents: impl FnOnce(Range<usize>) -> Contents,
    ) -> Option<Job> {
        if !matches!(self.progress, Progress::NotStarted) || accesses < self.due_at() {
            return None;
        }
        (self.progress, self.started_at) = (Progress::Running, accesses);
        let piece = self.pieces.next();
        let blocks = self.layout.blocks_of(piece);
        Some(Job::SealPiece(PieceSnapshot {
            keys: Arc::clone(&self.keys),
            piece,
            note: PieceNote { id: id(), snapshot: durable.mark() },
            positions: forest.save_positions(blocks.clone()).to_vec(),
            contents: contents(blocks.clone()),
            blocks,
            room: self.layout.piece_room as usize,
        }))
    }

    /// The job that writes the piece, if it is sealed.
    pub fn send(&mut self) -> Option<Job> {
        let Progress::Sealed(piece) = &self.progress else { return None };
        let job = Job::WritePiece(piece.clone());
        self.progress = Progress::Running;
        Some(job)
    }

    pub fn sealed(&mut self, piece: SealedPiece) {
        self.progress = Progress::Sealed(piece);
    }

    pub fn written(&mut self, note: PieceNote) {
        self.progress = Progress::Written(note);
    }

    pub fn has_note(&self) -> bool {
        matches!(self.progress, Progress::Written(_))
    }

    /// Makes a written piece current. Returns the note for the log, and what that retires.
    pub fn take_note(&mut self) -> Option<(PieceNote, Option<Garbage>)> {
        let Progress::Written(note) = self.progress else { return None };
        self.progress = Progress::NotStarted;
        Some((note, self.pieces.add(note)))
    }
}
