//! Sharing an epoch among the waiting clients.

use std::sync::Arc;

use super::SessionId;
use super::carry::Carry;
use super::cost::{self, Paid};
use super::lane::{Lane, Mode, Role};
use super::plan::{Plan, Share};
use super::precedence::{AFTER_SETBACKS, Precedence};
use super::room::{MIN_SHARE, Price, Room};
use super::runner::Runner;
use crate::records::{Extent, Pass, Records, Stage, StageId};
use crate::{Error, MAX_TRANSACTION_BYTES, Map, Result, Set};

/// How many transactions may be spread over epochs at once. Each holds its values in memory, so a
/// light one, of up to these bytes, has a line of its own.
const LONG_TRANSACTIONS: usize = 4;
const LIGHT_TRANSACTIONS: (usize, usize) = (64, 256 << 10);
/// About what it holds for each key besides.
const TOUCH_BYTES: usize = 256;
/// How often a transaction may have to start again before its client is told.
const MAX_SETBACKS: u32 = 32;
/// How long a transaction may wait for its turn before its client is told to try again.
const QUEUE_LIMIT_MS: u64 = 3_000;
/// How many of a pipeline's keys are looked up together.
pub(super) const LOOK_AHEAD: usize = 32;

/// What an epoch does for one lane.
pub enum Work {
    /// Runs its first transactions.
    Whole(Vec<Share>),
    /// Moves a long transaction on.
    Part(Share),
    /// Fails its first transaction, which cannot work.
    Refusal(Error),
}

/// A lane in the current epoch.
pub struct Turn {
    pub lane: Lane,
    pub work: Work,
}

/// The transactions that are waiting or running.
pub struct Scheduler {
    pub runner: Runner,
    pub(super) running: Vec<Turn>,
    /// The bulk loads that are open.
    pub(super) loads: Map<SessionId, Stage>,
    stages: u32,
    /// While an epoch is planned, that of the one lane that has it.
    precedence: Option<Arc<Precedence>>,
    /// The time of the current epoch.
    pub(super) now: u64,
}

impl Scheduler {
    pub fn new(records: Records) -> Self {
        let (running, loads) = Default::default();
        Self { runner: Runner::new(records), running, loads, stages: 0, precedence: None, now: 0 }
    }

    pub fn has_waiting(&self) -> bool {
        !self.runner.waiting.is_empty() || self.runner.transactions.owed > 0
    }

    /// Fails the lanes that `doomed` picks and that have not run.
    pub fn refuse(&mut self, error: &Error, running_too: bool, doomed: impl Fn(&Lane) -> bool) {
        for turn in self.running.extract_if(.., |turn| running_too && doomed(&turn.lane)) {
            self.runner.refuse(turn.lane, error);
        }
        self.runner.refuse_waiting(error, doomed);
    }

    /// Drops all that a session has under way.
    pub fn cancel(&mut self, session: SessionId) {
        self.runner.transactions.roll_back(session);
        self.refuse(&Error::gave_up(), true, |lane| lane.session == session);
        if let Some(stage) = self.loads.remove(&session) {
            self.runner.records.abandon(&stage);
        }
    }

    pub fn tick(&mut self) {
        self.runner.tick(self.running.iter().map(|turn| turn.lane.session));
        let now = self.runner.clock.steady;
        let is_overdue = |lane: &Lane| now.saturating_sub(lane.since) >= QUEUE_LIMIT_MS;
        let error = Error::Unavailable("a large transaction is using the same keys".into());
        self.runner.refuse_waiting(&error, |lane| lane.gives_way && is_overdue(lane));
        if self.runner.is_clocked {
            let error =
                Error::Unavailable("more is asked of the server than its pace allows".into());
            self.runner.refuse_waiting(&error, |lane| is_overdue(lane));
        }
    }

    /// Chooses the next epoch's accesses. Once time is up, it takes on nothing more.
    pub fn plan(&mut self, room: Room, now: u64, is_time_up: &dyn Fn() -> bool) -> Plan {
        self.now = now;
        let Runner { records, transactions, waiting, .. } = &mut self.runner;
        records.expire(now, |key, entry| transactions.expired(key, entry));
        let mut lanes = std::mem::take(waiting);
        self.precedence = lanes.iter().find_map(|lane| lane.carry.as_ref()?.precedence.clone());
        let mut long = Spread::default();
        let spread = lanes.iter().filter(|lane| lane.long && lane.carry.is_some());
        spread.for_each(|lane| long.add(lane));
        // Commits go in the order of their stamps. Of the rest the smallest go first, so that what
        // they leave is shared among the larger.
        lanes.sort_by_cached_key(|lane| match lane {
            Lane { long: true, urgent: false, .. } => (true, true, u64::MAX),
            _ if lane.role(0) == Role::Commit => {
                (!lane.urgent, false, transactions.stamp(lane.session))
            }
            Lane { urgent: true, .. } => (false, true, 0),
            _ => (true, true, lane.transactions() as u64),
        });
        let mut plan = Plan::new(room, self.runner.prefetcher.is_some());
        let mut committing = Set::default();
        plan.prefers_blind = lanes.iter().map(Lane::transactions).sum::<usize>() > room.all.reads;
        for (others, mut lane) in (0..lanes.len()).rev().zip(lanes) {
            let quota = Quota { fair: room.share(plan.left(), others + 1), is_time_up };
            let work = match lane.role(0) {
                _ if !self.running.is_empty() && is_time_up() => None,
                Role::Commit => {
                    self.plan_commit(&mut lane, &mut plan, quota, &mut long, &mut committing)
                }
                _ => self.plan_lane(&mut lane, &mut plan, quota, &mut long),
            };
            lane.urgent = work.is_none();
            if work.is_some() {
                lane.since = self.runner.clock.steady;
            }
            match work {
                Some(work) => self.running.push(Turn { lane, work }),
                None => self.runner.waiting.push(lane),
            }
        }
        let owed = &mut self.runner.transactions.owed;
        *owed *= usize::from(!room.is_clocked);
        let padding = plan.left().accesses.min(*owed);
        plan.pad(&mut Share::default(), padding);
        *owed -= padding;
        if let Runner { prefetcher: Some(prefetcher), records, .. } = &mut self.runner {
            prefetcher.plan(&mut plan, records, is_time_up);
            // With no access there would be no epoch to run the free reads in.
            if !room.is_clocked && plan.spent == 0 && !self.running.is_empty() {
                plan.pad(&mut Share::default(), 1);
            }
        }
        plan
    }

    /// Plans a commit, if those that it must follow are among the epoch's so far.
    fn plan_commit(
        &mut self,
        lane: &mut Lane,
        plan: &mut Plan,
        quota: Quota<'_>,
        long: &mut Spread,
        committing: &mut Set<SessionId>,
    ) -> Option<Work> {
        if !self.runner.transactions.sources(lane.session).all(|one| committing.contains(&one)) {
            return None;
        }
        let work = self.plan_lane(lane, plan, quota, long)?;
        self.runner.transactions.paid(lane.session);
        committing.extend((!lane.long).then_some(lane.session));
        Some(work)
    }

    fn plan_lane(
        &mut self,
        lane: &mut Lane,
        plan: &mut Plan,
        quota: Quota<'_>,
        long: &mut Spread,
    ) -> Option<Work> {
        let is_busy = |lane: &Lane| lane.carry.as_ref().is_some_and(|carry| carry.is_busy());
        if plan.left().accesses == 0 || plan.left().slots == 0 || long.must_wait(lane) {
            return None;
        }
        if !is_busy(lane) {
            let shares = self.plan_whole(lane, plan, quota);
            if !shares.is_empty() {
                return Some(Work::Whole(shares));
            }
            lane.gives_way = self.gives_way(lane, 0);
            if lane.gives_way
                || self.price(lane, 0, plan).fits(plan.room.whole) && self.runs_whole(lane)
                || self.takes_precedence(lane)
            {
                return None;
            }
            let Runner { effects, .. } = &self.runner;
            let bytes = effects.bytes + effects.touches.len() * TOUCH_BYTES;
            (lane.long, lane.is_light) = (true, bytes <= LIGHT_TRANSACTIONS.1);
            if long.must_wait(lane) {
                return None;
            }
            if lane.carry.is_none() {
                long.add(lane);
            }
            if let Err(error) = self.spread(lane) {
                plan.pad(&mut Share::default(), 1);
                return Some(Work::Refusal(error));
            }
        }
        // Moving a record takes two reads.
        let least = Price { accesses: MIN_SHARE, reads: 2, slots: 2 };
        let carry = lane.carry.as_mut().filter(|_| least.fits(plan.left()))?;
        let quota = quota.fair.clamp(MIN_SHARE, plan.left().accesses);
        Some(Work::Part(carry.plan(plan, &mut self.runner.records, quota)))
    }

    /// Plans as many of a lane's transactions as its fair share allows. If that is none, `effects` is
    /// the first one's dry run.
    fn plan_whole(&mut self, lane: &mut Lane, plan: &mut Plan, quota: Quota<'_>) -> Vec<Share> {
        let (mut shares, mut spent, role) = (Vec::new(), 0, lane.role(0));
        // A stage's blocks are not in hand, so nothing may read them in the epoch that publishes it.
        let count = if lane.long || role == Role::Commit { 1 } else { lane.transactions() };
        for index in 0..count {
            if lane.role(index) != role || index > 0 && lane.pauses_before(index) {
                break;
            }
            if index % LOOK_AHEAD == 0 && index + 1 < count {
                if index > 0 && (quota.is_time_up)() {
                    break;
                }
                let likely = LOOK_AHEAD.min(quota.fair.saturating_sub(spent) + 1);
                self.runner.records.directory.warm(lane.likely_keys(index, likely));
            }
            self.rehearse(lane, index, plan);
            let price = self.price(lane, index, plan);
            let weight = plan.room.weight(price);
            let is_fair = index == 0 || weight == 0 || spent + weight <= quota.fair;
            let fits = price.fits(plan.left()) && price.fits(plan.room.whole);
            if !(is_fair && fits && self.runs_whole(lane)) || self.gives_way(lane, index) {
                break;
            }
            spent += weight;
            let Runner { effects, records, .. } = &mut self.runner;
            shares.push(plan.add(effects, lane.stage_of(index), price, &mut records.space));
        }
        shares
    }

    /// Makes a dry run. Only its effects count: the run that commits gives the result.
    fn rehearse(&mut self, lane: &mut Lane, index: usize, plan: &Plan) {
        let pass = if lane.carry_of(index).is_some() { Pass::Again } else { Pass::First };
        let popped = (!lane.long).then_some(&plan.popped);
        self.runner.run(lane, index, self.now, pass, popped).ok();
        let Runner { effects, records, .. } = &mut self.runner;
        if lane.role(index) == Role::Within {
            effects.keep_reads();
        } else if index == 0
            && let Some(carry) = &mut lane.carry
            && !effects.stalled
            && carry.stage.as_ref().is_some_and(|stage| !records.can_publish(stage, effects))
        {
            carry.abandon(records);
        }
    }

    fn price(&self, lane: &Lane, index: usize, plan: &Plan) -> Price {
        let Runner { effects, records, .. } = &self.runner;
        let may_write = plan.room.is_clocked
            && lane.role(index) != Role::Within
            && (lane.mode != Mode::Apply || lane.stage_of(index).is_some() || effects.may_write());
        let cost = self.cost(lane, index, plan.free_reads(&records.space));
        plan.price(effects, lane.stage_of(index), cost, may_write, &records.space)
    }

    fn cost(&self, lane: &Lane, index: usize, at_hand: impl FnMut(Extent) -> bool) -> usize {
        let Runner { effects, records, .. } = &self.runner;
        // A step that reads nothing leaves all its cost to the commit, wherever it runs.
        if index > 0 && lane.role(index) == Role::Within && !effects.reads {
            return 0;
        }
        let paid = lane.carry_of(index).map_or(Paid::Nothing, |carry| carry.paid);
        cost::cost_unless(effects, lane.stage_of(index), paid, &records.space, at_hand)
    }

    /// Whether the dry run in `effects` writes what a transaction with precedence depends on.
    fn gives_way(&self, lane: &Lane, index: usize) -> bool {
        let others = self.precedence.as_ref().filter(|first| first.session != lane.session);
        lane.role(index) != Role::Within
            && others.is_some_and(|first| first.stops(&self.runner.effects))
    }

    /// Gives precedence to a lane that needs it. It then starts again in the next epoch, when the
    /// writers that are planned already have run.
    fn takes_precedence(&mut self, lane: &mut Lane) -> bool {
        let needs_it = |carry: &&mut Carry| carry.setbacks >= AFTER_SETBACKS;
        let carry = lane.carry.as_deref_mut().filter(needs_it);
        let Some(carry) = carry.filter(|_| self.precedence.is_none()) else { return false };
        self.precedence = Some(Arc::new(Precedence::new(lane.session, &self.runner.effects)));
        carry.precedence.clone_from(&self.precedence);
        !self.running.is_empty()
    }

    fn runs_whole(&self, lane: &Lane) -> bool {
        lane.mode != Mode::Load && self.runner.effects.bytes <= MAX_TRANSACTION_BYTES
    }

    /// Turns the dry run in `effects` into work for several epochs.
    fn spread(&mut self, lane: &mut Lane) -> Result<()> {
        let cost = self.cost(lane, 0, |_| false);
        let Runner { effects, records, .. } = &mut self.runner;
        if effects.bytes > MAX_TRANSACTION_BYTES {
            return Err(Error::TransactionTooLarge);
        }
        let (mode, session, role) = (lane.mode, lane.session, lane.role(0));
        let carry = lane.carry_on(self.now);
        if carry.stage.is_none() {
            self.stages += 1;
            let id = StageId(self.stages);
            carry.stage = Some(match mode {
                Mode::Load => self.loads.remove(&session).unwrap_or(Stage::for_load(id)),
                _ => Stage::for_transaction(id),
            });
        }
        carry.take_on(effects, cost, records).map_err(|_| Error::Full)?;
        if role == Role::Within {
            carry.paid = Paid::Everything;
        }
        check_setbacks(carry)
    }
}

/// How many transactions are spread over epochs.
#[derive(Default)]
struct Spread {
    heavy: usize,
    light: usize,
}

impl Spread {
    fn add(&mut self, lane: &Lane) {
        *if lane.is_light { &mut self.light } else { &mut self.heavy } += 1;
    }

    fn must_wait(&self, lane: &Lane) -> bool {
        let is_full = match lane.is_light {
            true => self.light >= LIGHT_TRANSACTIONS.0,
            false => self.heavy >= LONG_TRANSACTIONS,
        };
        lane.long && lane.carry.is_none() && is_full
    }
}

/// What one lane may take of an epoch, beyond its first transaction.
#[derive(Clone, Copy)]
struct Quota<'a> {
    /// Its even share of what is left.
    fair: usize,
    is_time_up: &'a dyn Fn() -> bool,
}

pub fn check_setbacks(carry: &Carry) -> Result<()> {
    if carry.setbacks > MAX_SETBACKS {
        return Err(Error::Unavailable(
            "other writers kept changing what the transaction read".into(),
        ));
    }
    Ok(())
}
