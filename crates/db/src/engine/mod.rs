//! The engine: a state machine that turns transactions into epochs. No I/O.
//!
//! Submissions, outcomes and the time go in, and jobs come out. One foreground job runs at a time:
//! the append of a record, or the reads of its intent. Under load each record carries one epoch's
//! commit and the next one's intent. A job that fails is run again unchanged, for as long as it
//! takes, so the state never has to be rolled back: clients get errors meanwhile.

mod carry;
mod checkpoint;
mod compaction;
mod execution;
mod job;
mod lane;
mod plan;
mod precedence;
mod runner;
mod scheduler;
mod state;
mod stats;
mod upkeep;

use std::sync::Arc;

use rand_chacha::ChaCha20Rng;
use tacit_log::{Chain, Durable, Garbage, Packer, Salt, SealedRecord};
use tacit_oram::{Commit, Forest, Intent, Opened};

pub use job::{Job, Outcome};
pub use lane::{Lane, Mode, Pipeline, Role, SessionId};
pub use runner::{Runner, Verdict};
pub use state::State;
pub use stats::Stats;

use crate::{Error, Result, Traffic};
use checkpoint::Checkpointer;
use scheduler::{MIN_SHARE, Scheduler};
use state::LogRecord;
use upkeep::Upkeep;

/// Batches shrink when their reads take longer than this, and grow when they take a quarter of it.
const SLOW_READS_MS: u64 = 1000;
/// The largest batch before the store's speed is known.
const FIRST_BATCH: usize = 1024;

/// The time, in milliseconds.
#[derive(Clone, Copy)]
pub struct Clock {
    /// Since the Unix epoch, for expiry.
    pub unix: u64,
    /// Since any moment, never going back, for time-outs.
    pub steady: u64,
}

/// A log that has just been taken over.
pub struct Tenure {
    pub chain: Chain,
    pub fence: SealedRecord,
    pub durable: Durable,
    pub packer: Packer,
    pub orphans: Vec<Garbage>,
}

enum Phase {
    /// The state is what the last record says, and no intent is open.
    Idle,
    /// The same, but the last record's intent is open: its reads are yet to be sent, or under way.
    Reading { intent: Intent, sent: bool },
    /// An epoch has run, and its commit of this many accesses waits for a record.
    Executed(Commit, usize),
    /// A record is under way.
    Appending(SealedRecord, Intent),
}

pub struct Engine {
    forest: Forest,
    scheduler: Scheduler,
    upkeep: Upkeep,
    chain: Chain,
    durable: Durable,
    rng: ChaCha20Rng,
    phase: Phase,
    /// The lanes whose results wait for their commit.
    replies: Vec<Lane>,
    /// The largest batch for now, by the store's speed.
    batch_limit: usize,
    background_jobs: usize,
    evicted_slots: u64,
    /// How long clients wait for a store that makes no progress, and since when they have.
    patience_ms: u64,
    waiting_since: Option<u64>,
    /// The last error from a job, and the cause of the outage if there is one.
    trouble: Option<Error>,
    outage: Option<Arc<str>>,
    stopping: bool,
    ended: Option<Result<()>>,
}

impl Engine {
    /// Starts on a recovered state. An open intent is repeated before anything else.
    pub fn new(state: State, tenure: Tenure, mut rng: ChaCha20Rng, patience_ms: u64) -> Self {
        let State { layout, keys, forest, records, pieces, open, .. } = state;
        let Tenure { chain, fence, durable, packer, orphans } = tenure;
        let mut upkeep = Upkeep::new(Checkpointer::new(layout, keys, pieces), packer, orphans);
        upkeep.logged(&fence, &durable, &chain, &forest, &mut rng);
        Self {
            batch_limit: forest.geometry().max_batch().min(FIRST_BATCH),
            forest,
            scheduler: Scheduler::new(records),
            upkeep,
            chain,
            durable,
            rng,
            phase: Phase::after(open),
            replies: Vec::new(),
            background_jobs: 0,
            evicted_slots: 0,
            patience_ms,
            waiting_since: None,
            trouble: None,
            outage: None,
            stopping: false,
            ended: None,
        }
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.phase, Phase::Idle)
    }

    pub fn has_waiting(&self) -> bool {
        self.scheduler.has_waiting()
    }

    /// How the engine ended, once it has.
    pub fn ended(&self) -> Option<&Result<()>> {
        self.ended.as_ref()
    }

    pub fn stats(&self, traffic: Traffic) -> Stats {
        Stats {
            slots_moved: self.evicted_slots + traffic.range_reads,
            traffic,
            outage: self.outage.is_some(),
            ..Stats::of_runner(&self.scheduler.runner)
                .with_forest(&self.forest, self.durable.mark())
        }
    }

    pub fn submit(&mut self, lane: Lane, clock: Clock) {
        let runner = &mut self.scheduler.runner;
        runner.clock = clock;
        match &self.outage {
            Some(cause) => runner.refuse(lane, &Error::Unavailable(Arc::clone(cause))),
            None if self.stopping || lane.transactions() == 0 => {
                runner.refuse(lane, &Error::closed())
            }
            None => runner.admit(lane),
        }
        self.answer();
    }

    pub fn cancel(&mut self, session: SessionId) {
        self.scheduler.cancel(session);
        self.answer();
    }

    pub fn set_idle_limit(&mut self, milliseconds: u64) {
        self.scheduler.runner.idle_limit_ms = milliseconds;
    }

    /// Settles the lanes that are finished, or holds them until what they saw is durable.
    fn answer(&mut self) {
        self.scheduler.runner.wake();
        let is_durable = matches!(self.phase, Phase::Idle | Phase::Reading { .. });
        for lane in self.scheduler.runner.finished.drain(..) {
            if lane.awaits_log && !is_durable { self.replies.push(lane) } else { lane.settle() }
        }
    }

    /// Finishes the epoch that is under way, and starts no other.
    pub fn stop(&mut self) {
        self.stopping = true;
    }

    /// The next job for a background thread.
    pub fn background(&mut self) -> Option<Job> {
        if self.ended.is_some() {
            return None;
        }
        let may_snapshot =
            !self.stopping && matches!(self.phase, Phase::Idle | Phase::Reading { .. });
        let job = self.upkeep.collect().or_else(|| {
            let (records, fence) = (&self.scheduler.runner.records, self.chain.fence().number);
            may_snapshot.then(|| {
                self.upkeep.snapshot(&mut self.forest, records, &self.durable, fence, &mut self.rng)
            })?
        });
        job.inspect(|_| self.background_jobs += 1)
    }

    /// The next foreground job.
    pub fn foreground(&mut self, clock: Clock) -> Option<Job> {
        if self.ended.is_some() {
            return None;
        }
        if self.stopping {
            self.scheduler.refuse(&Error::closed(), false, |_| true);
            self.answer();
            self.scheduler.runner.transactions.owed = 0;
        }
        let has_work =
            self.upkeep.has_notes(&self.forest) || self.scheduler.has_waiting() && self.has_room();
        let job = match &mut self.phase {
            Phase::Reading { sent: true, .. } | Phase::Appending(..) => return None,
            Phase::Reading { intent, sent } => {
                *sent = true;
                Ok(Job::Read(self.forest.reads(intent, &self.durable)))
            }
            Phase::Executed(commit, accesses) => {
                let (commit, accesses) = (std::mem::take(commit), *accesses);
                self.next_record(commit, accesses, clock)
            }
            Phase::Idle if has_work => self.next_record(Commit::default(), 0, clock),
            Phase::Idle => {
                if self.stopping && self.background_jobs == 0 {
                    self.ended = Some(Ok(()));
                } else if self.stopping || self.scheduler.has_waiting() {
                    self.waiting_since.get_or_insert(clock.steady);
                }
                return None;
            }
        };
        self.waiting_since = Some(clock.steady);
        job.inspect_err(|error| self.halt(error.clone())).ok()
    }

    /// Whether the background work is near enough for another batch.
    fn has_room(&self) -> bool {
        self.forest.room() >= self.batch_limit / 2
            && !self.upkeep.checkpointer.is_behind(&self.forest)
    }

    fn next_record(&mut self, commit: Commit, committed: usize, clock: Clock) -> Result<Job> {
        let (evictions, piece) =
            self.upkeep.take_notes(&mut self.forest, self.chain.tail().number + 1);
        let mut intent = Intent::default();
        if self.scheduler.has_waiting() && self.has_room() {
            let budget = self.forest.room().min(self.batch_limit);
            let accesses = self.scheduler.plan(budget, self.batch_limit / 2, clock.unix);
            intent = self.forest.plan(&accesses, &mut self.rng)?;
        }
        let changes = self.scheduler.runner.records.take_changes(committed);
        let content = LogRecord { commit, changes, evictions, piece, intent };
        let record = self.chain.seal(Salt::fresh(&mut self.rng), &content);
        self.phase = Phase::Appending(record.clone(), content.intent);
        Ok(Job::Append(record))
    }

    /// Takes the outcome of a job.
    pub fn complete(&mut self, outcome: Outcome, clock: Clock) {
        if self.ended.is_some() {
            return;
        }
        match outcome {
            Outcome::Appended(durable) => return self.appended(durable),
            Outcome::Read(opened) => {
                return self.execute(&opened, clock).unwrap_or_else(|error| self.halt(error));
            }
            Outcome::Evicted(evicted) => {
                self.evicted_slots += evicted.slots_moved;
                self.upkeep.evicted(evicted);
            }
            Outcome::PieceSealed(piece) => self.upkeep.checkpointer.sealed(piece),
            Outcome::PieceWritten(note) => self.upkeep.checkpointer.written(note),
            Outcome::Collected(held) => self.upkeep.collected(held),
        }
        self.background_jobs -= 1;
    }

    fn appended(&mut self, durable: Durable) {
        let Phase::Appending(record, intent) = std::mem::replace(&mut self.phase, Phase::Idle)
        else {
            unreachable!("only the record under way can become durable");
        };
        self.replies.drain(..).for_each(Lane::settle);
        self.upkeep.logged(&record, &durable, &self.chain, &self.forest, &mut self.rng);
        (self.durable, self.phase) = (durable, Phase::after(intent));
        self.made_progress();
    }

    fn execute(&mut self, opened: &Opened, clock: Clock) -> Result<()> {
        let Phase::Reading { intent, .. } = &self.phase else {
            unreachable!("only the open intent can be read");
        };
        let accesses = intent.accesses();
        self.scheduler.runner.clock = clock;
        let mut batch = self.scheduler.execute(self.forest.fetch(intent, opened)?);
        let unused = self.scheduler.runner.records.tidy(&mut batch);
        let commit = self.forest.commit(batch, &mut self.rng);
        unused.into_iter().for_each(|block| self.forest.discard(block));
        self.phase = Phase::Executed(commit, accesses);
        self.answer();

        let took = clock.steady - self.waiting_since.unwrap_or(clock.steady);
        if took > SLOW_READS_MS && accesses > MIN_SHARE {
            self.batch_limit = (accesses / 2).max(2 * MIN_SHARE);
        } else if took < SLOW_READS_MS / 4 {
            self.batch_limit =
                self.batch_limit.max(2 * accesses).min(self.forest.geometry().max_batch());
        }
        self.made_progress();
        Ok(())
    }

    fn made_progress(&mut self) {
        self.waiting_since = None;
        self.trouble = None;
        if self.outage.take().is_some() {
            tracing::info!("the store is answering again");
        }
    }

    /// Takes an error from a job, which will be run again unless this ends the engine.
    pub fn failed(&mut self, error: Error) {
        if error.is_fatal() {
            self.halt(error);
        } else {
            self.trouble = Some(error);
        }
    }

    /// Ends the transactions that have taken too long, and starts an outage if the store has.
    pub fn tick(&mut self, clock: Clock) {
        self.scheduler.runner.clock = clock;
        self.scheduler.tick();
        self.answer();
        let late = self
            .waiting_since
            .is_some_and(|since| clock.steady.saturating_sub(since) >= self.patience_ms);
        if !late || self.ended.is_some() {
            return;
        }
        let cause = match &self.trouble {
            Some(error @ Error::Log(tacit_log::Error::Damaged(_))) => error.to_string(),
            Some(error) => format!("the store is failing: {error}"),
            None => "the store is not answering, or is too slow to keep up".to_owned(),
        };
        if self.outage.is_none() {
            tracing::error!("refusing commands, because {cause}");
        }
        // A long transaction waits for an eviction that is only slow, or it could never finish.
        let only_slow = self.is_idle() && self.trouble.is_none();
        self.fail(cause.into(), |lane| !(only_slow && lane.long));
        if self.stopping {
            self.ended = Some(Ok(()));
        }
    }

    /// Stops for good.
    pub fn halt(&mut self, error: Error) {
        self.fail(error.to_string().into(), |_| true);
        self.ended.get_or_insert(Err(error));
    }

    fn fail(&mut self, cause: Arc<str>, doomed: impl Fn(&Lane) -> bool) {
        self.scheduler.refuse(&Error::Unavailable(Arc::clone(&cause)), true, doomed);
        self.answer();
        for lane in std::mem::take(&mut self.replies) {
            self.scheduler.runner.abandon(&lane);
            lane.spoil(&Error::Unknown(Arc::clone(&cause)));
        }
        self.outage = Some(cause);
    }
}

impl Phase {
    /// The phase once the record with `intent` is durable.
    fn after(intent: Intent) -> Self {
        if intent.accesses() == 0 { Self::Idle } else { Self::Reading { intent, sent: false } }
    }
}
