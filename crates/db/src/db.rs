//! The handle to an open database.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use bytes::Bytes;

use crate::engine::{Lane, Mode, SessionId};
use crate::io::{Driver, Message};
use crate::{Error, Info, Load, Pipeline, Result, Stats, Txn};

struct Open {
    driver: Driver,
    info: Info,
    sessions: AtomicU64,
}

impl Drop for Open {
    fn drop(&mut self) {
        // Whoever wants to know how it ended calls `close`.
        self.driver.send(Message::Stop);
        self.driver.wait().ok();
    }
}

/// An open database. Clones share it, and it closes when the last is dropped.
///
/// Each call blocks until its epoch is durable. Calls from many threads share epochs.
#[derive(Clone)]
pub struct Db(Arc<Open>);

impl Db {
    pub(crate) fn new(driver: Driver, info: Info) -> Self {
        Self(Arc::new(Open { driver, info, sessions: AtomicU64::new(0) }))
    }

    /// The store's settings and shape.
    pub fn info(&self) -> &Info {
        &self.0.info
    }

    /// The counters. Reading them costs no access.
    pub fn stats(&self) -> Stats {
        self.0.driver.stats()
    }

    /// Reads a record.
    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.with_key(key, |txn, key| txn.get(key))
    }

    /// Writes a record that never expires.
    pub fn set(&self, key: &[u8], value: impl Into<Bytes>) -> Result<()> {
        let value = value.into();
        self.with_key(key, move |txn, key| txn.set(key, value.clone(), None))
    }

    /// Deletes a record, and returns whether it existed.
    pub fn delete(&self, key: &[u8]) -> Result<bool> {
        self.with_key(key, |txn, key| txn.delete(key))
    }

    fn with_key<T: Send + 'static>(
        &self,
        key: &[u8],
        act: impl Fn(&mut Txn<'_>, &[u8]) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let key = key.to_vec();
        self.transact(move |txn| txn.charge(&key).and_then(|()| act(txn, &key)))
    }

    /// Runs `code` as one serializable transaction. An error from it discards its writes.
    ///
    /// The code runs several times, on the engine's thread: see [`Txn`]. It must not block, nor
    /// call this database.
    pub fn transact<T: Send + 'static>(
        &self,
        code: impl FnMut(&mut Txn<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.session().call(Mode::Apply, code)
    }

    /// Starts a bulk load.
    pub fn load(&self) -> Load {
        Load::new(self.session())
    }

    /// A way in that does not block, for a server's connection.
    pub fn session(&self) -> Session {
        Session { id: SessionId(self.0.sessions.fetch_add(1, Ordering::Relaxed)), db: self.clone() }
    }

    /// Blocks until the database has closed, or has stopped by itself with the error returned.
    pub fn wait(&self) -> Result<()> {
        self.0.driver.wait()
    }

    /// Finishes the epoch that is under way, refuses all else, and releases the store.
    pub fn close(&self) -> Result<()> {
        self.0.driver.send(Message::Stop);
        self.wait()
    }
}

/// One client's ordered stream of transactions.
pub struct Session {
    id: SessionId,
    db: Db,
}

impl Session {
    /// Queues a pipeline. Submit the next only once this one is settled.
    pub fn submit(&self, pipeline: Box<dyn Pipeline>) {
        self.db.0.driver.send(Message::Submit(Lane::new(self.id, Mode::Apply, pipeline)));
    }

    /// Fails whatever is submitted and has not run yet.
    pub fn cancel(&self) {
        self.db.0.driver.send(Message::Cancel(self.id));
    }

    pub(crate) fn call<T: Send + 'static>(
        &self,
        mode: Mode,
        code: impl FnMut(&mut Txn<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = mpsc::sync_channel(1);
        let call = Call { code, last: None, sender };
        self.db.0.driver.send(Message::Submit(Lane::new(self.id, mode, Box::new(call))));
        receiver.recv().map_err(|_| Error::closed())?.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

/// One transaction whose caller is waiting. If its code panics, so does the caller.
struct Call<F, T> {
    code: F,
    last: Option<std::thread::Result<Result<T>>>,
    sender: mpsc::SyncSender<std::thread::Result<Result<T>>>,
}

impl<T: Send, F: FnMut(&mut Txn<'_>) -> Result<T> + Send> Pipeline for Call<F, T> {
    fn transactions(&self) -> usize {
        1
    }

    fn run(&mut self, _: usize, txn: &mut Txn<'_>) -> Result<()> {
        match self.last.insert(catch_unwind(AssertUnwindSafe(|| (self.code)(txn)))) {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) => Err(error.clone()),
            Err(_) => Err(Error::Halted("the transaction panicked".to_owned())),
        }
    }

    fn settle(self: Box<Self>, mut results: Vec<Result<()>>) {
        let answer = match (results.pop(), self.last) {
            (Some(Ok(())), Some(last)) | (Some(Err(Error::Halted(_))), Some(last @ Err(_))) => last,
            (result, _) => Ok(Err(result.and_then(Result::err).unwrap_or_else(Error::closed))),
        };
        self.sender.send(answer).ok();
    }
}
