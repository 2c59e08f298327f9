//! Letting a write into a padded batch that has been read already, in the slots of its padding.
//!
//! It is then durable with the next record. Waiting for a batch of its own would take one more. A
//! large write saves two in this way: one by staging its first values here, and one by being published here.

use itertools::Itertools;
use tacit_epoch::{Cover, MIN_SHARE};
use tacit_kv::records::{Effects, Shape, Space, Write};
use tacit_oram::{BlockId, EpochBlocks};

use super::plan::{Plan, Share};
use super::scheduler::{Scheduler, Task, Work};
use super::submission::{Mode, Role, Submission};

/// A block with room, which padding fetches so that small values that join do not each take a new one.
#[derive(Default)]
pub struct Hole {
    /// The largest record that has joined in this burst.
    bytes: Option<u32>,
    block: Option<BlockId>,
}

impl Hole {
    /// Adds it to a plan that has a read to spare.
    pub fn plan(&mut self, plan: &mut Plan, space: &Space) {
        let left = plan.left();
        self.bytes = self.bytes.filter(|_| plan.places() + left.slots > 0);
        let bytes = self.bytes.filter(|_| left.reads > 0 && left.accesses > 0);
        self.block = bytes.and_then(|bytes| space.best_fit(bytes));
        self.block.inspect(|&block| plan.access(&mut Share::default(), Some(block)));
    }
}

impl Scheduler {
    /// Plans the waiting writes that need nothing but these blocks and their spare slots, of which
    /// earlier transactions have `spent` so many accesses. Returns the places that they take.
    pub fn join(&mut self, blocks: &EpochBlocks, spent: usize, now: u64) -> usize {
        let is_full = blocks.ids().len() == blocks.slots();
        let may_join = |it: &mut Submission| {
            let may_fit = match &it.large {
                // All that is left of it is to be published, which takes no slot.
                Some(large) => it.is_large && large.is_staged(),
                None => !(it.is_large || is_full),
            };
            may_fit
                && it.transactions() == 1
                && it.mode == Mode::Apply
                && !(it.may_be_slow() || it.has_begun())
                && matches!(it.role(0), Role::Alone | Role::Commit)
        };
        if !self.runner.waiting.iter_mut().any(may_join) {
            return 0;
        }
        self.advance(now);
        let mut plan = Plan::rest_of(blocks, (blocks.slots() + MIN_SHARE).saturating_sub(spent));
        let mut may_spread = self.runner.cover == Cover::Bursts
            && self.runner.waiting.iter().all(|it| it.large.is_none());
        for mut submission in std::mem::take(&mut self.runner.waiting) {
            let has_room = plan.left().slots > 0 || submission.is_large;
            let work = (has_room && may_join(&mut submission))
                .then(|| self.plan_joining(&mut submission, &mut plan, may_spread));
            may_spread &= !submission.is_large;
            match work.flatten() {
                Some(work) => self.running.push(Task { submission, work }),
                None => self.runner.waiting.push(submission),
            }
        }
        plan.places() - blocks.ids().len()
    }

    /// With `may_spread`, a write that is too large for such a batch starts to stage its values here.
    fn plan_joining(
        &mut self,
        submission: &mut Submission,
        plan: &mut Plan,
        may_spread: bool,
    ) -> Option<Work> {
        let (session, is_commit) = (submission.session, submission.role(0) == Role::Commit);
        // A commit goes after those that it depends on, and those that came before it.
        let is_first = || self.runner.waiting.iter().all(|other| other.role(0) != Role::Commit);
        if is_commit && !(is_first() && self.runner.transactions.sources(session).next().is_none())
        {
            return None;
        }
        self.dry_run(submission, 0, plan);
        let (effects, space) = (&self.runner.effects, &self.runner.records.space);
        // A delete waits for a read, which wipes the value from its block.
        let has_no_delete = effects.writes().all(|(.., write)| *write != Write::Delete);
        plan.frees_a_block =
            space.empty_blocks() > plan.blind as u64 && frees_a_block(effects, space);
        let cost = self.cost(submission, 0, plan);
        if !(effects.writes().next().is_some() && has_no_delete)
            || effects.stalled
            || self.must_yield(submission, 0)
        {
            return None;
        } else if !cost.fits(plan.left()) {
            let spreads = may_spread && !is_commit && !effects.reads && cost.slots > plan.slots();
            plan.frees_a_block = false;
            return spreads.then(|| self.plan_first_part(submission, plan)).flatten();
        }
        self.hole.bytes = self.hole.bytes.max(hole_wanted(effects, space));
        let mut share = self.add(submission, 0, cost, plan);
        share.hints.iter_mut().for_each(|hint| *hint = hint.or(self.hole.block));
        if is_commit {
            self.runner.transactions.paid(session);
        }
        Some(Work::Whole(vec![share]))
    }
}

/// The largest small record that a run writes, unless it writes whole blocks too. Those need the slot
/// that a hole would take, as when a file's pages go with its inode.
fn hole_wanted(effects: &Effects, space: &Space) -> Option<u32> {
    let mut largest = None;
    for (.., write) in effects.writes() {
        let Write::Value { value, .. } = write else { continue };
        match space.shape(value.len()) {
            Shape::Shared(bytes) => largest = largest.max(Some(bytes)),
            Shape::Chain(_) => return None,
            Shape::Empty => {}
        }
    }
    largest
}

/// Whether a run's one write replaces a small record that has a block to itself.
fn frees_a_block(effects: &Effects, space: &Space) -> bool {
    let old = effects.writes().exactly_one().ok().and_then(|(_, touch, _)| touch.old);
    old.is_some_and(|old| {
        let extent = old.extent;
        let used = space.block_size() as u32 - space.free_bytes(extent.block);
        extent.len > 0 && space.shape_of(extent) == Shape::Shared(used)
    })
}
