//! EVAL and its relatives.
//!
//! SCRIPT LOAD, EXISTS and FLUSH touch no data, but run on the engine's thread like EVALSHA, so
//! that a pipeline keeps them in order.

mod calls;
mod convert;
pub mod functions;

use bytes::Bytes;
use tacit_db::Error;
use tacit_lua::{Input, Script};

use self::calls::Calls;
use super::Context;
use super::script_cache::Cache;
use crate::protocol::{Failure, Outcome, Reply, integer, is};

const SHA_BYTES: usize = 40;
const NO_SCRIPT: Failure = Failure::new("NOSCRIPT No matching script. Please use EVAL.");
const READ_ONLY: Failure =
    Failure::new("ERR Can not execute a script with write flag using *_ro command.");

pub fn eval(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let input = input(cx, args)?;
    run(cx, &*cx.scripts.load(&args[1])?, input)
}

pub fn evalsha(cx: &mut Context, args: &[Bytes]) -> Outcome {
    if args[1].len() != SHA_BYTES {
        return Err(NO_SCRIPT);
    }
    let input = input(cx, args)?;
    let script = cx.scripts.cache.lock().get(&args[1].to_ascii_lowercase());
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
        return Err(READ_ONLY);
    }
    let may_write = script.writes().unwrap_or(!is_read_only(cx));
    let scripts = cx.scripts;
    let mut calls = Calls::new(cx, input.keys, may_write);
    let result = scripts.sandbox.lock().run(script, input, &mut calls);
    calls.conclude(result)
}

pub fn load(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(Reply::bulk(cx.scripts.load(&args[2])?.sha().to_owned()))
}

pub fn exists(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let mut cache = cx.scripts.cache.lock();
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
    *cx.scripts.cache.lock() = Cache::default();
    Ok(Reply::OK)
}
