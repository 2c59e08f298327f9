//! The memory of a mount while a very large file is copied in.

use anyhow::Result;

use super::systems::open;
use crate::measure::{peak_resident, time, verdict};
use crate::site::Site;

const MIB: u64 = 1 << 20;
const FILE_MIB: u64 = 10 << 10;
/// What the proxy holds for each block, wherever that is: its position, its link and its use.
const BLOCK_INDEX_BYTES: u64 = 56;

pub fn run(site: &Site) -> Result<()> {
    let tacit = site.store("11GiB");
    let mount = tacit.mount(&[]);
    let copy = format!("dd if=/dev/zero of=large bs=1M count={FILE_MIB} conv=fsync status=none");
    let (seconds, _) = time(|| mount.sh(&copy));
    let peak = peak_resident(mount.process.id())?;
    mount.unmount();

    let db = open(&tacit)?;
    let info = db.info();
    let blocks = info.capacity / u64::from(info.block_size);
    let index = db.stats().directory_bytes + blocks * BLOCK_INDEX_BYTES;
    let result = verdict(peak <= info.memory + index);
    let [peak, memory, index] = [peak, info.memory, index].map(|bytes| bytes / MIB);
    println!(
        "| Copying in | Seconds | Peak resident, MiB | `--memory` | The index | Within both |"
    );
    println!("|---|--:|--:|--:|--:|---|");
    println!("| {} GiB | {seconds:.0} | {peak} | {memory} | {index} | {result} |", FILE_MIB >> 10);
    Ok(db.close()?)
}
