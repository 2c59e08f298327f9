//! Telling a listener which keys have expired, in order with the replies to writes.

use std::sync::Arc;

use bytes::Bytes;
use tacit_epoch::Clock;

use super::{Executor, Mode, Pipeline, SessionId, Submission, TxnRunner};
use crate::{Result, Txn};

/// What is shown keys that have expired, each with its database. It runs on one of the engine's threads,
/// and must not block.
pub type ExpiryListener = Arc<dyn Fn(Vec<(u8, Bytes)>) + Send + Sync>;

/// Waits like a reply, so that it shows no expiry of a write which is not durable.
struct Notice(ExpiryListener, Vec<(u8, Bytes)>);

impl Pipeline for Notice {
    fn transactions(&self) -> usize {
        1
    }

    fn run(&mut self, _: usize, _: &mut Txn<'_>) -> Result<()> {
        Ok(())
    }

    fn settle(self: Box<Self>, results: Vec<Result<()>>) {
        if results == [Ok(())] {
            self.0(self.1);
        }
    }
}

impl Executor {
    pub(super) fn listen_for_expiries(&mut self, listener: Option<ExpiryListener>, clock: Clock) {
        // An earlier server may have told of these already.
        if self.expiry_listener.is_none() {
            self.scheduler.runner.expire_unlogged(clock.unix);
        }
        let expired = &mut self.scheduler.runner.records.expired;
        *expired = listener.as_ref().map(|_| expired.take().unwrap_or_default());
        self.expiry_listener = listener;
    }

    /// With a listener, keys expire on time even if no epoch comes. The store sees nothing of that.
    pub(super) fn expire_for_listener(&mut self, clock: Clock) {
        if self.expiry_listener.is_some() {
            self.scheduler.runner.expire_unlogged(clock.unix);
        }
    }

    /// Puts the keys that have expired ahead of the submissions that have finished since.
    pub(super) fn report_expiries(&mut self) {
        let TxnRunner { records, finished, .. } = &mut self.scheduler.runner;
        let keys = records.expired.as_mut().filter(|keys| !keys.is_empty());
        if let (Some(keys), Some(listener)) = (keys, &self.expiry_listener) {
            let notice = Box::new(Notice(Arc::clone(listener), std::mem::take(keys)));
            let mut submission = Submission::new(SessionId::default(), Mode::Apply, notice);
            submission.push_result(Ok(()));
            submission.awaits_log = true;
            finished.insert(0, submission);
        }
    }
}

impl TxnRunner {
    /// Removes what has expired, and leaves it to the next record to say so.
    pub(super) fn expire_unlogged(&mut self, now: u64) {
        self.records.expire_unlogged(now, |key, entry| self.transactions.expired(key, entry));
    }
}
