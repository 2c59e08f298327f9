//! Unpacking a tree of small files, and reading it back.

use std::path::Path;

use anyhow::{Result, ensure};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tacit_harness::{Mounted, command};

use super::systems::write_every_bucket;
use crate::measure::{medians, time, verdict};
use crate::site::Site;

const FOLDERS: usize = 100;
pub const FILES_IN_EACH: usize = 50;
const LARGEST_FILE: usize = 8192;
const TARGET: f64 = 10.0;

/// Makes `tree` in a folder, with so many subfolders, and returns the bytes in its files.
pub fn plant(folder: &Path, folders: usize) -> Result<usize> {
    let (mut random, mut bytes) = (StdRng::seed_from_u64(1), 0);
    for number in 0..folders {
        let path = folder.join(format!("tree/folder-{number}"));
        std::fs::create_dir_all(&path)?;
        for number in 0..FILES_IN_EACH {
            let mut contents = vec![0u8; random.random_range(1..=LARGEST_FILE)];
            random.fill(&mut contents[..]);
            std::fs::write(path.join(format!("file-{number}.txt")), &contents)?;
            bytes += contents.len();
        }
    }
    Ok(bytes)
}

/// The seconds to unpack it durably, and to read it after a new mount.
fn unpack_and_read(mount: impl Fn() -> Mounted, tar: &Path, bytes: usize) -> Result<[f64; 2]> {
    let first = mount();
    let (unpack, _) = time(|| first.sh(&format!("tar -xf {tar:?}; sync -f . ..")));
    first.unmount();
    let second = mount();
    let (read, count) = time(|| second.sh("find tree -type f -exec cat {} + | wc -c"));
    ensure!(count.trim().parse() == Ok(bytes), "the tree came back with another size");
    second.sh("mv tree $(mktemp -d -p .)");
    second.unmount();
    Ok([unpack, read])
}

pub fn run(site: &Site) -> Result<()> {
    let (tacit, gocryptfs) = (site.store("256MiB"), site.gocryptfs()?);
    let (bytes, tar) = (plant(tacit.folder(), FOLDERS)?, tacit.folder().join("tree.tar"));
    tacit_harness::run(
        command("tar").args(["-cf", "tree.tar", "tree"]).current_dir(tacit.folder()),
    );
    write_every_bucket(&tacit)?;
    let [unpack, read, peer_unpack, peer_read] = medians(site.rounds, || {
        let [unpack, read] = unpack_and_read(|| tacit.mount(&[]), &tar, bytes)?;
        let [peer_unpack, peer_read] = unpack_and_read(|| gocryptfs.mount(), &tar, bytes)?;
        Ok([unpack, read, peer_unpack, peer_read])
    })?;
    let files = FOLDERS * FILES_IN_EACH;
    println!("| {files} small files, seconds | Tacit | gocryptfs | Ratio | Target {TARGET} |");
    println!("|---|--:|--:|--:|---|");
    for (name, (own, peer)) in [("Unpack", (unpack, peer_unpack)), ("Read", (read, peer_read))] {
        println!("| {name} | {own:.2} | {peer:.2} | {:.1} | |", own / peer);
    }
    let (own, peer) = (unpack + read, peer_unpack + peer_read);
    let ratio = own / peer;
    println!("| Both | {own:.2} | {peer:.2} | {ratio:.1} | {} |", verdict(ratio <= TARGET));
    Ok(())
}
