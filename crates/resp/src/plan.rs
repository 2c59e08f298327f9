//! Turns a connection's requests into jobs for the engine and a line of replies.
//!
//! MULTI and its relatives act as soon as they arrive, because they decide what becomes of the
//! requests behind them. A local command runs only when its reply is due, so HELLO changes the
//! protocol at its own place and INFO sees the writes before it, yet neither splits a pipeline.

use std::collections::VecDeque;
use std::mem::take;

use bytes::Bytes;
use tacit_db::{Error, MAX_KEY_BYTES, Watch};

use crate::clients::Client;
use crate::commands::{self, Handler, LocalHandler, Spec, connection};
use crate::job::{Call, Job, Settled};
use crate::outbox::Outbox;
use crate::parser::{MAX_REQUEST_BYTES, Parsed, Request};
use crate::reply::{Failure, Outcome, Reply};

/// Where one reply will come from.
pub(crate) enum Step {
    Ready(Reply),
    Local(LocalHandler, Request),
    /// The next job's reply.
    Job,
    /// An EXEC. The next job's reply is an array that feeds the `Job` steps inside.
    Exec(Vec<Step>),
    /// An EXEC with no need of the engine.
    LocalExec(Vec<Step>),
}

/// The commands between MULTI and EXEC.
#[derive(Default)]
struct Queue {
    steps: Vec<Step>,
    calls: Vec<Call>,
    bytes: usize,
    /// A command was refused, so EXEC must fail.
    refused: bool,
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
        self.jobs = settled.unpack(&mut self.replies);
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
            if let Some(queue) = &mut self.queue {
                *queue = Queue { refused: true, ..Queue::default() };
            }
            Step::Ready(failure.into())
        });
        self.steps.push_back(step);
    }

    fn admit(&mut self, request: Request) -> Outcome<Step> {
        let spec = commands::resolve(&request)?;
        self.last_command = Some(spec.name);
        if let Err(failure) = self.check(spec, &request) {
            return match spec.name {
                "exec" => Ok(self.abort_exec()),
                _ => Err(failure),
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
            self.jobs.push_back(Job::Single(call));
            return Ok(Step::Job);
        };
        if queue.make_room(&call.request)? {
            queue.steps.push(Step::Job);
            queue.calls.push(call);
        }
        Ok(QUEUED)
    }

    /// Encodes the next reply, unless it waits for the engine or there is none.
    pub fn answer_next(&mut self, client: &mut Client, outbox: &mut Outbox) -> bool {
        let is_due = |step: &mut Step| {
            !self.replies.is_empty() || !matches!(step, Step::Job | Step::Exec(_))
        };
        let Some(step) = self.steps.pop_front_if(is_due) else { return false };
        step.answer(&mut self.replies, client, outbox);
        true
    }
}

/// The control commands. Their own errors are replies that leave an open MULTI as it is.
impl Plan {
    pub fn multi(&mut self, _: Request) -> Outcome<Step> {
        if self.queue.is_some() {
            return Ok(error("ERR MULTI calls can not be nested"));
        }
        self.queue = Some(Queue::default());
        Ok(OK)
    }

    pub fn exec(&mut self, _: Request) -> Outcome<Step> {
        let Some(Queue { steps, calls, refused, .. }) = self.queue.take() else {
            return Ok(error("ERR EXEC without MULTI"));
        };
        let watch = self.watch.take();
        if refused {
            return Ok(error("EXECABORT Transaction discarded because of previous errors."));
        }
        if calls.is_empty() && watch.is_none() {
            return Ok(Step::LocalExec(steps));
        }
        self.jobs.push_back(Job::Exec { calls, watch });
        Ok(Step::Exec(steps))
    }

    fn abort_exec(&mut self) -> Step {
        (self.queue, self.watch) = (None, None);
        error(
            "EXECABORT Transaction discarded because of: \
             wrong number of arguments for 'exec' command",
        )
    }

    pub fn discard(&mut self, _: Request) -> Outcome<Step> {
        if self.queue.take().is_none() {
            return Ok(error("ERR DISCARD without MULTI"));
        }
        self.watch = None;
        Ok(OK)
    }

    pub fn watch(&mut self, request: Request) -> Outcome<Step> {
        if self.queue.is_some() {
            return Ok(error("ERR WATCH inside MULTI is not allowed"));
        }
        let watch = self.watch.get_or_insert_default().clone();
        self.jobs.push_back(Job::Watch { keys: request.into_iter().skip(1).collect(), watch });
        Ok(Step::Job)
    }

    pub fn unwatch(&mut self, request: Request) -> Outcome<Step> {
        // Inside MULTI it would run after the watch has been checked, when nothing is left to do.
        if self.queue.is_none() {
            self.watch = None;
        }
        self.local(|_, _| Ok(Reply::OK), request)
    }

    pub fn reset(&mut self, request: Request) -> Outcome<Step> {
        (self.queue, self.watch) = (None, None);
        Ok(Step::Local(connection::reset, request))
    }

    pub fn quit(&mut self, _: Request) -> Outcome<Step> {
        self.close();
        Ok(OK)
    }
}

impl Queue {
    /// Counts `request` against the queue's limit, and says whether it is worth keeping.
    fn make_room(&mut self, request: &[Bytes]) -> Outcome<bool> {
        if self.refused {
            return Ok(false);
        }
        self.bytes += size_of::<Step>() + size_of::<Call>() + footprint(request);
        if self.bytes > MAX_REQUEST_BYTES {
            return Err(Failure::new("ERR transaction is longer than the limit of 256 MiB"));
        }
        Ok(true)
    }
}

impl Step {
    fn answer(self, replies: &mut VecDeque<Reply>, client: &mut Client, outbox: &mut Outbox) {
        let mut next_reply = || replies.pop_front().expect("each job gives one reply");
        let reply = match self {
            Step::Ready(reply) => reply,
            Step::Local(handler, request) => handler(client, &request).unwrap_or_else(Reply::from),
            Step::Job => next_reply(),
            Step::Exec(steps) => match next_reply() {
                Reply::Array(replies) => return answer_all(steps, replies, client, outbox),
                failed => failed,
            },
            Step::LocalExec(steps) => return answer_all(steps, Vec::new(), client, outbox),
        };
        outbox.push(reply, client.protocol());
    }
}

fn answer_all(steps: Vec<Step>, replies: Vec<Reply>, client: &mut Client, outbox: &mut Outbox) {
    let mut replies = replies.into();
    outbox.begin_array(steps.len());
    for step in steps {
        step.answer(&mut replies, client, outbox);
    }
}

const OK: Step = Step::Ready(Reply::OK);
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
