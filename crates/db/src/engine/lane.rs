//! A client's submitted transactions, on their way through the engine.

use super::carry::Carry;
use crate::records::{Key, Stage, Txn};
use crate::{Error, Result};

/// Transactions from one client that run in order, and share an epoch as far as it has room.
pub trait Pipeline: Send {
    /// How many there are: at least one.
    fn transactions(&self) -> usize;

    /// What transaction `index` has to do with the session's interactive transaction.
    fn role(&self, _index: usize) -> Role {
        Role::Alone
    }

    /// A key that transaction `index` will use, if one is known. It only speeds up the lookup.
    fn likely_key(&self, _index: usize) -> Option<&[u8]> {
        None
    }

    /// Runs transaction `index`, on the engine's thread and more than once: see [`Txn`].
    ///
    /// An error discards its writes.
    fn run(&mut self, index: usize, txn: &mut Txn<'_>) -> Result<()>;

    /// Receives the results of the first one or more transactions. The rest had no effect.
    ///
    /// `Ok` means that the transaction's last run is durable.
    fn settle(self: Box<Self>, results: Vec<Result<()>>);
}

/// The part that one of a [`Pipeline`]'s transactions plays. Only `Alone` and `Within` have code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is whole in itself. The engine runs it again after a conflict.
    Alone,
    /// It opens an interactive transaction. This fails if the session has one that is not aborted.
    Begin,
    /// It is a step of that transaction, and its result is provisional until the commit. An error
    /// other than [`Error::Aborted`] discards the writes of this step only.
    Within,
    /// It ends that transaction, and makes its writes durable unless it fails.
    Commit,
    /// It ends that transaction, if there is one, and discards its writes.
    Rollback,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SessionId(pub u64);

/// What becomes of a transaction's writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// They are applied.
    Apply,
    /// They join the session's bulk load.
    Load,
    /// It has none, and publishes the session's bulk load.
    Publish,
}

pub struct Lane {
    pub session: SessionId,
    pub mode: Mode,
    /// What the first transaction brings from earlier epochs.
    pub carry: Option<Box<Carry>>,
    /// An epoch passed it over, so it goes first in the next.
    pub urgent: bool,
    /// Its first transaction is known to need several epochs.
    pub long: bool,
    /// `None` once it is settled.
    pipeline: Option<Box<dyn Pipeline>>,
}

impl Lane {
    pub fn new(session: SessionId, mode: Mode, pipeline: Box<dyn Pipeline>) -> Self {
        Self { session, mode, carry: None, urgent: false, long: false, pipeline: Some(pipeline) }
    }

    pub fn transactions(&self) -> usize {
        self.pipeline.as_ref().map_or(0, |pipeline| pipeline.transactions())
    }

    /// The likely keys of up to `count` transactions, from number `first` on.
    pub fn likely_keys(&self, first: usize, count: usize) -> impl Iterator<Item = Key> {
        (first..self.transactions())
            .take(count)
            .filter_map(|index| self.pipeline.as_ref()?.likely_key(index).map(Key::top))
    }

    /// What transaction `index` brings from earlier epochs. Only the first can have anything.
    pub fn carry_of(&self, index: usize) -> Option<&Carry> {
        self.carry.as_deref().filter(|_| index == 0)
    }

    pub fn stage_of(&self, index: usize) -> Option<&Stage> {
        self.carry_of(index)?.stage.as_ref()
    }

    /// Lets the first transaction outlive the epoch of time `now`.
    pub fn carry_on(&mut self, now: u64) -> &mut Carry {
        self.carry.get_or_insert_with(|| Box::new(Carry::new(now)))
    }

    pub fn run(&mut self, index: usize, txn: &mut Txn<'_>) -> Result<()> {
        self.pipeline.as_mut().ok_or_else(Error::closed)?.run(index, txn)
    }

    pub fn settle(mut self, results: Vec<Result<()>>) {
        if let Some(pipeline) = self.pipeline.take() {
            pipeline.settle(results);
        }
    }

    /// Fails every transaction.
    pub fn refuse(self, error: &Error) {
        let results = vec![Err(error.clone()); self.transactions()];
        self.settle(results);
    }
}

/// However the engine ends, no client is left waiting.
impl Drop for Lane {
    fn drop(&mut self) {
        if let Some(pipeline) = self.pipeline.take() {
            let results = vec![Err(Error::closed()); pipeline.transactions()];
            pipeline.settle(results);
        }
    }
}
