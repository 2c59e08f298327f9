//! A connection's jobs, on their way through the engine.

use std::collections::VecDeque;
use std::sync::Arc;

use tacit_db::{Error, Pipeline, Result, Role, Txn};
use tokio::sync::oneshot;

use crate::job::{Job, Task};
use crate::reply::Reply;
use crate::server::Shared;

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
        let replies = jobs.iter().map(|_| Reply::OK).collect();
        (Batch { jobs, replies, server, done }, settled)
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
    /// Gives each job that ended to `end`, with its result, and returns those that did not run.
    pub fn unpack(mut self, mut end: impl FnMut(Job, Result<Reply>)) -> VecDeque<Job> {
        let ended = self.jobs.drain(..self.results.len());
        for ((job, reply), result) in ended.zip(self.replies).zip(self.results) {
            end(job, result.map(|()| reply));
        }
        self.jobs
    }
}
