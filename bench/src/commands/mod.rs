//! Single commands against Redis with `appendfsync always`, both driven by redis-benchmark.

mod footprint;
mod paced;
mod report;
pub mod size;

use anyhow::{Result, ensure};
use tacit_harness::{Client, Process, Tacit, redis_server_in, run as output};

use self::report::{Rates, Run};
use crate::load::{self, LOADS, Load, ON_DEMAND};
use crate::measure::{median_of_each, peak_resident};
use crate::site::Site;

pub const KEYS: u64 = 2_000_000;
const CAPACITY: u64 = 384 << 20;
/// About how long each measurement runs.
pub const SECONDS: u64 = 3;
/// The peer at its best: it never stops to rewrite its file.
pub const PEER: [&str; 6] =
    ["--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0"];

/// Makes and serves a store of `times` the usual size, with all its keys and every bucket written.
pub fn loaded(tacit: &Tacit, times: u64) -> Result<Process> {
    let capacity = format!("--capacity={}", times * CAPACITY);
    output(tacit.command("init").args([&capacity, "--block-size=192"]));
    let server = tacit.serve(&[]);
    load::prepare(server.port(), times * KEYS)?;
    Ok(server)
}

/// For each load, the median rates of the peer's SET, and of Tacit's GET and SET.
fn measure(
    loads: &'static [Load],
    server: &Process,
    peer: &Process,
    rounds: usize,
) -> Result<Vec<Rates>> {
    let mut rates = vec![Vec::new(); loads.len()];
    for round in 1..=rounds {
        for (load, rates) in loads.iter().zip(&mut rates) {
            let (name, rate) = (load.name, |port, test| load.rate(port, test, KEYS, SECONDS));
            let peer = rate(peer.port(), "set")?;
            let (get, set) = (rate(server.port(), "get")?, rate(server.port(), "set")?);
            eprintln!("Round {round}, {name}: Redis SET {peer:.0}, GET {get:.0}, SET {set:.0}");
            rates.push([peer, get, set]);
        }
    }
    Ok(loads.iter().zip(rates.iter().map(|rounds| median_of_each(rounds))).collect())
}

/// Loads a store and the peer, and measures both under each load.
fn compare(tacit: &Tacit, peer: &Process, rounds: usize) -> Result<Run> {
    load::fill(peer.port(), KEYS)?;
    let server = loaded(tacit, 1)?;
    let mut client = Client::connect(server.port());

    let before = client.info();
    let mut rates = measure(&LOADS, &server, peer, rounds)?;
    let after = client.info();

    // Any new key would mean that the GETs asked for other names than were loaded.
    let count = client.call(&["DBSIZE"]);
    ensure!(count == format!(":{KEYS}\r\n").as_bytes(), "DBSIZE is {}", count.escape_ascii());
    let resident = peak_resident(server.id())?;
    server.stop();

    let server = tacit.serve(&["--pace", "on-demand"]);
    rates.extend(measure(&[ON_DEMAND], &server, peer, rounds)?);
    server.stop();
    Ok(Run { rates, before, after, resident })
}

pub fn run(site: &Site) -> Result<()> {
    let (tacit, peer) = (site.machine(), redis_server_in(&site.folder, &PEER));
    let compare = || compare(&tacit, &peer, site.rounds);
    let (run, stored) = footprint::with_peak_size(tacit.store().as_ref(), compare)?;
    run.print(stored);
    paced::run(&tacit, site.rounds)
}
