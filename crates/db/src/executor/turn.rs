//! The executor's turn: running the last plan on its blocks, and proposing the next.

use tacit_epoch::{Clock, Cost, Deadline, Proposal, Turn};
use tacit_oram::BlockId;

use super::{Executor, Plan};

/// A turn whose transactions have run, with the blocks that hold nothing now.
pub(super) struct Executed(Turn, Vec<BlockId>);

impl Executor {
    pub(super) fn execute(&mut self, mut turn: Turn, clock: Clock) {
        (self.scheduler.runner.clock, self.is_durable) = (clock, false);
        self.executed_at = clock.steady();
        turn.blocks = self.scheduler.execute(turn.blocks);
        let unused = self.records().vacuum(&mut turn.blocks);
        self.executed = Some(Executed(turn, unused));
        self.answer();
    }

    /// When it will propose, in microseconds, if it has a turn. Waiting lets later requests into a
    /// batch that has a deadline.
    pub fn proposes_at(&self) -> Option<u64> {
        let Executed(Turn { deadline, .. }, _) = self.executed.as_ref()?;
        Some(deadline.filter(|_| !self.was_full).map_or(0, |deadline| deadline.plan_at()))
    }

    /// Plans the next batch, if it is time.
    pub fn propose(&mut self, clock: &dyn Fn() -> Clock) -> Option<Proposal> {
        self.wind_down();
        let began = Some((self.proposes_at()?, clock())).filter(|(at, now)| *at <= now.micros)?.1;
        let Executed(Turn { blocks, budget, start, deadline }, unused) = self.executed.take()?;
        let end = deadline.map(|deadline| self.end_of_planning(start, deadline, began.micros));
        self.scheduler.runner.clock = began;
        let mut plan = Plan::new(budget, self.scheduler.runner.prefetcher.is_some());
        // On a clock even an empty batch removes what has expired.
        if deadline.is_some() || self.scheduler.has_waiting() && budget.all.accesses > 0 {
            let is_time_up = || end.is_some_and(|end| clock().micros > end);
            self.scheduler.plan(&mut plan, began.unix, &is_time_up);
        }
        let ended = clock();
        self.planned_for = ended.micros - began.micros;
        self.was_full = self.scheduler.has_waiting() || plan.prefers_blind;
        if deadline.is_none() {
            // The record has waited for this, and that time is not the store's.
            self.waiting_since = Some(ended.steady());
        }
        let slots = budget.all.slots - plan.left().slots;
        Some(Proposal {
            blocks,
            changes: self.records().take_changes(),
            unused: unused.into_iter().map(|block| block.0).collect(),
            cost: Cost { accesses: plan.spent, reads: plan.reads.len(), slots },
            reads: plan.reads,
            is_full: self.was_full,
        })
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
