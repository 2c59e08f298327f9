//! One epoch of a store, read beside its writer without fencing it.

use std::sync::Arc;

use tacit_epoch::{Clock, Identity, read_state, system_rng};
use tacit_home::{Freshness, Home};
use tacit_kv::Result;
use tacit_log::{Mark, ReadLease, Salt};
use tacit_pager::guard;
use tacit_store::Store;

use crate::survivors::{Gaps, read_survivors};
use crate::{Repository, State};

/// One committed epoch of a store, which no writer collects while this lasts.
pub struct Snapshot {
    /// The state after it.
    pub state: State,
    /// Its record.
    pub tail: Mark,
    /// The trusted folder.
    pub home: Home,
    /// Whether this machine can rule out a rollback.
    pub pinned: bool,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) lease: OptionalLease,
    /// What is known to be damaged, if that is to be worked around.
    pub(crate) gaps: Gaps,
}

/// A read lease, if the store lets one be taken.
#[derive(Default)]
pub struct OptionalLease(Option<ReadLease>);

impl OptionalLease {
    /// A store that is read-only or full must still give its data back.
    pub fn new(store: Arc<dyn Store>) -> Result<Self> {
        let lease = ReadLease::new(store, Salt::fresh(&mut system_rng()?), Clock::now().unix);
        let warn = |error: &_| {
            tracing::warn!("reading without a lease, which fails if a server is writing: {error}")
        };
        Ok(Self(lease.inspect_err(warn).ok()))
    }

    /// Extends it, if that is due.
    pub fn renew(&mut self) -> tacit_log::Result<()> {
        self.0.iter_mut().try_for_each(|lease| lease.renew(Clock::now().unix))
    }

    /// Keeps only the objects that were current at `tail`.
    pub fn narrow(&mut self, tail: Mark) -> tacit_log::Result<()> {
        self.0.iter_mut().try_for_each(|lease| lease.narrow(tail.number, Clock::now().unix))
    }
}

impl Snapshot {
    pub(crate) fn new(
        (mut state, tail, mut gaps): (State, Mark, Gaps),
        (store, mut lease): (Arc<dyn Store>, OptionalLease),
        home: Home,
        pinned: bool,
    ) -> Result<Self> {
        lease.narrow(tail)?;
        guard(|| {
            gaps.finish(&mut state).map(|()| state.index.expire(Clock::now().unix, |_, _| {}))
        })?;
        Ok(Self { state, tail, home, pinned, store, lease, gaps })
    }

    /// Reads a store's last committed epoch.
    pub fn take(
        store: Arc<dyn Store>,
        identity: &Identity,
        home: &Home,
        freshness: Freshness,
    ) -> Result<Self> {
        let mut lease = OptionalLease::new(Arc::clone(&store))?;
        let (state, replay) = read_state(&*store, identity, || lease.renew())?;
        let read = (state, replay.chain().tail(), Gaps::default());
        let pinned = freshness.covers(replay.chain().fence());
        drop(replay);
        Self::new(read, (store, lease), home.clone(), pinned)
    }

    /// The keys that have a value which is marked as lost.
    pub fn lost(&self) -> Vec<crate::Lost> {
        crate::losses::lost_keys(&self.state.index)
    }
}

impl Repository {
    /// Reads the store's last committed epoch.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let (stores, identity, freshness) = self.fresh_reader()?;
        Snapshot::take(stores, &identity, &self.home, freshness)
    }

    /// The same without waiting for a writer to vouch for it, for a look at the store's settings.
    pub fn snapshot_on_trust(&self) -> Result<Snapshot> {
        let (stores, identity) = self.reader()?;
        Snapshot::take(stores, &identity, &self.home, Freshness::default())
    }

    /// The same, though the store has been rolled back. Its one use is [`Repository::rebuild`].
    pub fn snapshot_of_rollback(&self) -> Result<Snapshot> {
        let (keys, layout) = self.unlock()?;
        let stores = self.stores(&keys, &layout);
        Snapshot::take(
            stores,
            &Identity { spill: self.home.spill(keys.id()), keys, layout, pins: Vec::new() },
            &self.home,
            Freshness::default(),
        )
    }

    /// As much of the last epoch as survives, for [`Snapshot::check`] and [`Repository::salvage`].
    pub fn snapshot_of_damaged(&self) -> Result<Snapshot> {
        let (stores, identity, freshness) = self.fresh_reader()?;
        let mut lease = OptionalLease::new(stores.clone())?;
        let read = guard(|| read_survivors(&*stores, &identity, || lease.renew()))?;
        let pinned = freshness.verifies(read.2.fence, read.1);
        Snapshot::new(read, (stores, lease), self.home.clone(), pinned)
    }
}
