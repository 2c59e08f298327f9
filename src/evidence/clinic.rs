//! One week of a made-up clinic, played in ten seconds on a store with encryption only and on Tacit.

#![expect(clippy::disallowed_methods, reason = "the visits keep to the clock")]

use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use tacit_db::{Batches, Db, Home, Location, Pace, Settings, Vault};
use tacit_log::{Keys, Kind, MasterKey, Salt, StoreId};

use super::attack::Observations;

pub const PATIENTS: usize = 200;
/// The patients who come on the same days of every week, as for dialysis.
pub const FREQUENT: usize = 15;
const THEIR_DAYS: [&[u32]; 2] = [&[0, 2, 4], &[1, 3]];
/// How often a chart is opened on such a day, and on any other visit.
const OPENINGS: (usize, usize) = (40, 3);
const DAY: Duration = Duration::from_millis(1400);
const WEEK: Duration = DAY.saturating_mul(7);
const CHART_BYTES: usize = 400;
/// Tacit's fixed pace, and the staff who can wait for it at once.
pub const RATE: f64 = 2000.0;
const STAFF: usize = 48;

/// One opening of a chart.
struct Visit {
    at: Duration,
    patient: usize,
    is_check_up: bool,
    writes: bool,
}

pub struct Week {
    visits: Vec<Visit>,
    pub frequent: Vec<usize>,
}

/// What one store saw, and the moments of the week among that.
pub type Seen = (Observations, RangeInclusive<u64>);

fn chart(patient: usize) -> (String, Vec<u8>) {
    (format!("chart:{patient}"), vec![patient as u8; CHART_BYTES])
}

impl Week {
    pub fn draw() -> Self {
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

    pub fn openings(&self) -> usize {
        self.visits.len()
    }

    /// Keeps each chart in a file of its own, sealed and under a secret name. A moment is a microsecond.
    pub fn play_encrypted(&self, folder: &Path) -> Result<Seen> {
        let mut rng = rand::rng();
        let keys = Keys::new(StoreId(rng.random()), &MasterKey::generate(&mut rng));
        let name = |patient| {
            let secret = keys.derive("name", chart(patient).0.as_bytes());
            format!("{:032x}", u128::from_le_bytes(secret.as_chunks().0[0]))
        };
        let names: Vec<_> = (0..PATIENTS).map(name).collect();
        let mut write = |patient: usize| {
            let fill = |out: &mut Vec<u8>| out.extend(chart(patient).1);
            fs::write(
                folder.join(&names[patient]),
                keys.seal(Kind::Record, Salt::fresh(&mut rng), b"", fill),
            )
        };
        (0..PATIENTS).try_for_each(&mut write)?;

        let (mut seen, start) =
            (Observations { places: PATIENTS as u64, ..Observations::default() }, Instant::now());
        for &Visit { at, patient, is_check_up, writes } in &self.visits {
            std::thread::sleep(at.saturating_sub(start.elapsed()));
            let (moment, name) = (start.elapsed().as_micros() as u64, &names[patient]);
            let mut sealed = fs::read(folder.join(name))?;
            ensure!(
                keys.open(Kind::Record, b"", &mut sealed, name)? == chart(patient).1,
                "a chart is wrong"
            );
            if writes {
                write(patient)?;
            }
            let place = names.iter().filter(|&other| other < name).count();
            seen.reads.entry(moment).or_default().push(place as u64);
            seen.check_ups.extend(is_check_up.then_some((patient, moment..=moment)));
        }
        Ok((seen, 0..=WEEK.max(start.elapsed()).as_micros() as u64))
    }

    /// Plays the week at a fixed pace, with a trace. A moment is a record of the log, and the reads
    /// are left for whoever reads the trace.
    pub fn play(&self, vault: Vault, trace: &Path) -> Result<Seen> {
        let pace = Pace::Fixed(Batches { rate: Some(RATE), ..Batches::default() });
        let db = vault.with_pace(pace).with_trace(trace)?.open_patiently()?;
        let (first, start, next) = (db.stats().log_records, Instant::now(), AtomicUsize::new(0));
        let work = || {
            let mut check_ups = Vec::new();
            while let Some(visit) = self.visits.get(next.fetch_add(1, Ordering::Relaxed)) {
                std::thread::sleep(visit.at.saturating_sub(start.elapsed()));
                let before = db.stats().log_records;
                open_chart(&db, visit)?;
                check_ups.extend(
                    visit.is_check_up.then(|| (visit.patient, before..=db.stats().log_records)),
                );
            }
            anyhow::Ok(check_ups)
        };
        let mut seen = Observations::default();
        std::thread::scope(|scope| {
            let staff = (0..STAFF).map(|_| std::thread::Builder::new().spawn_scoped(scope, work));
            for one in staff.collect::<Result<Vec<_>, _>>()? {
                seen.check_ups.extend(one.join().ok().context("a visit failed")??);
            }
            anyhow::Ok(())
        })?;
        std::thread::sleep(WEEK.saturating_sub(start.elapsed()));
        let last = db.stats().log_records;
        db.close()?;
        Ok((seen, first + 1..=last.max(first + 1)))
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
pub fn make_store(folder: &Path) -> Result<Vault> {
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
