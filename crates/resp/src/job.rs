//! The transactions that a connection sends to the engine.

use bytes::Bytes;
use tacit_db::{Error, Result, Role, Txn, Watch};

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

/// A transaction, or one part of an interactive one.
pub(crate) struct Job {
    pub role: Role,
    pub task: Task,
}

/// What a job does. Each charges for every key that it names before anything can end it early, so
/// that its cost does not show what it found.
pub(crate) enum Task {
    /// BEGIN, COMMIT or ROLLBACK, whose role says all.
    Boundary,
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
    pub fn new(role: Role, task: Task) -> Job {
        Job { role, task }
    }

    pub fn run(&self, txn: &mut Txn<'_>, server: &Shared) -> Result<Reply> {
        match &self.task {
            Task::Boundary => Ok(Reply::OK),
            Task::Single(call) => {
                call.charge(txn)?;
                call.run(txn, server)
            }
            Task::Exec { calls, watch } => {
                calls.iter().try_for_each(|call| call.charge(txn))?;
                if watch.as_ref().is_some_and(|watch| !txn.relies_on(watch)) {
                    return Ok(Reply::NullArray);
                }
                gather(calls.iter().map(|call| call.run(txn, server)))
            }
            Task::Watch { keys, watch } => {
                keys.iter().try_for_each(|key| txn.charge(key))?;
                keys.iter().try_for_each(|key| txn.watch(key, watch))?;
                Ok(Reply::OK)
            }
        }
    }

    /// Keeps an EXEC from going ahead unguarded after its WATCH has failed.
    pub fn fail(&self) {
        if let Task::Watch { watch, .. } = &self.task {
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
