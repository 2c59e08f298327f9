//! Turns a connection's requests into jobs for the engine and a queue of replies.
//!
//! MULTI, BEGIN and their relatives act as soon as they arrive, because they decide what becomes of
//! the requests behind them. A local command runs only when its reply is due, so HELLO changes the
//! protocol at its own place and INFO sees the writes before it, yet neither splits a pipeline. A
//! change of user does split it, so all the jobs of a plan have one caller.

mod admit;
pub mod cluster;
mod control;
mod interactive;
mod pause;
mod resend;
mod step;
mod txn;

use std::collections::VecDeque;
use std::mem::take;

use bytes::Bytes;
use tacit_db::{Result, Role, Watch};

use self::cluster::RefusedTransaction;
use self::interactive::Interactive;
use self::resend::Resend;
pub(crate) use self::resend::{LONGEST_PAUSE, ONE_PACKET, Risk};
use self::step::{QUEUED, Queue, Step};
use super::blocking::Waiter;
use super::job::{FAILED_COMMAND, Job, Task, heap_bytes};
use super::txn_ids::Ticket;
use super::{
    call::Call,
    client::{Client, Replies},
    dispatch::LocalHandler,
    local::connection,
};
use crate::access::Caller;
use crate::access::login::Login;
use crate::protocol::{Outbox, Outcome, Reply, Request, Signal};

#[derive(Default)]
pub(crate) struct Plan {
    steps: VecDeque<Step>,
    /// Jobs that are not with the engine and have not run.
    jobs: VecDeque<Job>,
    /// They are new, and not what the engine left of a batch.
    unrecorded: bool,
    /// Replies of jobs that have ended.
    replies: VecDeque<Reply>,
    /// The bytes of all that have been there since it was last empty.
    reply_bytes: usize,
    pub resend: Resend,
    queue: Option<Queue>,
    /// As of the last request. It is `None` until it is taken from the client's profile.
    database: Option<u8>,
    /// How many of the next steps are the elements of an array that has begun.
    elements: usize,
    watch: Option<Watch>,
    interactive: Interactive,
    refused_transaction: RefusedTransaction,
    pause: Option<Pause>,
    /// Whom the last login found, if its credentials were right.
    verified: Option<Caller>,
    /// The request being added is the last of its pipeline.
    ends_pipeline: bool,
    closed: bool,
    pub last_command: Option<&'static str>,
}

enum Pause {
    Login(Login),
    Blocked(Box<Waiter>),
}

impl Plan {
    /// Whether every request has been answered.
    pub fn is_idle(&self) -> bool {
        self.steps.is_empty()
    }

    /// Whether the connection takes no more requests.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    pub fn close(&mut self) {
        self.closed = true;
    }

    /// Closes the connection, with `error` as its last reply.
    pub fn close_with(&mut self, error: Bytes) {
        self.close();
        self.steps.push_back(Step::Ready(Reply::Error(error)));
    }

    /// What would go wrong if the client timed out on the jobs that are left, and sent its pipeline again.
    pub fn resend_risk(&self) -> Risk {
        let is_unsafe =
            |job: &Job| job.may_write() || job.role == Role::Within && job.ticket.is_none();
        match self.resend.has_written() {
            true => Risk::EarlierWrites,
            false if self.jobs.iter().any(is_unsafe) => Risk::OwnWrites,
            false => Risk::None,
        }
    }

    /// About the bytes of the replies that wait for their turn.
    pub fn reply_bytes(&self) -> usize {
        if self.replies.is_empty() { 0 } else { self.reply_bytes }
    }

    /// Hands over the next jobs that go to one session. It records those that are new.
    pub fn take_jobs(&mut self, caller: &Caller) -> VecDeque<Job> {
        if take(&mut self.unrecorded) {
            caller.record(self.jobs.iter().flat_map(Job::requests));
        }
        let first = self.jobs.front().and_then(|job| job.ticket.as_ref());
        let other = self.jobs.iter().position(|job| !Ticket::are_alike(first, job.ticket.as_ref()));
        let rest = other.map(|at| self.jobs.split_off(at)).unwrap_or_default();
        std::mem::replace(&mut self.jobs, rest)
    }

    /// Takes back the submitted jobs that did not run.
    pub fn requeue(&mut self, mut jobs: VecDeque<Job>) {
        jobs.append(&mut self.jobs);
        self.jobs = jobs;
    }

    /// Takes the result of the oldest submitted job. A blocking command may wait on, with no reply.
    pub fn settle(&mut self, mut job: Job, result: Result<Reply>) {
        let result = match job.ticket.take() {
            Some(ticket) => ticket.settle(result),
            None => self.interactive.settle(job.role, result).inspect_err(|_| job.fail()),
        };
        let result = self.resend.settle(&job, result);
        if let Task::Attempt(attempt) = job.task {
            if let (Some(Pause::Blocked(waiter)), Ok(_)) = (&mut self.pause, &result)
                && !waiter.is_answered_by(*attempt)
            {
                return;
            }
            self.pause = None;
        }
        let reply = result.unwrap_or_else(Reply::from);
        self.reply_bytes = self.reply_bytes() + heap_bytes(&reply);
        self.replies.push_back(reply);
    }

    fn is_in_transaction(&self) -> bool {
        self.queue.is_some() || self.interactive.is_open()
    }

    fn local(&mut self, handler: LocalHandler, mut request: Request) -> Outcome<Step> {
        let is_step = self.interactive.is_open();
        let Some(queue) = &mut self.queue else {
            // Its error would fail the transaction, so the COMMIT must wait for its reply.
            self.ends_pipeline |= is_step;
            return Ok(Step::Local(handler, request, is_step));
        };
        if queue.make_room(&mut request)? {
            queue.steps.push(Step::Local(handler, request, is_step));
        }
        Ok(QUEUED)
    }

    fn data(&mut self, mut call: Call) -> Outcome<Step> {
        let Some(queue) = &mut self.queue else {
            self.push(Task::Single(call));
            return Ok(Step::Job);
        };
        if queue.make_room(&mut call.request)? {
            queue.steps.push(Step::Job);
            queue.calls.push(call);
        }
        Ok(QUEUED)
    }

    fn push(&mut self, task: Task) {
        self.jobs.push_back(Job { role: self.interactive.next_role(), task, ticket: None });
        self.unrecorded = true;
    }

    /// Takes the next step towards a reply, unless it waits for the engine or there is none.
    pub fn answer_next(&mut self, client: &mut Client, outbox: &mut Outbox) -> bool {
        let is_due = |step: &mut Step| match step {
            Step::Job | Step::Unanswered | Step::Commit | Step::Exec(_) => !self.replies.is_empty(),
            Step::Login(..) => self.pause.is_none(),
            _ => true,
        };
        if self.elements == 0 {
            client
                .mailbox
                .take()
                .into_iter()
                .for_each(|message| push_extra(message, client, outbox));
        }
        let Some(step) = self.steps.pop_front_if(is_due) else { return false };
        let reply = match step {
            Step::Ready(reply) => reply,
            Step::Local(handler, request, is_step) => {
                handler(client, &request).unwrap_or_else(|failure| {
                    if is_step {
                        self.abort(FAILED_COMMAND);
                    }
                    failure.into()
                })
            }
            Step::Login(handler, request) => match self.verified.take() {
                Some(caller) => {
                    client.set_caller(caller);
                    handler(client, &request).unwrap_or_else(Reply::from)
                }
                None => connection::WRONG_PASSWORD.into(),
            },
            Step::Job => self.next_reply(),
            Step::Unanswered => {
                self.next_reply();
                return true;
            }
            Step::Commit => {
                let reply = self.next_reply();
                self.interactive.answer_commit(reply)
            }
            Step::LateRollback => self.interactive.answer_late_rollback(),
            Step::Exec(steps) => match self.next_reply() {
                Reply::Array(replies) => return self.unfold(steps, replies, client, outbox),
                failed => failed,
            },
            Step::LocalExec(steps) => return self.unfold(steps, Vec::new(), client, outbox),
        };
        match reply {
            _ if client.replies != Replies::On => {}
            Reply::Several(mut replies) => {
                let last = replies.pop();
                replies.into_iter().for_each(|reply| push_extra(reply, client, outbox));
                last.into_iter().for_each(|reply| outbox.push(reply, client.protocol()));
            }
            reply => outbox.push(reply, client.protocol()),
        }
        self.elements = self.elements.saturating_sub(1);
        self.end_reply(client, outbox)
    }

    /// Moves on to the next request, unless this one's reply has more elements.
    fn end_reply(&self, client: &mut Client, outbox: &mut Outbox) -> bool {
        if self.elements == 0 && client.replies != Replies::On {
            if client.is_forwarded {
                outbox.signal(Signal::Silence);
            }
            client.replies = match client.replies {
                Replies::SkipTwo => Replies::SkipOne,
                Replies::SkipOne => Replies::On,
                other => other,
            };
        }
        true
    }

    fn next_reply(&mut self) -> Reply {
        self.replies.pop_front().expect("each job gives one reply")
    }

    /// Puts the elements of EXEC's reply at the front of the queue, so that each waits for room.
    fn unfold(
        &mut self,
        steps: Vec<Step>,
        replies: Vec<Reply>,
        client: &mut Client,
        outbox: &mut Outbox,
    ) -> bool {
        if client.replies == Replies::On {
            outbox.begin_array(steps.len());
        }
        self.elements = steps.len();
        steps.into_iter().rev().for_each(|step| self.steps.push_front(step));
        replies.into_iter().rev().for_each(|reply| self.replies.push_front(reply));
        self.end_reply(client, outbox)
    }
}

/// Sends what is not a request's one reply.
fn push_extra(message: Reply, client: &Client, outbox: &mut Outbox) {
    if client.is_forwarded {
        outbox.signal(Signal::Extra);
    }
    outbox.push(message, client.protocol());
}
