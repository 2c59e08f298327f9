//! The transactions that `TXN` names by an id, and that belong to no connection.
//!
//! A client library may send a request on any connection, or twice. So each carries the id and its own
//! number, and one that is out of turn aborts the transaction. `ABORTED` has the client run all of it
//! again, so that is only ever said of a transaction that is known not to have committed.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use lru::LruCache;
use parking_lot::Mutex;
use tacit_db::{Db, Error, Result, Role, Session};
use tokio::time::Instant;

use super::client::Client;
use crate::commands::pubsub::Held;
use crate::protocol::Reply;

/// How many are remembered, open or ended, and for how long after their last use.
const MAX_REMEMBERED: usize = 1 << 16;
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);

pub(crate) struct TxnIds(Mutex<LruCache<Bytes, (Arc<Transaction>, Instant)>>);

struct Transaction {
    id: Bytes,
    user: Option<String>,
    session: Arc<Session>,
    held: Arc<Mutex<Held>>,
    state: Mutex<State>,
}

struct State {
    phase: Phase,
    /// The number of the last request that was taken.
    last: i64,
    /// How many of its requests have no result yet, and the connection that has them.
    pending: usize,
    client: u64,
}

#[derive(Clone)]
enum Phase {
    Open,
    /// Its commit has been taken, and the outcome is not known.
    Committing,
    Committed,
    /// It did not commit, and never will.
    Failed(Error),
}

/// One request's place in a transaction. Dropping it with no result aborts the transaction.
pub(crate) struct Ticket {
    transaction: Arc<Transaction>,
    role: Role,
    has_result: bool,
}

/// What becomes of a request.
pub(crate) enum Admission {
    Run(Ticket),
    Answer(Reply),
}

impl Default for TxnIds {
    fn default() -> TxnIds {
        TxnIds(Mutex::new(LruCache::unbounded()))
    }
}

impl TxnIds {
    /// Makes a transaction, and gives the ticket for its BEGIN.
    pub fn begin(&self, db: &Db, client: &Client) -> Ticket {
        let id = Bytes::from(hex::encode(rand::random::<[u8; 16]>()));
        let state =
            Mutex::new(State { phase: Phase::Open, last: 0, pending: 1, client: client.id });
        let (user, session) = (client.caller().name().map(str::to_owned), Arc::new(db.session()));
        let transaction =
            Arc::new(Transaction { id: id.clone(), user, session, held: Arc::default(), state });
        let mut known = self.0.lock();
        while known.len() >= MAX_REMEMBERED
            || known.peek_lru().is_some_and(|(_, (_, used))| used.elapsed() > REMEMBERED_FOR)
        {
            known.pop_lru();
        }
        known.put(id, (transaction.clone(), Instant::now()));
        Ticket { transaction, role: Role::Begin, has_result: false }
    }

    fn find(&self, id: &[u8], client: &Client) -> Option<Arc<Transaction>> {
        let mut known = self.0.lock();
        let (transaction, used) = known.get_mut(id)?;
        *used = Instant::now();
        (transaction.user.as_deref() == client.caller().name()).then(|| transaction.clone())
    }

    /// Takes a step or the commit. `number` is `None` if the request has no valid one.
    pub fn admit(&self, id: &[u8], number: Option<i64>, role: Role, client: &Client) -> Admission {
        let unknown = |cause: &str| Admission::Answer(Error::Unknown(cause.into()).into());
        let Some(transaction) = self.find(id, client) else {
            return unknown("this server knows no transaction of yours with that id");
        };
        let mut state = transaction.state.lock();
        let is_in_turn =
            number == Some(state.last + 1) && (state.pending == 0 || state.client == client.id);
        if !is_in_turn {
            transaction.abort(&mut state, "one of its requests was repeated, left out or early");
        }
        match state.phase.clone() {
            Phase::Open => {}
            Phase::Failed(error) => return Admission::Answer(error.into()),
            Phase::Committed if role == Role::Commit => return Admission::Answer(Reply::OK),
            _ => return unknown("the transaction's commit has been sent before"),
        }
        let phase = if role == Role::Commit { Phase::Committing } else { Phase::Open };
        *state =
            State { phase, last: state.last + 1, pending: state.pending + 1, client: client.id };
        drop(state);
        Admission::Run(Ticket { transaction, role, has_result: false })
    }

    /// Rolls a transaction back, unless it has ended or its commit has been taken.
    pub fn roll_back(&self, id: &[u8], client: &Client) {
        if let Some(transaction) = self.find(id, client) {
            transaction.abort(&mut transaction.state.lock(), "its client asked for that");
        }
    }
}

impl Transaction {
    fn abort(&self, state: &mut State, reason: &'static str) {
        if matches!(state.phase, Phase::Open) {
            state.phase = Phase::Failed(Error::Aborted(reason));
            self.session.cancel();
            std::mem::take(&mut *self.held.lock());
        }
    }
}

impl Ticket {
    pub fn session(&self) -> Arc<Session> {
        self.transaction.session.clone()
    }

    /// The messages that wait for its commit.
    pub fn held(&self) -> Arc<Mutex<Held>> {
        self.transaction.held.clone()
    }

    /// Whether two jobs go to the same session.
    pub fn are_alike(one: Option<&Ticket>, other: Option<&Ticket>) -> bool {
        one.map(|it| Arc::as_ptr(&it.transaction)) == other.map(|it| Arc::as_ptr(&it.transaction))
    }

    /// Takes note of its job's outcome, which a later request may ask for on another connection.
    pub fn record(&mut self, error: Option<&Error>) {
        if std::mem::replace(&mut self.has_result, true) {
            return;
        }
        let Transaction { state, session, held, .. } = &*self.transaction;
        let phase = &mut state.lock().phase;
        *phase = match (&*phase, self.role, error) {
            (_, Role::Commit, None) => Phase::Committed,
            (Phase::Failed(_), ..) | (_, _, None) => return,
            (_, Role::Commit, Some(Error::Unknown(_) | Error::Halted(_))) => return,
            // The commit that is behind this step will tell.
            (Phase::Committing, Role::Begin | Role::Within, _) => return,
            (_, _, Some(Error::Unavailable(_) | Error::Unknown(_) | Error::Misplaced(_))) => {
                Phase::Failed(Error::NOT_CARRIED_OUT)
            }
            (_, _, Some(error)) => Phase::Failed(error.clone()),
        };
        session.cancel();
        std::mem::take(&mut *held.lock());
    }

    /// Gives the client's result in place of its job's.
    pub fn settle(mut self, result: Result<Reply>) -> Result<Reply> {
        self.record(result.as_ref().err());
        let Transaction { id, state, .. } = &*self.transaction;
        match (self.role, result, &state.lock().phase) {
            (Role::Begin, Ok(_), _) => Ok(Reply::Bulk(id.clone())),
            // The engine has forgotten a transaction that was cancelled.
            (_, Err(Error::Misplaced(_)), Phase::Failed(error)) => Err(error.clone()),
            (_, Err(Error::Misplaced(_)), _) => Err(Error::NOT_CARRIED_OUT),
            (_, result, _) => result,
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.record(Some(&Error::NOT_CARRIED_OUT));
        self.transaction.state.lock().pending -= 1;
    }
}

#[cfg(test)]
mod tests {
    use tacit_db::{Home, Location, Settings, Vault};

    use super::*;

    #[test]
    fn one_that_fails_keeps_no_messages_while_it_is_remembered() {
        let folder = tempfile::tempdir().unwrap();
        let store = Location::Directory(folder.path().join("store"));
        let vault = Vault::new(store, Home::at(folder.path().join("home"))).unwrap();
        vault.init(&Settings { capacity: Some(8 << 20), ..Settings::default() }).unwrap();
        let db = vault.open().unwrap();
        let held_after = |end: fn(&mut Ticket)| {
            let state = State { phase: Phase::Open, last: 1, pending: 1, client: 1 }.into();
            let (id, user, held) = Default::default();
            let session = Arc::new(db.session());
            let transaction = Arc::new(Transaction { id, user, session, held, state });
            let mut ticket = Ticket { transaction, role: Role::Within, has_result: false };
            ticket.held().lock().bytes = 9;
            end(&mut ticket);
            ticket.held().lock().bytes
        };
        assert_eq!(held_after(|it| it.record(None)), 9);
        assert_eq!(held_after(|it| it.record(Some(&Error::TransactionTooLarge))), 0);
        let roll_back =
            |it: &mut Ticket| it.transaction.abort(&mut it.transaction.state.lock(), "");
        assert_eq!(held_after(roll_back), 0);
    }
}
