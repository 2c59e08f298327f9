//! Turns a connection's requests into jobs for the engine and a line of replies.
//!
//! MULTI, BEGIN and their relatives act as soon as they arrive, because they decide what becomes of the
//! requests behind them. A local command runs only when its reply is due, so HELLO changes the
//! protocol at its own place and INFO sees the writes before it, yet neither splits a pipeline.

mod interactive;
mod multi;

use std::collections::VecDeque;
use std::mem::take;

use bytes::Bytes;
use tacit_db::{Error, MAX_KEY_BYTES, Watch};

use self::interactive::Interactive;
use self::multi::Queue;
use crate::batch::Settled;
use crate::clients::Client;
use crate::commands::{self, Handler, LocalHandler, Spec, connection};
use crate::job::{Call, Job, Task};
use crate::outbox::Outbox;
use crate::parser::{Parsed, Request};
use crate::reply::{Failure, Outcome, Reply};

/// Where one reply will come from.
pub(crate) enum Step {
    Ready(Reply),
    Local(LocalHandler, Request),
    /// The next job's reply.
    Job,
    /// A job that no request asked for, whose reply is dropped.
    Unanswered,
    /// The next job's reply, which a `LateRollback` may need to know.
    Commit,
    /// A ROLLBACK straight after a COMMIT.
    LateRollback,
    /// An EXEC. The next job's reply is an array that feeds the `Job` steps inside.
    Exec(Vec<Step>),
    /// An EXEC with no need of the engine.
    LocalExec(Vec<Step>),
}

#[derive(Default)]
pub(crate) struct Plan {
    steps: VecDeque<Step>,
    /// Jobs that are not with the engine and have not run.
    jobs: VecDeque<Job>,
    /// Replies of jobs that have ended.
    replies: VecDeque<Reply>,
    queue: Option<Queue>,
    watch: Option<Watch>,
    interactive: Interactive,
    closed: bool,
    pub last_command: Option<&'static str>,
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

    pub fn take_jobs(&mut self) -> VecDeque<Job> {
        take(&mut self.jobs)
    }

    pub fn settle(&mut self, settled: Settled) {
        self.jobs = settled.unpack(|job, result| {
            let reply = self.interactive.settle(job.role, result).unwrap_or_else(|error| {
                job.fail();
                error.into()
            });
            self.replies.push_back(reply);
        });
    }

    pub fn add(&mut self, parsed: Parsed) {
        let step = match parsed {
            // A web page can make a browser send HTTP to this port, with commands in the body.
            Parsed::Request(request) if is_http(&request[0]) => return self.close(),
            Parsed::Request(request) => self.admit(request),
            Parsed::Oversized(text) => Err(Failure::new(text)),
            Parsed::Malformed(text) => {
                self.close();
                Err(Failure::Command(text))
            }
        };
        let step = step.unwrap_or_else(|failure| {
            self.queue.iter_mut().for_each(Queue::refuse);
            Step::Ready(failure.into())
        });
        self.steps.push_back(step);
    }

    fn admit(&mut self, request: Request) -> Outcome<Step> {
        let spec = commands::resolve(&request)?;
        self.last_command = Some(spec.name);
        if let Err(failure) = self.check(spec, &request) {
            return match (spec.name, failure) {
                ("exec", Failure::Command(cause)) => Ok(self.abort_exec(&cause)),
                (_, failure) => Err(failure),
            };
        }
        match spec.handler {
            Handler::Control(handler) => handler(self, request),
            Handler::Local(handler) => self.local(handler, request),
            Handler::Data(handler) => {
                self.data(Call { spec, handler, request, seed: rand::random() })
            }
            Handler::Container => Err(Failure::arity(spec.name)),
        }
    }

    fn check(&mut self, spec: &Spec, request: &[Bytes]) -> Outcome<()> {
        if !spec.accepts(request.len()) {
            return Err(Failure::arity(spec.name));
        }
        if spec.keys.of(request).any(|key| key.len() > MAX_KEY_BYTES) {
            if spec.name == "watch" {
                self.watch.get_or_insert_default().spoil();
            }
            return Err(Error::KeyTooLong.into());
        }
        Ok(())
    }

    fn local(&mut self, handler: LocalHandler, request: Request) -> Outcome<Step> {
        let Some(queue) = &mut self.queue else { return Ok(Step::Local(handler, request)) };
        if queue.make_room(&request)? {
            queue.steps.push(Step::Local(handler, request));
        }
        Ok(QUEUED)
    }

    fn data(&mut self, call: Call) -> Outcome<Step> {
        let Some(queue) = &mut self.queue else {
            self.push(Task::Single(call));
            return Ok(Step::Job);
        };
        if queue.make_room(&call.request)? {
            queue.steps.push(Step::Job);
            queue.calls.push(call);
        }
        Ok(QUEUED)
    }

    fn push(&mut self, task: Task) {
        self.jobs.push_back(Job::new(self.interactive.next_role(), task));
    }

    pub fn reset(&mut self, request: Request) -> Outcome<Step> {
        (self.queue, self.watch) = (None, None);
        self.abandon_transaction();
        Ok(Step::Local(connection::reset, request))
    }

    pub fn quit(&mut self, _: Request) -> Outcome<Step> {
        self.close();
        Ok(OK)
    }

    /// Takes the next step towards a reply, unless it waits for the engine or there is none.
    pub fn answer_next(&mut self, client: &mut Client, outbox: &mut Outbox) -> bool {
        let is_due = |step: &mut Step| !self.replies.is_empty() || !step.takes_reply();
        let Some(step) = self.steps.pop_front_if(is_due) else { return false };
        let reply = match step {
            Step::Ready(reply) => reply,
            Step::Local(handler, request) => handler(client, &request).unwrap_or_else(Reply::from),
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
                Reply::Array(replies) => return self.unfold(steps, replies, outbox),
                failed => failed,
            },
            Step::LocalExec(steps) => return self.unfold(steps, Vec::new(), outbox),
        };
        outbox.push(reply, client.protocol());
        true
    }

    fn next_reply(&mut self) -> Reply {
        self.replies.pop_front().expect("each job gives one reply")
    }

    /// Puts the elements of EXEC's reply at the front of the line, so that each waits for room.
    fn unfold(&mut self, steps: Vec<Step>, replies: Vec<Reply>, outbox: &mut Outbox) -> bool {
        outbox.begin_array(steps.len());
        steps.into_iter().rev().for_each(|step| self.steps.push_front(step));
        replies.into_iter().rev().for_each(|reply| self.replies.push_front(reply));
        true
    }
}

impl Step {
    fn takes_reply(&self) -> bool {
        matches!(self, Step::Job | Step::Unanswered | Step::Commit | Step::Exec(_))
    }
}

const OK: Step = Step::Ready(Reply::OK);
const NOT_IN_TRANSACTION: Failure = Failure::new("ERR Command not allowed inside a transaction");
const QUEUED: Step = Step::Ready(Reply::Status("QUEUED"));

fn error(text: &'static str) -> Step {
    Step::Ready(Reply::error(text))
}

fn is_http(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b"post") || name.eq_ignore_ascii_case(b"host:")
}

/// The memory that a request's arguments take.
pub(crate) fn footprint(request: &[Bytes]) -> usize {
    request.iter().map(|argument| size_of::<Bytes>() + argument.len()).sum()
}
