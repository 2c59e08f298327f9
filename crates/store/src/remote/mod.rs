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

/// The port of an address that names none.
pub const DEFAULT_PORT: u16 = 7379;
/// The name in the daemon's certificate.
const DAEMON: &str = "store";
/// How long a handshake or a ping may take.
const PATIENCE: Duration = Duration::from_secs(10);

/// Whether this can be one step of a path, on any system and in any message.
fn is_plain_word(word: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    (1..=128).contains(&word.len()) && !word.starts_with('.') && word.bytes().all(is_plain)
}

/// Whether this relative path stays inside the folder that it starts from.
pub(crate) fn is_plain_path(path: &str) -> bool {
    path.len() <= 1024 && path.split('/').all(is_plain_word)
}
