//! The start of a store that is built whole, from another or from a backup.
//!
//! Its first record is a fixed text that opens under no key. So the store is nothing without its
//! manifest, and a place with that record alone and no header is a rebuild that was cut short.

use bytes::Bytes;
use tacit_store::Store;

use crate::{BUCKETS, Chain, Manifest, Mark, PIECES, Pin, Result, Salt, header, manifest};

pub(crate) const RECORD: &[u8] = b"tacit: this store was rebuilt, and starts at its floor";

/// The pin of such a store before its first writer.
pub fn pin() -> Pin {
    Pin { record: Mark::default().next(RECORD), ..Pin::default() }
}

/// Whether a place with no header has that record and no other.
pub(crate) fn is_unfinished(store: &dyn Store) -> bool {
    store.records(1, 1).is_ok_and(|first| first == [RECORD])
        && store.records(2, 1).is_ok_and(|rest| rest.is_empty())
}

/// Refuses a place that holds anything but what an earlier try left there.
pub fn check(store: &dyn Store, location: &str) -> Result<()> {
    header::check_none(store, location)?;
    if is_unfinished(store) { Ok(()) } else { header::check_empty(store, location) }
}

/// Takes such a place, and clears it.
pub fn begin(store: &dyn Store, location: &str) -> Result<()> {
    check(store, location)?;
    for folder in [manifest::FOLDER, BUCKETS, PIECES] {
        store.delete(&store.list(folder)?)?;
    }
    match store.append(1, Bytes::from_static(RECORD)) {
        Err(tacit_store::Error::Exists(_)) if is_unfinished(store) => Ok(()),
        appended => Ok(appended?),
    }
}

/// Writes the manifest, which holds the writer's own summary.
pub fn write_manifest(
    store: &dyn Store,
    keys: std::sync::Arc<crate::Keys>,
    state: Vec<u8>,
    salt: Salt,
) -> Result<()> {
    let start = pin().record;
    let (name, object) = Manifest::seal(&Chain::new(keys, start, Vec::new()), start, state, salt);
    Ok(store.create_once(&name.name(), object)?)
}
