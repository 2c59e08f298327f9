//! The interpreter, and one run of a script or a function in it.

use std::cell::RefCell;
use std::sync::Arc;

use bytes::Bytes;
use mlua::chunk::ChunkMode;
use mlua::{
    Error, Function, HookTriggers, Lua, LuaOptions, MultiValue, Nil, StdLib, Table, VmState,
};
use parking_lot::Mutex;

use crate::convert::{self, line};
use crate::function::{Library, split_metadata};
use crate::library::{self, Environment, Registered};
use crate::meter::{Limits, Stop, now};
use crate::native::{Call, LIBRARY_CHUNK, LibState, Line, SCRIPT_CHUNK, Settings, script_line};
use crate::script::{MAX_SCRIPT_BYTES, Script, sha1_hex, split_shebang};
use crate::throttle::{History, Throttle};
use crate::{Host, Input, Value};

/// The meter is read after this many instructions. One instruction can work through the longest
/// string, so this bounds how far a script can overrun its time.
const HOOK_STEPS: u32 = 10;
/// An interpreter that holds more than this after a run is replaced, so that one script's garbage
/// takes little of the next one's memory.
const IDLE_BYTES: usize = 1 << 20;
/// What leads an error in the body of a library.
const NOT_REGISTERED: &str = "ERR Error registering functions: ";

/// Compiles and runs scripts and functions, one at a time. An error is the text of an error reply.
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
        let bytecode = self.with_interpreter(&history, |interpreter| {
            interpreter.compile(code, SCRIPT_CHUNK, "script (new function)")
        })?;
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

    /// Compiles a function library, and runs its body to learn its functions.
    pub fn compile_library(&mut self, code: &[u8]) -> Result<Library, Bytes> {
        if code.len() > MAX_SCRIPT_BYTES {
            return Err("ERR the library is longer than the limit of 64 KiB".into());
        }
        let (name, body) = split_metadata(code)?;
        // The limits are never cut for this, since a stored library must load whatever scripts do.
        let history = Mutex::new(History::Good);
        let bytecode = self.with_interpreter(&history, |interpreter| {
            interpreter.compile(body, LIBRARY_CHUNK, "function")
        })?;
        let mut timed_out = false;
        let functions = self.with_interpreter(&history, |interpreter| {
            let registered = interpreter.register(&bytecode);
            timed_out =
                matches!(interpreter.lib.meter.stop_reason(), Some(Stop::Steps | Stop::Time));
            Ok(registered?.map(|registered| registered.functions))
        });
        if timed_out {
            return Err(format!("{NOT_REGISTERED}ERR FUNCTION LOAD timeout").into());
        }
        let functions = functions?;
        if functions.is_empty() {
            return Err("ERR No functions registered".into());
        }
        let histories = functions.iter().map(|_| Mutex::default()).collect();
        Ok(Library { name, code: Bytes::copy_from_slice(code), bytecode, functions, histories })
    }

    /// Calls a function, with results as for [`Sandbox::run`]. The library's body runs afresh
    /// first, so that no call can leave anything in its local variables for the next.
    pub fn call(
        &mut self,
        library: &Library,
        function: &str,
        input: Input,
        host: &mut dyn Host,
    ) -> Result<Value, Bytes> {
        let index = library.find(function).ok_or("ERR Function not found")?;
        self.with_interpreter(&library.histories[index], |interpreter| {
            interpreter.call(library, &library.functions[index].name, input, host)
        })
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
    error_line: Arc<Mutex<Option<Line>>>,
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

    /// `kind` is what an error calls the code.
    fn compile(
        &self,
        code: &[u8],
        chunk: &str,
        kind: &str,
    ) -> mlua::Result<Result<Vec<u8>, Bytes>> {
        match self.lua.load(code).set_name(chunk).set_mode(ChunkMode::Text).into_function() {
            Ok(function) => Ok(Ok(function.dump(false))),
            Err(Error::SyntaxError { message, .. }) => {
                Ok(Err(format!("ERR Error compiling {kind}: {message}").into()))
            }
            Err(error) => Err(error),
        }
    }

    fn load(&self, bytecode: &[u8], chunk: &str) -> mlua::Result<Function> {
        let chunk = self.lua.load(bytecode).set_name(chunk).set_mode(ChunkMode::Binary);
        chunk.set_environment(self.environment.view.clone()).into_function()
    }

    fn run(
        &self,
        script: &Script,
        input: Input,
        host: &mut dyn Host,
    ) -> mlua::Result<Result<Value, Bytes>> {
        self.environment.enter_script(self.strings(input.keys)?, self.strings(input.arguments)?)?;
        self.execute(self.load(&script.bytecode, SCRIPT_CHUNK)?, &script.sha, input.seed, host)
    }

    /// Runs the body of a library.
    fn register(&self, bytecode: &[u8]) -> mlua::Result<Result<Registered, Bytes>> {
        let Interpreter { lua, lib, environment, .. } = self;
        environment.enter_loading()?;
        let body = self.load(bytecode, LIBRARY_CHUNK)?;
        lib.settings.lock().registered = Some(Registered::new(lua.create_table()?));
        let attempt = lib.attempt(lua, body);
        let registered = lib.settings.lock().registered.take();
        Ok(match attempt? {
            Ok(_) => Ok(registered.ok_or_else(|| Error::runtime("the functions were lost"))?),
            Err(error) => Err([NOT_REGISTERED.as_bytes(), &error_text(error)?].concat().into()),
        })
    }

    fn call(
        &self,
        library: &Library,
        name: &str,
        input: Input,
        host: &mut dyn Host,
    ) -> mlua::Result<Result<Value, Bytes>> {
        let mut main: Function = match self.register(&library.bytecode)? {
            Ok(registered) => registered.callbacks.raw_get(name)?,
            Err(error) => return Ok(Err(error)),
        };
        // Lua 5.1's `xpcall` passes no arguments.
        for strings in [input.keys, input.arguments] {
            main = self.lib.bind.call((main, self.strings(strings)?))?;
        }
        self.environment.enter_function()?;
        self.execute(main, name, input.seed, host)
    }

    /// Calls `main` with the host in reach. Errors refer to it by `name`.
    fn execute(
        &self,
        main: Function,
        name: &str,
        seed: u64,
        host: &mut dyn Host,
    ) -> mlua::Result<Result<Value, Bytes>> {
        let Interpreter { lua, lib, environment, .. } = self;
        *lib.settings.lock() = Settings { seed, ..Settings::default() };
        *self.error_line.lock() = None;
        let host = &RefCell::new(host);
        let results: MultiValue = lua.scope(|scope| {
            for (name, raises) in [("call", true), ("pcall", false)] {
                let function = scope.create_function(move |lua, args| {
                    let call = Call::new(lua, lib, name, args)?;
                    library::call_command(&call, host, raises)
                })?;
                environment.redis.raw_set(name, function)?;
            }
            let check = scope.create_function(move |lua, args| {
                library::check_command(&Call::new(lua, lib, "acl_check_cmd", args)?, host)
            })?;
            environment.redis.raw_set("acl_check_cmd", check)?;
            self.xpcall.call((main, &self.note_line))
        })?;
        Ok(match lib.split_results(lua, results)? {
            Ok(results) => Ok(convert::from_lua(lib, results.front().unwrap_or(&Nil))?),
            Err(error) => Err(self.describe(error, name)?),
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
    fn describe(&self, error: mlua::Value, name: &str) -> mlua::Result<Bytes> {
        let place = self.error_line.lock().map(|(chunk, line)| format!(", on {chunk}:{line}."));
        let source = format!(" script: {name}{}", place.unwrap_or_default());
        Ok([&error_text(error)?, source.as_bytes()].concat().into())
    }
}

/// The code and text of a raised error.
fn error_text(error: mlua::Value) -> mlua::Result<Vec<u8>> {
    let (code, text) = match error {
        mlua::Value::Table(table) => match convert::string_field(&table, "err")? {
            Some(text) => ("", line(&text)),
            None => ("ERR ", "the script raised a table with no field 'err'".into()),
        },
        mlua::Value::String(text) => ("ERR ", line(&text)),
        other => ("ERR ", other.to_string()?.into()),
    };
    Ok([code.as_bytes(), &text].concat())
}
