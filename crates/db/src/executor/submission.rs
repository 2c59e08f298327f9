//! A client's submitted transactions, on their way through the engine.

use std::time::Duration;

use tacit_kv::records::{Key, Keyspace, Records, Stage, Txn};

use super::large_txn::LargeTxn;
use super::{SessionId, closed};
use crate::{Error, Result};

/// How long after its time limit a client that times out has hung up. Some wait 3 s, and others 5.
const HANG_UP_MS: u64 = 3_500;

/// Transactions from one client that run in order, and share an epoch as far as its budget allows.
pub trait Pipeline: Send {
    /// How many there are: at least one.
    fn transactions(&self) -> usize;

    /// What transaction `index` has to do with the session's interactive transaction.
    fn role(&self, _index: usize) -> Role {
        Role::Alone
    }

    /// A key of database 0 that transaction `index` will use, if one is known. It only speeds up the lookup.
    fn likely_key(&self, _index: usize) -> Option<&[u8]> {
        None
    }

    /// Whether it wants the results so far before transaction `index`, which is not the first, runs.
    fn pauses_before(&self, _index: usize) -> bool {
        false
    }

    /// Whether transaction `index` may compute for long, so that it is run no more often than it must be.
    fn may_be_slow(&self, _index: usize) -> bool {
        false
    }

    /// How long the last runs of its first `count` transactions took, as far as they may be slow.
    fn run_time(&self, _count: usize) -> Duration {
        Duration::ZERO
    }

    /// How soon it must be settled, if its client would then send it again. What has not run by then
    /// gets [`Error::Unavailable`], and what is not durable [`Error::Unknown`].
    ///
    /// A transaction that needs several epochs may take longer, unless a write comes before it. It then
    /// commits no sooner than 3.5 s after the limit, so that a client which has timed out can cancel it.
    fn time_limit(&self) -> Option<Duration> {
        None
    }

    /// Whether it waits out an outage, for as long as [`Db::set_store_wait`](crate::Db::set_store_wait)
    /// allows. It keeps its place meanwhile, so nothing needs to be sent again.
    fn waits_for_store(&self) -> bool {
        false
    }

    /// Whether a client with a time limit would send an earlier pipeline's writes again with it.
    fn follows_a_write(&self) -> bool {
        false
    }

    /// Learns that its first transaction may outlast the limit, and will ask before it commits.
    fn note_spread(&self) {}

    /// Whether that transaction must not commit yet, whatever the time.
    fn is_deferred(&self) -> bool {
        false
    }

    /// Runs transaction `index`, on a thread of the engine's and more than once: see [`Txn`].
    ///
    /// An error discards its writes.
    fn run(&mut self, index: usize, txn: &mut Txn<'_>) -> Result<()>;

    /// Receives the results of the first one or more transactions. The rest had no effect.
    ///
    /// `Ok` means that the transaction's last run is durable, unless it is a step of another.
    fn settle(self: Box<Self>, results: Vec<Result<()>>);
}

/// The part that one of a [`Pipeline`]'s transactions plays. Only `Alone` and `Within` have code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is whole in itself. The engine runs it again after a conflict.
    Alone,
    /// It opens an interactive transaction. If the session has one that is not aborted, both fail.
    Begin,
    /// It is a step of that transaction, and sees its earlier steps and what is committed. An error
    /// other than [`Error::Aborted`] discards the writes of this step only.
    Within,
    /// It ends that transaction, and makes its writes durable unless it fails.
    Commit,
    /// It ends that transaction, if there is one, and discards its writes.
    Rollback,
}

/// What becomes of a transaction's writes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    /// They are applied.
    #[default]
    Apply,
    /// They join the session's bulk load.
    Load,
    /// It has none, and publishes the session's bulk load.
    Publish,
}

/// What is shown a submission's results before its pipeline is.
type OnSettle = Box<dyn FnOnce(&[Result<()>]) + Send>;

/// A submitted pipeline. Its transactions are numbered from the first that has no result yet.
#[derive(Default)]
pub struct Submission {
    pub session: SessionId,
    pub mode: Mode,
    /// What the first transaction brings from earlier epochs.
    pub large: Option<Box<LargeTxn>>,
    /// An epoch passed it over, so it goes first in the next.
    pub urgent: bool,
    /// How many of its transactions an epoch may plan, once one has had to run again.
    pub window: Option<usize>,
    /// When it arrived, and in how many milliseconds from then it must be settled.
    pub arrived: Option<u64>,
    pub time_limit: Option<u64>,
    pub waits_for_store: bool,
    /// When its first transaction began to wait, and whether it waits for one with priority.
    pub since: u64,
    pub is_yielding: bool,
    /// Its first transaction is known to need several epochs, and little memory.
    pub is_large: bool,
    pub is_light: bool,
    /// Some of its transactions have to do with an interactive one.
    pub is_interactive: bool,
    /// Its results may not leave before the log holds all that has been executed.
    pub awaits_log: bool,
    /// Some of them come from the local copy. They need a lease, unless a record vouches for them.
    pub has_read_locally: bool,
    pub has_had_epoch: bool,
    pub on_settle: Option<OnSettle>,
    results: Vec<Result<()>>,
    /// How many of the pipeline's transactions have had their keys looked up while they waited.
    looked_ahead: usize,
    /// The first result that rests on a commit which may yet fail.
    doubted: Option<usize>,
    /// `None` once it is settled.
    pipeline: Option<Box<dyn Pipeline>>,
}

impl Submission {
    pub fn new(session: SessionId, mode: Mode, pipeline: Box<dyn Pipeline>) -> Self {
        let is_interactive =
            (0..pipeline.transactions()).any(|at| pipeline.role(at) != Role::Alone);
        let time_limit = pipeline.time_limit().map(|limit| limit.as_millis() as u64);
        let waits_for_store = pipeline.waits_for_store();
        let (large, on_settle, results, pipeline) = (None, None, Vec::new(), Some(pipeline));
        Self {
            session,
            mode,
            large,
            time_limit,
            waits_for_store,
            is_interactive,
            on_settle,
            results,
            pipeline,
            ..Self::default()
        }
    }

    pub fn transactions(&self) -> usize {
        self.pipeline.as_ref().map_or(0, |pipeline| pipeline.transactions() - self.results.len())
    }

    pub fn role(&self, index: usize) -> Role {
        let pipeline = self.pipeline.as_ref().filter(|_| self.is_interactive);
        pipeline.map_or(Role::Alone, |pipeline| pipeline.role(self.results.len() + index))
    }

    pub fn pauses_before(&self, index: usize) -> bool {
        let at = self.results.len() + index;
        at > 0 && self.pipeline.as_ref().is_some_and(|pipeline| pipeline.pauses_before(at))
    }

    /// Whether it goes back to its client now: it has no more transactions, or pauses before the next.
    pub fn is_at_a_stop(&self) -> bool {
        self.transactions() == 0 || self.pauses_before(0)
    }

    /// Whether its next transaction may be slow, and nothing has been done for it that would be wasted.
    pub fn can_be_put_off(&self) -> bool {
        self.may_be_slow() && self.large.is_none()
    }

    pub fn may_be_slow(&self) -> bool {
        let pipeline = self.pipeline.as_ref().filter(|_| self.transactions() > 0);
        pipeline.is_some_and(|pipeline| pipeline.may_be_slow(self.results.len()))
    }

    /// The microseconds that its next `count` transactions last ran for, if they may be slow.
    pub fn run_time(&self, count: usize) -> u64 {
        let until =
            |count| self.pipeline.as_ref().map(|it| it.run_time(self.results.len() + count));
        until(count).unwrap_or_default().saturating_sub(until(0).unwrap_or_default()).as_micros()
            as u64
    }

    /// The milliseconds since it arrived.
    pub fn age(&self, steady: u64) -> u64 {
        self.arrived.map_or(0, |arrived| steady.saturating_sub(arrived))
    }

    /// Whether less than `margin` is left of its time limit, and it may not outlast that.
    pub fn is_overdue(&self, steady: u64, margin: u64) -> bool {
        self.time_limit.is_some_and(|limit| self.age(steady) + margin >= limit)
            && !self.may_outlast_limit()
    }

    fn may_outlast_limit(&self) -> bool {
        let follows_a_write = self.pipeline.as_ref().is_some_and(|it| it.follows_a_write());
        self.is_large && !self.has_begun() && !follows_a_write
    }

    /// Whether its first transaction must not commit yet, since its client may be timing out just now.
    /// A client that is still there after that has a longer time-out, so the limit ends.
    pub fn awaits_hang_up(&mut self, steady: u64) -> bool {
        let late = self.time_limit.and_then(|limit| self.age(steady).checked_sub(limit));
        let late = late.filter(|_| self.may_outlast_limit());
        self.time_limit.take_if(|_| late >= Some(HANG_UP_MS));
        late.is_some() && self.time_limit.is_some()
            || self.pipeline.as_ref().is_some_and(|it| it.is_deferred())
    }

    /// Tells the pipeline if its first transaction has just been found to need more epochs.
    pub fn note_spread(&self) {
        let is_exempt = self.time_limit.is_some() && self.may_outlast_limit();
        self.pipeline.iter().filter(|_| is_exempt).for_each(|it| it.note_spread());
    }

    /// The likely keys of up to `count` transactions, from number `first` on.
    pub fn likely_keys(&self, first: usize, count: usize) -> impl Iterator<Item = Key> {
        let key = |index| self.pipeline.as_ref()?.likely_key(self.results.len() + index);
        (first..self.transactions())
            .take(count)
            .filter_map(key)
            .map(|key| Key::top(Keyspace::default(), key))
    }

    /// Those of up to `count` transactions whose keys this has not given yet, unless there is none.
    pub fn new_likely_keys(&mut self, count: usize) -> Option<impl Iterator<Item = Key>> {
        let first = self.looked_ahead.saturating_sub(self.results.len());
        self.looked_ahead = self.results.len() + self.transactions().min(first + count);
        (first < self.transactions()).then(|| self.likely_keys(first, count))
    }

    /// What transaction `index` brings from earlier epochs. Only the first can have anything.
    pub fn large_of(&self, index: usize) -> Option<&LargeTxn> {
        self.large.as_deref().filter(|_| index == 0)
    }

    pub fn stage_of(&self, index: usize) -> Option<&Stage> {
        self.large_of(index)?.stage.as_ref()
    }

    /// Lets the first transaction outlive the epoch of time `now`.
    pub fn make_large(&mut self, now: u64) -> &mut LargeTxn {
        self.large.get_or_insert_with(|| Box::new(LargeTxn::new(now)))
    }

    /// Frees all that the first transaction has brought from earlier epochs.
    pub fn drop_large(&mut self, records: &mut Records) {
        (self.is_large, self.is_yielding) = (false, false);
        if let Some(mut large) = self.large.take() {
            large.abandon(records);
            drop(large);
            records.tracker.values.prune();
        }
    }

    pub fn run(&mut self, index: usize, txn: &mut Txn<'_>) -> Result<()> {
        self.pipeline.as_mut().ok_or_else(closed)?.run(self.results.len() + index, txn)
    }

    pub fn push_result(&mut self, result: Result<()>) {
        self.results.push(result);
    }

    pub fn push_results(&mut self, results: Vec<Result<()>>) {
        if self.results.is_empty() { self.results = results } else { self.results.extend(results) }
    }

    pub fn has_results(&self) -> bool {
        !self.results.is_empty()
    }

    /// Puts the result of transaction `index`, and all after it, in doubt.
    pub fn doubt_from(&mut self, index: usize) {
        self.doubted.get_or_insert(self.results.len() + index);
    }

    pub fn is_in_doubt(&self) -> bool {
        self.doubted.is_some()
    }

    /// Lets the results that were in doubt leave with the next record, or puts `error` in their place.
    pub fn end_doubt(&mut self, error: Option<&Error>) {
        match (self.doubted.take(), error) {
            (Some(first), Some(error)) => self.results[first..].fill(Err(error.clone())),
            (doubted, _) => self.awaits_log |= doubted.is_some(),
        }
    }

    /// Whether some of its transactions have run, and may have taken effect.
    pub fn has_begun(&self) -> bool {
        !self.is_interactive && self.has_results()
    }

    /// Whether its last result is that of a whole transaction.
    pub fn has_final_result(&self) -> bool {
        let last = self.pipeline.as_ref().zip(self.results.len().checked_sub(1));
        last.is_some_and(|(pipeline, at)| matches!(pipeline.role(at), Role::Alone | Role::Commit))
    }

    pub fn settle(mut self) {
        self.give_results();
    }

    fn give_results(&mut self) {
        let Some(pipeline) = self.pipeline.take() else { return };
        self.on_settle.take().into_iter().for_each(|on_settle| on_settle(&self.results));
        pipeline.settle(std::mem::take(&mut self.results));
    }

    /// Gives `error` in place of each result so far.
    pub fn replace_results(mut self, error: &Error) {
        self.fail(self.results.len(), error);
    }

    /// Fails every transaction.
    pub fn refuse(mut self, error: &Error) {
        self.fail(self.results.len() + self.transactions(), error);
    }

    fn fail(&mut self, count: usize, error: &Error) {
        let Some(pipeline) = &self.pipeline else { return };
        let result =
            |at| if pipeline.role(at) == Role::Rollback { Ok(()) } else { Err(error.clone()) };
        self.results = (0..count).map(result).collect();
        self.give_results();
    }
}

/// However the engine ends, no client is left waiting. A commit may have been sent.
impl Drop for Submission {
    fn drop(&mut self) {
        if self.pipeline.is_some() && self.awaits_log {
            self.fail(self.results.len(), &Error::Unknown("the database stopped".into()));
        } else if self.pipeline.is_some() {
            self.fail(self.results.len() + self.transactions(), &closed());
        }
    }
}
