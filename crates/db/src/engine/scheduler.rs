//! Sharing an epoch among the waiting clients, and running their transactions.

use tacit_oram::{Batch, BlockId};

use super::carry::Carry;
use super::compaction::Compaction;
use super::lane::{Lane, Mode, SessionId};
use super::plan::{self, Paid, Plan, Share};
use crate::records::{
    Effects, Hand, KEY_UNIT, Pass, Popped, Records, Setback, Stage, StageId, Txn,
};
use crate::{Error, MAX_KEY_BYTES, MAX_TRANSACTION_BYTES, Map, Result};

/// The accesses of the longest key, which cannot be spread over epochs.
pub const MIN_SHARE: usize = MAX_KEY_BYTES / KEY_UNIT;
/// How many transactions may be spread over epochs at once. Each holds its values in memory.
const LONG_TRANSACTIONS: usize = 4;
/// How often a transaction may have to start again before its client is told.
const MAX_SETBACKS: u32 = 32;
/// How often it may look for other holes in a store with no empty block.
const CRAMPED_TRIES: u32 = 2;
/// How many of a pipeline's keys are looked up together.
const LOOK_AHEAD: usize = 32;

/// What an epoch does for one lane.
enum Work {
    /// Runs its first transactions.
    Whole(Vec<Share>),
    /// Moves a long transaction on.
    Part(Share),
    /// Fails its first transaction, which cannot work.
    Refusal(Error),
}

/// A lane in the current epoch.
pub struct Turn {
    lane: Lane,
    work: Work,
}

/// Results that may leave once their commit is durable.
pub struct Reply {
    pub lane: Lane,
    pub results: Vec<Result<()>>,
}

/// The transactions that are waiting or running.
pub struct Scheduler {
    pub records: Records,
    waiting: Vec<Lane>,
    running: Vec<Turn>,
    /// The bulk loads that are open.
    loads: Map<SessionId, Stage>,
    stages: u32,
    effects: Effects,
    /// The time of the current epoch.
    now: u64,
}

impl Scheduler {
    pub fn new(records: Records) -> Self {
        let (waiting, running, loads, effects) = Default::default();
        Self { records, waiting, running, loads, stages: 0, effects, now: 0 }
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn submit(&mut self, lane: Lane) {
        self.waiting.push(lane);
    }

    /// Fails the lanes that `doomed` picks and that have not run.
    pub fn refuse(&mut self, error: &Error, running_too: bool, doomed: impl Fn(&Lane) -> bool) {
        let running = self.running.extract_if(.., |turn| running_too && doomed(&turn.lane));
        let waiting = self.waiting.extract_if(.., |lane| doomed(lane));
        for mut lane in running.map(|turn| turn.lane).chain(waiting) {
            lane.carry.iter_mut().for_each(|carry| carry.abandon(&mut self.records));
            lane.refuse(error);
        }
    }

    /// Drops all that a session has under way.
    pub fn cancel(&mut self, session: SessionId) {
        self.refuse(&Error::Unavailable("the client gave up".into()), true, |lane| {
            lane.session == session
        });
        if let Some(stage) = self.loads.remove(&session) {
            self.records.abandon(&stage);
        }
    }

    /// Chooses up to `budget` accesses. A transaction that costs over `whole` is spread over epochs.
    pub fn plan(&mut self, budget: usize, whole: usize, now: u64) -> Vec<Option<BlockId>> {
        self.now = now;
        self.records.expire(now, |_, _| {});
        let mut lanes = std::mem::take(&mut self.waiting);
        let mut long = lanes.iter().filter(|lane| lane.long && lane.carry.is_some()).count();
        // The smallest go first, so that what they leave is shared among the larger.
        lanes.sort_by_key(|lane| match lane {
            Lane { urgent: true, .. } => 0,
            Lane { long: true, .. } => usize::MAX,
            _ => lane.transactions(),
        });
        let mut plan = Plan::default();
        for (others, mut lane) in (0..lanes.len()).rev().zip(lanes) {
            let left = budget - plan.accesses.len();
            let quota = Quota { left, fair: left / (others + 1), whole };
            let work = self.plan_lane(&mut lane, &mut plan, quota, &mut long);
            lane.urgent = work.is_none();
            match work {
                Some(work) => self.running.push(Turn { lane, work }),
                None => self.waiting.push(lane),
            }
        }
        plan.accesses
    }

    fn plan_lane(
        &mut self,
        lane: &mut Lane,
        plan: &mut Plan,
        quota: Quota,
        long: &mut usize,
    ) -> Option<Work> {
        let is_busy = |lane: &Lane| lane.carry.as_ref().is_some_and(|carry| carry.is_busy());
        let must_wait = |lane: &Lane, long: usize| {
            lane.long && lane.carry.is_none() && long >= LONG_TRANSACTIONS
        };
        if quota.left == 0 || must_wait(lane, *long) {
            return None;
        }
        if !is_busy(lane) {
            let shares = self.plan_whole(lane, plan, quota);
            if !shares.is_empty() {
                return Some(Work::Whole(shares));
            }
            let cost = self.cost(lane, 0);
            if cost <= quota.whole && self.runs_whole(lane) {
                return None;
            }
            lane.long = true;
            if must_wait(lane, *long) {
                return None;
            }
            *long += usize::from(lane.carry.is_none());
            if let Err(error) = self.spread(lane, cost) {
                plan.pad(&mut Share::default(), 1);
                return Some(Work::Refusal(error));
            }
        }
        let carry = lane.carry.as_mut().filter(|_| quota.left >= MIN_SHARE)?;
        Some(Work::Part(carry.plan(plan, &mut self.records, quota.fair.max(MIN_SHARE))))
    }

    /// Plans as many of a lane's transactions as its quota allows. If that is none, `effects` is
    /// the first one's dry run.
    fn plan_whole(&mut self, lane: &mut Lane, plan: &mut Plan, quota: Quota) -> Vec<Share> {
        let (mut shares, mut spent) = (Vec::new(), 0);
        // A stage's blocks are not in hand, so nothing may read them in the epoch that publishes it.
        for index in 0..if lane.long { 1 } else { lane.transactions() } {
            if index % LOOK_AHEAD == 0 && index + 1 < lane.transactions() {
                self.records.directory.warm(lane.likely_keys(index, LOOK_AHEAD));
            }
            // Only its effects count: the run that commits gives the result.
            self.run(lane, index, None, Some(&plan.popped).filter(|_| !lane.long)).ok();
            if index == 0
                && let Some(carry) = &mut lane.carry
                && !self.effects.stalled
                && carry
                    .stage
                    .as_ref()
                    .is_some_and(|stage| !self.records.can_publish(stage, &self.effects))
            {
                carry.abandon(&mut self.records);
            }
            let cost = self.cost(lane, index);
            let room = if index == 0 { quota.left } else { quota.fair };
            if cost > quota.whole || spent + cost > room || !self.runs_whole(lane) {
                break;
            }
            spent += cost;
            shares.push(plan.add(
                &self.effects,
                lane.stage_of(index),
                cost,
                &mut self.records.space,
            ));
        }
        shares
    }

    fn cost(&self, lane: &Lane, index: usize) -> usize {
        let paid = lane.carry_of(index).map_or(Paid::Nothing, |carry| carry.paid);
        plan::cost(&self.effects, lane.stage_of(index), paid, &self.records.space)
    }

    fn runs_whole(&self, lane: &Lane) -> bool {
        lane.mode != Mode::Load && self.effects.bytes <= MAX_TRANSACTION_BYTES
    }

    /// Turns the dry run in `effects` into work for several epochs.
    fn spread(&mut self, lane: &mut Lane, cost: usize) -> Result<()> {
        if self.effects.bytes > MAX_TRANSACTION_BYTES {
            return Err(Error::TransactionTooLarge);
        }
        let (mode, session) = (lane.mode, lane.session);
        let carry = lane.carry_on(self.now);
        if carry.stage.is_none() {
            self.stages += 1;
            let id = StageId(self.stages);
            carry.stage = Some(match mode {
                Mode::Load => self.loads.remove(&session).unwrap_or(Stage::for_load(id)),
                _ => Stage::for_transaction(id),
            });
        }
        carry.take_on(&self.effects, cost, &mut self.records).map_err(|_| Error::Full)?;
        check_setbacks(carry)
    }

    /// Runs a transaction's code into `effects`: for real if its blocks are in hand.
    fn run(
        &mut self,
        lane: &mut Lane,
        index: usize,
        batch: Option<&Batch>,
        popped: Option<&Popped>,
    ) -> Result<()> {
        let drawn = lane.carry_of(index).map_or(Vec::new(), |carry| carry.drawn.clone());
        let since = lane.carry_of(index).map(|carry| carry.now);
        self.effects.reset();
        let mut txn = Txn {
            records: &self.records,
            effects: &mut self.effects,
            pass: batch.map_or(if since.is_none() { Pass::First } else { Pass::Again }, |batch| {
                Pass::Real(batch)
            }),
            view: None,
            drawn: &drawn,
            popped,
            now: since.unwrap_or(self.now),
        };
        let mut result = lane.run(index, &mut txn);
        if self.effects.bytes > MAX_TRANSACTION_BYTES {
            (result, self.effects.stalled) = (Err(Error::TransactionTooLarge), false);
        }
        self.effects.stalled |= result == Err(Error::Pending);
        if result.is_err() && !self.effects.stalled {
            self.effects.abort();
        }
        self.effects.find_dropped();
        result
    }

    /// Runs the epoch's transactions: in the order that they were planned, but the long ones last.
    pub fn execute(&mut self, batch: Batch) -> (Batch, Vec<Reply>) {
        let mut hand = Hand::new(batch);
        let mut turns = std::mem::take(&mut self.running);
        for carry in turns.iter_mut().filter_map(|turn| turn.lane.carry.as_mut()) {
            carry.gather(&self.records, &hand);
        }
        // Publishing goes last, as the others were planned on the blocks that it replaces.
        turns.sort_by_key(|turn| turn.lane.long || turn.lane.mode == Mode::Publish);
        let mut replies = Vec::with_capacity(turns.len());
        for Turn { mut lane, work } in turns {
            let results = match work {
                Work::Whole(shares) => self.execute_whole(&mut lane, &shares, &mut hand),
                Work::Part(share) => {
                    self.execute_part(&mut lane, &share, &mut hand).into_iter().collect()
                }
                Work::Refusal(error) => vec![Err(error)],
            };
            if results.is_empty() {
                self.waiting.push(lane);
                continue;
            }
            if let Some(mut carry) = lane.carry.take() {
                carry.abandon(&mut self.records);
                drop(carry);
                self.records.versions.values.prune();
            }
            replies.push(Reply { lane, results });
        }
        self.effects.reset();
        (hand.batch, replies)
    }

    fn execute_whole(
        &mut self,
        lane: &mut Lane,
        shares: &[Share],
        hand: &mut Hand,
    ) -> Vec<Result<()>> {
        let mut results = Vec::with_capacity(shares.len());
        for (index, share) in shares.iter().enumerate() {
            hand.credit(share.accesses, share.spare);
            // Nothing may overtake a transaction that has to run again.
            if results.len() == index {
                results.extend(self.execute_one(lane, index, share, hand));
            }
        }
        results
    }

    /// Returns `None` if the transaction must run again.
    fn execute_one(
        &mut self,
        lane: &mut Lane,
        index: usize,
        share: &Share,
        hand: &mut Hand,
    ) -> Option<Result<()>> {
        let result = self.run(lane, index, Some(&hand.batch), None);
        let installed = match (result, lane.mode) {
            _ if self.effects.stalled => Err(Setback::Replan),
            (Err(error), _) => return Some(Err(error)),
            (Ok(()), Mode::Publish) => self.publish_load(lane.session),
            (Ok(()), _) => {
                self.records.install(&self.effects, lane.stage_of(index), hand, &share.hints)
            }
        };
        match installed {
            Ok(()) => {
                lane.carry.iter_mut().filter(|_| index == 0).for_each(|carry| carry.stage = None);
                Some(Ok(()))
            }
            Err(Setback::Full) if index > 0 => Compaction::for_writes(&self.effects, &self.records)
                .is_none()
                .then_some(Err(Error::Full)),
            Err(Setback::Full) => {
                let carry = lane.carry_on(self.now);
                (!carry.compact(&self.effects, &self.records)).then_some(Err(Error::Full))
            }
            Err(_) if index > 0 => None,
            Err(setback) => {
                lane.urgent = true;
                let carry = lane.carry_on(self.now);
                carry.keep_values(&self.effects, &mut self.records);
                carry.paid = Paid::Everything;
                if setback == Setback::Cramped && carry.setbacks > CRAMPED_TRIES {
                    return Some(Err(Error::Full));
                }
                check_setbacks(carry).err().map(Err)
            }
        }
    }

    fn publish_load(&mut self, session: SessionId) -> std::result::Result<(), Setback> {
        let Some(stage) = self.loads.remove(&session) else { return Ok(()) };
        self.records.publish(&stage).inspect_err(|_| self.records.abandon(&stage))
    }

    /// Returns a result once there is one.
    fn execute_part(
        &mut self,
        lane: &mut Lane,
        share: &Share,
        hand: &mut Hand,
    ) -> Option<Result<()>> {
        hand.credit(share.accesses, share.spare);
        let carry = lane.carry.as_mut()?;
        if carry.stage(&mut self.records, hand) == Err(Setback::Full) {
            return Some(Err(Error::Full));
        }
        if lane.mode != Mode::Load || carry.is_busy() || carry.is_making_room() {
            return None;
        }
        self.loads.extend(carry.stage.take().map(|stage| (lane.session, stage)));
        Some(Ok(()))
    }
}

/// What one lane may take of an epoch.
#[derive(Clone, Copy)]
struct Quota {
    /// All that is left, which its first transaction may use.
    left: usize,
    /// Its even share of that.
    fair: usize,
    /// The most that one transaction may cost and still run whole.
    whole: usize,
}

fn check_setbacks(carry: &Carry) -> Result<()> {
    if carry.setbacks > MAX_SETBACKS {
        return Err(Error::Unavailable(
            "other writers kept changing what the transaction read".into(),
        ));
    }
    Ok(())
}
