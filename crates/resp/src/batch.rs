//! A connection's jobs, on their way through the engine.

use std::collections::VecDeque;
use std::sync::Arc;

use tacit_db::{Error, MAX_TRANSACTION_BYTES, Pipeline, Result, Role, Txn};
use tokio::sync::oneshot;

use crate::access::Caller;
use crate::clients::Client;
use crate::connection::UNSENT_BYTES;
use crate::job::{Job, Scope, Task, weight};
use crate::reply::Reply;
use crate::server::Shared;

/// A connection's jobs while the engine has them.
pub(crate) struct Batch {
    jobs: VecDeque<Job>,
    answers: Vec<Answer>,
    server: Arc<Shared>,
    caller: Caller,
    done: oneshot::Sender<Settled>,
}

/// What a job's last run gave.
struct Answer {
    reply: Reply,
    /// The weight of this reply and of all before it, or `None` if the job has not run.
    total: Option<usize>,
}

/// A batch back from the engine. The connection's thread does the work of taking it apart.
pub(crate) struct Settled {
    jobs: VecDeque<Job>,
    answers: Vec<Answer>,
    results: Vec<Result<()>>,
}

impl Batch {
    pub fn new(jobs: VecDeque<Job>, client: &Client) -> (Batch, oneshot::Receiver<Settled>) {
        let (done, settled) = oneshot::channel();
        let answers = jobs.iter().map(|_| Answer { reply: Reply::OK, total: None }).collect();
        let (server, caller) = (client.server.clone(), client.caller().clone());
        (Batch { jobs, answers, server, caller, done }, settled)
    }

    /// Bounds a batch's replies, of which those before job `index` weigh `before`. An epoch bounds
    /// the values in them, but not the keys or what scripts make.
    fn check_room(&self, index: usize, before: usize) -> Result<()> {
        if before < UNSENT_BYTES {
            return Ok(());
        }
        match (self.jobs[index - 1].role, self.jobs[index].role) {
            // The engine settles the jobs before this one, which then waits for the reader.
            (Role::Alone, Role::Alone) => Err(Error::Pending),
            // It settles steps only when it has run all that it was given.
            (_, Role::Within) if before > MAX_TRANSACTION_BYTES => Err(Error::TransactionTooLarge),
            _ => Ok(()),
        }
    }

    fn reply(&mut self, index: usize, txn: &mut Txn<'_>) -> Result<Reply> {
        let scope = Scope { server: &self.server, caller: &self.caller };
        self.caller.confirm_record()?;
        let result = self.jobs[index].run(txn, scope);
        // A script may have added to the record.
        self.caller.confirm_record()?;
        result
    }
}

impl Pipeline for Batch {
    fn transactions(&self) -> usize {
        self.jobs.len()
    }

    fn role(&self, index: usize) -> Role {
        self.jobs[index].role
    }

    fn likely_key(&self, index: usize) -> Option<&[u8]> {
        let Task::Single(call) = &self.jobs[index].task else { return None };
        call.keys().next().map(|key| &key[..])
    }

    fn run(&mut self, index: usize, txn: &mut Txn<'_>) -> Result<()> {
        let before =
            self.answers[..index].iter().rev().find_map(|answer| answer.total).unwrap_or(0);
        self.answers[index] = Answer { reply: Reply::Null, total: Some(before) };
        self.check_room(index, before)?;
        let reply = self.reply(index, txn).inspect_err(|error| {
            // The EXEC may run in this very epoch, before the failure is settled.
            if !matches!(error, Error::Pending) {
                self.jobs[index].fail();
            }
        })?;
        self.answers[index] = Answer { total: Some(before + weight(&reply)), reply };
        Ok(())
    }

    fn settle(self: Box<Self>, results: Vec<Result<()>>) {
        // If the connection has gone, nobody wants the replies.
        let _ = self.done.send(Settled { jobs: self.jobs, answers: self.answers, results });
    }
}

impl Settled {
    /// Gives each job that ended to `end`, with its result, and returns those that did not run.
    pub fn unpack(mut self, mut end: impl FnMut(Job, Result<Reply>)) -> VecDeque<Job> {
        let ended = self.jobs.drain(..self.results.len());
        for ((job, answer), result) in ended.zip(self.answers).zip(self.results) {
            end(job, result.map(|()| answer.reply));
        }
        self.jobs
    }
}
