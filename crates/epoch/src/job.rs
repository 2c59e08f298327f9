//! The work that the driver hands out, and the requests that each makes.

use tacit_log::{Appender, Collection, Durable, Garbage, SealedRecord};
use tacit_oram::{Evicted, Eviction, NewBucket, Opened, Reads};
use tacit_store::Store;

use crate::checkpoint::SealedPiece;
use crate::{Error, PieceNote, PieceSnapshot, Result, Timer};

/// Work that needs the store, or a lot of time. Running one again sends the same requests.
pub enum Job {
    /// Appends and pins a record.
    Append(SealedRecord),
    /// Reads and verifies an intent's slots.
    Read(Reads),
    /// Reads a path, and writes it anew.
    Evict(Eviction),
    /// The first half of that, where the writes must leave at a count. It ends a whole multiple of so
    /// many microseconds after the store's answer, which hides how long its own work took.
    Rewrite(Eviction, u64),
    /// The second half, of the eviction with this number.
    WriteBuckets(u64, Vec<NewBucket>),
    /// Seals a piece of the checkpoint, and likewise takes a whole multiple of this time.
    SealPiece(PieceSnapshot, u64),
    /// Writes it.
    WritePiece(SealedPiece),
    /// Writes a manifest and packs, and deletes garbage.
    Collect(Collection),
}

/// What comes of each kind of [`Job`], in the same order.
#[expect(missing_docs, reason = "each is the result of the job that its name says")]
pub enum Outcome {
    Appended(Durable),
    /// With the time of the store's answer.
    Read(Opened, u64),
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

    /// Does it once, unless the local copy gives it damaged bytes.
    pub fn run(&self, log: &Appender, timer: &dyn Timer) -> Result<Outcome> {
        loop {
            match self.attempt(log, timer) {
                Err(Error::Log(tacit_log::Error::Damaged(cause))) if log.store.reject(&cause) => {}
                result => return result,
            }
        }
    }

    fn attempt(&self, log: &Appender, timer: &dyn Timer) -> Result<Outcome> {
        let store = &*log.store;
        Ok(match self {
            Self::Append(record) => Outcome::Appended(log.append(record)?),
            Self::Read(reads) => {
                let (bytes, answered) = (store.read_ranges(reads.ranges())?, timer.now().micros);
                Outcome::Read(verify(reads, bytes, store)?, answered)
            }
            Self::Evict(eviction) => Outcome::Evicted(evict(eviction, store)?),
            Self::Rewrite(eviction, step) => {
                let old = store.get_all(&eviction.sources())?;
                let (evicted, buckets) = in_steps(*step, timer, || eviction.run(old))?;
                Outcome::Rewritten(evicted, buckets)
            }
            Self::WriteBuckets(number, buckets) => {
                write(buckets.iter().cloned(), store)?;
                Outcome::BucketsWritten(*number)
            }
            Self::SealPiece(snapshot, step) => {
                Outcome::PieceSealed(in_steps(*step, timer, || snapshot.seal())?)
            }
            Self::WritePiece(piece) => {
                store.create_once(&piece.note.name(), piece.object.clone())?;
                Outcome::PieceWritten(piece.note)
            }
            Self::Collect(collection) => {
                Outcome::Collected(collection.run(store, timer.now().unix)?)
            }
        })
    }
}

/// Does some work, and then waits until it has taken a whole number of steps, at least one.
pub fn in_steps<T>(step: u64, timer: &dyn Timer, work: impl FnOnce() -> T) -> T {
    let (start, done) = (timer.now().micros, work());
    timer.sleep_until(start + (timer.now().micros - start).max(1).next_multiple_of(step.max(1)));
    done
}

/// Does a [`Job::Read`].
pub fn read(reads: &Reads, store: &dyn Store) -> Result<Opened> {
    verify(reads, store.read_ranges(reads.ranges())?, store)
}

fn verify(reads: &Reads, bytes: Vec<u8>, store: &dyn Store) -> Result<Opened> {
    Ok(reads.open(bytes).inspect_err(|_| store.refresh())?)
}

/// Does a [`Job::Evict`].
pub fn evict(eviction: &Eviction, store: &dyn Store) -> Result<Evicted> {
    let (evicted, buckets) = eviction.run(store.get_all(&eviction.sources())?)?;
    write(buckets, store).map(|()| evicted)
}

fn write(buckets: impl IntoIterator<Item = NewBucket>, store: &dyn Store) -> Result<()> {
    Ok(buckets.into_iter().try_for_each(|(name, object)| store.create_once(&name, object))?)
}
