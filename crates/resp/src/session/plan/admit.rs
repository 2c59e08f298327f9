//! Checks each request, and passes it to the kind of handler that its command has.

use std::mem::take;
use std::ops::ControlFlow;

use bytes::Bytes;

use super::step::{NOT_IN_TRANSACTION, Queue, Step};
use super::{Plan, cluster};
use crate::access::login;
use crate::protocol::{Failure, Outcome, Parsed, Reply, Request, is};
use crate::session::dispatch::{Command, Handler};
use crate::session::job::FAILED_COMMAND;
use crate::session::local::{connection, pubsub};
use crate::session::shared::Backend;
use crate::session::{call::Call, client::Client, table::INDEX};
use crate::spec::{Asked, Spec};

/// What a client may send in RESP2 while it has a subscription, besides the commands that change those.
const FOR_SUBSCRIBERS: [&str; 3] = ["ping", "quit", "reset"];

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
        let command @ Command { spec, wait, .. } = INDEX.resolve(&request)?.command;
        self.last_command = Some(spec.name);
        if let Backend::Cluster(gateway) = &client.server.backend {
            let has_waited = self.is_idle();
            self.refused_transaction.check(spec, has_waited)?;
            self.check(spec, &request, client)?;
            cluster::check(gateway, command, &request)?;
        } else if let Err(failure) = self.check(spec, &request, client) {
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
                _ if spec.is_alone && self.is_in_transaction() => Err(NOT_IN_TRANSACTION),
                _ => {
                    client.caller().record_local(self.asked(spec, &request, client));
                    // Its subscriptions decide what else a client may send.
                    self.ends_pipeline |= spec.name.ends_with("subscribe");
                    self.local(handler, request)
                }
            },
            // With no write to wait for, a message needs no epoch, and the store sees nothing of it.
            Handler::Data(_)
                if spec.channels.exist()
                    && self.jobs.is_empty()
                    && !self.is_in_transaction()
                    && !self.resend.is_in_doubt() =>
            {
                self.resend.note_message()?;
                client.caller().record_local(self.asked(spec, &request, client));
                self.local(pubsub::publish, request)
            }
            Handler::Data(handler) => {
                let call = Call::new(spec, handler, request, self.database(client));
                // Inside a transaction nothing blocks, and the handler refuses a bad time-out.
                match wait
                    .filter(|_| !self.is_in_transaction())
                    .and_then(|wait| wait(&call.request))
                {
                    Some(wait) => Ok(self.block(call, wait, client)),
                    None => self.data(call),
                }
            }
            Handler::Container => Err(Failure::arity(spec.name)),
        }
    }

    fn asked<'r>(&mut self, spec: &'static Spec, words: &'r [Bytes], client: &Client) -> Asked<'r> {
        Asked { spec, words, database: self.database(client) }
    }

    pub(super) fn check(
        &mut self,
        spec: &'static Spec,
        request: &[Bytes],
        client: &Client,
    ) -> Outcome<()> {
        if !spec.accepts(request.len()) {
            return Err(Failure::arity(spec.name));
        }
        let (caller, asked) = (client.caller(), self.asked(spec, request, client));
        if let Err(failure) = spec.check_lengths(request).and_then(|()| caller.authorize(asked)) {
            if spec.name == "watch" && !caller.is_guest() {
                self.watch.get_or_insert_default().invalidate();
            }
            return Err(failure);
        }
        if client.is_only_subscriber()
            && !spec.name.ends_with("subscribe")
            && !FOR_SUBSCRIBERS.contains(&spec.name)
        {
            let allowed = "(P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET";
            let text = format!(
                "ERR Can't execute '{}': only {allowed} are allowed in this context",
                spec.name
            );
            return Err(Failure::Command(text.into()));
        }
        client.server.monitors.show(client, asked);
        Ok(())
    }
}
