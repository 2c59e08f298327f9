//! A clinic's records, after the Obladi paper's account of FreeHealth: short transactions, most of
//! them reads, that contend where they create episodes. The mix and the sizes are Tacit's own.

mod check;
mod schema;
#[cfg(test)]
mod tests;
mod transactions;

use std::cell::Cell;

use anyhow::Result;
use rand::RngExt;
use tacit_db::Db;

use self::schema::*;
use self::transactions::{Kind, MIX, Visit};
use crate::check::Findings;
use crate::client::{Client, Tried};
use crate::suite::{Outcome, Random, Records, Suite, pick};
use crate::table::Key;
use crate::{Scale, Workload};

/// A patient's or a doctor's practice is their number modulo this.
const PRACTICES: u32 = 10;
const DOCTORS_IN_A_PRACTICE: u32 = 20;
const PATIENTS_TO_A_SURNAME: u32 = 3;
const DIAGNOSES: u32 = 10_000;
/// The loaded patients have this many episodes on average.
const EPISODES_EACH: u32 = 4;

#[derive(Clone)]
pub struct FreeHealth {
    patients: u32,
    drugs: u32,
    /// What acknowledged transactions have added: patients, episodes, and prescriptions less those
    /// that they stopped.
    registered: Cell<u32>,
    opened: Cell<u32>,
    prescribed: Cell<i64>,
}

impl FreeHealth {
    pub fn new(scale: Scale) -> Self {
        let (patients, drugs) = if scale == Scale::Full { (50_000, 2000) } else { (200, 50) };
        let (registered, opened, prescribed) = Default::default();
        Self { patients, drugs, registered, opened, prescribed }
    }

    fn draw_surname(&self, random: &mut Random) -> u32 {
        random.random_range(0..self.patients / PATIENTS_TO_A_SURNAME)
    }

    /// Adds a patient, whose episodes take serial numbers from `serial` on.
    fn add_patient(&self, patient: u32, serial: &mut u32, random: &mut Random, to: &mut Records) {
        let (surname, doctor) = (self.draw_surname(random), draw_doctor(patient, random));
        to.add(Key::new(PATIENT, &[patient]), &Patient { surname, address: random.random() });
        to.add(by_surname(surname, patient), &patient);
        // Neighbours in a practice have more and fewer than the mean, in turn.
        let episodes = EPISODES_EACH - 2 + patient / PRACTICES % 5;
        let conditions = random.random_range(0..=4);
        to.add(Key::new(CHART, &[patient]), &Chart { episodes, conditions });
        for episode in 0..episodes {
            let notes = random.random_range(1..=2);
            to.add(
                Key::new(EPISODE, &[patient, episode]),
                &Episode { serial: *serial, doctor, notes },
            );
            *serial += 1;
            for note in 0..notes {
                to.add(Key::new(NOTE, &[patient, episode, note]), &Note { doctor });
            }
        }
        for entry in 0..conditions {
            let code = random.random_range(0..DIAGNOSES);
            to.add(Key::new(HISTORY, &[patient, entry]), &Condition { code });
        }
        // Drugs that are half the list apart do not interact.
        let first = random.random_range(0..self.drugs / 2);
        for drug in [first, first + self.drugs / 2] {
            to.add(Key::new(PRESCRIPTION, &[patient, drug]), &Prescription { drug, doctor });
        }
    }
}

/// A doctor of the patient's practice.
fn draw_doctor(patient: u32, random: &mut Random) -> u32 {
    patient % PRACTICES + PRACTICES * random.random_range(0..DOCTORS_IN_A_PRACTICE)
}

impl Suite for FreeHealth {
    type Input = (Kind, Visit);

    const NAME: &str = "FreeHealth";
    const BLOCK_SIZE: u32 = 256;
    const GROWTH: (u64, u64) = (16, 3);

    fn parts(&self) -> u32 {
        PRACTICES
    }

    fn populate(&self, practice: u32, random: &mut Random, records: &mut Records) {
        let own = |count| (practice..count).step_by(PRACTICES as usize);
        for drug in own(self.drugs) {
            records.add(Key::new(DRUG, &[drug]), &Drug::numbered(drug));
        }
        for doctor in own(PRACTICES * DOCTORS_IN_A_PRACTICE) {
            records.add(Key::new(DOCTOR, &[doctor]), &Doctor {});
        }
        let mut serial = 0;
        own(self.patients)
            .for_each(|patient| self.add_patient(patient, &mut serial, random, records));
        records.add(Key::new(NEXT_SERIAL, &[practice]), &i64::from(serial));
        records.add(Key::new(NEXT_PATIENT, &[practice]), &i64::from(self.patients / PRACTICES));
    }

    /// Half of the visits are by the tenth of the patients who are under treatment.
    fn draw(&self, _: Workload, _: u32, random: &mut Random) -> (Kind, Visit) {
        let among = if random.random() { self.patients / 10 } else { self.patients };
        let patient = random.random_range(0..among);
        let visit = Visit {
            patient,
            doctor: draw_doctor(patient, random),
            surname: self.draw_surname(random),
            drug: random.random_range(0..self.drugs),
            detail: random.random_range(0..DIAGNOSES),
        };
        (pick(&MIX, random), visit)
    }

    async fn attempt(&self, &(kind, visit): &(Kind, Visit), client: &mut Client) -> Tried<Outcome> {
        match kind {
            Kind::FindPatient => visit.find_patient(client).await?,
            Kind::OpenChart => visit.open_chart(client).await?,
            Kind::ReadEpisode => visit.read_episode(client).await?,
            Kind::ReadHistory => visit.read_history(client).await?,
            Kind::ListPrescriptions => visit.list_prescriptions(client).await?,
            Kind::CheckInteractions => _ = visit.check_interactions(client).await?,
            Kind::CreateEpisode => {
                visit.create_episode(client).await?;
                self.opened.update(|count| count + 1);
            }
            Kind::AddNote => visit.add_note(client).await?,
            Kind::Prescribe => {
                let added = visit.prescribe(client).await?;
                self.prescribed.update(|count| count + i64::from(added));
            }
            Kind::StopPrescription => {
                let stopped = visit.stop_prescription(client).await?;
                self.prescribed.update(|count| count - i64::from(stopped));
            }
            Kind::AddCondition => visit.add_condition(client).await?,
            Kind::ChangeAddress => visit.change_address(client).await?,
            Kind::RegisterPatient => {
                visit.register_patient(client).await?;
                self.registered.update(|count| count + 1);
            }
        }
        Ok(Outcome::Committed)
    }

    fn check(&self, db: &Db, findings: &mut Findings) -> Result<()> {
        check::all(self, db, findings)
    }
}
