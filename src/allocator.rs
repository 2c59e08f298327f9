//! The allocator, and how long it keeps memory that has been freed.

use std::ffi::c_long;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// It reuses the large buffers of evictions, and backs the tables with huge pages.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// With the usual second, a busy server spends a tenth of its time taking memory back from the system.
const KEEP_MS: c_long = 10_000;
const FOR_EVER: c_long = -1;
/// Nothing is kept once the process is this far past its store's memory, which is half of what it may be.
const SPARE_BYTES: u64 = 64 << 20;
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// The store's memory, or little until one is open.
static MEMORY: AtomicU64 = AtomicU64::new(32 << 20);

fn keep_for(milliseconds: c_long) {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, milliseconds);
}

pub fn keep_all() {
    keep_for(FOR_EVER);
}

/// Keeps freed memory for a while, as far as the process has room for that.
pub fn keep_some() {
    keep_for(KEEP_MS);
    let watch = || {
        let mut keeps = true;
        while let Some(resident) = resident_bytes() {
            let spare = if keeps { SPARE_BYTES } else { 0 };
            if keeps != (resident < MEMORY.load(Ordering::Relaxed) + spare) {
                keeps = !keeps;
                mimalloc::collect(true);
                keep_for(if keeps { KEEP_MS } else { 0 });
            }
            std::thread::sleep(LOOK_EVERY);
        }
    };
    std::thread::Builder::new().name("allocator".into()).spawn(watch).ok();
}

pub fn set_memory(bytes: u64) {
    MEMORY.store(bytes, Ordering::Relaxed);
}

/// Only Linux says.
fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes: u64 = status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes << 10)
}
