//! A writer's use of the store, threads, the clock and the operating system's randomness.

mod clocked;
mod crew;
mod follower;
mod on_demand;
mod recover;
mod standby;
mod trace_file;
mod workers;
mod writer;

use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;
use tacit_log::Appender;
use tacit_oram::{Evicted, Eviction, NewBucket, Opened, Reads};
use tacit_store::Store;

pub use crew::{Backend, Crew, Message};
pub use follower::Follower;
pub use on_demand::OnDemand;
pub use recover::{Identity, finish_chores, load_checkpoint, read_state, take_over};
pub use standby::{LOOK_EVERY, Standby};
pub use trace_file::{TraceLock, record_to};
pub use workers::{Foreman, Worker, Workers};
pub use writer::Writer;

use crate::engine::{Clock, Job, Outcome};
use crate::{Error, Result};

/// The steady time, in microseconds.
#[expect(clippy::disallowed_methods, reason = "this is where the engine's time comes from")]
pub fn micros() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_micros() as u64
}

#[expect(clippy::disallowed_methods, reason = "this is where the engine's time comes from")]
pub fn clock() -> Clock {
    let unix = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    Clock { unix: unix.as_millis() as u64, steady: micros() / 1000 }
}

#[expect(clippy::disallowed_methods, reason = "this is where the engine's randomness comes from")]
pub fn system_rng() -> Result<ChaCha20Rng> {
    let mut seed = [0; 32];
    aws_lc_rs::rand::fill(&mut seed)
        .map_err(|_| Error::Halted("the system gives no randomness".into()))?;
    Ok(ChaCha20Rng::from_seed(seed))
}

fn read(reads: &Reads, store: &dyn Store) -> Result<Opened> {
    Ok(reads.open(store.read_ranges(reads.ranges())?).inspect_err(|_| store.refresh())?)
}

fn rewrite(eviction: &Eviction, store: &dyn Store) -> Result<(Evicted, Vec<NewBucket>)> {
    Ok(eviction.run(store.get_all(&eviction.sources())?)?)
}

fn write(buckets: impl IntoIterator<Item = NewBucket>, store: &dyn Store) -> Result<()> {
    Ok(buckets.into_iter().try_for_each(|(name, object)| store.create_once(&name, object))?)
}

fn evict(eviction: &Eviction, store: &dyn Store) -> Result<Evicted> {
    let (evicted, buckets) = rewrite(eviction, store)?;
    write(buckets, store).map(|()| evicted)
}

/// Does one job, once.
pub fn run(job: &Job, log: &Appender, clock: Clock) -> Result<Outcome> {
    let store = &*log.store;
    Ok(match job {
        Job::Append(record) => Outcome::Appended(log.append(record)?),
        Job::Read(reads) => Outcome::Read(read(reads, store)?),
        Job::Evict(eviction) => Outcome::Evicted(evict(eviction, store)?),
        Job::Rewrite(eviction) => {
            let (evicted, buckets) = rewrite(eviction, store)?;
            Outcome::Rewritten(evicted, buckets)
        }
        Job::WriteBuckets(number, buckets) => {
            write(buckets.iter().cloned(), store)?;
            Outcome::BucketsWritten(*number)
        }
        Job::SealPiece(snapshot) => Outcome::PieceSealed(snapshot.seal()),
        Job::WritePiece(piece) => {
            store.create_once(&piece.note.name(), piece.object.clone())?;
            Outcome::PieceWritten(piece.note)
        }
        Job::Collect(collection) => Outcome::Collected(collection.run(store, clock.unix)?),
    })
}
