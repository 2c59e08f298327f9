//! Answering from the cache of super blocks, with no epoch.

use tacit_kv::records::{Pass, Records};
use tacit_oram::EpochBlocks;

use super::cost::{Paid, accesses};
use super::runner::TxnRunner;
use super::submission::{Mode, Role, Submission};
use crate::Result;

impl TxnRunner {
    /// Shows the prefetcher a run that counts.
    pub(super) fn learn_from_reads(&mut self) {
        if let Some(prefetcher) = &mut self.prefetcher {
            prefetcher.observe(&self.effects, &mut self.records);
        }
    }

    /// Runs a submission's next transaction or step, if all that it does is read cached values.
    pub(super) fn answer_hit(&mut self, submission: &mut Submission) -> Option<Result<()>> {
        let may_be_stale = self.clock.steady() >= self.leased_until;
        let is_unlikely =
            self.records.space.cache.bytes() == 0 || self.prefetcher.as_ref()?.throttle.is_paused();
        if is_unlikely || self.reads_locally() || submission.mode != Mode::Apply || may_be_stale {
            return None;
        }
        let (now, role, no_blocks) = (self.clock.unix, submission.role(0), EpochBlocks::default());
        // A dry run is quick to give up, where a real one might scan every key.
        self.run(submission, 0, now, Pass::First, None).ok();
        self.blocks_saved()?;
        let mut result = self.run(submission, 0, now, Pass::Real(&no_blocks), None);
        let saved = self.blocks_saved()?;
        if role == Role::Within {
            result = self.step(submission, 0, now, Pass::Real(&no_blocks))?;
        } else {
            self.learn_from_reads();
            if self.transactions.is_active() {
                self.transactions.observe(&self.effects);
            }
        }
        self.prefetcher.as_mut()?.throttle.count_saved(saved);
        self.owe_places(0);
        self.await_log(submission);
        Some(result)
    }

    /// The blocks of the values that the last run read, if it needs nothing but the cache.
    fn blocks_saved(&self) -> Option<usize> {
        let Self { effects, records: Records { space, directory, .. }, .. } = self;
        // A hit does not delete what has expired, which a range or a watch must find done.
        let needs_no_expiry = effects.spans.is_empty() || directory.totals().expiring == 0;
        let is_free = !effects.stalled
            && needs_no_expiry
            && effects.watches.is_empty()
            && accesses(effects, None, Paid::Nothing, space, |_| false) == 0;
        let cached = effects.touches.values().filter_map(|touch| touch.prefetched(space));
        is_free.then(|| cached.map(|extent| space.shape_of(extent).blocks()).sum())
    }
}
