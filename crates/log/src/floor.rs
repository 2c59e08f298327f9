//! Floors: where recovery starts, and below which records may be collected.

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
use tacit_store::Store;

use crate::{Chain, Keys, Kind, Mark, Result, Salt, decode, encode, list_pairs, pair_name};

pub(crate) const FOLDER: &str = "floor";

/// A summary of the log up to one durable record. The default stands for a new store.
#[derive(Default, BorshSerialize, BorshDeserialize)]
pub struct Floor {
    /// The record that the summary is true at.
    pub at: Mark,
    /// Recovery needs only the records after this one.
    pub start: Mark,
    pub(crate) fences: Vec<Mark>,
    /// The writer's own summary.
    pub state: Vec<u8>,
}

/// What a floor's name says.
#[derive(Clone, Copy)]
pub(crate) struct FloorName {
    pub at: u64,
    pub start: u64,
}

impl FloorName {
    pub fn name(self) -> String {
        pair_name(FOLDER, (self.at, self.start))
    }
}

/// The floors in a store, lowest first.
pub(crate) fn list(store: &dyn Store) -> Result<Vec<FloorName>> {
    Ok(list_pairs(store, FOLDER)?.into_iter().map(|(at, start)| FloorName { at, start }).collect())
}

impl Floor {
    pub(crate) fn read(store: &dyn Store, keys: &Keys, name: FloorName) -> Result<Self> {
        let name = name.name();
        decode(keys.open(Kind::Floor, name.as_bytes(), &mut store.get(&name)?, &name)?, &name)
    }

    /// Seals a floor at the tail of `chain`.
    pub(crate) fn seal(
        chain: &Chain,
        start: Mark,
        state: Vec<u8>,
        salt: Salt,
    ) -> (FloorName, Bytes) {
        let floor = Self { at: chain.tail(), start, fences: chain.fences().to_vec(), state };
        let name = FloorName { at: floor.at.number, start: start.number };
        let write = |out: &mut Vec<u8>| out.extend(encode(&floor));
        (name, chain.keys().seal(Kind::Floor, salt, name.name().as_bytes(), write).into())
    }
}
