//! The start of a store that is built whole, from another or from a backup.
//!
//! Its first record is a fixed text that opens under no key. So the store is nothing without its
//! manifest, and a place with that record alone and no header is a rebuild that was cut short.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use tacit_log::header::{self, REBUILT_RECORD, is_unfinished};
use tacit_log::{
    Chain, Keys, MANIFESTS, Manifest, Mark, Pin, Result, Salt, list_objects, list_pairs, pair_name,
};
use tacit_store::Store;

/// The pin of such a store before its first writer.
pub fn pin() -> Pin {
    Pin { record: Mark::default().next(REBUILT_RECORD), ..Pin::default() }
}

/// Refuses a place that holds anything but what an earlier try left there.
pub fn check(store: &dyn Store, location: &str) -> Result<()> {
    header::check_none(store, location)?;
    if is_unfinished(store) { Ok(()) } else { header::check_empty(store, location) }
}

/// Takes such a place, and clears it.
pub fn begin(store: &dyn Store, location: &str) -> Result<()> {
    begin_keeping(store, location, |_| false).map(drop)
}

/// The same, but the objects that are `wanted` stay. Returns their names.
pub fn begin_keeping(
    store: &dyn Store,
    location: &str,
    wanted: impl Fn(&str) -> bool,
) -> Result<HashSet<String>> {
    check(store, location)?;
    let mut left = list_pairs(store, MANIFESTS, |at, start| pair_name(MANIFESTS, (at, start)))?;
    left.extend(list_objects(store)?.into_iter().map(|(name, _)| name));
    let kept = left.extract_if(.., |name| wanted(name)).collect();
    store.delete(&left)?;
    match store.append(1, Bytes::from_static(REBUILT_RECORD)) {
        Err(tacit_store::Error::Exists(_)) if is_unfinished(store) => Ok(kept),
        appended => Ok(appended.map(|()| kept)?),
    }
}

/// Writes the manifest, which holds the writer's own summary.
pub fn write_manifest(
    store: &dyn Store,
    keys: Arc<Keys>,
    state: Vec<u8>,
    salt: Salt,
) -> Result<()> {
    let start = pin().record;
    let (name, object) = Manifest::seal(&Chain::new(keys, start, Vec::new()), start, state, salt);
    Ok(store.create_once(&name.name(), object)?)
}
