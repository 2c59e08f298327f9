//! The clinic's tables.

use crate::table::{Key, rows};

/// By doctor: [`Doctor`].
pub const DOCTOR: u8 = b'U';
/// By practice: the serial number of its next episode, and the count of its patients.
pub const NEXT_SERIAL: u8 = b's';
pub const NEXT_PATIENT: u8 = b'p';
/// By patient: [`Patient`] and [`Chart`].
pub const PATIENT: u8 = b'P';
pub const CHART: u8 = b'C';
/// By surname and patient: the patient.
pub const BY_SURNAME: u8 = b'n';
/// By patient and episode: [`Episode`].
pub const EPISODE: u8 = b'E';
/// By patient, episode and note: [`Note`].
pub const NOTE: u8 = b'N';
/// By patient and entry: [`Condition`].
pub const HISTORY: u8 = b'H';
/// By patient and drug: [`Prescription`].
pub const PRESCRIPTION: u8 = b'R';
/// By drug: [`Drug`].
pub const DRUG: u8 = b'D';

/// Drugs come in groups of this many, and each interacts with the rest of its group.
const GROUP: u32 = 10;

rows! {
    Doctor[120] {}
    /// Who the patient is, and where they live.
    Patient[200] { surname: u32, address: u32 }
    /// How many episodes the patient has, and how many entries in their medical history.
    Chart[24] { episodes: u32, conditions: u32 }
    /// One consultation.
    Episode[80] { serial: u32, doctor: u32, notes: u32 }
    Note[250] { doctor: u32 }
    Condition[120] { code: u32 }
    Prescription[80] { drug: u32, doctor: u32 }
    Drug[200] { interactions: Vec<u32> }
}

impl Drug {
    pub fn numbered(drug: u32) -> Self {
        let group = drug / GROUP * GROUP..(drug / GROUP + 1) * GROUP;
        Self { interactions: group.filter(|&other| other != drug).collect() }
    }
}

pub fn by_surname(surname: u32, patient: u32) -> Key {
    Key::new(BY_SURNAME, &[surname, patient])
}
