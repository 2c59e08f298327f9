//! `redis.register_function`, by which the body of a function library names its functions.

use bytes::Bytes;
use mlua::{LuaString, Result, Table, Value};

use super::redis::refuse;
use crate::convert::VALUE_STEPS;
use crate::function::{BAD_NAME, FLAGS, Function, is_name};
use crate::native::Call;

/// What the body of a library has registered so far.
pub struct Registered {
    pub functions: Vec<Function>,
    /// By name. They stay in the interpreter, whose limit on memory covers them.
    pub callbacks: Table,
    /// The size of `functions`.
    bytes: usize,
}

impl Registered {
    pub fn new(callbacks: Table) -> Registered {
        Registered { functions: Vec::new(), callbacks, bytes: 0 }
    }
}

#[derive(Default)]
struct Arguments {
    name: Option<LuaString>,
    callback: Option<mlua::Function>,
    description: Option<LuaString>,
    flags: Vec<&'static str>,
}

pub(super) fn register_function(call: &Call) -> Result<()> {
    let refuse = |text: &str| refuse(call, &format!("ERR {text}"));
    if call.lib.settings.lock().registered.is_none() {
        return Err(refuse("redis.register_function can only be called on FUNCTION LOAD command"));
    }
    let Arguments { name, callback, description, flags } = match call.args.len() {
        1 => named(call)?,
        2 => positional(call)?,
        _ => return Err(refuse("wrong number of arguments to redis.register_function")),
    };
    let lacks = |what| refuse(&format!("redis.register_function must get a {what} argument"));
    let name = name.ok_or_else(|| lacks("function name"))?;
    let callback = callback.ok_or_else(|| lacks("callback"))?;
    let description = description.map(|text| Bytes::copy_from_slice(&text.as_bytes()));
    let bytes = size_of::<Function>()
        + size_of_val(&flags[..])
        + name.as_bytes().len()
        + description.as_ref().map_or(0, Bytes::len);
    call.lib.meter.spend_bytes(bytes)?;
    if !is_name(&name.as_bytes()) {
        return Err(refuse(BAD_NAME));
    }

    let mut settings = call.lib.settings.lock();
    let Some(registered) = &mut settings.registered else { return Ok(()) };
    if !registered.callbacks.raw_get::<Value>(&name)?.is_nil() {
        return Err(refuse("Function already exists in the library"));
    }
    registered.bytes += bytes;
    call.lib.meter.allow_bytes(registered.bytes)?;
    registered.callbacks.raw_set(&name, callback)?;
    registered.functions.push(Function { name: name.to_string_lossy(), description, flags });
    Ok(())
}

fn positional(call: &Call) -> Result<Arguments> {
    let wrong = |which, kind| {
        refuse(call, &format!("ERR {which} argument to redis.register_function must be a {kind}"))
    };
    let name = call.lua.coerce_string(call.get(1).clone())?;
    let name = name.ok_or_else(|| wrong("first", "string"))?;
    let callback = call.get(2).as_function().ok_or_else(|| wrong("second", "function"))?;
    Ok(Arguments { name: Some(name), callback: Some(callback.clone()), ..Arguments::default() })
}

fn named(call: &Call) -> Result<Arguments> {
    let refuse = |text: &str| refuse(call, &format!("ERR {text}"));
    let table = call.get(1).as_table().ok_or_else(|| {
        refuse(
            "calling redis.register_function with a single argument is only applicable to Lua \
             table (representing named arguments).",
        )
    })?;
    let mut arguments = Arguments::default();
    for pair in table.pairs::<Value, Value>() {
        call.lib.meter.spend(VALUE_STEPS)?;
        let (key, value) = pair?;
        let key = call.lua.coerce_string(key)?.ok_or_else(|| {
            refuse("named argument key given to redis.register_function is not a string")
        })?;
        let is = |name: &str| key.as_bytes().eq_ignore_ascii_case(name.as_bytes());
        let wrong = |name, kind| {
            refuse(&format!("{name} argument given to redis.register_function must be a {kind}"))
        };
        let string =
            |name| call.lua.coerce_string(value.clone())?.ok_or_else(|| wrong(name, "string"));
        if is("function_name") {
            arguments.name = Some(string("function_name")?);
        } else if is("description") {
            arguments.description = Some(string("description")?);
        } else if is("callback") {
            let callback = value.as_function().ok_or_else(|| wrong("callback", "function"))?;
            arguments.callback = Some(callback.clone());
        } else if is("flags") {
            let names = value.as_table().ok_or_else(|| {
                refuse(
                    "flags argument to redis.register_function must be a table representing \
                     function flags",
                )
            })?;
            arguments.flags = flags(call, names)?;
        } else {
            return Err(refuse("unknown argument given to redis.register_function"));
        }
    }
    Ok(arguments)
}

fn flags(call: &Call, names: &Table) -> Result<Vec<&'static str>> {
    let mut given = [false; FLAGS.len()];
    for name in names.sequence_values::<Value>() {
        call.lib.meter.spend(VALUE_STEPS)?;
        let index = name?.as_string().and_then(|name| {
            FLAGS.iter().position(|flag| name.as_bytes().eq_ignore_ascii_case(flag.as_bytes()))
        });
        given[index.ok_or_else(|| refuse(call, "ERR unknown flag given"))?] = true;
    }
    Ok(FLAGS.into_iter().zip(given).filter_map(|(flag, given)| given.then_some(flag)).collect())
}
