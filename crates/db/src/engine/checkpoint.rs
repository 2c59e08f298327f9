//! Checkpoints: the position map, links and directory, saved one padded piece at a time.

use std::sync::Arc;

use tacit_log::{Garbage, Keys, Mark, ObjectId};
use tacit_oram::Forest;

use super::job::Job;
use super::pieces::{Contents, PieceNote, PieceSnapshot, Pieces, SealedPiece, save_rows};
use crate::layout::Layout;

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
        self.pieces.due
    }

    /// Whether batches must wait, so that the log stays bounded.
    pub fn is_behind(&self, forest: &Forest) -> bool {
        forest.accesses()
            > self.due_at() + self.layout.piece_period() + u64::from(forest.geometry().lag)
    }

    /// Starts the next piece, if it is due by `accesses`. Neither the forest nor what `contents`
    /// gives for the piece's blocks may hold anything newer than `durable`.
    pub fn start(
        &mut self,
        accesses: u64,
        forest: &Forest,
        id: impl FnOnce() -> ObjectId,
        durable: Mark,
        contents: impl FnOnce(&PieceNote) -> Contents,
    ) -> Option<Job> {
        if !matches!(self.progress, Progress::NotStarted) || accesses < self.due_at() {
            return None;
        }
        (self.progress, self.started_at) = (Progress::Running, accesses);
        let note = self.pieces.next(&self.layout, id(), durable);
        Some(Job::SealPiece(PieceSnapshot {
            keys: Arc::clone(&self.keys),
            note,
            blocks: forest.geometry().blocks,
            positions: save_rows(forest.positions(), &note),
            contents: contents(&note),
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
        Some((note, self.pieces.add(note, &self.layout)))
    }
}
