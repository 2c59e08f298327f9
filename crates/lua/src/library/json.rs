//! `cjson`.

use std::cell::Cell;
use std::fmt;

use mlua::{Error, Function, IntoLuaMulti, LuaString, MultiValue, Nil, Result, Table, Value};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use super::Module;
use super::json_settings::{JsonFunction, JsonSettings, SETTERS};
use crate::MAX_DEPTH;
use crate::convert::VALUE_STEPS;
use crate::meter::Buffer;
use crate::native::{Call, as_number, type_name};

const CODERS: [(&str, JsonFunction); 2] = [
    ("encode", |call, settings| encode(call, *settings)?.into_lua_multi(call.lua)),
    ("decode", |call, settings| decode(call, settings.decode_depth)?.into_lua_multi(call.lua)),
];

pub(super) fn fill(cjson: &Module) -> Result<()> {
    let lua = cjson.lua;
    cjson.own.raw_set("_NAME", "cjson")?;
    cjson.own.raw_set("_VERSION", "2.1.0")?;
    cjson.own.raw_set("null", Value::NULL)?;
    // The same functions for `new`, which take the index of their settings first.
    let unbound = lua.create_table()?;
    for (name, body) in CODERS.into_iter().chain(SETTERS) {
        cjson.define(name, move |call| with_settings(call, 0, body))?;
        let lib = cjson.lib.clone();
        let function = lua.create_function(move |lua, (index, args)| {
            with_settings(&Call::new(lua, &lib, name, args)?, index, body)
        })?;
        unbound.raw_set(name, function)?;
    }
    let shared = cjson.own.clone();
    cjson.define("new", move |call| new(call, &shared, &unbound))
}

/// Runs a function with the settings of one `cjson` table.
fn with_settings(call: &Call, index: usize, body: JsonFunction) -> Result<MultiValue> {
    let all = &mut call.lib.settings.lock().json;
    all.resize_with(all.len().max(index + 1), JsonSettings::default);
    body(call, &mut all[index])
}

/// A copy of `cjson` that has settings of its own.
fn new(call: &Call, shared: &Table, unbound: &Table) -> Result<Table> {
    let index = {
        let all = &mut call.lib.settings.lock().json;
        all.resize_with(all.len().max(1) + 1, JsonSettings::default);
        all.len() - 1
    };
    let copy = call.lua.create_table()?;
    for pair in shared.pairs::<LuaString, Value>() {
        call.lib.meter.spend(4 * VALUE_STEPS)?;
        let (name, value) = pair?;
        match unbound.raw_get::<Option<Function>>(&name)? {
            Some(function) => {
                copy.raw_set(name, call.lib.bind.call::<Value>((function, index))?)?
            }
            None => copy.raw_set(name, value)?,
        }
    }
    Ok(copy)
}

fn expect_one_argument(call: &Call) -> Result<()> {
    if call.args.len() == 1 { Ok(()) } else { Err(call.bad(1, "expected 1 argument")) }
}

fn encode(call: &Call, settings: JsonSettings) -> Result<LuaString> {
    expect_one_argument(call)?;
    let mut encoder = Encoder { call, settings, output: Buffer::new(&call.lib.meter) };
    encoder.value(call.get(1), 0)?;
    encoder.output.finish(call.lua)
}

/// serde_json writes only UTF-8 and spells numbers and escapes in its own way. Scripts hash and
/// compare this text, so it has to be Redis's to the byte.
struct Encoder<'a> {
    call: &'a Call<'a>,
    settings: JsonSettings,
    output: Buffer<'a>,
}

impl Encoder<'_> {
    fn push(&mut self, text: &str) -> Result<()> {
        Ok(self.output.push(text.as_bytes())?)
    }

    fn refuse(&self, value: &Value, reason: &str) -> Error {
        self.call.fail(&format!("Cannot serialise {}: {reason}", type_name(value)))
    }

    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        self.call.lib.meter.spend(2 * VALUE_STEPS)?;
        match value {
            Nil | Value::LightUserData(_) => self.push("null"),
            Value::Boolean(yes) => self.push(if *yes { "true" } else { "false" }),
            Value::Integer(_) | Value::Number(_) => self.number(value),
            Value::String(string) => self.string(&string.as_bytes()),
            Value::Table(_) if depth == MAX_DEPTH.min(self.settings.encode_depth) => {
                Err(self.call.fail(&format!("Cannot serialise, excessive nesting ({})", depth + 1)))
            }
            Value::Table(table) => match self.array_len(table)? {
                0 => self.object(table, depth + 1),
                len => self.array(table, len, depth + 1),
            },
            _ => Err(self.refuse(value, "type not supported")),
        }
    }

    fn number(&mut self, value: &Value) -> Result<()> {
        let number = as_number(value).unwrap_or_default();
        let text: LuaString = match (self.settings.encode_invalid, self.settings.precision) {
            ("off", _) if !number.is_finite() => {
                return Err(self.refuse(value, "must not be NaN or Inf"));
            }
            ("null", _) if !number.is_finite() => return self.push("null"),
            _ if number.is_nan() => return self.push("nan"),
            // Lua's own precision.
            (_, 14) => self.call.lua.unpack(value.clone())?,
            (_, digits) => self.call.lib.format.call((format!("%.{digits}g"), number))?,
        };
        Ok(self.output.push(&text.as_bytes())?)
    }

    fn string(&mut self, bytes: &[u8]) -> Result<()> {
        self.call.lib.meter.spend(bytes.len() / 2)?;
        self.push("\"")?;
        for &byte in bytes {
            match byte {
                b'"' | b'\\' | b'/' => self.output.push(&[b'\\', byte])?,
                8 => self.push(r"\b")?,
                b'\t' => self.push(r"\t")?,
                b'\n' => self.push(r"\n")?,
                12 => self.push(r"\f")?,
                b'\r' => self.push(r"\r")?,
                _ if byte.is_ascii_control() => self.push(&format!(r"\u{byte:04x}"))?,
                _ => self.output.push(&[byte])?,
            }
        }
        self.push("\"")
    }

    /// The highest index, or zero unless every key is one.
    fn array_len(&self, table: &Table) -> Result<usize> {
        let (mut len, mut count) = (0, 0);
        for pair in table.pairs::<Value, Value>() {
            self.call.lib.meter.spend(VALUE_STEPS)?;
            let Value::Integer(index @ 1..) = pair?.0 else { return Ok(0) };
            (len, count) = (len.max(index as usize), count + 1);
        }
        let JsonSettings { sparse_as_object, sparse_ratio, sparse_len, .. } = self.settings;
        match sparse_ratio > 0 && len > sparse_len.max(sparse_ratio * count) {
            false => Ok(len),
            true if sparse_as_object => Ok(0),
            true => Err(self.call.fail("Cannot serialise table: excessively sparse array")),
        }
    }

    fn array(&mut self, table: &Table, len: usize, depth: usize) -> Result<()> {
        for index in 1..=len {
            self.push(if index == 1 { "[" } else { "," })?;
            self.value(&table.raw_get(index)?, depth)?;
        }
        self.push("]")
    }

    fn object(&mut self, table: &Table, depth: usize) -> Result<()> {
        self.push("{")?;
        for (index, pair) in table.pairs::<Value, Value>().enumerate() {
            let (name, value) = pair?;
            self.push(if index == 0 { "" } else { "," })?;
            match &name {
                Value::String(name) => self.string(&name.as_bytes())?,
                Value::Integer(_) | Value::Number(_) => {
                    self.push("\"")?;
                    self.number(&name)?;
                    self.push("\"")?;
                }
                _ => return Err(self.refuse(&name, "table key must be a number or string")),
            }
            self.push(":")?;
            self.value(&value, depth)?;
        }
        self.push("}")
    }
}

/// serde_json also limits the depth, to [`MAX_DEPTH`].
fn decode(call: &Call, depth_left: usize) -> Result<Value> {
    expect_one_argument(call)?;
    let text = call.string(1)?.as_bytes();
    call.lib.meter.spend(text.len() / 8)?;
    let mut parser = serde_json::Deserializer::from_slice(&text);
    let fault = Cell::new(None);
    let value = Decoder { call, depth_left, fault: &fault }.deserialize(&mut parser);
    value.and_then(|value| parser.end().map(|()| value)).map_err(|error| {
        fault.take().unwrap_or_else(|| call.fail(&format!("Cannot decode JSON: {error}")))
    })
}

/// Builds Lua's values as the parser finds them.
#[derive(Clone, Copy)]
struct Decoder<'a> {
    call: &'a Call<'a>,
    depth_left: usize,
    /// An error of the interpreter or the meter, which the parser's own error cannot carry.
    fault: &'a Cell<Option<Error>>,
}

type Parsed<E, T = Value> = std::result::Result<T, E>;

impl Decoder<'_> {
    /// The decoder for what an array or an object holds.
    fn descend<E: de::Error>(self) -> Parsed<E, Self> {
        let depth_left = self.depth_left.checked_sub(1);
        Ok(Decoder {
            depth_left: depth_left.ok_or_else(|| E::custom("nested too deeply"))?,
            ..self
        })
    }

    fn check<T, E: de::Error>(self, result: Result<T>) -> Parsed<E, T> {
        result.map_err(|error| {
            self.fault.set(Some(error));
            E::custom("interrupted")
        })
    }
}

impl<'de> DeserializeSeed<'de> for Decoder<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Parsed<D::Error> {
        self.check(self.call.lib.meter.spend(2 * VALUE_STEPS).map_err(Error::from))?;
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Decoder<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Parsed<E> {
        Ok(Value::NULL)
    }

    fn visit_bool<E>(self, yes: bool) -> Parsed<E> {
        Ok(Value::Boolean(yes))
    }

    fn visit_i64<E>(self, number: i64) -> Parsed<E> {
        Ok(Value::Number(number as f64))
    }

    fn visit_u64<E>(self, number: u64) -> Parsed<E> {
        Ok(Value::Number(number as f64))
    }

    fn visit_f64<E>(self, number: f64) -> Parsed<E> {
        Ok(Value::Number(number))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Parsed<E> {
        self.check(self.call.lua.create_string(text)).map(Value::String)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Parsed<A::Error> {
        let inner = self.descend()?;
        let (table, mut len) = (self.check(self.call.lua.create_table())?, 0);
        while let Some(item) = items.next_element_seed(inner)? {
            len += 1;
            self.check(table.raw_seti(len, item))?;
        }
        Ok(Value::Table(table))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Parsed<A::Error> {
        let inner = self.descend()?;
        let table = self.check(self.call.lua.create_table())?;
        while let Some((name, value)) = fields.next_entry_seed(inner, inner)? {
            self.check(table.raw_set(name, value))?;
        }
        Ok(Value::Table(table))
    }
}
