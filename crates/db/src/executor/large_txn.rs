//! A transaction that outlives an epoch.
//!
//! At first it takes no locks. Its reads go to the change tracker, where later writers keep them
//! current, and its writes go to a stage. Then its code runs again in one epoch, against the current
//! state, and that run is the one that commits. Only the writes that differ from the stage cost more.

use std::collections::VecDeque;
use std::sync::Arc;

use tacit_epoch::Cost;
use tacit_kv::records::{
    Effects, Extent, Key, Put, Records, Shape, Space, Stage, VersionRef, WorkingSet, Write,
    WriteError, key_cost,
};
use tacit_oram::BlockId;

use super::compaction::Compaction;
use super::cost::Paid;
use super::plan::{Need, Plan, Share};
use super::priority::Priority;
use crate::Error;

/// How often a transaction may compact the store before it counts as full.
const MAX_COMPACTIONS: u32 = 4;
/// How often it may have to start again before its client is told.
const MAX_RESTARTS: u32 = 32;

/// A value on its way into the change tracker.
struct Fetch {
    key: Key,
    version: VersionRef,
    /// The version and place of the value so far, and the next block of it.
    progress: Option<(u64, Extent, BlockId)>,
    value: Vec<u8>,
    /// The blocks that this epoch fetches.
    planned: Vec<BlockId>,
}

/// One put's part of an epoch.
struct Step {
    blocks: usize,
    hint: Option<BlockId>,
    finishes: bool,
}

#[derive(Default)]
pub struct LargeTxn {
    /// The time of its first run, which later runs keep, so that they write the same expiries.
    pub now: u64,
    /// Its runs that fetched no new value.
    pub restarts: u32,
    pub paid: Paid,
    /// The places that it has had in padded batches, since it last ran whole.
    pub places: usize,
    pub stage: Option<Stage>,
    /// The ids of its new collections, which later runs keep, so that they write the same keys.
    pub collection_ids: Vec<u64>,
    pub priority: Option<Arc<Priority>>,
    versions: Vec<VersionRef>,
    fetches: VecDeque<Fetch>,
    puts: VecDeque<Put>,
    compaction: Option<Compaction>,
    compactions: u32,
    /// The accesses that it must still make, whether it needs them or not.
    owed: usize,
    /// What this epoch does: for the first few fetches, and for the first few puts.
    fetching: usize,
    steps: Vec<Step>,
}

impl LargeTxn {
    pub fn new(now: u64) -> Self {
        Self { now, ..Self::default() }
    }

    /// Whether there is work to do before the code runs again.
    pub fn is_busy(&self) -> bool {
        self.owed > 0
            || !self.fetches.is_empty()
            || !self.puts.is_empty()
            || self.compaction.as_ref().is_some_and(Compaction::has_moves)
    }

    /// Whether all its writes are in its stage.
    pub fn is_staged(&self) -> bool {
        self.stage.is_some()
            && self.paid == Paid::Everything
            && !self.is_busy()
            && !self.is_compacting()
    }

    /// Whether its next part may have to fetch blocks.
    pub fn may_read(&self) -> bool {
        !self.fetches.is_empty() || self.is_compacting()
    }

    /// Whether its last run only started a compaction, so that its writes are not queued yet.
    pub fn is_compacting(&self) -> bool {
        self.compaction.is_some()
    }

    /// Fails once it has had to start again too often.
    pub fn check_restarts(&self) -> crate::Result<()> {
        let cause = "other writers kept changing what the transaction read";
        if self.restarts > MAX_RESTARTS { Err(Error::Unavailable(cause.into())) } else { Ok(()) }
    }

    /// Keeps the values that a run read, and counts the run as a restart if none is new.
    pub fn keep_values(&mut self, effects: &Effects, records: &mut Records) {
        self.collection_ids.extend(effects.created.iter().skip(self.collection_ids.len()));
        let mut versions = Vec::new();
        for (key, touch) in effects.touches.iter().filter(|(_, touch)| touch.read) {
            let version = records.tracker.values.hold(key);
            if touch.value.is_some() {
                version.lock().value.clone_from(&touch.value);
            }
            versions.push(version);
        }
        self.restarts += u32::from(versions.len() <= self.versions.len());
        self.versions = versions;
    }

    /// Starts to make room for the long values of a run that found none. Returns whether it can.
    pub fn compact(&mut self, effects: &Effects, records: &Records) -> bool {
        self.compactions += 1;
        let worthwhile =
            (self.compactions <= MAX_COMPACTIONS).then(|| Compaction::for_writes(effects, records));
        self.compaction = worthwhile.flatten();
        self.compaction.as_ref().is_some_and(Compaction::has_moves)
    }

    /// Queues the work of a dry run that is too large for one epoch.
    ///
    /// One that asks for any value has a round of reads, and then every one has a round of writes.
    /// Each round pays for every key, so the accesses are the same whatever was found.
    pub fn enqueue(
        &mut self,
        effects: &Effects,
        cost: usize,
        records: &mut Records,
    ) -> Result<(), WriteError> {
        self.keep_values(effects, records);
        (self.owed, self.compaction) = (cost, None);
        let reading = effects.stalled || effects.reads && self.paid == Paid::Nothing;
        let mut chained = 0;
        for (key, touch) in &effects.touches {
            let need = Need::of(key, touch, self.stage.as_ref(), &records.space);
            if need.read.is_some() {
                let (key, version) = (key.clone(), records.tracker.values.hold(key));
                let (value, planned) = (Vec::new(), Vec::new());
                self.fetches.push_back(Fetch { key, version, progress: None, value, planned });
            }
            if reading {
                // What it writes may change once it has its values, so a long value waits.
                self.owed -= need.write.map_or(0, |shape| shape.cost() - 1);
            } else if need.write.is_some() || touch.named && self.paid != Paid::Everything {
                chained += need.write.map_or(0, Shape::chained) as u64;
                let write = need.write.and(touch.write.clone());
                self.puts.push_back(Put { key: key.clone(), write, chain: Vec::new() });
            }
        }
        self.paid =
            if reading && self.paid != Paid::Everything { Paid::Reads } else { Paid::Everything };
        if records.can_grow() || chained <= records.space.empty_blocks() {
            return Ok(());
        }
        (self.owed, self.puts) = Default::default();
        if self.compact(effects, records) { Ok(()) } else { Err(WriteError::Full) }
    }

    /// Plans up to `quota` accesses, which must be enough for the longest key.
    pub fn plan(&mut self, plan: &mut Plan, records: &mut Records, quota: usize) -> Share {
        let (mut share, before) = (Share::default(), plan.places());
        self.owed = plan.cover(self.owed);
        self.plan_fetches(plan, &mut share, records, quota.min(plan.left().reads));
        self.compaction.iter_mut().for_each(|it| it.plan(plan, &mut share, records, quota));
        self.plan_puts(plan, &mut share, &mut records.space, quota);
        plan.pad(&mut share, quota.min(self.owed).max(1));
        self.owed = self.owed.saturating_sub(share.accesses);
        self.places += plan.places() - before;
        share
    }

    fn plan_fetches(
        &mut self,
        plan: &mut Plan,
        share: &mut Share,
        records: &Records,
        quota: usize,
    ) {
        self.fetching = 0;
        for fetch in &mut self.fetches {
            if share.accesses == quota {
                break;
            }
            self.fetching += 1;
            let version = fetch.version.lock();
            if fetch.progress.is_none_or(|(number, ..)| number != version.number)
                || version.value.is_some()
            {
                let stored = records.directory.get(&fetch.key).filter(|_| version.value.is_none());
                fetch.progress =
                    stored.map(|entry| (version.number, entry.extent, entry.extent.block));
                fetch.value.clear();
            }
            let Some((_, extent, next)) = &mut fetch.progress else { continue };
            let space = &records.space;
            let left = space.shape_of(*extent).blocks() - fetch.value.len() / space.block_size();
            for _ in 0..left.min(quota - share.accesses) {
                plan.access(share, Some(*next));
                fetch.planned.push(*next);
                *next = space.next(*next);
            }
        }
    }

    fn plan_puts(&mut self, plan: &mut Plan, share: &mut Share, space: &mut Space, quota: usize) {
        self.steps.clear();
        for put in &self.puts {
            let shape = match &put.write {
                Some(Write::Value { value, .. }) => space.shape(value.len()),
                _ => Shape::Empty,
            };
            let left = shape.chained() - put.chain.len();
            // A chain's last block pays toward its key, as in a transaction that runs whole.
            let cost = left.max(1) + key_cost(&put.key) - 1;
            let (start, unspent) = (share.accesses, quota - share.accesses);
            let Cost { reads, slots, .. } = plan.left();
            let is_small = matches!(shape, Shape::Shared(_));
            let finishes = cost <= unspent
                && left + usize::from(is_small) <= slots
                && (!is_small || reads > 0 || Plan::can_write_blind(space));
            let mut step = Step { blocks: left, hint: None, finishes };
            if !finishes {
                step.blocks = unspent.min(slots).min(left.saturating_sub(1));
            } else if let Shape::Shared(bytes) = shape {
                plan.place(share, space, bytes, None);
                step.hint = share.hints.pop().flatten();
            }
            plan.blind += step.blocks;
            plan.pad(share, start + if finishes { cost } else { step.blocks });
            self.steps.push(step);
            if !finishes {
                break;
            }
        }
    }

    /// Takes what the epoch fetched. This must come before any transaction changes a block.
    pub fn take_fetched(&mut self, records: &Records, working_set: &WorkingSet) {
        for _ in 0..std::mem::take(&mut self.fetching) {
            let Some(mut fetch) = self.fetches.pop_front() else { return };
            let Some((_, extent, _)) = fetch.progress else { continue };
            for block in fetch.planned.drain(..) {
                let bytes =
                    working_set.blocks.get(block).expect("a planned block is in the working set");
                records.append_value(extent, bytes, &mut fetch.value);
            }
            if fetch.value.len() == extent.len as usize {
                fetch.version.lock().value = Some(fetch.value.into());
            } else {
                self.fetches.push_front(fetch);
            }
        }
    }

    /// Stages what was planned for this epoch.
    pub fn stage(
        &mut self,
        records: &mut Records,
        working_set: &mut WorkingSet,
    ) -> Result<(), WriteError> {
        self.compaction.iter_mut().for_each(|it| it.execute(records, working_set));
        let Some(stage) = &mut self.stage else { return Ok(()) };
        for step in self.steps.drain(..) {
            let Some(put) = self.puts.front_mut() else { break };
            records.stage_blocks(put, step.blocks, working_set)?;
            if step.finishes {
                records.stage_put(stage, put, working_set, step.hint)?;
                self.puts.pop_front();
            }
        }
        Ok(())
    }

    /// Frees the space that it has taken and not published.
    pub fn abandon(&mut self, records: &mut Records) {
        for block in self.puts.drain(..).flat_map(|put| put.chain) {
            records.space.mark_whole(block, false);
        }
        if let Some(stage) = self.stage.take() {
            records.abandon(&stage);
        }
    }
}
