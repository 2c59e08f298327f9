//! `cjson`, with the default settings that it has in Redis.

use std::cell::Cell;
use std::fmt;

use mlua::{Error, LuaString, Nil, Result, Table, Value};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use super::Module;
use crate::MAX_DEPTH;
use crate::convert::VALUE_STEPS;
use crate::meter::Buffer;
use crate::native::{Call, as_number, type_name};

/// An array of up to this length may have any number of holes. A longer one must be half full.
const SPARSE_LEN: usize = 10;

pub(super) fn fill(cjson: &Module) -> Result<()> {
    cjson.own.raw_set("null", Value::NULL)?;
    cjson.define("encode", encode)?;
    cjson.define("decode", decode)
}

fn expect_one_argument(call: &Call) -> Result<()> {
    if call.args.len() == 1 { Ok(()) } else { Err(call.bad(1, "expected 1 argument")) }
}

fn encode(call: &Call) -> Result<LuaString> {
    expect_one_argument(call)?;
    let mut encoder = Encoder { call, output: Buffer::new(&call.lib.meter) };
    encoder.value(call.get(1), 0)?;
    encoder.output.finish(call.lua)
}

/// serde_json writes only UTF-8 and spells numbers and escapes in its own way. Scripts hash and
/// compare this text, so it has to be Redis's to the byte.
struct Encoder<'a> {
    call: &'a Call<'a>,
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
            Value::Table(_) if depth == MAX_DEPTH => {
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
        if !as_number(value).is_some_and(f64::is_finite) {
            return Err(self.refuse(value, "must not be NaN or Inf"));
        }
        Ok(self.output.push(&self.call.lua.unpack::<LuaString>(value.clone())?.as_bytes())?)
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
        if len > SPARSE_LEN.max(2 * count) {
            return Err(self.call.fail("Cannot serialise table: excessively sparse array"));
        }
        Ok(len)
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

/// serde_json limits the depth, to [`MAX_DEPTH`].
fn decode(call: &Call) -> Result<Value> {
    expect_one_argument(call)?;
    let text = call.string(1)?.as_bytes();
    call.lib.meter.spend(text.len() / 8)?;
    let mut parser = serde_json::Deserializer::from_slice(&text);
    let fault = Cell::new(None);
    let value = Decoder { call, fault: &fault }.deserialize(&mut parser);
    value.and_then(|value| parser.end().map(|()| value)).map_err(|error| {
        fault.take().unwrap_or_else(|| call.fail(&format!("Cannot decode JSON: {error}")))
    })
}

/// Builds Lua's values as the parser finds them.
#[derive(Clone, Copy)]
struct Decoder<'a> {
    call: &'a Call<'a>,
    /// An error of the interpreter or the meter, which the parser's own error cannot carry.
    fault: &'a Cell<Option<Error>>,
}

type Parsed<E, T = Value> = std::result::Result<T, E>;

impl Decoder<'_> {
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
        let (table, mut len) = (self.check(self.call.lua.create_table())?, 0);
        while let Some(item) = items.next_element_seed(self)? {
            len += 1;
            self.check(table.raw_seti(len, item))?;
        }
        Ok(Value::Table(table))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Parsed<A::Error> {
        let table = self.check(self.call.lua.create_table())?;
        while let Some((name, value)) = fields.next_entry_seed(self, self)? {
            self.check(table.raw_set(name, value))?;
        }
        Ok(Value::Table(table))
    }
}
