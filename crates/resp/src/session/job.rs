//! The transactions that a connection sends to the engine.

use std::time::Duration;

use tacit_db::{Error, MAX_TRANSACTION_BYTES, Result, Role, Txn, Watch, gather};
use tacit_lua::Limits;
use tokio::time::Instant;

use super::blocking::Attempt;
use super::call::{Call, Scope};
use super::table::INDEX;
use super::txn_ids::Ticket;
use crate::protocol::{Reply, Request};
use crate::spec::Asked;

pub(crate) const FAILED_COMMAND: &str = "one of its commands failed";
const SLOW_EXEC: &str = "ERR the transaction had no effect, because its scripts together ran for \
                         longer than the time limit of 600ms";

/// A transaction, or one part of an interactive one.
pub(crate) struct Job {
    pub role: Role,
    pub task: Task,
    /// Its place in a transaction that has an id, if it is not the connection's own.
    pub ticket: Option<Ticket>,
}

/// What a job does. Each charges for every key that it names before anything can end it early, so
/// that its cost does not show what it found.
pub(crate) enum Task {
    /// BEGIN, COMMIT or ROLLBACK, whose role says all.
    Boundary,
    /// Rolls the interactive transaction back, for this reason.
    Abort(&'static str),
    Single(Call),
    /// Answers with an array of the calls' replies, or a null if the watch is broken.
    Exec {
        calls: Vec<Call>,
        watch: Option<Watch>,
    },
    Watch {
        request: Request,
        database: u8,
        watch: Watch,
    },
    Attempt(Box<Attempt>),
}

impl Job {
    /// The requests that it carries out.
    pub fn requests(&self) -> impl Iterator<Item = Asked<'_>> {
        let (calls, watch) = match &self.task {
            Task::Boundary | Task::Abort(_) => (&[][..], None),
            Task::Single(call) => (std::slice::from_ref(call), None),
            Task::Attempt(attempt) => (std::slice::from_ref(&attempt.call), None),
            Task::Exec { calls, .. } => (&calls[..], None),
            &Task::Watch { request: ref words, database, .. } => {
                let spec = INDEX.resolve(words).ok().map(|it| &it.command.spec);
                (&[][..], spec.map(|spec| Asked { spec, words, database }))
            }
        };
        calls.iter().map(Call::asked).chain(watch)
    }

    pub fn run(&mut self, txn: &mut Txn<'_>, scope: Scope<'_>) -> Result<Reply> {
        match &mut self.task {
            Task::Boundary => Ok(Reply::OK),
            Task::Abort(reason) => Err(Error::Aborted(reason)),
            Task::Single(call) => {
                call.charge(txn)?;
                call.run(txn, scope)
            }
            Task::Exec { calls, watch } => {
                calls.iter().try_for_each(|call| call.charge(txn))?;
                if watch.as_ref().is_some_and(|watch| !txn.relies_on(watch)) {
                    return Ok(Reply::NullArray);
                }
                let mut in_scripts = Duration::ZERO;
                collect_array(calls.iter().map(|call| {
                    if !call.spec.runs_script() {
                        return call.run(txn, scope);
                    }
                    if in_scripts > Limits::default().time {
                        return Err(Error::Abandoned(SLOW_EXEC.to_owned()));
                    }
                    let start = Instant::now();
                    let reply = call.run(txn, scope);
                    in_scripts += start.elapsed();
                    reply
                }))
            }
            Task::Watch { request, database, watch } => {
                txn.select(*database)?;
                let keys = &request[1..];
                keys.iter().try_for_each(|key| txn.charge(key))?;
                keys.iter().try_for_each(|key| txn.watch(key, watch))?;
                Ok(Reply::OK)
            }
            Task::Attempt(attempt) => attempt.run(txn, scope),
        }
    }

    /// Whether running it may change data for good.
    pub fn may_write(&self) -> bool {
        self.role == Role::Commit
            || self.role == Role::Alone
                && !matches!(self.task, Task::Watch { .. })
                && self.requests().any(|it| !it.spec.only_reads())
    }

    /// Whether it publishes a message outside any transaction.
    pub fn is_message(&self) -> bool {
        self.role == Role::Alone
            && matches!(&self.task, Task::Single(call) if call.spec.channels.exist())
    }

    /// Whether it is a step, and this result of its own must fail the whole transaction.
    pub fn fails_transaction(&self, result: &Result<Reply>) -> bool {
        let is_error = |reply: &Reply| matches!(reply, Reply::Error(_));
        self.role == Role::Within
            && match result {
                Ok(Reply::Array(replies)) if matches!(self.task, Task::Exec { .. }) => {
                    replies.iter().any(is_error)
                }
                Ok(reply) => is_error(reply),
                // The engine acts on these itself.
                Err(Error::Pending | Error::Aborted(_) | Error::Unavailable(_)) => false,
                Err(Error::TransactionTooLarge | Error::TooIntricate) => false,
                Err(_) => true,
            }
    }

    /// Whether its work may be out of all proportion to its accesses.
    pub fn may_be_slow(&self) -> bool {
        match &self.task {
            Task::Boundary | Task::Abort(_) => false,
            Task::Single(call) => !call.spec.is_brief(),
            Task::Exec { .. } | Task::Watch { .. } | Task::Attempt(_) => true,
        }
    }

    /// Keeps an EXEC from going ahead unguarded after its WATCH has failed.
    pub fn fail(&self) {
        if let Task::Watch { watch, .. } = &self.task {
            watch.invalidate();
        }
    }
}

/// Collects replies into an array. It goes on past a value that is not fetched yet, so that one
/// dry run names every read.
fn collect_array(results: impl Iterator<Item = Result<Reply>>) -> Result<Reply> {
    // The engine counts values, but not what comes from the directory or a script.
    let mut bytes = 0;
    let bounded = results.map(|result| {
        bytes += result.as_ref().map_or(0, heap_bytes);
        if bytes > MAX_TRANSACTION_BYTES { Err(Error::TransactionTooLarge) } else { result }
    });
    gather(bounded).map(Reply::Array)
}

/// About the memory that a reply keeps, beyond its own size.
pub(crate) fn heap_bytes(reply: &Reply) -> usize {
    let element = |reply| size_of::<Reply>() + heap_bytes(reply);
    match reply {
        Reply::Bulk(bytes) | Reply::Line(bytes) | Reply::Error(bytes) => bytes.len(),
        Reply::Text(text) | Reply::Decimal(text) => text.len(),
        Reply::Array(items) | Reply::Set(items) => items.iter().map(element).sum(),
        Reply::Map(pairs) | Reply::Pairs(pairs) | Reply::Table(pairs) => {
            pairs.iter().map(|(name, value)| element(name) + element(value)).sum()
        }
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Otherwise it could not join a batch that is under way, and would take a round trip more.
    #[test]
    fn a_commit_is_not_slow_work() {
        assert!(!Job { role: Role::Commit, task: Task::Boundary, ticket: None }.may_be_slow());
    }

    #[test]
    fn verbatim_strings_and_decimals_count_in_the_size_of_a_reply() {
        assert_eq!(heap_bytes(&Reply::Text("a".repeat(100))), 100);
        assert_eq!(heap_bytes(&Reply::Decimal("1.5".into())), 3);
    }
}
