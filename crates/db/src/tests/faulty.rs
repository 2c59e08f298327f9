//! Faults that break a rule of privacy while every answer stays right. Each is planted from outside,
//! in the state or in a message between two steps, so the engine has no branch for any.

use std::cell::Cell;
use std::collections::BTreeMap;

use rand_chacha::ChaCha20Rng;
use tacit_epoch::faults::{drop_open_intent, forest, unpad_commit};
use tacit_epoch::{
    Clock, Cover, Deadline, Driver, Identity, Job, NextBatch, Notice, Outcome, Policy, Proposal,
    Recorder, Status, Timer,
};
use tacit_kv::records::Pass;
use tacit_oram::faults::{label, open_unverified, relabel, skip_own_path, sort_dummies};
use tacit_oram::{BlockId, EpochBlocks};
use tacit_store::Store;

use super::sim::{Follower, rng};
use crate::engine::Engine;
use crate::executor::Message;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The control: the same threads as with a fault, and nothing else.
    None,
    /// A block keeps its label after an access.
    NoRelabelling,
    /// A block in the stash has a random path read.
    RandomPathForStashHit,
    /// A bucket's dummies are read in the order of their positions.
    DummiesInOrder,
    /// A commit holds only its real blocks.
    UnpaddedCommit,
    /// A block that is asked for twice in a batch has its path read twice.
    DuplicatesNotReplaced,
    /// Recovery drops the open intent.
    NoIntentReplay,
    /// A dummy that fails its seal is let through.
    DummyUnverified,
    /// A read of a block that the last epoch had is answered with no access.
    CacheHitsAnsweredEarly,
    /// A burst stops as soon as its work is done.
    BurstStopsEarly,
    /// A batch is twice as wide if the last was full.
    WidthFollowsWork,
    /// A burst's record leaves as soon as it is ready.
    NoDelay,
    /// It leaves a little later for each place that work took.
    DelayFollowsWork,
}

thread_local! {
    static PLANTED: Cell<Option<Fault>> = const { Cell::new(None) };
}

impl Fault {
    /// Runs `test` with the fault planted in each server that it opens on this thread.
    pub fn during<T>(self, test: impl FnOnce() -> T) -> T {
        PLANTED.set(Some(self));
        let result = test();
        PLANTED.set(None);
        result
    }
}

/// The state to take the log over with, if the fault is in that.
pub fn recovered<'a>(store: &'a dyn Store, identity: &Identity) -> Option<Follower<'a>> {
    (PLANTED.get() == Some(Fault::NoIntentReplay)).then(|| {
        let mut follower = Follower::new(store, identity, || Ok(())).unwrap();
        drop_open_intent(&mut follower.state);
        follower
    })
}

/// A policy whose answers are changed on their way to the driver.
struct Leaky(Box<dyn Policy>, Fault);

/// The policy with its fault, if the fault is in that.
pub fn leaky(policy: Box<dyn Policy>) -> Box<dyn Policy> {
    PLANTED.get().into_iter().fold(policy, |policy, fault| Box::new(Leaky(policy, fault)))
}

impl Policy for Leaky {
    fn next(&mut self, status: &Status, now: u64) -> Option<NextBatch> {
        let mut next = self.0.next(status, now)?;
        if let (NextBatch::Padded { reads, deadline: Some(deadline), .. }, Some(last)) =
            (&mut next, status.open)
        {
            match self.1 {
                Fault::BurstStopsEarly if !status.has_work => *reads = 0,
                Fault::WidthFollowsWork if last.work >= *reads => *reads *= 2,
                Fault::NoDelay => *deadline = Deadline::after(now, (1, 1), 0, deadline.rung),
                Fault::DelayFollowsWork => deadline.due += last.work as u64,
                _ => {}
            }
        }
        Some(next)
    }

    fn cover(&self) -> Cover {
        self.0.cover()
    }

    fn largest_batch(&self) -> Option<usize> {
        self.0.largest_batch()
    }

    fn start(&mut self, now: u64, recorder: &Recorder) {
        self.0.start(now, recorder);
    }
}

/// One server's fault, if it has one, and what that must remember.
pub struct Planted {
    fault: Option<Fault>,
    rng: ChaCha20Rng,
    first_labels: BTreeMap<BlockId, u64>,
    duplicates: u32,
    last_blocks: EpochBlocks,
}

impl Planted {
    /// With a fault the executor keeps to its own thread, so that its messages can be intercepted.
    pub fn new(engine: &mut Engine) -> Self {
        let (fault, (first_labels, duplicates, last_blocks)) = (PLANTED.get(), Default::default());
        engine.is_inline &= fault.is_none();
        Self { fault, rng: rng(0), first_labels, duplicates, last_blocks }
    }

    pub fn on_proposal(&mut self, driver: &mut Driver, proposal: &mut Proposal) {
        let asked: Vec<_> = proposal.reads.iter().flatten().copied().collect();
        match self.fault {
            Some(Fault::NoRelabelling) => {
                let forest = forest(driver);
                for block in asked {
                    self.first_labels.entry(block).or_insert(label(forest, block).unwrap());
                }
                self.first_labels.iter().for_each(|(&block, &first)| relabel(forest, block, first));
            }
            Some(Fault::RandomPathForStashHit) => {
                asked.iter().for_each(|&block| skip_own_path(forest(driver), block, &mut self.rng));
            }
            Some(Fault::DummiesInOrder) => sort_dummies(forest(driver)),
            Some(Fault::UnpaddedCommit) => unpad_commit(driver, proposal),
            // The forest itself replaces duplicates, so each becomes an empty block on the same path.
            Some(Fault::DuplicatesNotReplaced) => {
                let forest = forest(driver);
                for read in proposal.reads.iter_mut().filter(|read| read.is_none()) {
                    self.duplicates = self.duplicates % 256 + 1;
                    let empty = BlockId(forest.geometry().blocks - self.duplicates);
                    relabel(forest, empty, label(forest, asked[0]).unwrap());
                    *read = Some(empty);
                }
            }
            _ => {}
        }
    }

    pub fn before_executor(&mut self, engine: &Engine, clock: Clock) {
        if self.fault != Some(Fault::CacheHitsAnsweredEarly) {
            return;
        }
        let runner = &mut engine.executor.lock().scheduler.runner;
        for message in engine.to_executor.drain().collect::<Vec<_>>() {
            match message {
                Message::Submit(mut submission) => {
                    let cached = Pass::Real(&self.last_blocks);
                    let result = runner.run(&mut submission, 0, clock.unix, cached, None);
                    if runner.effects.stalled || runner.effects.may_write() {
                        engine.to_executor.push(Message::Submit(submission));
                    } else {
                        submission.push_result(result);
                        submission.settle();
                    }
                }
                message => {
                    if let Message::Notice(Notice::Turn(turn)) = &message
                        && turn.blocks.slots() > 0
                    {
                        self.last_blocks = turn.blocks.clone();
                    }
                    engine.to_executor.push(message);
                }
            }
        }
    }

    pub fn run(
        &self,
        engine: &Engine,
        job: &Job,
        timer: &dyn Timer,
    ) -> tacit_epoch::Result<Outcome> {
        match job {
            Job::Read(reads) if self.fault == Some(Fault::DummyUnverified) => {
                let bytes = engine.log.store.read_ranges(reads.ranges())?;
                Ok(Outcome::Read(open_unverified(reads, bytes)?, timer.now().micros))
            }
            job => engine.run(job, timer),
        }
    }
}
