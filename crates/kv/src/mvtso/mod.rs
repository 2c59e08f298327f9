//! Interactive transactions, under multiversion timestamp ordering. No I/O.
//!
//! A transaction gets a stamp with its first step, and sees each key's last version before that
//! whose writer has committed or asked to. The writers that have only asked are its *sources*. It
//! commits after them and aborts if they do, and its client is told nothing until that is decided.
//!
//! A read *overtakes* the writers whose versions it passes over, and they must renew their stamps to
//! commit. So must a transaction that plain MVTSO would abort for coming too late. It gets a new stamp
//! if all that it has read is still the newest: see `renewal`.
//!
//! A transaction that is whole in itself takes the newest stamp when it runs, and sees only what is
//! committed. It never waits or aborts.

mod commit;
mod limits;
mod markers;
mod renewal;
mod step;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::mem::take;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

pub use commit::Readiness;
pub use limits::IDLE_LIMIT_MS;

use crate::records::{Key, Span, Stamp, VersionStore, View};
use crate::{Error, Map, Result};
use markers::Markers;

/// Names one client. It has at most one interactive transaction.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(pub u64);

/// The most accesses that may be owed.
const MAX_OWED: usize = 1 << 16;
const CASCADE: Error = Error::Aborted("it read a write that was not committed in the end");

/// How far a transaction has come.
#[derive(Clone, Default, PartialEq)]
enum Progress {
    #[default]
    Active,
    /// It has asked to commit, so others see its writes.
    Queued,
    /// It is rolled back, and answers with this until its client ends it.
    Failed(Error),
}

/// One session's transaction.
#[derive(Default)]
struct Open {
    progress: Progress,
    /// Its stamp and its time, from its first step on.
    start: Option<(Stamp, u64)>,
    reads: HashSet<Key, RandomState>,
    spans: HashSet<Span, RandomState>,
    /// The keys that have a version of its own.
    writes: IndexSet<Key, RandomState>,
    /// The keys whose collections it changed, and the collections that it made.
    altered: HashSet<Key, RandomState>,
    created: Vec<u64>,
    /// The uncommitted writers that it has read from, and those that have read from it.
    sources: BTreeSet<SessionId>,
    dependents: BTreeSet<SessionId>,
    /// Since when it has had sources.
    waits_since: u64,
    /// Something later in the order did not see its writes.
    overtaken: bool,
    /// The accesses that its steps have cost and not made.
    debt: usize,
    bytes: usize,
    /// When its client last had a request in the engine.
    last_seen: u64,
}

impl Open {
    /// Until its first step, it sees the newest of everything.
    fn stamp(&self) -> Stamp {
        self.start.map_or(Stamp::MAX, |(stamp, _)| stamp)
    }
}

/// The open transactions, and what they need to be kept apart.
#[derive(Default)]
pub struct Transactions {
    open: Map<SessionId, Open>,
    /// Those that have started and not failed.
    by_stamp: BTreeMap<Stamp, SessionId>,
    last_stamp: Stamp,
    versions: VersionStore,
    markers: Markers,
    /// The memory that they take, and how large the past may grow before it is pruned.
    bytes: usize,
    prune_at: usize,
    /// The sessions whose commits may have stopped waiting, and whether any transaction has failed.
    pub woken: Vec<SessionId>,
    pub has_failures: bool,
    /// What padding is yet to pay, such as the debts of those that were rolled back.
    pub owed: usize,
    pub commits: u64,
    pub aborts: u64,
}

impl Transactions {
    pub fn count(&self) -> usize {
        self.open.len()
    }

    /// Whether any transaction has a place in the order, so that others must record what they do.
    pub fn is_active(&self) -> bool {
        !self.by_stamp.is_empty()
    }

    /// Whether the end of any transaction will need an epoch.
    pub fn has_debts(&self) -> bool {
        self.open.values().any(|open| open.debt > 0 || !open.writes.is_empty())
    }

    /// Adds to the accesses that padding is to make.
    pub fn owe(&mut self, accesses: usize) {
        self.owed = MAX_OWED.min(self.owed + accesses);
    }

    fn next_stamp(&mut self) -> Stamp {
        self.last_stamp += 1;
        self.last_stamp
    }

    fn oldest(&self) -> Stamp {
        self.by_stamp.keys().next().copied().unwrap_or(Stamp::MAX)
    }

    fn get(&mut self, session: SessionId) -> &mut Open {
        self.open.get_mut(&session).expect("the transaction was checked")
    }

    pub fn begin(&mut self, session: SessionId, steady: u64) -> Result<()> {
        if self.check(session).is_ok() {
            self.fail(session, &Error::Aborted("another was begun inside it"));
            return Err(Error::Misplaced("a transaction is open already"));
        }
        self.close(session);
        self.open.insert(session, Open { last_seen: steady, ..Open::default() });
        Ok(())
    }

    /// Fails unless the session has a transaction that can go on.
    pub fn check(&self, session: SessionId) -> Result<()> {
        match self.open.get(&session).map(|open| &open.progress) {
            None => Err(Error::Misplaced("no transaction is open")),
            Some(Progress::Failed(error)) => Err(error.clone()),
            Some(_) => Ok(()),
        }
    }

    pub fn stamp(&self, session: SessionId) -> Stamp {
        self.open.get(&session).map_or(Stamp::MAX, Open::stamp)
    }

    /// What a transaction sees, and its time if it has one yet.
    pub fn view(&self, session: SessionId) -> (View<'_>, Option<u64>) {
        let now = self.open.get(&session).and_then(|open| open.start).map(|(_, now)| now);
        (self.versions.view(self.stamp(session)), now)
    }

    /// Ends the session's transaction, if it has one, and discards its writes.
    pub fn roll_back(&mut self, session: SessionId) {
        let dependents = self.close(session);
        self.fail_all(dependents, &CASCADE);
    }

    /// Rolls a transaction back, and leaves `error` for its client.
    pub fn fail(&mut self, session: SessionId, error: &Error) {
        self.fail_all([session], error);
    }

    fn fail_all(&mut self, sessions: impl IntoIterator<Item = SessionId>, error: &Error) {
        let mut failing: Vec<_> = sessions.into_iter().map(|one| (one, error.clone())).collect();
        while let Some((session, error)) = failing.pop() {
            if self.check(session).is_ok() {
                // It pays when its client ends it, as one that has not failed would.
                let (debt, progress) = (take(&mut self.get(session).debt), Progress::Failed(error));
                failing.extend(self.close(session).into_iter().map(|one| (one, CASCADE)));
                self.open.insert(session, Open { progress, debt, ..Open::default() });
                self.woken.push(session);
                self.has_failures = true;
                self.aborts += 1;
            }
        }
    }

    /// Removes every trace of a transaction, and returns those that depended on it.
    fn close(&mut self, session: SessionId) -> BTreeSet<SessionId> {
        let Some(open) = self.open.remove(&session) else { return BTreeSet::new() };
        for key in &open.writes {
            self.versions.withdraw(key, open.stamp());
        }
        for other in open.sources.iter().chain(&open.dependents) {
            let other = self.get(*other);
            other.sources.remove(&session);
            other.dependents.remove(&session);
        }
        self.bytes -= open.bytes;
        self.owe(open.debt);
        if self.by_stamp.remove(&open.stamp()).is_some() && !self.is_active() {
            (self.versions, self.prune_at) = Default::default();
        }
        open.dependents
    }
}
