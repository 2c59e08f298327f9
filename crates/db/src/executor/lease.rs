//! Holding back what was read without the log, until it is sure that no other writer had taken over.
//!
//! A lease runs from the sending of a record that the log took, or of a regular probe that found no next
//! record. A new writer acknowledges nothing for as long after its fence. No read ever causes either
//! request, or a store could make reads show by being slow.

use tacit_log::liveness::LEASE_MS;

use super::{Executor, Submission};

impl Executor {
    /// Settles a submission whose results are durable, once a lease covers its arrival.
    pub(super) fn release(&mut self, submission: Submission) {
        let runner = &self.scheduler.runner;
        let needs_lease = submission.has_read_locally && !submission.has_had_epoch;
        if needs_lease && submission.arrived >= Some(runner.leased_until) {
            self.unleased_since.get_or_insert(runner.clock.steady());
            self.unleased.push(submission);
        } else {
            self.expected += 1;
            submission.settle();
        }
    }

    /// The log had no later fence at this time, in milliseconds.
    pub(super) fn renew_lease(&mut self, from: u64) {
        let until = &mut self.scheduler.runner.leased_until;
        *until = (from + LEASE_MS).max(*until);
        self.unleased_since = None;
        std::mem::take(&mut self.unleased).into_iter().for_each(|it| self.release(it));
    }
}
