//! From a writer's death to a standby's first reply.

use anyhow::Result;
use tacit_harness::{Client, eventually};

use super::load::load;
use crate::measure::{time, verdict};
use crate::site::Site;

const KEYS: usize = 500_000;
const TAKEOVERS: usize = 3;

pub fn measure(site: &Site) -> Result<()> {
    let first = site.machine();
    let mut writer = first.serve(&["--create", "--capacity", "256MiB", "--block-size", "192"]);
    let (machines, mut slowest) = ([first.on_another_machine(), first], 0.0);
    load(&mut Client::connect(writer.port()), KEYS)?;
    for machine in machines.iter().cycle().take(TAKEOVERS) {
        let standby = machine.serve(&["--standby"]);
        let mut client = Client::connect(standby.port());
        eventually("the standby", || (client.info().number("tacit_accesses") > 0).then_some(()));
        load(&mut Client::connect(writer.port()), KEYS / 10)?;
        let (seconds, ()) = time(|| {
            writer.kill();
            eventually("a takeover", || {
                client.call(&["GET", "key:7"]).starts_with(b"$160").then_some(())
            });
        });
        (writer, slowest) = (standby, seconds.max(slowest));
    }
    writer.stop();
    println!(
        "| From `kill -9` to a standby's first reply | Seconds | Target | |\n|---|--:|--:|---|"
    );
    let result = verdict(slowest <= 5.0);
    println!("| Slowest of {TAKEOVERS}, {KEYS} keys | {slowest:.1} | 5 | {result} |");
    Ok(())
}
