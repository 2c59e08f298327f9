//! Running an epoch's transactions against its working set.

use tacit_kv::records::{WorkingSet, WriteError};
use tacit_oram::EpochBlocks;

use super::SessionId;
use super::compaction::Compaction;
use super::cost::Paid;
use super::plan::Share;
use super::runner::{TxnRunner, Verdict};
use super::scheduler::{LOOK_AHEAD, Scheduler, Task, Work};
use super::submission::{Mode, Submission};
use super::turn::SLOW_TURN;
use crate::{Error, Result};

/// How often a transaction may look for other holes in a store with no empty block.
const FRAGMENTED_TRIES: u32 = 2;
/// So many of a pipeline's transactions are always planned, if they fit.
const MIN_WINDOW: usize = 4;

impl Scheduler {
    /// Runs the epoch's transactions: in the order that they were planned, but the large ones last.
    /// Any that ran on these blocks before have `spent` so many accesses.
    pub fn execute(&mut self, blocks: EpochBlocks, spent: usize) -> EpochBlocks {
        self.runner.records.keep_fetched(self.guessed.drain(..), &blocks);
        let mut working_set = WorkingSet::new(blocks);
        working_set.credit(spent, 0);
        let mut tasks = std::mem::take(&mut self.running);
        for large in tasks.iter_mut().filter_map(|task| task.submission.large.as_mut()) {
            large.take_fetched(&self.runner.records, &working_set);
        }
        // Publishing goes last, as the others were planned on the blocks that it replaces.
        tasks.sort_by_key(|task| task.submission.is_large || task.submission.mode == Mode::Publish);
        for Task { mut submission, work } in tasks {
            submission.has_had_epoch = true;
            let results = match work {
                // A dry run ends at the first value that it lacks, so it may not have shown how slow this is.
                Work::Whole(_) if self.ran_for > SLOW_TURN && submission.can_be_put_off() => {
                    Vec::new()
                }
                Work::Whole(shares) => {
                    let results = self.execute_whole(&mut submission, &shares, &mut working_set);
                    self.ran_for += submission.run_time(results.len().max(1));
                    results
                }
                Work::Part(share) => {
                    Vec::from_iter(self.execute_part(&mut submission, &share, &mut working_set))
                }
                Work::Refusal(error) => vec![Err(error)],
            };
            if results.is_empty() {
                self.runner.waiting.push(submission);
                continue;
            }
            submission.drop_large(&mut self.runner.records);
            self.runner.await_log(&mut submission);
            self.runner.conclude(submission, results);
        }
        if let Some(prefetcher) = &mut self.runner.prefetcher {
            prefetcher.execute(&mut self.runner.records, &mut working_set);
        }
        // A transaction may have failed while its submission was in the epoch.
        self.runner.transactions.has_failures |= self.runner.transactions.count() > 0;
        self.runner.effects.reset();
        working_set.blocks
    }

    fn execute_whole(
        &mut self,
        submission: &mut Submission,
        shares: &[Share],
        working_set: &mut WorkingSet,
    ) -> Vec<Result<()>> {
        let mut results = Vec::with_capacity(shares.len());
        for (index, share) in shares.iter().enumerate() {
            if index % LOOK_AHEAD == 0 && index + 1 < shares.len() {
                let likely = LOOK_AHEAD.min(shares.len() - index);
                self.runner.records.warm(submission.likely_keys(index, likely));
            }
            working_set.credit(share.accesses, share.spare);
            // Nothing may overtake a transaction that has to run again.
            if results.len() == index && (index == 0 || !submission.pauses_before(index)) {
                results.extend(self.execute_one(submission, index, share, working_set));
            }
        }
        // Those behind one that must run again lose their accesses, so fewer are planned the next time.
        if results.len() < shares.len() || submission.window.is_some() {
            submission.window = Some(2 * results.len() + MIN_WINDOW);
        }
        results
    }

    /// Returns `None` if the transaction must run again.
    fn execute_one(
        &mut self,
        submission: &mut Submission,
        index: usize,
        share: &Share,
        working_set: &mut WorkingSet,
    ) -> Option<Result<()>> {
        let verdict = self.runner.execute(submission, index, self.now, &working_set.blocks);
        let installed = match verdict {
            Verdict::Ended(result) => return Some(result),
            Verdict::Early => return None,
            Verdict::Stalled => Err(WriteError::Replan),
            Verdict::Install if submission.mode == Mode::Publish => {
                self.publish_load(submission.session)
            }
            Verdict::Install => {
                let TxnRunner { records, effects, .. } = &mut self.runner;
                records.install(effects, submission.stage_of(index), working_set, &share.hints)
            }
        };
        let TxnRunner { records, effects, .. } = &mut self.runner;
        match installed {
            Ok(()) => {
                if let Some(large) = submission.large.as_mut().filter(|_| index == 0) {
                    let had_stage = large.stage.take().is_some();
                    self.has_published |= had_stage && self.runner.effects.may_write();
                }
                self.runner.is_dirty |=
                    submission.mode != Mode::Apply || self.runner.effects.may_write();
                match submission.mode {
                    Mode::Apply => self.runner.unlogged.add(&self.runner.effects),
                    _ => self.runner.unlogged.add_all(),
                }
                self.runner.installed(submission, index);
                Some(Ok(()))
            }
            Err(WriteError::Full | WriteError::Fragmented) if records.awaits_growth() => None,
            Err(WriteError::Full) if index > 0 => {
                Compaction::for_writes(effects, records).is_none().then_some(Err(Error::Full))
            }
            Err(WriteError::Full) => {
                let large = submission.make_large(self.now);
                (!large.compact(effects, records)).then_some(Err(Error::Full))
            }
            Err(_) if index > 0 => None,
            Err(error) => {
                submission.urgent = true;
                let large = submission.make_large(self.now);
                large.keep_values(effects, records);
                large.paid = Paid::Everything;
                if error == WriteError::Fragmented && large.restarts > FRAGMENTED_TRIES {
                    return Some(Err(Error::Full));
                }
                large.check_restarts().err().map(Err)
            }
        }
    }

    fn publish_load(&mut self, session: SessionId) -> std::result::Result<(), WriteError> {
        let Some(stage) = self.loads.remove(&session) else { return Ok(()) };
        let TxnRunner { records, transactions, .. } = &mut self.runner;
        if let Err(error) = records.publish(&stage) {
            match records.can_take_more_keys() {
                true => drop(self.loads.insert(session, stage)),
                false => records.abandon(&stage),
            }
            return Err(error);
        }
        transactions.fail_started("a bulk load was published");
        Ok(())
    }

    /// Returns a result once there is one.
    fn execute_part(
        &mut self,
        submission: &mut Submission,
        share: &Share,
        working_set: &mut WorkingSet,
    ) -> Option<Result<()>> {
        working_set.credit(share.accesses, share.spare);
        let large = submission.large.as_mut()?;
        if large.stage(&mut self.runner.records, working_set) == Err(WriteError::Full) {
            return (!self.runner.records.awaits_growth()).then_some(Err(Error::Full));
        }
        if submission.mode != Mode::Load || large.is_busy() || large.is_compacting() {
            return None;
        }
        self.runner.is_dirty = true;
        self.loads.extend(large.stage.take().map(|stage| (submission.session, stage)));
        Some(Ok(()))
    }
}
