//! The epoch driver: the one state machine that sends records and reads, at every pace.
//!
//! An epoch goes through the phases below in order, and each record carries one epoch's commit and the
//! next one's intent. One foreground job runs at a time: the append of a record, or the reads of its
//! intent. A job that fails is run again unchanged, so the state is never rolled back.
//!
//! All times are in microseconds.

use tacit_audit::{Counts, Cue};
use tacit_log::{Durable, SealedRecord};
use tacit_oram::{EpochBlocks, Intent, Opened, Reads};

use crate::maintenance::MaintenanceScheduler;
use crate::pace::{Cover, LastBatch, NextBatch, OnDemand, Status, Urgency};
use crate::record::{LogRecord, changes_room, pad};
use crate::{
    Cost, Deadline, Demand, IndexSnapshot, Input, Job, Lateness, MIN_SHARE, Notice, Outcome,
    Output, PieceNote, Policy, Proposal, Reconfig, Result, Rung, Size, StorageEngine, Turn,
    allowed,
};

/// How many unused blocks the forest forgets for each access, where a deadline limits the time.
const DISCARDS_PER_ACCESS: usize = 4;
/// The same where none does.
const UNHURRIED_DISCARDS_PER_ACCESS: usize = 64;

enum Phase {
    /// No intent is open, and the policy wants no record.
    Idle,
    /// The executor has its turn. With a deadline, these are the blocks as they were read.
    Executing(NextBatch, EpochBlocks),
    /// The record waits for its deadline.
    Sealed(SealedRecord, Intent, Counts),
    /// It left at this time.
    Appending(SealedRecord, Intent, u64),
    /// The intent is durable, so its reads may leave.
    Logged(Intent, Reads),
    /// They left at this time.
    Reading(Intent, u64),
    Ended,
}

impl Phase {
    fn logged(storage: &StorageEngine, intent: Intent, durable: Durable) -> Self {
        let reads = (intent.accesses() > 0).then(|| storage.forest.reads(&intent, durable));
        reads.map_or(Self::Idle, |reads| Self::Logged(intent, reads))
    }
}

/// What to do next in the foreground.
pub enum Next {
    /// Run this until it works, and report each try as an [`Input::Done`].
    Run(Job),
    /// Nothing until this time, or until the next input.
    Wait(Option<u64>),
}

/// What the driver is run for, which decides the work that it makes for itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Committing the intent that the last writer left open. It makes no accesses of its own.
    Recovering,
    /// The same, and finishing the background work that is due, so that a clock can start.
    Flushing,
    /// Serving clients. It makes accesses of its own when growth or a drain waits for evictions.
    Serving,
    /// Making accesses until nothing that an earlier key sealed is needed.
    Rekeying,
}

/// Gives what a piece holds of the executor's index, in a store of so many blocks, as it was after so
/// many proposals.
pub type IndexSource<'a> = &'a dyn Fn(&PieceNote, u32, u64) -> IndexSnapshot;

/// Turns proposals into records and reads, when and in the sizes that its [`Policy`] says.
pub struct Driver {
    /// What it has to send, oldest first.
    pub outputs: Vec<Output>,
    pub(crate) mode: Mode,
    pub(crate) storage: StorageEngine,
    phase: Phase,
    policy: Box<dyn Policy>,
    maintenance: MaintenanceScheduler,
    reconfig: Reconfig,
    demand: Demand,
    proposal: Option<Proposal>,
    /// How many proposals have been committed at this pace.
    proposals: u64,
    /// The batch of the last record.
    pub(crate) last: LastBatch,
    /// The deadline of the next record, or of the one under way.
    deadline: Option<Deadline>,
    /// Where batches are padded, no request follows the last record before this time.
    held_until: u64,
    /// Where they are not, the next record waits until this time for slow background work.
    not_before: u64,
    lateness: Lateness,
    is_stalled: bool,
}

impl Driver {
    /// Starts on demand, on a log that has been taken over. An open intent is repeated first.
    pub(crate) fn new(storage: StorageEngine, open: Intent, durable: Durable) -> Self {
        let policy = Box::new(OnDemand::new(storage.forest.geometry().max_batch()));
        Self {
            mode: Mode::Recovering,
            outputs: Vec::new(),
            maintenance: MaintenanceScheduler::new(&storage, &*policy),
            policy,
            last: LastBatch::first(open.accesses()),
            phase: Phase::logged(&storage, open, durable),
            storage,
            reconfig: Reconfig::default(),
            demand: Demand::default(),
            proposal: None,
            proposals: 0,
            deadline: None,
            held_until: 0,
            not_before: 0,
            lateness: Lateness::default(),
            is_stalled: false,
        }
    }

    /// Goes on at another pace.
    ///
    /// # Panics
    /// Unless it has come to rest in [`Mode::Flushing`].
    pub fn set_policy(&mut self, mut policy: Box<dyn Policy>, now: u64) {
        assert!(self.is_idle() && self.maintenance.is_idle(), "a pace starts with no work due");
        policy.start(now, &self.storage.recorder);
        self.maintenance = MaintenanceScheduler::new(&self.storage, &*policy);
        (self.policy, self.proposals) = (policy, 0);
    }

    /// The forest and the log.
    pub fn storage(&self) -> &StorageEngine {
        &self.storage
    }

    /// The rung that its pace is on, if that has any.
    pub fn rung(&self) -> Option<Rung> {
        self.policy.rung()
    }

    /// How well its deadlines are kept.
    pub fn lateness(&self) -> Lateness {
        self.lateness
    }

    /// Whether no intent is open and no record is under way.
    pub fn is_idle(&self) -> bool {
        matches!(self.phase, Phase::Idle)
    }

    fn is_padded(&self) -> bool {
        self.policy.cover() != Cover::None
    }

    /// Takes an input. Call [`Driver::poll`] afterwards.
    pub fn handle(&mut self, input: Input, now: u64) {
        match input {
            _ if matches!(self.phase, Phase::Ended) => {}
            Input::Proposal(proposal) => self.proposal = Some(proposal),
            Input::Demand(demand) => self.demand = demand,
            Input::Reconfigure(mut reconfig) => {
                // A timetable counts on the period of pieces that it began with.
                reconfig.has_rare_pieces &= !self.is_padded();
                self.reconfig.update(reconfig);
            }
            Input::Done(Ok(Outcome::Appended(durable))) => self.appended(durable, now),
            Input::Done(Ok(Outcome::Read(opened, answered))) => {
                self.fetched(&opened, answered).unwrap_or_else(|error| self.end(Err(error)));
            }
            Input::Done(Ok(outcome)) => self.maintained(outcome, now),
            Input::Done(Err(error)) => {
                self.storage.recorder.record(|| tacit_audit::Event::Failed);
                if error.is_fatal() {
                    self.end(Err(error))
                } else {
                    self.notify(Notice::Failed(error))
                }
            }
        }
    }

    /// Does all that can be done at this time.
    pub fn poll(&mut self, now: u64, index: IndexSource<'_>) -> Next {
        if matches!(self.phase, Phase::Ended) {
            return Next::Wait(None);
        }
        let is_last = self.is_idle()
            && self.demand.is_stopping
            && !(self.policy.cover() == Cover::Bursts && self.has_work());
        // Only in these phases do the forest and the index hold nothing newer than the log.
        if matches!(self.phase, Phase::Idle | Phase::Logged(..) | Phase::Reading(..)) {
            let is_flushing = matches!(self.mode, Mode::Flushing | Mode::Rekeying);
            let index = |note: &_, blocks| index(note, blocks, self.proposals);
            self.held_until +=
                self.maintenance.start_due(&mut self.storage, index, is_flushing, is_last);
        }
        if self.is_padded() && now < self.held_until {
            return Next::Wait(Some(self.held_until));
        }
        self.outputs.extend(self.maintenance.take_jobs(is_last, now).map(Output::Job));
        self.advance(now).unwrap_or_else(|error| {
            self.end(Err(error));
            Next::Wait(None)
        })
    }

    fn advance(&mut self, now: u64) -> Result<Next> {
        if self.is_idle() {
            self.next_epoch(None, now);
        }
        let (seal_at, due) =
            self.deadline.map_or((0, self.not_before), |it| (it.seal_at(), it.due));
        let (phase, next) = match std::mem::replace(&mut self.phase, Phase::Ended) {
            phase @ Phase::Executing(..) if now < seal_at && self.proposal.is_none() => {
                (phase, Next::Wait(Some(seal_at)))
            }
            Phase::Executing(next, blocks) if self.may_seal() => {
                self.phase = self.seal(next, blocks, now)?;
                return self.advance(now);
            }
            phase @ Phase::Sealed(..) if now < due => (phase, Next::Wait(Some(due))),
            Phase::Sealed(record, intent, counts) => {
                self.storage.recorder.cue(Cue::Record(counts));
                // A burst has no rate to fall behind.
                let deadline = self.deadline.filter(|_| self.policy.cover() == Cover::Clock);
                deadline.inspect(|deadline| self.lateness.count(deadline, now));
                (Phase::Appending(record.clone(), intent, now), Next::Run(Job::Append(record)))
            }
            Phase::Logged(intent, reads) => {
                (Phase::Reading(intent, now), Next::Run(Job::Read(reads)))
            }
            phase => (phase, Next::Wait(None)),
        };
        self.phase = phase;
        Ok(next)
    }

    /// Asks the policy for the next batch, and gives the executor its turn on the open one's blocks.
    fn next_epoch(&mut self, blocks: Option<EpochBlocks>, now: u64) {
        let Self { storage, maintenance, demand, .. } = &*self;
        let late = self.proposal.as_ref().map(Proposal::least_width);
        let status = Status {
            open: blocks.as_ref().map(|_| self.last),
            has_work: self.has_work(),
            has_open_work: demand.is_open && !demand.is_stopping,
            least_width: self
                .last
                .used
                .map(Cost::least_width)
                .or(late)
                .unwrap_or(self.last.accesses),
            needs_record: blocks.is_some()
                || maintenance.needs_record(storage)
                || !demand.is_stopping
                    && self.reconfig.next(storage, self.pressing_size()).is_some(),
            install_time: maintenance.install_time(storage),
            is_patient: demand.is_patient,
            is_stopping: demand.is_stopping,
            room: maintenance.room(storage),
            upkeep: maintenance.upkeep(storage, self.last.accesses, now),
            hold: match self.mode == Mode::Serving && !demand.is_stopping {
                true => maintenance.hold(storage, self.last.accesses, now),
                false => 0,
            },
        };
        let Some(next) = self.policy.next(&status, now) else {
            assert!(blocks.is_none(), "an intent is never abandoned");
            return self.rest();
        };
        let (mut blocks, mut as_read) = (blocks.unwrap_or_default(), EpochBlocks::default());
        (self.deadline, self.is_stalled) = (None, false);
        if let NextBatch::AsProposed { hold, .. } = next {
            self.not_before = if hold == 0 { 0 } else { now + hold };
        } else if let NextBatch::Padded { largest, deadline, .. } = next {
            (self.deadline, as_read) = (deadline, blocks.clone());
            self.deadline.iter_mut().for_each(|deadline| deadline.postpone_for(now));
            // If the proposal comes late, a later and perhaps smaller batch must commit it.
            blocks.resize(blocks.slots().min(largest).max(blocks.ids().len()));
        }
        // An executor that is still at an earlier turn has planned nothing for these blocks.
        if self.last.used.is_some() {
            let (budget, deadline) = (next.budget(), self.deadline);
            self.notify(Notice::Turn(Turn { blocks, budget, start: now, deadline }));
        }
        self.phase = Phase::Executing(next, as_read);
    }

    /// Stays idle, or ends if that is asked for and no job is running.
    fn rest(&mut self) {
        if self.demand.is_stopping && self.maintenance.is_idle() {
            self.end(Ok(()));
        } else if (self.demand.is_stopping || self.demand.is_waiting) && !self.is_stalled {
            self.is_stalled = true;
            self.notify(Notice::Stalled);
        }
    }

    fn has_work(&self) -> bool {
        self.demand.is_waiting
            || self.proposal.as_ref().is_some_and(|late| late.is_awaited)
            || self.urgency() != Urgency::None
    }

    /// The size that it makes records and accesses of its own to reach. Where batches are padded,
    /// growth that no client waits for goes with other work, or it would show how full the store is.
    fn pressing_size(&self) -> Size {
        if self.is_padded() && !self.demand.needs_growth {
            Size::default()
        } else {
            self.demand.size
        }
    }

    /// How much it needs accesses for the sake of the evictions that they bring.
    fn urgency(&self) -> Urgency {
        let Self { storage, demand, .. } = self;
        let is_needed = match self.mode {
            Mode::Recovering | Mode::Flushing => false,
            Mode::Rekeying if !storage.is_rekeyed => true,
            _ => storage.layout.needs_evictions(&storage.forest, self.pressing_size().blocks),
        };
        match is_needed && !demand.is_stopping {
            true if demand.needs_growth => Urgency::High,
            true => Urgency::Low,
            false => Urgency::None,
        }
    }

    fn may_seal(&self) -> bool {
        (self.deadline.is_some() || self.proposal.is_some())
            && self.maintenance.is_ready(&self.storage)
    }

    /// Seals the next record: with the proposal if that is here and fits, and otherwise with the
    /// blocks as they were read and an intent of padding.
    fn seal(&mut self, next: NextBatch, mut blocks: EpochBlocks, now: u64) -> Result<Phase> {
        let (slots, budget, is_padded) = (self.last.accesses, next.budget(), self.is_padded());
        // However small a padded batch is, its record has room for the longest key.
        let room = changes_room(slots + if is_padded { MIN_SHARE } else { 0 });
        // It may be left from a wider burst, and must not decide the width of this one.
        if let Some(late) = self.proposal.as_mut().filter(|_| self.last.used.is_none()) {
            late.drop_padding();
        }
        let proposal = self.proposal.take_if(|it| {
            it.blocks.ids().len() <= slots && it.changes.len() <= room && it.cost.fits(budget.all)
        });
        assert!(proposal.is_some() || is_padded, "a proposal must fit its turn");
        let (mut changes, mut reads, mut work, mut is_full) = (Vec::new(), Vec::new(), 0, true);
        let used = proposal.as_ref().map(|proposal| proposal.cost);
        let is_rushed = proposal.as_ref().is_some_and(|proposal| proposal.is_rushed);
        let time = proposal.as_ref().map_or(0, |proposal| proposal.time);
        if let Some(proposal) = proposal {
            Proposal { blocks, changes, reads, work, is_full, .. } = proposal;
            self.storage.mark_unused(blocks.ids(), &proposal.unused);
            self.proposals += 1;
        }
        blocks.resize(slots);
        pad(&mut changes, room, time);
        let discards = if is_padded { DISCARDS_PER_ACCESS } else { UNHURRIED_DISCARDS_PER_ACCESS };
        let commit = self.storage.commit(blocks, discards * slots);

        let (evicted, piece) = self.maintenance.take_due(&self.storage);
        let evictions = self.storage.install(evicted, piece);
        let may_reshape = !matches!(next, NextBatch::Padded { may_reshape: false, .. });
        let layout = self.reconfig.next(&self.storage, self.demand.size).filter(|_| may_reshape);
        if let Some(layout) = &layout {
            self.storage.reshape(layout.clone());
            self.notify(Notice::Reshaped(layout.clone().into()));
        }

        let (read_count, writes) = match next {
            NextBatch::Padded { reads, writes, .. } => (reads, writes),
            NextBatch::AsProposed { accesses, .. } => {
                let padding = self.policy.padding(reads.len(), self.urgency());
                (reads.len(), padding.min(accesses - reads.len()))
            }
        };
        reads.resize(read_count, None);
        let intent = self.storage.plan(&reads, writes)?;
        let (due, rung) = self.deadline.map_or((now, 0), |it| (it.due, it.rung));
        // The driver's own needs fill any batch.
        let (accesses, is_urgent) = (intent.accesses(), self.urgency() != Urgency::None);
        let work = if is_urgent { accesses } else { work };
        self.last =
            LastBatch { accesses, used, work, is_full, is_rushed, due, ..LastBatch::default() };
        let record = LogRecord { commit, changes, evictions, piece, layout, intent };
        let counts = record.counts(is_padded.then_some((due, rung)));
        Ok(Phase::Sealed(self.storage.seal(&record), record.intent, counts))
    }

    fn appended(&mut self, durable: Durable, now: u64) {
        let Phase::Appending(record, intent, since) =
            std::mem::replace(&mut self.phase, Phase::Idle)
        else {
            unreachable!("only the record under way can become durable");
        };
        assert_eq!(durable.mark(), record.mark(), "the proof is for this record");
        let (has_proposal, has_intent) = (self.last.used.is_some(), intent.accesses() > 0);
        self.notify(Notice::Durable { has_proposal, has_intent });
        let retired: Vec<_> = self.storage.retiring.iter().map(|it| it.name.clone()).collect();
        self.outputs.extend((!retired.is_empty()).then_some(Output::Retired(retired)));
        self.storage.appended(&record, &durable);
        (self.last.append_time, self.held_until) =
            (now - since, now + allowed::reads(intent.reads()));
        self.phase = Phase::logged(&self.storage, intent, durable);
    }

    fn fetched(&mut self, opened: &Opened, now: u64) -> Result<()> {
        let Phase::Reading(intent, since) = &self.phase else {
            unreachable!("only the open intent can be read");
        };
        self.last.read_time = now.saturating_sub(*since);
        let blocks = self.storage.forest.fetch(intent, opened)?;
        self.next_epoch(Some(blocks), now);
        Ok(())
    }

    /// Takes the outcome of a background job. If the next record was waiting for it, that is late.
    fn maintained(&mut self, outcome: Outcome, now: u64) {
        let was_ready = self.maintenance.is_ready(&self.storage);
        self.maintenance.complete(&mut self.storage, outcome, now);
        if let (Phase::Executing(..), Some(deadline)) = (&self.phase, &mut self.deadline)
            && !was_ready
            && now > deadline.seal_at()
        {
            deadline.postpone_for(now);
        }
    }

    fn notify(&mut self, notice: Notice) {
        self.outputs.push(Output::Notice(notice));
    }

    fn end(&mut self, result: Result<()>) {
        self.phase = Phase::Ended;
        self.notify(Notice::Ended(result));
    }
}
