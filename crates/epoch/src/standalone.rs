//! Running the driver with no executor, on the caller's thread: before it serves, and to change keys.

use std::ops::Range;

use tacit_log::Appender;
use tacit_oram::BlockId;
use tacit_pager::guard;

use crate::{
    Clock, Cost, Demand, Driver, Index, Input, Mode, Next, Notice, Output, Proposal, Result,
    StorageEngine, Turn,
};

impl Driver {
    /// Runs until `mode` leaves nothing to do, and shows `progress` each step. A job that fails is
    /// not run again, and the driver is then of no more use.
    pub fn run_standalone(
        &mut self,
        mode: Mode,
        index: &mut impl Index,
        log: &Appender,
        clock: impl Fn() -> Clock,
        progress: impl Fn(&StorageEngine),
    ) -> Result<()> {
        guard(|| self.run_with_accesses((mode, 0..0), index, log, clock, progress))
    }

    /// Gives each of these blocks a fresh label, by one access to each in order, in use or not.
    pub fn relabel(
        &mut self,
        blocks: Range<u32>,
        index: &mut impl Index,
        log: &Appender,
        clock: impl Fn() -> Clock,
    ) -> Result<()> {
        guard(|| self.run_with_accesses((Mode::Flushing, blocks), index, log, clock, |_| ()))
    }

    fn run_with_accesses(
        &mut self,
        (mode, mut blocks): (Mode, Range<u32>),
        index: &mut impl Index,
        log: &Appender,
        clock: impl Fn() -> Clock,
        progress: impl Fn(&StorageEngine),
    ) -> Result<()> {
        self.mode = mode;
        let mut deferred = Vec::new();
        while !(mode == Mode::Recovering && self.is_idle()) {
            progress(&self.storage);
            let demand = Demand { is_waiting: !blocks.is_empty(), ..Demand::default() };
            self.handle(Input::Demand(demand), clock().micros);
            let next = self.poll(clock().micros, &|note, _, _| index.snapshot(note));
            let mut outputs = std::mem::take(&mut self.outputs);
            match next {
                Next::Run(job) => outputs.push(Output::Job(job)),
                Next::Wait(_) if outputs.is_empty() => break,
                Next::Wait(_) => {}
            }
            for output in outputs {
                match output {
                    Output::Job(job) if mode == Mode::Recovering && !job.is_foreground() => {
                        deferred.push(Output::Job(job));
                    }
                    Output::Job(job) => {
                        let outcome = job.run(log, &clock())?;
                        self.handle(Input::Done(Ok(outcome)), clock().micros);
                    }
                    Output::Notice(Notice::Turn(turn)) => {
                        let proposal = unchanged(turn, index, &mut blocks, clock().unix);
                        self.storage.forest.lookahead().end_batch();
                        self.handle(Input::Proposal(proposal), clock().micros);
                    }
                    Output::Notice(Notice::Reshaped(layout)) => index.reshape(&layout),
                    Output::Notice(Notice::Ended(result)) => return result,
                    Output::Notice(_) | Output::Retired(_) => {}
                }
            }
        }
        (self.mode, self.outputs) = (Mode::Serving, deferred);
        Ok(())
    }
}

/// Commits the blocks as they were read, and asks for as many of the `next` as fit.
fn unchanged(turn: Turn, index: &impl Index, next: &mut Range<u32>, time: u64) -> Proposal {
    let Turn { blocks, budget, .. } = turn;
    let unused = blocks.ids().iter().filter(|&&block| !index.is_used(block));
    let unused = unused.map(|block| block.0).collect();
    let reads: Vec<_> = next
        .take(budget.all.accesses.min(budget.all.reads))
        .map(|block| Some(BlockId(block)))
        .collect();
    let cost = Cost { accesses: reads.len(), reads: reads.len(), slots: reads.len() };
    let (changes, work, is_full, is_rushed, is_awaited) = Default::default();
    Proposal { blocks, changes, time, unused, reads, cost, work, is_full, is_rushed, is_awaited }
}
