//! What library functions that are written in Rust share: their arguments, and Lua's errors.

use std::sync::Arc;

use mlua::{
    Error, Function, IntoLua, IntoLuaMulti, Lua, LuaString, MultiValue, Nil, Result, Table, Value,
};
use parking_lot::Mutex;
use rand_chacha::ChaCha8Rng;

use crate::library::{JsonSettings, Registered};
use crate::meter::{Limits, Meter, Stop};

/// The name of every script in messages. The `@` tells Lua to print it as it is.
pub const SCRIPT_CHUNK: &str = "@user_script";
/// The same for every function library.
pub const LIBRARY_CHUNK: &str = "@user_function";
/// Lua has room for fewer values than this in one call.
pub const STACK_SLOTS: usize = 8000;
/// What it costs to cross from Lua to Rust and back.
const CALL_STEPS: usize = 20;
/// How far down the stack the script's own code can be from an error.
const NEAR_FRAMES: usize = 5;
/// Where the registry holds the value of an error that is on its way up.
const THROWN: &str = "thrown";

/// What the library functions of one interpreter work with.
pub struct LibState {
    pub meter: Meter,
    pub settings: Mutex<Settings>,
    /// The tables that scripts share, as keys.
    pub frozen: Table,
    pcall: Function,
    pub format: Function,
    /// Fixes the first argument of a function. Unlike a closure in Rust, the result holds none of
    /// mlua's few references while it waits to be collected.
    pub bind: Function,
}

/// What a script can set for the rest of its run.
#[derive(Default)]
pub struct Settings {
    pub resp3: bool,
    pub seed: u64,
    /// Made from the seed when it is first needed.
    pub random: Option<ChaCha8Rng>,
    /// Those of `cjson`, and then of each table from `cjson.new`. They are made when first needed.
    pub json: Vec<JsonSettings>,
    /// Present only while the body of a library runs.
    pub registered: Option<Registered>,
}

/// The mark of an error whose value is in the registry, as mlua's errors cannot hold one.
#[derive(Debug, thiserror::Error)]
#[error("{THROWN}")]
struct Thrown;

/// Raises `value` as Lua's `error` does.
pub fn throw(lua: &Lua, value: impl IntoLua) -> Error {
    lua.set_named_registry_value(THROWN, value).err().unwrap_or_else(|| Error::external(Thrown))
}

/// Raises a message, led by the script's line.
pub fn fail(lua: &Lua, message: &str) -> Error {
    match script_line(lua) {
        Some((chunk, line)) => throw(lua, format!("{}:{line}: {message}", &chunk[1..])),
        None => throw(lua, message),
    }
}

/// The name of a chunk, and a line in it.
pub type Line = (&'static str, usize);

/// The line of the script that is running.
pub fn script_line(lua: &Lua) -> Option<Line> {
    (1..=NEAR_FRAMES).find_map(|level| {
        lua.inspect_stack(level, |frame| {
            let source = frame.source().source?;
            let chunk = [SCRIPT_CHUNK, LIBRARY_CHUNK].into_iter().find(|&name| name == source)?;
            Some((chunk, frame.current_line()?))
        })?
    })
}

impl LibState {
    pub fn new(lua: &Lua, limits: Limits) -> Result<LibState> {
        let bind = "local f, first = ... return function(...) return f(first, ...) end";
        Ok(LibState {
            meter: Meter::new(limits),
            settings: Mutex::default(),
            frozen: lua.create_table()?,
            pcall: lua.globals().get("pcall")?,
            format: lua.globals().get::<Table>("string")?.get("format")?,
            bind: lua.load(bind).set_name("=library").into_function()?,
        })
    }

    /// Makes `body` a Lua function.
    pub fn function<R: IntoLuaMulti>(
        self: &Arc<LibState>,
        lua: &Lua,
        name: &'static str,
        body: impl Fn(&Call) -> Result<R> + Send + 'static,
    ) -> Result<Function> {
        let lib = self.clone();
        lua.create_function(move |lua, args| body(&Call::new(lua, &lib, name, args)?))
    }

    /// Calls the first of `args` with the rest, and catches its error.
    pub fn attempt(&self, lua: &Lua, args: impl IntoLuaMulti) -> Result<Attempt> {
        self.split_results(lua, self.pcall.call(args)?)
    }

    /// Reads the results of Lua's `pcall` or the like. Every error that a script gets to see passes
    /// through here, and a stop goes on up.
    pub fn split_results(&self, lua: &Lua, mut results: MultiValue) -> Result<Attempt> {
        if matches!(results.pop_front(), Some(Value::Boolean(true))) {
            return Ok(Ok(results));
        }
        let error = match results.pop_front().unwrap_or(Nil) {
            Value::Error(error) => self.explain(lua, &error)?,
            Value::String(text) if text == "not enough memory" => {
                Err(self.meter.stop(Stop::Memory))?
            }
            error => error,
        };
        self.meter.spend(CALL_STEPS)?;
        Ok(Err(error))
    }

    /// The Lua value of an error that was raised in Rust.
    fn explain(&self, lua: &Lua, error: &Error) -> Result<Value> {
        match error {
            Error::CallbackError { cause, .. } => self.explain(lua, cause),
            Error::MemoryError(_) => Err(self.meter.stop(Stop::Memory).into()),
            Error::ExternalError(_) => lua.named_registry_value(THROWN),
            // Without mlua's traceback.
            Error::RuntimeError(text) => text.lines().next().into_lua(lua),
            _ => "too many values at once".into_lua(lua),
        }
    }
}

/// A call's results, or the value of its error.
pub type Attempt = std::result::Result<MultiValue, Value>;

/// One call of a library function. Arguments are numbered from 1, as in Lua's messages.
pub struct Call<'a> {
    pub lua: &'a Lua,
    pub lib: &'a LibState,
    name: &'static str,
    pub args: MultiValue,
}

impl<'a> Call<'a> {
    pub fn new(
        lua: &'a Lua,
        lib: &'a LibState,
        name: &'static str,
        args: MultiValue,
    ) -> Result<Self> {
        lib.meter.spend(CALL_STEPS + args.len())?;
        Ok(Call { lua, lib, name, args })
    }

    pub fn get(&self, number: usize) -> &Value {
        self.args.get(number - 1).unwrap_or(&Nil)
    }

    pub fn any(&self, number: usize) -> Result<&Value> {
        self.args.get(number - 1).ok_or_else(|| self.bad(number, "value expected"))
    }

    pub fn string(&self, number: usize) -> Result<LuaString> {
        let string = self.lua.coerce_string(self.get(number).clone())?;
        string.ok_or_else(|| self.expected(number, "string"))
    }

    pub fn number(&self, number: usize) -> Result<f64> {
        let value = self.lua.coerce_number(self.get(number).clone())?;
        value.ok_or_else(|| self.expected(number, "number"))
    }

    /// A number cut to a C `int`, or `default` for nil.
    pub fn int(&self, number: usize, default: Option<i64>) -> Result<i64> {
        match default {
            Some(default) if self.get(number).is_nil() => Ok(default),
            _ => Ok((self.number(number)? as i32).into()),
        }
    }

    pub fn table(&self, number: usize) -> Result<&Table> {
        self.get(number).as_table().ok_or_else(|| self.expected(number, "table"))
    }

    /// A table that the script may change.
    pub fn own_table(&self, number: usize) -> Result<&Table> {
        let table = self.table(number)?;
        if self.lib.frozen.raw_get(table)? { Err(throw(self.lua, READ_ONLY)) } else { Ok(table) }
    }

    /// Calls the first of `args` with the rest, and lets its error through with its value.
    pub fn invoke(&self, args: impl IntoLuaMulti) -> Result<MultiValue> {
        self.lib.attempt(self.lua, args)?.map_err(|error| throw(self.lua, error))
    }

    pub fn fail(&self, message: &str) -> Error {
        fail(self.lua, message)
    }

    pub fn bad(&self, number: usize, reason: &str) -> Error {
        self.fail(&format!("bad argument #{number} to '{}' ({reason})", self.name))
    }

    pub fn expected(&self, number: usize, kind: &str) -> Error {
        let found = self.args.get(number - 1).map_or("no value", type_name);
        self.bad(number, &format!("{kind} expected, got {found}"))
    }
}

pub const READ_ONLY: &str = "Attempt to modify a readonly table";

/// What Lua's `type` says.
pub fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Integer(_) => "number",
        Value::LightUserData(_) => "userdata",
        _ => value.type_name(),
    }
}

/// The value of a number. mlua presents whole ones as integers, though Lua 5.1 has only doubles.
pub fn as_number(value: &Value) -> Option<f64> {
    value.as_integer().map(|whole| whole as f64).or(value.as_number())
}

pub fn is_true(value: &Value) -> bool {
    !matches!(value, Nil | Value::Boolean(false))
}
