//! MULTI, BEGIN and the other commands that act as soon as they are parsed.

use tacit_db::{Role, Watch};

use super::Plan;
use super::interactive::{NOTHING_TO_ROLL_BACK, Phase};
use super::step::{NOT_IN_TRANSACTION, OK, Queue, Step, error};
use crate::protocol::{Outcome, Reply, Request};
use crate::session::client::Client;
use crate::session::dispatch::Control;
use crate::session::job::{Job, Task};
use crate::session::local::connection;

impl Plan {
    pub(super) fn control(
        &mut self,
        control: Control,
        request: Request,
        client: &Client,
    ) -> Outcome<Step> {
        match control {
            Control::Multi => self.multi(),
            Control::Exec => self.exec(),
            Control::Discard => self.discard(),
            Control::Watch => self.watch(request, client),
            Control::Unwatch => self.unwatch(request),
            Control::Begin => self.begin(),
            Control::Commit => self.commit(),
            Control::Rollback => self.rollback(),
            Control::TxnBegin => self.txn_begin(client),
            Control::TxnRun => self.txn_request(Role::Within, request, client),
            Control::TxnCommit => self.txn_request(Role::Commit, request, client),
            Control::TxnRollback => self.txn_rollback(&request, client),
            Control::Select => self.select(request, client),
            Control::Reset => {
                (self.queue, self.watch, self.database) = (None, None, None);
                self.abandon_transaction();
                self.ends_pipeline = true;
                Ok(Step::Local(connection::reset, request, false))
            }
            Control::Quit => {
                self.close();
                Ok(OK)
            }
        }
    }
}

/// These commands' own errors are replies that leave an open MULTI as it is.
impl Plan {
    fn multi(&mut self) -> Outcome<Step> {
        if self.queue.is_some() {
            return Ok(error("ERR MULTI calls can not be nested"));
        }
        self.queue = Some(Queue::default());
        Ok(OK)
    }

    fn exec(&mut self) -> Outcome<Step> {
        let Some(Queue { steps, calls, refused, database, .. }) = self.queue.take() else {
            return Ok(error("ERR EXEC without MULTI"));
        };
        let watch = self.watch.take();
        self.ends_pipeline |= steps.iter().any(|step| matches!(step, Step::Local(.., true)));
        // Only its reply shows whether a SELECT inside has run.
        if database.is_some() {
            (self.database, self.ends_pipeline) = (None, true);
        }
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

    fn discard(&mut self) -> Outcome<Step> {
        if self.queue.take().is_none() {
            return Ok(error("ERR DISCARD without MULTI"));
        }
        self.watch = None;
        Ok(OK)
    }

    fn watch(&mut self, request: Request, client: &Client) -> Outcome<Step> {
        if self.queue.is_some() {
            return Ok(error("ERR WATCH inside MULTI is not allowed"));
        }
        if self.interactive.is_open() {
            return Ok(error("ERR WATCH inside BEGIN is not allowed"));
        }
        let watch = self.watch.get_or_insert_default().clone();
        let database = self.database(client);
        self.push(Task::Watch { request, database, watch });
        Ok(Step::Job)
    }

    fn select(&mut self, request: Request, client: &Client) -> Outcome<Step> {
        if let Ok(database) = connection::database(client, &request) {
            *self.queue.as_mut().map_or(&mut self.database, |queue| &mut queue.database) =
                Some(database);
        }
        self.local(connection::select, request)
    }

    /// The database of a command that arrives now.
    pub(super) fn database(&mut self, client: &Client) -> u8 {
        let own = *self.database.get_or_insert_with(|| client.profile.lock().database);
        self.queue.as_ref().and_then(|queue| queue.database).unwrap_or(own)
    }

    fn unwatch(&mut self, request: Request) -> Outcome<Step> {
        // Inside MULTI it would run after the watch has been checked, when nothing is left to do.
        if self.queue.is_none() {
            self.watch = None;
        }
        self.local(|_, _| Ok(Reply::OK), request)
    }
}

/// Inside MULTI these fail the EXEC, which would otherwise apply what was meant to be rolled back.
impl Plan {
    /// Only the engine knows if an open transaction is aborted, so it judges a second BEGIN.
    fn begin(&mut self) -> Outcome<Step> {
        self.refuse_in_multi()?;
        // A watch follows committed changes only, and the transaction may see others.
        self.watch.iter().for_each(Watch::invalidate);
        self.push_boundary(Role::Begin, Phase::Open);
        Ok(Step::Job)
    }

    /// Opens an aborted transaction in place of one whose BEGIN was refused, so that the commands
    /// behind it do not run outside.
    pub(super) fn begin_aborted(&mut self) {
        if !self.is_in_transaction() {
            self.push_boundary(Role::Begin, Phase::Open);
            self.steps.push_back(Step::Unanswered);
            self.abort("its BEGIN failed");
        }
    }

    /// Aborts the open transaction, if there is one, with no reply.
    pub(super) fn abort(&mut self, reason: &'static str) {
        if self.interactive.is_open() {
            self.push(Task::Abort(reason));
            self.steps.push_back(Step::Unanswered);
        }
    }

    fn commit(&mut self) -> Outcome<Step> {
        self.refuse_in_multi()?;
        if !self.interactive.is_open() {
            return Ok(error("ERR COMMIT without BEGIN"));
        }
        self.push_boundary(Role::Commit, Phase::Ended);
        Ok(Step::Commit)
    }

    fn rollback(&mut self) -> Outcome<Step> {
        self.refuse_in_multi()?;
        Ok(match std::mem::take(&mut self.interactive.phase) {
            Phase::Outside => error(NOTHING_TO_ROLL_BACK),
            Phase::Ended => Step::LateRollback,
            Phase::Open => {
                self.push_boundary(Role::Rollback, Phase::Outside);
                Step::Job
            }
        })
    }

    /// Rolls back the open transaction, if there is one, with no reply.
    fn abandon_transaction(&mut self) {
        if std::mem::take(&mut self.interactive.phase) == Phase::Open {
            self.push_boundary(Role::Rollback, Phase::Outside);
            self.steps.push_back(Step::Unanswered);
        }
    }

    fn refuse_in_multi(&self) -> Outcome<()> {
        if self.queue.is_some() { Err(NOT_IN_TRANSACTION) } else { Ok(()) }
    }

    fn push_boundary(&mut self, role: Role, phase: Phase) {
        self.jobs.push_back(Job { role, task: Task::Boundary, ticket: None });
        self.interactive.phase = phase;
    }
}
