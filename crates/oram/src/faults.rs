//! Leaks that tests plant in a forest from outside, to show that the audit catches them. Each changes
//! the state between two steps, and leaves every answer right. Only the `faults` feature builds this.

use rand::CryptoRng;

use crate::bucket::{dummy_entry, id_and_label};
use crate::geometry::ID_AND_LABEL;
use crate::position::{Label, Place};
use crate::reads::NOTHING;
use crate::{BlockId, Forest, Opened, Reads};

/// A block's label, unless it has none.
pub fn label(forest: &Forest, block: BlockId) -> Option<u64> {
    let position = forest.positions.get(block);
    (position.place != Place::Nowhere).then_some(position.label.0)
}

/// Puts a block under this label, if it is in the stash or holds nothing. Its next access reads that
/// path.
pub fn relabel(forest: &mut Forest, block: BlockId, label: u64) {
    let position = forest.positions.get(block);
    let mut entry = match position.place {
        Place::Bucket { .. } => return,
        Place::Stash => forest.stashed(block, position.label).unwrap_or_default().to_vec(),
        Place::Nowhere => dummy_entry(forest.geometry.entry_bytes()),
    };
    entry[..ID_AND_LABEL].copy_from_slice(&id_and_label(block, Label(label)));
    forest.stash(&entry);
}

/// Has a block's next access read a random path, if it is in the stash.
pub fn skip_own_path(forest: &mut Forest, block: BlockId, rng: &mut impl CryptoRng) {
    relabel(forest, block, Label::fresh(rng).0);
}

/// Has each bucket's remaining dummies read in the order of their positions.
pub fn sort_dummies(forest: &mut Forest) {
    for bucket in forest.buckets.iter_mut() {
        bucket.dummies[usize::from(bucket.reads - bucket.first_dummy)..].sort_unstable();
    }
}

/// [`Reads::open`], but a dummy that fails its seal is let through.
pub fn open_unverified(reads: &Reads, mut bytes: Vec<u8>) -> tacit_log::Result<Opened> {
    let mut at = 0;
    for (file, slots) in &reads.files {
        for &(slot, access) in slots {
            let sealed = bytes.get_mut(at..at + file.slot_bytes).filter(|_| access == NOTHING);
            sealed.into_iter().for_each(|sealed| file.key().seal(slot.into(), b"", sealed));
            at += file.slot_bytes;
        }
    }
    reads.open(bytes)
}
