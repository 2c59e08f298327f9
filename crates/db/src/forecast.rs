//! What a store will ask of its provider and of its proxy, worked out before it is made.

use std::time::Duration;

use tacit_audit::{Shape, Usage};
use tacit_epoch::{Layout, Rung};
use tacit_home::Home;
use tacit_log::StoreId;
use tacit_log::liveness::ANSWER_EVERY_MS;

use crate::{Info, Pace, Result, Settings, Vault};

/// A writer polls for a liveness probe, for a fence and for a reconfiguration request.
const POLLS: f64 = 3.0 * 1000.0 / ANSWER_EVERY_MS as f64;

/// The load on a server.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// The accesses in a second, on average.
    pub accesses: f64,
    /// How many of them arrive together.
    pub together: f64,
    /// What a request to the store takes.
    pub round_trip: Duration,
}

/// A store that has not been made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Forecast {
    /// Its shape and its schedule. It has no id and no key.
    pub info: Info,
    /// The proxy's memory with a full key directory.
    pub memory: u64,
    /// Its usage of a cloud store under the load.
    pub busy: Usage,
    /// The same with no client.
    pub idle: Usage,
}

fn with_polls(mut usage: Usage) -> Usage {
    usage.reads += POLLS;
    usage
}

fn on_a_clock(shape: &Shape, rung: &Rung) -> Usage {
    let records = 1e6 / rung.interval as f64;
    with_polls(shape.usage(f64::from(rung.read_batch) * records, rung.rate(), records, true))
}

fn on_demand(shape: &Shape, Workload { accesses, together, round_trip }: Workload) -> Usage {
    // An epoch on its own takes two records, and those that follow one another share them.
    let most = (0.5 / round_trip.as_secs_f64()).max(accesses / f64::from(shape.lag / 2));
    let maintenance = accesses / f64::from(shape.period) + accesses / shape.piece_period as f64;
    with_polls(shape.usage(
        accesses,
        accesses,
        (2.0 * accesses / together + maintenance).min(most),
        false,
    ))
}

impl Forecast {
    /// That of a store with these settings, at this pace.
    pub fn new(settings: &Settings, pace: &Pace, load: Workload) -> Result<Self> {
        let layout = Layout::new(settings)?;
        let (shape, schedule) = (layout.shape(), pace.schedule(&layout, true)?);
        let (busy, idle) = match schedule.as_ref().map(|schedule| &schedule.rungs) {
            None => {
                (on_demand(&shape, load), on_demand(&shape, Workload { accesses: 0.0, ..load }))
            }
            Some(rungs) => {
                let enough =
                    rungs.iter().rfind(|rung| rung.rate() >= load.accesses).unwrap_or(&rungs[0]);
                (on_a_clock(&shape, enough), on_a_clock(&shape, &rungs[rungs.len() - 1]))
            }
        };
        let info = Info::new(&Home::at("."), StoreId([0; 16]), &layout, true);
        let (id, key_path, ladder) =
            (String::new(), Default::default(), pace.ladder(&layout, true));
        let info = Info { id, key_path, ladder, schedule, ..info };
        Ok(Self { info, memory: layout.proxy_memory(), busy, idle })
    }
}

impl Vault {
    /// What it will ask of a cloud store on each of these rungs of a clock.
    #[doc(hidden)]
    pub fn usage_on_a_clock(&self, rungs: &[Rung]) -> Result<Vec<Usage>> {
        let (keys, layout) = self.repository.unlock()?;
        let shape = self.repository.latest_layout(&keys, layout).shape();
        Ok(rungs.iter().map(|rung| on_a_clock(&shape, rung)).collect())
    }
}
