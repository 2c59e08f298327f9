//! Running transactions for a pacer.

use std::ops::Range;

use tacit_oram::{Batch, BlockId};

use super::{Handover, Notice};
use crate::Result;
use crate::engine::{Clock, Desk, Price, Room};

/// A turn whose transactions have run.
struct Executed {
    batch: Batch,
    unused: Vec<BlockId>,
    planning: Range<u64>,
    room: Room,
}

pub struct Clerk {
    pub desk: Desk,
    executed: Option<Executed>,
    was_full: bool,
    pub ended: Option<Result<()>>,
}

impl Clerk {
    pub(super) fn new(mut desk: Desk) -> Self {
        (desk.scheduler.runner.is_clocked, desk.waiting_since) = (true, None);
        Self { desk, executed: None, was_full: false, ended: None }
    }

    pub fn notify(&mut self, notice: Notice, clock: Clock) {
        match notice {
            _ if self.ended.is_some() => return,
            Notice::Turn(batch, planning, room) => {
                let (batch, unused) = self.desk.execute(batch, clock);
                self.executed = Some(Executed { batch, unused, planning, room });
            }
            Notice::Logged { has_handover: true } => self.desk.confirm(),
            Notice::Logged { has_handover: false } => {}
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
        self.executed.as_ref().map(|turn| if self.was_full { 0 } else { turn.planning.start })
    }

    pub fn hand_over(&mut self, now: impl Fn() -> u64, clock: Clock) -> Option<Handover> {
        self.desk.wind_down();
        self.hands_over_at().filter(|&at| at <= now())?;
        let Executed { batch, unused, planning, room } = self.executed.take()?;
        self.desk.scheduler.runner.clock = clock;
        // Half a plan in time is better than a batch of padding. Once that is lost, there is no hurry.
        let quarter = (planning.end - planning.start) / 4;
        let is_in_time = now() < planning.end;
        let is_time_up = || is_in_time && now() + quarter > planning.end;
        let plan = self.desk.scheduler.plan(room, clock.unix, &is_time_up);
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
        })
    }

    /// Ends the transactions that have taken too long, and starts an outage if the store has.
    pub fn tick(&mut self, clock: Clock) {
        if self.desk.tick(clock, false) && self.desk.stopping {
            self.ended.get_or_insert(Ok(()));
        }
    }
}
