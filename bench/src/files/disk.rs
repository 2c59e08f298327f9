//! Random reads of a disk, against PyORAM's Path ORAM.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::fio;
use super::systems::write_every_bucket;
use crate::measure::{medians, verdict};
use crate::peer::Peer;
use crate::site::Site;

const BLOCKS: u64 = 1 << 16;
const SECONDS: u64 = 8;
const TARGET: f64 = 10.0;

pub fn run(site: &Site) -> Result<()> {
    let (tacit, size) = (site.machine(), (BLOCKS * 4096).to_string());
    let (source, venv) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("pyoram"), site.target.join("pyoram"));
    tacit_harness::run(Command::new("python3").args(["-m", "venv"]).arg(&venv));
    let mut pip = Command::new(venv.join("bin/pip"));
    tacit_harness::run(pip.args(["install", "-r", "requirements.txt"]).current_dir(&source));
    let mut python = Command::new(venv.join("bin/python"));
    python.args([source.join("peer.py"), tacit.folder().join("path-oram")]);
    let mut peer = Peer::start("PyORAM", python.args([BLOCKS.to_string(), SECONDS.to_string()]))?;

    let job = |options: &str| {
        let options = format!("--ioengine=nbd --uri=nbd+unix:///?socket=nbd.socket {options}");
        fio::rate(tacit.folder(), &options)
    };
    let (server, _) = tacit.nbd(&["--create", "--size", &size]);
    job("--rw=write --bs=1M --iodepth=4")?;
    server.stop();
    write_every_bucket(&tacit)?;
    let [pyoram, own] = medians(site.rounds, || {
        let pyoram = peer.ask("")?;
        let (server, _) = tacit.nbd(&[]);
        let reads = "--rw=randread --bs=4k --iodepth=64 --norandommap --time_based";
        let own = job(&format!("{reads} --runtime={SECONDS}"))? / 4096.0;
        server.stop();
        Ok([pyoram, own])
    })?;
    peer.child.wait()?;
    println!(
        "| Random 4 KiB reads a second | Tacit, depth 64 | PyORAM | Ratio | Target {TARGET} |"
    );
    println!("|---|--:|--:|--:|---|");
    let (ratio, result) = (own / pyoram, verdict(own / pyoram >= TARGET));
    println!("| {BLOCKS} blocks | {own:.0} | {pyoram:.0} | {ratio:.1} | {result} |");
    Ok(())
}
