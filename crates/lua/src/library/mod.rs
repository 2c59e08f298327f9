//! Everything that a script can reach. A name that is not listed in these modules is out of reach.

mod base;
mod bit;
mod json;
mod math;
mod pattern;
mod redis;
mod strings;
mod tables;

use std::sync::Arc;

use mlua::{Function, IntoLuaMulti, Lua, LuaString, Result, Table};

use crate::native::{Call, LibState, READ_ONLY};
pub use redis::call_command;

/// The tables that change from run to run.
pub struct Environment {
    pub globals: Table,
    pub redis: Table,
    /// What a script has for its globals: a read-only view of `globals`.
    pub view: Table,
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
    add("coroutine", base::fill_coroutine)?;
    add("math", math::fill)?;
    add("table", tables::fill)?;
    let redis = add("redis", redis::fill)?;

    // Strings find their methods through a metatable of their own.
    let methods = lua.create_table_from([("__index", add("string", strings::fill)?)])?;
    methods.raw_set("__metatable", false)?;
    lua.set_type_metatable::<LuaString>(Some(methods));

    let missing = lib.function(lua, "__index", |call| -> Result<()> {
        let name = call.string(2)?.to_string_lossy();
        Err(call.fail(&format!("Script attempted to access nonexistent global variable '{name}'")))
    })?;
    globals.own.set_metatable(Some(lua.create_table_from([("__index", missing)])?))?;
    let view = globals.freeze()?;
    globals.own.raw_set("_G", &view)?;
    Ok(Environment { globals: globals.own, redis, view })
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
