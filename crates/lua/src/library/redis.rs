//! `redis`. Its `call`, `pcall` and `acl_check_cmd` are added for each run, since they borrow the
//! host.

use std::cell::RefCell;

use bytes::Bytes;
use mlua::{Error, LuaString, Result};

use super::Module;
use super::register::register_function;
use crate::convert::{VALUE_STEPS, line, tagged, to_lua};
use crate::meter::Stop;
use crate::native::{Call, as_number, throw};
use crate::{Answer, Host, Value, sha1_hex};

/// What a command costs, besides its request and its reply.
const COMMAND_STEPS: usize = 100;
/// How far a script runs on after a guess: about a thousand commands.
const GUESSING_STEPS: usize = 200_000;

const LOG_LEVELS: [(&str, u32); 4] =
    [("LOG_DEBUG", 0), ("LOG_VERBOSE", 1), ("LOG_NOTICE", 2), ("LOG_WARNING", 3)];
const REPLICATION_MODES: [(&str, u32); 5] =
    [("REPL_NONE", 0), ("REPL_AOF", 1), ("REPL_SLAVE", 2), ("REPL_REPLICA", 2), ("REPL_ALL", 3)];

pub(super) fn fill(redis: &Module) -> Result<()> {
    fill_common(redis)?;
    REPLICATION_MODES.into_iter().try_for_each(|(name, value)| redis.own.raw_set(name, value))?;
    redis.define("status_reply", |call| reply(call, "ok", |text| Ok(text.clone())))?;
    redis.define("error_reply", |call| reply(call, "err", |text| with_code(call, text)))?;
    redis.define("sha1hex", sha1hex)?;
    redis.define("setresp", setresp)?;
    redis.define("set_repl", set_repl)
}

/// What scripts have and functions lack. There are no replicas and no debugger for these.
pub(super) fn fill_for_scripts(redis: &Module) -> Result<()> {
    redis.define("replicate_commands", |_| Ok(true))?;
    redis.define("breakpoint", |_| Ok(false))?;
    redis.define("debug", |_| Ok(()))
}

/// All that the body of a library has.
pub(super) fn fill_for_loading(redis: &Module) -> Result<()> {
    fill_common(redis)?;
    redis.define("register_function", register_function)
}

fn fill_common(redis: &Module) -> Result<()> {
    LOG_LEVELS.into_iter().try_for_each(|(name, value)| redis.own.raw_set(name, value))?;
    redis.own.raw_set("REDIS_VERSION", "7.0.15")?;
    redis.own.raw_set("REDIS_VERSION_NUM", 0x07_00_0f)?;
    redis.define("log", log)
}

/// `redis.call` if it `raises` errors, and otherwise `redis.pcall`.
pub fn call_command(
    call: &Call,
    host: &RefCell<&mut dyn Host>,
    raises: bool,
) -> Result<mlua::Value> {
    let meter = &call.lib.meter;
    let resp3 = call.lib.settings.lock().resp3;
    let reply = match request(call)? {
        Err(text) => Value::Error(text.into()),
        Ok(request) => match host.borrow_mut().call(&request, resp3) {
            Answer::Reply(reply) => reply,
            Answer::Guess(reply) => {
                meter.shorten(GUESSING_STEPS);
                reply
            }
            Answer::Halt => return Err(meter.stop(Stop::Host).into()),
        },
    };
    let failed = matches!(reply, Value::Error(_));
    let reply = to_lua(call.lua, call.lib, reply, resp3)?;
    if failed && raises { Err(throw(call.lua, reply)) } else { Ok(reply) }
}

/// `redis.acl_check_cmd`.
pub fn check_command(call: &Call, host: &RefCell<&mut dyn Host>) -> Result<bool> {
    let request = request(call)?.map_err(|text| refuse(call, text))?;
    let permitted = host.borrow_mut().permits(&request);
    permitted.ok_or_else(|| refuse(call, "ERR Invalid command passed to redis.acl_check_cmd()"))
}

/// The arguments as words, or the error if they make no request.
fn request(call: &Call) -> Result<std::result::Result<Vec<Bytes>, &'static str>> {
    call.lib.meter.spend(COMMAND_STEPS + VALUE_STEPS * call.args.len())?;
    if call.args.is_empty() {
        return Ok(Err("ERR Please specify at least one argument for this redis lib call"));
    }
    let (mut words, mut bytes) = (Vec::with_capacity(call.args.len()), 0);
    for argument in &call.args {
        let word: LuaString = match argument {
            mlua::Value::String(word) => word.clone(),
            // `tostring` would keep only 14 digits.
            _ if as_number(argument).is_some() => call.lib.format.call(("%.17g", argument))?,
            _ => return Ok(Err("ERR Lua redis lib command arguments must be strings or integers")),
        };
        let word = word.as_bytes();
        bytes += word.len();
        call.lib.meter.allow_bytes(bytes)?;
        words.push(Bytes::copy_from_slice(&word));
    }
    call.lib.meter.spend_bytes(bytes)?;
    Ok(Ok(words))
}

/// Raises an error reply.
pub(super) fn refuse(call: &Call, text: &str) -> Error {
    tagged(call.lua, "err", text).map_or_else(|error| error, |reply| throw(call.lua, reply))
}

fn reply(
    call: &Call,
    tag: &str,
    tidy: impl FnOnce(&LuaString) -> Result<LuaString>,
) -> Result<mlua::Value> {
    match call.get(1).as_string().filter(|_| call.args.len() == 1) {
        Some(text) => tagged(call.lua, tag, tidy(text)?),
        None => tagged(call.lua, "err", "ERR wrong number or type of arguments"),
    }
}

/// An error's first word is its code, so a lone word gets `ERR`.
fn with_code(call: &Call, text: &LuaString) -> Result<LuaString> {
    let text = line(text);
    let text = text.strip_prefix(b"-").unwrap_or(&text);
    let code: &[u8] = if text.contains(&b' ') { b"" } else { b"ERR " };
    call.lua.create_string([code, text].concat())
}

fn sha1hex(call: &Call) -> Result<String> {
    if call.args.len() != 1 {
        return Err(refuse(call, "ERR wrong number of arguments"));
    }
    let text = call.lua.coerce_string(call.get(1).clone())?.map(|text| text.as_bytes());
    let text = text.as_deref().unwrap_or_default();
    call.lib.meter.spend_bytes(4 * text.len())?;
    Ok(sha1_hex(text))
}

/// Checks its arguments and writes nothing, because the message may hold keys or values.
fn log(call: &Call) -> Result<()> {
    let refusal = match call.lua.coerce_number(call.get(1).clone())? {
        _ if call.args.len() < 2 => "ERR redis.log() requires two arguments or more.",
        None => "ERR First argument must be a number (log level).",
        Some(0.0..4.0) => return Ok(()),
        Some(_) => "ERR Invalid debug level.",
    };
    Err(refuse(call, refusal))
}

/// Only checks its argument, as there are no replicas.
fn set_repl(call: &Call) -> Result<()> {
    let refusal = match call.lua.coerce_number(call.get(1).clone())?.unwrap_or(0.0) as i32 {
        _ if call.args.len() != 1 => "ERR redis.set_repl() requires two arguments.",
        0..4 => return Ok(()),
        _ => "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
    };
    Err(refuse(call, refusal))
}

fn setresp(call: &Call) -> Result<()> {
    let resp3 = match call.lua.coerce_number(call.get(1).clone())? {
        _ if call.args.len() != 1 => Err("ERR redis.setresp() requires one argument."),
        Some(2.0) => Ok(false),
        Some(3.0) => Ok(true),
        _ => Err("ERR RESP version must be 2 or 3."),
    };
    call.lib.settings.lock().resp3 = resp3.map_err(|text| refuse(call, text))?;
    Ok(())
}
