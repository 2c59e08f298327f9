//! Everything that a script can reach. A name that is not listed in these modules is out of reach.

mod base;
mod bit;
mod json;
mod json_settings;
mod math;
mod msgpack;
mod pattern;
mod redis;
mod register;
mod strings;
mod structs;
mod tables;

use std::sync::Arc;

use mlua::{Function, IntoLuaMulti, Lua, LuaString, Nil, Result, Table};

use crate::native::{Call, LibState, READ_ONLY};
pub use json_settings::JsonSettings;
pub use redis::{call_command, check_command};
pub use register::Registered;

/// The tables that change from run to run.
pub struct Environment {
    globals: Table,
    pub redis: Table,
    /// What a script has for its globals: a read-only view of `globals`.
    pub view: Table,
    /// The metatable of `view`.
    rules: Table,
    /// The globals of a library's body.
    loading: Table,
    /// A metatable for `redis`, which adds what functions lack.
    for_scripts: Table,
}

impl Environment {
    /// Shows what a script can reach.
    pub fn enter_script(&self, keys: Table, arguments: Table) -> Result<()> {
        self.globals.raw_set("KEYS", keys)?;
        self.globals.raw_set("ARGV", arguments)?;
        self.redis.set_metatable(Some(self.for_scripts.clone()))?;
        self.rules.raw_set("__index", &self.globals)
    }

    /// Shows what the body of a library can reach.
    pub fn enter_loading(&self) -> Result<()> {
        self.rules.raw_set("__index", &self.loading)
    }

    /// Shows what a function can reach.
    pub fn enter_function(&self) -> Result<()> {
        self.globals.raw_set("KEYS", Nil)?;
        self.globals.raw_set("ARGV", Nil)?;
        self.redis.set_metatable(None)?;
        self.rules.raw_set("__index", &self.globals)
    }
}

pub fn install(lua: &Lua, lib: &Arc<LibState>) -> Result<Environment> {
    let module =
        |stock: Table| Ok::<_, mlua::Error>(Module { lua, lib, stock, own: lua.create_table()? });
    let globals = module(lua.globals())?;
    base::fill(&globals)?;
    let add = |name: &str, fill: fn(&Module) -> Result<()>| {
        let stock = lua.globals().get::<Option<Table>>(name)?;
        let module = module(stock.map_or_else(|| lua.create_table(), Ok)?)?;
        fill(&module)?;
        globals.own.raw_set(name, module.freeze()?)?;
        Ok::<_, mlua::Error>(module.own)
    };
    add("bit", bit::fill)?;
    add("cjson", json::fill)?;
    add("cmsgpack", msgpack::fill)?;
    add("coroutine", base::fill_coroutine)?;
    add("math", math::fill)?;
    add("struct", structs::fill)?;
    add("table", tables::fill)?;
    let redis = add("redis", redis::fill)?;
    let for_scripts = module(lua.create_table()?)?;
    redis::fill_for_scripts(&for_scripts)?;
    let for_scripts = lua.create_table_from([("__index", for_scripts.own)])?;

    // Strings find their methods through a metatable of their own.
    let methods = lua.create_table_from([("__index", add("string", strings::fill)?)])?;
    methods.raw_set("__metatable", false)?;
    lua.set_type_metatable::<LuaString>(Some(methods));

    let missing = lib.function(lua, "__index", |call| -> Result<()> {
        let name = call.string(2)?.to_string_lossy();
        Err(call.fail(&format!("Script attempted to access nonexistent global variable '{name}'")))
    })?;
    let strict = lua.create_table_from([("__index", missing)])?;
    let loading_redis = module(lua.create_table()?)?;
    redis::fill_for_loading(&loading_redis)?;
    let loading = lua.create_table_from([("redis", loading_redis.freeze()?)])?;
    for table in [&globals.own, &loading, &loading_redis.own] {
        table.set_metatable(Some(strict.clone()))?;
    }

    let view = globals.freeze()?;
    let rules = view.metatable().ok_or_else(|| mlua::Error::runtime("a view has no rules"))?;
    globals.own.raw_set("_G", &view)?;
    Ok(Environment { globals: globals.own, redis, view, rules, loading, for_scripts })
}

/// A table of functions that is being put together.
struct Module<'a> {
    lua: &'a Lua,
    lib: &'a Arc<LibState>,
    /// Lua's own table of this name.
    stock: Table,
    own: Table,
}

impl Module<'_> {
    /// Takes over functions of Lua's own, whose names are separated by spaces. Each must catch no
    /// error, change no table, and do no more work than a pass over what it is given.
    fn keep(&self, names: &str) -> Result<()> {
        let keep = |name| self.own.raw_set(name, self.stock.get::<mlua::Value>(name)?);
        names.split_whitespace().try_for_each(keep)
    }

    fn define<R: IntoLuaMulti>(
        &self,
        name: &'static str,
        body: impl Fn(&Call) -> Result<R> + Send + 'static,
    ) -> Result<()> {
        self.own.raw_set(name, self.lib.function(self.lua, name, body)?)
    }

    /// Defines a function that stands in front of Lua's own of that name.
    fn guard<R: IntoLuaMulti>(
        &self,
        name: &'static str,
        body: impl Fn(&Call, &Function) -> Result<R> + Send + 'static,
    ) -> Result<()> {
        let stock = self.stock.get(name)?;
        self.define(name, move |call| body(call, &stock))
    }

    /// An empty table that reads as this one, and refuses every change.
    fn freeze(&self) -> Result<Table> {
        let refuse = |call: &Call| Err::<(), _>(call.fail(READ_ONLY));
        let rules = self.lua.create_table_from([("__index", &self.own)])?;
        rules.raw_set("__newindex", self.lib.function(self.lua, "__newindex", refuse)?)?;
        rules.raw_set("__metatable", false)?;
        let view = self.lua.create_table()?;
        view.set_metatable(Some(rules))?;
        self.lib.frozen.raw_set(&view, true)?;
        Ok(view)
    }
}
