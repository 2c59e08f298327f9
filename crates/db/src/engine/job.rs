//! The work that the engine hands out, and what comes back.

use tacit_log::{Collection, Durable, Garbage, SealedRecord};
use tacit_oram::{Evicted, Eviction, Opened, Reads};

use super::checkpoint::{PieceNote, PieceSnapshot, SealedPiece};

/// Work that needs the store, or a lot of time. Running one again sends the same requests.
pub enum Job {
    Append(SealedRecord),
    Read(Reads),
    Evict(Eviction),
    SealPiece(PieceSnapshot),
    WritePiece(SealedPiece),
    Collect(Collection),
}

pub enum Outcome {
    Appended(Durable),
    Read(Opened),
    Evicted(Evicted),
    PieceSealed(SealedPiece),
    PieceWritten(PieceNote),
    /// With the garbage that a reader still holds.
    Collected(Vec<Garbage>),
}
