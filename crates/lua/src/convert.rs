//! Replies as Lua values and back, by Redis's rules.

use bytes::Bytes;
use mlua::{Error, IntoLua, Lua, LuaString, Nil, Result, Table};

use crate::native::{LibState, as_number};
use crate::{MAX_DEPTH, Value};

/// What it costs to convert one value, besides its bytes.
pub const VALUE_STEPS: usize = 10;

/// A table with one field.
pub fn tagged(lua: &Lua, tag: &str, value: impl IntoLua) -> Result<mlua::Value> {
    lua.create_table_from([(tag, value)]).map(mlua::Value::Table)
}

/// A command's reply, as the script sees it.
pub fn to_lua(lua: &Lua, lib: &LibState, value: Value, resp3: bool) -> Result<mlua::Value> {
    lib.meter.spend(VALUE_STEPS)?;
    let string = |bytes: Bytes| {
        lib.meter.spend_bytes(bytes.len())?;
        lua.create_string(bytes).map(mlua::Value::String)
    };
    let convert = |value| to_lua(lua, lib, value, resp3);
    match value {
        Value::Null if resp3 => Ok(Nil),
        Value::Null => false.into_lua(lua),
        Value::Boolean(yes) => yes.into_lua(lua),
        Value::Integer(number) => (number as f64).into_lua(lua),
        Value::Double(number) => tagged(lua, "double", number),
        Value::Bulk(bytes) => string(bytes),
        Value::Status(text) => tagged(lua, "ok", string(text)?),
        Value::Error(text) => tagged(lua, "err", string(text)?),
        Value::Text(text) => {
            let fields = [("string", string(text)?), ("format", "txt".into_lua(lua)?)];
            tagged(lua, "verbatim_string", lua.create_table_from(fields)?)
        }
        Value::Array(items) => {
            let table = lua.create_table_with_capacity(items.len(), 0)?;
            for (index, item) in items.into_iter().enumerate() {
                table.raw_seti(index + 1, convert(item)?)?;
            }
            table.into_lua(lua)
        }
        Value::Set(members) => {
            let table = lua.create_table()?;
            members.into_iter().try_for_each(|member| table.raw_set(convert(member)?, true))?;
            tagged(lua, "set", table)
        }
        Value::Map(pairs) => {
            let table = lua.create_table()?;
            for (name, value) in pairs {
                table.raw_set(convert(name)?, convert(value)?)?;
            }
            tagged(lua, "map", table)
        }
    }
}

/// The reply for what a script returned. It calls no metamethod, so none of the script's code runs.
pub fn from_lua(lib: &LibState, value: &mlua::Value) -> Result<Value> {
    let resp3 = lib.settings.lock().resp3;
    Reader { lib, resp3, bytes: 0 }.read(value, 0)
}

struct Reader<'a> {
    lib: &'a LibState,
    resp3: bool,
    /// The size so far. A table that appears many times makes a reply far larger than its source.
    bytes: usize,
}

impl Reader<'_> {
    fn grow(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        self.lib.meter.allow_bytes(self.bytes)?;
        Ok(self.lib.meter.spend(VALUE_STEPS)?)
    }

    fn copy(&mut self, string: &LuaString) -> Result<Bytes> {
        let bytes = string.as_bytes();
        self.grow(bytes.len())?;
        Ok(Bytes::copy_from_slice(&bytes))
    }

    fn line(&mut self, string: &LuaString) -> Result<Bytes> {
        self.grow(string.as_bytes().len())?;
        Ok(line(string))
    }

    fn read(&mut self, value: &mlua::Value, depth: usize) -> Result<Value> {
        self.grow(size_of::<Value>())?;
        Ok(match value {
            mlua::Value::Boolean(yes) if self.resp3 => Value::Boolean(*yes),
            mlua::Value::Boolean(true) => Value::Integer(1),
            mlua::Value::Integer(number) => Value::Integer(*number),
            // What has no 64-bit value becomes the least integer, as in Redis on x86-64.
            mlua::Value::Number(number) if number.abs() < 2f64.powi(63) => {
                Value::Integer(*number as i64)
            }
            mlua::Value::Number(_) => Value::Integer(i64::MIN),
            mlua::Value::String(string) => Value::Bulk(self.copy(string)?),
            mlua::Value::Table(_) if depth == MAX_DEPTH => {
                let text = format!("the script's reply nests more than {MAX_DEPTH} tables");
                return Err(Error::runtime(text));
            }
            mlua::Value::Table(table) => self.read_table(table, depth + 1)?,
            _ => Value::Null,
        })
    }

    fn read_table(&mut self, table: &Table, depth: usize) -> Result<Value> {
        self.lib.meter.spend(5 * VALUE_STEPS)?;
        if let Some(text) = string_field(table, "err")? {
            return self.line(&text).map(Value::Error);
        }
        if let Some(text) = string_field(table, "ok")? {
            return self.line(&text).map(Value::Status);
        }
        if let Some(number) = as_number(&table.raw_get("double")?) {
            return Ok(Value::Double(number));
        }
        if let Some(digits) = string_field(table, "big_number")? {
            return self.copy(&digits).map(Value::Bulk);
        }
        if let mlua::Value::Table(verbatim) = table.raw_get("verbatim_string")?
            && string_field(&verbatim, "format")?.is_some()
            && let Some(text) = string_field(&verbatim, "string")?
        {
            return self.copy(&text).map(Value::Text);
        }
        if let mlua::Value::Table(map) = table.raw_get("map")? {
            let mut pairs = Vec::new();
            for pair in map.pairs() {
                let (name, value) = pair?;
                pairs.push((self.read(&name, depth)?, self.read(&value, depth)?));
            }
            return Ok(Value::Map(pairs));
        }
        if let mlua::Value::Table(set) = table.raw_get("set")? {
            let members = set.pairs::<_, mlua::Value>().map(|pair| self.read(&pair?.0, depth));
            return members.collect::<Result<_>>().map(Value::Set);
        }
        let items = table.sequence_values().map(|item| self.read(&item?, depth));
        items.collect::<Result<_>>().map(Value::Array)
    }
}

pub fn string_field(table: &Table, name: &str) -> Result<Option<LuaString>> {
    Ok(table.raw_get::<mlua::Value>(name)?.as_string().cloned())
}

/// The text of a status or an error, which ends at a NUL and has no line break at its end.
pub fn line(string: &LuaString) -> Bytes {
    let bytes = string.as_bytes();
    let mut text = &bytes[..memchr::memchr(0, &bytes).unwrap_or(bytes.len())];
    while let [rest @ .., b'\r' | b'\n'] = text {
        text = rest;
    }
    Bytes::copy_from_slice(text)
}
