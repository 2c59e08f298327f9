//! Running transactions for a pacer.

use tacit_oram::{Batch, BlockId};

use super::{Handover, Notice, Times};
use crate::Result;
use crate::engine::{Clock, Desk, Price, Room};

/// A turn whose transactions have run.
struct Executed {
    batch: Batch,
    unused: Vec<BlockId>,
    times: Times,
    room: Room,
}

pub struct Clerk {
    pub desk: Desk,
    executed: Option<Executed>,
    was_full: bool,
    /// The microseconds that the last plan took.
    planned_for: u64,
    pub ended: Option<Result<()>>,
}

impl Clerk {
    pub(super) fn new(mut desk: Desk) -> Self {
        (desk.scheduler.runner.is_clocked, desk.waiting_since) = (true, None);
        Self { desk, executed: None, was_full: false, planned_for: 0, ended: None }
    }

    pub fn notify(&mut self, notice: Notice, clock: Clock) {
        match notice {
            _ if self.ended.is_some() => return,
            Notice::Turn(batch, times, room) => {
                let (batch, unused) = self.desk.execute(batch, clock);
                self.executed = Some(Executed { batch, unused, times, room });
            }
            Notice::Logged { has_handover: true } => self.desk.confirm(),
            Notice::Logged { has_handover: false } => {}
            Notice::Reshaped(layout) => return self.desk.records().reshape(&layout),
            Notice::Trouble(error) => {
                self.desk.waiting_since.get_or_insert(clock.steady);
                self.desk.trouble = Some(error);
                return;
            }
            Notice::Ended(result) => {
                self.desk.halt(
                    &result
                        .clone()
                        .err()
                        .unwrap_or(crate::Error::Halted("the database is closed".into())),
                );
                self.ended = Some(result);
                return;
            }
        }
        self.desk.made_progress();
        self.desk.waiting_since = Some(clock.steady);
    }

    /// When it will hand over, in microseconds. Waiting lets later requests into the batch.
    pub fn hands_over_at(&self) -> Option<u64> {
        self.executed.as_ref().map(|turn| if self.was_full { 0 } else { turn.times.plan_at })
    }

    pub fn hand_over(&mut self, now: impl Fn() -> u64, clock: Clock) -> Option<Handover> {
        self.desk.wind_down();
        self.hands_over_at().filter(|&at| at <= now())?;
        let Executed { batch, unused, times, room } = self.executed.take()?;
        self.desk.scheduler.runner.clock = clock;
        let began = now();
        let end = self.end_of_planning(times, began);
        let plan = self.desk.scheduler.plan(room, clock.unix, &|| now() > end);
        self.planned_for = now() - began;
        self.was_full = self.desk.scheduler.has_waiting() || plan.prefers_blind;
        let (left, records) = (plan.left(), self.desk.records());
        Some(Handover {
            batch,
            changes: records.take_changes(),
            delta: records.take_delta(),
            unused: unused.into_iter().map(|block| block.0).collect(),
            price: Price {
                accesses: plan.spent,
                reads: plan.reads.len(),
                slots: room.all.slots - left.slots,
            },
            reads: plan.reads,
            is_full: self.was_full,
            wanted_blocks: records.wanted_blocks(),
        })
    }

    /// Half a plan in time is better than a batch of padding. Under load, a plan must also leave the
    /// next turn the time to run it, in the proportion of the last.
    fn end_of_planning(&self, Times { start, plan_by, .. }: Times, now: u64) -> u64 {
        let (turn, ran_for) = (plan_by.saturating_sub(start), now.saturating_sub(start));
        let share = (turn * self.planned_for).checked_div(self.planned_for + ran_for);
        let share = share.filter(|_| self.was_full).unwrap_or(turn);
        if now < plan_by { plan_by.min(now + share) } else { now + share }
    }

    /// Ends the transactions that have taken too long, and starts an outage if the store has.
    pub fn tick(&mut self, clock: Clock) {
        if self.desk.tick(clock, false) && self.desk.stopping {
            self.ended.get_or_insert(Ok(()));
        }
    }
}
