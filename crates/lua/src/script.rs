//! A compiled script, its name, and the flags on its first line.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use bytes::Bytes;
use parking_lot::Mutex;

use crate::function::FLAGS;
use crate::throttle::History;

/// The longest script or library. Compiling cannot be interrupted, and its time can grow with the
/// square of the length.
pub const MAX_SCRIPT_BYTES: usize = 64 << 10;

/// A script that has compiled.
pub struct Script {
    pub(crate) sha: String,
    /// Only the sandbox makes this, so it is safe to load.
    pub(crate) bytecode: Vec<u8>,
    pub(crate) writes: Option<bool>,
    pub(crate) history: Mutex<History>,
}

impl Script {
    /// Its name: the [`sha1_hex`] of its source.
    pub fn sha(&self) -> &str {
        &self.sha
    }

    /// The bytes that it holds.
    pub fn footprint(&self) -> usize {
        size_of::<Script>() + self.sha.len() + self.bytecode.len()
    }

    /// Whether its `#!lua` line allows writes, if it has one.
    pub fn writes(&self) -> Option<bool> {
        self.writes
    }
}

/// The SHA-1 of `bytes` in lower-case hexadecimal, by which Redis names scripts.
pub fn sha1_hex(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, bytes))
}

/// Splits off a first line such as `#!lua flags=no-writes`, and says whether it allows writes. The
/// code keeps its line numbers.
pub(crate) fn split_shebang(source: &[u8]) -> Result<(Option<bool>, &[u8]), Bytes> {
    let source = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source);
    if !source.starts_with(b"#!") {
        return Ok((None, source));
    }
    let end = memchr::memchr(b'\n', source).ok_or("ERR Invalid script shebang")?;
    let line = String::from_utf8_lossy(&source[..end]);
    let mut words = line.split_ascii_whitespace();
    if let Some(engine) = words.next().filter(|&engine| engine != "#!lua") {
        return Err(format!("ERR Unexpected engine in script shebang: {engine}").into());
    }
    let mut writes = true;
    for word in words {
        let flags = word.strip_prefix("flags=");
        let flags = flags.ok_or_else(|| format!("ERR Unknown lua shebang option: {word}"))?;
        for flag in flags.split_terminator(',') {
            match flag {
                "no-writes" => writes = false,
                _ if FLAGS.contains(&flag) => {}
                _ => return Err(format!("ERR Unexpected flag in script shebang: {flag}").into()),
            }
        }
    }
    Ok((Some(writes), &source[end..]))
}
