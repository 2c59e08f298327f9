//! The public times that are allowed for work whose real length depends on secrets. A request that
//! follows such work waits until its time is over.
//!
//! All are in microseconds, and have room to spare on a server processor with AES instructions.

use tacit_oram::Forest;

use crate::Layout;

/// For working out which slots a batch reads.
pub fn reads(accesses: usize) -> u64 {
    40 + accesses as u64 / 2
}

/// For taking an eviction's part of the stash.
pub fn eviction_snapshot(layout: &Layout) -> u64 {
    u64::from(layout.geometry.period) / 4
}

/// For turning a path's old buckets into new ones.
pub fn rewrite(layout: &Layout) -> u64 {
    layout.geometry.path_slots() * (400 + layout.geometry.slot_bytes() as u64) / 1000
}

/// For noting where an eviction has put its blocks.
pub fn install(layout: &Layout) -> u64 {
    layout.geometry.path_slots() / 16
}

/// For copying a piece's positions.
pub fn piece_snapshot(layout: &Layout) -> u64 {
    u64::from(layout.geometry.blocks) / u64::from(layout.pieces) * Forest::POSITION_BYTES as u64
        / 1000
}

/// For bringing the keys of a full piece up to date, and sealing it.
pub fn piece(layout: &Layout) -> u64 {
    layout.piece_room * u64::from(layout.pieces + 1).min(8) / 1000 + piece_snapshot(layout)
}
