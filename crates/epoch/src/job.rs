//! The work that the driver hands out, and the requests that each makes.

use tacit_log::{Appender, Collection, Durable, Garbage, SealedRecord};
use tacit_oram::{Evicted, Eviction, NewBucket, Opened, Reads};
use tacit_store::Store;

use crate::checkpoint::SealedPiece;
use crate::{PieceNote, PieceSnapshot, Result};

/// Work that needs the store, or a lot of time. Running one again sends the same requests.
pub enum Job {
    /// Appends and pins a record.
    Append(SealedRecord),
    /// Reads and verifies an intent's slots.
    Read(Reads),
    /// Reads a path, and writes it anew.
    Evict(Eviction),
    /// The first half of that, where the writes must leave at a count.
    Rewrite(Eviction),
    /// The second half, of the eviction with this number.
    WriteBuckets(u64, Vec<NewBucket>),
    /// Seals a piece of the checkpoint.
    SealPiece(PieceSnapshot),
    /// Writes it.
    WritePiece(SealedPiece),
    /// Writes a manifest and packs, and deletes garbage.
    Collect(Collection),
}

/// What comes of each kind of [`Job`], in the same order.
#[expect(missing_docs, reason = "each is the result of the job that its name says")]
pub enum Outcome {
    Appended(Durable),
    Read(Opened),
    Evicted(Evicted),
    Rewritten(Evicted, Vec<NewBucket>),
    BucketsWritten(u64),
    PieceSealed(SealedPiece),
    PieceWritten(PieceNote),
    /// With the garbage that a reader's lease still covers.
    Collected(Vec<Garbage>),
}

impl Job {
    /// Whether the epoch waits for it.
    pub fn is_foreground(&self) -> bool {
        matches!(self, Self::Append(_) | Self::Read(_))
    }

    /// Does it once. `now` is in Unix milliseconds.
    pub fn run(&self, log: &Appender, now: u64) -> Result<Outcome> {
        let store = &*log.store;
        Ok(match self {
            Self::Append(record) => Outcome::Appended(log.append(record)?),
            Self::Read(reads) => Outcome::Read(read(reads, store)?),
            Self::Evict(eviction) => Outcome::Evicted(evict(eviction, store)?),
            Self::Rewrite(eviction) => {
                let (evicted, buckets) = rewrite(eviction, store)?;
                Outcome::Rewritten(evicted, buckets)
            }
            Self::WriteBuckets(number, buckets) => {
                write(buckets.iter().cloned(), store)?;
                Outcome::BucketsWritten(*number)
            }
            Self::SealPiece(snapshot) => Outcome::PieceSealed(snapshot.seal()),
            Self::WritePiece(piece) => {
                store.create_once(&piece.note.name(), piece.object.clone())?;
                Outcome::PieceWritten(piece.note)
            }
            Self::Collect(collection) => Outcome::Collected(collection.run(store, now)?),
        })
    }
}

/// Does a [`Job::Read`].
pub fn read(reads: &Reads, store: &dyn Store) -> Result<Opened> {
    Ok(reads.open(store.read_ranges(reads.ranges())?).inspect_err(|_| store.refresh())?)
}

/// Does a [`Job::Evict`].
pub fn evict(eviction: &Eviction, store: &dyn Store) -> Result<Evicted> {
    let (evicted, buckets) = rewrite(eviction, store)?;
    write(buckets, store).map(|()| evicted)
}

fn rewrite(eviction: &Eviction, store: &dyn Store) -> Result<(Evicted, Vec<NewBucket>)> {
    Ok(eviction.run(store.get_all(&eviction.sources())?)?)
}

fn write(buckets: impl IntoIterator<Item = NewBucket>, store: &dyn Store) -> Result<()> {
    Ok(buckets.into_iter().try_for_each(|(name, object)| store.create_once(&name, object))?)
}
