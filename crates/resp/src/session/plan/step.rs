//! The replies that a connection is owed, and those that MULTI holds back until EXEC.

use bytes::Bytes;

use crate::protocol::{Failure, MAX_REQUEST_BYTES, Outcome, Reply, Request, footprint};
use crate::session::call::Call;
use crate::session::dispatch::LocalHandler;

/// Where one reply will come from.
pub(super) enum Step {
    Ready(Reply),
    /// With whether it is inside BEGIN.
    Local(LocalHandler, Request, bool),
    /// A local command that is due once its credentials have been checked.
    Login(LocalHandler, Request),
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

pub(super) const OK: Step = Step::Ready(Reply::OK);
pub(super) const NOT_IN_TRANSACTION: Failure =
    Failure::new("ERR Command not allowed inside a transaction");
pub(super) const QUEUED: Step = Step::Ready(Reply::Status("QUEUED"));

pub(super) fn error(text: &'static str) -> Step {
    Step::Ready(Reply::error(text))
}

/// The commands between MULTI and EXEC.
#[derive(Default)]
pub(super) struct Queue {
    pub steps: Vec<Step>,
    pub calls: Vec<Call>,
    /// That of the last SELECT among them.
    pub database: Option<u8>,
    bytes: usize,
    /// A command was refused, so EXEC must fail.
    pub refused: bool,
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
