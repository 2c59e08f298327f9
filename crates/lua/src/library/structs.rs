//! `struct`: binary records. Sizes, byte order and overflow are those of Redis on x86-64.

use mlua::{Error, IntoLua, LuaString, MultiValue, Result, Value};

use super::Module;
use crate::convert::VALUE_STEPS;
use crate::meter::Buffer;
use crate::native::{Call, STACK_SLOTS};

/// The most bytes in an integer. Only the lowest eight hold its value.
const WIDEST: usize = 32;
/// What `!` aligns to if no number follows it.
const NATIVE_ALIGNMENT: usize = 8;

pub(super) fn fill(structs: &Module) -> Result<()> {
    structs.define("pack", pack)?;
    structs.define("unpack", unpack)?;
    structs.define("size", size)
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    Double,
    Padding,
    /// A string of the field's size. With a size of zero, the string may have any length.
    Chars,
    /// A string that ends in a NUL.
    Terminated,
    /// A space, a byte order or an alignment, none of which takes room.
    Setting,
    Unknown(u8),
}

struct Field {
    kind: Kind,
    size: usize,
}

/// The part of a format that is left, and the settings so far.
struct Format<'a> {
    call: &'a Call<'a>,
    rest: &'a [u8],
    big_endian: bool,
    alignment: usize,
}

impl<'a> Format<'a> {
    fn new(call: &'a Call<'a>, text: &'a [u8]) -> Result<Format<'a>> {
        call.lib.meter.spend(text.len())?;
        let rest = &text[..memchr::memchr(0, text).unwrap_or(text.len())];
        Ok(Format { call, rest, big_endian: false, alignment: 1 })
    }

    fn next_field(&mut self) -> Result<Option<Field>> {
        let Some(&option) = self.rest.split_off_first() else { return Ok(None) };
        self.call.lib.meter.spend(VALUE_STEPS)?;
        let integer = if option.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
        let (kind, size) = match option {
            b'b' | b'B' => (integer, 1),
            b'h' | b'H' => (integer, 2),
            b'l' | b'L' | b'T' => (integer, 8),
            b'i' | b'I' => match self.number(4)? {
                size @ ..=WIDEST => (integer, size),
                size => {
                    let text = format!("integral size {size} is larger than limit of {WIDEST}");
                    return Err(self.call.fail(&text));
                }
            },
            b'f' => (Kind::Float, 4),
            b'd' => (Kind::Double, 8),
            b'x' => (Kind::Padding, 1),
            b'c' => (Kind::Chars, self.number(1)?),
            b's' => (Kind::Terminated, 0),
            b' ' => (Kind::Setting, 0),
            b'<' | b'>' => {
                self.big_endian = option == b'>';
                (Kind::Setting, 0)
            }
            b'!' => {
                self.alignment = self.number(NATIVE_ALIGNMENT)?;
                if !self.alignment.is_power_of_two() {
                    let text = format!("alignment {} is not a power of 2", self.alignment);
                    return Err(self.call.fail(&text));
                }
                (Kind::Setting, 0)
            }
            _ => (Kind::Unknown(option), 0),
        };
        Ok(Some(Field { kind, size }))
    }

    fn number(&mut self, default: usize) -> Result<usize> {
        let (digits, rest) =
            self.rest.split_at(self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        self.rest = rest;
        if digits.is_empty() {
            return Ok(default);
        }
        let number = String::from_utf8_lossy(digits).parse::<i32>();
        number.map(|number| number as usize).map_err(|_| self.call.fail("integral size overflow"))
    }

    /// The bytes to skip before a field that would start at `position`: fewer than [`WIDEST`].
    fn gap(&self, field: &Field, position: usize) -> usize {
        if field.size == 0 || field.kind == Kind::Chars {
            return 0;
        }
        let unit = field.size.min(self.alignment);
        (unit - (position & (unit - 1))) & (unit - 1)
    }

    fn write(&self, output: &mut Buffer, bits: u64, size: usize) -> Result<()> {
        let mut bytes = [0; WIDEST];
        bytes[..8].copy_from_slice(&bits.to_le_bytes());
        if self.big_endian {
            bytes[..size].reverse();
        }
        Ok(output.push(&bytes[..size])?)
    }

    fn read(&self, bytes: &[u8]) -> u64 {
        let append = |high: u64, low: &u8| high << 8 | u64::from(*low);
        if self.big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) }
    }
}

fn invalid_option(call: &Call, option: u8) -> Error {
    call.bad(1, &format!("invalid format option '{}'", char::from(option)))
}

/// A number as 64 bits, signed or not.
fn integer_bits(number: f64) -> u64 {
    match number {
        _ if number.is_nan() => 1 << 63,
        ..0.0 => number as i64 as u64,
        _ if number < u64::MAX as f64 => number as u64,
        _ => 0,
    }
}

fn pack(call: &Call) -> Result<LuaString> {
    let text = call.string(1)?.as_bytes();
    let mut format = Format::new(call, &text)?;
    let (mut output, mut used) = (Buffer::new(&call.lib.meter), 1);
    let mut next_argument = |kind| {
        used += 1;
        let missing = || call.bad(used, &format!("{kind} expected, got nil"));
        call.args.get(used - 1).map(|_| used).ok_or_else(missing)
    };
    while let Some(field) = format.next_field()? {
        output.push(&[0; WIDEST][..format.gap(&field, output.size())])?;
        match field.kind {
            Kind::Signed | Kind::Unsigned | Kind::Float | Kind::Double => {
                let number = call.number(next_argument("number")?)?;
                let bits = match field.kind {
                    Kind::Float => (number as f32).to_bits().into(),
                    Kind::Double => number.to_bits(),
                    _ => integer_bits(number),
                };
                format.write(&mut output, bits, field.size)?;
            }
            Kind::Chars | Kind::Terminated => {
                let argument = next_argument("string")?;
                let string = call.string(argument)?.as_bytes();
                let size = if field.size == 0 { string.len() } else { field.size };
                // Redis blames the argument after this one.
                let short = || call.bad(argument + 1, "string too short");
                output.push(string.get(..size).ok_or_else(short)?)?;
                if field.kind == Kind::Terminated {
                    output.push(&[0])?;
                }
            }
            Kind::Padding => output.push(&[0])?,
            Kind::Setting => {}
            Kind::Unknown(option) => return Err(invalid_option(call, option)),
        }
    }
    output.finish(call.lua)
}

/// Gives the fields, and then the position after the last.
fn unpack(call: &Call) -> Result<MultiValue> {
    let (text, data) = (call.string(1)?.as_bytes(), call.string(2)?.as_bytes());
    let mut format = Format::new(call, &text)?;
    // A negative position is far beyond the end.
    let start = (call.int(3, Some(1))? as usize).checked_sub(1);
    let mut position = start.ok_or_else(|| call.bad(3, "offset must be 1 or greater"))?;
    let mut values = MultiValue::new();
    let string = |bytes: &[u8]| {
        call.lib.meter.spend_bytes(bytes.len())?;
        call.lua.create_string(bytes).map(Value::String)
    };
    let short = || call.bad(2, "data string too short");
    while let Some(mut field) = format.next_field()? {
        position = position.saturating_add(format.gap(&field, position));
        let rest = data.get(position..).ok_or_else(short)?;
        let bytes = rest.get(..field.size).ok_or_else(short)?;
        if values.len() == STACK_SLOTS {
            return Err(call.fail("stack overflow (too many results)"));
        }
        let value = match field.kind {
            Kind::Unsigned => Some(Value::Number(format.read(bytes) as f64)),
            Kind::Signed => {
                let sign = u64::MAX.wrapping_shl((8 * field.size as u32).wrapping_sub(1));
                let bits = format.read(bytes);
                let extended = if bits & sign == 0 { bits } else { bits | sign };
                Some(Value::Number(extended as i64 as f64))
            }
            Kind::Float => Some(Value::Number(f32::from_bits(format.read(bytes) as u32).into())),
            Kind::Double => Some(Value::Number(f64::from_bits(format.read(bytes)))),
            Kind::Chars if field.size > 0 => Some(string(bytes)?),
            Kind::Chars => {
                let size = call.lua.coerce_number(values.pop_back().unwrap_or_default())?;
                let size = size.ok_or_else(|| call.fail("format 'c0' needs a previous size"))?;
                field.size = integer_bits(size) as usize;
                Some(string(rest.get(..field.size).ok_or_else(short)?)?)
            }
            Kind::Terminated => {
                let len = memchr::memchr(0, rest);
                let len = len.ok_or_else(|| call.fail("unfinished string in data"))?;
                field.size = len + 1;
                Some(string(&rest[..len])?)
            }
            Kind::Padding | Kind::Setting => None,
            Kind::Unknown(option) => return Err(invalid_option(call, option)),
        };
        values.extend(value);
        position += field.size;
    }
    values.push_back(((position + 1) as i64).into_lua(call.lua)?);
    Ok(values)
}

fn size(call: &Call) -> Result<usize> {
    let text = call.string(1)?.as_bytes();
    let (mut format, mut size) = (Format::new(call, &text)?, 0);
    while let Some(field) = format.next_field()? {
        match (field.kind, field.size) {
            (Kind::Terminated, _) => return Err(call.bad(1, "option 's' has no fixed size")),
            (Kind::Chars, 0) => return Err(call.bad(1, "option 'c0' has no fixed size")),
            (Kind::Unknown(option), _) if !option.is_ascii_alphanumeric() => {
                return Err(invalid_option(call, option));
            }
            _ => size += format.gap(&field, size) + field.size,
        }
    }
    Ok(size)
}
