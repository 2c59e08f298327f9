//! A store that is 50 ms away: one client at its server, and then sites that share it.

use std::time::Duration;

use anyhow::{Result, ensure};
use tacit_harness::{Client, Process, Relay, Tacit};

use super::load::warm;
use crate::measure::{median, time, verdict};
use crate::site::Site;

const ROUND_TRIP: Duration = Duration::from_millis(50);
const GUESTS: usize = 8;
const READS_PER_GUEST: usize = 80;

pub fn measure(site: &Site) -> Result<()> {
    let host = site.machine();
    let daemon = host.daemon();
    let near = site.machine().admitted_by(host.folder(), daemon.port());
    let server = near.serve(&["--create", "--capacity", "64MiB", "--block-size", "4KiB"]);
    warm(&mut Client::connect(server.port()), 0)?;
    server.stop();

    let relay = Relay::delaying(daemon.port(), ROUND_TRIP);
    let far = near.admitted_by(host.folder(), relay.port());
    let server = far.serve(&[]);
    let (mut client, mut trips) = (Client::connect(server.port()), Vec::new());
    let last = client.info().number("tacit_evictions") + 3;
    while client.info().number("tacit_evictions") < last {
        let (seconds, reply) =
            time(|| client.call(&["GET", &format!("key:{}", trips.len() % 1000)]));
        ensure!(reply.starts_with(b"$160"), "a GET failed");
        trips.push(seconds / ROUND_TRIP.as_secs_f64());
    }
    let (usual, slowest) = (median(&trips), trips.iter().copied().fold(0.0, f64::max));
    println!("| {} reads by one client | Measured | Target | |\n|---|--:|--:|---|", trips.len());
    println!("| Median, in round trips | {usual:.2} | 3.5 | {} |", verdict(usual <= 3.5));
    let ratio = slowest / usual;
    println!("| Slowest, in medians | {ratio:.2} | 3 | {} |\n", verdict(ratio <= 3.0));
    server.stop();
    share(&far, 1.0 / (usual * ROUND_TRIP.as_secs_f64()))
}

/// The reads a second of one sequential client at each of some sites.
fn rate(sites: &[Process]) -> Result<f64> {
    let read = |mut client: Client| {
        (0..READS_PER_GUEST)
            .all(|key| client.call(&["GET", &format!("key:{key}")]).starts_with(b"$160"))
    };
    let mut clients: Vec<_> = sites.iter().map(|site| Client::connect(site.port())).collect();
    // It wakes a link that has been idle.
    clients.iter_mut().for_each(|client| drop(client.call(&["PING"])));
    let (seconds, worked) = time(|| {
        let threads: Vec<_> =
            clients.into_iter().map(|client| std::thread::spawn(move || read(client))).collect();
        threads.into_iter().all(|thread| thread.join().is_ok_and(|worked| worked))
    });
    ensure!(worked, "a GET failed");
    Ok((sites.len() * READS_PER_GUEST) as f64 / seconds)
}

fn share(far: &Tacit, direct: f64) -> Result<()> {
    let (_holder, machines) =
        (far.serve(&["--shared"]), [(); GUESTS].map(|()| far.on_another_machine()));
    let guests = machines.each_ref().map(|machine| machine.serve(&["--shared"]));
    let (one, all) = (rate(&guests[..1])?, rate(&guests)?);
    println!(
        "| Sequential clients | GET a second | Times one guest's | Target | |\n|---|--:|--:|--:|---|"
    );
    println!("| One, at a server that does not share | {direct:.1} | {:.2} | | |", direct / one);
    println!("| One, at a guest | {one:.1} | 1 | | |");
    let (times, result) = (all / one, verdict(all / one >= 5.0));
    println!("| {GUESTS}, each at a guest of its own | {all:.1} | {times:.2} | 5 | {result} |\n");
    Ok(())
}
