//! Memory, throughput and the time to reopen, where the index is many times its memory.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use tacit_harness::{Client, run as output};

use crate::load::Load;
use crate::measure::{medians, peak_resident, time, verdict};
use crate::site::Site;

const MIB: u64 = 1 << 20;
/// What a process may take beyond `--memory`.
const SPARE_MIB: u64 = 128;
const KEYS: u64 = 30_000_000;
const FILE_MIB: u64 = 20 << 10;
const VALUE_BYTES: u64 = 8;
/// The two sizes of `--memory`: one that pages the index, and one that has room for it.
const MEMORY_MIB: [u64; 2] = [128, 8192];
const SECONDS: u64 = 8;
const LOAD: Load = Load { value_bytes: VALUE_BYTES as usize, ..crate::load::LOADS[0] };

/// The keys that `redis-benchmark -r` names.
fn write_keys(path: &Path, keys: u64) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    (0..keys).try_for_each(|number| {
        writeln!(file, r#"{{"key":"key:{number:012}","value":"{number:08}"}}"#)
    })?;
    Ok(file.flush()?)
}

/// The bytes of a process's open files that have no name, which are its index.
fn paged_bytes(process: u32) -> Result<u64> {
    let is_index = |link: &Path| link.to_string_lossy().contains("/index");
    let links = std::fs::read_dir(format!("/proc/{process}/fd"))?.flatten().map(|it| it.path());
    let files = links.filter(|link| link.read_link().is_ok_and(|target| is_index(&target)));
    Ok(files.filter_map(|link| link.metadata().ok()).map(|it| it.len()).sum())
}

pub fn keys(site: &Site) -> Result<()> {
    let (keys, mut rates) = (KEYS / site.shrink, Vec::new());
    println!(
        "| Keys | `--memory`, MiB | Peak resident, MiB | Index's file, MiB | GET a second | SET a second | Reopening, s | With no cache folder, s |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|--:|");
    let mut peaks = Vec::new();
    for memory in MEMORY_MIB {
        let tacit = site.machine();
        let file = tacit.folder().join("keys.jsonl");
        write_keys(&file, keys)?;
        let sizes = [
            ("--capacity", keys * 24),
            ("--directory-size", keys * 44),
            ("--memory", memory * MIB),
        ];
        let sizes = sizes
            .into_iter()
            .flat_map(|(flag, bytes)| [flag.to_owned(), format!("{}MiB", bytes / MIB)]);
        output(tacit.command("init").args(sizes));
        eprintln!("Importing {keys} keys with {memory} MiB");
        output(tacit.command("import").arg(&file).args(["--pace", "on-demand"]));
        let reopen = || {
            let (seconds, (server, reply)) = time(|| {
                let server = tacit.serve(&[]);
                let reply = Client::connect(server.port()).call(&["DBSIZE"]);
                (server, reply)
            });
            ensure!(reply == format!(":{keys}\r\n").as_bytes(), "keys are lost");
            Ok((seconds, server))
        };
        let (with_cache, server) = reopen()?;
        server.stop();
        std::fs::remove_dir_all(tacit.folder().join("cache")).ok();
        let (without, server) = reopen()?;
        let rate = |test| LOAD.rate(server.port(), test, keys, SECONDS);
        let [get, set] = medians(site.rounds, || Ok([rate("get")?, rate("set")?]))?;
        let (peak, paged) = (peak_resident(server.id())? / MIB, paged_bytes(server.id())? / MIB);
        server.stop();
        println!(
            "| {keys} | {memory} | {peak} | {paged} | {get:.0} | {set:.0} | {with_cache:.1} | {without:.1} |"
        );
        rates.push([get, set]);
        peaks.push(peak);
    }
    let [get, set] = [0, 1].map(|test| rates[0][test] / rates[1][test]);
    println!(
        "\nWithin `--memory` and {SPARE_MIB} MiB: {}.",
        verdict(peaks[0] <= MEMORY_MIB[0] + SPARE_MIB)
    );
    println!("Half the throughput: {} ({get:.2} and {set:.2}).", verdict(get.min(set) >= 0.5));
    Ok(())
}

pub fn files(site: &Site) -> Result<()> {
    const MEMORY_MIB: u64 = 256;
    let (tacit, size) = (site.machine(), FILE_MIB / site.shrink);
    let capacity = format!("{}MiB", size + size / 10);
    let mount = tacit.mount(&["--create", "--capacity", &capacity, "--pace", "on-demand"]);
    let copy = format!("dd if=/dev/zero of=large bs=1M count={size} conv=fsync status=none");
    mount.sh(&copy);
    let (peak, paged) =
        (peak_resident(mount.process.id())?, paged_bytes(mount.process.id())? / MIB);
    mount.unmount();
    let (reopening, mount) = time(|| tacit.mount(&[]));
    let peak = peak.max(peak_resident(mount.process.id())?) / MIB;
    mount.unmount();
    let result = verdict(peak <= MEMORY_MIB + SPARE_MIB);
    println!(
        "| Copying in, MiB | `--memory`, MiB | Peak resident, MiB | Index's file, MiB | Reopening, s | Within `--memory` and {SPARE_MIB} MiB |"
    );
    println!("|--:|--:|--:|--:|--:|---|");
    println!("| {size} | {MEMORY_MIB} | {peak} | {paged} | {reopening:.1} | {result} |");
    Ok(())
}
