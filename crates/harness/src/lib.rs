//! Starts real servers on loopback for the end-to-end tests and benchmarks.
//!
//! The harness is for tests, so it panics, with the cause, where other code would return an error.
//! It depends on no other crate of Tacit: it sees the product only as a user does.

mod audit;
pub mod checker;
mod client;
mod cluster;
mod fuzz;
pub mod minio;
mod mount;
pub mod postgres;
mod process;
mod redis;
mod relay;
mod tacit;
mod value;

use std::time::{Duration, Instant};

pub use audit::assert_sound;
pub use client::{Client, Info};
pub use cluster::{Cluster, Node};
pub use fuzz::{fuzz, fuzz_seeds, fuzz_text};
pub use mount::Mounted;
pub use process::{Process, command, run};
pub use redis::{redis_server, redis_server_in, redis_tool};
pub use relay::{Link, Relay, Rewrite};
pub use rustix::process::Signal;
pub use tacit::{Tacit, for_clients};
pub use value::Value;

/// How long anything may take before a test calls it a hang. It is no measure of speed.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Calls `attempt` until it returns something.
///
/// # Panics
/// After [`PATIENCE`], naming `what` was awaited.
#[track_caller]
#[expect(clippy::disallowed_methods, reason = "real processes run on the real clock")]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
