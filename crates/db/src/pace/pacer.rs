//! Sending batches on their deadlines. All times are in microseconds.
//!
//! A record is sealed a quarter of an interval before its deadline, with whatever the clerk has
//! handed over by then, and leaves on the deadline. Only the store can put a deadline off: none is
//! less than half an interval after the last answer that it needs.

use tacit_audit::{Event, Rung, Schedule};
use tacit_log::{Durable, SealedRecord};
use tacit_oram::{Batch, Intent, Opened};

use super::chores::Chores;
use super::ladder::Ladder;
use super::{Handover, Notice, Times};
use crate::engine::{Committed, Job, Keeper, MIN_SHARE, Outcome, Price, Stats, Wishes};
use crate::records::{Mirror, changes_room};
use crate::{Error, Result, Traffic};

/// The pace is behind once this many of the last 32 batches were late, and until none was.
const BEHIND: u32 = 8;
/// How many unused blocks the forest forgets for each access.
const DISCARDS_PER_ACCESS: usize = 4;

enum Phase {
    /// The open intent's blocks are here, as they were read.
    Waiting(Batch),
    Sealed(SealedRecord, Intent),
    Appending(SealedRecord, Intent),
    Reading {
        intent: Intent,
    },
    /// The last record is durable.
    Stopped,
    Ended,
}

/// What to do next in the foreground.
pub enum Next {
    Run(Job),
    /// Nothing until this time, or until something arrives.
    Wait(Option<u64>),
}

pub struct Pacer {
    keeper: Keeper,
    chores: Chores,
    ladder: Ladder,
    phase: Phase,
    /// The deadline of the next record or of the one under way, and the rung of the open intent.
    due: u64,
    rung: Rung,
    /// What transactions take of the open intent, unless the clerk had no say in it.
    open: Option<Price>,
    handover: Option<Handover>,
    /// Whether the next record has had to wait for the store, and one bit for each of the last.
    is_late: bool,
    lateness: u32,
    late_batches: u64,
    is_behind: bool,
    pub stopping: bool,
    /// What the clerk has yet to be told.
    pub notices: Vec<Notice>,
}

impl Pacer {
    pub(super) fn new(keeper: Keeper, mirror: Mirror, schedule: Schedule, now: u64) -> Self {
        let most = schedule.rungs.iter().map(Rung::most).max().unwrap_or(0);
        keeper.recorder.record(|| Event::Clock { schedule: schedule.clone(), started: now });
        let mut pacer = Self {
            chores: Chores::new(&keeper, mirror, most),
            keeper,
            rung: schedule.rungs[0],
            ladder: Ladder::new(schedule, now),
            phase: Phase::Ended,
            due: now,
            open: Some(Price::default()),
            handover: None,
            is_late: false,
            lateness: 0,
            late_batches: 0,
            is_behind: false,
            stopping: false,
            notices: Vec::new(),
        };
        pacer.take_in_hand(Batch::default(), now);
        pacer
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended)
    }

    pub fn stats(&self, stats: Stats, traffic: Traffic) -> Stats {
        let Self { rung, late_batches, is_behind, .. } = *self;
        Stats {
            rung: Some(rung),
            late_batches,
            is_behind,
            ..stats.with_keeper(&self.keeper, traffic)
        }
    }

    pub fn hand_over(&mut self, handover: Handover) {
        self.handover = Some(handover);
    }

    pub fn wish(&mut self, wishes: Wishes) {
        self.keeper.wishes.update(wishes);
    }

    /// The next job for a background thread.
    pub fn background(&mut self) -> Option<Job> {
        let goes_on = !matches!(self.phase, Phase::Stopped | Phase::Ended);
        goes_on.then(|| self.chores.next(&mut self.keeper))?
    }

    pub fn foreground(&mut self, now: u64) -> Next {
        let sealed_at = self.sealed_at();
        let (phase, next) = match std::mem::replace(&mut self.phase, Phase::Ended) {
            phase @ Phase::Waiting(_) if now < sealed_at => (phase, Next::Wait(Some(sealed_at))),
            phase @ Phase::Waiting(_) if !self.chores.is_ready(&self.keeper) => {
                (phase, Next::Wait(None))
            }
            Phase::Waiting(batch) => match self.seal(batch) {
                Ok((record, intent)) => (Phase::Sealed(record, intent), Next::Wait(Some(self.due))),
                Err(error) => return self.end(Err(error)),
            },
            phase @ Phase::Sealed(..) if now < self.due => (phase, Next::Wait(Some(self.due))),
            Phase::Sealed(record, intent) => {
                self.count_lateness(now);
                (Phase::Appending(record.clone(), intent), Next::Run(Job::Append(record)))
            }
            Phase::Reading { intent } if let Some(durable) = self.keeper.proof.take() => {
                let reads = self.keeper.forest.reads(&intent, durable);
                (Phase::Reading { intent }, Next::Run(Job::Read(reads)))
            }
            Phase::Stopped if self.chores.running == 0 => return self.end(Ok(())),
            phase => (phase, Next::Wait(None)),
        };
        self.phase = phase;
        next
    }

    fn sealed_at(&self) -> u64 {
        self.due - self.rung.interval / 4
    }

    fn end(&mut self, result: Result<()>) -> Next {
        self.phase = Phase::Ended;
        self.notices.push(Notice::Ended(result));
        Next::Wait(None)
    }

    /// Seals the next record: with the clerk's blocks and plan if they are here and fit, and
    /// otherwise with the blocks as they were read and an intent of padding.
    fn seal(&mut self, mut batch: Batch) -> Result<(SealedRecord, Intent)> {
        let (slots, room) = (batch.slots(), self.ladder.next_room());
        let handover = self.handover.take_if(|handover| {
            handover.batch.blocks().len() <= slots
                && handover.changes.len() <= changes_room(slots + MIN_SHARE)
                && handover.price.fits(room.all)
        });
        let (mut changes, mut reads, mut is_full, mut wanted_blocks) =
            (Vec::new(), Vec::new(), true, 0);
        self.open = handover.as_ref().map(|handover| handover.price);
        if let Some(handover) = handover {
            Handover { batch, changes, reads, is_full, wanted_blocks, .. } = handover;
            batch.resize(slots);
            self.chores.committed(batch.blocks(), &handover.unused, handover.delta);
        }
        let blocks = self.keeper.forest.commit(batch, &mut self.keeper.rng);
        self.chores.discard(&mut self.keeper, DISCARDS_PER_ACCESS * slots);
        let (evictions, piece) = self.chores.due(&self.keeper);
        self.chores.sealing(&self.keeper);
        let notes = self.keeper.take_notes(evictions, piece, wanted_blocks);
        self.notices.extend(notes.layout.clone().map(|layout| Notice::Reshaped(layout.into())));

        let mut intent = Intent::default();
        if !self.stopping {
            let next = self.ladder.next_batch();
            reads.resize(next.reads as usize, None);
            intent = self.keeper.forest.plan(&reads, next.writes, &mut self.keeper.rng)?;
        }
        let tick = Some((self.due, self.ladder.rung));
        self.rung = self.ladder.rung();
        self.ladder.pass(self.open.unwrap_or_default(), is_full);
        let committed = Committed { blocks, changes, accesses: slots + MIN_SHARE };
        Ok(self.keeper.seal(committed, notes, intent, tick))
    }

    fn count_lateness(&mut self, now: u64) {
        let is_late = std::mem::take(&mut self.is_late) || now > self.due + self.rung.interval / 2;
        self.late_batches += u64::from(is_late);
        self.lateness = self.lateness << 1 | u32::from(is_late);
        if !self.is_behind && self.lateness.count_ones() >= BEHIND {
            tracing::warn!(
                "the store or this machine cannot keep the pace, so batches leave later. Choose a \
                 lower --rate or a longer --interval"
            );
            self.is_behind = true;
        } else if self.is_behind && self.lateness == 0 {
            tracing::info!("the pace is kept again");
            self.is_behind = false;
        }
    }

    /// Takes the outcome of a job.
    pub fn complete(&mut self, outcome: Outcome, now: u64) {
        match outcome {
            _ if self.has_ended() => {}
            Outcome::Appended(durable) => self.appended(durable),
            Outcome::Read(opened) => self.read(&opened, now),
            outcome => {
                let was_ready = self.chores.is_ready(&self.keeper);
                self.chores.complete(&mut self.keeper, outcome);
                if matches!(self.phase, Phase::Waiting(_)) && !was_ready && now > self.sealed_at() {
                    self.put_off(now);
                }
            }
        }
    }

    /// Takes an error from a job, which will be run again unless this ends the pace.
    pub fn failed(&mut self, error: Error) {
        self.keeper.recorder.record(|| Event::Failed);
        if error.is_fatal() {
            self.end(Err(error));
        } else {
            self.notices.push(Notice::Trouble(error));
        }
    }

    fn put_off(&mut self, answered: u64) {
        let earliest = answered + self.rung.interval / 2;
        self.is_late |= earliest > self.due;
        self.due = self.due.max(earliest);
    }

    fn appended(&mut self, durable: Durable) {
        let Phase::Appending(record, intent) = std::mem::replace(&mut self.phase, Phase::Stopped)
        else {
            unreachable!("only the record under way can become durable");
        };
        self.notices.push(Notice::Logged { has_handover: self.open.is_some() });
        self.keeper.appended(&record, durable);
        if intent.accesses() > 0 {
            self.chores.release(&mut self.keeper);
            self.phase = Phase::Reading { intent };
        }
    }

    fn read(&mut self, opened: &Opened, now: u64) {
        let Phase::Reading { intent } = &self.phase else {
            unreachable!("only the open intent can be read");
        };
        match self.keeper.forest.fetch(intent, opened) {
            Ok(batch) => self.take_in_hand(batch, now),
            Err(error) => drop(self.end(Err(error.into()))),
        }
    }

    /// Sets the next deadline, and gives the clerk its turn unless it is still at an earlier one.
    fn take_in_hand(&mut self, batch: Batch, now: u64) {
        let lower = self.ladder.choose(self.due, self.open);
        self.due += self.rung.interval;
        self.put_off(now);
        if self.open.is_some() {
            let mut copy = batch.clone();
            copy.resize(lower.map_or(usize::MAX, |room| room.all.slots).min(batch.slots()));
            let Rung { interval, .. } = self.rung;
            let (plan_at, plan_by) = (self.due - interval / 2, self.sealed_at() - interval / 16);
            let times = Times { start: now, plan_at, plan_by };
            self.notices.push(Notice::Turn(copy, times, self.ladder.next_room()));
        }
        self.phase = Phase::Waiting(batch);
    }
}
