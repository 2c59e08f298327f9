//! The invariants of the clinic's records, and its ledger.

use anyhow::Result;
use tacit_db::Db;

use super::schema::*;
use super::{EPISODES_EACH, FreeHealth, PRACTICES};
use crate::check::{Findings, keys, row, rows};
use crate::table::Key;

pub fn all(clinic: &FreeHealth, db: &Db, findings: &mut Findings) -> Result<()> {
    let table = |table| Key::new(table, &[]);
    let charts = rows::<1, Chart>(db, &table(CHART))?;
    let episodes = rows::<2, Episode>(db, &table(EPISODE))?;
    let prescriptions = keys::<2>(db, &table(PRESCRIPTION))?;

    let listed = |count: fn(&Chart) -> u32| {
        charts
            .iter()
            .flat_map(move |&([patient], ref chart)| (0..count(chart)).map(move |n| [patient, n]))
    };
    findings.require(
        listed(|chart| chart.episodes).eq(episodes.iter().map(|&(id, _)| id)),
        "episodes: a patient has those that their chart counts",
    );
    findings.require(
        listed(|chart| chart.conditions).eq(keys(db, &table(HISTORY))?),
        "history: a patient has the entries that their chart counts",
    );
    let notes = episodes.iter().flat_map(|&([patient, number], ref episode)| {
        (0..episode.notes).map(move |note| [patient, number, note])
    });
    findings
        .require(notes.eq(keys(db, &table(NOTE))?), "notes: an episode has those that it counts");

    for practice in 0..PRACTICES {
        let own = episodes.iter().filter(|([patient, _], _)| patient % PRACTICES == practice);
        let mut serials: Vec<_> = own.map(|(_, episode)| i64::from(episode.serial)).collect();
        serials.sort_unstable();
        findings.require(
            serials.into_iter().eq(0..row(db, &Key::new(NEXT_SERIAL, &[practice]))?),
            "serial numbers: a practice has used each once",
        );
    }

    for taken in prescriptions.chunk_by(|a, b| a[0] == b[0]) {
        let clashes = |&[_, drug]: &[u32; 2]| {
            let Drug { interactions } = Drug::numbered(drug);
            taken.iter().any(|[_, other]| interactions.contains(other))
        };
        findings.require(
            !taken.iter().any(clashes),
            "interactions: no patient takes two drugs that interact",
        );
    }

    let patients = keys::<1>(db, &table(PATIENT))?;
    let mut indexed: Vec<_> = keys(db, &table(BY_SURNAME))?.iter().map(|&[_, id]| [id]).collect();
    indexed.sort_unstable();
    findings.require(
        indexed == patients && charts.iter().map(|(id, _)| id).eq(&patients),
        "patients: each has one chart and one entry in the index",
    );

    let loaded = clinic.patients;
    let mut ledger = |count: usize, due: i64, rule| findings.require(count as i64 == due, rule);
    ledger(patients.len(), (loaded + clinic.registered.get()).into(), "ledger: the patients");
    let opened = loaded * EPISODES_EACH + clinic.opened.get();
    ledger(episodes.len(), opened.into(), "ledger: the episodes");
    let prescribed = 2 * i64::from(loaded) + clinic.prescribed.get();
    ledger(prescriptions.len(), prescribed, "ledger: the prescriptions");
    Ok(())
}
