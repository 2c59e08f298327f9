//! What a lone client's commands take, back to back, in round trips and in requests to the store.

use std::time::Duration;

use anyhow::{Result, ensure};
use tacit_harness::{Client, Relay, Tacit};

use super::{LocalCopy, ROUND_TRIP, make_store, print_header};
use crate::measure::{median, time};
use crate::site::Site;

const REPEATS: usize = 60;
/// Long enough for a burst to end, and to show the rate of an idle server's polls.
const REST: Duration = Duration::from_secs(3);

/// A name, and commands that are sent one at a time. Each `#` becomes a key that is not used again soon.
const WORKS: [(&str, &[&str]); 4] = [
    ("GET", &["GET #"]),
    ("SET", &["SET # value"]),
    ("INCR", &["INCR count"]),
    (
        "BEGIN, three reads, a write, COMMIT",
        &["BEGIN", "GET #", "GET #", "GET #", "SET # value", "COMMIT"],
    ),
];

/// For each work, its median round trips and its mean requests beyond an idle server's.
fn measure_all(far: &Tacit, copy: LocalCopy) -> Result<Vec<[f64; 2]>> {
    let mut server = far.serve(&["--metrics=127.0.0.1:0"]);
    copy.wait_for(&mut server)?;
    let requests = || server.metric("tacit_billed_requests_total");
    let (mut client, mut keys) = (Client::connect(server.port()), (0..1000).cycle());
    let mut run = |commands: &[&str]| {
        commands.iter().try_for_each(|command| {
            let command = command.replace('#', &format!("key:{}", keys.next().unwrap_or(0)));
            let reply = client.call(&command.split(' ').collect::<Vec<_>>());
            let has_failed = reply.starts_with(b"-") || reply.starts_with(b"$-1");
            ensure!(!has_failed, "{command} got {}", reply.escape_ascii());
            Ok(())
        })
    };
    let mut figures = Vec::new();
    for (_, commands) in WORKS {
        run(commands)?;
        std::thread::sleep(REST);
        let rested = requests();
        std::thread::sleep(REST);
        let before = requests();
        let timed = (0..REPEATS).map(|_| time(|| run(commands)));
        let times =
            timed.map(|(seconds, ran)| ran.map(|()| seconds)).collect::<Result<Vec<_>>>()?;
        let idle = (before - rested) * times.iter().sum::<f64>() / REST.as_secs_f64();
        let asked = (requests() - before - idle).max(0.0);
        figures.push([median(&times) / ROUND_TRIP.as_secs_f64(), asked / REPEATS as f64]);
    }
    server.stop();
    Ok(figures)
}

pub fn measure(site: &Site) -> Result<()> {
    let host = site.machine();
    let daemon = host.daemon();
    let near = site.machine().admitted_by(host.folder(), daemon.port());
    make_store(&near, &["--capacity=16MiB"])?;
    let relay = Relay::delaying(daemon.port(), ROUND_TRIP);
    let column = |&copy: &LocalCopy| {
        measure_all(&copy.machine(&near).admitted_by(host.folder(), relay.port()), copy)
    };
    let columns = LocalCopy::all().iter().map(column).collect::<Result<Vec<_>>>()?;
    print_header(&["A lone client, back to back"], ["round trips", "requests"]);
    for (row, (name, _)) in WORKS.iter().enumerate() {
        let cells = columns.iter().map(|it| format!(" {:.2} | {:.1} |", it[row][0], it[row][1]));
        println!("| {name} |{}", cells.collect::<String>());
    }
    Ok(())
}
