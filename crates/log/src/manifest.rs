//! Manifests: where recovery starts, and below which records may be collected.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
use tacit_store::Store;

use crate::{Chain, Error, Keys, Kind, Mark, Result, Salt, decode, encode, list_pairs, pair_name};

/// The stored format calls a manifest a floor, since the log is collected up to it.
pub const MANIFESTS: &str = "floor";

/// A summary of the log up to one durable record. The default stands for a new store.
#[derive(Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct Manifest {
    /// The record that the summary is true at.
    pub at: Mark,
    /// Recovery needs only the records after this one.
    pub start: Mark,
    pub(crate) fences: Vec<Mark>,
    /// The writer's own summary.
    pub state: Vec<u8>,
}

/// What a manifest's name says.
#[derive(Clone, Copy)]
pub struct ManifestName {
    pub at: u64,
    pub start: u64,
}

impl ManifestName {
    pub fn name(self) -> String {
        pair_name(MANIFESTS, (self.at, self.start))
    }
}

/// The manifests in a store, lowest first.
pub(crate) fn list(store: &dyn Store) -> Result<Vec<ManifestName>> {
    list_pairs(store, MANIFESTS, |at, start| ManifestName { at, start })
}

impl Manifest {
    /// The highest manifest of a store.
    pub fn highest(store: &dyn Store, keys: &Keys) -> Result<Self> {
        let Some(name) = list(store)?.pop().map(ManifestName::name) else {
            return Ok(Self::default());
        };
        decode(keys.open(Kind::Manifest, name.as_bytes(), &mut store.get(&name)?, &name)?, &name)
    }

    /// The log as far as its start.
    pub fn chain(&self, keys: Arc<Keys>) -> Chain {
        let fences = self.fences.iter().filter(|fence| fence.number <= self.start.number);
        Chain::new(keys, self.start, fences.copied().collect())
    }

    /// The fences before its start that the store no longer has as they were. Nothing needs them but
    /// a writer that has been replaced, and does not know it yet.
    pub fn lost_fences(&self, store: &dyn Store) -> Result<Vec<u64>> {
        let mut lost = Vec::new();
        for fence in self.fences.iter().filter(|fence| fence.number <= self.start.number) {
            let found = match store.records(fence.number, 1).map_err(Error::from) {
                Err(Error::Damaged(_)) => Vec::new(),
                found => found?,
            };
            if found.first().is_none_or(|record| fence.next(record).hash != fence.hash) {
                lost.push(fence.number);
            }
        }
        Ok(lost)
    }

    /// Seals a manifest at the tail of `chain`.
    pub fn seal(chain: &Chain, start: Mark, state: Vec<u8>, salt: Salt) -> (ManifestName, Bytes) {
        let manifest = Self { at: chain.tail(), start, fences: chain.fences().to_vec(), state };
        let name = ManifestName { at: manifest.at.number, start: start.number };
        let write = |out: &mut Vec<u8>| out.extend(encode(&manifest));
        (name, chain.keys().seal(Kind::Manifest, salt, name.name().as_bytes(), write).into())
    }
}
