//! The global functions and `coroutine`. Those that catch errors must let a stop through.

use mlua::{Function, IntoLua, IntoLuaMulti, MultiValue, Result, Value};

use super::Module;
use crate::convert::string_field;
use crate::native::{Attempt, Call, STACK_SLOTS, throw};

pub(super) fn fill(globals: &Module) -> Result<()> {
    globals.keep(
        "_VERSION assert error getmetatable ipairs next pairs rawequal rawget select setmetatable \
         tonumber tostring type",
    )?;
    globals.define("pcall", pcall)?;
    globals.define("xpcall", xpcall)?;
    globals.define("unpack", unpack)?;
    globals.guard("rawset", |call, rawset| {
        call.invoke((rawset, call.own_table(1)?, call.any(2)?, call.any(3)?))
    })
}

pub(super) fn fill_coroutine(coroutine: &Module) -> Result<()> {
    // Lua makes these strings where running out of memory would end the process. While they are
    // kept here, making them takes none.
    let messages = ["C stack overflow", "error in error handling"];
    coroutine.lua.set_named_registry_value("messages", messages)?;
    coroutine.keep("create running status yield")?;
    coroutine.guard("resume", |call, stock| report(call, resume(call, stock)?))?;
    let stock = coroutine.stock.get("resume")?;
    let step = coroutine.lib.function(coroutine.lua, "wrap", move |call| {
        resume(call, &stock)?.map_err(|error| throw(call.lua, error))
    })?;
    let create: Function = coroutine.stock.get("create")?;
    coroutine.define("wrap", move |call| {
        call.lib.bind.call::<Function>((&step, call.invoke((&create, call.get(1)))?))
    })
}

/// Results in the form that `pcall` gives them.
fn report(call: &Call, attempt: Attempt) -> Result<MultiValue> {
    match attempt {
        Ok(results) => (true, results).into_lua_multi(call.lua),
        Err(error) => (false, error).into_lua_multi(call.lua),
    }
}

fn pcall(call: &Call) -> Result<MultiValue> {
    call.any(1)?;
    let mut attempt = call.lib.attempt(call.lua, &call.args)?;
    // Redis gives an error reply as its text.
    if let Err(Value::Table(error)) = &attempt
        && let Some(text) = string_field(error, "err")?
    {
        attempt = Err(Value::String(text));
    }
    report(call, attempt)
}

/// The handler runs after the stack has unwound. Lua's own `xpcall` would run it inside the hook
/// that raised a stop, where no hook can interrupt it.
fn xpcall(call: &Call) -> Result<MultiValue> {
    let handler = call.any(2)?;
    let attempt = match call.lib.attempt(call.lua, call.get(1))? {
        Ok(results) => Ok(results),
        Err(error) => Err(match call.lib.attempt(call.lua, (handler, error))? {
            Ok(mut results) => results.pop_front().unwrap_or_default(),
            Err(_) => "error in error handling".into_lua(call.lua)?,
        }),
    };
    report(call, attempt)
}

fn resume(call: &Call, stock: &Function) -> Result<Attempt> {
    if !call.get(1).is_thread() {
        return Err(call.bad(1, "coroutine expected"));
    }
    call.lib.split_results(call.lua, call.invoke((stock, call.args.clone()))?)
}

/// Lua's own overflows an `int` on the widest ranges.
fn unpack(call: &Call) -> Result<MultiValue> {
    let table = call.table(1)?;
    let (first, last) = (call.int(2, Some(1))?, call.int(3, Some(table.raw_len() as i64))?);
    if last - first + 1 >= STACK_SLOTS as i64 {
        return Err(call.fail("too many results to unpack"));
    }
    let values =
        (first..=last).map(|index| table.raw_get(index)).collect::<Result<MultiValue>>()?;
    call.lib.meter.spend(4 * values.len())?;
    Ok(values)
}
