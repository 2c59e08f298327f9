//! Running transactions on the database without blocking.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::io::Errno;
use tacit_db::{Db, Pipeline, Txn};
use tokio::sync::oneshot;

use crate::step::Keys;
use crate::stored::Stored;
use crate::{Error, Result};

type Code<T> = dyn Fn(usize, &mut Stored<'_, '_>) -> Result<T> + Send + Sync;

struct Transactions<T> {
    code: Arc<Code<T>>,
    numbers: Range<usize>,
    last: Vec<Option<Result<T>>>,
    done: oneshot::Sender<Vec<Result<T>>>,
}

impl<T: Send> Pipeline for Transactions<T> {
    fn transactions(&self) -> usize {
        self.numbers.len()
    }

    fn waits_for_store(&self) -> bool {
        true
    }

    fn run(&mut self, index: usize, txn: &mut Txn<'_>) -> tacit_db::Result<()> {
        let mut stored = Stored::new(txn.file_keys()?);
        let result = (self.code)(self.numbers.start + index, &mut stored);
        if stored.is_pending() {
            return Err(tacit_db::Error::Pending);
        }
        match self.last[index].insert(result) {
            Ok(_) => Ok(()),
            Err(Error::Store(error)) => Err(error.clone()),
            Err(_) => Err(tacit_db::Error::Abandoned(String::new())),
        }
    }

    fn settle(self: Box<Self>, results: Vec<tacit_db::Result<()>>) {
        let outcome = |pair| match pair {
            (Ok(()), Some(last)) | (Err(tacit_db::Error::Abandoned(_)), Some(last @ Err(_))) => {
                last
            }
            (result, _) => Err(tacit_db::Result::err(result).unwrap_or_else(closed).into()),
        };
        self.done.send(results.into_iter().zip(self.last).map(outcome).collect()).ok();
    }
}

fn closed() -> tacit_db::Error {
    tacit_db::Error::Unavailable("the database is closed".into())
}

/// The result of the one transaction that was run.
pub fn only<T>(mut results: Vec<Result<T>>) -> Result<T> {
    results.pop().unwrap_or_else(|| Err(closed().into()))
}

/// Runs one transaction with no runtime. It blocks, and waits for the store no longer than any other does.
pub fn transact<T: Send + 'static>(
    db: &Db,
    code: impl Fn(&mut Stored<'_, '_>) -> Result<T> + Send + Sync + 'static,
) -> tacit_db::Result<T> {
    db.transact(move |txn| {
        let mut stored = Stored::new(txn.file_keys()?);
        match code(&mut stored) {
            _ if stored.is_pending() => Err(tacit_db::Error::Pending),
            Err(Error::Store(error)) => Err(error),
            result => result.map_err(|error| tacit_db::Error::Abandoned(error.to_string())),
        }
    })
}

/// A database, and the last failure that was logged.
pub struct Engine {
    pub db: Db,
    last_failure: Mutex<Option<Error>>,
}

impl Engine {
    pub fn new(db: Db) -> Self {
        Self { db, last_failure: Mutex::default() }
    }

    /// Runs `count` transactions in order, as many to an epoch as fit, until they are durable. After an
    /// epoch in which one fails, the rest are left out.
    pub async fn run_each<T: Send + 'static>(
        &self,
        count: usize,
        code: impl Fn(usize, &mut Stored<'_, '_>) -> Result<T> + Send + Sync + 'static,
    ) -> Vec<Result<T>> {
        let (code, session): (Arc<Code<T>>, _) = (Arc::new(code), self.db.session());
        let mut results = Vec::with_capacity(count);
        while results.len() < count && results.iter().all(Result::is_ok) {
            let (numbers, (done, settled)) = (results.len()..count, oneshot::channel());
            let last = numbers.clone().map(|_| None).collect();
            session.submit(Box::new(Transactions { code: Arc::clone(&code), numbers, last, done }));
            results.extend(settled.await.unwrap_or_else(|_| vec![Err(closed().into())]));
        }
        self.log_failure(results.iter().find_map(|result| result.as_ref().err()));
        results
    }

    pub async fn run<T: Send + 'static>(
        &self,
        code: impl Fn(&mut Stored<'_, '_>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        only(self.run_each(1, move |_, stored| code(stored)).await)
    }

    /// Goes through keys with one transaction after another. Each is given the key at which the last one
    /// stopped, and `take` is given what it found.
    pub async fn scan<T: Send + 'static>(
        &self,
        code: impl Fn(&mut Stored<'_, '_>, &[u8]) -> Result<(T, Option<Vec<u8>>)>
        + Send
        + Sync
        + Copy
        + 'static,
        mut take: impl FnMut(T),
    ) -> Result<()> {
        let mut next = Some(Vec::new());
        while let Some(from) = next {
            let found;
            (found, next) = self.run(move |stored| code(stored, &from)).await?;
            take(found);
        }
        Ok(())
    }

    /// A program learns only EIO, so the log has the cause: once for each run of failures.
    pub fn log_failure(&self, error: Option<&Error>) {
        let error = error.filter(|error| error.errno() == Errno::IO);
        let last = std::mem::replace(&mut *self.last_failure.lock(), error.cloned());
        if let Some(error) = error.filter(|error| last.as_ref() != Some(error)) {
            tracing::error!("a request failed with an I/O error: {error}");
        }
    }
}
