//! What a store will ask of its provider and of its proxy, worked out before it is made.

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tacit_audit::{Shape, Usage};
use tacit_copy::{LIST_EVERY, Share, usual_pass};
use tacit_epoch::{Fill, Ladder, Layout, Rung, Schedule, Stages};
use tacit_home::Home;
use tacit_log::StoreId;
use tacit_log::liveness::ANSWER_EVERY_MS;

use crate::{Info, Pace, Result, Settings, Vault};

/// A writer polls for a liveness probe, for a fence and for a reconfiguration request.
const POLLS: f64 = 3.0 * 1000.0 / ANSWER_EVERY_MS as f64;
/// The batches that a forecast of bursts follows.
const SAMPLE: u32 = 40_000;

/// The load on a server.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// The accesses in a second, on average.
    pub accesses: f64,
    /// The share of them that belong to commands which may write.
    pub writes: f64,
    /// How many of them arrive together.
    pub together: f64,
    /// What a request to the store takes.
    pub round_trip: Duration,
    /// The room for a local copy.
    pub cache_size: u64,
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
    /// The most accesses in a second that its pace can serve, if the pace limits them.
    pub top_rate: Option<f64>,
    /// The accesses in a second under the load, with the padding.
    pub accesses: f64,
    /// The buckets that its local copy keeps, and the most bytes that this takes.
    pub copy: (u64, u64),
}

/// A store's public sizes, and what its local copy keeps.
struct Model {
    shape: Shape,
    share: Share,
    buckets: u64,
}

impl Model {
    fn new(layout: &Layout, cache_size: u64) -> Self {
        Self {
            shape: layout.shape(),
            share: Share::new(layout, cache_size),
            buckets: layout.geometry.buckets(),
        }
    }

    /// [`Shape::usage`], with the polls and the copy's verification.
    fn usage(&self, rates: [f64; 3], largest: Option<f64>) -> Usage {
        let Self { shape, share, buckets } = self;
        let mut usage = shape.usage(rates, largest, &share.fractions());
        let pass = usual_pass(share.bytes).as_secs_f64();
        usage.reads += POLLS + share.buckets() as f64 / pass;
        usage.bytes_read += share.bytes as f64 / pass;
        if share.bytes > 0 {
            // A listing has a page for each thousand buckets and one for the pieces, and is that much rarer.
            let pages = buckets.div_ceil(1000) as f64;
            usage.lists += (pages + 1.0) / pages / LIST_EVERY.as_secs_f64();
        }
        usage
    }

    /// The round trips of a batch: one for its record, and one for its ranges unless they are local.
    fn trips(&self) -> f64 {
        if self.share.is_whole() { 1.0 } else { 2.0 }
    }

    fn burst_interval(&self, width: f64, round_trip: f64) -> f64 {
        self.shape.burst_interval(width as u64, round_trip) - (2.0 - self.trips()) * round_trip
    }
}

fn on_a_clock(model: &Model, rung: &Rung) -> Usage {
    let records = 1e6 / rung.interval as f64;
    let (reads, batch) = (f64::from(rung.read_batch) * records, rung.rate() / records);
    model.usage([reads, rung.rate(), records], Some(batch))
}

fn on_demand(model: &Model, Workload { accesses, together, round_trip, .. }: Workload) -> Usage {
    let shape = &model.shape;
    // An epoch on its own takes two records, and those that follow one another share them.
    let most =
        (1.0 / model.trips() / round_trip.as_secs_f64()).max(accesses / f64::from(shape.lag / 2));
    let maintenance = accesses / f64::from(shape.period) + accesses / shape.piece_period as f64;
    model.usage([accesses, accesses, (2.0 * accesses / together + maintenance).min(most)], None)
}

/// The accesses and the records that bursts take for each access of clients.
///
/// Groups of accesses arrive at random, and the pace's own [`Stages`] serve them. So sparse work pays
/// for a first stage each time, work that overlaps shares stages, and steady work finds its width.
fn burst_costs(model: &Model, ladder: Ladder, load: Workload) -> (f64, f64) {
    let (mut rng, round_trip) = (ChaCha8Rng::seed_from_u64(0), load.round_trip.as_secs_f64());
    let mut gap = || -(1.0 - rng.random::<f64>()).ln() * load.together / load.accesses;
    // The accesses that wait, and the time until more arrive.
    let (mut waiting, mut next) = (0.0, 0.0);
    let (mut accesses, mut records, mut served) = (0.0, 0.0, 0.0);
    let mut stages = None;
    for _ in 0..SAMPLE {
        if stages.is_none() && waiting == 0.0 {
            (waiting, next) = (load.together, gap());
        }
        let now = stages.unwrap_or_else(|| Stages::new(ladder));
        let mut pass = |waiting: &mut f64, seconds: f64| {
            next -= seconds;
            while next <= 0.0 {
                (*waiting, next) = (*waiting + load.together, next + gap());
            }
        };
        let (width, used) = (now.width() as f64, waiting.min(now.width() as f64));
        (accesses, records, served) = (accesses + width, records + 1.0, served + used);
        waiting -= used;
        pass(&mut waiting, model.burst_interval(width, round_trip));
        let has_work = waiting > 0.0;
        stages = now.after(Fill { used: Some(used as usize), has_work, ..Fill::default() });
        // One more record commits the last batch.
        if stages.is_none() {
            records += 1.0;
            pass(&mut waiting, round_trip);
        }
    }
    (accesses / served, records / served)
}

/// The usage, the accesses in a second with the padding, and the most that clients can have.
fn in_bursts(model: &Model, ladder: Ladder, load: Workload) -> (Usage, f64, f64) {
    let widest = ladder.width(ladder.top) as f64;
    let top_rate = widest / model.burst_interval(widest, load.round_trip.as_secs_f64());
    let load = Workload {
        accesses: load.accesses.min(top_rate),
        together: load.together.max(1.0),
        ..load
    };
    if load.accesses <= 0.0 {
        return (on_demand(model, load), 0.0, top_rate);
    }
    let (accesses, records) = burst_costs(model, ladder, load);
    let (accesses, records) = (accesses * load.accesses, records * load.accesses);
    (model.usage([accesses, accesses, records], Some(widest)), accesses, top_rate)
}

impl Forecast {
    /// That of a store with these settings, at this pace.
    pub fn new(settings: &Settings, pace: &Pace, load: Workload) -> Result<Self> {
        let layout = Layout::new(settings)?;
        let (model, schedule) =
            (Model::new(&layout, load.cache_size), pace.schedule(&layout, true)?);
        // With a whole copy, only writes make accesses.
        let seen = if model.share.is_whole() { load.writes } else { 1.0 };
        let together = (load.together * seen).max(1.0);
        let load = Workload { accesses: load.accesses * seen, together, ..load };
        let (ladder, silent) =
            (pace.ladder(&layout, true), on_demand(&model, Workload { accesses: 0.0, ..load }));
        let (busy, idle, accesses, top_rate) = match (&schedule, ladder) {
            (Some(Schedule { rungs, .. }), _) => {
                let enough =
                    rungs.iter().rfind(|rung| rung.rate() >= load.accesses).unwrap_or(&rungs[0]);
                let idle = on_a_clock(&model, &rungs[rungs.len() - 1]);
                (on_a_clock(&model, enough), idle, enough.rate(), Some(rungs[0].rate()))
            }
            (None, Some(ladder)) => {
                let (busy, accesses, top_rate) = in_bursts(&model, ladder, load);
                (busy, silent, accesses, Some(top_rate))
            }
            (None, None) => (on_demand(&model, load), silent, load.accesses, None),
        };
        let info = Info::new(&Home::at("."), StoreId([0; 16]), &layout, true);
        let (id, key_path) = Default::default();
        let info = Info { id, key_path, ladder, schedule, ..info };
        let (copy, top_rate) =
            ((model.share.buckets(), model.share.bytes), top_rate.map(|it| it / seen));
        Ok(Self { copy, info, memory: layout.proxy_memory(), busy, idle, top_rate, accesses })
    }
}

impl Vault {
    /// What it will ask of a cloud store on each of these rungs of a clock, with this room for a copy.
    #[doc(hidden)]
    pub fn usage_on_a_clock(&self, rungs: &[Rung], cache_size: u64) -> Result<Vec<Usage>> {
        let (keys, layout) = self.repository.unlock()?;
        let model = Model::new(&self.repository.latest_layout(&keys, layout), cache_size);
        Ok(rungs.iter().map(|rung| on_a_clock(&model, rung)).collect())
    }
}
