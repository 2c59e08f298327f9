//! Emptying sparse blocks into the holes of fuller ones, for a long value that needs whole blocks.

use tacit_kv::records::{Effects, Key, Records, Shape, WorkingSet, Write, key_cost};
use tacit_oram::BlockId;

use super::plan::{Plan, Share};
use crate::Set;

/// Records to move, and the blocks that this frees.
pub struct Compaction {
    sources: Vec<BlockId>,
    /// The keys in them, block by block, last first.
    keys: Vec<Key>,
    /// This epoch's moves.
    planned: Vec<(Key, BlockId)>,
}

impl Compaction {
    /// The moves that would make room for a write set's long values, if there are such.
    pub fn for_writes(effects: &Effects, records: &Records) -> Option<Self> {
        let space = &records.space;
        let chained = |len: usize| space.shape(len).chained();
        let needed = effects.writes().map(|(.., write)| match write {
            Write::Value { value, .. } => chained(value.len()),
            _ => 0,
        });
        let lacking = needed.sum::<usize>().saturating_sub(space.empty_blocks() as usize);
        let replaced = effects.writes().filter_map(|(_, touch, _)| touch.old);
        let freed: usize = replaced.map(|old| chained(old.extent.len as usize)).sum();
        let sources = space.sparsest(lacking);
        if sources.is_empty() || sources.len() + freed < lacking {
            return None;
        }
        let chosen: Set<BlockId> = sources.iter().copied().collect();
        let residents = records.directory.iter().filter(|(_, entry)| {
            matches!(space.shape_of(entry.extent), Shape::Shared(_))
                && chosen.contains(&entry.extent.block)
        });
        let mut keys: Vec<_> = residents.map(|(key, entry)| (entry.extent.block, key)).collect();
        keys.sort_unstable();
        let keys = keys.into_iter().map(|(_, key)| key).collect();
        Some(Self { sources, keys, planned: Vec::new() })
    }

    pub fn has_moves(&self) -> bool {
        !self.keys.is_empty()
    }

    /// Plans moves until `share` has `quota` accesses.
    pub fn plan(
        &mut self,
        plan: &mut Plan,
        share: &mut Share,
        records: &mut Records,
        quota: usize,
    ) {
        if !self.has_moves() {
            return;
        }
        let space = &mut records.space;
        self.sources.iter().for_each(|&block| space.reserve(block));
        while let Some(key) = self.keys.pop() {
            let extent = records.directory.get(&key).map(|entry| entry.extent);
            let Some((extent, Shape::Shared(bytes))) = extent.map(|at| (at, space.shape_of(at)))
            else {
                continue;
            };
            let end = share.accesses + key_cost(&key).max(2);
            let fits = end <= quota && plan.left().reads >= 2;
            match space.best_fit(bytes).filter(|_| fits) {
                Some(target) => {
                    space.reserve(target);
                    plan.access(share, Some(extent.block));
                    plan.access(share, Some(target));
                    plan.pad(share, end);
                    self.planned.push((key, target));
                }
                // No hole in the store takes this record, so it stays.
                None if self.planned.is_empty() && fits => {}
                None => return self.keys.push(key),
            }
        }
    }

    pub fn execute(&mut self, records: &mut Records, working_set: &mut WorkingSet) {
        for (key, target) in self.planned.drain(..) {
            records.relocate(&key, target, working_set);
        }
    }
}
