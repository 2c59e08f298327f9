//! Interactive transactions, for code that has to think, wait or ask between its reads and writes.

use std::time::Duration;

use bytes::Bytes;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha20Rng;

use crate::db::with_key;
use crate::executor::Mode;
use crate::{Db, Error, Order, Result, Role, Session, Txn};

/// How often [`Db::retrying`] tries.
const TRIES: u32 = 64;
/// Its pause is random, below a limit that doubles from a millisecond this many times.
const DOUBLINGS: u32 = 9;

/// A serializable transaction that its caller drives step by step. Dropping it rolls it back.
///
/// It sees its own writes, and otherwise only what is committed and durable. After [`Error::Aborted`]
/// nothing more works, and it is safe to begin again.
pub struct Transaction(Session);

impl Db {
    /// Opens an interactive transaction.
    pub fn begin(&self) -> Result<Transaction> {
        let session = self.session();
        session.signal(Role::Begin)?;
        Ok(Transaction(session))
    }

    /// Runs `code` in an interactive transaction and commits it, again after each conflict.
    ///
    /// Any other error rolls it back. So does the 64th conflict, which is returned.
    ///
    /// ```
    /// # fn main() -> tacit_db::Result<()> {
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let store = tacit_db::Location::Directory(folder.path().join("vault"));
    /// # let vault = tacit_db::Vault::new(store, tacit_db::Home::at(folder.path().join("keys")))?;
    /// # vault.create_if_new(&Default::default())?;
    /// # let db = vault.open()?;
    /// let booked = db.retrying(|transaction| {
    ///     let is_free = transaction.get(b"slot:tuesday:0900")?.is_none();
    ///     if is_free {
    ///         transaction.set(b"slot:tuesday:0900", "chart:17")?;
    ///     }
    ///     Ok(is_free)
    /// })?;
    /// assert!(booked);
    /// # db.close()
    /// # }
    /// ```
    pub fn retrying<T>(&self, mut code: impl FnMut(&mut Transaction) -> Result<T>) -> Result<T> {
        let mut tries = 0;
        loop {
            let mut transaction = self.begin()?;
            let seed = transaction.0.id.0;
            let result =
                code(&mut transaction).and_then(|value| transaction.commit().map(|()| value));
            tries += 1;
            if tries == TRIES || !matches!(result, Err(Error::Aborted(_))) {
                return result;
            }
            let limit = 1000 << (tries - 1).min(DOUBLINGS);
            let pause = ChaCha20Rng::seed_from_u64(seed).random_range(0..limit);
            std::thread::sleep(Duration::from_micros(pause));
        }
    }
}

impl Transaction {
    /// Runs `code` as one step, whose reads share an epoch. An error from it discards the step.
    ///
    /// The code runs several times, on the engine's threads: see [`Txn`]. It must not block, nor
    /// call this database.
    pub fn run<T: Send + 'static>(
        &mut self,
        code: impl FnMut(&mut Txn<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.call(Mode::Apply, Role::Within, code)
    }

    /// Reads a string.
    pub fn get(&mut self, key: &[u8]) -> Result<Option<Bytes>> {
        self.run(with_key(key, |txn, key| txn.get(key)))
    }

    /// Writes a string that never expires.
    pub fn set(&mut self, key: &[u8], value: impl Into<Bytes>) -> Result<()> {
        let value = value.into();
        self.run(with_key(key, move |txn, key| txn.set(key, value.clone(), None)))
    }

    /// Deletes a record, and returns whether it existed.
    pub fn delete(&mut self, key: &[u8]) -> Result<bool> {
        self.run(with_key(key, |txn, key| txn.delete(key)))
    }

    /// Reads up to `limit` strings with their keys, from `min` to `max` inclusive.
    pub fn range(
        &mut self,
        min: &[u8],
        max: &[u8],
        order: Order,
        limit: usize,
    ) -> Result<Vec<(Bytes, Bytes)>> {
        let (min, max) = (min.to_vec(), max.to_vec());
        self.run(move |txn| txn.range(&min, &max, order, limit))
    }

    /// Makes all its writes durable, or none.
    pub fn commit(self) -> Result<()> {
        self.0.signal(Role::Commit)
    }

    /// Discards its writes.
    pub fn rollback(self) {}
}
