//! One epoch of a store, read beside its writer without fencing it.

use std::sync::Arc;

use tacit_log::{Home, Mark, ReadLease, Salt};
use tacit_store::Store;

use super::survivors::{Gaps, read_survivors};
use crate::engine::State;
use crate::io::{Identity, clock, read_state, system_rng};
use crate::{Info, Result, Stats, Vault};

/// One committed epoch of a store, which no writer collects while this lasts.
pub struct Snapshot {
    pub(super) info: Info,
    pub(super) stats: Stats,
    pub(super) state: State,
    pub(super) store: Arc<dyn Store>,
    pub(super) hold: Claim,
    pub(super) home: Home,
    /// What is known to be damaged, if that is to be worked around.
    pub(super) gaps: Gaps,
}

/// A hold, if the store lets one be taken.
#[derive(Default)]
pub(super) struct Claim(Option<ReadLease>);

impl Claim {
    /// A store that is read-only or full must still give its data back.
    pub fn new(store: &Arc<dyn Store>) -> Result<Self> {
        let hold = ReadLease::new(Arc::clone(store), Salt::fresh(&mut system_rng()?), clock().unix);
        let warn = |error: &_| {
            tracing::warn!("reading without a hold, which fails if a server is writing: {error}")
        };
        Ok(Self(hold.inspect_err(warn).ok()))
    }

    pub fn renew(&mut self) -> tacit_log::Result<()> {
        self.0.iter_mut().try_for_each(|hold| hold.renew(clock().unix))
    }

    pub fn narrow(&mut self, tail: Mark) -> tacit_log::Result<()> {
        self.0.iter_mut().try_for_each(|hold| hold.narrow(tail.number, clock().unix))
    }
}

impl Snapshot {
    pub(super) fn new(
        (mut state, tail, mut gaps): (State, Mark, Gaps),
        (store, mut hold): (Arc<dyn Store>, Claim),
        home: Home,
        pinned: bool,
    ) -> Result<Self> {
        hold.narrow(tail)?;
        gaps.finish(&mut state)?;
        state.records.expire(clock().unix, |_, _| {});
        let info = Info::new(&home, state.keys.id(), &state.layout, pinned);
        Ok(Self {
            info,
            stats: Stats::default().with_state(&state, tail),
            state,
            store,
            hold,
            home,
            gaps,
        })
    }

    pub(crate) fn take((store, identity): (Arc<dyn Store>, Identity), home: &Home) -> Result<Self> {
        let mut hold = Claim::new(&store)?;
        let (state, replay) = read_state(&*store, &identity, || hold.renew())?;
        let read = (state, replay.chain().tail(), Gaps::default());
        drop(replay);
        Self::new(read, (store, hold), home.clone(), !identity.pins.is_empty())
    }

    /// The store's settings and shape.
    pub fn info(&self) -> &Info {
        &self.info
    }

    /// The store's counters at this epoch.
    pub fn stats(&self) -> Stats {
        self.stats
    }
}

impl Vault {
    /// Reads the store's last committed epoch. A server may be running meanwhile.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Snapshot::take(self.reader()?, &self.home)
    }

    /// The same, though the store has been rolled back. Its one use is [`Vault::rebuild`].
    #[doc(hidden)]
    pub fn snapshot_of_rollback(&self) -> Result<Snapshot> {
        let (store, keys, layout) = self.stores_and_keys()?;
        let identity = Identity { keys, layout, pins: Vec::new(), recorder: Default::default() };
        Snapshot::take((store, identity), &self.home)
    }

    /// As much of the last epoch as survives, for [`Snapshot::check`] and [`Vault::salvage`].
    #[doc(hidden)]
    pub fn survey(&self) -> Result<Snapshot> {
        let (store, identity) = self.reader()?;
        let mut hold = Claim::new(&store)?;
        let read = read_survivors(&*store, &identity, || hold.renew())?;
        Snapshot::new(read, (store, hold), self.home.clone(), !identity.pins.is_empty())
    }
}
