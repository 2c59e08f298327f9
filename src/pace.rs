//! The arguments that choose a pace, and what is said of it.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tacit_db::{Batches, Info, Pace, Rung, Schedule, Vault};

use crate::exit::usage;
use crate::options::parse_duration;
use crate::terminal::{count, say, warn};

const DEFAULT_WINDOW: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// Work starts a burst of padded batches. The store learns when, and the work's size class.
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
    /// When epochs run, which decides what the store learns [default: the store's own, at first burst].
    #[arg(long, value_enum, ignore_case = true)]
    pace: Option<Kind>,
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
    /// Refuses flags that disagree on any store.
    pub fn check(&self) -> Result<()> {
        self.pace.map_or(Ok(()), |_| self.pace().map(drop))
    }

    /// The pace of a new store.
    pub fn pace(&self) -> Result<Pace> {
        self.applied_to(Pace::default())
    }

    /// The pace that the flags give this store, unless there are none.
    pub fn given(&self, vault: &Vault) -> Result<Option<Pace>> {
        if self.pace.is_none() && self.window.is_none() && self.batches() == Batches::default() {
            Ok(None)
        } else if self.pace.is_none() && vault.exists()? {
            self.applied_to(
                tacit_db::Snapshot::from(vault.repository.snapshot_on_trust()?).info().pace.clone(),
            )
            .map(Some)
        } else {
            self.pace().map(Some)
        }
    }

    fn batches(&self) -> Batches {
        let Self { rate, interval, read_batches, read_batch, write_batch, .. } = *self;
        Batches { rate, interval, read_batches, read_batch, write_batch }
    }

    /// `--pace` starts from the default sizes. Without it, the other flags change the store's own.
    fn applied_to(&self, own: Pace) -> Result<Pace> {
        let pace = self.pace.map_or(own, |kind| match kind {
            Kind::Burst => Pace::Burst,
            Kind::OnDemand => Pace::OnDemand,
            Kind::Stepped => Pace::Stepped(Batches::default(), DEFAULT_WINDOW),
            Kind::Fixed => Pace::Fixed(Batches::default()),
        });
        ensure!(
            matches!(pace, Pace::Stepped(..)) || self.window.is_none(),
            usage(format!("--window needs --pace stepped, and the pace is {pace}"))
        );
        match pace {
            Pace::Fixed(sizes) => Ok(Pace::Fixed(merge(&self.batches(), &sizes))),
            Pace::Stepped(sizes, window) => {
                Ok(Pace::Stepped(merge(&self.batches(), &sizes), self.window.unwrap_or(window)))
            }
            _ if self.batches() == Batches::default() => Ok(pace),
            _ => bail!(usage(format!(
                "--rate, --interval and the sizes of batches need --pace fixed or --pace stepped, \
                 and the pace is {pace}"
            ))),
        }
    }
}

/// The sizes that were given, and the old ones for the rest. Any two of the rate, the interval and
/// the read batch fix the third, so an old one of these stays only while there is room for it.
fn merge(given: &Batches, old: &Batches) -> Batches {
    let has_room = |it: &Batches| {
        u8::from(it.rate.is_some())
            + u8::from(it.interval.is_some())
            + u8::from(it.read_batch.is_some())
            < 2
    };
    let mut sizes = Batches {
        read_batches: given.read_batches.or(old.read_batches),
        write_batch: given.write_batch.or(old.write_batch),
        ..given.clone()
    };
    sizes.rate = sizes.rate.or(old.rate.filter(|_| has_room(&sizes)));
    sizes.interval = sizes.interval.or(old.interval.filter(|_| has_room(&sizes)));
    sizes.read_batch = sizes.read_batch.or(old.read_batch.filter(|_| has_room(&sizes)));
    sizes
}

fn parse_rate(text: &str) -> Result<f64, String> {
    let rate = text.trim().parse().ok().filter(|rate: &f64| rate.is_finite() && *rate > 0.0);
    rate.ok_or_else(|| {
        "write the accesses a second as a plain number above zero, such as 2000".into()
    })
}

/// The sizes that a pace was given, and its window.
pub fn sizes(pace: &Pace) -> (Batches, Option<Duration>) {
    match pace.clone() {
        Pace::Fixed(batches) => (batches, None),
        Pace::Stepped(batches, window) => (batches, Some(window)),
        _ => Default::default(),
    }
}

/// A pace as it would follow `--pace`, such as `fixed --rate 2000`.
pub fn spelling(pace: &Pace) -> String {
    let (Batches { rate, interval, read_batches, read_batch, write_batch }, window) = sizes(pace);
    let time = |time| humantime::format_duration(time).to_string().replace(' ', "");
    let flags = [
        ("rate", rate.map(|rate| rate.to_string())),
        ("interval", interval.map(time)),
        ("read-batches", read_batches.map(|count| count.to_string())),
        ("read-batch-size", read_batch.map(|size| size.to_string())),
        ("write-batch-size", write_batch.map(|size| size.to_string())),
        ("window", window.map(time)),
    ];
    let flags = flags.into_iter().filter_map(|(name, value)| Some(format!(" --{name} {}", value?)));
    format!("{pace}{}", flags.collect::<String>())
}

/// Says where a server's pace comes from, and warns if it shows more than the store's did. A standby
/// or a site has not changed anything yet.
pub fn say_origin(info: &Info, stands_by: bool) {
    let (now, old) = (&info.pace, info.remembered_pace.clone().unwrap_or_default());
    let (to, from) = (spelling(now), spelling(&old));
    let change = match stands_by {
        true => {
            format!("will change from `{from}` to `{to}` when this process takes the store over")
        }
        false => format!("has changed from `{from}` to `{to}`, and the store remembers that"),
    };
    if now.shows_more_than(&old) {
        warn(format_args!(
            "the store's pace {change}. The new pace shows the store more of the workload. To go \
             back, start with --pace {from}"
        ));
    } else if *now != old {
        say(format_args!("The store's pace {change}."));
    } else if info.remembered_pace.is_some() {
        say(format_args!("The store remembers its pace, `{to}`. --pace changes it."));
    }
}

/// The pace, and what the store learns at it.
pub fn disclosure(info: &Info) -> String {
    const ALWAYS: &str =
        "the store's layout and growth, this pace, and when this server starts, stops or crashes";
    match &info.schedule {
        None if info.pace == Pace::OnDemand => format!(
            "On-demand pace: the store gets only the accesses that the work needs.\n\
             Whoever runs the store never learns names or contents. They do see how many accesses there are,\n\
             and when. That shows the size of a large value or a file, which can identify it, and can tell\n\
             one kind of command from another. --pace burst hides most of that.\n\
             They also see {ALWAYS}."
        ),
        None => format!(
            "Burst pace: work goes to the store in bursts, padded with dummy requests.\n\
             Whoever runs the store never learns names or contents. They do see when each burst starts.\n\
             All short work looks alike. Longer work shows its size to about a power of two, how long it\n\
             lasts and its rough rate. --pace fixed hides the bursts too.\n\
             They also see {ALWAYS}."
        ),
        Some(schedule) if schedule.is_fixed() => format!(
            "Fixed pace: {}.\nWhoever runs the store learns nothing of the work.\nThey see only {ALWAYS}.",
            describe(&schedule.rungs[0])
        ),
        Some(schedule @ Schedule { rungs, window }) => format!(
            "Stepped pace, with one of these picked every {}:\n{}Whoever runs the store sees which is \
             picked: at most {:.0} bits per day, and nothing else of the work.\nThey also see {ALWAYS}.",
            humantime::format_duration(Duration::from_micros(*window)),
            rungs.iter().map(|rung| format!("  {}\n", describe(rung))).collect::<String>(),
            schedule.bits_per_day().ceil(),
        ),
    }
}

pub fn describe(rung: &Rung) -> String {
    let Rung { read_batches, read_batch, write_batch, interval } = *rung;
    let reads = count(read_batch.into(), "read");
    let blind = count(write_batch.into(), "blind write");
    let writes = match read_batches {
        1 => format!(" and {blind}"),
        _ => format!(", and {blind} with one batch in {read_batches},"),
    };
    let (rate, interval) = (rung.rate(), Duration::from_micros(interval));
    format!("{rate:.0} accesses a second, as {reads}{writes} every {interval:?}")
}
