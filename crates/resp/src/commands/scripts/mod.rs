//! EVAL and its relatives.
//!
//! SCRIPT LOAD, EXISTS and FLUSH touch no data, but run on the engine's thread like EVALSHA, so
//! that a pipeline keeps them in order.

mod cache;
mod calls;
mod convert;

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tacit_db::Error;
use tacit_lua::{Input, Limits, Sandbox, Script, sha1_hex};

use super::{Context, is};
use crate::clients::Client;
use crate::number::integer;
use crate::reply::{Failure, Outcome, Reply};
use cache::Cache;
use calls::Calls;

const SHA_BYTES: usize = 40;
const NO_SCRIPT: Failure = Failure::new("NOSCRIPT No matching script. Please use EVAL.");

/// The interpreter, and the scripts that clients have sent.
pub(crate) struct Scripts {
    sandbox: Mutex<Sandbox>,
    cache: Mutex<Cache>,
}

impl Default for Scripts {
    fn default() -> Scripts {
        Scripts { sandbox: Mutex::new(Sandbox::new(Limits::default())), cache: Mutex::default() }
    }
}

impl Scripts {
    /// Compiles and remembers a script, unless that has been done.
    fn load(&self, source: &[u8]) -> Outcome<Arc<Script>> {
        if let Some(script) = self.cache.lock().get(sha1_hex(source).as_bytes()) {
            return Ok(script);
        }
        let script = Arc::new(self.sandbox.lock().compile(source).map_err(Failure::Command)?);
        self.cache.lock().insert(script.clone());
        Ok(script)
    }
}

pub fn eval(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let input = input(cx, args)?;
    run(cx, &*cx.server.scripts.load(&args[1])?, input)
}

pub fn evalsha(cx: &mut Context, args: &[Bytes]) -> Outcome {
    if args[1].len() != SHA_BYTES {
        return Err(NO_SCRIPT);
    }
    let input = input(cx, args)?;
    let script = cx.server.scripts.cache.lock().get(&args[1].to_ascii_lowercase());
    run(cx, &*script.ok_or(NO_SCRIPT)?, input)
}

/// Splits the words after the script, and pays for a write of each key besides the read that
/// naming it paid for. So the cost does not show whether the script chose to write.
fn input<'a>(cx: &mut Context, args: &'a [Bytes]) -> Outcome<Input<'a>> {
    let count = usize::try_from(integer(&args[2])?)
        .map_err(|_| Failure::new("ERR Number of keys can't be negative"))?;
    let (keys, arguments) = args[3..]
        .split_at_checked(count)
        .ok_or(Failure::new("ERR Number of keys can't be greater than number of args"))?;
    if !is_read_only(cx) {
        keys.iter().try_for_each(|key| cx.txn.charge(key).and_then(|()| cx.txn.may_write(key)))?;
    }
    Ok(Input { keys, arguments, seed: cx.seed })
}

fn is_read_only(cx: &Context) -> bool {
    cx.name.ends_with("_ro")
}

fn run(cx: &mut Context, script: &Script, input: Input) -> Outcome {
    if is_read_only(cx) && script.writes() == Some(true) {
        return Err(Failure::new(
            "ERR Can not execute a script with write flag using *_ro command.",
        ));
    }
    let may_write = script.writes().unwrap_or(!is_read_only(cx));
    let server = cx.server;
    let mut calls = Calls::new(cx, input.keys, may_write);
    let result = server.scripts.sandbox.lock().run(script, input, &mut calls);
    calls.conclude(result)
}

pub fn load(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(Reply::bulk(cx.server.scripts.load(&args[2])?.sha().to_owned()))
}

pub fn exists(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let mut cache = cx.server.scripts.cache.lock();
    let found = args[2..].iter().map(|sha| cache.get(&sha.to_ascii_lowercase()).is_some().into());
    Ok(Reply::Array(found.collect()))
}

pub fn flush(cx: &mut Context, args: &[Bytes]) -> Outcome {
    match &args[2..] {
        [] => {}
        [mode] if is(mode, "sync") || is(mode, "async") => {}
        _ => return Err(Failure::new("ERR SCRIPT FLUSH only support SYNC|ASYNC option")),
    }
    // A dry run comes before the real runs of earlier commands, which still need their scripts.
    if cx.txn.is_planning() {
        return Err(Error::Pending.into());
    }
    *cx.server.scripts.cache.lock() = Cache::default();
    Ok(Reply::OK)
}

pub fn kill(_: &mut Client, _: &[Bytes]) -> Outcome {
    Err(Failure::new("NOTBUSY No scripts in execution right now."))
}
