//! The arguments that choose a pace, and what is said of it.

use std::time::Duration;

use anyhow::{Result, ensure};
use tacit_db::{Batches, Pace, Rung, Schedule};

use crate::exit::usage;
use crate::options::parse_duration;

const DEFAULT_WINDOW: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Kind {
    /// Work starts a burst of padded batches. The store learns when, and the work's size class.
    #[default]
    Burst,
    /// An epoch runs when there is work. The store learns how many accesses there are, and when.
    OnDemand,
    /// As fixed, at a rate that is picked from a short ladder once in each window.
    Stepped,
    /// Batches of one size leave on a clock, busy or idle. The store learns nothing of the work.
    Fixed,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Pace")]
pub struct Pacing {
    /// When epochs run, which decides what the store learns.
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pace: Kind,
    /// The rate of a fixed pace, or the top rate of a stepped one [default: 1000].
    #[arg(long, value_name = "ACCESSES_PER_SECOND", value_parser = parse_rate, allow_negative_numbers = true)]
    rate: Option<f64>,
    /// The time between read batches [default: 20ms on a directory, 400ms on a cloud store].
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    interval: Option<Duration>,
    /// The read batches in an epoch [default: 1].
    #[arg(long, value_name = "COUNT")]
    read_batches: Option<u32>,
    /// The accesses in each read batch [default: derived from the rate].
    #[arg(long = "read-batch-size", value_name = "ACCESSES")]
    read_batch: Option<u32>,
    /// The writes in an epoch that need no read [default: an eighth of all accesses].
    #[arg(long = "write-batch-size", value_name = "ACCESSES")]
    write_batch: Option<u32>,
    /// How long a stepped pace keeps to one rate [default: 5min].
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    window: Option<Duration>,
}

impl Pacing {
    pub fn pace(&self) -> Result<Pace> {
        let Self { pace, rate, interval, read_batches, read_batch, write_batch, window } = *self;
        let batches = Batches { rate, interval, read_batches, read_batch, write_batch };
        ensure!(pace == Kind::Stepped || window.is_none(), usage("--window needs --pace stepped"));
        ensure!(
            matches!(pace, Kind::Fixed | Kind::Stepped) || batches == Batches::default(),
            usage(
                "--rate, --interval and the sizes of batches need --pace fixed or --pace stepped"
            )
        );
        Ok(match pace {
            Kind::Burst => Pace::Burst,
            Kind::OnDemand => Pace::OnDemand,
            Kind::Stepped => Pace::Stepped(batches, window.unwrap_or(DEFAULT_WINDOW)),
            Kind::Fixed => Pace::Fixed(batches),
        })
    }
}

fn parse_rate(text: &str) -> Result<f64, String> {
    let rate = text.trim().parse().ok().filter(|rate: &f64| rate.is_finite() && *rate > 0.0);
    rate.ok_or_else(|| {
        "write the accesses a second as a plain number above zero, such as 2000".into()
    })
}

/// The pace, and what the store learns at it.
pub fn disclosure(schedule: Option<&Schedule>) -> String {
    let Some(schedule @ Schedule { rungs, window }) = schedule else {
        return "The store never learns names, contents or which record or file is used. It can still learn how\n\
                many accesses there are and when, the size of a large value or a file, its own geometry,\n\
                and when this server starts or crashes. --pace fixed hides the accesses' number and times."
            .to_owned();
    };
    if schedule.is_fixed() {
        return format!(
            "Fixed pace: {}.\nThe store learns nothing of the workload: only its own geometry, this \
             pace, and when\nthis server starts or stops.",
            describe(&rungs[0])
        );
    }
    let ladder: String = rungs.iter().map(|rung| format!("  {}\n", describe(rung))).collect();
    format!(
        "Stepped pace, with one of these picked every {}:\n{ladder}The choices can leak at most {:.0} \
         bits per day. The store learns nothing else of the workload.",
        humantime::format_duration(Duration::from_micros(*window)),
        schedule.bits_per_day().ceil(),
    )
}

pub fn describe(rung: &Rung) -> String {
    let Rung { read_batches, read_batch, write_batch, interval } = *rung;
    let writes = match read_batches {
        1 => format!(" and {write_batch} blind writes"),
        _ => format!(", and {write_batch} blind writes with one batch in {read_batches},"),
    };
    let (rate, interval) = (rung.rate(), Duration::from_micros(interval));
    format!("{rate:.0} accesses a second, as {read_batch} reads{writes} every {interval:?}")
}
