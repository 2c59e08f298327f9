//! One measurement: a number of clients, each starting a transaction when its last has ended.

#![expect(clippy::disallowed_methods, reason = "a benchmark reads the clock")]

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures::TryStreamExt;
use futures::stream::FuturesUnordered;
use hdrhistogram::Histogram;
use rand::RngExt;
use serde::Serialize;
use tacit_db::{Db, Error};
use tokio::time::sleep;

use crate::client::{Client, Failure};
use crate::plan::check_interrupt;
use crate::suite::{Outcome, Random, Suite, random};
use crate::{Watcher, Workload};

/// The resolution of the runtime's timers.
const TICK: Duration = Duration::from_millis(1);
/// How often a measurement looks at its progress.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const LONGEST_BACK_OFF: Duration = Duration::from_millis(500);

/// What one system did in one window.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Sample {
    pub clients: u32,
    pub seconds: f64,
    /// Whether the warm-up served the clients about once each. If not, the window saw only the
    /// quickest of their transactions.
    pub steady: bool,
    pub committed: u64,
    /// Transactions that their own logic rolled back.
    pub rolled_back: u64,
    /// Tries that a conflict ended.
    pub aborted: u64,
    /// Tries that the database refused.
    pub refused: u64,
    pub commits_per_second: f64,
    /// The share of all tries that a conflict ended.
    pub abort_rate: Option<f64>,
    pub median_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub accesses_per_commit: Option<f64>,
}

/// How one measurement is made.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub workload: Workload,
    pub clients: u32,
    pub window: Duration,
    pub seed: u64,
    pub watcher: &'a dyn Watcher,
}

/// What the clients of a measurement count together.
pub struct Meter {
    counts: RefCell<Sample>,
    /// In microseconds.
    latencies: RefCell<Histogram<u64>>,
    over: Cell<bool>,
}

impl Meter {
    pub fn new() -> Result<Self> {
        let latencies = RefCell::new(Histogram::new(3)?);
        Ok(Self { counts: RefCell::default(), latencies, over: Cell::new(false) })
    }

    pub fn is_over(&self) -> bool {
        self.over.get()
    }

    /// Counts transactions that were first tried at `start` and have just committed.
    pub fn committed(&self, count: u64, start: Instant) {
        self.counts.borrow_mut().committed += count;
        // The histogram grows to fit.
        self.latencies.borrow_mut().record_n(start.elapsed().as_micros() as u64, count).ok();
    }

    /// Runs `clients` through a warm-up and a window, and then until they have all stopped.
    pub async fn run(
        &self,
        trial: Trial<'_>,
        clients: impl Iterator<Item = impl Future<Output = Result<()>>>,
        accesses: impl Fn() -> u64,
    ) -> Result<Sample> {
        let clients = clients.collect::<FuturesUnordered<_>>().try_collect::<()>();
        let window = async {
            let sample = self.watch(trial, accesses).await;
            self.over.set(true);
            Ok(sample)
        };
        futures::future::try_join(window, clients).await?.0
    }

    async fn watch(&self, trial: Trial<'_>, accesses: impl Fn() -> u64) -> Result<Sample> {
        wait(trial.window / 4, trial.watcher, || false).await?;
        let is_warm = || self.counts.borrow().committed >= trial.clients.into();
        wait(trial.window, trial.watcher, is_warm).await?;
        let steady = is_warm();

        self.counts.take();
        self.latencies.borrow_mut().reset();
        let before = accesses();
        let seconds = wait(trial.window, trial.watcher, || false).await?.as_secs_f64();

        let (counts, latencies) = (self.counts.take(), self.latencies.borrow());
        let share = |part: u64, whole: u64| (whole > 0).then(|| part as f64 / whole as f64);
        let quantile = |quantile| {
            (!latencies.is_empty()).then(|| latencies.value_at_quantile(quantile) as f64 / 1e3)
        };
        let tries = counts.committed + counts.rolled_back + counts.aborted + counts.refused;
        Ok(Sample {
            clients: trial.clients,
            seconds,
            steady,
            commits_per_second: counts.committed as f64 / seconds,
            abort_rate: share(counts.aborted, tries),
            median_ms: quantile(0.5),
            p99_ms: quantile(0.99),
            accesses_per_commit: share(accesses() - before, counts.committed),
            ..counts
        })
    }
}

/// Waits for `time`, or until `enough` holds, and returns how long that took.
async fn wait(
    time: Duration,
    watcher: &dyn Watcher,
    enough: impl Fn() -> bool,
) -> Result<Duration> {
    let start = Instant::now();
    while let Some(left) = time.checked_sub(start.elapsed()).filter(|_| !enough()) {
        check_interrupt(watcher)?;
        sleep(left.min(POLL_INTERVAL)).await;
    }
    Ok(start.elapsed())
}

/// Drives a database from this thread.
pub fn measure(db: &Db, suite: &impl Suite, trial: Trial<'_>) -> Result<Sample> {
    let meter = &Meter::new()?;
    // The sessions outlive the measurement, so that closing them is no part of it.
    let mut clients: Vec<_> = (0..trial.clients).map(|_| Client::new(db)).collect();
    let clients = clients.iter_mut().zip(0..).map(|(client, number)| async move {
        let mut inputs = random(trial.seed, u64::from(number));
        let mut pauses = random(trial.seed, !u64::from(number));
        while !meter.is_over() {
            let input = suite.draw(trial.workload, number, &mut inputs);
            transact(suite, &input, client, meter, &mut pauses).await?;
        }
        Ok(())
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    runtime.block_on(meter.run(trial, clients, || db.stats().accesses))
}

/// Tries a transaction until it ends as its logic chooses, or the measurement is over.
pub async fn transact<S: Suite>(
    suite: &S,
    input: &S::Input,
    client: &mut Client,
    meter: &Meter,
    pauses: &mut Random,
) -> Result<()> {
    let first = Instant::now();
    let (mut start, mut failures) = (first, 0);
    while !meter.is_over() {
        let mut tried = suite.attempt(input, client).await;
        if let Err(Failure::BadRow) = tried {
            tried = client.confirm_reads().await.and(tried);
        }
        match tried {
            Ok(Outcome::Committed) => meter.committed(1, first),
            Ok(Outcome::RolledBack) => meter.counts.borrow_mut().rolled_back += 1,
            Err(Failure::Db(Error::Aborted(_))) => meter.counts.borrow_mut().aborted += 1,
            Err(Failure::Db(Error::Unavailable(_))) => meter.counts.borrow_mut().refused += 1,
            Err(Failure::Db(error)) => return Err(error.into()),
            Err(Failure::BadRow) => bail!("a transaction found a row absent or malformed"),
        }
        if tried.is_ok() {
            break;
        }
        failures += 1;
        back_off(start.elapsed(), failures, pauses).await;
        start = Instant::now();
    }
    Ok(())
}

/// Pauses for a random time, on the scale of the failed try so that it suits any system and delay.
async fn back_off(tried_for: Duration, failures: u32, random: &mut Random) {
    let longest = tried_for.saturating_mul(1 << (failures - 1).min(16)).min(LONGEST_BACK_OFF);
    let pause = longest.mul_f64(random.random());
    if pause >= TICK {
        sleep(pause).await;
    }
}
