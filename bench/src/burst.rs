//! What the default pace costs, against the same store on demand. `tacit bench` does so for TPC-C.

use std::time::Duration;

use anyhow::Result;
use tacit_harness::{Client, Relay, Tacit};

use crate::commands::{KEYS, SECONDS, loaded};
use crate::files::{sequential, systems::write_every_bucket};
use crate::load::{LOADS, Load};
use crate::measure::{medians, verdict};
use crate::scaling::load::warm;
use crate::site::Site;

const PACES: [&str; 2] = ["--pace=burst", "--pace=on-demand"];
/// The least share of the rate on demand, and the most times as long that a lone client may wait.
const SHARE: f64 = 0.8;
const SLOWDOWN: f64 = 1.3;
const ROUND_TRIP: Duration = Duration::from_millis(20);

/// The median of two figures at each pace, which take turns.
fn compare(site: &Site, measure: impl Fn(&str) -> Result<[f64; 2]>) -> Result<[[f64; 2]; 2]> {
    let [first, second, first_on_demand, second_on_demand] = medians(site.rounds, || {
        let ([a, b], [c, d]) = (measure(PACES[0])?, measure(PACES[1])?);
        eprintln!("In bursts {a:.2} and {b:.2}, and on demand {c:.2} and {d:.2}");
        Ok([a, b, c, d])
    })?;
    Ok([[first, first_on_demand], [second, second_on_demand]])
}

/// The GETs and the SETs a second.
fn rates(tacit: &Tacit, pace: &str, load: &Load, keys: u64) -> Result<[f64; 2]> {
    let server = tacit.serve(&[pace, "--cache-size=0"]);
    let rate = |test| load.rate(server.port(), test, keys, SECONDS);
    let rates = [rate("get")?, rate("set")?];
    server.stop();
    Ok(rates)
}

fn print_rates(names: [&str; 2], figures: [[f64; 2]; 2]) {
    for (name, [burst, on_demand]) in names.into_iter().zip(figures) {
        let (ratio, result) = (burst / on_demand, verdict(burst / on_demand >= SHARE));
        println!(
            "| {name} | {burst:.0} | {on_demand:.0} | {ratio:.2} | at least {SHARE} | {result} |"
        );
    }
}

fn print_latencies(place: &str, figures: [[f64; 2]; 2]) {
    for (name, rates) in ["GET", "SET"].into_iter().zip(figures) {
        let [burst, on_demand] = rates.map(|rate| 1e3 / rate);
        let (ratio, result) = (burst / on_demand, verdict(burst / on_demand <= SLOWDOWN));
        print!("| A lone client's {name} {place}, ms | {burst:.2} | {on_demand:.2} | {ratio:.2} ");
        println!("| at most {SLOWDOWN} | {result} |");
    }
}

pub fn commands(site: &Site) -> Result<()> {
    let ([pipelined, _, lone], tacit) = (&LOADS, site.machine());
    loaded(&tacit, 1)?.stop();
    println!(
        "| Work | In bursts | On demand | Ratio | Target | Result |\n|---|--:|--:|--:|---|---|"
    );
    let names = ["Pipelined GET, a second", "Pipelined SET, a second"];
    print_rates(names, compare(site, |pace| rates(&tacit, pace, pipelined, KEYS))?);
    print_latencies("on a directory", compare(site, |pace| rates(&tacit, pace, lone, KEYS))?);

    let host = site.machine();
    let daemon = host.daemon();
    let near = site.machine().admitted_by(host.folder(), daemon.port());
    let server = near.serve(&["--create"]);
    crate::load::fill(server.port(), 1000)?;
    warm(&mut Client::connect(server.port()), 0)?;
    server.stop();
    let relay = Relay::delaying(daemon.port(), ROUND_TRIP);
    let far = near.admitted_by(host.folder(), relay.port());
    print_latencies("at 20 ms", compare(site, |pace| rates(&far, pace, lone, 1000))?);
    Ok(())
}

pub fn files(site: &Site) -> Result<()> {
    let tacit = site.store(sequential::CAPACITY);
    write_every_bucket(&tacit)?;
    let rates = |pace: &str| {
        Ok(sequential::write_and_read(|| tacit.mount(&[pace]))?.map(|rate| rate / 1e6))
    };
    let figures = compare(site, rates)?;
    println!("| 1 GiB in order | In bursts | On demand | Ratio | Target | Result |");
    println!("|---|--:|--:|--:|---|---|");
    print_rates(["Write, MB/s", "Read, MB/s"], figures);
    Ok(())
}
