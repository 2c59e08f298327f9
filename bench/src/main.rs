//! Measures Tacit against Redis with `appendfsync always`, both driven by redis-benchmark.
//!
//! `cargo run --release -p tacit-bench` prints Markdown tables, and its progress on standard
//! error. It needs Linux, `redis-server`, `redis-benchmark` and 4 GB of disk.

mod footprint;
mod paced;
mod report;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Parser, value_parser};
use tacit_bench::load::{self, LOADS, write_every_bucket};
use tacit_harness::{Client, Tacit, redis_server_in, run};

use footprint::PeakSize;
use paced::Paced;
use report::{Rates, Report};

/// The size that the targets are set for. Other runs keep the ratio of capacity to keys.
const FULL_KEYS: u64 = 2_000_000;
const FULL_CAPACITY: u64 = 384 << 20;
const BLOCK_BYTES: u64 = 192;
/// The peer at its best: it never stops to rewrite its file.
const PEER: [&str; 6] =
    ["--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0"];

/// Measures Tacit against Redis with `appendfsync always`, and prints Markdown tables.
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    tacit: tacit_bench::Binary,
    /// Where both servers keep their data, on a real disk [default: Cargo's target folder]
    #[arg(long, value_name = "PATH")]
    folder: Option<PathBuf>,
    /// The number of keys. The capacity goes with it
    #[arg(long, default_value_t = FULL_KEYS, value_parser = value_parser!(u64).range(10_000..=100_000_000))]
    keys: u64,
    /// How often each rate is measured. The median counts
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..100))]
    rounds: u32,
    /// About how long each measurement runs
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u64).range(1..=600))]
    seconds: u64,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let target = tacit_bench::target()?;
    let binary = options.tacit.path(&target)?;
    let folder = options.folder.as_deref().unwrap_or(&target);
    ensure!(folder.is_dir(), "{} is not a folder", folder.display());
    print!("{}", measure(&binary, folder, &options)?);
    Ok(())
}

fn measure(binary: &Path, folder: &Path, options: &Options) -> Result<Report> {
    let Options { keys, rounds, seconds, .. } = *options;
    let capacity = FULL_CAPACITY / BLOCK_BYTES * keys / FULL_KEYS * BLOCK_BYTES;
    let tacit = Tacit::new_in(binary, folder);
    let mut init = tacit.command("init");
    run(init.args(["--capacity", &capacity.to_string(), "--block-size", &BLOCK_BYTES.to_string()]));
    let stored = PeakSize::watch(tacit.store().into());
    let server = tacit.serve(&[]);
    let peer = redis_server_in(folder, &PEER);

    eprintln!("Loading {keys} keys into Redis");
    load::fill(peer.port(), keys)?;
    eprintln!("Loading {keys} keys into Tacit");
    load::fill(server.port(), keys)?;
    eprintln!("Running until every bucket is written");
    let mut client = Client::connect(server.port());
    write_every_bucket(&mut client, server.port(), keys)?;

    let before = client.info();
    let mut rates: [Rates; LOADS.len()] = Default::default();
    for round in 1..=rounds {
        for (load, rates) in LOADS.iter().zip(&mut rates) {
            let rate = |port, test| load.rate(port, test, keys, seconds);
            let peer = rate(peer.port(), "set")?;
            let (get, set) = (rate(server.port(), "get")?, rate(server.port(), "set")?);
            eprintln!(
                "Round {round}, {}: Redis SET {peer:.0}, GET {get:.0}, SET {set:.0}",
                load.name
            );
            rates.add(peer, get, set);
        }
    }
    let after = client.info();

    // Any new key would mean that the GETs asked for other names than were loaded.
    let count = client.call(&["DBSIZE"]);
    ensure!(count == format!(":{keys}\r\n").as_bytes(), "DBSIZE is {}", count.escape_ascii());
    let resident = tacit_bench::peak_resident(server.id())?;
    server.stop();
    let (stored, mut paced) = (stored.finish()?, Paced::default());
    // A smaller store does not allow batches that large.
    for _ in (0..rounds).filter(|_| keys >= FULL_KEYS) {
        paced.add_round(&tacit, keys, seconds)?;
    }
    Ok(Report { keys, capacity, rates, before, after, stored, resident, paced })
}
