//! One client's ordered stream of transactions.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tacit_epoch::Clock;

use crate::executor::{Message, Mode, SessionId, Submission, closed};
use crate::{Db, Error, Pipeline, Result, Role, Txn};

/// What is shown the results of transactions that were submitted together, and how long they took. It
/// runs on one of the engine's threads, and must not block.
pub type Timer = Arc<dyn Fn(Duration, &[Result<()>]) + Send + Sync>;

/// One client's ordered stream of transactions. Dropping it rolls back an interactive one.
pub struct Session {
    pub(crate) id: SessionId,
    db: Db,
    /// Whether the engine may hold an interactive transaction of its.
    may_be_open: AtomicBool,
}

impl Session {
    pub(crate) fn new(id: SessionId, db: Db) -> Self {
        Self { id, db, may_be_open: AtomicBool::new(false) }
    }

    /// Queues a pipeline. Submit the next only once this one is settled.
    pub fn submit(&self, pipeline: Box<dyn Pipeline>) {
        self.submit_as(Mode::Apply, pipeline);
    }

    fn submit_as(&self, mode: Mode, pipeline: Box<dyn Pipeline>) {
        let mut submission = Submission::new(self.id, mode, pipeline);
        // The executor may be too busy to see it at once.
        submission.arrived = submission.time_limit.map(|_| Clock::now().steady());
        if let Some(timer) = self.db.timer().cloned() {
            let since = Clock::now().micros;
            let elapsed = move || Duration::from_micros(Clock::now().micros - since);
            submission.on_settle = Some(Box::new(move |results| timer(elapsed(), results)));
        }
        if submission.is_interactive {
            self.may_be_open.store(true, Ordering::Relaxed);
        }
        self.db.send(Message::Submit(submission));
    }

    /// Fails whatever is submitted and has not run yet, and rolls back an interactive transaction.
    pub fn cancel(&self) {
        self.may_be_open.store(false, Ordering::Relaxed);
        self.db.send(Message::Cancel(self.id));
    }

    /// Runs one transaction, and waits for its result.
    pub(crate) fn call<T: Send + 'static>(
        &self,
        mode: Mode,
        role: Role,
        code: impl FnMut(&mut Txn<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.wait_for(mode, role, code, None)
    }

    /// The same for a role that has no code.
    pub(crate) fn signal(&self, role: Role) -> Result<()> {
        self.wait_for(Mode::Apply, role, |_| Ok(()), Some(Ok(Ok(()))))
    }

    fn wait_for<T: Send + 'static>(
        &self,
        mode: Mode,
        role: Role,
        code: impl FnMut(&mut Txn<'_>) -> Result<T> + Send + 'static,
        last: Option<std::thread::Result<Result<T>>>,
    ) -> Result<T> {
        let (sender, receiver) = mpsc::sync_channel(1);
        self.submit_as(mode, Box::new(Call { role, code, last, sender }));
        receiver.recv().map_err(|_| closed())?.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if *self.may_be_open.get_mut() {
            self.cancel();
        }
    }
}

/// One transaction whose caller is waiting. If its code panics, so does the caller.
struct Call<F, T> {
    role: Role,
    code: F,
    last: Option<std::thread::Result<Result<T>>>,
    sender: mpsc::SyncSender<std::thread::Result<Result<T>>>,
}

impl<T: Send, F: FnMut(&mut Txn<'_>) -> Result<T> + Send> Pipeline for Call<F, T> {
    fn transactions(&self) -> usize {
        1
    }

    fn role(&self, _: usize) -> Role {
        self.role
    }

    fn run(&mut self, _: usize, txn: &mut Txn<'_>) -> Result<()> {
        match self.last.insert(catch_unwind(AssertUnwindSafe(|| (self.code)(txn)))) {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) => Err(error.clone()),
            Err(panic) if tacit_pager::failure_in(&**panic).is_some() => {
                resume_unwind(std::mem::replace(panic, Box::new(())))
            }
            Err(_) => Err(Error::Halted("the transaction panicked".to_owned())),
        }
    }

    fn settle(self: Box<Self>, mut results: Vec<Result<()>>) {
        let answer = match (results.pop(), self.last) {
            (Some(Ok(())), Some(last)) | (Some(Err(Error::Halted(_))), Some(last @ Err(_))) => last,
            (result, _) => Ok(Err(result.and_then(Result::err).unwrap_or_else(closed))),
        };
        self.sender.send(answer).ok();
    }
}
