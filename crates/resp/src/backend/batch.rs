//! A connection's jobs, on their way through the engine.

use std::collections::VecDeque;
use std::mem::{replace, take};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tacit_db::{Error, Pipeline, Result, Role, Txn};
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::access::Caller;
use crate::commands::pubsub::{Events, Held};
use crate::protocol::{Reply, UNSENT_BYTES};
use crate::session::job::{FAILED_COMMAND, Job, Task, heap_bytes};
use crate::session::remote::Remote;
use crate::session::shared::{Profile, Shared};
use crate::session::txn_ids::Ticket;
use crate::session::{call::Scope, client::Client, plan::Plan, plan::Risk};

/// How long one batch's scripts and EXECs may compute before other clients get a turn.
const SLICE: Duration = Duration::from_millis(100);
const FAILED_STEP: Error = Error::Aborted(FAILED_COMMAND);

/// A connection's jobs while the engine has them.
pub(crate) struct JobBatch {
    jobs: VecDeque<Job>,
    answers: Vec<Answer>,
    server: Arc<Shared>,
    caller: Caller,
    profile: Arc<Mutex<Profile>>,
    /// The messages of the earlier steps of the jobs' interactive transaction.
    held: Arc<Mutex<Held>>,
    risk: Risk,
    reply_limit: Duration,
    remote: Option<Arc<Remote>>,
    done: oneshot::Sender<Settled>,
}

/// What a job's last run gave.
struct Answer {
    reply: Reply,
    messages: Held,
    took: Duration,
    /// What this job and all before it have taken, or `None` if it has not run.
    total: Option<Usage>,
    /// Whether it is a step, and the reply is the error that fails its transaction.
    is_failure: bool,
}

impl Answer {
    fn new(reply: Reply) -> Answer {
        Answer {
            reply,
            messages: Held::default(),
            took: Duration::ZERO,
            total: None,
            is_failure: false,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Usage {
    reply_bytes: usize,
    time: Duration,
}

/// A batch back from the engine. The connection's thread does the work of taking it apart.
pub(crate) struct Settled {
    jobs: VecDeque<Job>,
    answers: Vec<Answer>,
    results: Vec<Result<()>>,
}

impl JobBatch {
    pub fn new(
        jobs: VecDeque<Job>,
        client: &Client,
        risk: Risk,
    ) -> (JobBatch, oneshot::Receiver<Settled>) {
        let (done, settled) = oneshot::channel();
        let answers = jobs.iter().map(|_| Answer::new(Reply::OK)).collect();
        let (server, caller) = (client.server.clone(), client.caller().clone());
        let (reply_limit, remote) = (client.reply_limit, client.remote.clone());
        remote.iter().for_each(|remote| remote.start_pipeline());
        let ticket = jobs.front().and_then(|job| job.ticket.as_ref());
        let (profile, held) =
            (client.profile.clone(), ticket.map_or_else(|| client.held.clone(), Ticket::held));
        (
            JobBatch {
                jobs,
                answers,
                server,
                caller,
                profile,
                held,
                risk,
                reply_limit,
                remote,
                done,
            },
            settled,
        )
    }

    fn usage_before(&self, index: usize) -> Usage {
        self.answers[..index].iter().rev().find_map(|answer| answer.total).unwrap_or_default()
    }

    fn reply(&mut self, index: usize, txn: &mut Txn<'_>) -> Result<Reply> {
        let events = Events::new(&self.server.hub);
        let scope =
            Scope { server: &self.server, caller: &self.caller, events: &events, waiting: None };
        self.caller.confirm_record()?;
        let reply = self.jobs[index].run(txn, scope);
        // A script may have added to the record.
        self.caller.confirm_record()?;
        events.check_size(if txn.is_step() { self.held.lock().bytes } else { 0 })?;
        self.answers[index].messages = events.into_held();
        reply
    }

    /// Sends the messages of the jobs that are durable now, and notes the slow ones.
    fn report(&mut self, results: &[Result<()>]) {
        let Shared { hub, slow_log, .. } = &*self.server;
        for ((job, answer), result) in self.jobs.iter().zip(&mut self.answers).zip(results) {
            let messages = take(&mut answer.messages);
            match (job.role, result) {
                (Role::Alone, Ok(())) => messages.publish(hub),
                (Role::Within, Ok(())) => self.held.lock().append(messages),
                (Role::Commit, Ok(())) => take(&mut *self.held.lock()).publish(hub),
                (Role::Begin, Ok(())) | (Role::Commit | Role::Rollback, _) => {
                    drop(take(&mut *self.held.lock()))
                }
                (_, Err(_)) => {}
            }
            if answer.total.is_some() && slow_log.is_slow(answer.took) {
                let exec = ["exec".into()];
                let own = job.requests().next().filter(|_| !matches!(job.task, Task::Exec { .. }));
                slow_log.add(own.map_or(&exec, |it| it.words), answer.took, &self.profile.lock());
            }
        }
    }
}

impl Pipeline for JobBatch {
    fn transactions(&self) -> usize {
        self.jobs.len()
    }

    fn role(&self, index: usize) -> Role {
        self.jobs[index].role
    }

    fn likely_key(&self, index: usize) -> Option<&[u8]> {
        let Task::Single(call) = &self.jobs[index].task else { return None };
        call.keys().next().filter(|_| call.database == 0).map(|key| &key[..])
    }

    /// An epoch bounds the values in a batch's replies, but not the keys, nor what scripts do.
    fn pauses_before(&self, index: usize) -> bool {
        let Usage { reply_bytes, time } = self.usage_before(index);
        reply_bytes >= UNSENT_BYTES || time >= SLICE
    }

    fn may_be_slow(&self, index: usize) -> bool {
        self.jobs[index].may_be_slow()
    }

    fn run_time(&self, count: usize) -> Duration {
        self.usage_before(count.min(self.jobs.len())).time
    }

    fn time_limit(&self) -> Option<Duration> {
        (self.risk != Risk::None).then_some(self.reply_limit)
    }

    fn follows_a_write(&self) -> bool {
        self.risk == Risk::EarlierWrites
    }

    fn note_spread(&self) {
        self.remote.iter().for_each(|remote| remote.note_spread());
    }

    fn is_deferred(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| remote.is_deferred())
    }

    fn run(&mut self, index: usize, txn: &mut Txn<'_>) -> Result<()> {
        let mut total = self.usage_before(index);
        let start = self.jobs[index].may_be_slow().then(Instant::now);
        let result = self.reply(index, txn);
        let (took, messages) = (
            start.map_or(Duration::ZERO, |it| it.elapsed()),
            take(&mut self.answers[index].messages),
        );
        total.time += took;
        total.reply_bytes += result.as_ref().map_or(0, heap_bytes) + messages.bytes;
        let is_failure = self.jobs[index].fails_transaction(&result);
        self.answers[index] =
            Answer { reply: Reply::Null, messages, took, total: Some(total), is_failure };
        if is_failure {
            self.answers[index].reply = result.unwrap_or_else(Reply::from);
            return Err(FAILED_STEP);
        }
        self.answers[index].reply = result.inspect_err(|error| {
            // The EXEC may run in this very epoch, before the failure is settled.
            if !matches!(error, Error::Pending) {
                self.jobs[index].fail();
            }
        })?;
        Ok(())
    }

    fn settle(mut self: Box<Self>, results: Vec<Result<()>>) {
        self.report(&results);
        for (job, result) in self.jobs.iter_mut().zip(&results) {
            job.ticket.iter_mut().for_each(|ticket| ticket.record(result.as_ref().err()));
        }
        // If the connection has gone, nobody wants the replies.
        let _ = self.done.send(Settled { jobs: self.jobs, answers: self.answers, results });
    }
}

impl Settled {
    /// The first jobs have ended with these results.
    pub fn new(jobs: VecDeque<Job>, ended: Vec<Result<Reply>>) -> Settled {
        let split = |result: Result<Reply>| match result {
            Ok(reply) => (Answer::new(reply), Ok(())),
            Err(error) => (Answer::new(Reply::Null), Err(error)),
        };
        let (answers, results) = ended.into_iter().map(split).unzip();
        Settled { jobs, answers, results }
    }

    /// Gives each job that ended back to `plan` with its result, and then those that did not run.
    pub fn deliver(mut self, plan: &mut Plan) {
        let ended = self.jobs.drain(..self.results.len());
        let mut has_failed = false;
        for ((job, answer), mut result) in ended.zip(self.answers).zip(self.results) {
            has_failed &= job.role == Role::Within;
            // The step that failed shows its own error. Those behind it had only dry runs.
            if result == Err(FAILED_STEP) && !replace(&mut has_failed, true) && answer.is_failure {
                result = Ok(());
            }
            plan.settle(job, result.map(|()| answer.reply));
        }
        plan.requeue(self.jobs);
    }
}
