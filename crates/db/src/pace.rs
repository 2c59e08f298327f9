//! What a user chooses of a pace, and the schedule that follows from it.

use std::time::Duration;

use tacit_epoch::{Ladder, Layout, Rung, Schedule, largest_batch};

use crate::{Error, Result};

const DEFAULT_RATE: f64 = 1000.0;
/// The usual microseconds between batches, on a directory and on a cloud store.
const NEAR_INTERVAL: f64 = 20_000.0;
const FAR_INTERVAL: f64 = 400_000.0;
/// A reply takes up to two and a half intervals, and must come before clients give up.
const INTERVALS: std::ops::RangeInclusive<u64> = 1000..=1_000_000;
/// A transaction that needs the write batch waits for the end of an epoch.
const LONGEST_EPOCH: u64 = 2_000_000;
/// Low rates get longer intervals, not batches smaller than this.
const SMALL_BATCH: f64 = 10.0;
/// One access in this many is in the write batch.
const WRITE_SHARE: f64 = 8.0;
/// Moving a record takes two reads.
const LEAST_READS: u32 = 2;
const MOST_READ_BATCHES: u32 = 64;
/// Each rung is this many times slower than the one above.
const STEP: f64 = 4.0;
const MOST_RUNGS: usize = 4;
/// The width of a burst's first stage.
const NARROWEST: u32 = 4;
/// The most batches in a stage that a wider one can follow, on a directory and on a cloud store. They
/// take about a second.
const NEAR_STAGE: u32 = 256;
const FAR_STAGE: u32 = 16;
/// The bytes of blocks in the largest stage.
const STAGE_BYTES: u64 = 32 << 20;

/// When epochs run, which decides what the store learns.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Pace {
    /// In bursts of public sizes, which work starts. The store learns when a burst starts, and the
    /// size class of its work.
    #[default]
    Burst,
    /// When there is work. The store learns how many accesses there are, and when.
    OnDemand,
    /// On a clock, busy or idle. The store learns nothing of the workload.
    Fixed(Batches),
    /// The same, at one of a few rates up to this one. The rate is chosen once in each window of
    /// this length, and the store learns only that choice.
    Stepped(Batches, Duration),
}

/// The sizes of a clocked pace. What is `None` is derived from the rest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Batches {
    /// The accesses a second, reads and writes together. The default is 1,000.
    pub rate: Option<f64>,
    /// The time from one read batch to the next.
    pub interval: Option<Duration>,
    /// The read batches in an epoch. The default is one.
    pub read_batches: Option<u32>,
    /// The paths that each of them reads.
    pub read_batch: Option<u32>,
    /// The blocks that an epoch can write with no read.
    pub write_batch: Option<u32>,
}

fn refuse<T>(why: String) -> Result<T> {
    Err(Error::Settings(format!("this pace cannot work: {why}")))
}

impl Pace {
    /// The sizes of its bursts on a store of this layout, if it has any.
    pub(crate) fn ladder(&self, layout: &Layout, is_far: bool) -> Option<Ladder> {
        (*self == Self::Burst).then(|| Ladder {
            narrowest: NARROWEST,
            top: (largest_batch(layout) / u64::from(NARROWEST)).max(1).ilog2() as u8,
            longest: if is_far { FAR_STAGE } else { NEAR_STAGE },
            largest: STAGE_BYTES / u64::from(layout.geometry.block_size),
        })
    }

    /// Its schedule on such a store, if it keeps to a clock.
    pub(crate) fn schedule(&self, layout: &Layout, is_far: bool) -> Result<Option<Schedule>> {
        let (batches, window, rungs) = match self {
            Self::Burst | Self::OnDemand => return Ok(None),
            Self::Fixed(batches) => (batches, u64::MAX, 1),
            Self::Stepped(batches, window) => {
                (batches, window.as_micros().try_into().unwrap_or(u64::MAX), MOST_RUNGS)
            }
        };
        let top = batches.rung(largest_batch(layout), is_far)?;
        let rungs: Vec<_> = std::iter::successors(Some(top), below).take(rungs).collect();
        let epochs = rungs.iter().map(|rung| rung.interval * u64::from(rung.read_batches));
        let epoch = Duration::from_micros(epochs.max().unwrap_or(0));
        if Duration::from_micros(window) < epoch {
            return refuse(format!(
                "a window must be as long as an epoch of the lowest rung, {epoch:?}"
            ));
        }
        Ok(Some(Schedule { rungs, window }))
    }
}

impl Batches {
    /// `most` is the largest batch that the store allows.
    fn rung(&self, most: u64, is_far: bool) -> Result<Rung> {
        let read_batches = self.read_batches.unwrap_or(1);
        if !(1..=MOST_READ_BATCHES).contains(&read_batches) {
            return refuse(format!("an epoch has from 1 to {MOST_READ_BATCHES} read batches"));
        }
        let rate = self.rate.unwrap_or(DEFAULT_RATE);
        if !(rate > 0.0 && rate.is_finite()) {
            return refuse("the rate must be above zero".to_owned());
        }
        if self.rate.is_some() && self.interval.is_some() && self.read_batch.is_some() {
            return refuse(
                "any two of the rate, the interval and the read batch fix the third. Leave one out"
                    .into(),
            );
        }
        let (batches, given) =
            (f64::from(read_batches), self.interval.map(|time| time.as_micros() as f64));
        let usual = if is_far { FAR_INTERVAL } else { NEAR_INTERVAL };
        let usual = usual.min(0.9 * LONGEST_EPOCH as f64 / batches);
        // The accesses of an interval on average, if the read batch does not decide them.
        let mean = given.map_or((rate * usual / 1e6).max(SMALL_BATCH), |time| rate * time / 1e6);
        let (read_batch, write_batch) = match (self.read_batch, self.write_batch) {
            (Some(reads), Some(writes)) => (reads, writes),
            (Some(reads), None) => {
                (reads, (f64::from(reads) * batches / (WRITE_SHARE - 1.0)).ceil() as u32)
            }
            (None, Some(writes)) if given.is_some() => {
                ((mean - f64::from(writes) / batches).round() as u32, writes)
            }
            (None, Some(writes)) => {
                let reads = (mean - f64::from(writes) / batches).max(mean / 2.0);
                (reads.min(most.saturating_sub(writes.into()) as f64).round() as u32, writes)
            }
            (None, None) => {
                let fits = most as f64 * WRITE_SHARE / (WRITE_SHARE - 1.0 + batches);
                let mean =
                    if given.is_some() { mean.round() } else { mean.round().min(fits.floor()) };
                let writes = (mean / WRITE_SHARE).floor();
                ((mean - writes) as u32, (writes * batches) as u32)
            }
        };
        let mut rung = Rung { read_batches, read_batch, write_batch, interval: 1_000_000 };
        rung.interval = given.unwrap_or(rung.rate() * 1e6 / rate).round() as u64;
        check(rung, most).map(|()| rung)
    }
}

fn check(rung: Rung, most: u64) -> Result<()> {
    let interval = Duration::from_micros(rung.interval);
    if rung.most() > most || most < LEAST_READS.into() {
        refuse(format!(
            "the read batch and the write batch have {} accesses together, and this store allows \
             {most}. Choose smaller batches, a shorter interval or a lower rate",
            rung.most()
        ))
    } else if rung.read_batch < LEAST_READS {
        refuse(format!(
            "a read batch needs {LEAST_READS} accesses, and this has {}. Choose a higher rate or a longer interval",
            rung.read_batch
        ))
    } else if rung.interval > *INTERVALS.end() {
        refuse(format!(
            "batches would be {interval:?} apart, and clients give up if that is over 1s. Choose a \
             higher rate, smaller batches or a shorter interval"
        ))
    } else if rung.interval * u64::from(rung.read_batches) > LONGEST_EPOCH {
        refuse(format!(
            "an epoch would last {:?}, and clients give up if that is over 2s. Choose fewer read batches",
            interval * rung.read_batches
        ))
    } else if rung.interval < *INTERVALS.start() {
        refuse(format!(
            "batches of {} would be {interval:?} apart, and the least is 1ms. Choose a lower rate, \
             or larger batches up to the {most} that this store allows",
            rung.most()
        ))
    } else {
        Ok(())
    }
}

/// The next rung down: with smaller batches while they stay useful, and then with longer intervals.
fn below(rung: &Rung) -> Option<Rung> {
    let shrink = (SMALL_BATCH / rung.most() as f64).clamp(1.0 / STEP, 1.0);
    let scale = |size: u32| (f64::from(size) * shrink).round() as u32;
    let (read_batch, write_batch) =
        (scale(rung.read_batch).max(LEAST_READS), scale(rung.write_batch));
    let mut lower = Rung { read_batch, write_batch, ..*rung };
    lower.interval =
        (rung.interval as f64 * (STEP * lower.rate() / rung.rate()).max(1.0)).round() as u64;
    check(lower, u64::MAX).is_ok().then_some(lower)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    fn layout(capacity: u64) -> Layout {
        Layout::new(&Settings { capacity: Some(capacity), ..Settings::default() }).unwrap()
    }

    fn rungs(pace: Pace) -> Result<Vec<(u32, u32, u64)>> {
        let rungs = pace.schedule(&layout(1 << 30), false)?.unwrap().rungs.into_iter();
        Ok(rungs.map(|rung| (rung.read_batch, rung.write_batch, rung.interval)).collect())
    }

    #[test]
    fn the_defaults_work_on_every_store_and_each_rate_is_met() {
        for (capacity, is_far) in (14..40).flat_map(|bits| [(1 << bits, false), (1 << bits, true)])
        {
            for (rate, read_batches) in [(None, None), (Some(10.0), None), (Some(777.0), Some(4))] {
                let batches = Batches { rate, read_batches, ..Batches::default() };
                let pace = Pace::Stepped(batches, Duration::from_secs(60));
                let schedule = pace.schedule(&layout(capacity), is_far).unwrap().unwrap();
                for (rung, step) in schedule.rungs.iter().zip(0..) {
                    let share = rung.rate() * STEP.powi(step) / rate.unwrap_or(DEFAULT_RATE);
                    assert!((0.85..1.01).contains(&share), "{capacity} {rate:?} {rung:?}");
                }
            }
        }
    }

    #[test]
    fn each_size_can_be_set() {
        let fixed = |batches| rungs(Pace::Fixed(batches)).unwrap();
        let (usual, interval) = (Batches::default(), Some(Duration::from_millis(50)));
        assert_eq!(fixed(usual.clone()), [(18, 2, 20_000)]);
        assert_eq!(fixed(Batches { interval, ..usual.clone() }), [(44, 6, 50_000)]);
        assert_eq!(fixed(Batches { read_batch: Some(70), ..usual.clone() }), [(70, 10, 80_000)]);
        assert_eq!(fixed(Batches { write_batch: Some(0), ..usual.clone() }), [(20, 0, 20_000)]);
        let all = Batches { interval, read_batch: Some(5), write_batch: Some(9), ..usual.clone() };
        assert_eq!(fixed(all), [(5, 9, 50_000)]);
        let ladder = rungs(Pace::Stepped(usual, Duration::from_secs(300))).unwrap();
        assert_eq!(ladder, [(18, 2, 20_000), (9, 1, 40_000), (9, 1, 160_000), (9, 1, 640_000)]);
    }

    #[test]
    fn a_pace_that_cannot_work_is_refused_with_the_cause() {
        let (usual, second) = (Batches::default, Some(Duration::from_secs(1)));
        for (batches, cause) in [
            (Batches { rate: Some(0.0), ..usual() }, "above zero"),
            (Batches { rate: Some(f64::NAN), ..usual() }, "above zero"),
            (Batches { rate: Some(1.0), ..usual() }, "10s apart"),
            (Batches { rate: Some(1e300), ..usual() }, "the least is 1ms"),
            (Batches { rate: Some(1e6), interval: second, ..usual() }, "this store allows"),
            (Batches { read_batch: Some(1), ..usual() }, "needs 2 accesses"),
            (Batches { write_batch: Some(u32::MAX), ..usual() }, "this store allows"),
            (
                Batches { read_batches: Some(3), interval: second, ..usual() },
                "an epoch would last 3s",
            ),
            (Batches { read_batches: Some(0), ..usual() }, "from 1 to 64"),
            (
                Batches { rate: Some(9.0), interval: second, read_batch: Some(9), ..usual() },
                "Leave one out",
            ),
        ] {
            let error = rungs(Pace::Fixed(batches)).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
        let error = rungs(Pace::Stepped(usual(), Duration::from_millis(1))).unwrap_err();
        assert!(error.to_string().contains("as long as an epoch"));
    }
}
