//! One client's session, as a future: thousands of them share a thread.
//!
//! A client queues writes and reads, and then sends them in one pipeline, as a Redis client would.

use std::collections::VecDeque;

use futures::channel::oneshot;
use smallvec::SmallVec;
use tacit_db::{Bytes, Db, Error, Order, Pipeline, Role, Session, Txn};

use crate::table::{Key, Row};

/// Why a try of a transaction ended early.
#[derive(Debug)]
pub enum Failure {
    Db(Error),
    /// A row that must exist is absent or malformed.
    BadRow,
}

pub type Tried<T> = Result<T, Failure>;

enum Read {
    Get(Key),
    /// Adds to a counter within one step, as INCRBY does. Its answer is the old value.
    Add {
        key: Key,
        amount: i64,
        answered: bool,
    },
    Range(Key, Key, Order, usize),
}

enum Answer {
    Value(Option<Bytes>),
    Rows(Vec<(Bytes, Bytes)>),
}

impl Read {
    fn run(&self, txn: &mut Txn<'_>) -> tacit_db::Result<Option<Answer>> {
        Ok(match self {
            Self::Get(key) => Some(Answer::Value(txn.get(key)?)),
            Self::Add { key, amount, answered } => {
                let old = txn.get(key)?;
                let count = old.as_deref().and_then(i64::decode).unwrap_or(0);
                txn.set(key, (count + amount).encode(), None)?;
                answered.then_some(Answer::Value(old))
            }
            Self::Range(min, max, order, limit) => {
                Some(Answer::Rows(txn.range(min, max, *order, *limit)?))
            }
        })
    }
}

/// One transaction of a pipeline.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Begin,
    /// Writes are a step of their own, so that they need not wait for the reads behind them.
    Writes,
    Reads,
    Commit,
    Rollback,
    /// The writes and the reads, as a transaction that is whole in itself.
    Alone,
}

type Settled = (Box<Request>, Vec<tacit_db::Result<()>>);

/// A pipeline. It travels to the engine and back, so its buffers serve again.
#[derive(Default)]
struct Request {
    parts: SmallVec<[Part; 4]>,
    writes: Vec<(Key, Option<Bytes>)>,
    reads: Vec<Read>,
    answers: VecDeque<Answer>,
    reply: Option<oneshot::Sender<Settled>>,
}

impl Request {
    fn write(&self, txn: &mut Txn<'_>) -> tacit_db::Result<()> {
        self.writes.iter().try_for_each(|(key, value)| match value {
            Some(value) => txn.set(key, value.clone(), None),
            None => txn.delete(key).map(drop),
        })
    }

    /// Asks for everything before it waits, so that the reads share an epoch.
    fn read(&mut self, txn: &mut Txn<'_>) -> tacit_db::Result<()> {
        self.answers.clear();
        let mut result = Ok(());
        for read in &self.reads {
            match read.run(txn) {
                Ok(answer) => self.answers.extend(answer),
                Err(Error::Pending) => result = Err(Error::Pending),
                Err(error) => return Err(error),
            }
        }
        result
    }
}

impl Pipeline for Request {
    fn transactions(&self) -> usize {
        self.parts.len()
    }

    fn role(&self, index: usize) -> Role {
        match self.parts[index] {
            Part::Begin => Role::Begin,
            Part::Writes | Part::Reads => Role::Within,
            Part::Commit => Role::Commit,
            Part::Rollback => Role::Rollback,
            Part::Alone => Role::Alone,
        }
    }

    fn run(&mut self, index: usize, txn: &mut Txn<'_>) -> tacit_db::Result<()> {
        match self.parts[index] {
            Part::Writes => self.write(txn),
            Part::Reads => self.read(txn),
            Part::Alone => self.write(txn).and_then(|()| self.read(txn)),
            Part::Begin | Part::Commit | Part::Rollback => Ok(()),
        }
    }

    fn settle(mut self: Box<Self>, results: Vec<tacit_db::Result<()>>) {
        if let Some(reply) = self.reply.take() {
            reply.send((self, results)).ok();
        }
    }
}

pub struct Client {
    session: Session,
    /// `None` while the engine has it.
    request: Option<Box<Request>>,
    /// Whether an interactive transaction has begun.
    open: bool,
}

impl Client {
    pub fn new(db: &Db) -> Self {
        Self { session: db.session(), request: None, open: false }
    }

    fn request(&mut self) -> &mut Request {
        self.request.get_or_insert_default()
    }

    pub fn set(&mut self, key: Key, row: &impl Row) {
        self.request().writes.push((key, Some(row.encode())));
    }

    pub fn delete(&mut self, key: Key) {
        self.request().writes.push((key, None));
    }

    pub fn get(&mut self, key: Key) {
        self.request().reads.push(Read::Get(key));
    }

    /// Adds to a counter. This has no answer.
    pub fn add(&mut self, key: Key, amount: i64) {
        self.request().reads.push(Read::Add { key, amount, answered: false });
    }

    /// Adds one to a counter. The answer is its value before.
    pub fn take_number(&mut self, key: Key) {
        self.request().reads.push(Read::Add { key, amount: 1, answered: true });
    }

    pub fn range(&mut self, min: Key, max: Key, order: Order, limit: usize) {
        self.request().reads.push(Read::Range(min, max, order, limit));
    }

    /// Asks for the first `limit` rows, in `order`, whose keys start with `prefix`.
    pub fn some_under(&mut self, prefix: Key, order: Order, limit: usize) {
        let end = prefix.end();
        self.range(prefix, end, order, limit);
    }

    pub fn all_under(&mut self, prefix: Key) {
        self.some_under(prefix, Order::Ascending, usize::MAX);
    }

    /// The next answer, which is a row that may be absent.
    pub fn optional<R: Row>(&mut self) -> Tried<Option<R>> {
        let Some(Answer::Value(value)) = self.request().answers.pop_front() else {
            unreachable!("answers are taken in the order of their reads");
        };
        value.map(|value| R::decode(&value).ok_or(Failure::BadRow)).transpose()
    }

    pub fn row<R: Row>(&mut self) -> Tried<R> {
        self.optional()?.ok_or(Failure::BadRow)
    }

    /// The next answer, which is to a range.
    pub fn rows<R: Row>(&mut self) -> Tried<Vec<(Bytes, R)>> {
        let Some(Answer::Rows(rows)) = self.request().answers.pop_front() else {
            unreachable!("answers are taken in the order of their reads");
        };
        let decode =
            |(key, value): (_, Bytes)| Ok((key, R::decode(&value).ok_or(Failure::BadRow)?));
        rows.into_iter().map(decode).collect()
    }

    /// Sends what is queued as one transaction.
    pub async fn alone(&mut self) -> Tried<()> {
        self.request().parts.push(Part::Alone);
        self.send().await
    }

    /// Sends what is queued within the interactive transaction, which begins if it has not.
    pub async fn step(&mut self) -> Tried<()> {
        self.queue_step();
        self.send().await
    }

    /// Sends what is queued together with the commit, and waits until that is durable.
    pub async fn commit(&mut self) -> Tried<()> {
        self.queue_step();
        self.end(Part::Commit).await
    }

    pub async fn rollback(&mut self) -> Tried<()> {
        self.end(Part::Rollback).await
    }

    /// Drops what is queued, and learns whether the reads so far were serializable.
    ///
    /// Until the commit, a transaction may see half of another's work. Then it is aborted.
    pub async fn confirm_reads(&mut self) -> Tried<()> {
        self.request = None;
        if self.open { self.end(Part::Commit).await } else { Ok(()) }
    }

    fn queue_step(&mut self) {
        let begins = !std::mem::replace(&mut self.open, true);
        let request = self.request();
        request.parts.extend(begins.then_some(Part::Begin));
        request.parts.extend((!request.writes.is_empty()).then_some(Part::Writes));
        request.parts.extend((!request.reads.is_empty()).then_some(Part::Reads));
    }

    async fn end(&mut self, part: Part) -> Tried<()> {
        self.open = false;
        self.request().parts.push(part);
        self.send().await
    }

    async fn send(&mut self) -> Tried<()> {
        let mut request = self.request.take().unwrap_or_default();
        let mut error = None;
        while error.is_none() && !request.parts.is_empty() {
            let (reply, settled) = oneshot::channel();
            request.reply = Some(reply);
            self.session.submit(request);
            let results;
            (request, results) = settled.await.expect("the engine settles every pipeline");
            request.parts.drain(..results.len());
            error = results.into_iter().find_map(Result::err);
        }
        request.parts.clear();
        request.writes.clear();
        request.reads.clear();
        self.request = Some(request);
        // Each error that is worth a retry has aborted the transaction.
        self.open &= error.is_none();
        error.map_or(Ok(()), |error| Err(Failure::Db(error)))
    }
}
