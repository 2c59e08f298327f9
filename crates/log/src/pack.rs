//! Packs: copies of runs of small records, so that recovery needs few requests.
//!
//! The records themselves stay until the manifest passes them, since a gap above the manifest would let
//! a slow writer put a fence there. The chain authenticates a pack's contents.

use bytes::Bytes;
use tacit_store::Store;

use crate::keys::generation_of;
use crate::{
    Error, Kind, PREFIX_BYTES, Result, Salt, SealedRecord, decode, encode, list_pairs, pair_name,
};

pub(crate) const FOLDER: &str = "pack";
/// A run ends at this many records or bytes.
const RUN_RECORDS: usize = 1024;
const RUN_BYTES: usize = 2 << 20;
/// A run with fewer records is of large ones, which are cheap to fetch as they are.
const WORTH_PACKING: usize = 32;

/// The first and last record in a pack.
#[derive(Clone, Copy)]
pub(crate) struct PackName {
    pub first: u64,
    pub last: u64,
}

impl PackName {
    pub fn name(self) -> String {
        pair_name(FOLDER, (self.first, self.last))
    }
}

/// The packs in a store, by first record.
pub(crate) fn list(store: &dyn Store) -> Result<Vec<PackName>> {
    list_pairs(store, FOLDER, |first, last| PackName { first, last })
}

/// Deletes every pack. The records that they copy must be sound.
pub fn delete_all(store: &dyn Store) -> Result<()> {
    Ok(store.delete(&list(store)?.into_iter().map(PackName::name).collect::<Vec<_>>())?)
}

fn prefix() -> [u8; PREFIX_BYTES] {
    Kind::Pack.prefix(0, Salt([0; 16]))
}

/// One object that holds these records.
pub fn join(records: &[Bytes]) -> Bytes {
    let records: Vec<&[u8]> = records.iter().map(AsRef::as_ref).collect();
    [&prefix()[..], &encode(&records)].concat().into()
}

/// The records in what [`join`] made.
pub fn split(name: &str, object: &[u8]) -> Result<Vec<Vec<u8>>> {
    decode(object.strip_prefix(&prefix()).ok_or_else(|| Error::malformed(name))?, name)
}

pub(crate) fn unpack(name: PackName, object: &[u8]) -> Result<Vec<Bytes>> {
    let records = split(&name.name(), object)?;
    if name.first.checked_add(records.len() as u64) != name.last.checked_add(1) {
        return Err(Error::malformed(&name.name()));
    }
    Ok(records.into_iter().map(Bytes::from).collect())
}

/// A run of durable records that is ready to be written as one object.
pub struct Pack {
    name: PackName,
    records: Vec<Bytes>,
}

impl Pack {
    pub(crate) fn write(&self, store: &dyn Store) -> Result<()> {
        Ok(store.create_once(&self.name.name(), join(&self.records))?)
    }
}

/// Cuts the log into runs, by the count and size of its records alone.
#[derive(Default)]
pub struct Packer {
    enabled: bool,
    run: Vec<Bytes>,
    bytes: usize,
    ready: Vec<Pack>,
}

impl Packer {
    pub(crate) fn new(store: &dyn Store) -> Self {
        Self { enabled: store.has_object_per_record(), ..Self::default() }
    }

    /// Adds the next record, once it is durable.
    pub fn push(&mut self, record: &SealedRecord) {
        self.add(record.mark().number, record.bytes.clone());
    }

    pub(crate) fn add(&mut self, number: u64, record: Bytes) {
        if !self.enabled {
            return;
        }
        self.bytes += record.len();
        self.run.push(record);
        if self.run.len() >= RUN_RECORDS || self.bytes >= RUN_BYTES {
            let records = self.restart();
            if records.len() >= WORTH_PACKING {
                let name = PackName { first: number + 1 - records.len() as u64, last: number };
                self.ready.push(Pack { name, records });
            }
        }
    }

    pub(crate) fn restart(&mut self) -> Vec<Bytes> {
        self.bytes = 0;
        std::mem::take(&mut self.run)
    }

    /// Keeps records of a retired key out of any pack that would outlive them.
    pub(crate) fn keep_to(&mut self, generation: u16) {
        if self.run.first().is_some_and(|first| generation_of(first) != Some(generation)) {
            self.restart();
        }
    }

    /// The sizes of the records that wait for a pack, unless the store needs none.
    pub fn waiting(&self) -> Option<Vec<u64>> {
        self.enabled.then(|| self.run.iter().map(|record| record.len() as u64).collect())
    }

    /// The name and the size of each pack that is ready.
    pub fn ready(&self) -> Vec<(String, u64)> {
        let size = |pack: &Pack| join(&pack.records).len() as u64;
        self.ready.iter().map(|pack| (pack.name.name(), size(pack))).collect()
    }

    /// Takes those packs.
    pub fn take(&mut self) -> Vec<Pack> {
        std::mem::take(&mut self.ready)
    }
}
