//! Bringing a group in with one of its members, and moving it into one block.

use itertools::Itertools;
use tacit_epoch::{ALLOWANCE, Cost};
use tacit_kv::records::{Key, PUT_OVERHEAD, Records, Space, WorkingSet};
use tacit_oram::BlockId;

use super::Prefetcher;
use super::groups::Members;
use crate::Set;
use crate::executor::{Plan, Share};

/// One group's part of an epoch.
pub struct Fetch {
    members: Members,
    /// Those that transactions read.
    asked_for: Vec<Key>,
    share: Share,
    target: Option<Target>,
}

/// Where a group's members are to move.
#[derive(Clone, Copy)]
enum Target {
    Block(BlockId),
    /// Into any empty block, which is written blind.
    Empty,
}

impl Target {
    /// Best is one of their `own` blocks, which is fetched anyway. If none has room for them all and
    /// the store has no other, the one that gathers the most will do. They leave holes for the next.
    fn choose<'a>(
        members: &Members,
        own: impl Iterator<Item = &'a BlockId>,
        space: &Space,
    ) -> Option<Self> {
        let (bytes, all) = (members.packed_bytes(space)?, members.0.len());
        let most = members.0.iter().map(|(_, extent)| members.count_in(extent.block)).max()?;
        let gathered = |block| members.count_in(block) + members.movers(block, space).count();
        let own = own.map(|&block| (gathered(block), block)).max_by_key(|(count, _)| *count);
        match own {
            _ if most == all => None,
            Some((count, block)) if count == all => Some(Self::Block(block)),
            _ => (space.best_fit(bytes).filter(|&block| gathered(block) == all).map(Self::Block))
                .or_else(|| Plan::can_write_blind(space).then_some(Self::Empty))
                .or(own.filter(|(count, _)| *count > most).map(|(_, block)| Self::Block(block))),
        }
    }
}

impl Prefetcher {
    /// Adds to a plan the groups of the records that it fetches, as far as its budget allows.
    pub fn plan(&mut self, plan: &mut Plan, records: &mut Records, is_time_up: &dyn Fn() -> bool) {
        self.throttle.count_saved(plan.saved);
        self.throttle.count_epoch(plan.spent);
        if self.throttle.is_paused() {
            return;
        }
        let mut targets = Set::default();
        for (key, is_named) in std::mem::take(&mut plan.missed) {
            let first = self.groups.find(&key).map(|(first, _)| first);
            if let Some(fetch) = first.and_then(|first| self.fetches.get_mut(first)) {
                fetch.asked_for.push(key);
            } else if let Some(members) = self.group_of(&key, records) {
                if is_time_up() {
                    break;
                }
                let first = members.0[0].0.clone();
                let mut fetch =
                    Fetch { members, asked_for: vec![key], share: Share::default(), target: None };
                // A range names all that it wants, so it brings in more only to move it.
                if self.plan_move(&mut fetch, plan, &mut records.space, &mut targets).is_none()
                    && is_named
                {
                    self.plan_reads(&mut fetch, plan, &records.space);
                }
                self.fetches.entry(first).or_insert(fetch);
            }
        }
    }

    /// Plans to read the members that are missing, from the one that was asked for on.
    fn plan_reads(&mut self, fetch: &mut Fetch, plan: &mut Plan, space: &Space) {
        let members = &fetch.members.0;
        let (before, rest) =
            members.split_at(members.partition_point(|m| m.0 < fetch.asked_for[0]));
        for &(_, extent) in rest.iter().chain(before.iter().rev()) {
            if space.cache.get(extent).is_some() {
                continue;
            }
            let blocks: Vec<_> = space.blocks(extent).filter(|&block| !plan.has(block)).collect();
            let (accesses, reads, slots) = (blocks.len(), blocks.len(), blocks.len());
            if !(Cost { accesses, reads, slots }).fits(plan.left()) {
                return;
            }
            if !self.throttle.spend(reads) {
                // Or a group that has used up the budget would never come to break.
                if let Some((_, group)) = self.groups.find(&fetch.asked_for[0]) {
                    group.count_prefetch();
                }
                return;
            }
            blocks.into_iter().for_each(|block| plan.access(&mut fetch.share, Some(block)));
        }
    }

    /// Plans to read a group and to move it, if it is scattered and the budget allows all that.
    fn plan_move(
        &mut self,
        fetch: &mut Fetch,
        plan: &mut Plan,
        space: &mut Space,
        targets: &mut Set<BlockId>,
    ) -> Option<()> {
        let members = &fetch.members;
        let uncached = members.0.iter().filter(|(_, extent)| space.cache.get(*extent).is_none());
        let blocks: Vec<_> = uncached.flat_map(|(_, at)| space.blocks(*at)).unique().collect();
        let mut reads: Vec<_> = blocks.iter().copied().filter(|&block| !plan.has(block)).collect();
        let paid = plan.cover(blocks.len() - reads.len());

        let target =
            Target::choose(members, blocks.iter().filter(|it| !targets.contains(it)), space)?;
        let movers: Vec<&Key> = match target {
            Target::Empty => members.0.iter().map(|(key, _)| key).collect(),
            Target::Block(block) => {
                reads.extend((!plan.has(block) && !blocks.contains(&block)).then_some(block));
                members.movers(block, space).collect()
            }
        };
        // Each access pays for some changes to the directory, and a read has no other use for that.
        let changes: usize = movers.iter().map(|key| key.len() + PUT_OVERHEAD).sum();
        let unpaid = changes.div_ceil(ALLOWANCE).saturating_sub(paid);
        let blind = usize::from(matches!(target, Target::Empty));
        let slots = reads.len() + blind;
        let cost = Cost { accesses: slots.max(unpaid), reads: reads.len(), slots };
        if !cost.fits(plan.left()) || !self.throttle.spend(plan.weight(cost)) {
            return None;
        }
        reads.into_iter().for_each(|block| plan.access(&mut fetch.share, Some(block)));
        plan.pad(&mut fetch.share, cost.accesses);
        (plan.blind, fetch.target) = (plan.blind + blind, Some(target));
        if let Target::Block(block) = target {
            space.reserve(block);
            targets.insert(block);
        }
        Some(())
    }

    /// Moves and caches the planned groups, once the epoch's transactions have run.
    pub fn execute(&mut self, records: &mut Records, working_set: &mut WorkingSet) {
        for Fetch { members, asked_for, share, target } in
            std::mem::take(&mut self.fetches).into_values()
        {
            working_set.credit(share.accesses, share.spare);
            let target = target.and_then(|target| match target {
                Target::Block(block) => Some(block),
                Target::Empty if !Plan::can_write_blind(&records.space) => None,
                Target::Empty => working_set.empty_block(&records.space).ok(),
            });
            for (key, _) in &members.0 {
                let place = |records: &Records| Some(records.directory.get(key)?.extent);
                let Some(old) = place(records).filter(|old| old.len > 0) else { continue };
                let is_new = records.space.cache.get(old).is_none();
                let Some(value) = records.read(old, &working_set.blocks) else { continue };
                let has_moved = target.is_some_and(|target| {
                    target != old.block && records.relocate(key, target, working_set)
                });
                self.throttle.stats.moves += u64::from(has_moved);
                let is_prefetched = is_new && !asked_for.contains(key);
                if is_prefetched && let Some((_, group)) = self.groups.find(key) {
                    group.count_prefetch();
                    self.throttle.stats.prefetched += 1;
                }
                if is_new || has_moved {
                    let extent = if has_moved { place(records).unwrap_or(old) } else { old };
                    records.space.cache.insert(extent, value, is_prefetched);
                }
            }
        }
        records.space.cache.trim(self.cache_bytes);
    }
}
