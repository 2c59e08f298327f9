//! The handlers of the commands that run in a transaction. `session::table` lists them.

pub mod bits;
pub mod counters;
mod counts;
pub mod cursors;
pub mod databases;
pub mod dumps;
pub mod expiry;
pub mod geo;
pub mod hashes;
pub mod hyperloglog;
pub mod keys;
pub mod lcs;
pub mod lists;
pub mod pubsub;
pub mod range;
mod scan;
pub mod script_cache;
pub mod scripts;
pub mod sets;
pub mod sort;
pub mod sorted_sets;
pub mod streams;
pub mod strings;
pub mod waiting;

use bytes::Bytes;
use parking_lot::Mutex;
use tacit_db::{Db, Txn};

use self::cursors::Cursors;
use self::pubsub::Events;
use self::script_cache::Scripts;
use self::waiting::Waiting;
use crate::access::Caller;
use crate::protocol::Outcome;
use crate::spec::Spec;

/// What a data command works with.
pub(crate) struct Context<'a, 'txn> {
    pub txn: &'a mut Txn<'txn>,
    /// The command's name in lower case, for errors.
    pub name: &'static str,
    pub caller: &'a Caller,
    /// Random, and the same in each run of one request.
    pub seed: u64,
    pub db: Option<&'a Db>,
    pub cursors: &'a Mutex<Cursors>,
    pub scripts: &'a Scripts,
    pub events: &'a Events<'a>,
    /// `None` unless the command may block.
    pub waiting: Option<&'a Waiting>,
    pub resolve: Resolver,
}

impl Context<'_, '_> {
    /// Runs a handler, with what every command has in common.
    pub fn run(&mut self, spec: &Spec, handler: DataHandler, request: &[Bytes]) -> Outcome {
        let missing = self.missing_keys(spec, request)?;
        let outcome = handler(self, request);
        self.txn.check()?;
        self.notify_missing(spec, missing)?;
        outcome
    }
}

pub(crate) type DataHandler = fn(&mut Context, &[Bytes]) -> Outcome;
/// Finds a command that a script calls: its spec, and its handler if it is a data command.
pub(crate) type Resolver = fn(&[Bytes]) -> Outcome<(&'static Spec, Option<DataHandler>)>;
