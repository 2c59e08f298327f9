//! The state of an interactive transaction, from BEGIN to COMMIT or ROLLBACK.
//!
//! Which transaction a command belongs to follows from the requests alone, never from their
//! results. So a pipeline cannot run half outside a transaction that failed.

use tacit_db::{Error, Result, Role};

use crate::protocol::Reply;

pub(super) const NOTHING_TO_ROLL_BACK: &str = "ERR ROLLBACK without BEGIN";

#[derive(Default)]
pub(super) struct Interactive {
    /// As of the last request.
    pub phase: Phase,
    /// Whether the engine may not know the transaction, as of the last job that ended.
    is_refused: bool,
    /// As of the last reply.
    commit_failed: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Phase {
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

    /// Passes a job's result on. A transaction that the engine refused counts as aborted.
    pub fn settle(&mut self, role: Role, result: Result<Reply>) -> Result<Reply> {
        match (role, &result) {
            (Role::Begin, Err(Error::Misplaced(_))) => {}
            (Role::Begin, _) => self.is_refused = result.is_err(),
            (Role::Within | Role::Commit, Err(Error::Misplaced(_))) if self.is_refused => {
                return Err(Error::NOT_CARRIED_OUT);
            }
            (Role::Within, Err(Error::Unavailable(_))) => self.is_refused = true,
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
