//! What super blocks gain and cost, on the workloads of PrORAM's paper.

#![expect(clippy::disallowed_methods, reason = "a benchmark reads the clock")]

mod array;

use std::iter::Sum;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use futures::stream::FuturesUnordered;
use tacit_db::{Pace, Prefetch, PrefetchStats, Settings};

use self::array::{Array, CLIENTS};
use crate::check::Findings;
use crate::client::Client;
use crate::measure::{Meter, Trial, measure, transact};
use crate::suite::{Suite, random};
use crate::system::{Footprint, Side, System};
use crate::tpcc::Tpcc;
use crate::ycsb::Ycsb;
use crate::{Scale, Watcher, Workload};

/// With this memory, the cache holds about a ninth of the full array.
const ARRAY_MEMORY: u64 = 16 << 20;
/// The stores take turns this often in a pass, so that a slow period of the disk affects them alike.
const TURNS: usize = 10;
const SEED: u64 = 1;

/// Some work, and what it took.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// The transactions that committed.
    pub commits: f64,
    /// The accesses that they took.
    pub accesses: f64,
    /// The time that they took.
    pub seconds: f64,
}

impl<'a> Sum<&'a Self> for Cost {
    fn sum<I: Iterator<Item = &'a Self>>(costs: I) -> Self {
        costs.fold(Self::default(), |sum, cost| Self {
            commits: sum.commits + cost.commits,
            accesses: sum.accesses + cost.accesses,
            seconds: sum.seconds + cost.seconds,
        })
    }
}

/// One mode's part of a comparison.
#[derive(Clone, Debug)]
pub struct Series {
    /// Its cost in each round.
    pub rounds: Vec<Cost>,
    /// Its counters at the end.
    pub stats: PrefetchStats,
}

/// What every comparison needs. Each gives one [`Series`] for each mode.
pub struct Setup<'a> {
    /// The modes to compare.
    pub modes: &'a [Prefetch],
    /// How much data is loaded.
    pub scale: Scale,
    /// An existing folder for the stores.
    pub folder: &'a Path,
}

impl Setup<'_> {
    /// Loads a store for each mode alike, measures them in turn with another going first in each
    /// round, and checks their data.
    fn compare<S: Suite>(
        &self,
        suite: &S,
        settings: &Settings,
        rounds: usize,
        measure: impl Fn(&System<S>, usize) -> Result<Cost>,
    ) -> Result<Vec<Series>> {
        let (mut stores, count) = (Vec::new(), self.modes.len());
        for &mode in self.modes {
            let folder = tempfile::Builder::new().prefix("tacit-bench-").tempdir_in(self.folder)?;
            let mut system = System::create(Side::Tacit, suite.clone(), settings, folder.path())?;
            system.load(SEED, &Quiet)?;
            // Only on demand does a read that is saved save an access.
            system.reopen(|vault| vault.with_pace(Pace::OnDemand).with_prefetch(mode))?;
            stores.push((system, folder));
        }
        let mut costs = vec![Vec::new(); count];
        for round in 0..rounds {
            for index in (0..count).map(|turn| (turn + round) % count) {
                costs[index].push(measure(&stores[index].0, round)?);
            }
        }
        let series = stores.iter().zip(costs).map(|((System { db, suite, .. }, _), rounds)| {
            let (stats, mut findings) = (db.stats().prefetch, Findings::default());
            suite.check(db, &mut findings)?;
            ensure!(findings.0.is_empty(), "{} is inconsistent: {:?}", S::NAME, findings.0);
            db.close()?;
            Ok(Series { rounds, stats })
        });
        series.collect()
    }

    /// Passes over an array, each of as many reads as it has records. Each is given the part that
    /// it reads in order: where that starts and how long it is, both in percent.
    pub fn array(&self, passes: &[(u32, u32)]) -> Result<Vec<Series>> {
        let array = Array::new(if self.scale == Scale::Full { 38_400 } else { 6400 });
        let tight = Footprint::of(&array, SEED).settings::<Array>(Side::Tacit, Duration::ZERO);
        // A little under half full.
        let capacity = tight.capacity.map(|bytes| (bytes * 7 / 4).next_multiple_of(1024));
        let settings = Settings { capacity, memory: ARRAY_MEMORY, ..tight };
        let mut all = self.compare(&array, &settings, passes.len() * TURNS, |system, round| {
            let (start, len) = passes[round / TURNS];
            system.suite.ordered.set((start * array.len / 100, len * array.len / 100));
            read(system, array.len / TURNS as u32, round as u64)
        })?;
        for Series { rounds, .. } in &mut all {
            *rounds = rounds.chunks(TURNS).map(|turns| turns.iter().sum()).collect();
        }
        Ok(all)
    }

    /// YCSB E or TPC-C, for some windows.
    pub fn workload(
        &self,
        workload: Workload,
        rounds: usize,
        window: Duration,
    ) -> Result<Vec<Series>> {
        match workload {
            Workload::Tpcc => self.windows(&Tpcc::new(self.scale), workload, rounds, window),
            _ => self.windows(&Ycsb::new(self.scale), workload, rounds, window),
        }
    }

    fn windows<S: Suite>(
        &self,
        suite: &S,
        workload: Workload,
        rounds: usize,
        window: Duration,
    ) -> Result<Vec<Series>> {
        let busy = window * 2 * rounds as u32;
        let settings = Footprint::of(suite, SEED).settings::<S>(Side::Tacit, busy);
        self.compare(suite, &settings, rounds, |system, round| {
            let (clients, seed) = (workload.latency_clients(), round as u64);
            let trial = Trial { workload, clients, window, seed, watcher: &Quiet };
            let sample = measure(&system.db, &system.suite, trial)?;
            let commits = sample.committed as f64;
            let accesses = commits * sample.accesses_per_commit.unwrap_or_default();
            Ok(Cost { commits, accesses, seconds: sample.seconds })
        })
    }
}

fn read(System { db, suite, .. }: &System<Array>, reads: u32, seed: u64) -> Result<Cost> {
    let (meter, before, start) = (&Meter::new()?, db.stats().accesses, Instant::now());
    let clients = (0..CLIENTS).map(|number| async move {
        let (mut client, mut random) = (Client::new(db), random(seed, number.into()));
        for _ in 0..reads / CLIENTS {
            let index = suite.draw(Workload::YcsbC, number, &mut random);
            transact(suite, &index, &mut client, meter, &mut random).await?;
        }
        anyhow::Ok(())
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    runtime.block_on(clients.collect::<FuturesUnordered<_>>().try_collect::<()>())?;
    let (seconds, accesses) = (start.elapsed().as_secs_f64(), db.stats().accesses - before);
    Ok(Cost { commits: reads.into(), accesses: accesses as f64, seconds })
}

/// A watcher that says nothing, and never stops a run.
pub(crate) struct Quiet;

impl Watcher for Quiet {
    fn say(&self, _: std::fmt::Arguments<'_>) {}

    fn wants_to_stop(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_array_that_is_read_in_order_takes_far_fewer_accesses_with_super_blocks() {
        let (folder, modes) = (tempfile::tempdir().unwrap(), &[Prefetch::Off, Prefetch::Static]);
        let setup = Setup { modes, scale: Scale::Small, folder: folder.path() };
        let all = setup.array(&[(0, 100); 2]).unwrap();
        let [off, grouped] = [0, 1].map(|mode| all[mode].rounds[1]);
        assert_eq!((off.commits, off.accesses, grouped.commits), (6400.0, 6400.0, 6400.0));
        assert!(grouped.accesses < 1600.0, "{grouped:?}");
    }
}
