//! The subcommands of TXN, whose jobs go to the session of a transaction that has an id.

use tacit_db::Role;

use super::Plan;
use super::step::{NOT_IN_TRANSACTION, OK, Step};
use crate::protocol::{Failure, Outcome, Request, parse_integer};
use crate::session::dispatch::Handler;
use crate::session::job::{FAILED_COMMAND, Job, Task};
use crate::session::txn_ids::{Admission, Ticket};
use crate::session::{call::Call, client::Client, table::INDEX};

impl Plan {
    pub(super) fn txn_begin(&mut self, client: &Client) -> Outcome<Step> {
        let db = client.server.backend.store().filter(|_| !self.is_in_transaction());
        let ticket = client.server.txn_ids.begin(db.ok_or(NOT_IN_TRANSACTION)?, client);
        Ok(self.push_ticket(Role::Begin, Task::Boundary, ticket))
    }

    /// Takes `TXN RUN id number command…` or `TXN COMMIT id number`.
    pub(super) fn txn_request(
        &mut self,
        role: Role,
        request: Request,
        client: &Client,
    ) -> Outcome<Step> {
        if self.is_in_transaction() {
            return Err(NOT_IN_TRANSACTION);
        }
        let number = parse_integer(&request[3]);
        let ticket = match client.server.txn_ids.admit(&request[2], number, role, client) {
            Admission::Run(ticket) => ticket,
            Admission::Answer(reply) => return Ok(Step::Ready(reply)),
        };
        if role == Role::Commit {
            return Ok(self.push_ticket(role, Task::Boundary, ticket));
        }
        match self.step_of(request.into_iter().skip(4).collect(), client) {
            Ok(call) => Ok(self.push_ticket(role, Task::Single(call), ticket)),
            // The steps before it still get their own replies.
            Err(failure) => {
                self.push_ticket(role, Task::Abort(FAILED_COMMAND), ticket);
                self.steps.push_back(Step::Unanswered);
                Err(failure)
            }
        }
    }

    pub(super) fn txn_rollback(&mut self, request: &Request, client: &Client) -> Outcome<Step> {
        client.server.txn_ids.roll_back(&request[2], client);
        Ok(OK)
    }

    fn step_of(&mut self, request: Request, client: &Client) -> Outcome<Call> {
        let command = INDEX.resolve(&request)?.command;
        let Handler::Data(handler) = command.handler else {
            return Err(Failure::new("ERR TXN RUN takes only a command that uses data"));
        };
        self.check(&command.spec, &request, client)?;
        Ok(Call::new(&command.spec, handler, request, self.database(client)))
    }

    fn push_ticket(&mut self, role: Role, task: Task, ticket: Ticket) -> Step {
        self.jobs.push_back(Job { role, task, ticket: Some(ticket) });
        self.unrecorded = true;
        Step::Job
    }
}
