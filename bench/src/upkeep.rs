//! Measures backup, restore and check against a plain synced copy of the store, and a server during a backup.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use tacit_harness::{Process, Tacit, command, run};

use crate::load::{self, LOADS};
use crate::measure::{medians, peak_resident, time, verdict, while_repeating};
use crate::site::Site;

const KEYS: u64 = 2_000_000;
const CAPACITY: &str = "--capacity=512MiB";
const MIB: f64 = (1 << 20) as f64;

/// The seconds that a command takes, and its peak memory in MiB.
fn watch(command: &mut Command) -> Result<[f64; 2]> {
    let (seconds, peak) = time(|| {
        let (mut process, mut peak) = (Process::spawn(command), 0);
        while process.status().is_none() {
            peak = peak_resident(process.id()).unwrap_or(peak);
            std::thread::sleep(Duration::from_millis(5));
        }
        ensure!(process.wait().success(), "{}", process.log());
        Ok(peak)
    });
    Ok([seconds, peak? as f64 / MIB])
}

/// Deletes a folder, and lets the disk settle before the next measurement.
fn clear(folder: &Path) -> Result<()> {
    fs::remove_dir_all(folder)?;
    run(command("sync").arg("--file-system").args(folder.parent()));
    Ok(())
}

/// The rates of pipelined SETs with no backup, and with one after another.
fn serving(tacit: &Tacit, port: u16) -> Result<[f64; 2]> {
    let rate = || LOADS[0].rate(port, "set", KEYS, 5);
    let (alone, places, mut number) = (rate()?, &tacit.folder().join("during"), 0);
    let back_up = || {
        run(tacit.command("backup").arg(places.join(number.to_string())));
        number += 1;
        Ok(())
    };
    let beside = while_repeating("a backup", [back_up], rate)?.0?;
    clear(places).map(|()| [alone, beside])
}

pub fn measure(site: &Site) -> Result<()> {
    let tacit = site.machine();
    run(tacit.command("init").args([CAPACITY, "--directory-size=96MiB"]));
    let server = tacit.serve(&[]);
    load::prepare(server.port(), KEYS)?;
    let round = || serving(&tacit, server.port()).inspect(|it| eprintln!("{it:.0?}"));
    let [alone, beside] = medians(site.rounds, round)?;
    server.stop();

    let [copy, backups, restored] =
        ["copy", "backups", "restored"].map(|name| tacit.folder().join(name));
    let [plain, figures @ ..]: [f64; 7] = medians(site.rounds, || {
        let (plain, _) = time(|| {
            run(command("cp").args(["--recursive", "--reflink=never", tacit.store()]).arg(&copy));
            run(command("sync").arg("--file-system").arg(&copy))
        });
        clear(&copy)?;
        let [a, b] = watch(tacit.command("backup").arg(&backups))?;
        let [c, d] = watch(tacit.bare("restore").args([&backups, &restored]))?;
        clear(&backups).and_then(|()| clear(&restored))?;
        let [e, f] = watch(&mut tacit.command("check"))?;
        eprintln!("Seconds: copy {plain:.2}, backup {a:.2}, restore {c:.2}, check {e:.2}");
        Ok([plain, a, b, c, d, e, f])
    })?;
    let usage = run(command("du").args(["--summarize", "--bytes", tacit.store()]));
    let bytes: f64 = usage.split_whitespace().next().unwrap_or("").parse()?;
    println!(
        "A store of {:.0} MiB, which a plain synced copy takes {plain:.2} s for.\n",
        bytes / MIB
    );
    println!(
        "| | Seconds | Share of the copy's rate | Target 0.25 | Peak MiB |\n|---|--:|--:|---|--:|"
    );
    for (name, &[seconds, peak]) in ["backup", "restore", "check"].iter().zip(figures.as_chunks().0)
    {
        let (share, result) = (plain / seconds, verdict(plain / seconds >= 0.25));
        println!("| `{name}` | {seconds:.2} | {share:.2} | {result} | {peak:.0} |");
    }
    let share = beside / alone;
    println!(
        "\nSETs a second: {alone:.0} alone and {beside:.0} during backups, which is {share:.2}. Target 0.5: {}.",
        verdict(share >= 0.5)
    );
    Ok(())
}
