//! One week of a made-up clinic, played in a few seconds on a store with encryption only and on Tacit.

#![expect(clippy::disallowed_methods, reason = "the visits keep to the clock")]

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use tacit_audit::Report;
use tacit_db::{Db, Home, Location, Settings, Vault};

use super::encrypted::Encrypted;
use super::frequency::Observations;
use super::page::{Exhibit, Panel, Score};
use super::trace::{self, LeafRead};

const PATIENTS: usize = 200;
/// The patients who come on the same days of every week, as for dialysis.
const FREQUENT: usize = 15;
const THEIR_DAYS: [&[u32]; 2] = [&[0, 2, 4], &[1, 3]];
/// How often a chart is opened on such a day, and on any other visit.
const OPENINGS: (usize, usize) = (40, 3);
const DAY: Duration = Duration::from_millis(1000);
const WEEK: Duration = DAY.saturating_mul(7);
const CHART_BYTES: usize = 400;
const DAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
/// The columns of the heat maps.
const STEPS: u64 = 70;
/// Those who can wait for Tacit at once.
const STAFF: usize = 48;

/// One opening of a chart.
struct Visit {
    at: Duration,
    patient: usize,
    is_check_up: bool,
    writes: bool,
}

struct Week {
    visits: Vec<Visit>,
    frequent: Vec<usize>,
}

/// Plays a week on both stores at once, and attacks each. It also returns the audit of Tacit's trace.
pub fn exhibit(folder: &Path) -> Result<(Exhibit, Report)> {
    let (week, vault) = (Week::draw(), make_store(folder)?);
    let (encrypted, (hidden, report)) = std::thread::scope(|scope| {
        let encrypted =
            std::thread::Builder::new().spawn_scoped(scope, || week.play_encrypted(folder))?;
        let hidden = week.play(vault, &folder.join("trace"))?;
        anyhow::Ok((encrypted.join().ok().context("a visit failed")??, hidden))
    })?;
    let panels =
        [("Encryption only", encrypted), ("Tacit by default", hidden)].map(|(title, seen)| {
            let suspects = seen.suspects(FREQUENT);
            let score = Score {
                found: suspects.iter().filter(|one| week.frequent.contains(one)).count() as f64,
                of: FREQUENT,
                things: "frequently seen patients",
                chance: (FREQUENT * FREQUENT) as f64 / PATIENTS as f64,
                luck: Some(luck()),
            };
            let map = seen.heat_map(WEEK.as_micros() as u64, STEPS);
            Panel { score: Some(score), ..Panel::of_reads(title, &map, &DAYS) }
        });
    let introduction = format!(
        "A made-up clinic opens the charts of {PATIENTS} patients {} times in a week. {FREQUENT} of \
         them are seen often, on regular days. The provider knows the time of one routine check-up of \
         each patient, and counts how often the places that were read then are read again. At Tacit’s \
         default pace it sees when the clinic is at work and roughly how hard, but not on whose chart: \
         the times at which {} bursts began, and at most {} bits more.",
        week.visits.len(),
        report.bursts.len(),
        trace::bits(&report).ceil(),
    );
    Ok((
        Exhibit { title: "Which patients come often?", introduction, panels: panels.into() },
        report,
    ))
}

/// The most frequent patients that a guess at random finds in 99 runs of 100.
fn luck() -> usize {
    let ways = |all: usize, some: usize| {
        (0..some).map(|at| (all - at) as f64 / (at + 1) as f64).product::<f64>()
    };
    let chance = |found| {
        ways(FREQUENT, found) * ways(PATIENTS - FREQUENT, FREQUENT - found)
            / ways(PATIENTS, FREQUENT)
    };
    (0..FREQUENT).find(|&most| (0..=most).map(chance).sum::<f64>() >= 0.99).unwrap_or(FREQUENT)
}

fn chart(patient: usize) -> (String, Vec<u8>) {
    (format!("chart:{patient}"), vec![patient as u8; CHART_BYTES])
}

impl Week {
    fn draw() -> Self {
        let (mut rng, mut visits) = (rand::rng(), Vec::new());
        let mut patients: Vec<_> = (0..PATIENTS).collect();
        patients.shuffle(&mut rng);
        for (rank, &patient) in patients.iter().enumerate() {
            let mut days = vec![(rng.random_range(0..5), OPENINGS.1)];
            let regular = THEIR_DAYS.choose(&mut rng).filter(|_| rank < FREQUENT);
            days.extend(regular.into_iter().copied().flatten().map(|&day| (day, OPENINGS.0)));
            let openings =
                days.into_iter().flat_map(|(day, count)| std::iter::repeat_n(day, count));
            for (number, day) in openings.enumerate() {
                let at = DAY * day + DAY.mul_f64(rng.random_range(0.25..0.8));
                visits.push(Visit {
                    at,
                    patient,
                    is_check_up: number == 0,
                    writes: rng.random_bool(0.3),
                });
            }
        }
        visits.sort_by_key(|visit| visit.at);
        patients.truncate(FREQUENT);
        Self { visits, frequent: patients }
    }

    fn play_encrypted(&self, folder: &Path) -> Result<Observations> {
        let store = Encrypted::new(folder);
        (0..PATIENTS).map(chart).try_for_each(|(key, value)| store.write(&key, &value))?;
        let names: Vec<_> = (0..PATIENTS).map(|patient| store.name(&chart(patient).0)).collect();

        let (mut seen, start) =
            (Observations { places: PATIENTS as u64, ..Observations::default() }, Instant::now());
        for &Visit { at, patient, is_check_up, writes } in &self.visits {
            std::thread::sleep(at.saturating_sub(start.elapsed()));
            let (moment, name) = (start.elapsed().as_micros() as u64, &names[patient]);
            let (key, value) = chart(patient);
            ensure!(store.read(&key)?.0 == value, "a chart is wrong");
            if writes {
                store.write(&key, &value)?;
            }
            let place = names.iter().filter(|&other| other < name).count();
            seen.reads.entry(moment).or_default().push(place as u64);
            seen.check_ups.extend(is_check_up.then_some((patient, moment..=moment)));
        }
        Ok(seen)
    }

    /// Plays the week at the default pace, and audits its trace.
    fn play(&self, vault: Vault, path: &Path) -> Result<(Observations, Report)> {
        let db = vault.with_trace(path)?.open_patiently()?;
        let (start, next) = (Instant::now(), AtomicUsize::new(0));
        let work = || {
            let mut records = Vec::new();
            while let Some(visit) = self.visits.get(next.fetch_add(1, Ordering::Relaxed)) {
                std::thread::sleep(visit.at.saturating_sub(start.elapsed()));
                let before = db.stats().log_records;
                open_chart(&db, visit)?;
                records.push((visit, before..=db.stats().log_records));
            }
            anyhow::Ok(records)
        };
        let mut visits = Vec::new();
        std::thread::scope(|scope| {
            let staff = (0..STAFF).map(|_| std::thread::Builder::new().spawn_scoped(scope, work));
            for one in staff.collect::<Result<Vec<_>, _>>()? {
                visits.extend(one.join().ok().context("a visit failed")??);
            }
            anyhow::Ok(())
        })?;
        db.close()?;

        // The trace has a clock of its own, which the first visit's reads set to that of the week.
        let first = visits.iter().min_by_key(|(visit, _)| visit.at).context("nobody came")?;
        let (opened, before) = (first.0.at.as_micros() as u64, *first.1.start());
        let (mut seen, mut moments, mut zero) = (Observations::default(), BTreeMap::new(), None);
        let report = trace::audit(path, |LeafRead { leaves, record, at, leaf, slots }| {
            if record > before {
                let moment = opened + at.saturating_sub(*zero.get_or_insert(at));
                moments.insert(record, moment);
                seen.places = leaves;
                seen.reads.entry(moment).or_default().extend((0..slots).map(|_| leaf));
            }
        })?;
        for (visit, records) in visits.into_iter().filter(|(visit, _)| visit.is_check_up) {
            let during = || moments.range(records.clone()).map(|(_, &moment)| moment);
            let span = during().next().zip(during().next_back());
            seen.check_ups.extend(span.map(|(from, to)| (visit.patient, from..=to)));
        }
        Ok((seen, report))
    }
}

fn open_chart(db: &Db, &Visit { patient, writes, .. }: &Visit) -> Result<()> {
    let (key, expected) = chart(patient);
    let found = db.transact(move |txn| {
        let found = txn.get_for_update(key.as_bytes(), CHART_BYTES)?;
        if let Some(chart) = found.clone().filter(|_| writes) {
            txn.set(key.as_bytes(), chart, None)?;
        }
        Ok(found)
    })?;
    ensure!(found.is_some_and(|found| found == expected), "a chart is wrong");
    Ok(())
}

/// Makes a store in `folder` with every chart in it, and every bucket written.
fn make_store(folder: &Path) -> Result<Vault> {
    let vault =
        Vault::new(Location::Directory(folder.join("vault")), Home::at(folder.join("keys")))?;
    vault.init(&Settings { capacity: Some(8 << 20), block_size: 512, ..Settings::default() })?;
    let db = vault.open_patiently()?;
    db.transact(|txn| {
        (0..PATIENTS)
            .map(chart)
            .try_for_each(|(key, value)| txn.set(key.as_bytes(), value.into(), None))
    })?;
    while db.stats().unwritten_buckets > 0 {
        db.transact(|txn| (0..1000).try_for_each(|_| txn.charge(b"padding")))?;
    }
    db.close()?;
    Ok(vault)
}
