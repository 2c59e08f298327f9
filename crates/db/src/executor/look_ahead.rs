//! Looking waiting transactions' keys up while a batch is at the store, so that the turn is shorter.

use super::Executor;
use super::scheduler::LOOK_AHEAD;

/// How far that has come since the last proposal.
#[derive(Default)]
pub(super) struct LookAhead {
    /// The waiting submissions that are done, and the keys that were looked up.
    submissions: usize,
    keys: usize,
}

impl Executor {
    /// Looks a few keys up, unless it has a turn. Returns whether it found any to look up.
    pub fn look_ahead(&mut self) -> bool {
        let (done, runner) = (&mut self.looked_ahead, &mut self.scheduler.runner);
        // With many more than a batch takes, their pages could be gone before they are used.
        if self.executed.is_some() || done.keys > 2 * self.places {
            return false;
        }
        let mut keys = Vec::new();
        while keys.len() < LOOK_AHEAD
            && let Some(submission) = runner.waiting.get_mut(done.submissions)
        {
            match submission.new_likely_keys(LOOK_AHEAD) {
                Some(more) => keys.extend(more),
                None => done.submissions += 1,
            }
        }
        done.keys += keys.len();
        let has_keys = !keys.is_empty();
        if has_keys {
            runner.records.warm(keys.into_iter());
        }
        has_keys
    }
}
