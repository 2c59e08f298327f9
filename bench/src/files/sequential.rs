//! Writing and reading one large file.

use anyhow::Result;
use tacit_harness::Mounted;

use super::fio;
use super::systems::write_every_bucket;
use crate::measure::{medians, verdict};
use crate::site::Site;

pub const CAPACITY: &str = "1280MiB";
const WRITE: &str = "--rw=write --bs=1M --size=1G --end_fsync=1";
const READ: &str = "--rw=read --bs=1M --size=1G";
/// The bare disk is tried in each of these ways, and the best counts.
const BARE: [&str; 2] = ["--ioengine=psync", "--ioengine=libaio --direct=1 --iodepth=16"];
const TARGET: f64 = 6.0;

/// Mounting anew drops the kernel's cache of the mount, and the server's own.
pub fn write_and_read(mount: impl Fn() -> Mounted) -> Result<[f64; 2]> {
    let first = mount();
    let write = fio::rate(first.path(), &format!("{WRITE} --fallocate=none"))?;
    first.unmount();
    let second = mount();
    let read = fio::rate(second.path(), READ)?;
    second.sh("rm job.*");
    second.unmount();
    Ok([write, read])
}

pub fn run(site: &Site) -> Result<()> {
    let (tacit, gocryptfs) = (site.store(CAPACITY), site.gocryptfs()?);
    write_every_bucket(&tacit)?;
    let [bare, write, read, peer_write, peer_read] = medians(site.rounds, || {
        let mut bare = 0.0;
        for way in BARE {
            let folder = tempfile::tempdir_in(&site.folder)?;
            bare = fio::rate(folder.path(), &format!("{WRITE} {way}"))?.max(bare);
        }
        let [write, read] = write_and_read(|| tacit.mount(&[]))?;
        let [peer_write, peer_read] = write_and_read(|| gocryptfs.mount())?;
        Ok([bare, write, read, peer_write, peer_read].map(|rate| rate / 1e6))
    })?;
    println!(
        "| 1 GiB in order, MB/s | Tacit | gocryptfs | Bare disk, synced write | Ratio | Target 1/{TARGET} |"
    );
    println!("|---|--:|--:|--:|--:|---|");
    for (name, own, peer) in [("Write", write, peer_write), ("Read", read, peer_read)] {
        let (ratio, result) = (bare / own, verdict(bare / own <= TARGET));
        println!("| {name} | {own:.0} | {peer:.0} | {bare:.0} | 1/{ratio:.1} | {result} |");
    }
    Ok(())
}
