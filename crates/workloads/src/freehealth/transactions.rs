//! What doctors do with the clinic's records.

use tacit_db::Order::{Ascending, Descending};

use super::PRACTICES;
use super::schema::*;
use crate::client::{Client, Failure, Tried};
use crate::table::{Key, numbers};

/// The rows that a screen shows of a list.
const PAGE: usize = 5;

#[derive(Clone, Copy)]
pub enum Kind {
    FindPatient,
    OpenChart,
    ReadEpisode,
    ReadHistory,
    ListPrescriptions,
    CheckInteractions,
    CreateEpisode,
    AddNote,
    Prescribe,
    StopPrescription,
    AddCondition,
    ChangeAddress,
    RegisterPatient,
}

pub const MIX: [(u32, Kind); 13] = [
    (10, Kind::FindPatient),
    (20, Kind::OpenChart),
    (15, Kind::ReadEpisode),
    (10, Kind::ReadHistory),
    (10, Kind::ListPrescriptions),
    (10, Kind::CheckInteractions),
    (10, Kind::CreateEpisode),
    (4, Kind::AddNote),
    (4, Kind::Prescribe),
    (3, Kind::StopPrescription),
    (2, Kind::AddCondition),
    (1, Kind::ChangeAddress),
    (1, Kind::RegisterPatient),
];

/// The inputs of a transaction, of which each kind uses some.
#[derive(Clone, Copy)]
pub struct Visit {
    pub patient: u32,
    pub doctor: u32,
    pub surname: u32,
    pub drug: u32,
    /// A diagnosis or an address.
    pub detail: u32,
}

impl Visit {
    fn key(self, table: u8) -> Key {
        Key::new(table, &[self.patient])
    }

    pub async fn find_patient(self, client: &mut Client) -> Tried<()> {
        client.some_under(Key::new(BY_SURNAME, &[self.surname]), Ascending, PAGE);
        client.step().await?;
        let matches = client.rows::<u32>()?;
        matches.iter().for_each(|&(_, patient)| client.get(Key::new(PATIENT, &[patient])));
        client.commit().await?;
        matches.iter().try_for_each(|_| client.row::<Patient>().map(drop))
    }

    pub async fn open_chart(self, client: &mut Client) -> Tried<()> {
        client.get(self.key(PATIENT));
        client.get(self.key(CHART));
        client.some_under(self.key(EPISODE), Descending, PAGE);
        client.commit().await?;
        client.row::<Patient>()?;
        let episodes = client.row::<Chart>()?.episodes as usize;
        require(client.rows::<Episode>()?.len() == episodes.min(PAGE))
    }

    /// Takes a step to find the patient's latest episode. Returns its number and its row.
    async fn latest_episode(self, client: &mut Client) -> Tried<(u32, Episode)> {
        client.some_under(self.key(EPISODE), Descending, 1);
        client.step().await?;
        let (key, episode) = client.rows()?.pop().ok_or(Failure::BadRow)?;
        let [_, number] = numbers(&key).ok_or(Failure::BadRow)?;
        Ok((number, episode))
    }

    pub async fn read_episode(self, client: &mut Client) -> Tried<()> {
        let (number, episode) = self.latest_episode(client).await?;
        client.get(Key::new(DOCTOR, &[episode.doctor]));
        client.all_under(self.key(NOTE).number(number));
        client.commit().await?;
        client.row::<Doctor>()?;
        require(client.rows::<Note>()?.len() == episode.notes as usize)
    }

    pub async fn read_history(self, client: &mut Client) -> Tried<()> {
        client.get(self.key(PATIENT));
        client.some_under(self.key(HISTORY), Descending, PAGE);
        client.commit().await?;
        client.row::<Patient>()?;
        client.rows::<Condition>().map(drop)
    }

    pub async fn list_prescriptions(self, client: &mut Client) -> Tried<()> {
        client.all_under(self.key(PRESCRIPTION));
        client.step().await?;
        let taken = client.rows::<Prescription>()?;
        taken.iter().for_each(|(_, taken)| client.get(Key::new(DRUG, &[taken.drug])));
        client.commit().await?;
        taken.iter().try_for_each(|_| client.row::<Drug>().map(drop))
    }

    fn ask_whether_safe(self, client: &mut Client) {
        client.get(Key::new(DRUG, &[self.drug]));
        client.all_under(self.key(PRESCRIPTION));
    }

    /// Whether the patient takes neither the drug nor any that interacts with it.
    fn is_safe(self, client: &mut Client) -> Tried<bool> {
        let Drug { interactions } = client.row()?;
        let clashes = |drug| drug == self.drug || interactions.contains(&drug);
        Ok(!client.rows::<Prescription>()?.iter().any(|(_, taken)| clashes(taken.drug)))
    }

    pub async fn check_interactions(self, client: &mut Client) -> Tried<bool> {
        self.ask_whether_safe(client);
        client.commit().await?;
        self.is_safe(client)
    }

    /// Returns whether the drug was safe. Only the range that it reads keeps out a rival one.
    pub async fn prescribe(self, client: &mut Client) -> Tried<bool> {
        let Self { drug, doctor, .. } = self;
        self.ask_whether_safe(client);
        client.step().await?;
        let is_safe = self.is_safe(client)?;
        if is_safe {
            client.set(self.key(PRESCRIPTION).number(drug), &Prescription { drug, doctor });
        }
        client.commit().await.map(|()| is_safe)
    }

    /// Returns whether the patient had one.
    pub async fn stop_prescription(self, client: &mut Client) -> Tried<bool> {
        client.some_under(self.key(PRESCRIPTION), Ascending, 1);
        client.step().await?;
        let first = client.rows::<Prescription>()?.pop();
        first.iter().for_each(|(key, _)| client.delete(Key::raw(key)));
        client.commit().await.map(|()| first.is_some())
    }

    pub async fn create_episode(self, client: &mut Client) -> Tried<()> {
        let Self { patient, doctor, .. } = self;
        client.take_number(Key::new(NEXT_SERIAL, &[patient % PRACTICES]));
        client.get(Key::new(DOCTOR, &[doctor]));
        client.get(self.key(CHART));
        client.step().await?;
        let serial = client.row::<i64>()? as u32;
        client.row::<Doctor>()?;
        let chart: Chart = client.row()?;
        client.set(self.key(EPISODE).number(chart.episodes), &Episode { serial, doctor, notes: 1 });
        client.set(self.key(NOTE).number(chart.episodes).number(0), &Note { doctor });
        client.set(self.key(CHART), &Chart { episodes: chart.episodes + 1, ..chart });
        client.commit().await
    }

    pub async fn add_note(self, client: &mut Client) -> Tried<()> {
        let (number, episode) = self.latest_episode(client).await?;
        let note = Note { doctor: self.doctor };
        client.set(self.key(NOTE).number(number).number(episode.notes), &note);
        client.set(
            self.key(EPISODE).number(number),
            &Episode { notes: episode.notes + 1, ..episode },
        );
        client.commit().await
    }

    pub async fn add_condition(self, client: &mut Client) -> Tried<()> {
        client.get(self.key(CHART));
        client.step().await?;
        let chart: Chart = client.row()?;
        client.set(self.key(HISTORY).number(chart.conditions), &Condition { code: self.detail });
        client.set(self.key(CHART), &Chart { conditions: chart.conditions + 1, ..chart });
        client.commit().await
    }

    pub async fn change_address(self, client: &mut Client) -> Tried<()> {
        client.get(self.key(PATIENT));
        client.step().await?;
        let moved = Patient { address: self.detail, ..client.row()? };
        client.set(self.key(PATIENT), &moved);
        client.commit().await
    }

    /// Adds a new patient to the doctor's practice.
    pub async fn register_patient(self, client: &mut Client) -> Tried<()> {
        let Self { surname, detail: address, .. } = self;
        let practice = self.doctor % PRACTICES;
        client.take_number(Key::new(NEXT_PATIENT, &[practice]));
        client.step().await?;
        let patient = client.row::<i64>()? as u32 * PRACTICES + practice;
        client.set(Key::new(PATIENT, &[patient]), &Patient { surname, address });
        client.set(Key::new(CHART, &[patient]), &Chart { episodes: 0, conditions: 0 });
        client.set(by_surname(surname, patient), &patient);
        client.commit().await
    }
}

/// Rows that one transaction has read must agree.
fn require(agree: bool) -> Tried<()> {
    if agree { Ok(()) } else { Err(Failure::BadRow) }
}
