//! What a log record and a manifest hold for the driver.

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_log::{Manifest, Mark, Result, decode};
use tacit_oram::{Commit, EvictionNote, Head, Intent};

use crate::{Layout, PieceNote, Pieces};

/// A commit's room for changes to the index, for each access.
pub const ALLOWANCE: usize = 100;
/// Every record has this much room besides.
pub const SPARE_ALLOWANCE: usize = 9;

/// A record's room for changes, with the allowance of this many accesses.
pub fn changes_room(accesses: usize) -> usize {
    accesses * ALLOWANCE + SPARE_ALLOWANCE
}

/// Pads a record's changes with zeros. Where more than 8 bytes are free, the last 8 are the `time`.
pub fn pad(changes: &mut Vec<u8>, room: usize, time: u64) {
    let has_room = changes.len() + size_of::<u64>() < room;
    changes.resize(room, 0);
    if let Some(last) = changes.last_chunk_mut().filter(|_| has_room) {
        *last = time.to_le_bytes();
    }
}

/// The time in the padding of a record's changes, in Unix milliseconds, if it has one.
pub fn time_in(padding: &[u8]) -> Option<u64> {
    Some(u64::from_le_bytes(*padding.get(1..)?.last_chunk()?)).filter(|&time| time > 0)
}

/// The content of a log record. Its parts take effect in this order, so an eviction never takes
/// effect between an intent and its commit.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct LogRecord {
    /// The blocks of the intent in the record before, and the index's changes.
    pub commit: Commit,
    pub changes: Vec<u8>,
    pub evictions: Vec<EvictionNote>,
    pub piece: Option<PieceNote>,
    pub layout: Option<Layout>,
    pub intent: Intent,
}

/// What a manifest holds: the state that recovery starts from.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct Summary {
    /// The layout of its time.
    pub layout: Layout,
    /// The forest's counters and buckets.
    pub head: Head,
    /// The checkpoint.
    pub pieces: Pieces,
}

impl Summary {
    /// That of a manifest, in a store that began with this layout.
    pub fn of(manifest: &Manifest, layout: Layout) -> Result<Self> {
        if manifest.at != Mark::default() {
            return decode(&manifest.state, "the manifest");
        }
        Ok(Self { head: Head::default(), pieces: Pieces::new(&layout), layout })
    }
}
