//! The pace at which an epoch runs when there is work.
//!
//! Submissions, outcomes and the time go in, and jobs come out. One foreground job runs at a time:
//! the append of a record, or the reads of its intent. Under load each record carries one epoch's
//! commit and the next one's intent. A job that fails is run again unchanged, for as long as it
//! takes, so the state never has to be rolled back: clients get errors meanwhile.

use rand_chacha::ChaCha20Rng;
use tacit_audit::{Cue, Event};
use tacit_log::{Durable, SealedRecord};
use tacit_oram::{Batch, Commit, Fault, Intent, Opened};

use super::checkpoint::Checkpointer;
use super::pieces::{Contents, save_rows};
use super::{Clock, Committed, Desk, Job, Keeper, MIN_SHARE, Outcome, Room, State, Stats, Tenure};
use crate::{Error, Result, Traffic};

/// Batches shrink when their reads take longer than this, and grow when they take a quarter of it.
const SLOW_READS_MS: u64 = 1000;
/// The largest batch before the store's speed is known.
const FIRST_BATCH: usize = 1024;

enum Phase {
    /// The state is what the last record says, and no intent is open.
    Idle,
    /// The same, but the last record's intent is open: its reads are yet to be sent, or under way.
    Reading { intent: Intent },
    /// An epoch has run, and its commit of this many accesses waits for a record.
    Executed(Commit, usize),
    /// A record is under way.
    Appending(SealedRecord, Intent),
}

pub struct Engine {
    pub desk: Desk,
    pub keeper: Keeper,
    /// Whether a piece is sent as soon as it is sealed, as before a clock starts.
    pub hurries: bool,
    /// Whether it makes accesses of its own when a growth step or a drain waits for evictions.
    pub pads: bool,
    /// Whether it makes them in any case, so that all is sealed anew.
    pub renews: bool,
    /// How many the last batch had, if it had no others.
    idle_padding: usize,
    phase: Phase,
    /// The largest batch for now, by the store's speed.
    batch_limit: usize,
    background_jobs: usize,
    ended: Option<Result<()>>,
    /// Empty but for [`Fault::CacheHitsAnsweredEarly`].
    cache: Batch,
}

impl Engine {
    /// Starts on a recovered state. An open intent is repeated before anything else.
    pub fn new(state: State, tenure: Tenure, mut rng: ChaCha20Rng, patience_ms: u64) -> Self {
        let State { layout, keys, mut forest, records, pieces, mut open, .. } = state;
        if Fault::NoIntentReplay.is_planted() {
            open = Intent::default();
            forest.commit(Batch::default(), &mut rng);
        }
        Self {
            batch_limit: forest.geometry().max_batch().min(FIRST_BATCH),
            desk: Desk::new(records, patience_ms),
            keeper: Keeper::new(
                forest,
                Checkpointer::new(layout, keys, pieces),
                &open,
                tenure,
                rng,
            ),
            hurries: false,
            pads: false,
            renews: false,
            idle_padding: 0,
            phase: Phase::after(open),
            background_jobs: 0,
            ended: None,
            cache: Batch::default(),
        }
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.phase, Phase::Idle)
    }

    /// How the engine ended, once it has.
    pub fn ended(&self) -> Option<&Result<()>> {
        self.ended.as_ref()
    }

    pub fn stats(&self, traffic: Traffic) -> Stats {
        Stats::default().with_desk(&self.desk).with_keeper(&self.keeper, traffic)
    }

    /// The next job for a background thread.
    pub fn background(&mut self) -> Option<Job> {
        if self.ended.is_some() {
            return None;
        }
        let may_snapshot =
            !self.desk.stopping && matches!(self.phase, Phase::Idle | Phase::Reading { .. });
        let job = if self.keeper.owes_collection() && !self.keeper.is_collecting {
            self.keeper.is_collecting = true;
            Some(Job::Collect(self.keeper.take_collection()))
        } else {
            may_snapshot.then(|| self.snapshot())?
        };
        job.inspect(|_| self.background_jobs += 1)
    }

    /// The next job that needs the state to hold nothing newer than the log.
    fn snapshot(&mut self) -> Option<Job> {
        let (keeper, records) = (&mut self.keeper, &self.desk.scheduler.runner.records);
        if let Some(eviction) = keeper.start_eviction() {
            keeper.cue(Cue::WriteBuckets);
            return Some(Job::Evict(eviction));
        }
        let accesses = keeper.forest.accesses();
        let contents = |note: &_| {
            Contents::Taken(save_rows(records.space.links(), note), records.directory.freeze())
        };
        keeper.start_piece(accesses, contents).or_else(|| {
            // Sealing takes longer the more keys there are, so the piece waits for its time.
            let Checkpointer { layout, started_at, .. } = &keeper.checkpointer;
            let is_time = accesses >= started_at + layout.piece_period() / 4
                || keeper.checkpointer.is_behind(&keeper.forest);
            let job = (is_time || self.hurries).then(|| keeper.checkpointer.send())?;
            job.inspect(|_| keeper.cue(Cue::WritePiece))
        })
    }

    /// The next foreground job.
    pub fn foreground(&mut self, clock: Clock) -> Option<Job> {
        if self.ended.is_some() {
            return None;
        }
        self.desk.wind_down();
        if Fault::CacheHitsAnsweredEarly.is_planted() && self.is_idle() {
            self.desk.scheduler.runner.answer_from(&self.cache, clock.unix);
        }
        let has_work = self.is_idle() && self.has_work();
        let job = match &mut self.phase {
            Phase::Appending(..) => return None,
            Phase::Reading { intent } => {
                Ok(Job::Read(self.keeper.forest.reads(intent, self.keeper.proof.take()?)))
            }
            Phase::Executed(commit, accesses) => {
                let (commit, accesses) = (std::mem::take(commit), *accesses);
                self.next_record(commit, accesses, clock)
            }
            Phase::Idle if has_work => self.next_record(Commit::default(), 0, clock),
            Phase::Idle => {
                if self.desk.stopping && self.background_jobs == 0 {
                    self.ended = Some(Ok(()));
                } else if self.desk.stopping || self.desk.scheduler.has_waiting() {
                    self.desk.waiting_since.get_or_insert(clock.steady);
                }
                return None;
            }
        };
        self.desk.waiting_since = Some(clock.steady);
        job.inspect_err(|error| self.halt(error.clone())).ok()
    }

    fn has_work(&self) -> bool {
        let Self { keeper, desk, .. } = self;
        keeper.evictions_written() > keeper.forest.evictions()
            || keeper.checkpointer.has_note()
            || (desk.scheduler.has_waiting() || self.must_pad()) && self.has_room()
            || !desk.stopping && keeper.next_layout(self.wanted_blocks()).is_some()
    }

    fn wanted_blocks(&self) -> u32 {
        self.desk.scheduler.runner.records.wanted_blocks()
    }

    fn must_pad(&self) -> bool {
        let Self { keeper, desk, pads, .. } = self;
        *pads
            && !desk.stopping
            && (self.renews
                || keeper.layout().needs_evictions(&keeper.forest, self.wanted_blocks()))
    }

    /// The blind writes to add to a batch of `reads`. Clients keep most of the speed, and while none
    /// comes the batches double.
    fn padding(&mut self, reads: usize) -> usize {
        let idle = if reads == 0 { (2 * self.idle_padding).clamp(1, self.batch_limit) } else { 0 };
        self.idle_padding = idle;
        match self.must_pad() {
            true if self.desk.records().lacks_room => usize::MAX,
            true => idle + reads.div_ceil(2),
            false => 0,
        }
    }

    /// Whether the background work is near enough for another batch.
    fn has_room(&self) -> bool {
        let Keeper { forest, checkpointer, .. } = &self.keeper;
        forest.room() >= self.batch_limit / 2 && !checkpointer.is_behind(forest)
    }

    fn next_record(&mut self, blocks: Commit, accesses: usize, clock: Clock) -> Result<Job> {
        let notes = self.keeper.take_notes(u64::MAX, true, self.wanted_blocks());
        notes.layout.iter().for_each(|layout| self.desk.records().reshape(layout));
        let mut intent = Intent::default();
        if self.has_room() {
            let (budget, scheduler) =
                (self.keeper.forest.room().min(self.batch_limit), &mut self.desk.scheduler);
            let room = Room::on_demand(budget, self.batch_limit / 2);
            let plan = scheduler.has_waiting().then(|| scheduler.plan(room, clock.unix, &|| false));
            let reads = plan.map_or(Vec::new(), |plan| plan.reads);
            let writes = self.padding(reads.len()).min(budget - reads.len());
            intent = self.keeper.forest.plan(&reads, writes as u32, &mut self.keeper.rng)?;
        }
        let committed = Committed { blocks, changes: self.desk.records().take_changes(), accesses };
        let (record, intent) = self.keeper.seal(committed, notes, intent, None);
        (self.phase, self.desk.is_durable) = (Phase::Appending(record.clone(), intent), false);
        Ok(Job::Append(record))
    }

    /// Takes the outcome of a job.
    pub fn complete(&mut self, outcome: Outcome, clock: Clock) {
        match outcome {
            _ if self.ended.is_some() => {}
            Outcome::Appended(durable) => self.appended(durable),
            Outcome::Read(opened) => {
                self.execute(&opened, clock).unwrap_or_else(|error| self.halt(error));
            }
            outcome => {
                self.keeper.complete(outcome);
                self.background_jobs -= 1;
            }
        }
    }

    fn appended(&mut self, durable: Durable) {
        let Phase::Appending(record, intent) = std::mem::replace(&mut self.phase, Phase::Idle)
        else {
            unreachable!("only the record under way can become durable");
        };
        self.desk.confirm();
        self.keeper.appended(&record, durable);
        self.phase = Phase::after(intent);
        self.desk.made_progress();
    }

    fn execute(&mut self, opened: &Opened, clock: Clock) -> Result<()> {
        let Phase::Reading { intent } = &self.phase else {
            unreachable!("only the open intent can be read");
        };
        let (accesses, Keeper { forest, rng, .. }) = (intent.accesses(), &mut self.keeper);
        let (batch, unused) = self.desk.execute(forest.fetch(intent, opened)?, clock);
        if Fault::CacheHitsAnsweredEarly.is_planted() {
            self.cache = batch.clone();
        }
        self.phase = Phase::Executed(forest.commit(batch, rng), accesses);
        unused.into_iter().for_each(|block| forest.discard(block));

        let took = clock.steady - self.desk.waiting_since.unwrap_or(clock.steady);
        if took > SLOW_READS_MS && accesses > MIN_SHARE {
            self.batch_limit = (accesses / 2).max(2 * MIN_SHARE);
        } else if took < SLOW_READS_MS / 4 {
            self.batch_limit =
                self.batch_limit.max(2 * accesses).min(forest.geometry().max_batch());
        }
        self.desk.made_progress();
        Ok(())
    }

    /// Takes an error from a job, which will be run again unless this ends the engine.
    pub fn failed(&mut self, error: Error) {
        self.keeper.recorder.record(|| Event::Failed);
        if error.is_fatal() {
            self.halt(error);
        } else {
            self.desk.trouble = Some(error);
        }
    }

    /// Ends the transactions that have taken too long, and starts an outage if the store has.
    pub fn tick(&mut self, clock: Clock) {
        if self.desk.tick(clock, self.is_idle()) && self.desk.stopping {
            self.ended.get_or_insert(Ok(()));
        }
    }

    /// Stops for good.
    pub fn halt(&mut self, error: Error) {
        self.desk.halt(&error);
        self.ended.get_or_insert(Err(error));
    }
}

impl Phase {
    /// The phase once the record with `intent` is durable.
    fn after(intent: Intent) -> Self {
        if intent.accesses() == 0 { Self::Idle } else { Self::Reading { intent } }
    }
}
