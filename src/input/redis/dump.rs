//! Snapshots such as `dump.rdb`, and the files that are mistaken for them.

use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use tacit_db::Portable;
use tacit_rdb::{Entry, Reader};

use super::refusal;
use crate::input::library;

/// This much of a file is enough to tell what it is.
pub const START_BYTES: u64 = 512;
pub const FOR_APPEND_ONLY: &str = "Start Redis on it, and import from its redis:// address, or \
                                   import the dump.rdb that SAVE then writes";
/// How compressed files start, and the programs that expand them.
const COMPRESSIONS: [(&[u8], &str); 3] =
    [(b"\x1f\x8b", "gzip"), (b"\x28\xb5\x2f\xfd", "zstd"), (b"\xfd7zXZ\0", "xz")];

/// Whether a file that starts so is a dump. One that is nearly one is refused, with advice.
pub fn recognise(start: &[u8], path: &Path) -> Result<bool> {
    if tacit_rdb::is_snapshot(start) {
        return Ok(true);
    }
    if let Some((_, program)) = COMPRESSIONS.iter().find(|(magic, _)| start.starts_with(magic)) {
        bail!("it is compressed. Pipe it in, as in `{program} -dc FILE | tacit import STORE -`");
    }
    ensure!(
        !is_append_only(&String::from_utf8_lossy(start)),
        "it holds Redis's commands or their manifest, as an append-only file does. {FOR_APPEND_ONLY}"
    );
    ensure!(
        !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("rdb")),
        "it is named as a dump of Redis, but does not start as one. Save or copy it again"
    );
    Ok(false)
}

fn is_append_only(start: &str) -> bool {
    let mut lines = start.lines().skip_while(|line| line.starts_with("#TS:"));
    let (first, second) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    let is_length =
        |line: &str, mark| line.strip_prefix(mark).is_some_and(|it| it.parse::<u64>().is_ok());
    let words: Vec<_> = first.split(' ').collect();
    is_length(first, '*') && is_length(second, '$')
        || matches!(words[..], ["file", _, "seq", _, "type", "b" | "h" | "i", ..])
}

/// Visits all that a dump holds.
pub fn read(bytes: impl Read, mut visit: impl FnMut(Portable) -> Result<()>) -> Result<()> {
    let mut reader = Reader::new(bytes).map_err(|error| refusal(&error, None))?;
    while let Some(entry) = reader.next() {
        let place = reader.key().map(|(database, key)| (database, &key[..]));
        visit(match entry.map_err(|error| refusal(&error, place))? {
            Entry::Data(portable) => portable,
            Entry::Library(code) => library::compile(code)?,
        })?;
    }
    Ok(())
}
