//! Snapshots that a server takes and deletes by itself.

use std::str::FromStr;
use std::time::Duration;

use tacit_files::Time;

use crate::control::Request;
use crate::files::Files;
use crate::report;

const LOOK_EVERY: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_secs(300);
const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;
/// Each period's name and seconds.
const PERIODS: [(&str, u64); 3] = [("hourly", HOUR), ("daily", DAY), ("weekly", 7 * DAY)];
/// Periods count from the first Monday of 1970.
const ORIGIN: u64 = 4 * DAY;

#[derive(clap::Args, Default)]
pub struct Schedule {
    /// Take snapshots of the files, and keep so many of each kind, such as 24hourly,14daily,8weekly.
    #[arg(long, value_name = "COUNTS", value_delimiter = ',')]
    snapshots: Vec<Rule>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Rule {
    kind: &'static str,
    seconds: u64,
    kept: usize,
}

impl FromStr for Rule {
    type Err = &'static str;

    /// Reads `24hourly`, `24 hourly` or `hourly=24`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_lowercase();
        let read = |(kind, seconds): (&'static str, u64)| {
            let count = text.strip_suffix(kind).or_else(|| text.strip_prefix(kind))?;
            let kept = count.trim_matches([' ', '=', ':']).parse().ok().filter(|&kept| kept > 0)?;
            Some(Self { kind, seconds, kept })
        };
        let usage =
            "write a number from 1 up, and hourly, daily or weekly, such as 24hourly,14daily";
        PERIODS.into_iter().find_map(read).ok_or(usage)
    }
}

impl Rule {
    /// The name for the period that has this Unix time: its kind, and its start in UTC.
    fn name(self, time: u64) -> String {
        let start = time - time.saturating_sub(ORIGIN) % self.seconds;
        let shown = if self.seconds < DAY { "2000-01-01T00".len() } else { "2000-01-01".len() };
        format!("{}-{}", self.kind, &report::time(start * 1000)[..shown])
    }

    /// Those of its own snapshots that are too many. `all` are oldest first.
    fn expired(self, all: &[(String, u64)]) -> Vec<String> {
        let pattern = |name: &str| name.replace(|letter: char| letter.is_ascii_digit(), "0");
        let own = all.iter().rev().filter(|(name, _)| pattern(name) == pattern(&self.name(0)));
        own.skip(self.kept).map(|(name, _)| name.clone()).collect()
    }

    async fn apply(self, files: &Files, name: &str) -> Result<(), String> {
        let has_it = |all: &[(String, u64)]| all.iter().any(|it| it.0 == name);
        let mut all = files.perform(Request::List).await?;
        if !has_it(&all) {
            // Another site may come first.
            let created = files.perform(Request::Create(name.to_owned())).await;
            all = files.perform(Request::List).await?;
            if !has_it(&all) {
                return created.map(drop);
            }
        }
        for old in self.expired(&all) {
            files.perform(Request::Delete(old)).await?;
        }
        Ok(())
    }
}

/// The Unix time.
pub fn now() -> u64 {
    u64::try_from(Time::now().0 / 1_000_000_000).unwrap_or(0)
}

impl Schedule {
    /// Asks the store nothing but at the start of each period, and once when it starts.
    pub async fn keep(&self, files: &Files) {
        let mut taken = vec![String::new(); self.snapshots.len()];
        while !self.snapshots.is_empty() {
            files.until_taken_over().await;
            let mut pause = LOOK_EVERY;
            for (rule, taken) in self.snapshots.iter().zip(&mut taken) {
                let name = rule.name(now());
                if name == *taken {
                    continue;
                }
                match rule.apply(files, &name).await {
                    Ok(()) => *taken = name,
                    Err(cause) => {
                        tracing::error!("cannot keep to the schedule of snapshots: {cause}");
                        pause = RETRY_AFTER;
                    }
                }
            }
            tokio::time::sleep(pause).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2026-12-31T22:30:00Z, a Thursday.
    const NOW: u64 = 1_798_756_200;

    #[test]
    fn a_rule_is_read_as_people_type_it_and_names_the_start_of_its_period() {
        for (text, kept, name) in [
            ("24hourly", 24, "hourly-2026-12-31T22"),
            (" 14 Daily", 14, "daily-2026-12-31"),
            ("weekly=8", 8, "weekly-2026-12-28"),
        ] {
            let rule: Rule = text.parse().unwrap();
            assert_eq!((rule.kept, &*rule.name(NOW)), (kept, name));
        }
        for text in ["", "hourly", "0daily", "24", "3monthly", "-1daily"] {
            assert!(text.parse::<Rule>().is_err(), "{text}");
        }
    }

    #[test]
    fn only_the_oldest_of_a_rules_own_snapshots_expire() {
        let names = [
            "daily-2026-12-27",
            "daily-report",
            "hourly-2026-12-28T01",
            "daily-2026-12-29",
            "daily-2026-12-30",
        ];
        let all = names.map(|name| (name.to_owned(), 0));
        assert_eq!("2daily".parse::<Rule>().unwrap().expired(&all), ["daily-2026-12-27"]);
    }
}
