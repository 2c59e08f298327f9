//! Checks each request, and passes it to the kind of handler that its command has.

use std::mem::take;
use std::ops::ControlFlow;

use bytes::Bytes;
use tacit_db::{Error, MAX_KEY_BYTES};

use super::step::{Queue, Step};
use super::{Plan, cluster};
use crate::access::{Caller, login};
use crate::protocol::{Failure, Outcome, Parsed, Reply, Request, is, timeout};
use crate::session::dispatch::{Entry, Handler};
use crate::session::job::FAILED_COMMAND;
use crate::session::local::connection;
use crate::session::shared::Backend;
use crate::session::{call::Call, client::Client, table::INDEX};
use crate::spec::Spec;

impl Plan {
    /// Takes a request. After a `Break`, the next must wait until the plan is idle.
    pub fn add(&mut self, parsed: Parsed, client: &Client) -> ControlFlow<()> {
        match parsed {
            // A web page can make a browser send HTTP to this port, with commands in the body.
            Parsed::Request(request) if is(&request[0], "post") || is(&request[0], "host:") => {
                self.close()
            }
            Parsed::Request(request) => {
                let step = self.admit(request, client);
                self.push_step(step);
            }
            Parsed::Oversized(text) => self.push_step(Err(Failure::new(text))),
            Parsed::Malformed(text) => self.close_with(text),
        }
        if take(&mut self.ends_pipeline) || self.closed {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }

    /// An error fails the open transaction, and a refusal the open MULTI too.
    fn push_step(&mut self, step: Outcome<Step>) {
        let step = step.unwrap_or_else(|failure| {
            self.queue.iter_mut().for_each(Queue::refuse);
            Step::Ready(failure.into())
        });
        if matches!(step, Step::Ready(Reply::Error(_))) {
            self.abort(FAILED_COMMAND);
        }
        self.steps.push_back(step);
    }

    fn admit(&mut self, request: Request, client: &Client) -> Outcome<Step> {
        let Entry { command, blocks, .. } = *INDEX.resolve(&request)?;
        let spec = &command.spec;
        self.last_command = Some(spec.name);
        if let Backend::Cluster(gateway) = &client.server.backend {
            let has_waited = self.is_idle();
            self.refused_transaction.check(spec, has_waited)?;
            self.check(spec, &request, client.caller())?;
            cluster::check(gateway, command, &request)?;
        } else if let Err(failure) = self.check(spec, &request, client.caller()) {
            return match (spec.name, failure) {
                ("exec", Failure::Command(cause)) => Ok(self.abort_exec(&cause)),
                ("begin", failure) if !client.caller().is_guest() => {
                    self.begin_aborted();
                    Err(failure)
                }
                (_, failure) => Err(failure),
            };
        }
        match command.handler {
            Handler::Control(control) => self.control(control, request, client),
            Handler::Local(handler) => match connection::credentials(spec, &request) {
                Some(offer) if let Some(users) = &client.server.config.users => {
                    self.log_in(|| login::start(users, client.caller(), offer), handler, request)
                }
                _ => self.local(handler, request),
            },
            Handler::Data(handler) => {
                let call = Call::new(spec, handler, request);
                // Inside a transaction nothing blocks, and the handler refuses a bad time-out.
                if blocks
                    && !self.is_in_transaction()
                    && let Some(Ok(limit)) = call.request.last().map(|word| timeout(word))
                {
                    return Ok(self.block(call, limit, client));
                }
                self.data(call)
            }
            Handler::Container => Err(Failure::arity(spec.name)),
        }
    }

    pub(super) fn check(&mut self, spec: &Spec, request: &[Bytes], caller: &Caller) -> Outcome<()> {
        if !spec.accepts(request.len()) {
            return Err(Failure::arity(spec.name));
        }
        let verdict = if spec.keys.of(request).any(|key| key.len() > MAX_KEY_BYTES) {
            Err(Error::KeyTooLong.into())
        } else {
            caller.authorize(spec, request)
        };
        if verdict.is_err() && spec.name == "watch" && !caller.is_guest() {
            self.watch.get_or_insert_default().invalidate();
        }
        verdict
    }
}
