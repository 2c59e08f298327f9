//! MULTI and its relatives.

use bytes::Bytes;

use super::{OK, Plan, Step, error, footprint};
use crate::job::{Call, Task};
use crate::parser::{MAX_REQUEST_BYTES, Request};
use crate::reply::{Failure, Outcome, Reply};

/// The commands between MULTI and EXEC.
#[derive(Default)]
pub(super) struct Queue {
    pub steps: Vec<Step>,
    pub calls: Vec<Call>,
    bytes: usize,
    /// A command was refused, so EXEC must fail.
    refused: bool,
}

/// These commands' own errors are replies that leave an open MULTI as it is.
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
        self.push(Task::Exec { calls, watch });
        Ok(Step::Exec(steps))
    }

    /// Answers an EXEC that was itself refused, with the error `cause`.
    pub(super) fn abort_exec(&mut self, cause: &[u8]) -> Step {
        (self.queue, self.watch) = (None, None);
        let cause = cause.strip_prefix(b"ERR ").unwrap_or(cause);
        Step::Ready(Reply::error([b"EXECABORT Transaction discarded because of: ", cause].concat()))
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
        if self.interactive.is_open() {
            return Ok(error("ERR WATCH inside BEGIN is not allowed"));
        }
        let watch = self.watch.get_or_insert_default().clone();
        self.push(Task::Watch { request, watch });
        Ok(Step::Job)
    }

    pub fn unwatch(&mut self, request: Request) -> Outcome<Step> {
        // Inside MULTI it would run after the watch has been checked, when nothing is left to do.
        if self.queue.is_none() {
            self.watch = None;
        }
        self.local(|_, _| Ok(Reply::OK), request)
    }
}

impl Queue {
    pub fn refuse(&mut self) {
        *self = Queue { refused: true, ..Queue::default() };
    }

    /// Counts `request` against the queue's limit, and says whether it is worth keeping.
    pub fn make_room(&mut self, request: &mut [Bytes]) -> Outcome<bool> {
        if self.refused {
            return Ok(false);
        }
        self.bytes += size_of::<Step>() + size_of::<Call>() + footprint(request);
        if self.bytes > MAX_REQUEST_BYTES {
            return Err(Failure::new("ERR transaction is longer than the limit of 256 MiB"));
        }
        // An argument would keep alive the whole buffer that it was read into.
        request.iter_mut().for_each(|argument| *argument = Bytes::copy_from_slice(argument));
        Ok(true)
    }
}
