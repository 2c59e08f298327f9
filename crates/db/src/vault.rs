//! Naming, making and finding a store.

use std::path::Path;
use std::sync::Arc;

use tacit_admin::Repository;
use tacit_epoch::{Layout, Recorder};
use tacit_home::{History, Home};
use tacit_log::Keys;
use tacit_store::{Location, Observer, Store};
use zeroize::Zeroizing;

use crate::copy_choice::CopyChoice;
use crate::pace_choice::PaceChoice;
use crate::runtime::{TraceLock, record_to};
use crate::{Error, Info, Pace, Prefetch, Result, Settings, Timer, Worker, Workers};

/// The place of a store, and the trusted folder with its key and pin.
///
/// Every method blocks.
#[derive(Clone)]
pub struct Vault {
    #[doc(hidden)]
    pub repository: Repository,
    pub(crate) pace: PaceChoice,
    pub(crate) copy: CopyChoice,
    pub(crate) saved_spending: crate::spending::Saved,
    pub(crate) recorder: Recorder,
    pub(crate) trace_lock: Option<Arc<TraceLock>>,
    pub(crate) workers: Option<Arc<dyn Workers>>,
    pub(crate) timer: Option<Timer>,
}

impl Vault {
    /// Names a store, which need not exist yet.
    pub fn new(location: Location, home: Home) -> Result<Self> {
        let is_far = !matches!(location, Location::Directory(_));
        let pace = PaceChoice { is_far, ..PaceChoice::default() };
        let repository = Repository::new(location, home)?;
        let (copy, saved_spending, recorder, trace_lock, workers, timer) = Default::default();
        Ok(Self { repository, pace, copy, saved_spending, recorder, trace_lock, workers, timer })
    }

    /// The same store, to be made or opened at this pace, which the store then remembers.
    ///
    /// Without this a store runs at the pace that it was last given, and at [`Pace::Burst`] if it
    /// never was. A standby changes the store's pace only when it takes over.
    pub fn with_pace(self, pace: Pace) -> Self {
        Self { pace: PaceChoice { given: Some(pace), is_temporary: false, ..self.pace }, ..self }
    }

    /// The same, but the store goes on remembering the pace that it has.
    pub fn with_temporary_pace(self, pace: Pace) -> Self {
        Self { pace: PaceChoice { given: Some(pace), is_temporary: true, ..self.pace }, ..self }
    }

    /// The same store, with super blocks. Without this they are adaptive on a clock, and else off.
    pub fn with_prefetch(self, prefetch: Prefetch) -> Self {
        Self { pace: PaceChoice { prefetch: Some(prefetch), ..self.pace }, ..self }
    }

    /// The same store, whose super blocks are adaptive by default on demand too.
    #[doc(hidden)]
    pub fn with_prefetch_on_demand(self) -> Self {
        Self { pace: PaceChoice { prefetches_on_demand: true, ..self.pace }, ..self }
    }

    /// The same store, with every request of a writer added to the trace in this file.
    ///
    /// Nobody else can use the file until the vault and the databases that it opened are dropped.
    pub fn with_trace(self, path: &Path) -> Result<Self> {
        let refuse =
            |error| Error::Refused(format!("cannot keep a trace in {}: {error}", path.display()));
        if self.repository.location.contains(path) {
            return Err(refuse(std::io::Error::other("it is inside the store")));
        }
        let (recorder, lock) = record_to(path).map_err(refuse)?;
        Ok(Self { recorder, trace_lock: Some(Arc::new(lock)), ..self })
    }

    /// The same store, whose writer hands its reads and evictions to these workers when it can.
    ///
    /// On a clock it keeps the evictions, whose writes must leave on time.
    #[doc(hidden)]
    pub fn with_workers(self, workers: Arc<dyn Workers>) -> Self {
        Self { workers: Some(workers), ..self }
    }

    /// The same store, whose transactions are shown to `timer` as they end.
    #[doc(hidden)]
    pub fn with_timer(self, timer: Timer) -> Self {
        Self { timer: Some(timer), ..self }
    }

    /// What a machine needs to work for the store's writer.
    #[doc(hidden)]
    pub fn worker(&self) -> Result<Worker> {
        let (keys, layout) = self.repository.unlock()?;
        Ok(Worker::new(Arc::clone(&keys), self.repository.stores(&keys, &layout)))
    }

    /// A connection of its own to the first store, with the keys and the trusted folder.
    #[doc(hidden)]
    pub fn parts(&self) -> Result<(Arc<dyn Store>, Arc<Keys>, Home)> {
        let Repository { store, home, .. } = self.repository.reconnect()?;
        Ok((store, self.repository.unlock()?.0, home))
    }

    /// A secret that every machine with the store's key has, and no other.
    #[doc(hidden)]
    pub fn secret(&self, purpose: &str) -> Result<Zeroizing<[u8; 32]>> {
        Ok(self.repository.unlock()?.0.derive("secret", purpose.as_bytes()))
    }

    /// The same store, with an observer before it.
    pub(crate) fn observed(&self, observer: Arc<dyn Observer>) -> Self {
        Self { repository: self.repository.observed(observer), ..self.clone() }
    }

    /// Makes a new store and its key. Fails if there is a store already.
    pub fn init(&self, settings: &Settings) -> Result<Info> {
        // Sizes that cannot work are refused before any folder is made.
        self.pace.check(&Layout::new(settings)?)?;
        let room = self.repository.prepare()?;
        let layout = Layout { pace: self.pace.to_remember(), ..Layout::within(settings, room)? };
        self.pace.check(&layout)?;
        Ok(Info::new(&self.repository.home, self.repository.create(&layout)?, &layout, true))
    }

    /// Makes a store unless there is one, and returns whether it did.
    ///
    /// Fails where this machine has seen a store that is now gone: a volume that is not mounted
    /// must not pass for an empty database.
    pub fn create_if_new(&self, settings: &Settings) -> Result<bool> {
        if self.exists()? { Ok(false) } else { self.init(settings).map(|_| true) }
    }

    /// Whether there is a store. It fails if that is gone, or cannot be opened with this key.
    pub fn exists(&self) -> Result<bool> {
        match self.repository.unlock() {
            Err(Error::Log(tacit_log::Error::NoStore(_))) => Ok(false),
            found => found.map(|_| true),
        }
    }

    /// Verifies the store's log to its end, and remembers how far that is. A server may be running.
    pub fn history(&self) -> Result<History> {
        let Repository { home, store, .. } = &self.repository;
        let keys = self.repository.unlock()?.0;
        let freshness = self.repository.refresh_pins(&keys)?;
        let mut history = home.history(&**store, &keys)?;
        history.pinned = freshness.covers(history.fence());
        Ok(history)
    }
}
