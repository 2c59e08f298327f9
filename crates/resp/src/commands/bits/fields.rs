//! BITFIELD: integers of any width at any place in a string.

use bytes::Bytes;

use super::{bit, modify, offset, set_bit};
use crate::commands::Context;
use crate::protocol::{Failure, Outcome, Reply, integer, is, parse_integer};

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy)]
struct Field {
    is_signed: bool,
    width: usize,
    start: usize,
}

#[derive(Clone, Copy)]
enum Action {
    Get,
    Set(i64, Overflow),
    Add(i64, Overflow),
}

impl Field {
    fn parse(kind: &[u8], place: &[u8]) -> Outcome<Field> {
        let width = match (kind.first(), kind.get(1..).and_then(parse_integer)) {
            (Some(b'i'), Some(width @ 1..=64)) | (Some(b'u'), Some(width @ 1..=63)) => {
                width as usize
            }
            _ => {
                return Err(Failure::new(
                    "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not \
                     supported but i64 is.",
                ));
            }
        };
        let start =
            place.strip_prefix(b"#").map_or_else(|| offset(place, 1), |it| offset(it, width))?;
        Ok(Field { is_signed: kind[0] == b'i', width, start })
    }

    fn least(self) -> i128 {
        if self.is_signed { -(1 << (self.width - 1)) } else { 0 }
    }

    fn wrap(self, number: i128) -> i128 {
        (number - self.least()).rem_euclid(1 << self.width) + self.least()
    }

    fn get(self, value: &[u8]) -> i128 {
        let bits = self.start..self.start + self.width;
        self.wrap(bits.fold(0, |number, at| number << 1 | i128::from(bit(value, at))))
    }

    /// Stores a number as far as it fits, and returns what is stored.
    fn set(self, value: &mut [u8], number: i128, overflow: Overflow) -> Option<i128> {
        let nearest = number.clamp(self.least(), self.least() + (1 << self.width) - 1);
        let number = match overflow {
            Overflow::Wrap => self.wrap(number),
            Overflow::Saturate => nearest,
            Overflow::Fail => Some(number).filter(|&number| number == nearest)?,
        };
        for shift in 0..self.width {
            set_bit(value, self.start + self.width - 1 - shift, number >> shift & 1 == 1);
        }
        Some(number)
    }

    fn act(self, value: &mut [u8], action: Action) -> Option<i128> {
        let old = self.get(value);
        match action {
            Action::Get => Some(old),
            // Redis takes a negative number for a large one where there is no sign.
            Action::Set(new, overflow) if !self.is_signed => {
                self.set(value, new.cast_unsigned().into(), overflow).map(|_| old)
            }
            Action::Set(new, overflow) => self.set(value, new.into(), overflow).map(|_| old),
            Action::Add(amount, overflow) => self.set(value, old + i128::from(amount), overflow),
        }
    }
}

fn parse(mut words: &[Bytes]) -> Outcome<Vec<(Field, Action)>> {
    let (mut actions, mut overflow) = (Vec::new(), Overflow::Wrap);
    loop {
        words = match words {
            [] => return Ok(actions),
            [word, kind, place, rest @ ..] if is(word, "get") => {
                actions.push((Field::parse(kind, place)?, Action::Get));
                rest
            }
            [word, kind, place, number, rest @ ..] if is(word, "set") || is(word, "incrby") => {
                let action = if is(word, "set") { Action::Set } else { Action::Add };
                actions.push((Field::parse(kind, place)?, action(integer(number)?, overflow)));
                rest
            }
            [word, name, rest @ ..] if is(word, "overflow") => {
                let all = [
                    ("wrap", Overflow::Wrap),
                    ("sat", Overflow::Saturate),
                    ("fail", Overflow::Fail),
                ];
                let found = all.into_iter().find(|(own, _)| is(name, own));
                overflow = found.ok_or(Failure::new("ERR Invalid OVERFLOW type specified"))?.1;
                rest
            }
            _ => return Err(Failure::SYNTAX),
        };
    }
}

/// BITFIELD and BITFIELD_RO.
pub fn bitfield(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let actions = parse(&args[2..])?;
    let written = actions.iter().filter(|(_, action)| !matches!(action, Action::Get));
    let numbers: Vec<_> = match written
        .map(|(field, _)| (field.start + field.width).div_ceil(8))
        .max()
    {
        None => {
            let value = cx.txn.get(&args[1])?.unwrap_or_default();
            actions.iter().map(|(field, _)| Some(field.get(&value))).collect()
        }
        Some(_) if cx.name == "bitfield_ro" => {
            return Err(Failure::new("ERR BITFIELD_RO only supports the GET subcommand"));
        }
        Some(len) => modify(cx, &args[1], len, |value| {
            let mut has_written = false;
            let mut act = |&(field, action): &(Field, Action)| {
                field.act(value, action).inspect(|_| has_written |= !matches!(action, Action::Get))
            };
            (actions.iter().map(&mut act).collect(), has_written)
        })?,
    };
    Ok(Reply::Array(numbers.into_iter().map(|it| it.map_or(Reply::Null, Reply::count)).collect()))
}
