//! The confidential cluster against the `rostl` crates.

mod hash_table;
pub mod planner;
pub mod primitives;
pub mod scaling;
pub mod serving;
pub mod shard;

use std::process::Command;

use anyhow::Result;

use crate::load::VALUE_BYTES;
use crate::measure::{medians, time};
use crate::peer::Peer;
use crate::site::{self, Site};

/// The records that are sorted, in one shard, and in the peer's map.
const ROWS: usize = 1 << 20;
/// The records in a whole cluster.
const RECORDS: u64 = 2_000_000;
/// How often each figure is measured. The median counts.
const ROUNDS: usize = 5;

/// Starts `bench/rostl`, which is built for this very processor. It answers `sort`, `compact` and
/// `get` with the seconds that one takes.
fn rostl(site: &Site) -> Result<Peer> {
    let target = site.target.join("rostl");
    site::build(&target, |cargo| {
        cargo.env("RUSTFLAGS", "-C target-cpu=native");
        cargo.args(["--locked", "--manifest-path", "rostl/Cargo.toml"])
    })?;
    let program = target.join("release/tacit-bench-rostl");
    Peer::start("the peer", Command::new(program).arg(ROWS.to_string()))
}
