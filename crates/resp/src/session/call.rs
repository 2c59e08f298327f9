//! One data command, ready to run in a transaction.

use bytes::Bytes;
use tacit_db::{Result, Txn};

use super::shared::Shared;
use super::table::resolve_for_script;
use crate::access::Caller;
use crate::commands::pubsub::Events;
use crate::commands::waiting::Waiting;
use crate::commands::{Context, DataHandler};
use crate::protocol::{Failure, Reply, Request};
use crate::spec::{Asked, Spec};

/// Where and for whom a job runs.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub server: &'a Shared,
    pub caller: &'a Caller,
    pub events: &'a Events<'a>,
    pub waiting: Option<&'a Waiting>,
}

/// A data command whose arity, key lengths and rights have been checked.
#[derive(Clone)]
pub(crate) struct Call {
    pub spec: &'static Spec,
    pub handler: DataHandler,
    pub request: Request,
    pub database: u8,
    pub seed: u64,
}

impl Call {
    pub fn new(spec: &'static Spec, handler: DataHandler, request: Request, database: u8) -> Call {
        Call { spec, handler, request, database, seed: rand::random() }
    }

    pub fn asked(&self) -> Asked<'_> {
        Asked { spec: self.spec, words: &self.request, database: self.database }
    }

    pub fn keys(&self) -> impl Iterator<Item = &Bytes> {
        self.spec.keys.of(&self.request)
    }

    pub fn charge(&self, txn: &mut Txn<'_>) -> Result<()> {
        txn.select(self.database)?;
        if txn.is_step() && self.spec.has_flag("write") {
            self.keys().try_for_each(|key| txn.may_write(key))?;
        }
        self.keys().try_for_each(|key| txn.charge(key))
    }

    pub fn run(&self, txn: &mut Txn<'_>, scope: Scope<'_>) -> Result<Reply> {
        txn.select(self.database)?;
        let Scope { server, caller, events, waiting } = scope;
        let (name, seed, resolve) = (self.spec.name, self.seed, resolve_for_script);
        let (db, cursors, scripts) = (server.backend.store(), &server.cursors, &server.scripts);
        let mut cx =
            Context { txn, name, caller, seed, db, cursors, scripts, events, waiting, resolve };
        match cx.run(self.spec, self.handler, &self.request) {
            Ok(reply) => Ok(reply),
            Err(Failure::Command(text)) => Ok(Reply::Error(text)),
            Err(Failure::Engine(error)) => Err(error),
        }
    }
}
