//! The pace that a writer runs at: the one that it was given, or else the one that the store
//! remembers in its layout.

use std::fmt;
use std::time::Duration;

use tacit_epoch::{Clock, Driver, Input, Layout, Mode, PaceKind, Reconfig, StoredPace};
use tacit_kv::records::Records;
use tacit_log::Appender;

use crate::{Batches, Error, Info, Pace, Prefetch, Result};

/// What a [`Vault`](crate::Vault) has been told of the pace, and of the prefetch that goes with it.
#[derive(Clone, Default)]
pub(crate) struct PaceChoice {
    pub given: Option<Pace>,
    /// Whether the store goes on remembering its own pace, in spite of `given`.
    pub is_temporary: bool,
    pub prefetch: Option<Prefetch>,
    /// Whether prefetch is on by default on demand, as it is on a clock.
    pub prefetches_on_demand: bool,
    /// Whether the store is across a network, which decides the sizes that were not given.
    pub is_far: bool,
}

impl PaceChoice {
    /// What the store is to remember in place of its own pace.
    pub fn to_remember(&self) -> Option<StoredPace> {
        self.given.as_ref().filter(|_| !self.is_temporary).map(Pace::stored)
    }

    /// Refuses a given pace that cannot work on a store that began with this layout.
    pub fn check(&self, first: &Layout) -> Result<()> {
        self.given.iter().try_for_each(|pace| pace.schedule(first, self.is_far).map(drop))
    }

    /// Adds the pace to the description of a store that now has this layout.
    ///
    /// The sizes follow from the first layout, so that they stay as they are while the store grows.
    pub fn describe(&self, info: &Info, first: &Layout, now: &Layout) -> Result<Info> {
        let info = info.clone().with_layout(now);
        let pace = self.given.clone().unwrap_or(info.pace);
        let schedule = pace.schedule(first, self.is_far).map_err(|error| match self.given {
            Some(_) => error,
            None => Error::Settings(format!(
                "the store remembers a {pace} pace, and needs another here: {error}"
            )),
        })?;
        let prefetches = schedule.is_some() || pace == Pace::OnDemand && self.prefetches_on_demand;
        let usual = if prefetches { Prefetch::Adaptive } else { Prefetch::Off };
        let (prefetch, ladder) = (self.prefetch.unwrap_or(usual), pace.ladder(first, self.is_far));
        Ok(Info { pace, ladder, schedule, prefetch, ..info })
    }

    /// Has a log that was just taken over remember the given pace. Once this returns, a pinned
    /// record and a manifest have it.
    pub fn remember(
        &self,
        (driver, records): &mut (Driver, Records),
        log: &Appender,
    ) -> Result<()> {
        let pace = self.to_remember();
        if pace.is_some() && pace != driver.storage().layout.pace {
            driver.handle(Input::Reconfigure(Reconfig { pace, ..Reconfig::default() }), 0);
            driver.run_standalone(Mode::Flushing, records, log, Clock::now, |_| ())?;
        }
        Ok(())
    }
}

impl Pace {
    /// Whether the store can learn more of the workload at this pace than at the other.
    #[doc(hidden)]
    pub fn shows_more_than(&self, other: &Self) -> bool {
        let rank = |pace: &Self| match pace {
            Self::Fixed(_) => (0, Duration::ZERO),
            Self::Stepped(_, window) => (1, Duration::MAX - *window),
            Self::Burst => (2, Duration::ZERO),
            Self::OnDemand => (3, Duration::ZERO),
        };
        rank(self) > rank(other)
    }

    fn stored(&self) -> StoredPace {
        let (kind, batches, window) = match self.clone() {
            Self::Fixed(batches) => (PaceKind::Fixed, batches, None),
            Self::Stepped(batches, window) => (PaceKind::Stepped, batches, Some(window)),
            Self::Burst => (PaceKind::Burst, Batches::default(), None),
            Self::OnDemand => (PaceKind::OnDemand, Batches::default(), None),
        };
        let micros = |time: Option<Duration>| {
            time.and_then(|time| time.as_micros().try_into().ok()).unwrap_or(u64::MAX)
        };
        StoredPace {
            kind,
            rate: batches.rate.map_or(u64::MAX, f64::to_bits),
            interval: micros(batches.interval),
            read_batches: batches.read_batches.unwrap_or(u32::MAX),
            read_batch: batches.read_batch.unwrap_or(u32::MAX),
            write_batch: batches.write_batch.unwrap_or(u32::MAX),
            window: micros(window),
        }
    }

    pub(crate) fn from_stored(stored: StoredPace) -> Self {
        let wide = |size| (size != u64::MAX).then_some(size);
        let narrow = |size| (size != u32::MAX).then_some(size);
        let batches = Batches {
            rate: wide(stored.rate).map(f64::from_bits),
            interval: wide(stored.interval).map(Duration::from_micros),
            read_batches: narrow(stored.read_batches),
            read_batch: narrow(stored.read_batch),
            write_batch: narrow(stored.write_batch),
        };
        match stored.kind {
            PaceKind::Fixed => Self::Fixed(batches),
            PaceKind::Stepped => Self::Stepped(batches, Duration::from_micros(stored.window)),
            PaceKind::Burst => Self::Burst,
            PaceKind::OnDemand => Self::OnDemand,
        }
    }
}

/// Its name on the command line.
impl fmt::Display for Pace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Fixed(_) => "fixed",
            Self::Stepped(..) => "stepped",
            Self::Burst => "burst",
            Self::OnDemand => "on-demand",
        })
    }
}
