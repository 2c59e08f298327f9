//! Handing reads and evictions to other trusted machines, and carrying them out there.
//!
//! A worker request sends the store the same requests and the same bytes wherever it runs. So a proxy that
//! gets no answer does it again itself, and a worker that was only slow does no harm.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tacit_epoch::{Clock, Job, Outcome, Recorder, Timer, evict, read};
use tacit_log::{Keys, Striped};
use tacit_oram::WorkerRequest;
use tacit_store::{Observer, Request, Store};

use crate::Result;

/// Less than clients wait, so that the proxy still has the time to read.
const READ_TIME_LIMIT: Duration = Duration::from_millis(2500);
const EVICTION_TIME_LIMIT: Duration = Duration::from_secs(30);
/// This often a worker closes the files that it has open, which the proxy may have deleted.
const REFRESH_MS: u64 = 10_000;

/// The way to some [`Worker`]s. Requests and answers hold data, so it must be private and authentic.
pub trait Workers: Send + Sync {
    /// How many are connected.
    fn count(&self) -> u64;

    /// The bytes of all requests and answers so far.
    fn bytes(&self) -> u64;

    /// Blocks until one has answered. Returns `None` if none is free, or it fails or takes too long.
    fn ask(&self, request: Vec<u8>, time_limit: Duration) -> Option<Vec<u8>>;
}

/// A proxy's workers, the stores that they must use, and the trace that their requests belong in.
#[derive(Clone)]
pub struct Offload {
    pub workers: Arc<dyn Workers>,
    pub stores: Arc<Striped>,
    pub recorder: Recorder,
}

impl Offload {
    /// Has a worker do a job, if one can.
    pub fn delegate(&self, job: &Job, timer: &dyn Timer) -> Option<Outcome> {
        let Self { workers, stores, recorder } = self;
        match job {
            _ if workers.count() == 0 => None,
            Job::Read(reads) => {
                let request = Request::Ranges(reads.ranges());
                recorder.before(&request).ok()?;
                let opened = reads.answered(workers.ask(reads.request(), READ_TIME_LIMIT)?).ok()?;
                recorder.after(&request, 0).ok().map(|()| Outcome::Read(opened, timer.now().micros))
            }
            Job::Evict(eviction) => {
                let evicted = eviction
                    .answered(&workers.ask(eviction.request(), EVICTION_TIME_LIMIT)?)
                    .ok()?;
                // A worker that was given a copy of the store would take the only buckets with it.
                let names: Vec<_> =
                    eviction.targets().iter().map(|it| Arc::clone(&it.name)).collect();
                let warn = |error: &_| {
                    tracing::warn!("a worker's buckets are not in this server's store: {error}")
                };
                stores.check_present(&names).inspect_err(warn).ok()?;
                let sources = eviction.sources();
                let creates =
                    eviction.targets().iter().map(|it| Request::Create(&it.name, it.bytes));
                for request in [Request::Get(&sources)].into_iter().chain(creates) {
                    recorder.before(&request).and_then(|()| recorder.after(&request, 0)).ok()?;
                }
                Some(Outcome::Evicted(evicted))
            }
            _ => None,
        }
    }
}

/// Carries out a proxy's requests on its store. It keeps nothing from one to the next.
pub struct Worker {
    keys: Arc<Keys>,
    store: Arc<dyn Store>,
    /// The period of [`REFRESH_MS`] in which its last request fell.
    period: AtomicU64,
}

impl Worker {
    pub(crate) fn new(keys: Arc<Keys>, store: Arc<dyn Store>) -> Self {
        Self { keys, store, period: AtomicU64::new(0) }
    }

    /// Blocks until it has the answer.
    pub fn run(&self, request: &[u8]) -> Result<Vec<u8>> {
        let period = Clock::now().steady() / REFRESH_MS;
        if self.period.swap(period, Ordering::Relaxed) != period {
            self.store.refresh();
        }
        Ok(match WorkerRequest::decode(request, &self.keys)? {
            WorkerRequest::Read(reads) => reads.answer(&read(&reads, &*self.store)?),
            WorkerRequest::Evict(eviction) => evict(&eviction, &*self.store)?.answer(),
        })
    }
}
