//! A whole run: loading both systems, measuring them in turn, and checking their data.

#![expect(clippy::disallowed_methods, reason = "progress says how long each stage took")]

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rand::RngExt;
use tacit_db::Pace;

use crate::check::Findings;
use crate::fixed::{self, Paced};
use crate::freehealth::FreeHealth;
use crate::measure::{Sample, Trial, measure};
use crate::plan::check_interrupt;
use crate::redis::Redis;
use crate::report::{Baseline, Check, Comparison, Report, milliseconds};
use crate::smallbank::SmallBank;
use crate::suite::{Suite, random};
use crate::system::{Footprint, Side, System};
use crate::tpcc::Tpcc;
use crate::ycsb::Ycsb;
use crate::{Plan, Watcher, Workload};

/// A sweep climbs on while a system's rate is more than this times its best so far.
const GAIN: f64 = 1.03;

/// Carries out a plan. An error ends one suite's work, and goes into the report.
pub fn run(plan: &Plan, watcher: &dyn Watcher) -> Report {
    use Workload::{Freehealth, Smallbank, YcsbA, YcsbB, YcsbC, YcsbE};

    let mut run = Run { plan, watcher, report: Report::new(plan) };
    run.suite(Ycsb::new(plan.scale), &[YcsbA, YcsbB, YcsbC, YcsbE], Run::baseline);
    run.suite(Tpcc::new(plan.scale), &[Workload::Tpcc], |_, _, _| Ok(()));
    run.suite(SmallBank::new(plan.scale), &[Smallbank], |_, _, _| Ok(()));
    run.suite(FreeHealth::new(plan.scale), &[Freehealth], |_, _, _| Ok(()));
    run.report
}

struct Run<'a> {
    plan: &'a Plan,
    watcher: &'a dyn Watcher,
    report: Report,
}

/// Work with NoPriv and the suite's folder, between the loading and the sweeps.
type Prelude<R, S> = fn(&mut R, &System<S>, &Path) -> Result<()>;

impl<'a> Run<'a> {
    fn suite<S: Suite>(&mut self, suite: S, offers: &[Workload], prelude: Prelude<Self, S>) {
        let mut workloads = offers.to_vec();
        workloads.retain(|workload| self.plan.workloads.contains(workload));
        if !workloads.is_empty()
            && let Err(error) = self.try_suite(&suite, &workloads, prelude)
        {
            let error = format!("{}: {error:#}", S::NAME);
            self.watcher.say(format_args!("{error}"));
            self.report.errors.push(error);
        }
    }

    fn try_suite<S: Suite>(
        &mut self,
        suite: &S,
        workloads: &[Workload],
        prelude: Prelude<Self, S>,
    ) -> Result<()> {
        let plan = self.plan;
        check_interrupt(self.watcher)?;
        let folder = tempfile::Builder::new().prefix("tacit-bench-").tempdir_in(&plan.folder)?;
        let footprint = Footprint::of(suite, plan.seed);
        let paced = |workload: Workload| {
            workload
                .obladis_ratios()
                .map_or(0, |_| plan.counts(workload).len() + fixed::PACES.len())
        };
        let counts: usize = workloads.iter().map(|&one| plan.counts(one).len() + paced(one)).sum();
        // The clients are busy before and after each window too.
        let busy = plan.window * (2 * counts * plan.delays.len()) as u32;
        let load = |side| {
            let (start, records) = (Instant::now(), footprint.records);
            self.watcher.say(format_args!("{}: loading {records} records into {side}", S::NAME));
            let settings = footprint.settings::<S>(side, busy);
            let system = System::create(side, suite.clone(), &settings, folder.path())?;
            system.load(plan.seed, self.watcher).with_context(|| format!("loading {side}"))?;
            self.watcher.say(format_args!("{}: loaded in {:.1?}", S::NAME, start.elapsed()));
            anyhow::Ok(system)
        };
        let mut systems = [load(Side::Tacit)?, load(Side::NoPriv)?];

        prelude(self, &systems[1], folder.path())?;
        for &workload in workloads {
            for &delay in &plan.delays {
                systems.iter().for_each(|system| system.delay.set(delay));
                let label = format!("{workload}, {} ms", milliseconds(delay));
                let mut measure = |index, trial| {
                    let (name, system) = match index {
                        1 => (Side::NoPriv.to_string(), Ok(&systems[1])),
                        0 => (Side::Tacit.to_string(), systems[0].at(Pace::Burst)),
                        _ => ("Tacit on demand".to_owned(), systems[0].at(Pace::OnDemand)),
                    };
                    (name, system.and_then(|it| measure(&it.db, &it.suite, trial)))
                };
                let comparison = if workload.obladis_ratios().is_some() {
                    let [tacit, nopriv, on_demand] = self.sweep(workload, &label, &mut measure)?;
                    let mut comparison = Comparison::new(workload, delay, tacit, nopriv);
                    comparison.add_on_demand(on_demand);
                    self.at_fixed_paces(&mut systems[0], &mut comparison, delay, &label)?;
                    comparison
                } else {
                    let [tacit, nopriv] = self.sweep(workload, &label, &mut measure)?;
                    Comparison::new(workload, delay, tacit, nopriv)
                };
                self.report.comparisons.push(comparison);
            }
        }
        systems.iter().try_for_each(|system| self.check(system))
    }

    /// Measures some systems at each number of clients. They take turns to go first.
    fn sweep<const N: usize>(
        &self,
        workload: Workload,
        label: &str,
        mut measure: impl FnMut(usize, Trial<'a>) -> (String, Result<Sample>),
    ) -> Result<[Vec<Sample>; N]> {
        let Self { plan, watcher, .. } = *self;
        let mut seeds = random(plan.seed, !(self.report.comparisons.len() as u64));
        let mut samples = [const { Vec::<Sample>::new() }; N];
        for (rung, clients) in plan.counts(workload).into_iter().enumerate() {
            let seed = seeds.random();
            let trial = Trial { workload, clients, window: plan.window, seed, watcher };
            let mut gains = false;
            for index in (0..N).map(|turn| (turn + rung) % N) {
                let (name, sample) = measure(index, trial);
                let sample = sample.with_context(|| format!("{label}, {name}"))?;
                watcher.say(format_args!("{label}, {name}: {sample}"));
                let rate = sample.commits_per_second;
                let beats = |other: &Sample| rate > GAIN * other.commits_per_second;
                gains |= sample.steady && samples[index].iter().all(beats);
                samples[index].push(sample);
            }
            if !gains && plan.clients.is_empty() && clients >= workload.latency_clients() {
                break;
            }
        }
        Ok(samples)
    }

    /// Adds Tacit at a fixed pace to a comparison, and leaves it at the default pace.
    fn at_fixed_paces<S: Suite>(
        &self,
        tacit: &mut System<S>,
        comparison: &mut Comparison,
        delay: Duration,
        label: &str,
    ) -> Result<()> {
        let (plan, watcher, workload) = (self.plan, self.watcher, comparison.workload);
        let clients = plan.clients.iter().copied().max().unwrap_or(u32::MAX);
        let seed = random(plan.seed, self.report.comparisons.len() as u64).random();
        let trial = Trial { workload, clients, window: plan.window, seed, watcher };
        let say = |paced: &Paced| watcher.say(format_args!("{label}, Tacit at {paced}"));
        let (light, peak) = (comparison.latency_clients, comparison.peak_on_demand());
        let paces = fixed::sweep(tacit, trial, light, delay, &peak, say);
        let paces = paces.with_context(|| format!("{label}, at a fixed pace"))?;
        paces.into_iter().for_each(|pace| comparison.add_fixed(pace));
        tacit.at(Pace::Burst).map(drop)
    }

    /// Holds NoPriv against durable Redis, on YCSB A with no delay.
    fn baseline(&mut self, nopriv: &System<Ycsb>, folder: &Path) -> Result<()> {
        if !self.plan.workloads.contains(&Workload::YcsbA) {
            return Ok(());
        }
        self.report.baseline = match Redis::start(folder)? {
            None => Baseline::NotMeasured { reason: "redis-server is not on the PATH" },
            Some(redis) => {
                redis.load(&nopriv.suite, self.plan.seed)?;
                let [nopriv, redis] =
                    self.sweep(Workload::YcsbA, "Baseline", |index, trial| match index {
                        0 => ("NoPriv".into(), measure(&nopriv.db, &nopriv.suite, trial)),
                        _ => ("Redis".into(), redis.measure(&nopriv.suite, trial)),
                    })?;
                Baseline::new(nopriv, redis)
            }
        };
        self.watcher.say(format_args!("{}", self.report.baseline));
        Ok(())
    }

    fn check<S: Suite>(&mut self, system: &System<S>) -> Result<()> {
        check_interrupt(self.watcher)?;
        let (start, mut findings) = (Instant::now(), Findings::default());
        system.delay.set(Duration::ZERO);
        let checked = system.suite.check(&system.db, &mut findings);
        // If the database stopped by itself, that is the cause.
        system.db.close()?;
        checked.with_context(|| format!("checking {}", system.side))?;
        let check = Check { suite: S::NAME, system: system.side, broken: findings.0 };
        self.watcher.say(format_args!("{check} (checked in {:.1?})", start.elapsed()));
        self.report.checks.push(check);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::Scale;
    use crate::super_blocks::Quiet;

    /// The systems and clients that a sweep measures, if the rates level off at these clients.
    fn measured(clients: &[u32], knees: [u32; 2]) -> Vec<(usize, u32)> {
        let plan = Plan {
            workloads: Vec::new(),
            delays: Vec::new(),
            clients: clients.to_vec(),
            window: Duration::ZERO,
            seed: 1,
            scale: Scale::Small,
            folder: "unused".into(),
        };
        let (run, order) =
            (Run { plan: &plan, watcher: &Quiet, report: Report::new(&plan) }, RefCell::default());
        run.sweep::<2>(Workload::Tpcc, "", |index, Trial { clients, .. }| {
            Vec::push(&mut order.borrow_mut(), (index, clients));
            let commits_per_second = clients.min(knees[index]).into();
            (String::new(), Ok(Sample { steady: true, commits_per_second, ..Sample::default() }))
        })
        .unwrap();
        order.into_inner()
    }

    #[test]
    fn a_sweep_alternates_and_climbs_until_both_systems_have_peaked() {
        // It goes as far as the clients at which latency is judged, gain or no gain.
        assert_eq!(measured(&[], [1, 1]), [(0, 10), (1, 10), (1, 30), (0, 30), (0, 100), (1, 100)]);
        assert_eq!(measured(&[], [1, 100]).last(), Some(&(0, 300)));
        assert_eq!(measured(&[], [300, 1]).last(), Some(&(1, 1000)));
        assert_eq!(measured(&[900, 200, 500], [1, 1]).last(), Some(&(1, 900)));
    }
}
