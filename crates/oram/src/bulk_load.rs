//! Filling a new forest at once. Each block gets a fresh label, and goes to its leaf.
//!
//! A leaf's bound allows for all the blocks whose labels it has, so no other level is needed yet.

use std::sync::Arc;

use rand::CryptoRng;
use tacit_log::{Mark, ObjectId, Salt};

use crate::bucket::{Bucket, BucketFile, Version, id_and_label, permutation};
use crate::geometry::{ENTRY_HEADER, ID_AND_LABEL};
use crate::position::{Label, Place, Position};
use crate::{BlockId, Error, Forest, NewBucket, Result};

/// A leaf that is yet to be written.
pub struct Leaf {
    pub(crate) file: Arc<BucketFile>,
    pub(crate) blocks: Vec<(BlockId, Label)>,
}

impl Leaf {
    /// Its object's name, which holds its salt.
    pub fn name(&self) -> &str {
        &self.file.name
    }

    /// Seals it. `fill` gives a block's contents. Never write two results under the one name.
    pub fn seal<E>(
        &self,
        mut fill: impl FnMut(BlockId, &mut [u8]) -> std::result::Result<(), E>,
    ) -> std::result::Result<NewBucket, E> {
        let (file, key) = (&self.file, self.file.key());
        let mut object = vec![0; file.bytes];
        object[..file.offset(0)].copy_from_slice(key.prefix());
        let mut blocks = self.blocks.iter();
        for (turn, slot) in permutation(file).into_iter().enumerate() {
            let bytes = &mut object[file.range(slot)];
            let real = (turn >= file.level.dummy.into()).then(|| blocks.next()).flatten();
            let (block, label) = real.copied().unwrap_or((BlockId::NONE, Label(0)));
            bytes[..ID_AND_LABEL].copy_from_slice(&id_and_label(block, label));
            if real.is_some() {
                fill(block, &mut bytes[ENTRY_HEADER..file.slot_bytes - tacit_log::TAG_BYTES])?;
            }
            key.seal(slot.into(), b"", bytes);
        }
        Ok((Arc::clone(&file.name), object.into()))
    }
}

impl Forest {
    /// Puts these blocks in an empty forest, as of record `snapshot`. Returns every leaf, in order.
    pub fn bulk_load(
        &mut self,
        blocks: impl Iterator<Item = BlockId>,
        snapshot: Mark,
        rng: &mut impl CryptoRng,
    ) -> Result<Vec<Leaf>> {
        let geometry = Arc::clone(&self.geometry);
        let mut shares = vec![Vec::new(); geometry.width(geometry.levels[0]) as usize];
        for (block, label) in blocks.map(|block| (block, Label::fresh(rng))) {
            shares[geometry.leaf(label) as usize].push((block, label));
        }
        let mut leaves = Vec::new();
        for (leaf, blocks) in (0..).zip(shares) {
            let id = ObjectId { fence: 0, snapshot: snapshot.number, salt: Salt::fresh(rng) };
            let (node, key) = (geometry.node(0, leaf), self.keys.current().number());
            let file = BucketFile::new(
                &geometry,
                &self.keys,
                Version { spread: geometry.spread, node, id, key },
            )?;
            if blocks.len() > file.level.real.into() {
                return Err(Error::BoundHit("a bucket ran out of real slots"));
            }
            for (&(block, label), &slot) in
                blocks.iter().zip(&permutation(&file)[file.level.dummy.into()..])
            {
                self.positions
                    .set(block, Position { label, place: Place::Bucket { height: 0, slot } });
            }
            self.positions.table.tidy();
            self.buckets.put(&geometry, Bucket::new(Arc::clone(&file), snapshot, 0));
            leaves.push(Leaf { file, blocks });
        }
        Ok(leaves)
    }
}
