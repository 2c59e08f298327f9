//! One data command, ready to run in a transaction.

use bytes::Bytes;
use tacit_db::{Result, Txn};

use super::shared::Shared;
use super::table::resolve_for_script;
use crate::access::Caller;
use crate::commands::{Context, DataHandler};
use crate::protocol::{Failure, Reply, Request};
use crate::spec::Spec;

/// Where and for whom a job runs.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub server: &'a Shared,
    pub caller: &'a Caller,
}

/// A data command whose arity, key lengths and rights have been checked.
#[derive(Clone)]
pub(crate) struct Call {
    pub spec: &'static Spec,
    pub handler: DataHandler,
    pub request: Request,
    pub seed: u64,
}

impl Call {
    pub fn new(spec: &'static Spec, handler: DataHandler, request: Request) -> Call {
        Call { spec, handler, request, seed: rand::random() }
    }

    pub fn keys(&self) -> impl Iterator<Item = &Bytes> {
        self.spec.keys.of(&self.request)
    }

    pub fn charge(&self, txn: &mut Txn<'_>) -> Result<()> {
        if txn.is_step() && self.spec.has_flag("write") {
            self.keys().try_for_each(|key| txn.may_write(key))?;
        }
        self.keys().try_for_each(|key| txn.charge(key))
    }

    pub fn run(&self, txn: &mut Txn<'_>, Scope { server, caller }: Scope<'_>) -> Result<Reply> {
        let (name, seed, resolve) = (self.spec.name, self.seed, resolve_for_script);
        let (db, cursors, scripts) = (server.backend.store(), &server.cursors, &server.scripts);
        let mut cx = Context { txn, name, caller, seed, db, cursors, scripts, resolve };
        match (self.handler)(&mut cx, &self.request) {
            Ok(reply) => Ok(reply),
            Err(Failure::Command(text)) => Ok(Reply::Error(text)),
            Err(Failure::Engine(error)) => Err(error),
        }
    }
}
