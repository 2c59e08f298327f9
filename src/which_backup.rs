//! Choosing a backup by its number, or by a date.

use std::str::FromStr;
use std::time::UNIX_EPOCH;

use anyhow::Result;
use tacit_db::Vault;

use crate::exit::Exit;
use crate::report;

/// What a day or a time that is given in part stands for: its last second.
const END_OF_DAY: &str = "0000-00-00T23:59:59";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WhichBackup {
    Number(u64),
    /// The last that was taken by the end of this Unix second.
    By(u64),
}

impl FromStr for WhichBackup {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_uppercase();
        let by = || {
            let given = text.trim_end_matches("UTC").trim_end_matches('Z').trim_end();
            let is_whole =
                ["2000-01-01", "2000-01-01T00", "2000-01-01T00:00", END_OF_DAY].map(str::len);
            let rest = is_whole.contains(&given.len()).then(|| &END_OF_DAY[given.len()..])?;
            let time = humantime::parse_rfc3339_weak(&format!("{given}{rest}")).ok()?;
            Some(Self::By(time.duration_since(UNIX_EPOCH).ok()?.as_secs()))
        };
        let usage = "write a backup's number, or a day or a time in UTC, such as 2026-03-14 or 2026-03-14T18:00";
        text.parse().map(Self::Number).ok().or_else(by).ok_or(usage)
    }
}

impl WhichBackup {
    /// Its number in a place of backups.
    pub fn number_in(self, place: &Vault) -> Result<u64> {
        let by = match self {
            Self::Number(number) => return Ok(number),
            Self::By(time) => time,
        };
        let all = place.backups()?;
        let found = all.iter().filter(|it| it.time / 1000 <= by).max_by_key(|it| it.time);
        let first = all.iter().map(|it| it.time).min();
        let first =
            first.map_or(String::new(), |it| format!(". The first is of {}", report::time(it)));
        let none = || {
            Exit::Absent
                .because(format!("no backup was taken by {}{first}", report::time(by * 1000)))
        };
        Ok(found.ok_or_else(none)?.record)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_means_its_end_in_utc() {
        for (text, shown) in [
            ("2026-03-14", "2026-03-14T23:59:59Z"),
            (" 2026-03-14 18:00 utc", "2026-03-14T18:00:59Z"),
            ("2026-03-14T18:00:07Z", "2026-03-14T18:00:07Z"),
        ] {
            let Ok(WhichBackup::By(time)) = text.parse() else { panic!("{text}") };
            assert_eq!(report::time(time * 1000), shown);
        }
        assert_eq!("412".parse(), Ok(WhichBackup::Number(412)));
        for text in
            ["", "yesterday", "14/03/2026", "2026-02-30", "2026-03-14T18:00+02", "2026-03-1é"]
        {
            assert!(text.parse::<WhichBackup>().is_err(), "{text}");
        }
    }
}
