//! An eviction's work on bytes. The new buckets are made in the buffers of the old ones, which halves
//! its memory, and each slot is sealed while it is still in the processor's cache.

use std::sync::Arc;

use tacit_log::{PREFIX_BYTES, TAG_BYTES};

use crate::bucket::{dummy_entry, entry_header};
use crate::position::Label;
use crate::{BucketFile, Evicted, Eviction, NewBucket, Result};

/// The bytes of slots that are copied before any is sealed, so that their waits for memory overlap.
const RUN_BYTES: usize = 8 << 10;

/// Where a slot's new entry comes from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// A slot, counted through all the buffers.
    Slot(u32),
    Stash(u32),
    Dummy,
}

impl Eviction {
    /// Turns the old buckets into the new ones, with each block as deep as it can go.
    pub fn run(&self, mut buffers: Vec<Vec<u8>>) -> Result<(Evicted, Vec<NewBucket>)> {
        assert_eq!(buffers.len(), self.sources.len(), "an eviction needs all its buckets");
        let mut found = Vec::new();
        for (buffer, ((file, live), object)) in self.sources.iter().zip(&mut buffers).enumerate() {
            let slots = file.open(object)?.enumerate().filter(|&(slot, _)| live.contains(slot));
            found.extend(slots.map(|(slot, entry)| (entry_header(entry), buffer, slot)));
        }
        let homes = self.find_homes(&mut buffers);
        let bytes = self.geometry.slot_bytes();
        let (mut slots, mut starts) = (Vec::new(), Vec::new());
        for buffer in &mut buffers {
            starts.push(slots.len());
            slots.extend(buffer[PREFIX_BYTES..].chunks_exact_mut(bytes));
        }

        let mut arrivals = vec![Vec::new(); self.targets.len()];
        let slot = |buffer: usize, slot: usize| Origin::Slot((starts[buffer] + slot) as u32);
        let found = found.into_iter().map(|(id, buffer, at)| (id, slot(buffer, at)));
        let stashed =
            self.stash.iter().map(|entry| entry_header(entry)).zip((0..).map(Origin::Stash));
        for arrival @ ((_, label), _) in found.chain(stashed) {
            arrivals[self.lowest_target(label)?].push(arrival);
        }
        let (mut written, mut origins) = (Vec::new(), vec![None; slots.len()]);
        for ((file, arrivals), &home) in self.targets.iter().zip(&arrivals).zip(&homes) {
            let bucket = self.lay_out(file, arrivals.iter().map(|&(id, _)| id))?;
            let origins = &mut origins[starts[home]..][..file.level.slots()];
            origins.fill(Some(Origin::Dummy));
            for (&(_, origin), &(.., slot)) in arrivals.iter().zip(&bucket.blocks) {
                origins[usize::from(slot)] = Some(origin);
            }
            written.push(bucket);
        }

        let (dummy, mut aside) = (dummy_entry(bytes), vec![0; bytes]);
        let (spare, keys) = (slots.len(), Vec::from_iter(self.targets.iter().map(|it| it.key())));
        slots.push(&mut aside);
        for run in in_order(origins).chunks(RUN_BYTES.div_ceil(bytes)) {
            for &(to, origin) in run {
                let into = std::mem::take(&mut slots[to]);
                let entry = ..bytes - TAG_BYTES;
                into[entry].copy_from_slice(match origin {
                    Origin::Slot(from) => &slots[from as usize][entry],
                    Origin::Stash(number) => &self.stash[number as usize],
                    Origin::Dummy => &dummy[entry],
                });
                slots[to] = into;
            }
            for &(to, _) in run.iter().filter(|&&(to, _)| to != spare) {
                let firsts = keys.iter().zip(&homes).map(|(key, &home)| (key, starts[home]));
                let owner =
                    firsts.filter(|&(_, first)| first <= to).max_by_key(|&(_, first)| first);
                let (key, first) = owner.expect("only the slots of new buckets are written");
                key.seal((to - first) as u32, b"", slots[to]);
            }
        }

        let objects = self.targets.iter().zip(homes).map(|(file, home)| {
            let mut object = std::mem::take(&mut buffers[home]);
            object.truncate(file.bytes);
            object[..PREFIX_BYTES].copy_from_slice(file.key().prefix());
            (Arc::clone(&file.name), object.into())
        });
        Ok((self.done(written), objects.collect()))
    }

    /// Gives each new bucket a buffer that is long enough: the old one's of its height, or one more.
    fn find_homes(&self, buffers: &mut Vec<Vec<u8>>) -> Vec<usize> {
        let height = |file: &BucketFile| Some(file.version.node.height);
        let mut vacant: Vec<_> = self.sources.iter().map(|(file, _)| height(file)).collect();
        let home = |file: &Arc<BucketFile>| {
            let old = vacant.iter().position(|&old| old == height(file));
            let home = old.inspect(|&old| vacant[old] = None).unwrap_or(buffers.len());
            buffers.resize(buffers.len().max(home + 1), Vec::new());
            let buffer = &mut buffers[home];
            buffer.reserve_exact(file.bytes.saturating_sub(buffer.len()));
            buffer.resize(file.bytes.max(buffer.len()), 0);
            home
        };
        self.targets.iter().map(home).collect()
    }

    fn lowest_target(&self, label: Label) -> Result<usize> {
        let leaf = self.geometry.leaf(label);
        let mut nodes = self.targets.iter().map(|file| file.version.node);
        let lowest = nodes.position(|node| self.geometry.node(node.height, leaf) == node);
        Ok(lowest.ok_or_else(|| tacit_log::Error::malformed("a block's label"))?)
    }
}

/// Orders the moves so that no slot is written before its old entry has left. One more slot, after
/// the last, is spare.
fn in_order(mut origins: Vec<Option<Origin>>) -> Vec<(usize, Origin)> {
    let (spare, mut is_wanted) = (origins.len(), vec![false; origins.len()]);
    for origin in &origins {
        if let &Some(Origin::Slot(from)) = origin {
            is_wanted[from as usize] = true;
        }
    }
    // Moves form chains, which start at a slot that nobody wants. What is left then is rings.
    let (rings, chains): (Vec<_>, Vec<_>) = (0..spare).partition(|&slot| is_wanted[slot]);
    let mut moves = Vec::with_capacity(spare);
    for start in chains.into_iter().chain(rings) {
        let (mut to, first) = (start, Origin::Slot(start as u32));
        if is_wanted[start] && origins[start].is_some() {
            moves.push((spare, first));
        }
        while let Some(origin) = origins[to].take() {
            moves.push((to, if origin == first { Origin::Slot(spare as u32) } else { origin }));
            let Origin::Slot(from) = origin else { break };
            to = from as usize;
        }
    }
    moves
}

#[cfg(test)]
mod tests {
    use super::Origin::{Dummy, Slot, Stash};
    use super::*;

    #[test]
    fn every_entry_arrives_through_chains_and_rings() {
        // A slot that keeps its entry, a ring of three, a chain, and one that no new bucket has.
        let origins = [Slot(0), Slot(2), Slot(3), Slot(1), Slot(7), Slot(4), Stash(9)];
        let mut slots: Vec<_> = (0..8).map(Slot).chain([Dummy]).collect();
        for (to, origin) in in_order(origins.map(Some).into_iter().chain([None]).collect()) {
            slots[to] = if let Slot(from) = origin { slots[from as usize] } else { origin };
        }
        assert!(slots[..7] == origins && slots[7] == Slot(7));
    }
}
