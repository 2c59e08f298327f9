//! `tacit mount`, used through the kernel by real programs.

mod attack;
mod expected;
mod failures;
mod import;
mod locks;
mod mapping;
mod mounting;
mod one_process;
mod programs;
mod shared;
mod slowness;
mod snapshots;
mod suites;

use tacit_harness::Mounted;

use crate::site::Site;

/// A new file system, small enough that evictions and checkpoints come soon.
fn small(site: &Site, args: &[&str]) -> Mounted {
    site.tacit.mount(&[&["--create", "--capacity", "64MiB"], args].concat())
}
