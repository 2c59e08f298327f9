//! Becoming a store's writer, or its standby.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use tacit_audit::Event;
use tacit_epoch::{Identity, Layout, system_rng, take_over};
use tacit_kv::records::Records;
use tacit_log::{Keys, Salt, header};
use tacit_store::{Meter, Observed, Store};

use crate::offload::Offload;
use crate::runtime::{POLL_EVERY, Standby, Writer};
use crate::{Db, Info, Result, Vault};

/// How long a client waits for a store, or another machine, that makes no progress. A Redis client's
/// writes have a shorter limit of their own, since it may send them again.
pub const TIME_LIMIT: Duration = Duration::from_millis(3500);
const LONG_TIME_LIMIT: Duration = Duration::from_secs(120);

impl Vault {
    /// Becomes the store's one writer, and recovers from any crash.
    ///
    /// **A server on another machine is fenced off, and stops.** [`Vault::open_beside_no_other`]
    /// refuses instead.
    pub fn open(&self) -> Result<Db> {
        self.open_with(TIME_LIMIT, true)
    }

    /// The same, but transactions wait two minutes for a store that is not answering, not 3.5 s.
    pub fn open_patiently(&self) -> Result<Db> {
        self.open_with(LONG_TIME_LIMIT, true)
    }

    /// Follows the store's writer, and takes over when that is dead or if there is none.
    ///
    /// It returns at once. Until the takeover, every transaction fails with
    /// [`Error::Unavailable`](crate::Error::Unavailable), and [`Db::info`] follows the store's pace.
    pub fn stand_by(&self) -> Result<Db> {
        self.stand_by_looking(POLL_EVERY)
    }

    /// The same, with this pause between two polls of a log that stands still.
    #[doc(hidden)]
    pub fn stand_by_looking(&self, pause: Duration) -> Result<Db> {
        let (keys, layout) = self.repository.unlock()?;
        let stores = self.repository.stores(&keys, &layout);
        let mut writer = self.writer(Arc::clone(&keys), layout.clone(), TIME_LIMIT)?;
        header::probe(&*stores, Salt::fresh(&mut system_rng()?))?;
        // The standby corrects this from the log, before it names a writer or takes over.
        let latest = self.repository.latest_layout(&keys, layout.clone());
        writer.info = self.pace.describe(&writer.info, &layout, &latest)?;
        let (info, home) = (writer.info.clone(), self.repository.home.clone());
        let standby = Standby::start((writer, self.pace.clone()), stores, home, pause)?;
        Ok(Db::new(Box::new(standby), info, Some(self)))
    }

    /// [`Vault::open_patiently`], unless a server on any machine is alive.
    pub fn open_beside_no_other(&self) -> Result<Db> {
        self.open_with(LONG_TIME_LIMIT, false)
    }

    /// The same with the time limit of [`Vault::open`].
    #[doc(hidden)]
    pub fn open_unless_served(&self) -> Result<Db> {
        self.open_with(TIME_LIMIT, false)
    }

    fn open_with(&self, time_limit: Duration, replaces_live_writer: bool) -> Result<Db> {
        self.recorder.record(|| Event::Open(tacit_audit::VERSION));
        let traced = self.repository.observed(Arc::new(self.recorder.clone()));
        let (keys, layout) = traced.unlock()?;
        self.pace.check(&layout)?;
        let lock = traced.home.lock(keys.id())?;
        // Any other way to open it goes on only if no writer is there to vouch.
        let freshness = match replaces_live_writer {
            true => self.repository.refresh_pins(&keys)?,
            false => traced.home.freshness(keys.id()),
        };
        let last_fence = Cell::default();
        let (mut writer, mut rng) = (self.writer(keys, layout, time_limit)?, system_rng()?);
        header::probe(&*traced.store, Salt::fresh(&mut rng))?;
        let (id, salt) = (writer.identity.keys.id(), Salt::fresh(&mut rng));
        let may_replace = |fence| {
            last_fence.set(fence);
            match replaces_live_writer {
                true => Ok(()),
                false => traced.home.check_ended(&*self.repository.store, id, fence, salt),
            }
        };
        let recorder = self.recorder.clone();
        // Recovery reads the checkpoint from it, if it can.
        writer.copy.iter().for_each(|copy| drop(copy.attach()));
        let mut recovered =
            take_over::<Records>(&writer.log, &writer.identity, rng, recorder, may_replace)?;
        let (first, now) = (&writer.identity.layout, &recovered.0.storage().layout);
        writer.info = self.pace.describe(&writer.info, first, now)?;
        writer.info.pinned = freshness.covers(last_fence.get());
        writer.info.last_written = recovered.1.last_written;
        writer.take_copy(&recovered.0);
        self.pace.remember(&mut recovered, &writer.log)?;
        Ok(Db::new(Box::new(writer.start(recovered, lock)?), writer.info.clone(), Some(self)))
    }

    /// Its `info` has yet to be given the pace, which is known only once the log has been read.
    fn writer(&self, keys: Arc<Keys>, layout: Layout, time_limit: Duration) -> Result<Writer> {
        let home = &self.repository.home;
        let (pin, pins) = (home.pin(keys.id()), home.pins(keys.id())?);
        // A standby says at its takeover if it cannot rule out a rollback.
        let info = Info::new(home, keys.id(), &layout, true);
        // On a connection of its own, the answer to a liveness probe never queues behind a bucket.
        let control = self.repository.reconnect()?.stores(&keys, &layout);
        let (stores, recorder) = (self.repository.stores(&keys, &layout), self.recorder.clone());
        let meter = Arc::<Meter>::default();
        let metered: Arc<dyn Store> = Arc::new(Observed::new(stores.clone(), meter.clone()));
        let copy = self.local_copy(keys.id(), Arc::clone(&metered))?;
        let first = copy.clone().map_or(metered, |copy| copy);
        let traced = Arc::new(Observed::new(first, Arc::new(recorder.clone())));
        let identity = Identity { spill: home.spill(keys.id()), keys, layout, pins };
        let mut writer = Writer::new((traced, control, meter), pin, identity, info, time_limit)?;
        (writer.recorder, writer.copy, writer.pass) = (recorder.clone(), copy, self.copy.pass);
        writer.offload = self.workers.clone().map(|workers| Offload { workers, stores, recorder });
        Ok(writer)
    }
}
