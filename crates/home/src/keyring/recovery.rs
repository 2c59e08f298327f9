//! A master key as text to print and type back.

use std::str::FromStr;

use bech32::{Bech32m, Hrp};
use tacit_log::{Error, MasterKey};
use zeroize::Zeroizing;

const LABEL: &str = "tacit";
const GROUP: usize = 6;
/// The label, its separator, 256 bits and a checksum.
const LENGTH: usize = LABEL.len() + 1 + 52 + 6;

/// The latest master key. With it and the store, or a backup, nothing else is needed.
pub struct RecoveryKey(#[doc(hidden)] pub MasterKey);

impl RecoveryKey {
    /// It is Bech32m, in groups of six.
    pub fn text(&self) -> Zeroizing<String> {
        let mut whole = Zeroizing::new(String::with_capacity(LENGTH));
        let label = Hrp::parse_unchecked(LABEL);
        bech32::encode_upper_to_fmt::<Bech32m, _>(&mut *whole, label, self.0.bytes())
            .expect("a key is shorter than the code's limit");
        let starts = (0..LENGTH).step_by(GROUP);
        let groups: Vec<_> = starts.map(|at| &whole[at..LENGTH.min(at + GROUP)]).collect();
        Zeroizing::new(groups.join("-"))
    }
}

impl FromStr for RecoveryKey {
    type Err = Error;

    /// Letter case, spaces and dashes do not count, nor does text around it. The code has no O, I or
    /// B, so those stand for what they look like.
    fn from_str(text: &str) -> Result<Self, Error> {
        let refuse = |why: &str| Error::Key(format!("{why}. Nothing was changed"));
        let mut typed = Zeroizing::new(String::with_capacity(text.len()));
        typed.extend(
            text.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()),
        );
        let start = ["tacit1", "tacitl", "taciti"].iter().find_map(|label| typed.find(label));
        let start = start.ok_or_else(|| refuse("a recovery key starts with TACIT1"))?;
        let mut code = Zeroizing::new(String::with_capacity(LENGTH));
        code.extend([LABEL, "1"]);
        code.extend(typed[start..].chars().take(LENGTH).skip(LABEL.len() + 1).map(|c| match c {
            'o' => '0',
            'i' | '1' => 'l',
            'b' => '8',
            c => c,
        }));
        if code.len() < LENGTH {
            let missing = LENGTH - code.len();
            return Err(refuse(&format!(
                "the recovery key is cut short, by {missing} of its {LENGTH} characters"
            )));
        }
        let bytes = bech32::decode(&code).map(|(_, bytes)| Zeroizing::new(bytes)).ok();
        let key = bytes.and_then(|bytes| bytes[..].try_into().ok().map(Zeroizing::new));
        key.map(|key| Self(MasterKey::from_bytes(key)))
            .ok_or_else(|| refuse("the recovery key has a typing mistake: check each character"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Option<[u8; 32]> {
        text.parse::<RecoveryKey>().ok().map(|key| *key.0.bytes())
    }

    #[test]
    fn it_is_read_as_people_copy_it_and_never_with_a_mistake() {
        let key = std::array::from_fn(|at| 37u8.wrapping_mul(at as u8));
        let clean = RecoveryKey(MasterKey::from_bytes(key.into())).text().to_string();
        for text in [
            clean.clone(),
            format!("\u{feff}Tacit recovery key: {}\r\nkeep it safe", clean.to_lowercase()),
            clean.replace('-', " \n"),
            clean.replace('-', "–").replace('0', "O").replace('L', "1").replace('8', "B"),
            clean.replace("TACIT1", "TACITI"),
        ] {
            assert_eq!(read(&text), Some(key), "{text}");
        }
        for (at, c) in clean.char_indices().filter(|&(_, c)| c != '-') {
            let (before, after) = (&clean[..at], &clean[at + 1..]);
            assert_eq!(read(&format!("{before}{}{after}", if c == 'Q' { 'P' } else { 'Q' })), None);
            assert_eq!(read(&format!("{before}{after}")), None);
        }
    }
}
