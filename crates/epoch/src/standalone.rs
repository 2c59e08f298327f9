//! Running the driver with no executor, on the caller's thread: before it serves, and to change keys.

use tacit_log::Appender;

use crate::{
    Clock, Driver, Index, Input, Mode, Next, Notice, Output, Proposal, Result, StorageEngine, Turn,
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
        self.mode = mode;
        let mut deferred = Vec::new();
        while !(mode == Mode::Recovering && self.is_idle()) {
            progress(&self.storage);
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
                        self.handle(Input::Proposal(unchanged(turn, index)), clock().micros);
                    }
                    Output::Notice(Notice::Reshaped(layout)) => index.reshape(&layout),
                    Output::Notice(Notice::Ended(result)) => return result,
                    Output::Notice(_) => {}
                }
            }
        }
        (self.mode, self.outputs) = (Mode::Serving, deferred);
        Ok(())
    }
}

/// Commits the blocks as they were read, and asks for nothing.
fn unchanged(Turn { blocks, .. }: Turn, index: &impl Index) -> Proposal {
    let unused = blocks.ids().iter().filter(|&&block| !index.is_used(block));
    let unused = unused.map(|block| block.0).collect();
    let (changes, reads, cost, work, is_full, is_rushed, is_awaited) = Default::default();
    Proposal { blocks, changes, unused, reads, cost, work, is_full, is_rushed, is_awaited }
}
