//! The executor's turn: running the last plan on its blocks, and proposing the next.

use tacit_epoch::{Clock, Cost, Cover, Deadline, Proposal, Turn};
use tacit_oram::{BlockId, EpochBlocks};

use super::{Executor, Plan, Scheduler, TxnRunner};
use crate::Error;

/// Planning takes on nothing more after this many microseconds, and a turn that took longer was slow.
pub(super) const SLOW_TURN: u64 = 250_000;
/// After such a turn, work that may be slow too starts only with this many milliseconds left of its
/// time limit. That covers its two runs and another's, so that what has started can finish.
const TIME_TO_FINISH_MS: u64 = 2_000;

/// A turn whose transactions have run, with the blocks that hold nothing now.
pub(super) struct Executed(Turn, Vec<BlockId>);

impl Executor {
    pub(super) fn execute(&mut self, mut turn: Turn, clock: Clock) {
        let runner = &mut self.scheduler.runner;
        // With no cover, a reply that left early would show by the client's next command.
        (runner.clock, runner.is_dirty) = (clock, runner.cover == Cover::None);
        (self.executed_at, self.scheduler.ran_for) = (clock.steady(), 0);
        let unused = self.run_planned(&mut turn.blocks, 0);
        self.executed = Some(Executed(turn, unused));
    }

    /// Returns the blocks that hold nothing afterwards.
    fn run_planned(&mut self, blocks: &mut EpochBlocks, spent: usize) -> Vec<BlockId> {
        *blocks = self.scheduler.execute(std::mem::take(blocks), spent);
        self.answer();
        let unused = self.records().vacuum(blocks);
        self.scheduler.runner.local.iter_mut().for_each(|local| local.latest.clone_from(blocks));
        unused
    }

    /// Runs the writes that can still join the open batch, and returns the places that they take.
    fn run_joining(
        &mut self,
        blocks: &mut EpochBlocks,
        unused: &mut Vec<BlockId>,
        now: u64,
    ) -> usize {
        // One more pays for a second entry that removes what has expired.
        let spent = self.spent + 1;
        let places = self.scheduler.join(blocks, spent, now);
        if !self.scheduler.running.is_empty() {
            // Only the next record shows that no other writer has taken over since they arrived.
            self.scheduler.runner.is_dirty = true;
            unused.extend(self.run_planned(blocks, spent));
            unused.retain(|&block| self.records().space.is_empty(block));
        }
        places
    }

    /// When it will propose, in microseconds, if it has a turn. Waiting lets later requests into a
    /// batch that has a deadline.
    pub fn proposes_at(&self) -> Option<u64> {
        let Executed(Turn { deadline, .. }, _) = self.executed.as_ref()?;
        let TxnRunner { cover, waiting, .. } = &self.scheduler.runner;
        // A burst's turn is short, and is best not spent on waiting for clients that are all back.
        let is_enough =
            self.was_full || *cover == Cover::Bursts && waiting.len() >= self.expected.max(1);
        Some(deadline.filter(|_| !is_enough).map_or(0, |deadline| deadline.plan_at()))
    }

    /// Plans the next batch, if it is time.
    pub fn propose(&mut self, clock: &dyn Fn() -> Clock) -> Option<Proposal> {
        self.wind_down();
        let began = Some((self.proposes_at()?, clock())).filter(|(at, now)| *at <= now.micros)?.1;
        let Executed(Turn { mut blocks, budget, start, deadline }, mut unused) =
            self.executed.take()?;
        let end = deadline.map(|deadline| self.end_of_planning(start, deadline, began.micros));
        let end = end.unwrap_or(began.micros + SLOW_TURN);
        self.scheduler.runner.clock = began;
        if self.planned_for.max(self.scheduler.ran_for) > SLOW_TURN {
            self.shed_load(began);
        }
        let TxnRunner { cover, ref prefetcher, .. } = self.scheduler.runner;
        let (mut plan, mut work) = (Plan::new(budget, cover, prefetcher.is_some()), 0);
        if deadline.is_some() && !self.was_full {
            work += self.run_joining(&mut blocks, &mut unused, began.unix);
        }
        let has_changes = self.records().has_changes();
        // Even an empty padded batch removes what has expired.
        if cover != Cover::None || self.scheduler.has_waiting() && budget.all.accesses > 0 {
            let is_time_up = || clock().micros > end;
            work += self.scheduler.plan(&mut plan, began.unix, &is_time_up);
        }
        if self.records().has_unlogged_expiry() {
            self.scheduler.advance(began.unix);
        }
        let touched = || plan.reads.iter().flatten().chain(blocks.ids()).copied();
        self.scheduler.lookahead.iter().for_each(|it| it.prepare(touched()));
        let ended = clock();
        (self.planned_for, self.spent) = (ended.micros - began.micros, plan.spent);
        (self.places, self.looked_ahead) = (plan.places(), Default::default());
        self.expected = self.scheduler.runner.waiting.len();
        self.was_full = self.scheduler.has_waiting() || plan.prefers_blind;
        if deadline.is_none() {
            // The record has waited for this, and that time is not the store's.
            self.waiting_since = Some(ended.steady());
        }
        let Scheduler { runner, running, .. } = &self.scheduler;
        let is_awaited = has_changes || runner.is_dirty || !running.is_empty() || self.was_full;
        Some(Proposal {
            blocks,
            changes: self.records().take_changes(),
            time: ended.unix,
            unused: unused.into_iter().map(|block| block.0).collect(),
            cost: Cost { accesses: plan.spent, reads: plan.reads.len(), slots: plan.places() },
            reads: plan.reads,
            work,
            is_full: self.was_full,
            is_rushed: self.was_full && ended.micros > end,
            is_awaited,
        })
    }

    /// Refuses the slow work that could not finish in time any more.
    fn shed_load(&mut self, clock: Clock) {
        let error = Error::Unavailable("the server is busy with other clients' scripts".into());
        self.scheduler.runner.refuse_waiting(&error, |it| {
            it.can_be_put_off() && it.is_overdue(clock.steady(), TIME_TO_FINISH_MS)
        });
        self.answer();
    }

    /// Half a plan in time is better than a batch of padding. Under load, a plan must also leave the
    /// next turn the time to run it, in the proportion of the last.
    fn end_of_planning(&self, start: u64, deadline: Deadline, now: u64) -> u64 {
        let plan_by = deadline.plan_by();
        let (turn, ran_for) = (plan_by.saturating_sub(start), now.saturating_sub(start));
        let share = (turn * self.planned_for).checked_div(self.planned_for + ran_for);
        let share = share.filter(|_| self.was_full).unwrap_or(turn);
        if now < plan_by { plan_by.min(now + share) } else { now + share }
    }
}
