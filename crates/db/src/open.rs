//! Becoming a store's writer, or its standby.

use std::sync::Arc;
use std::time::Duration;

use tacit_audit::Event;
use tacit_epoch::{Identity, Layout, system_rng, take_over};
use tacit_log::{Keys, Salt, header};
use tacit_store::Observed;

use crate::offload::Offload;
use crate::runtime::{POLL_EVERY, Standby, Writer};
use crate::{Db, Info, Prefetch, Result, Vault};

/// How long a client waits for a store, or another machine, that makes no progress. Redis clients
/// send a command again after 5 s.
pub const TIME_LIMIT: Duration = Duration::from_millis(3500);
const LONG_TIME_LIMIT: Duration = Duration::from_secs(120);

impl Vault {
    /// Becomes the store's one writer, and recovers from any crash.
    ///
    /// **A server on another machine is fenced off, and stops.** [`Vault::open_beside_no_other`]
    /// refuses instead.
    pub fn open(&self) -> Result<Db> {
        self.open_with(TIME_LIMIT)
    }

    /// The same, but transactions wait two minutes for a store that is not answering, not 3.5 s.
    pub fn open_patiently(&self) -> Result<Db> {
        self.open_with(LONG_TIME_LIMIT)
    }

    /// Follows the store's writer, and takes over when that is dead or if there is none.
    ///
    /// It returns at once. Until the takeover, every transaction fails with
    /// [`Error::Unavailable`](crate::Error::Unavailable).
    pub fn stand_by(&self) -> Result<Db> {
        self.stand_by_looking(POLL_EVERY)
    }

    /// The same, with this pause between two polls of a log that stands still.
    #[doc(hidden)]
    pub fn stand_by_looking(&self, pause: Duration) -> Result<Db> {
        let (keys, layout) = self.repository.unlock()?;
        let stores = self.repository.stores(&keys, &layout);
        let writer = self.writer(Arc::clone(&keys), layout.clone(), TIME_LIMIT)?;
        header::probe(&*stores, Salt::fresh(&mut system_rng()?))?;
        let info = writer.info.clone().with_layout(&self.repository.latest_layout(&keys, layout));
        let standby = Standby::start(writer, stores, self.repository.home.clone(), pause)?;
        Ok(Db::new(Box::new(standby), info, Some(self)))
    }

    /// [`Vault::open_patiently`], unless a server on any machine is alive.
    pub fn open_beside_no_other(&self) -> Result<Db> {
        drop(self.repository.ensure_no_server()?);
        self.open_patiently()
    }

    fn open_with(&self, time_limit: Duration) -> Result<Db> {
        self.recorder.record(|| Event::Open(tacit_audit::VERSION));
        let traced = self.repository.observed(Arc::new(self.recorder.clone()));
        let (keys, layout) = traced.unlock()?;
        self.schedule(&layout)?;
        let lock = traced.home.lock(keys.id())?;
        let (writer, mut rng) = (self.writer(keys, layout, time_limit)?, system_rng()?);
        header::probe(&*traced.store, Salt::fresh(&mut rng))?;
        let recovered = take_over(&writer.log, &writer.identity, rng, self.recorder.clone())?;
        let info = writer.info.clone().with_layout(&recovered.0.storage().layout);
        Ok(Db::new(Box::new(writer.start(recovered, lock)?), info, Some(self)))
    }

    fn writer(&self, keys: Arc<Keys>, layout: Layout, time_limit: Duration) -> Result<Writer> {
        let (home, schedule) = (&self.repository.home, self.schedule(&layout)?);
        let (pin, pins) = (home.pin(keys.id()), home.pins(keys.id())?);
        let usual = if schedule.is_some() { Prefetch::Adaptive } else { Prefetch::Off };
        let info = Info::new(home, keys.id(), &layout, !pins.is_empty());
        let (prefetch, ladder) = (self.prefetch.unwrap_or(usual), self.ladder(&layout));
        let info = Info { prefetch, ladder, schedule, ..info };
        // On a connection of its own, the answer to a liveness probe never queues behind a bucket.
        let control = self.repository.reconnect()?.stores(&keys, &layout);
        let (stores, recorder) = (self.repository.stores(&keys, &layout), self.recorder.clone());
        let traced = Arc::new(Observed::new(stores.clone(), Arc::new(recorder.clone())));
        let identity = Identity { keys, layout, pins };
        let mut writer = Writer::new((traced, control), pin, identity, info, time_limit)?;
        writer.recorder = recorder.clone();
        writer.offload = self.workers.clone().map(|workers| Offload { workers, stores, recorder });
        Ok(writer)
    }
}
