//! The work that the engine hands out, and what comes back.

use tacit_log::{Collection, Durable, Garbage, SealedRecord};
use tacit_oram::{Evicted, Eviction, NewBucket, Opened, Reads};

use super::pieces::{PieceNote, PieceSnapshot, SealedPiece};

/// Work that needs the store, or a lot of time. Running one again sends the same requests.
pub enum Job {
    Append(SealedRecord),
    Read(Reads),
    Evict(Eviction),
    /// The same in two halves, so that the writes can leave on a clock.
    Rewrite(Eviction),
    WriteBuckets(u64, Vec<NewBucket>),
    SealPiece(PieceSnapshot),
    WritePiece(SealedPiece),
    Collect(Collection),
}

pub enum Outcome {
    Appended(Durable),
    Read(Opened),
    Evicted(Evicted),
    Rewritten(Evicted, Vec<NewBucket>),
    /// Those of the eviction with this number.
    BucketsWritten(u64),
    PieceSealed(SealedPiece),
    PieceWritten(PieceNote),
    /// With the garbage that a reader still holds.
    Collected(Vec<Garbage>),
}
