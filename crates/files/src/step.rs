//! Running transactions without blocking, and planning each in a single dry run.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use rustix::io::Errno;
use tacit_db::{Db, FileKeys, Pipeline, Txn};
use tokio::sync::oneshot;

use crate::keys::{Part, key};
use crate::{Error, Inode, Result};

/// One run of a transaction.
///
/// A value that is not fetched yet reads as zeros, and the run goes on. So the dry run shows every
/// write as well as every read, and the transaction takes one epoch. Such a run never counts.
pub struct Step<'t, 'a> {
    pub keys: FileKeys<'t, 'a>,
    is_pending: bool,
    inodes: Vec<(u64, Inode)>,
}

impl Step<'_, '_> {
    pub fn value(&mut self, key: &[u8]) -> Result<Option<Bytes>> {
        match self.keys.get(key) {
            Err(tacit_db::Error::Pending) => {
                self.is_pending = true;
                Ok(self.keys.len(key)?.map(|len| vec![0; len].into()))
            }
            Err(tacit_db::Error::Lost) => Err(Error::Lost),
            value => Ok(value?),
        }
    }

    /// Checks a condition that depends on a value.
    pub fn require(&self, condition: bool, otherwise: impl Into<Error>) -> Result<()> {
        if condition || self.is_pending { Ok(()) } else { Err(otherwise.into()) }
    }

    pub fn inode(&mut self, ino: u64) -> Result<Inode> {
        let bytes = self.value(&key(ino, Part::Inode, b""))?.ok_or(Errno::NOENT)?;
        let inode = borsh::from_slice(&bytes).map_err(|_| damaged())?;
        self.inodes.push((ino, inode));
        Ok(inode)
    }

    pub fn put_inode(&mut self, ino: u64, mut inode: Inode) -> Result<Inode> {
        inode.version += 1;
        self.inodes.push((ino, inode));
        let bytes = borsh::to_vec(&inode).map_err(|_| damaged())?;
        self.keys.set(&key(ino, Part::Inode, b""), bytes.into())?;
        Ok(inode)
    }

    pub fn update(&mut self, ino: u64, change: impl FnOnce(&mut Inode)) -> Result<Inode> {
        let mut inode = self.inode(ino)?;
        change(&mut inode);
        self.put_inode(ino, inode)
    }
}

fn damaged() -> tacit_db::Error {
    tacit_db::Error::Abandoned("an inode is malformed".to_owned())
}

/// A durable result, and the inodes that its transaction read or wrote.
pub struct Done<T> {
    pub result: T,
    pub inodes: Vec<(u64, Inode)>,
}

type Code<T> = dyn Fn(usize, &mut Step<'_, '_>) -> Result<T> + Send + Sync;

struct Steps<T> {
    code: Arc<Code<T>>,
    numbers: Range<usize>,
    last: Vec<Option<Result<Done<T>>>>,
    done: oneshot::Sender<Vec<Result<Done<T>>>>,
}

impl<T: Send> Pipeline for Steps<T> {
    fn transactions(&self) -> usize {
        self.numbers.len()
    }

    fn waits_for_store(&self) -> bool {
        true
    }

    fn run(&mut self, index: usize, txn: &mut Txn<'_>) -> tacit_db::Result<()> {
        let mut step = Step { keys: txn.file_keys()?, is_pending: false, inodes: Vec::new() };
        let result = (self.code)(self.numbers.start + index, &mut step);
        if step.is_pending {
            return Err(tacit_db::Error::Pending);
        }
        match self.last[index].insert(result.map(|result| Done { result, inodes: step.inodes })) {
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

/// A database, and the last failure that was logged.
pub struct Executor {
    pub db: Db,
    last_failure: Mutex<Option<Error>>,
}

impl Executor {
    pub fn new(db: Db) -> Self {
        Self { db, last_failure: Mutex::default() }
    }

    /// Runs `count` transactions in order, as many to an epoch as fit. After an epoch in which one
    /// fails, the rest are left out.
    pub async fn run_each<T: Send + 'static>(
        &self,
        count: usize,
        code: impl Fn(usize, &mut Step<'_, '_>) -> Result<T> + Send + Sync + 'static,
    ) -> Vec<Result<Done<T>>> {
        let (code, session): (Arc<Code<T>>, _) = (Arc::new(code), self.db.session());
        let mut results = Vec::with_capacity(count);
        while results.len() < count && results.iter().all(Result::is_ok) {
            let (numbers, (done, settled)) = (results.len()..count, oneshot::channel());
            let last = numbers.clone().map(|_| None).collect();
            session.submit(Box::new(Steps { code: Arc::clone(&code), numbers, last, done }));
            results.extend(settled.await.unwrap_or_else(|_| vec![Err(closed().into())]));
        }
        self.log_failure(results.iter().find_map(|result| result.as_ref().err()));
        results
    }

    pub async fn run<T: Send + 'static>(
        &self,
        code: impl Fn(&mut Step<'_, '_>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Done<T>> {
        let mut results = self.run_each(1, move |_, step| code(step)).await;
        results.pop().unwrap_or_else(|| Err(closed().into()))
    }

    /// A program learns only EIO, so the log has the cause: once for each run of failures.
    fn log_failure(&self, error: Option<&Error>) {
        let error = error.filter(|error| error.errno() == Errno::IO);
        let last = std::mem::replace(&mut *self.last_failure.lock(), error.cloned());
        if let Some(error) = error.filter(|error| last.as_ref() != Some(error)) {
            tracing::error!("a request failed with an I/O error: {error}");
        }
    }
}
