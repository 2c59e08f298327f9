//! BEGIN, COMMIT and ROLLBACK.
//!
//! Which transaction a command belongs to follows from the requests alone, never from their
//! results. So a pipeline cannot run half outside a transaction that failed.

use tacit_db::{Error, Result, Role, Watch};

use super::{NOT_IN_TRANSACTION, Plan, Step, error};
use crate::job::{Job, Task};
use crate::parser::Request;
use crate::reply::{Outcome, Reply};

const NOTHING_TO_ROLL_BACK: &str = "ERR ROLLBACK without BEGIN";

#[derive(Default)]
pub(super) struct Interactive {
    /// As of the last request.
    phase: Phase,
    /// As of the last job that ended.
    begin_failed: bool,
    /// As of the last reply.
    commit_failed: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Outside,
    Open,
    /// No job has followed the COMMIT.
    Ended,
}

impl Interactive {
    pub fn is_open(&self) -> bool {
        self.phase == Phase::Open
    }

    /// The role of a command that arrives now.
    pub fn next_role(&mut self) -> Role {
        if self.is_open() {
            return Role::Within;
        }
        self.phase = Phase::Outside;
        Role::Alone
    }

    /// Passes a job's result on. A transaction that the engine never opened counts as aborted.
    pub fn settle(&mut self, role: Role, result: Result<Reply>) -> Result<Reply> {
        match (role, &result) {
            (Role::Begin, Err(Error::Misplaced(_))) => {}
            (Role::Begin, _) => self.begin_failed = result.is_err(),
            (Role::Within | Role::Commit, Err(Error::Misplaced(_))) if self.begin_failed => {
                return Err(Error::Aborted("its BEGIN failed"));
            }
            _ => {}
        }
        result
    }

    pub fn answer_commit(&mut self, reply: Reply) -> Reply {
        self.commit_failed = matches!(reply, Reply::Error(_));
        reply
    }

    /// Clients often roll back on any error, and that must not hide the error of their COMMIT.
    pub fn answer_late_rollback(&self) -> Reply {
        if self.commit_failed { Reply::OK } else { Reply::error(NOTHING_TO_ROLL_BACK) }
    }
}

/// Inside MULTI these fail the EXEC, which would otherwise apply what was meant to be rolled back.
impl Plan {
    /// Only the engine knows if an open transaction is aborted, so it judges a second BEGIN.
    pub fn begin(&mut self, _: Request) -> Outcome<Step> {
        self.refuse_in_multi()?;
        // A watch follows committed changes only, and the transaction may see others.
        self.watch.iter().for_each(Watch::spoil);
        self.cross(Role::Begin, Phase::Open);
        Ok(Step::Job)
    }

    /// Opens an aborted transaction in place of one whose BEGIN was refused, so that the commands
    /// behind it do not run outside.
    pub(super) fn begin_aborted(&mut self) {
        if !self.is_in_transaction() {
            self.cross(Role::Begin, Phase::Open);
            self.steps.push_back(Step::Unanswered);
            self.doom("its BEGIN failed");
        }
    }

    /// Aborts the open transaction, if there is one, with no reply.
    pub(super) fn doom(&mut self, reason: &'static str) {
        if self.interactive.is_open() {
            self.push(Task::Doom(reason));
            self.steps.push_back(Step::Unanswered);
        }
    }

    pub fn commit(&mut self, _: Request) -> Outcome<Step> {
        self.refuse_in_multi()?;
        if !self.interactive.is_open() {
            return Ok(error("ERR COMMIT without BEGIN"));
        }
        self.cross(Role::Commit, Phase::Ended);
        Ok(Step::Commit)
    }

    pub fn rollback(&mut self, _: Request) -> Outcome<Step> {
        self.refuse_in_multi()?;
        Ok(match std::mem::take(&mut self.interactive.phase) {
            Phase::Outside => error(NOTHING_TO_ROLL_BACK),
            Phase::Ended => Step::LateRollback,
            Phase::Open => {
                self.cross(Role::Rollback, Phase::Outside);
                Step::Job
            }
        })
    }

    /// Rolls back the open transaction, if there is one, with no reply.
    pub(super) fn abandon_transaction(&mut self) {
        if std::mem::take(&mut self.interactive.phase) == Phase::Open {
            self.cross(Role::Rollback, Phase::Outside);
            self.steps.push_back(Step::Unanswered);
        }
    }

    fn refuse_in_multi(&self) -> Outcome<()> {
        if self.queue.is_some() { Err(NOT_IN_TRANSACTION) } else { Ok(()) }
    }

    fn cross(&mut self, role: Role, phase: Phase) {
        self.jobs.push_back(Job::new(role, Task::Boundary));
        self.interactive.phase = phase;
    }
}
