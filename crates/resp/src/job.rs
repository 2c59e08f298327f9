//! The transactions that a connection sends to the engine.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use tacit_db::{Error, Pipeline, Result, Txn, Watch};
use tokio::sync::oneshot;

use crate::access::Caller;
use crate::commands::{Context, DataHandler, Spec};
use crate::parser::Request;
use crate::reply::{Failure, Reply};
use crate::server::Shared;

/// A data command whose arity and key lengths have been checked.
pub(crate) struct Call {
    pub spec: &'static Spec,
    pub handler: DataHandler,
    pub request: Request,
    pub seed: u64,
}

impl Call {
    fn charge(&self, txn: &mut Txn<'_>) -> Result<()> {
        self.spec.keys.of(&self.request).try_for_each(|key| txn.charge(key))
    }

    fn run(&self, txn: &mut Txn<'_>, server: &Shared) -> Result<Reply> {
        let caller = &Caller::default();
        let mut cx = Context { txn, name: self.spec.name, server, caller, seed: self.seed };
        match (self.handler)(&mut cx, &self.request) {
            Ok(reply) => Ok(reply),
            Err(Failure::Command(text)) => Ok(Reply::Error(text)),
            Err(Failure::Engine(error)) => Err(error),
        }
    }
}

/// One transaction. Each charges for every key that it names before anything can end it early, so
/// that its cost does not show what it found.
pub(crate) enum Job {
    Single(Call),
    /// Answers with an array of the calls' replies, or a null if the watch is broken.
    Exec {
        calls: Vec<Call>,
        watch: Option<Watch>,
    },
    Watch {
        keys: Vec<Bytes>,
        watch: Watch,
    },
}

impl Job {
    fn run(&self, txn: &mut Txn<'_>, server: &Shared) -> Result<Reply> {
        match self {
            Job::Single(call) => {
                call.charge(txn)?;
                call.run(txn, server)
            }
            Job::Exec { calls, watch } => {
                calls.iter().try_for_each(|call| call.charge(txn))?;
                if watch.as_ref().is_some_and(Watch::is_broken) {
                    return Ok(Reply::NullArray);
                }
                gather(calls.iter().map(|call| call.run(txn, server)))
            }
            Job::Watch { keys, watch } => {
                keys.iter().try_for_each(|key| txn.charge(key))?;
                keys.iter().try_for_each(|key| txn.watch(key, watch))?;
                Ok(Reply::OK)
            }
        }
    }

    /// Keeps an EXEC from going ahead unguarded after its WATCH has failed.
    fn fail(&self) {
        if let Job::Watch { watch, .. } = self {
            watch.spoil();
        }
    }
}

/// Collects replies into an array. It goes on past a value that is not fetched yet, so that one
/// dry run names every read.
pub(crate) fn gather(results: impl Iterator<Item = Result<Reply>>) -> Result<Reply> {
    let mut replies = Vec::with_capacity(results.size_hint().0);
    let mut pending = false;
    for result in results {
        match result {
            Ok(reply) => replies.push(reply),
            Err(Error::Pending) => pending = true,
            Err(error) => return Err(error),
        }
    }
    if pending { Err(Error::Pending) } else { Ok(Reply::Array(replies)) }
}

/// A connection's jobs while the engine has them.
pub(crate) struct Batch {
    jobs: VecDeque<Job>,
    replies: Vec<Reply>,
    server: Arc<Shared>,
    done: oneshot::Sender<Settled>,
}

/// A batch back from the engine. The connection's thread does the work of taking it apart.
pub(crate) struct Settled {
    jobs: VecDeque<Job>,
    replies: Vec<Reply>,
    results: Vec<Result<()>>,
}

impl Batch {
    pub fn new(jobs: VecDeque<Job>, server: Arc<Shared>) -> (Batch, oneshot::Receiver<Settled>) {
        let (done, settled) = oneshot::channel();
        let replies = jobs.iter().map(|_| Reply::Null).collect();
        (Batch { jobs, replies, server, done }, settled)
    }
}

impl Pipeline for Batch {
    fn transactions(&self) -> usize {
        self.jobs.len()
    }

    fn likely_key(&self, index: usize) -> Option<&[u8]> {
        let Job::Single(call) = &self.jobs[index] else { return None };
        call.spec.keys.of(&call.request).next().map(|key| &key[..])
    }

    fn run(&mut self, index: usize, txn: &mut Txn<'_>) -> Result<()> {
        let job = &self.jobs[index];
        self.replies[index] = job.run(txn, &self.server).inspect_err(|error| {
            // The EXEC may run in this very epoch, before the failure is settled.
            if !matches!(error, Error::Pending) {
                job.fail();
            }
        })?;
        Ok(())
    }

    fn settle(self: Box<Self>, results: Vec<Result<()>>) {
        // If the connection has gone, nobody wants the replies.
        let _ = self.done.send(Settled { jobs: self.jobs, replies: self.replies, results });
    }
}

impl Settled {
    /// Appends the replies of the jobs that ended to `replies`, and returns those that did not run.
    pub fn unpack(mut self, replies: &mut VecDeque<Reply>) -> VecDeque<Job> {
        let ended = self.jobs.drain(..self.results.len());
        for ((job, reply), result) in ended.zip(self.replies).zip(self.results) {
            replies.push_back(match result {
                Ok(()) => reply,
                Err(error) => {
                    job.fail();
                    error.into()
                }
            });
        }
        self.jobs
    }
}
