//! Single commands against Redis with `appendfsync always`, both driven by redis-benchmark.

mod footprint;
mod paced;
mod report;
pub mod size;

use anyhow::{Result, ensure};
use tacit_harness::{Client, Process, Tacit, redis_server_in, run as output};

use self::footprint::PeakSize;
use self::paced::Paced;
use self::report::{Rates, Report};
use crate::load::{self, LOADS, write_every_bucket};
use crate::measure::peak_resident;
use crate::site::Site;

const KEYS: u64 = 2_000_000;
const CAPACITY: u64 = 384 << 20;
/// About how long each measurement runs.
const SECONDS: u64 = 3;
/// The peer at its best: it never stops to rewrite its file.
const PEER: [&str; 6] =
    ["--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0"];

/// Makes and serves a store of `times` the usual size, with all its keys and every bucket written.
fn loaded(tacit: &Tacit, times: u64) -> Result<Process> {
    let capacity = format!("--capacity={}", times * CAPACITY);
    output(tacit.command("init").args([&capacity, "--block-size=192"]));
    let (server, keys) = (tacit.serve(&[]), times * KEYS);
    eprintln!("Loading {keys} keys, and running until every bucket is written");
    load::fill(server.port(), keys)?;
    write_every_bucket(&mut Client::connect(server.port()), server.port(), keys)?;
    Ok(server)
}

pub fn run(site: &Site) -> Result<()> {
    let (tacit, keys, rounds) = (site.machine(), KEYS, site.rounds);
    let (stored, peer) =
        (PeakSize::watch(tacit.store().into()), redis_server_in(&site.folder, &PEER));
    load::fill(peer.port(), keys)?;
    let server = loaded(&tacit, 1)?;
    let mut client = Client::connect(server.port());

    let before = client.info();
    let mut rates: [Rates; LOADS.len()] = Default::default();
    for round in 1..=rounds {
        for (load, rates) in LOADS.iter().zip(&mut rates) {
            let rate = |port, test| load.rate(port, test, keys, SECONDS);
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
    let resident = peak_resident(server.id())?;
    server.stop();
    let (stored, mut paced) = (stored.finish()?, Paced::default());
    (0..rounds).try_for_each(|_| paced.add_round(&tacit, keys, SECONDS))?;
    print!("{}", Report { rates, before, after, stored, resident, paced });
    Ok(())
}
