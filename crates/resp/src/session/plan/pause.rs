//! The requests that wait for more than the engine: a login, and a blocking command.
//!
//! Either ends its pipeline, so a plan has at most one, and its reply is the last in the queue.

use super::step::{NOT_IN_TRANSACTION, Step};
use super::{Pause, Plan};
use crate::access::login::Login;
use crate::commands::waiting::Wait;
use crate::protocol::{Outcome, Reply, Request};
use crate::session::blocking::{State, Waiter};
use crate::session::{call::Call, client::Client, dispatch::LocalHandler, job::Task};

impl Plan {
    pub(super) fn log_in(
        &mut self,
        login: impl FnOnce() -> Login,
        handler: LocalHandler,
        request: Request,
    ) -> Outcome<Step> {
        // A transaction has one user, whose rights were checked as its commands came.
        if self.is_in_transaction() {
            return Err(NOT_IN_TRANSACTION);
        }
        self.pause = Some(Pause::Login(login()));
        self.ends_pipeline = true;
        Ok(Step::Login(handler, request))
    }

    pub(super) fn block(&mut self, call: Call, wait: Wait, client: &Client) -> Step {
        let (waiter, attempt) = Waiter::start(call, wait, client);
        self.push(Task::Attempt(Box::new(attempt)));
        self.pause = Some(Pause::Blocked(Box::new(waiter)));
        self.ends_pipeline = true;
        Step::Job
    }

    fn has_waiter(&self, state: State) -> bool {
        matches!(&self.pause, Some(Pause::Blocked(waiter)) if waiter.state() == state)
    }

    /// Whether a blocking command is asleep.
    pub fn is_blocked(&self) -> bool {
        self.has_waiter(State::Asleep)
    }

    /// Whether the only job is the attempt of a blocking command whose turn has come.
    pub fn is_serving_waiter(&self) -> bool {
        self.has_waiter(State::Retrying)
    }

    /// Whether there is something for `resume` to wait for.
    pub fn is_paused(&self) -> bool {
        self.is_blocked() || matches!(self.pause, Some(Pause::Login(_)))
    }

    /// Waits until the paused request can go on. Dropping this future loses nothing.
    pub async fn resume(&mut self) {
        match &mut self.pause {
            Some(Pause::Login(login)) => self.verified = login.await,
            Some(Pause::Blocked(waiter)) => match waiter.wake().await {
                Some(attempt) => return self.push(Task::Attempt(Box::new(attempt))),
                None => self.replies.push_back(Reply::NullArray),
            },
            None => {}
        }
        self.pause = None;
    }

    /// Answers the blocking command that is asleep.
    pub fn end_wait(&mut self, reply: Reply) {
        self.pause = None;
        self.replies.push_back(reply);
    }

    /// Drops the blocking command that is asleep, with no reply, and closes the connection.
    pub fn abandon_wait(&mut self) {
        self.pause = None;
        self.steps.pop_back();
        self.close();
    }
}
