//! PostgreSQL 20 ms from S3: its first start, its commits and what they cost, and its reads.

use std::time::Duration;

use anyhow::{Context, Result};
use tacit_harness::postgres::{self, sql};
use tacit_harness::{Process, Relay, Tacit, minio};

use super::{METRICS, TARGET, fill, pgbench, rest};
use crate::distant::LocalCopy;
use crate::measure::{medians, time, verdict};
use crate::site::Site;

const ROUND_TRIP: Duration = Duration::from_millis(20);
const FIRST_START_TARGET: f64 = 20.0;
/// The tables have 165 MB, which is ten times these buffers.
const SCALE: u32 = 11;
const SMALL_BUFFERS: [&str; 2] = ["-c", "shared_buffers=16MB"];
const READERS: u32 = 8;
const DAY: f64 = 24.0 * 3600.0;

/// A name, pgbench's clients and arguments, and the commits that each round trip should have.
const COMMITS: [(&str, u32, &[&str], Option<f64>); 3] = [
    ("1 client", 1, &["-N"], Some(0.75)),
    ("16 clients", 16, &["-N"], Some(6.0)),
    ("About 1 commit a second", 1, &["-N", "--rate=1", "--time=30"], None),
];

/// What a server has cost so far at the built-in prices of S3, without storage, and the bytes that it
/// has uploaded.
fn spent(server: &Process, provider: &str) -> Result<[f64; 2]> {
    let prices: toml::Table = include_str!("../../../src/prices.toml").parse()?;
    let price = |name: &str| prices["s3"][name].clone().try_into::<f64>().context("a price");
    let billed = |what: &str, kind: &str| {
        server.metric(&format!(
            "tacit_billed_{what}_total{{provider=\"{provider}\",kind=\"{kind}\"}}"
        ))
    };
    let mut dollars = billed("bytes", "read") / f64::from(1 << 30) * price("egress")?;
    for kind in ["read", "write", "list", "delete"] {
        dollars += billed("requests", kind) / 1e6 * price(&format!("{kind}s"))?;
    }
    Ok([dollars, billed("bytes", "write")])
}

fn make_database(tacit: &Tacit) {
    let server = tacit.postgres(&["--create"]);
    fill(server.port(), SCALE);
    sql(server.port(), "CREATE EXTENSION pg_prewarm");
    server.stop();
}

/// Brings the tables into the kernel's cache.
fn read_tables(server: &Process) {
    sql(server.port(), "SELECT pg_prewarm(oid, 'read') FROM pg_class WHERE relname ~ '^pgbench'");
}

fn start(tacit: &Tacit, copy: LocalCopy, args: &[&str]) -> Result<Process> {
    let no_copy: &[&str] = if copy == LocalCopy::None { &["--cache-size=0"] } else { &[] };
    let mut server = tacit.postgres(&[args, no_copy, &[METRICS]].concat());
    copy.wait_for(&mut server)?;
    Ok(server)
}

/// A row for each of [`COMMITS`], on a server that has read its tables once.
fn commits(site: &Site, tacit: &Tacit, copy: LocalCopy) -> Result<()> {
    let store = if tacit.store().starts_with("s3:") { "S3" } else { "Daemon" };
    let server = start(tacit, copy, &[])?;
    read_tables(&server);
    for (name, clients, args, target) in COMMITS {
        let [rate, dollars, bytes] = medians(target.map_or(1, |_| site.rounds), || {
            rest(&server);
            let before = spent(&server, &store.to_lowercase())?;
            let (seconds, rate) = time(|| pgbench(server.port(), clients, args));
            let after = spent(&server, &store.to_lowercase())?;
            Ok([rate?, (after[0] - before[0]) / seconds, (after[1] - before[1]) / seconds])
        })?;
        let each = rate * ROUND_TRIP.as_secs_f64();
        let target = target.filter(|_| copy == LocalCopy::Whole);
        let target = target.map_or("|".into(), |it| format!("{it} | {}", verdict(each >= it)));
        let (copy, upload, bill) = (copy.name(), bytes / 1e6, dollars * DAY);
        println!(
            "| {name} | {store} | {copy} | {rate:.1} | {each:.2} | {target} | {upload:.1} | {bill:.2} |"
        );
    }
    server.stop();
    Ok(())
}

/// A row for the reads of a server that has just started, and one for those that follow.
fn reads(site: &Site, tacit: &Tacit, copy: LocalCopy, plain: &Process) -> Result<()> {
    let server = start(tacit, copy, &SMALL_BUFFERS)?;
    let both = || Ok([plain, &server].map(|it| pgbench(it.port(), READERS, &["-S"])));
    let round = || both().and_then(|[peer, own]| Ok([peer?, own?]));
    let first = round()?;
    read_tables(&server);
    rest(&server);
    for (name, [peer, own]) in
        [("Just started", first), ("Read once", medians(site.rounds, round)?)]
    {
        let ratio = own / peer;
        let target = match copy {
            LocalCopy::Whole => format!("{TARGET} | {}", verdict(ratio >= TARGET)),
            LocalCopy::None => "|".into(),
        };
        println!("| {name} | {} | {peer:.0} | {own:.0} | {ratio:.3} | {target} |", copy.name());
    }
    server.stop();
    Ok(())
}

pub fn measure(site: &Site) -> Result<()> {
    let folder = tempfile::tempdir_in(&site.folder)?;
    let store = minio::start_in(folder.path());
    let relay = Relay::delaying(store.port(), ROUND_TRIP);
    let mut names = 0..;
    let mut machine = || {
        let store = format!("s3://{}/{}", minio::BUCKET, names.next().unwrap_or(0));
        site.machine().with_store(store).with_variables(minio::variables(relay.port()))
    };
    println!("| 20 ms from S3 | Local copy | Seconds | Target | Result |\n|---|---|--:|--:|---|");
    for (copy, flag) in [(LocalCopy::Whole, METRICS), (LocalCopy::None, "--cache-size=0")] {
        let [seconds] = medians(site.rounds, || {
            let tacit = machine();
            Ok([time(|| tacit.postgres(&["--create", flag])).0])
        })?;
        let target = match copy {
            LocalCopy::Whole => {
                format!("{FIRST_START_TARGET} | {}", verdict(seconds <= FIRST_START_TARGET))
            }
            LocalCopy::None => "|".into(),
        };
        println!("| First start | {} | {seconds:.1} | {target} |", copy.name());
    }

    let (tacit, plain) = (machine(), postgres::plain(&site.folder, &SMALL_BUFFERS));
    fill(plain.port(), SCALE);
    make_database(&tacit);
    println!("\n| `pgbench -S` | Local copy | Plain disk | Tacit | Ratio | Target | Result |");
    println!("|---|---|--:|--:|--:|--:|---|");
    let copies = [LocalCopy::Whole, LocalCopy::None];
    copies.into_iter().try_for_each(|copy| reads(site, &tacit, copy, &plain))?;
    plain.stop();
    println!(
        "\n| `pgbench -N` | Store | Local copy | A second | Each round trip | Target | Result | Upload, MB/s | USD a day |"
    );
    println!("|---|---|---|--:|--:|--:|---|--:|--:|");
    copies.into_iter().try_for_each(|copy| commits(site, &tacit, copy))?;

    // MinIO adds some milliseconds of its own to each round trip, and a daemon next to none.
    let host = site.machine();
    let daemon = host.daemon();
    let relay = Relay::delaying(daemon.port(), ROUND_TRIP);
    let tacit = site.machine().admitted_by(host.folder(), relay.port());
    make_database(&tacit);
    commits(site, &tacit, LocalCopy::Whole)
}
