//! Answering from a whole local copy, with no epoch.
//!
//! Each transaction first runs against the copy. If it cannot write, that run counts, and the store sees
//! nothing of it. Otherwise it waits for an epoch, where it needs no access for what it reads.

use tacit_copy::Reader;
use tacit_epoch::Clock;
use tacit_kv::records::{LocalBlocks, Pass, WorkingSet};
use tacit_oram::{BlockId, EpochBlocks};

use super::plan::Need;
use super::runner::TxnRunner;
use super::submission::{Mode, Role, Submission};
use crate::Result;

/// After this many microseconds the executor looks at its messages again, so that a turn does not wait.
const SLICE: u64 = 100;

pub struct LocalReads {
    reader: Reader,
    /// The blocks of the last turn, which the forest may not have yet.
    pub latest: EpochBlocks,
    /// Whether the copy was whole when the executor last woke.
    is_on: bool,
}

impl LocalReads {
    pub fn new(reader: Reader) -> Self {
        Self { reader, latest: EpochBlocks::default(), is_on: false }
    }

    /// Looks whether the copy is whole. No epoch may be in the middle of its execution.
    pub fn refresh(&mut self) {
        self.is_on = self.reader.is_whole();
    }

    pub fn if_on(&self) -> Option<&dyn LocalBlocks> {
        self.is_on.then_some(self)
    }
}

impl LocalBlocks for LocalReads {
    fn read(&self, blocks: &[BlockId]) -> Option<Vec<Vec<u8>>> {
        let older: Vec<_> =
            blocks.iter().copied().filter(|&it| self.latest.get(it).is_none()).collect();
        let mut read = self.reader.read(&older)?.into_iter();
        blocks
            .iter()
            .map(|&it| self.latest.get(it).map(<[u8]>::to_vec).or_else(|| read.next()))
            .collect()
    }
}

impl TxnRunner {
    pub(super) fn reads_locally(&self) -> bool {
        self.local.as_ref().is_some_and(|local| local.is_on)
    }

    /// Whether the last run is one that the store need not see at all.
    pub(super) fn is_invisible(&self) -> bool {
        self.reads_locally() && !self.effects.stalled && !self.effects.may_write()
    }

    /// The same for a dry run, which may plan a value that the local copy has failed to give.
    pub(super) fn is_planned_invisible(&self) -> bool {
        let needs_read =
            |(key, touch)| Need::of(key, touch, None, &self.records.space).read.is_some();
        self.is_invisible() && !self.effects.touches.iter().any(needs_read)
    }

    /// Queues a submission whose next transaction needs values, or an epoch.
    pub(super) fn enqueue(&mut self, submission: Submission) {
        let may_only_read = submission.mode == Mode::Apply && submission.role(0) != Role::Commit;
        match self.reads_locally() && may_only_read {
            true => self.reading.push_back(submission),
            false => self.waiting.push(submission),
        }
    }

    /// Runs the queued submissions against the copy in turn, for a short while.
    pub(super) fn read_queued(&mut self, clock: &dyn Fn() -> Clock) {
        if self.reading.is_empty() {
            return;
        }
        self.clock = clock();
        let end = self.clock.micros + SLICE;
        // A range or a watch must find this done.
        self.expire_unlogged(self.clock.unix);
        while let Some(submission) = self.reading.pop_front() {
            self.read_on(submission, &|| clock().micros > end);
            if clock().micros > end {
                break;
            }
        }
    }

    fn read_on(&mut self, mut submission: Submission, is_time_up: &dyn Fn() -> bool) {
        while let Some(result) = self.read_next(&mut submission) {
            if submission.is_interactive {
                self.take_result(&mut submission, result);
                return self.admit(submission);
            }
            submission.push_result(result);
            if submission.is_at_a_stop() {
                return self.finished.push(submission);
            } else if is_time_up() {
                return self.reading.push_back(submission);
            }
        }
        self.waiting.push(submission);
    }

    /// Runs a submission's next transaction or step, unless it needs an epoch.
    fn read_next(&mut self, submission: &mut Submission) -> Option<Result<()>> {
        let (now, no_blocks) = (self.clock.unix, EpochBlocks::default());
        if !self.reads_locally() {
            return None;
        } else if submission.role(0) == Role::Within {
            return self.step(submission, 0, now, Pass::Real(&no_blocks));
        }
        let result = self.run(submission, 0, now, Pass::Real(&no_blocks), None);
        if !self.is_invisible() {
            return None;
        }
        // All that there is to install is its watches.
        self.records.install(&self.effects, None, &mut WorkingSet::new(no_blocks), &[]).ok()?;
        if self.transactions.is_active() {
            self.transactions.observe(&self.effects);
        }
        submission.awaits_log |= self.unlogged.were_seen(&self.effects);
        submission.has_read_locally = true;
        Some(result)
    }
}
