//! `cmsgpack`. As in Redis, it knows neither MessagePack's binary type nor its extensions.

use mlua::{Error, IntoLua, LuaString, MultiValue, Nil, Result, Table, Value};
use rmp::Marker;
use rmp::encode::{self, ByteBuf};

use super::Module;
use crate::MAX_DEPTH;
use crate::convert::VALUE_STEPS;
use crate::native::{Call, STACK_SLOTS, as_number, throw};

/// A table inside this many others is packed as nil, which also ends a cycle.
const PACKED_DEPTH: usize = 16;

pub(super) fn fill(cmsgpack: &Module) -> Result<()> {
    cmsgpack.own.raw_set("_NAME", "cmsgpack")?;
    cmsgpack.own.raw_set("_VERSION", "lua-cmsgpack 0.4.0")?;
    cmsgpack.define("pack", pack)?;
    cmsgpack.define("unpack", |call| unpack(call, 0, 0))?;
    cmsgpack.define("unpack_one", |call| unpack(call, 1, call.int(2, Some(0))?))?;
    cmsgpack.define("unpack_limit", |call| unpack(call, call.int(2, None)?, call.int(3, Some(0))?))
}

fn pack(call: &Call) -> Result<LuaString> {
    if call.args.is_empty() {
        return Err(call.bad(0, "MessagePack pack needs input."));
    }
    let mut encoder = Encoder { call, output: ByteBuf::new() };
    call.args.iter().try_for_each(|value| encoder.value(value, 0))?;
    call.lua.create_string(encoder.output.as_slice())
}

/// Writing to memory cannot fail, so the results of `encode` are dropped.
struct Encoder<'a> {
    call: &'a Call<'a>,
    output: ByteBuf,
}

impl Encoder<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        let meter = &self.call.lib.meter;
        meter.spend(2 * VALUE_STEPS)?;
        meter.allow_bytes(self.output.as_slice().len())?;
        match (value, as_number(value)) {
            (_, Some(number)) => self.number(number),
            (Value::Boolean(yes), _) => _ = encode::write_bool(&mut self.output, *yes),
            (Value::String(string), _) => {
                let bytes = string.as_bytes();
                meter.allow_bytes(self.output.as_slice().len() + bytes.len())?;
                meter.spend_bytes(bytes.len())?;
                _ = encode::write_str_len(&mut self.output, bytes.len() as u32);
                self.output.as_mut_vec().extend_from_slice(&bytes);
            }
            (Value::Table(table), _) if depth < PACKED_DEPTH => self.table(table, depth + 1)?,
            _ => _ = encode::write_nil(&mut self.output),
        }
        Ok(())
    }

    /// Writes the shortest form that loses nothing.
    fn number(&mut self, number: f64) {
        if number.fract() == 0.0 && (i64::MIN as f64..i64::MAX as f64).contains(&number) {
            _ = encode::write_sint(&mut self.output, number as i64);
        } else if f64::from(number as f32) == number {
            _ = encode::write_f32(&mut self.output, number as f32);
        } else {
            _ = encode::write_f64(&mut self.output, number);
        }
    }

    /// A table is an array if its keys are 1, 2, 3 and so on, with no hole.
    fn table(&mut self, table: &Table, depth: usize) -> Result<()> {
        let (mut count, mut highest) = (0, 0);
        for pair in table.pairs::<Value, Value>() {
            self.call.lib.meter.spend(VALUE_STEPS)?;
            let index = pair?.0.as_integer().filter(|&index| index > 0);
            (count, highest) = (count + 1, highest.max(index.unwrap_or(i64::MAX)));
        }
        if highest == i64::from(count) {
            _ = encode::write_array_len(&mut self.output, count);
            return (1..=count).try_for_each(|index| self.value(&table.raw_get(index)?, depth));
        }
        _ = encode::write_map_len(&mut self.output, count);
        table.pairs::<Value, Value>().try_for_each(|pair| {
            let (key, value) = pair?;
            self.value(&key, depth)?;
            self.value(&value, depth)
        })
    }
}

/// Gives the offset at which to go on, or -1 at the end, and then up to `limit` values. If `limit`
/// and `offset` are both zero, it gives all the values and no offset.
fn unpack(call: &Call, limit: i64, offset: i64) -> Result<MultiValue> {
    let input = call.string(1)?.as_bytes();
    let len = input.len();
    if offset < 0 || limit < 0 {
        // Redis names the input's length as the limit.
        let text = format!("Invalid request to unpack with offset of {offset} and limit of {len}.");
        return Err(call.fail(&text));
    }
    let beyond = || call.fail(&format!("Start offset {offset} greater than input length {len}."));
    let mut decoder = Decoder { call, rest: input.get(offset as usize..).ok_or_else(beyond)? };
    let all = limit == 0 && offset == 0;
    let mut values = MultiValue::new();
    while !decoder.rest.is_empty() && (all || values.len() < limit as usize) {
        if values.len() == STACK_SLOTS {
            return Err(call.fail(
                "stack overflow (too many return values at once; use unpack_one or unpack_limit \
                 instead.)",
            ));
        }
        values.push_back(decoder.value(0)?);
    }
    if !all {
        let next = if decoder.rest.is_empty() { -1 } else { (len - decoder.rest.len()) as i64 };
        values.push_front(next.into_lua(call.lua)?);
    }
    Ok(values)
}

struct Decoder<'a> {
    call: &'a Call<'a>,
    rest: &'a [u8],
}

impl Decoder<'_> {
    fn cut_short(&self) -> Error {
        self.call.fail("Missing bytes in input.")
    }

    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or_else(|| self.cut_short())?;
        self.rest = rest;
        Ok(*bytes)
    }

    fn length<const N: usize>(&mut self) -> Result<usize> {
        Ok(self.take::<N>()?.into_iter().fold(0, |high, low| high << 8 | usize::from(low)))
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        self.call.lib.meter.spend(2 * VALUE_STEPS)?;
        Ok(match Marker::from_u8(self.take::<1>()?[0]) {
            Marker::Null => Nil,
            Marker::True => Value::Boolean(true),
            Marker::False => Value::Boolean(false),
            Marker::FixPos(number) => Value::Number(number.into()),
            Marker::FixNeg(number) => Value::Number(number.into()),
            Marker::U8 => Value::Number(u8::from_be_bytes(self.take()?).into()),
            Marker::U16 => Value::Number(u16::from_be_bytes(self.take()?).into()),
            Marker::U32 => Value::Number(u32::from_be_bytes(self.take()?).into()),
            Marker::I8 => Value::Number(i8::from_be_bytes(self.take()?).into()),
            Marker::I16 => Value::Number(i16::from_be_bytes(self.take()?).into()),
            Marker::I32 => Value::Number(i32::from_be_bytes(self.take()?).into()),
            // Redis reads both as signed.
            Marker::U64 | Marker::I64 => Value::Number(i64::from_be_bytes(self.take()?) as f64),
            Marker::F32 => Value::Number(f32::from_be_bytes(self.take()?).into()),
            Marker::F64 => Value::Number(f64::from_be_bytes(self.take()?)),
            Marker::FixStr(len) => self.string(len.into())?,
            Marker::Str8 => self.length::<1>().and_then(|len| self.string(len))?,
            Marker::Str16 => self.length::<2>().and_then(|len| self.string(len))?,
            Marker::Str32 => self.length::<4>().and_then(|len| self.string(len))?,
            Marker::FixArray(len) => self.array(len.into(), depth)?,
            Marker::Array16 => self.length::<2>().and_then(|len| self.array(len, depth))?,
            Marker::Array32 => self.length::<4>().and_then(|len| self.array(len, depth))?,
            Marker::FixMap(len) => self.map(len.into(), depth)?,
            Marker::Map16 => self.length::<2>().and_then(|len| self.map(len, depth))?,
            Marker::Map32 => self.length::<4>().and_then(|len| self.map(len, depth))?,
            _ => return Err(self.call.fail("Bad data format in input.")),
        })
    }

    fn string(&mut self, len: usize) -> Result<Value> {
        let bytes = self.rest.split_off(..len).ok_or_else(|| self.cut_short())?;
        self.call.lib.meter.spend_bytes(len)?;
        self.call.lua.create_string(bytes).map(Value::String)
    }

    /// A table starts empty and grows, as in Redis, since its size decides the order of `pairs` and
    /// the length of an array with holes.
    fn table(&self, depth: usize) -> Result<Table> {
        if depth == MAX_DEPTH {
            return Err(self.call.fail(&format!("The input nests more than {MAX_DEPTH} tables.")));
        }
        self.call.lua.create_table()
    }

    fn array(&mut self, len: usize, depth: usize) -> Result<Value> {
        let table = self.table(depth)?;
        (1..=len).try_for_each(|index| table.raw_seti(index, self.value(depth + 1)?))?;
        Ok(Value::Table(table))
    }

    fn map(&mut self, len: usize, depth: usize) -> Result<Value> {
        let table = self.table(depth)?;
        for _ in 0..len {
            match (self.value(depth + 1)?, self.value(depth + 1)?) {
                (Nil, _) => return Err(throw(self.call.lua, "table index is nil")),
                (Value::Number(key), _) if key.is_nan() => {
                    return Err(throw(self.call.lua, "table index is NaN"));
                }
                (key, value) => table.raw_set(key, value)?,
            }
        }
        Ok(Value::Table(table))
    }
}
