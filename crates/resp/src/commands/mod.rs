//! The handlers of the commands that run in a transaction. `session::table` lists them.

pub mod counters;
mod counts;
pub mod cursors;
pub mod expiry;
pub mod hashes;
pub mod keys;
pub mod lists;
pub mod range;
mod scan;
pub mod script_cache;
pub mod scripts;
pub mod sets;
pub mod sorted_sets;
pub mod strings;

use bytes::Bytes;
use parking_lot::Mutex;
use tacit_db::{Db, Txn};

use self::cursors::Cursors;
use self::script_cache::Scripts;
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
    pub resolve: Resolver,
}

pub(crate) type DataHandler = fn(&mut Context, &[Bytes]) -> Outcome;
/// Finds a command that a script calls: its spec, and its handler if it is a data command.
pub(crate) type Resolver = fn(&[Bytes]) -> Outcome<(&'static Spec, Option<DataHandler>)>;
