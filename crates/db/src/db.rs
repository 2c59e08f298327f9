//! The handle to an open database.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;

use crate::executor::{Message, Mode, SessionId};
use crate::runtime::{Backend, TraceLock};
use crate::spending::SpendingSaver;
use crate::{Billed, Info, Load, Result, Role, Session, Stats, Timer, Txn, Vault};

struct Open {
    backend: Arc<dyn Backend>,
    spending: Option<Arc<SpendingSaver>>,
    info: Info,
    sessions: AtomicU64,
    timer: Option<Timer>,
    _trace_lock: Option<Arc<TraceLock>>,
}

impl Open {
    fn close(&self) -> Result<()> {
        self.backend.send(Message::Stop);
        let ended = self.backend.wait();
        // Totals that cannot be saved are no failure of the database.
        self.spending.as_ref().map(|saver| saver.save());
        ended
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        // Whoever wants to know how it ended calls `close`.
        self.close().ok();
    }
}

/// An open database. Clones share it, and it closes when the last is dropped.
///
/// Each call blocks until its epoch is durable. Calls from many threads share epochs.
#[derive(Clone)]
pub struct Db(Arc<Open>);

impl Db {
    pub(crate) fn new(backend: Box<dyn Backend>, info: Info, vault: Option<&Vault>) -> Self {
        let timer = vault.and_then(|vault| vault.timer.clone());
        let _trace_lock = vault.and_then(|vault| vault.trace_lock.clone());
        let backend = Arc::from(backend);
        let spending =
            vault.zip(info.store_id).map(|(vault, id)| SpendingSaver::start(vault, id, &backend));
        Self(Arc::new(Open {
            backend,
            spending,
            info,
            sessions: AtomicU64::new(0),
            timer,
            _trace_lock,
        }))
    }

    pub(crate) fn send(&self, message: Message) {
        self.0.backend.send(message);
    }

    pub(crate) fn timer(&self) -> Option<&Timer> {
        self.0.timer.as_ref()
    }

    /// The store's settings, shape and pace.
    pub fn info(&self) -> &Info {
        self.0.backend.later_info().unwrap_or(&self.0.info)
    }

    /// The counters. Reading them costs no access.
    pub fn stats(&self) -> Stats {
        self.0.backend.stats()
    }

    /// All that this process has asked of each provider for the store.
    #[doc(hidden)]
    pub fn billed(&self) -> BTreeMap<String, Billed> {
        self.0.spending.as_ref().map(|saver| saver.billing.totals()).unwrap_or_default()
    }

    /// Reads a record.
    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.transact(with_key(key, |txn, key| txn.get(key)))
    }

    /// Writes a record that never expires.
    pub fn set(&self, key: &[u8], value: impl Into<Bytes>) -> Result<()> {
        let value = value.into();
        self.transact(with_key(key, move |txn, key| txn.set(key, value.clone(), None)))
    }

    /// Deletes a record, and returns whether it existed.
    pub fn delete(&self, key: &[u8]) -> Result<bool> {
        self.transact(with_key(key, |txn, key| txn.delete(key)))
    }

    /// Runs `code` as one serializable transaction. An error from it discards its writes.
    ///
    /// The code runs several times, on the engine's threads: see [`Txn`]. It must not block, nor
    /// call this database.
    ///
    /// On demand, the store sees how many keys the code names. Where that depends on a secret, first
    /// [`Txn::charge`] every key that it might name, or use a [clocked pace](crate::Pace).
    pub fn transact<T: Send + 'static>(
        &self,
        code: impl FnMut(&mut Txn<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.session().call(Mode::Apply, Role::Alone, code)
    }

    /// Sets how long an interactive transaction may go without a request. At first it is 30 s.
    pub fn set_idle_limit(&self, limit: Duration) {
        self.send(Message::IdleLimit(limit.as_millis().try_into().unwrap_or(u64::MAX)));
    }

    /// Sets how long files and the volume wait for a store that makes no progress. At first, and at
    /// the least, that is as long as any transaction does.
    #[doc(hidden)]
    pub fn set_store_wait(&self, limit: Duration) {
        self.send(Message::StoreWait(limit));
    }

    /// The same at the holder of a shared store, whose batches stay short enough for Redis clients.
    #[doc(hidden)]
    pub fn set_shared_store_wait(&self, limit: Duration) {
        self.send(Message::SharedStoreWait(limit));
    }

    /// Sets what is told of the keys that expire from now on.
    #[doc(hidden)]
    pub fn on_expiry(&self, listener: Option<crate::ExpiryListener>) {
        self.send(Message::OnExpiry(listener));
    }

    /// Starts a bulk load.
    pub fn load(&self) -> Load {
        Load::new(self.session())
    }

    /// A way in that does not block, for a server's connection.
    #[doc(hidden)]
    pub fn session(&self) -> Session {
        Session::new(SessionId(self.0.sessions.fetch_add(1, Ordering::Relaxed)), self.clone())
    }

    /// Fails if the database has stopped by itself.
    pub(crate) fn check(&self) -> Result<()> {
        self.0.backend.ended().unwrap_or(Ok(()))
    }

    /// Blocks until the database has closed, or has stopped by itself with the error returned.
    pub fn wait(&self) -> Result<()> {
        self.0.backend.wait()
    }

    /// Finishes the epoch that is under way, refuses all else, and releases the store.
    ///
    /// It does not wait for a store that is not answering, or for a standby's takeover that has
    /// begun. Until those end, this machine cannot open the store again.
    pub fn close(&self) -> Result<()> {
        self.0.close()
    }
}

/// The code of a transaction that pays for one key and acts on it.
pub(crate) fn with_key<T, F: Fn(&mut Txn<'_>, &[u8]) -> Result<T>>(
    key: &[u8],
    act: F,
) -> impl FnMut(&mut Txn<'_>) -> Result<T> + use<T, F> {
    let key = key.to_vec();
    move |txn| txn.charge(&key).and_then(|()| act(txn, &key))
}
