//! Keys, sealing, and the chained log that is the store's one source of truth.
//!
//! [`Keys`] and [`Chain`] do no I/O. [`Replay`] reads a log, [`Appender`] adds to it, and a
//! [`Collection`] deletes what the log has retired. [`take_over`] makes a new writer.

mod append;
mod chain;
mod collect;
mod copied;
mod error;
#[cfg(test)]
mod fuzz;
pub mod header;
mod keys;
mod lease;
pub mod liveness;
mod manifest;
mod object;
pub mod pack;
mod pin;
mod reconfig;
mod replay;
mod secret;
mod striping;
mod takeover;
mod vouch;

use tacit_store::Store;

pub use append::{Appender, Durable};
pub use chain::{Chain, Entry, Mark, SealedRecord};
pub use collect::{Collection, Garbage};
pub use error::{Error, Result};
pub use keys::{
    Generation, Keys, Kind, MasterKey, ObjectKey, PREFIX_BYTES, Salt, StoreId, TAG_BYTES,
    check_format, generation_of,
};
pub use lease::ReadLease;
pub use manifest::{MANIFESTS, Manifest};
pub use object::{BUCKETS, ObjectId, PIECES, SPREAD_SHIFT};
pub use pack::{Pack, Packer};
pub use pin::{Pin, Pinner};
pub use reconfig::ReconfigRequest;
pub use replay::Replay;
pub use striping::{Connect, Striped};
pub use takeover::{Recovery, Takeover, check_end, list_objects, reread, take_over};
pub use vouch::VouchRequest;

/// Encodes a value in the layout that `docs/reference/format.md` describes.
pub fn encode(value: &impl borsh::BorshSerialize) -> Vec<u8> {
    borsh::to_vec(value).expect("writing to memory cannot fail")
}

/// Decodes the whole of `bytes`, which `what` names in an error.
pub fn decode<T: borsh::BorshDeserialize>(bytes: &[u8], what: &str) -> Result<T> {
    borsh::from_slice(bytes).map_err(|_| Error::malformed(what))
}

/// The name of a manifest or a pack, which is two record numbers.
pub fn pair_name(folder: &str, (a, b): (u64, u64)) -> String {
    format!("{folder}/{a:016x}-{b:016x}")
}

/// The pairs that name a folder's objects, lowest first, each as `make` turns it.
pub fn list_pairs<T>(store: &dyn Store, folder: &str, make: fn(u64, u64) -> T) -> Result<Vec<T>> {
    let parse = |name: &String| {
        let [a, b] = name_fields(name)?;
        Some((a.try_into().ok()?, b.try_into().ok()?)).filter(|&it| pair_name(folder, it) == *name)
    };
    let mut pairs: Vec<(u64, u64)> = store.list(folder)?.iter().filter_map(parse).collect();
    pairs.sort_unstable();
    Ok(pairs.into_iter().map(|(a, b)| make(a, b)).collect())
}

/// Reads the hexadecimal fields of a name of the form `folder/a-b-c`. Any other file in a store's
/// folders, such as `.DS_Store`, is somebody else's.
pub fn name_fields<const N: usize>(name: &str) -> Option<[u128; N]> {
    let fields = name.split_once('/')?.1.split('-').map(|f| u128::from_str_radix(f, 16).ok());
    fields.collect::<Option<Vec<_>>>()?.try_into().ok()
}
