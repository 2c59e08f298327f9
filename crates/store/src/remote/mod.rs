//! `tacit://`: directory stores on another machine, behind a daemon that has no data key.

mod access;
mod client;
mod daemon;
#[cfg(test)]
mod tests;
mod wire;

use std::time::Duration;

pub use access::AccessControl;
pub use client::RemoteStore;
pub use daemon::Daemon;

/// The name in the daemon's certificate.
const DAEMON: &str = "store";
/// How long a handshake or a ping may take.
const TIME_LIMIT: Duration = Duration::from_secs(10);
