//! Recognising a store that was copied between a folder and a bucket.
//!
//! A bucket has an object for each record, and a folder has segment files under the same names. So such
//! a copy has lost nothing, but its log cannot be read where it is.

use tacit_store::Store;

use crate::header::REBUILT_RECORD;
use crate::keys::MAGIC;
use crate::{Error, name_fields};

/// Where the first record starts in a segment file.
const IN_A_SEGMENT: usize = 16;

/// Gives the true cause, if such a copy is why a log seems damaged.
pub(crate) fn explain(error: Error, store: &dyn Store) -> Error {
    let is_copy = || {
        let names = store.list("log").ok()?;
        let is_own = |name: &&String| name.len() == "log/".len() + 16;
        let first = names.iter().filter(is_own).find(|name| name_fields::<1>(name).is_some())?;
        let object = store.get(first).ok()?;
        let rest = object.get(if store.has_object_per_record() { IN_A_SEGMENT } else { 0 }..)?;
        Some(rest.starts_with(&[&MAGIC[..], b"R"].concat()) || rest.starts_with(REBUILT_RECORD))
    };
    match error {
        Error::Damaged(_) if is_copy() == Some(true) => match store.has_object_per_record() {
            true => Error::Copied { from: "folder", to: "bucket" },
            false => Error::Copied { from: "bucket", to: "folder" },
        },
        error => error,
    }
}
