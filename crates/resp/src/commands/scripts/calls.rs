//! The commands that one run of a script calls, all in the script's transaction.

use bytes::Bytes;
use foldhash::HashSet;
use tacit_db::Error;
use tacit_lua::{Answer, Host, Value};

use super::convert::{to_reply, to_value};
use crate::commands::{Context, databases};
use crate::protocol::{Failure, Outcome, Reply, is};
use crate::spec::{Asked, Spec};

/// A value that is this much shorter than a block surely fits in one.
const BLOCK_MARGIN: usize = 16;
/// What one run may add to the audit log.
const MAX_AUDITED_BYTES: usize = 32 << 20;
const TOO_MUCH_TO_AUDIT: &str = "ERR the script was stopped and had no effect, because its calls \
                                 fill more of the audit log than the limit of 32 MiB";

pub(super) struct Calls<'a, 'cx, 'txn> {
    cx: &'a mut Context<'cx, 'txn>,
    keys: &'a [Bytes],
    /// The same keys, which are paid for in their own database.
    declared: HashSet<&'a Bytes>,
    may_write: bool,
    /// That of the keys, which is chosen again when the script ends.
    database: u8,
    count: u64,
    audited_bytes: usize,
    wrote: bool,
    /// The engine's first error. The script never sees it, and it outranks the script's result.
    refusal: Option<Error>,
}

impl<'a, 'cx, 'txn> Calls<'a, 'cx, 'txn> {
    pub fn new(cx: &'a mut Context<'cx, 'txn>, keys: &'a [Bytes], may_write: bool) -> Self {
        cx.txn.use_recent_values();
        let (declared, database) = (keys.iter().collect(), cx.txn.database());
        let (count, audited_bytes, wrote, refusal) = Default::default();
        Calls { cx, keys, declared, may_write, database, count, audited_bytes, wrote, refusal }
    }

    /// The reply to EVAL, given how the script ended.
    pub fn conclude(mut self, result: Result<Value, Bytes>) -> Outcome {
        self.cx.txn.select(self.database)?;
        if self.refusal == Some(Error::Pending) || self.cx.txn.has_foreseen() {
            self.ask_for_declared_keys();
        }
        match (self.refusal.take(), result) {
            (Some(error), _) => Err(Failure::Engine(error)),
            (None, Ok(value)) => Ok(to_reply(value)),
            (None, Err(text)) if self.wrote => Err(discard_writes(&text)),
            (None, Err(text)) => Err(Failure::Command(text)),
        }
    }

    /// Fetches the declared strings that cost nothing more, so that whichever way the script turns
    /// on its real values, it needs no further epoch for them.
    fn ask_for_declared_keys(&mut self) {
        let Some(db) = self.cx.db else { return };
        let longest = db.info().block_size as usize - BLOCK_MARGIN;
        for key in self.keys {
            if self.cx.txn.meta(key).is_ok_and(|meta| meta.is_some_and(|meta| meta.len <= longest))
            {
                // Asking is all that matters: this run's result is discarded.
                self.cx.txn.get(key).ok();
            }
        }
    }

    fn dispatch(&mut self, request: &[Bytes]) -> Outcome {
        if let Some(reply) = self.without_data(request) {
            return Ok(reply);
        }
        if let [name, number] = request
            && is(name, "select")
        {
            self.cx.txn.select(databases::number(number)?)?;
            return Ok(Reply::OK);
        }
        let unknown = |_| Failure::new("ERR Unknown Redis command called from script");
        let (spec, handler) = (self.cx.resolve)(request).map_err(unknown)?;
        self.check(spec, request)?;
        let (handler, txn) = (handler.ok_or(NOT_ALLOWED)?, &mut *self.cx.txn);
        let asked = Asked { spec, words: request, database: txn.database() };
        let is_elsewhere = asked.database != self.database || asked.destination().is_some();
        let mut undeclared =
            spec.keys.of(request).filter(|key| is_elsewhere || !self.declared.contains(key));
        undeclared.try_for_each(|key| txn.charge(key))?;
        self.count += 1;
        let seed = self.cx.seed.wrapping_add(self.count);
        let reply =
            Context { txn, name: spec.name, seed, ..*self.cx }.run(spec, handler, request)?;
        self.wrote |= spec.changes_something();
        Ok(reply)
    }

    /// The few commands that scripts use and that need neither data nor a connection.
    fn without_data(&self, request: &[Bytes]) -> Option<Reply> {
        match request {
            [name] if is(name, "time") => {
                let now = self.cx.txn.now();
                let parts = [now / 1000, now % 1000 * 1000];
                Some(Reply::Array(parts.map(|part| Reply::bulk(part.to_string())).into()))
            }
            [name] if is(name, "ping") => Some(Reply::Status("PONG")),
            [name, text] if is(name, "ping") || is(name, "echo") => Some(Reply::Bulk(text.clone())),
            _ => None,
        }
    }

    fn check(&mut self, spec: &'static Spec, request: &[Bytes]) -> Outcome<()> {
        if !spec.accepts(request.len()) {
            return Err(Failure::new("ERR Wrong number of args calling Redis command from script"));
        }
        // It is the connection that waits for a blocking command, so here one answers at once.
        if spec.has_flag("noscript") && !spec.has_flag("blocking") {
            return Err(NOT_ALLOWED);
        }
        if spec.changes_something() && !self.may_write {
            return Err(Failure::new("ERR Write commands are not allowed from read-only scripts."));
        }
        spec.check_lengths(request)?;
        if self.audited_bytes > MAX_AUDITED_BYTES {
            return Err(Error::Abandoned(TOO_MUCH_TO_AUDIT.to_owned()).into());
        }
        let request = Asked { spec, words: request, database: self.cx.txn.database() };
        self.cx.caller.authorize_script_call(request, &mut self.audited_bytes)
    }
}

const NOT_ALLOWED: Failure = Failure::new("ERR This Redis command is not allowed from script");

impl Host for Calls<'_, '_, '_> {
    fn permits(&mut self, request: &[Bytes]) -> Option<bool> {
        let (spec, _) = (self.cx.resolve)(request).ok()?;
        Some(self.cx.caller.check(spec, request).is_ok())
    }

    fn call(&mut self, request: &[Bytes], resp3: bool) -> Answer {
        match self.dispatch(request) {
            Ok(reply) => Answer::Reply(to_value(reply, resp3)),
            Err(Failure::Command(text)) => Answer::Reply(Value::Error(text)),
            // Going on lets one dry run name all the reads that do not depend on each other.
            Err(Failure::Engine(Error::Pending)) => {
                self.refusal = Some(Error::Pending);
                Answer::Guess(guess(&request[0]))
            }
            Err(Failure::Engine(error)) => {
                self.refusal.get_or_insert(error);
                Answer::Halt
            }
        }
    }
}

/// A reply of the shape that a command's name suggests. A wrong guess only ends the dry run sooner.
fn guess(name: &[u8]) -> Value {
    let name = String::from_utf8_lossy(name).to_ascii_lowercase();
    let mentions = |words: &[&str]| words.iter().any(|word| name.contains(word));
    if mentions(&["incr", "decr", "append", "setrange", "push", "add", "rem", "rank", "count"]) {
        Value::Integer(0)
    } else if mentions(&["mget", "getall", "keys", "vals", "members", "range", "scan", "sort"]) {
        Value::Array(Vec::new())
    } else {
        // Lua takes this both as a string and as a number.
        Value::Bulk("0".into())
    }
}

/// Only an error of the engine's own type discards a transaction's writes.
fn discard_writes(text: &[u8]) -> Failure {
    Failure::Engine(Error::Abandoned(String::from_utf8_lossy(text).into_owned()))
}
