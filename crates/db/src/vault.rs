//! Naming, making and finding a store.

use std::path::Path;
use std::sync::Arc;

use rand::RngExt;
use tacit_audit::Schedule;
use tacit_log::header;
use tacit_log::{History, Home, Keys, Manifest, MasterKey, Salt, StoreId, Striped, decode, encode};
use tacit_store::{Location, Observed, Observer, Store};
use zeroize::Zeroizing;

use crate::engine::Summary;
use crate::io::{self, Identity};
use crate::layout::Layout;
use crate::trace::Recorder;
use crate::{Error, Info, Pace, Prefetch, Result, Settings, Timer, Worker, Workers};

/// The place of a store, and the trusted folder with its key and pin.
///
/// Every method blocks.
#[derive(Clone)]
pub struct Vault {
    pub(crate) location: Location,
    pub(crate) home: Home,
    pub(crate) store: Arc<dyn Store>,
    pace: Pace,
    pub(crate) prefetch: Option<Prefetch>,
    pub(crate) recorder: Recorder,
    pub(crate) trace_lock: Option<Arc<io::TraceLock>>,
    pub(crate) workers: Option<Arc<dyn Workers>>,
    pub(crate) timer: Option<Timer>,
}

impl Vault {
    /// Names a store, which need not exist yet.
    pub fn new(location: Location, home: Home) -> Result<Self> {
        home.check_outside(&location)?;
        let store = location.connect(&home.access())?;
        let (pace, prefetch, recorder, trace_lock, workers, timer) = Default::default();
        Ok(Self { location, home, store, pace, prefetch, recorder, trace_lock, workers, timer })
    }

    /// The same store, to be opened at another pace than on demand.
    pub fn with_pace(self, pace: Pace) -> Self {
        Self { pace, ..self }
    }

    /// The same store, with super blocks. Without this they are adaptive on a clock, and else off.
    pub fn with_prefetch(self, prefetch: Prefetch) -> Self {
        Self { prefetch: Some(prefetch), ..self }
    }

    /// The same store, with every request of a writer added to the trace in this file.
    ///
    /// Nobody else can use the file until the vault and the databases that it opened are dropped.
    pub fn with_trace(self, path: &Path) -> Result<Self> {
        let refuse =
            |error| Error::Refused(format!("cannot keep a trace in {}: {error}", path.display()));
        if self.location.contains(path) {
            return Err(refuse(std::io::Error::other("it is inside the store")));
        }
        let (recorder, lock) = io::record_to(path).map_err(refuse)?;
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
        let (keys, layout) = self.unlock()?;
        Ok(Worker::new(Arc::clone(&keys), self.on_all_stores(&keys, &layout).store))
    }

    /// A connection of its own to the first store, with the keys and the trusted folder.
    #[doc(hidden)]
    pub fn parts(&self) -> Result<(Arc<dyn Store>, Arc<Keys>, Home)> {
        Ok((self.location.connect(&self.home.access())?, self.unlock()?.0, self.home.clone()))
    }

    /// A secret that every machine with the store's key has, and no other.
    #[doc(hidden)]
    pub fn secret(&self, purpose: &str) -> Result<Zeroizing<[u8; 32]>> {
        Ok(self.unlock()?.0.derive("secret", purpose.as_bytes()))
    }

    /// The same store, with an observer before it.
    pub(crate) fn observed(&self, observer: Arc<dyn Observer>) -> Self {
        self.clone().on_store(Arc::new(Observed::new(Arc::clone(&self.store), observer)))
    }

    pub(crate) fn on_store(self, store: Arc<dyn Store>) -> Self {
        Self { store, ..self }
    }

    /// The first store, and through it the others.
    pub(crate) fn striped(
        &self,
        first: Arc<dyn Store>,
        keys: &Arc<Keys>,
        layout: &Layout,
    ) -> Arc<Striped> {
        let access = self.home.access();
        let connect = Box::new(move |location: &Location| location.connect(&access));
        Arc::new(Striped::new(first, Arc::clone(keys), layout.geometry.slot_bytes(), connect))
    }

    pub(crate) fn on_all_stores(&self, keys: &Arc<Keys>, layout: &Layout) -> Self {
        self.clone().on_store(self.striped(Arc::clone(&self.store), keys, layout))
    }

    /// It follows from the first layout, so a pace stays as it is while the store grows.
    pub(crate) fn schedule(&self, layout: &Layout) -> Result<Option<Schedule>> {
        self.pace.schedule(&layout.shape(), !matches!(self.location, Location::Directory(_)))
    }

    /// Makes a new store and its key. Fails if there is a store already.
    pub fn init(&self, settings: &Settings) -> Result<Info> {
        self.init_as(Layout::new(settings)?)
    }

    pub(crate) fn init_as(&self, layout: Layout) -> Result<Info> {
        let name = self.location.to_string();
        self.schedule(&layout)?;
        header::check_none(&*self.store, &name)?;
        self.location.prepare(&self.home.access())?;
        header::check_empty(&*self.store, &name)?;
        let mut rng = io::system_rng()?;
        header::probe(&*self.store, Salt::fresh(&mut rng))?;
        // The key is durable before anything that needs it.
        let (id, key) = (StoreId(rng.random()), MasterKey::generate(&mut rng));
        self.home.add_store(id, &key)?;
        header::write(&*self.store, &Keys::new(id, &key), &encode(&layout), &name)?;
        self.home.remember(&self.location.canonical(), id)?;
        Ok(Info::new(&self.home, id, &layout, true))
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
        match self.unlock() {
            Err(Error::Log(tacit_log::Error::NoStore(_))) => Ok(false),
            found => found.map(|_| true),
        }
    }

    /// The layout at the highest floor. A live writer may collect that at any moment, and whoever reads the
    /// log reports real damage, so the first layout stands in for one that cannot be read.
    pub(crate) fn latest_layout(&self, keys: &Keys, first: Layout) -> Layout {
        let summary = Manifest::highest(&*self.store, keys)
            .and_then(|floor| Summary::of(&floor, first.clone()));
        summary.map_or(first, |summary| summary.layout)
    }

    /// Verifies the store's log to its end, and remembers how far that is. A server may be running.
    pub fn history(&self) -> Result<History> {
        Ok(self.home.history(&*self.store, &self.unlock()?.0)?)
    }

    pub(crate) fn stores_and_keys(&self) -> Result<(Arc<dyn Store>, Arc<Keys>, Layout)> {
        let (keys, layout) = self.unlock()?;
        Ok((self.on_all_stores(&keys, &layout).store, keys, layout))
    }

    /// All the stores as one, and what reading them needs.
    pub(crate) fn reader(&self) -> Result<(Arc<dyn Store>, Identity)> {
        let (store, keys, layout) = self.stores_and_keys()?;
        Ok((store, self.identify(keys, layout)?.0))
    }

    /// The keys, and the layout that the store began with.
    pub(crate) fn unlock(&self) -> Result<(Arc<Keys>, Layout)> {
        let (keys, settings) = self.home.unlock(&*self.store, &self.location)?;
        if settings == header::CLUSTER {
            let location = &self.location;
            return Err(Error::Refused(format!(
                "the store at {location} is a cluster's, which only `tacit cluster` and `tacit key` work on"
            )));
        }
        Ok((Arc::new(keys), decode(&settings, "the header")?))
    }

    pub(crate) fn identify(&self, keys: Arc<Keys>, layout: Layout) -> Result<(Identity, Info)> {
        let pins = self.home.pins(keys.id())?;
        let info = Info::new(&self.home, keys.id(), &layout, !pins.is_empty());
        Ok((Identity { keys, layout, pins, recorder: self.recorder.clone() }, info))
    }
}
