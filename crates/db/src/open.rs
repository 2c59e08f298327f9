//! Becoming a store's writer, or its standby.

use std::sync::Arc;
use std::time::Duration;

use tacit_audit::Event;
use tacit_log::{Keys, Salt, WriterLock, header};

use crate::io::{self, Foreman, Identity, Standby, Writer, system_rng};
use crate::layout::Layout;
use crate::{Db, Info, Prefetch, Result, Vault};

/// How long a transaction waits for a store that makes no progress. Redis clients resend after 5 s.
const PATIENCE_MS: u64 = 3_500;
const LONG_PATIENCE_MS: u64 = 120_000;

impl Vault {
    /// Becomes the store's one writer, and recovers from any crash.
    ///
    /// **A server on another machine is fenced off, and stops.** [`Vault::open_beside_no_other`]
    /// refuses instead.
    pub fn open(&self) -> Result<Db> {
        self.open_with(PATIENCE_MS)
    }

    /// The same, but transactions wait two minutes for a store that is not answering, not 3.5 s.
    pub fn open_patiently(&self) -> Result<Db> {
        self.open_with(LONG_PATIENCE_MS)
    }

    /// Follows the store's writer, and takes over when that is dead or if there is none.
    ///
    /// It returns at once. Until the takeover, every transaction fails with
    /// [`Error::Unavailable`](crate::Error::Unavailable).
    pub fn stand_by(&self) -> Result<Db> {
        self.stand_by_looking(io::LOOK_EVERY)
    }

    /// The same, with this pause between two looks at a log that stands still.
    #[doc(hidden)]
    pub fn stand_by_looking(&self, pause: Duration) -> Result<Db> {
        let (keys, layout) = self.unlock()?;
        let store = self.on_all_stores(&keys, &layout).store;
        let writer = self.writer(keys, layout, PATIENCE_MS)?;
        header::probe(&*store, Salt::fresh(&mut system_rng()?))?;
        let Identity { keys, layout, .. } = writer.identity.clone();
        let info = writer.info.clone().with_layout(&self.latest_layout(&keys, layout));
        Ok(Db::new(
            Box::new(Standby::start(writer, store, self.home.clone(), pause)?),
            info,
            Some(self),
        ))
    }

    /// [`Vault::open_patiently`], unless a server on any machine is alive.
    pub fn open_beside_no_other(&self) -> Result<Db> {
        drop(self.ensure_no_server()?);
        self.open_patiently()
    }

    fn open_with(&self, patience_ms: u64) -> Result<Db> {
        self.recorder.record(|| Event::Open(tacit_audit::VERSION));
        let traced = self.traced();
        let (keys, layout) = traced.unlock()?;
        self.schedule(&layout)?;
        let lock = self.home.lock(keys.id())?;
        let (writer, mut rng) = (self.writer(keys, layout, patience_ms)?, system_rng()?);
        header::probe(&*traced.store, Salt::fresh(&mut rng))?;
        let engine = io::take_over(&writer.log, &writer.identity, rng, patience_ms, io::clock)?;
        let info = writer.info.clone().with_layout(engine.keeper.layout());
        Ok(Db::new(writer.start(engine, lock)?, info, Some(self)))
    }

    fn traced(&self) -> Self {
        self.observed(Arc::new(self.recorder.clone()))
    }

    fn writer(&self, keys: Arc<Keys>, layout: Layout, patience_ms: u64) -> Result<Writer> {
        let (schedule, pin) = (self.schedule(&layout)?, self.home.pin(keys.id()));
        let (identity, info) = self.identify(keys, layout)?;
        let usual = if schedule.is_some() { Prefetch::Adaptive } else { Prefetch::Off };
        let info = Info { prefetch: self.prefetch.unwrap_or(usual), schedule, ..info };
        // On a connection of its own, an answer to a call never queues behind a bucket.
        let Identity { keys, layout, .. } = &identity;
        let aside = self.striped(self.location.connect(&self.home.access())?, keys, layout);
        let stores = self.striped(Arc::clone(&self.store), keys, layout);
        let store = self.clone().on_store(stores.clone()).traced().store;
        let mut writer = Writer::new((store, aside), pin, identity, info, patience_ms)?;
        let foreman = |workers| Foreman { workers, stores, recorder: self.recorder.clone() };
        writer.foreman = self.workers.clone().map(foreman);
        Ok(writer)
    }

    /// Keeps this machine from starting a server, and says whether the last one is known to have ended.
    fn call_server(&self) -> Result<(WriterLock, tacit_log::Result<()>)> {
        let (keys, salt) = (self.unlock()?.0, Salt::fresh(&mut system_rng()?));
        Ok((self.home.lock(keys.id())?, self.home.check_no_writer(&*self.store, &keys, salt)))
    }

    /// For whoever is to take the log over. It also refuses a log that is damaged or rolled back.
    pub(crate) fn ensure_no_server(&self) -> Result<WriterLock> {
        let (lock, has_ended) = self.call_server()?;
        Ok(has_ended.map(|()| lock)?)
    }

    /// Refuses a store whose server answers from any machine, and keeps this machine from starting one.
    #[doc(hidden)]
    pub fn exclude_servers(&self) -> Result<WriterLock> {
        match self.call_server()? {
            (_, Err(error @ tacit_log::Error::Contended)) => Err(error.into()),
            // A store that is damaged, rolled back or read-only must still give its data back.
            (lock, _) => Ok(lock),
        }
    }
}
