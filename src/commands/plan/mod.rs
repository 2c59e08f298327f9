//! `tacit plan`.

mod cluster;

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tacit_db::{Forecast, Schedule, Settings, Usage, Workload};

use crate::exit::usage;
use crate::globals;
use crate::options::{Sizes, parse_count, parse_duration, parse_size};
use crate::pace::{self, Pacing};
use crate::prices::{self, MONTH, Prices, Pricing};
use crate::report::{self, Output, table};
use crate::terminal::{self, count, size};

/// The least capacity that is planned for.
const SMALLEST: u64 = 64 << 20;

#[derive(clap::Subcommand)]
enum Command {
    /// Find the cheapest numbers of balancers and shards, for machines like this one.
    Cluster(cluster::Args),
    /// Print the built-in prices, to edit and give to --prices.
    Prices,
}

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// The bytes of all values. The capacity is a third more, unless --capacity gives it.
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    data: Option<u64>,
    /// Clients' accesses in a second, on average over the working hours.
    #[arg(long, value_name = "ACCESSES_PER_SECOND", default_value = "1", value_parser = parse_load)]
    load: f64,
    /// The share of them that write, such as 0.2 or 20%. With a whole local copy, reads cost nothing.
    #[arg(long, value_name = "SHARE", default_value = "100%", value_parser = parse_share)]
    writes: f64,
    /// The working hours in a day. The server is idle for the rest.
    #[arg(long, value_name = "HOURS", default_value = "24", value_parser = up_to(24.0))]
    hours: f64,
    /// The working days in a week.
    #[arg(long, value_name = "DAYS", default_value = "7", value_parser = up_to(7.0))]
    days: f64,
    /// How many accesses arrive together, as in a pipeline.
    #[arg(long, value_name = "COUNT", default_value = "1", value_parser = parse_count)]
    together: u64,
    /// What a request to the store takes.
    #[arg(long, value_name = "TIME", default_value = "30ms", value_parser = parse_duration)]
    round_trip: Duration,
    /// Whose prices apply: s3, gs, az, or a table in --prices.
    #[arg(long, value_name = "NAME", default_value = "s3")]
    provider: String,
    #[command(flatten)]
    pricing: Pricing,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    pace: Pacing,
    #[command(flatten)]
    sizes: Sizes,
}

fn parse_load(text: &str) -> Result<f64, &'static str> {
    let load =
        text.trim().parse().ok().or_else(|| parse_count(text).ok().map(|count| count as f64));
    load.filter(|load| (0.0..1e9).contains(load))
        .ok_or("write a number from 0 up, such as 0.5 or 2k")
}

fn parse_share(text: &str) -> Result<f64, &'static str> {
    let (number, whole) = match (text.trim().strip_suffix('%'), text.split_once('/')) {
        (Some(percent), _) => (percent, "100"),
        (None, fraction) => fraction.unwrap_or((text, "1")),
    };
    let share = number.trim().parse::<f64>().ok().zip(whole.trim().parse::<f64>().ok());
    let share = share.map(|(number, whole)| number / whole).filter(|it| (0.0..=1.0).contains(it));
    share.ok_or("write a share from 0 to 1, such as 0.2, 20% or 1/5")
}

fn up_to(most: f64) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let number = text.trim().parse().ok().filter(|it| (0.0..=most).contains(it));
        number.ok_or_else(|| format!("write a number from 0 to {most}"))
    }
}

/// What the local copy keeps, and what that needs.
fn describe_copy((kept, bytes): (u64, u64), buckets: u64) -> String {
    match globals::cache_size() {
        None => format!(
            "whole, in {}. By default that needs {} of free disk; with less, give --cache-size",
            size(bytes),
            size(bytes.saturating_mul(11))
        ),
        Some(_) if bytes == 0 => "none".to_owned(),
        Some(_) if kept == buckets => format!("whole, in {}", size(bytes)),
        Some(_) => format!("{kept} of {}, in {}", count(buckets, "bucket"), size(bytes)),
    }
}

pub fn run(args: &Args) -> Result<()> {
    match &args.command {
        Some(Command::Cluster(args)) => cluster::run(args),
        Some(Command::Prices) => {
            io::stdout().write_all(prices::BUILT_IN.as_bytes()).map_err(terminal::output_error)
        }
        None => plan(args),
    }
}

fn plan(args: &Args) -> Result<()> {
    let capacity = args.data.map(|data| data.saturating_add(data / 3).max(SMALLEST));
    let settings = args.sizes.or(&Settings { capacity, ..Settings::default() });
    ensure!(settings.capacity.is_some(), usage("give the size of the data, such as --data 10GiB"));
    ensure!(settings.capacity >= args.data, usage("the data does not fit that --capacity"));
    let load = Workload {
        accesses: args.load,
        together: args.together as f64,
        round_trip: args.round_trip,
        writes: args.writes,
        cache_size: globals::cache_size().unwrap_or(u64::MAX),
    };
    let (prices, pace) = (args.pricing.of(&args.provider)?, args.pace.pace()?);
    let Forecast { info, memory, busy, idle, top_rate, accesses, copy, .. } =
        Forecast::new(&settings, &pace, load)?;
    let working = args.hours * args.days / (24.0 * 7.0);
    let bare = Forecast::new(&settings, &pace, Workload { cache_size: 0, ..load })?;
    let (busy, bare) = (busy.mixed(working, idle), bare.busy.mixed(working, bare.idle));
    if let Some(top) = top_rate.filter(|top| *top < args.load) {
        let advice = if info.schedule.is_some() {
            "Raise --rate"
        } else {
            "Choose a nearer store, or a cluster"
        };
        terminal::warn(format_args!(
            "this pace serves at most {top:.0} accesses a second, which is less than the load. {advice}"
        ));
    }
    let widths = info.ladder.map(|ladder| (ladder.width(0), ladder.width(ladder.top)));
    let rungs = info.schedule.iter().flat_map(|schedule| &schedule.rungs);
    let (stored, buckets) = (size(busy.bytes_stored as u64), count(info.buckets, "bucket"));
    let keys = size(info.directory_budget);
    let mut rows = vec![
        ("capacity", report::capacity(&info)),
        ("forest", report::forest(&info)),
        ("stored", format!("{stored} in {buckets}, a checkpoint and the log")),
        ("proxy memory", format!("up to {}, even with {keys} of keys", size(memory))),
        ("local copy", describe_copy(copy, info.buckets)),
    ];
    rows.extend(rungs.map(|rung| ("pace", pace::describe(rung))));
    rows.extend(widths.map(|(narrowest, widest)| {
        let batches = format!("bursts, in batches of {narrowest} to {widest}");
        ("pace", format!("{batches}: {accesses:.1} accesses a second under load, with the padding"))
    }));
    for (name, used) in [("under load", &busy), ("idle", &idle)] {
        let (bill, month) = (prices.bill(used), |rate: f64| (rate * MONTH) as u64);
        let parts = [bill.total, bill.requests, bill.egress, bill.storage]
            .map(|amount| prices.money(amount));
        let [total, requests, egress, storage] = parts;
        rows.push((name, format!("{total} a month: {requests} for requests, {egress} for egress, {storage} for storage")));
        let counts = [
            (used.reads, "read"),
            (used.writes, "write"),
            (used.lists, "listing"),
            (used.deletes, "delete"),
        ];
        let counts = counts.map(|(rate, noun)| count(month(rate), noun)).join(", ");
        let (read, written) = (size(month(used.bytes_read)), size(month(used.bytes_written)));
        rows.push(("", format!("{counts}; {read} read, {written} written")));
    }
    if copy.1 > 0 {
        rows.push((
            "with no copy",
            format!("{} a month under load", prices.money(prices.bill(&bare).total)),
        ));
    }
    let bursts = widths
        .map(|(narrowest, widest)| json!({ "narrowest_batch": narrowest, "widest_batch": widest }));
    let json = json!({
        "local_copy": { "buckets": copy.0, "bytes": copy.1, "whole": copy.0 == info.buckets },
        "under_load_with_no_copy": as_json(&bare, &prices),
        "bursts": bursts, "padded_accesses_per_second": accesses,
        "geometry": report::geometry(&info), "proxy_memory_bytes": memory, "stored_bytes": busy.bytes_stored as u64,
        "pace": info.schedule.as_ref().map(pace_json), "currency": prices.currency, "under_load": as_json(&busy, &prices), "idle": as_json(&idle, &prices),
    });
    args.output.print(table(rows), &json)
}

fn pace_json(schedule: &Schedule) -> Value {
    let seconds = |microseconds| Duration::from_micros(microseconds).as_secs_f64();
    let rungs = schedule.rungs.iter().map(|rung| {
        json!({
            "rate": rung.rate(), "interval_seconds": seconds(rung.interval), "read_batches": rung.read_batches,
            "read_batch_size": rung.read_batch, "write_batch_size": rung.write_batch,
        })
    });
    let window = (!schedule.is_fixed()).then(|| seconds(schedule.window));
    json!({ "rungs": rungs.collect::<Vec<_>>(), "window_seconds": window })
}

fn as_json(usage: &Usage, prices: &Prices) -> Value {
    let Usage { reads, writes, lists, deletes, bytes_read, bytes_written, .. } = *usage;
    let rates = json!({
        "reads": reads, "writes": writes, "lists": lists, "deletes": deletes, "bytes_read": bytes_read, "bytes_written": bytes_written,
    });
    json!({ "per_second": rates, "monthly": prices.bill(usage) })
}
