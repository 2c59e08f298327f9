//! Running transactions' code in the serial order, whatever fetches their values and stores their
//! writes.

use super::Clock;
use super::SessionId;
use super::cost;
use super::lane::{Lane, Role};
use crate::mvtso::{IDLE_LIMIT_MS, Readiness, Transactions};
use crate::prefetch::Prefetcher;
use crate::records::{Effects, Pass, Popped, Records, Stamp, Txn, Values, Write};
use crate::{Error, MAX_TRANSACTION_BYTES, Map, Result};

const REFUSED: Error = Error::Aborted("one of its requests was not carried out");

/// What came of a real run.
pub enum Verdict {
    /// It has its result.
    Ended(Result<()>),
    /// It needs values that are not at hand. `effects` names them.
    Stalled,
    /// It is a commit that must follow others.
    Early,
    /// Install `effects`, and then call [`Runner::installed`].
    Install,
}

pub struct Runner {
    pub records: Records,
    pub transactions: Transactions,
    pub prefetcher: Option<Prefetcher>,
    /// What the last run did.
    pub effects: Effects,
    /// The lanes whose next transaction needs the store.
    pub waiting: Vec<Lane>,
    /// The lanes whose commits wait for other transactions.
    blocked: Map<SessionId, Lane>,
    /// The lanes that have all the results that they will get.
    pub finished: Vec<Lane>,
    /// What the keys that `effects` writes held, if an open transaction may want that.
    replaced: Vec<Option<Write>>,
    pub clock: Clock,
    pub idle_limit_ms: u64,
    /// On a clock the store cannot see when a reply leaves, so a step's leaves as soon as it has run.
    /// It is provisional anyway. Every commit then waits for the log, even one with no writes.
    pub is_clocked: bool,
    /// From this time on, another server may have replaced this one, so a hit needs an epoch.
    pub leased_until: u64,
}

impl Runner {
    pub fn new(records: Records) -> Self {
        let (transactions, effects, waiting, blocked, finished, replaced) = Default::default();
        let (clock, idle_limit_ms) = (Clock { unix: 0, steady: 0 }, IDLE_LIMIT_MS);
        Self {
            records,
            transactions,
            prefetcher: None,
            effects,
            waiting,
            blocked,
            finished,
            replaced,
            clock,
            idle_limit_ms,
            is_clocked: false,
            leased_until: 0,
        }
    }

    /// Runs a transaction's code into `effects`, at time `now` unless it has one of its own.
    pub fn run(
        &mut self,
        lane: &mut Lane,
        index: usize,
        now: u64,
        pass: Pass<'_>,
        popped: Option<&Popped>,
    ) -> Result<()> {
        self.effects.reset();
        let role = lane.role(index);
        if role == Role::Commit {
            self.transactions.write_set(lane.session, &self.records, &mut self.effects);
            self.effects.find_dropped();
            return Ok(());
        }
        let carry = lane.carry_of(index);
        let drawn = carry.map_or(Vec::new(), |carry| carry.drawn.clone());
        let (view, began) =
            (role == Role::Within).then(|| self.transactions.view(lane.session)).unzip();
        let now = began.flatten().or(carry.map(|carry| carry.now)).unwrap_or(now);
        let (records, effects) = (&self.records, &mut self.effects);
        let mut result =
            lane.run(index, &mut Txn { records, effects, pass, now, view, drawn: &drawn, popped });
        if effects.bytes > MAX_TRANSACTION_BYTES {
            (result, effects.stalled) = (Err(Error::TransactionTooLarge), false);
        } else if effects.cleared && role == Role::Within {
            result = Err(Error::Misplaced("an interactive transaction cannot delete every key"));
        } else if effects.cleared && effects.has_files {
            result = Err(Error::Misplaced("a transaction that uses files cannot delete every key"));
        }
        effects.stalled |= result == Err(Error::Pending);
        if result.is_err() && !effects.stalled {
            effects.abort();
        }
        if role == Role::Alone {
            effects.find_dropped();
        }
        result
    }

    /// Runs a transaction for real.
    pub fn execute(
        &mut self,
        lane: &mut Lane,
        index: usize,
        now: u64,
        values: &dyn Values,
    ) -> Verdict {
        let (role, session) = (lane.role(index), lane.session);
        if role == Role::Within {
            return self
                .step(lane, index, now, Pass::Real(values))
                .map_or(Verdict::Stalled, Verdict::Ended);
        }
        if role == Role::Commit {
            if self.transactions.sources(session).next().is_some() {
                return Verdict::Early;
            }
            let transactions = &mut self.transactions;
            if let Err(error) =
                transactions.check(session).and_then(|()| transactions.certify(session))
            {
                return Verdict::Ended(Err(error));
            }
        }
        let result = self.run(lane, index, now, Pass::Real(values), None);
        if self.effects.stalled {
            return Verdict::Stalled;
        }
        self.learn_from_reads();
        if self.transactions.is_active() {
            if role == Role::Alone {
                self.transactions.observe(&self.effects);
            }
            self.replaced.clear();
            if self.transactions.has_before(self.stamp(lane, index)) {
                let old = |(key, touch, _)| self.records.replaced(key, touch, values);
                self.replaced.extend(self.effects.writes().map(old));
            }
        }
        if result.is_ok() { Verdict::Install } else { Verdict::Ended(result) }
    }

    fn stamp(&self, lane: &Lane, index: usize) -> Stamp {
        match lane.role(index) {
            Role::Alone => Stamp::MAX,
            _ => self.transactions.stamp(lane.session),
        }
    }

    /// Tells the open transactions that the last run's writes have taken effect.
    pub fn installed(&mut self, lane: &Lane, index: usize) {
        if !self.transactions.is_active() {
            return;
        }
        let replaced = std::mem::take(&mut self.replaced);
        self.transactions.installed(self.stamp(lane, index), &self.effects, replaced);
        if lane.role(index) == Role::Commit {
            self.transactions.committed(lane.session);
        } else if self.effects.cleared {
            self.transactions.fail_started("every key was deleted");
        }
        self.transactions.limit_past();
    }

    /// Runs a step of an interactive transaction. Returns `None` if it needs more than `pass` has.
    pub(super) fn step(
        &mut self,
        lane: &mut Lane,
        index: usize,
        now: u64,
        pass: Pass<'_>,
    ) -> Option<Result<()>> {
        let session = lane.session;
        if let Err(error) = self.transactions.check(session) {
            return Some(Err(error));
        }
        let counts =
            |effects: &Effects| !(effects.stalled || effects.reads && matches!(pass, Pass::Probe));
        let mut result = self.run(lane, index, now, pass, None);
        if counts(&self.effects) && self.transactions.is_late(session, &self.effects) {
            if let Err(error) = self.transactions.renew(session) {
                return Some(Err(error));
            }
            result = self.run(lane, index, now, pass, None);
            if counts(&self.effects) {
                self.transactions.fail_readers(session, &self.effects);
            }
        }
        counts(&self.effects).then(|| {
            self.learn_from_reads();
            let debt = cost::debt(&self.effects, &self.records.space);
            let now = lane.carry_of(index).map_or(now, |carry| carry.now);
            self.transactions.absorb(session, &self.effects, debt, now).and(result)
        })
    }

    /// Takes a lane as far as it can go without the store.
    pub fn admit(&mut self, mut lane: Lane) {
        lane.since = self.clock.steady;
        if !lane.is_interactive {
            while let Some(result) = self.answer_hit(&mut lane) {
                lane.push_result(result);
                if lane.transactions() == 0 || lane.pauses_before(0) {
                    return self.finished.push(lane);
                }
            }
            return self.waiting.push(lane);
        }
        let (session, Clock { unix, steady }) = (lane.session, self.clock);
        self.transactions.seen(session, steady);
        while lane.transactions() > 0 && !lane.pauses_before(0) {
            let result = match lane.role(0) {
                Role::Alone => None,
                Role::Begin => Some(self.transactions.begin(session, steady)),
                Role::Within => self
                    .step(&mut lane, 0, unix, Pass::Probe)
                    .or_else(|| self.answer_hit(&mut lane)),
                Role::Rollback => {
                    self.transactions.roll_back(session);
                    Some(Ok(()))
                }
                Role::Commit => match self.transactions.ask_to_commit(session, steady) {
                    Ok(Readiness::Queued) => None,
                    Ok(Readiness::Blocked) => return drop(self.blocked.insert(session, lane)),
                    Ok(Readiness::Done { had_sources }) => {
                        lane.awaits_log |= had_sources || self.is_clocked;
                        Some(Ok(()))
                    }
                    Err(error) => Some(Err(error)),
                },
            };
            let Some(result) = result else { return self.waiting.push(lane) };
            if !self.take_result(&mut lane, result) {
                break;
            }
        }
        self.finished.push(lane);
    }

    /// Answers the waiting reads that `cache` has the values for. Only a planted fault does this.
    pub fn answer_from(&mut self, cache: &dyn Values, now: u64) {
        for mut lane in std::mem::take(&mut self.waiting) {
            let result = self.run(&mut lane, 0, now, Pass::Real(cache), None);
            if self.effects.stalled || self.effects.may_write() {
                self.waiting.push(lane);
            } else {
                lane.push_result(result);
                lane.settle();
            }
        }
    }

    /// Takes the results of a lane's next transactions.
    pub fn conclude(&mut self, mut lane: Lane, results: Vec<Result<()>>) {
        if !lane.is_interactive {
            lane.push_results(results);
            return self.finished.push(lane);
        }
        let mut goes_on = true;
        for result in results {
            goes_on &= self.take_result(&mut lane, result);
        }
        if goes_on { self.admit(lane) } else { self.finished.push(lane) }
    }

    /// Returns whether the result is provisional, so that the lane may go on before it is settled.
    fn take_result(&mut self, lane: &mut Lane, result: Result<()>) -> bool {
        let role = lane.role(0);
        match (role, &result) {
            (Role::Commit, Err(_)) => self.transactions.roll_back(lane.session),
            (
                Role::Within,
                Err(error @ (Error::TransactionTooLarge | Error::TooIntricate | Error::Aborted(_))),
            ) => {
                self.transactions.fail(lane.session, error);
            }
            (Role::Within, Err(Error::Unavailable(_))) => {
                self.transactions.fail(lane.session, &REFUSED)
            }
            _ => {}
        }
        lane.push_result(result);
        !matches!(role, Role::Alone | Role::Commit)
    }

    /// Moves on the lanes whose transactions have failed, or need wait no longer.
    pub fn wake(&mut self) {
        loop {
            while let Some(session) = self.transactions.woken.pop() {
                if let Some(lane) = self.blocked.remove(&session) {
                    self.admit(lane);
                }
            }
            if !std::mem::take(&mut self.transactions.has_failures) {
                return;
            }
            let has_failed = |lane: &mut Lane| {
                lane.role(0) != Role::Alone && self.transactions.check(lane.session).is_err()
            };
            for mut lane in self.waiting.extract_if(.., has_failed).collect::<Vec<_>>() {
                lane.drop_carry(&mut self.records);
                self.admit(lane);
            }
        }
    }

    /// Rolls back what has taken too long. `busy` are the sessions whose lanes are elsewhere.
    pub fn tick(&mut self, busy: impl Iterator<Item = SessionId>) {
        if self.transactions.count() > 0 {
            for session in busy.chain(self.waiting.iter().map(|lane| lane.session)) {
                self.transactions.seen(session, self.clock.steady);
            }
            self.transactions.limit_time(self.clock.steady, self.idle_limit_ms);
            self.wake();
        }
    }

    /// Fails all of a lane, and with it its session's interactive transaction.
    pub fn refuse(&mut self, mut lane: Lane, error: &Error) {
        lane.drop_carry(&mut self.records);
        self.abandon(&lane);
        lane.refuse(error);
    }

    /// Rolls back the transaction of a lane whose client will not get its results.
    pub fn abandon(&mut self, lane: &Lane) {
        if lane.is_interactive {
            self.transactions.fail(lane.session, &REFUSED);
        }
    }

    /// Fails the waiting lanes that `doomed` picks.
    pub fn refuse_waiting(&mut self, error: &Error, doomed: impl Fn(&Lane) -> bool) {
        let blocked = self.blocked.extract_if(|_, lane| doomed(lane)).map(|(_, lane)| lane);
        let lanes = self.waiting.extract_if(.., |lane| doomed(lane)).chain(blocked);
        for lane in lanes.collect::<Vec<_>>() {
            self.refuse(lane, error);
        }
    }
}
