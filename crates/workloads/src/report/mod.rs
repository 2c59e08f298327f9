//! The figures of a run, and how they stand against the targets.

mod text;

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;

use crate::fixed::Paced;
use crate::measure::Sample;
use crate::plan::{BASELINE_TARGET, BURST_SHARE_TARGET, FIXED_SHARE_TARGET, LATENCY_TARGET};
use crate::system::Side;
use crate::{Plan, Scale, Workload};

pub fn milliseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e6
}

/// The results of a run. It displays as Markdown tables.
#[derive(Debug, Serialize)]
pub struct Report {
    scale: Scale,
    seed: u64,
    seconds: f64,
    pub(crate) baseline: Baseline,
    pub(crate) comparisons: Vec<Comparison>,
    pub(crate) checks: Vec<Check>,
    pub(crate) errors: Vec<String>,
}

impl Report {
    pub(crate) fn new(plan: &Plan) -> Self {
        let reason = if plan.workloads.contains(&Workload::YcsbA) {
            "the run did not get that far"
        } else {
            "the run did not include ycsb-a"
        };
        Self {
            scale: plan.scale,
            seed: plan.seed,
            seconds: plan.window.as_secs_f64(),
            baseline: Baseline::NotMeasured { reason },
            comparisons: Vec::new(),
            checks: Vec::new(),
            errors: Vec::new(),
        }
    }

    /// Whether every workload ran to its end and left consistent data, whatever its speed.
    pub fn is_sound(&self) -> bool {
        self.errors.is_empty() && self.checks.iter().all(|check| check.broken.is_empty())
    }
}

/// The rules that one system's data broke.
#[derive(Debug, Serialize)]
pub struct Check {
    pub suite: &'static str,
    pub system: Side,
    pub broken: BTreeSet<&'static str>,
}

/// Whether NoPriv is fast enough to be compared with.
#[derive(Debug, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Baseline {
    NotMeasured { reason: &'static str },
    Measured { ratio: Option<f64>, target: f64, met: bool, nopriv: Sweep, redis: Sweep },
}

impl Baseline {
    pub fn new(nopriv: Vec<Sample>, redis: Vec<Sample>) -> Self {
        let (nopriv, redis) = (Sweep::new(nopriv), Sweep::new(redis));
        let ratio = ratio(nopriv.peak.commits_per_second, redis.peak.commits_per_second);
        let met = ratio.is_some_and(|ratio| ratio >= BASELINE_TARGET);
        Self::Measured { ratio, target: BASELINE_TARGET, met, nopriv, redis }
    }
}

/// One system's samples, in ascending order of clients.
#[derive(Debug, Serialize)]
pub struct Sweep {
    peak: Box<Sample>,
    samples: Vec<Sample>,
}

impl Sweep {
    fn new(samples: Vec<Sample>) -> Self {
        let peak = samples.iter().max_by(|a, b| {
            a.steady.cmp(&b.steady).then(a.commits_per_second.total_cmp(&b.commits_per_second))
        });
        Self { peak: Box::new(peak.cloned().unwrap_or_default()), samples }
    }

    /// Whether more clients might have given more.
    fn peaks_at_the_end(&self) -> bool {
        self.samples.last().is_some_and(|last| last.clients == self.peak.clients)
    }
}

/// How many times worse Tacit is than NoPriv.
#[derive(Debug, PartialEq, Serialize)]
struct Verdict {
    /// `None` if it could not be measured, which misses any target.
    ratio: Option<f64>,
    target: Option<f64>,
    met: Option<bool>,
}

impl Verdict {
    fn new(ratio: Option<f64>, target: Option<f64>) -> Self {
        Self { ratio, target, met: target.map(|most| ratio.is_some_and(|ratio| ratio <= most)) }
    }
}

/// Both systems on one workload at one delay.
#[derive(Debug, Serialize)]
pub struct Comparison {
    pub workload: Workload,
    delay_ms: f64,
    throughput: Verdict,
    latency: Verdict,
    pub latency_clients: u32,
    tacit: Sweep,
    nopriv: Sweep,
    on_demand: Option<OnDemand>,
    fixed: Vec<Fixed>,
}

/// Tacit on demand, and how much of that peak its default pace keeps.
#[derive(Debug, Serialize)]
struct OnDemand {
    #[serde(flatten)]
    sweep: Sweep,
    share_in_bursts: Option<f64>,
    reaches_share: bool,
}

/// Tacit at one fixed pace, against NoPriv and against its own peak on demand.
#[derive(Debug, Serialize)]
struct Fixed {
    #[serde(flatten)]
    pace: Paced,
    slowdown: Option<f64>,
    latency_ratio: Option<f64>,
    share_of_on_demand: Option<f64>,
    /// Neither holds of a pace that was not kept.
    beats_obladi: bool,
    reaches_share: bool,
}

impl Comparison {
    pub fn new(
        workload: Workload,
        delay: Duration,
        tacit: Vec<Sample>,
        nopriv: Vec<Sample>,
    ) -> Self {
        let (tacit, nopriv) = (Sweep::new(tacit), Sweep::new(nopriv));
        let slowdown = ratio(nopriv.peak.commits_per_second, tacit.peak.commits_per_second);
        let pairs = tacit.samples.iter().zip(&nopriv.samples);
        let judged =
            pairs.min_by_key(|(tacit, _)| tacit.clients.abs_diff(workload.latency_clients()));
        Self {
            workload,
            delay_ms: milliseconds(delay),
            throughput: Verdict::new(slowdown, workload.throughput_target()),
            latency: Verdict::new(judged.and_then(latency_ratio), Some(LATENCY_TARGET)),
            latency_clients: judged.map_or(0, |(tacit, _)| tacit.clients),
            tacit,
            nopriv,
            on_demand: None,
            fixed: Vec::new(),
        }
    }

    pub fn add_on_demand(&mut self, samples: Vec<Sample>) {
        let sweep = Sweep::new(samples);
        let share = ratio(self.tacit.peak.commits_per_second, sweep.peak.commits_per_second);
        let reaches_share = share.is_some_and(|share| share >= BURST_SHARE_TARGET);
        self.on_demand = Some(OnDemand { sweep, share_in_bursts: share, reaches_share });
    }

    pub fn peak_on_demand(&self) -> Sample {
        self.on_demand.as_ref().map(|it| (*it.sweep.peak).clone()).unwrap_or_default()
    }

    pub fn add_fixed(&mut self, pace: Paced) {
        let rate = pace.saturated.commits_per_second;
        let nopriv = self.nopriv.samples.iter().find(|one| one.clients == self.latency_clients);
        let latency_ratio = nopriv.and_then(|nopriv| latency_ratio((&pace.light, nopriv)));
        let slowdown = ratio(self.nopriv.peak.commits_per_second, rate);
        let share = ratio(rate, self.peak_on_demand().commits_per_second);
        let counts = pace.is_kept() && pace.saturated.steady;
        let beats = |(most, slowest)| {
            slowdown.zip(latency_ratio).is_some_and(|(a, b)| a < most && b < slowest)
        };
        self.fixed.push(Fixed {
            pace,
            slowdown,
            latency_ratio,
            share_of_on_demand: share,
            beats_obladi: counts && self.workload.obladis_ratios().is_some_and(beats),
            reaches_share: counts && share.is_some_and(|share| share >= FIXED_SHARE_TARGET),
        });
    }

    /// Tacit's and NoPriv's samples at each number of clients.
    fn pairs(&self) -> impl Iterator<Item = (&Sample, &Sample)> {
        self.tacit.samples.iter().zip(&self.nopriv.samples)
    }
}

fn latency_ratio((tacit, nopriv): (&Sample, &Sample)) -> Option<f64> {
    ratio(tacit.median_ms?, nopriv.median_ms?).filter(|_| tacit.steady && nopriv.steady)
}

fn ratio(a: f64, b: f64) -> Option<f64> {
    (a > 0.0 && b > 0.0).then(|| a / b)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Samples with these clients, rates and medians.
    fn samples(figures: &[(u32, f64, f64)]) -> Vec<Sample> {
        let sample = |&(clients, commits_per_second, median): &(u32, f64, f64)| Sample {
            clients,
            steady: true,
            commits_per_second,
            median_ms: (commits_per_second > 0.0).then_some(median),
            ..Sample::default()
        };
        figures.iter().map(sample).collect()
    }

    #[test]
    fn each_system_has_its_own_peak_and_latency_is_judged_at_equal_clients() {
        let tacit = samples(&[(16, 100.0, 1.0), (64, 500.0, 22.0), (256, 400.0, 3.0)]);
        let nopriv = samples(&[(16, 900.0, 1.0), (64, 1000.0, 2.0), (256, 1100.0, 3.0)]);
        let compare =
            |workload| Comparison::new(workload, Duration::ZERO, tacit.clone(), nopriv.clone());
        let bank = compare(Workload::Smallbank);
        assert_eq!(
            bank.throughput,
            Verdict { ratio: Some(2.2), target: Some(2.2), met: Some(true) }
        );
        assert_eq!(
            bank.latency,
            Verdict { ratio: Some(11.0), target: Some(10.0), met: Some(false) }
        );
        assert_eq!(bank.latency_clients, 64);
        assert!(bank.nopriv.peaks_at_the_end() && !bank.tacit.peaks_at_the_end());
        let slower = Comparison::new(
            Workload::Freehealth,
            Duration::ZERO,
            tacit[2..].into(),
            nopriv.clone(),
        );
        assert_eq!(slower.throughput.met, Some(false));
        assert_eq!(compare(Workload::YcsbA).throughput.met, None);
    }

    #[test]
    fn a_system_that_commits_nothing_meets_no_target() {
        let (idle, busy) = (samples(&[(10, 0.0, 0.0)]), samples(&[(10, 5.0, 1.0)]));
        for (a, b) in [(&idle, &busy), (&busy, &idle)] {
            let tpcc = Comparison::new(Workload::Tpcc, Duration::ZERO, a.clone(), b.clone());
            assert_eq!((tpcc.throughput.met, tpcc.latency.met), (Some(false), Some(false)));
        }
    }

    #[test]
    fn a_sample_that_never_warmed_up_is_no_peak_and_meets_no_target() {
        let nopriv = samples(&[(16, 100.0, 1.0), (64, 200.0, 1.0)]);
        let mut tacit = nopriv.clone();
        tacit[1].steady = false;
        let bank = Comparison::new(Workload::Smallbank, Duration::ZERO, tacit, nopriv);
        assert_eq!((bank.throughput.ratio, bank.latency.met), (Some(2.0), Some(false)));
    }

    #[test]
    fn the_default_pace_is_held_against_the_peak_on_demand() {
        let reaches = |on_demand| {
            let tacit = samples(&[(16, 80.0, 9.0), (64, 70.0, 9.0)]);
            let mut tpcc = Comparison::new(Workload::Tpcc, Duration::ZERO, tacit.clone(), tacit);
            tpcc.add_on_demand(samples(&[(16, 50.0, 9.0), (64, on_demand, 9.0)]));
            tpcc.on_demand.unwrap().reaches_share
        };
        assert_eq!([100.0, 101.0].map(reaches), [true, false]);
    }

    #[test]
    fn a_fixed_pace_counts_only_if_it_was_kept() {
        let (tacit, nopriv) = (samples(&[(64, 100.0, 9.0)]), samples(&[(64, 300.0, 2.0)]));
        let mut bank = Comparison::new(Workload::Smallbank, Duration::ZERO, tacit, nopriv);
        bank.add_on_demand(samples(&[(64, 100.0, 9.0)]));
        for (commits, median, late_share) in
            [(60.0, 30.0, 0.0), (85.0, 200.0, 0.1), (90.0, 30.0, 0.2)]
        {
            let [saturated, light] =
                samples(&[(999, commits, 1.0), (64, 1.0, median)]).try_into().unwrap();
            bank.add_fixed(Paced { late_share, saturated, light, ..Paced::default() });
        }
        let verdicts = bank.fixed.iter().map(|fixed| (fixed.beats_obladi, fixed.reaches_share));
        assert_eq!(verdicts.collect::<Vec<_>>(), [(true, false), (false, true), (false, false)]);
    }

    #[test]
    fn nopriv_counts_from_half_of_the_rate_of_redis() {
        for (rate, verdict) in [(49.0, "does not count"), (50.0, "so it counts")] {
            let baseline = Baseline::new(samples(&[(1, rate, 1.0)]), samples(&[(1, 100.0, 1.0)]));
            assert!(baseline.to_string().contains(verdict), "{baseline}");
        }
    }
}
