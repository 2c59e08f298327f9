//! The interpreter, and one run of a script in it.

use std::cell::RefCell;
use std::sync::Arc;

use bytes::Bytes;
use mlua::chunk::ChunkMode;
use mlua::{
    Error, Function, HookTriggers, Lua, LuaOptions, MultiValue, Nil, StdLib, Table, VmState,
};
use parking_lot::Mutex;

use crate::convert::{self, line};
use crate::library::{self, Environment};
use crate::meter::{Limits, Stop, now};
use crate::native::{CHUNK_NAME, Call, LibState, Settings, script_line};
use crate::script::{MAX_SCRIPT_BYTES, Script, sha1_hex, split_shebang};
use crate::throttle::{History, Throttle};
use crate::{Host, Input, Value};

/// The meter is read after this many instructions. One instruction can work through the longest
/// string, so this bounds how far a script can overrun its time.
const HOOK_STEPS: u32 = 10;
/// An interpreter that holds more than this after a run is replaced, so that one script's garbage
/// takes little of the next one's memory.
const IDLE_BYTES: usize = 1 << 20;

/// Compiles and runs scripts, one at a time. An error is the text of an error reply.
pub struct Sandbox {
    limits: Limits,
    throttle: Throttle,
    idle: Option<Interpreter>,
}

impl Sandbox {
    /// The interpreter is made when it is first needed.
    pub fn new(limits: Limits) -> Sandbox {
        Sandbox { limits, throttle: Throttle::default(), idle: None }
    }

    /// Compiles Lua's source text. Bytecode is refused.
    pub fn compile(&mut self, source: &[u8]) -> Result<Script, Bytes> {
        if source.len() > MAX_SCRIPT_BYTES {
            return Err("ERR the script is longer than the limit of 64 KiB".into());
        }
        let (writes, code) = split_shebang(source)?;
        let history = Mutex::default();
        let bytecode = self.with_interpreter(&history, |interpreter| interpreter.compile(code))?;
        Ok(Script { sha: sha1_hex(source), bytecode, writes, history: Mutex::default() })
    }

    /// Runs a script. An error that it returns is a [`Value`]; one that it raises is an `Err`.
    pub fn run(
        &mut self,
        script: &Script,
        input: Input,
        host: &mut dyn Host,
    ) -> Result<Value, Bytes> {
        self.with_interpreter(&script.history, |interpreter| interpreter.run(script, input, host))
    }

    fn with_interpreter<T>(
        &mut self,
        history: &Mutex<History>,
        work: impl FnOnce(&Interpreter) -> mlua::Result<Result<T, Bytes>>,
    ) -> Result<T, Bytes> {
        let interpreter = self.idle.take().map_or_else(|| Interpreter::new(self.limits), Ok);
        let interpreter = interpreter.map_err(|error| format!("ERR Lua did not start: {error}"))?;
        let meter = &interpreter.lib.meter;
        let started = now();
        let cut = self.throttle.cut_limits(self.limits, *history.lock(), started);
        let limits = cut.unwrap_or(self.limits);
        meter.restart(limits);
        match (work(&interpreter), meter.stop_reason()) {
            (_, Some(Stop::Host)) => Err(Stop::Host.text(limits).into()),
            (_, Some(stop)) => {
                self.throttle.note_stop(&mut history.lock(), cut.is_some(), started..now());
                let why =
                    cut.map_or("", |_| ". The limits are cut while scripts keep passing them");
                Err((stop.text(limits) + why).into())
            }
            (Err(Error::MemoryError(_)), _) => Err(Stop::Memory.text(limits).into()),
            (Err(Error::RuntimeError(text)), _) => Err(format!("ERR {text}").into()),
            (Err(error), _) => Err(format!("ERR {error}").into()),
            (Ok(result), None) => {
                history.lock().note_finish();
                self.idle = (interpreter.lua.used_memory() <= IDLE_BYTES).then_some(interpreter);
                result
            }
        }
    }
}

struct Interpreter {
    lib: Arc<LibState>,
    environment: Environment,
    xpcall: Function,
    /// An error handler that writes the script's line to `error_line`.
    note_line: Function,
    error_line: Arc<Mutex<Option<usize>>>,
    lua: Lua,
}

impl Interpreter {
    fn new(limits: Limits) -> mlua::Result<Interpreter> {
        let lua = Lua::new_with(StdLib::STRING | StdLib::TABLE | StdLib::MATH, LuaOptions::new())?;
        let lib = Arc::new(LibState::new(&lua, limits)?);
        let error_line = Arc::new(Mutex::new(None));
        let noted = error_line.clone();
        let note_line = lua.create_function(move |lua, error: mlua::Value| {
            *noted.lock() = script_line(lua);
            Ok(error)
        })?;
        let xpcall = lua.globals().get("xpcall")?;
        let environment = library::install(&lua, &lib)?;
        let metered = lib.clone();
        // A global hook, because coroutines inherit only that kind.
        lua.set_global_hook(HookTriggers::new().every_nth_instruction(HOOK_STEPS), move |_, _| {
            metered.meter.spend(HOOK_STEPS as usize)?;
            Ok(VmState::Continue)
        })?;
        lua.set_memory_limit(limits.memory)?;
        Ok(Interpreter { lib, environment, xpcall, note_line, error_line, lua })
    }

    fn compile(&self, code: &[u8]) -> mlua::Result<Result<Vec<u8>, Bytes>> {
        match self.lua.load(code).set_name(CHUNK_NAME).set_mode(ChunkMode::Text).into_function() {
            Ok(function) => Ok(Ok(function.dump(false))),
            Err(Error::SyntaxError { message, .. }) => {
                Ok(Err(format!("ERR Error compiling script (new function): {message}").into()))
            }
            Err(error) => Err(error),
        }
    }

    fn run(
        &self,
        script: &Script,
        input: Input,
        host: &mut dyn Host,
    ) -> mlua::Result<Result<Value, Bytes>> {
        let Interpreter { lua, lib, environment, .. } = self;
        *lib.settings.lock() = Settings { seed: input.seed, ..Settings::default() };
        *self.error_line.lock() = None;
        environment.globals.raw_set("KEYS", self.strings(input.keys)?)?;
        environment.globals.raw_set("ARGV", self.strings(input.arguments)?)?;
        let chunk = lua.load(&script.bytecode[..]).set_name(CHUNK_NAME).set_mode(ChunkMode::Binary);
        let main = chunk.set_environment(environment.view.clone()).into_function()?;
        let host = &RefCell::new(host);
        let results: MultiValue = lua.scope(|scope| {
            for (name, raises) in [("call", true), ("pcall", false)] {
                let function = scope.create_function(move |lua, args| {
                    let call = Call::new(lua, lib, name, args)?;
                    library::call_command(&call, host, raises)
                })?;
                environment.redis.raw_set(name, function)?;
            }
            self.xpcall.call((main, &self.note_line))
        })?;
        Ok(match lib.split_results(lua, results)? {
            Ok(results) => Ok(convert::from_lua(lib, results.front().unwrap_or(&Nil))?),
            Err(error) => Err(self.describe(error, script)?),
        })
    }

    fn strings(&self, strings: &[Bytes]) -> mlua::Result<Table> {
        let table = self.lua.create_table_with_capacity(strings.len(), 0)?;
        for (index, string) in strings.iter().enumerate() {
            // Lua hashes only some bytes of a string, so making many alike takes quadratic time.
            self.lib.meter.spend_bytes(string.len())?;
            table.raw_seti(index + 1, self.lua.create_string(string)?)?;
        }
        Ok(table)
    }

    /// The reply for an error that the script did not catch.
    fn describe(&self, error: mlua::Value, script: &Script) -> mlua::Result<Bytes> {
        let (code, text) = match error {
            mlua::Value::Table(table) => match convert::string_field(&table, "err")? {
                Some(text) => ("", line(&text)),
                None => ("ERR ", "the script raised a table with no field 'err'".into()),
            },
            mlua::Value::String(text) => ("ERR ", line(&text)),
            other => ("ERR ", other.to_string()?.into()),
        };
        let place = self.error_line.lock().map(|line| format!(", on {CHUNK_NAME}:{line}."));
        let source = format!(" script: {}{}", script.sha, place.unwrap_or_default());
        Ok([code.as_bytes(), &text, source.as_bytes()].concat().into())
    }
}
