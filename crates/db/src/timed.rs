//! Measuring how long transactions take.

use std::sync::Arc;
use std::time::Duration;

use tacit_epoch::Clock;

use crate::{Pipeline, Result, Role, Txn};

/// What is shown the results of transactions that were submitted together, and how long they took. It
/// runs on the engine's thread, and must not block.
pub type Timer = Arc<dyn Fn(Duration, &[Result<()>]) + Send + Sync>;

struct Timed {
    pipeline: Box<dyn Pipeline>,
    timer: Timer,
    since: u64,
}

pub(crate) fn timed(pipeline: Box<dyn Pipeline>, timer: Option<&Timer>) -> Box<dyn Pipeline> {
    let Some(timer) = timer.cloned() else { return pipeline };
    Box::new(Timed { pipeline, timer, since: Clock::now().micros })
}

impl Pipeline for Timed {
    fn transactions(&self) -> usize {
        self.pipeline.transactions()
    }

    fn role(&self, index: usize) -> Role {
        self.pipeline.role(index)
    }

    fn likely_key(&self, index: usize) -> Option<&[u8]> {
        self.pipeline.likely_key(index)
    }

    fn pauses_before(&self, index: usize) -> bool {
        self.pipeline.pauses_before(index)
    }

    fn run(&mut self, index: usize, txn: &mut Txn<'_>) -> Result<()> {
        self.pipeline.run(index, txn)
    }

    fn settle(self: Box<Self>, results: Vec<Result<()>>) {
        (self.timer)(Duration::from_micros(Clock::now().micros - self.since), &results);
        self.pipeline.settle(results);
    }
}
