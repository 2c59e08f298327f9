//! The settings of `cjson`. Each function changes those that it is given, and returns their values.

use std::ops::RangeInclusive;

use mlua::{IntoLua, IntoLuaMulti, MultiValue, Nil, Result, Value};

use crate::native::Call;

const SWITCH: &[&str] = &["off", "on"];
const INT_MAX: usize = i32::MAX as usize;

/// The settings of one `cjson` table. They last for one run.
#[derive(Clone, Copy)]
pub struct JsonSettings {
    /// Whether an array with too many holes becomes an object, and not an error.
    pub sparse_as_object: bool,
    /// An array may be this many times as long as its elements need. Zero is no limit.
    pub sparse_ratio: usize,
    /// An array of up to this length may have any number of holes.
    pub sparse_len: usize,
    pub encode_depth: usize,
    pub decode_depth: usize,
    pub precision: usize,
    /// NaN and the infinities are an error if "off", numbers if "on", and null if "null".
    pub encode_invalid: &'static str,
    /// These two have no effect.
    decode_invalid: &'static str,
    keep_buffer: &'static str,
}

impl Default for JsonSettings {
    fn default() -> JsonSettings {
        JsonSettings {
            sparse_as_object: false,
            sparse_ratio: 2,
            sparse_len: 10,
            encode_depth: 1000,
            decode_depth: 1000,
            precision: 14,
            encode_invalid: "off",
            decode_invalid: "on",
            keep_buffer: "on",
        }
    }
}

/// A function of a `cjson` table.
pub type JsonFunction = fn(&Call, &mut JsonSettings) -> Result<MultiValue>;

pub const SETTERS: [(&str, JsonFunction); 7] = [
    ("encode_sparse_array", sparse_array),
    ("encode_max_depth", |call, it| one_integer(call, &mut it.encode_depth, INT_MAX)),
    ("decode_max_depth", |call, it| one_integer(call, &mut it.decode_depth, INT_MAX)),
    ("encode_number_precision", |call, it| one_integer(call, &mut it.precision, 14)),
    ("encode_keep_buffer", |call, it| one_choice(call, &mut it.keep_buffer, SWITCH)),
    ("decode_invalid_numbers", |call, it| one_choice(call, &mut it.decode_invalid, SWITCH)),
    ("encode_invalid_numbers", |call, it| {
        one_choice(call, &mut it.encode_invalid, &["off", "on", "null"])
    }),
];

fn at_most(call: &Call, count: usize) -> Result<()> {
    if call.args.len() > count {
        return Err(call.bad(count + 1, "found too many arguments"));
    }
    Ok(())
}

fn integer(call: &Call, number: usize, old: usize, range: RangeInclusive<usize>) -> Result<usize> {
    let new = usize::try_from(call.int(number, Some(old as i64))?).ok();
    new.filter(|new| range.contains(new)).ok_or_else(|| {
        // Redis blames the first argument, whichever is wrong.
        call.bad(1, &format!("expected integer between {} and {}", range.start(), range.end()))
    })
}

/// The first argument as one of `choices`. A boolean stands for "on" or "off".
fn choice(call: &Call, old: &'static str, choices: &[&'static str]) -> Result<&'static str> {
    match call.get(1) {
        Nil => Ok(old),
        Value::Boolean(on) => Ok(SWITCH[usize::from(*on)]),
        _ => {
            let name = call.string(1)?.to_string_lossy();
            call.lib.meter.spend_bytes(name.len())?;
            let found = choices.iter().copied().find(|&choice| choice == name);
            found.ok_or_else(|| call.bad(1, &format!("invalid option '{name}'")))
        }
    }
}

fn one_integer(call: &Call, setting: &mut usize, most: usize) -> Result<MultiValue> {
    at_most(call, 1)?;
    *setting = integer(call, 1, *setting, 1..=most)?;
    (*setting).into_lua_multi(call.lua)
}

fn one_choice(
    call: &Call,
    setting: &mut &'static str,
    choices: &[&'static str],
) -> Result<MultiValue> {
    at_most(call, 1)?;
    *setting = choice(call, setting, choices)?;
    let shown = match *setting {
        "off" | "on" => Value::Boolean(*setting == "on"),
        name => name.into_lua(call.lua)?,
    };
    shown.into_lua_multi(call.lua)
}

fn sparse_array(call: &Call, it: &mut JsonSettings) -> Result<MultiValue> {
    at_most(call, 3)?;
    it.sparse_as_object = choice(call, SWITCH[usize::from(it.sparse_as_object)], SWITCH)? == "on";
    it.sparse_ratio = integer(call, 2, it.sparse_ratio, 0..=INT_MAX)?;
    it.sparse_len = integer(call, 3, it.sparse_len, 0..=INT_MAX)?;
    (it.sparse_as_object, it.sparse_ratio, it.sparse_len).into_lua_multi(call.lua)
}
