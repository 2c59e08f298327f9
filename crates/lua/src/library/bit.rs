//! `bit`: operations on 32-bit words, with signed results.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use mlua::Result;

use super::Module;
use crate::native::Call;

pub(super) fn fill(bit: &Module) -> Result<()> {
    let unary =
        |name, apply: fn(i32) -> i32| bit.define(name, move |call| word(call, 1).map(apply));
    unary("tobit", |word| word)?;
    unary("bnot", i32::not)?;
    unary("bswap", i32::swap_bytes)?;

    let fold = |name, apply: fn(i32, i32) -> i32| {
        bit.define(name, move |call| {
            (2..=call.args.len()).try_fold(word(call, 1)?, |so_far, number| {
                word(call, number).map(|next| apply(so_far, next))
            })
        })
    };
    fold("band", i32::bitand)?;
    fold("bor", i32::bitor)?;
    fold("bxor", i32::bitxor)?;

    let shift = |name, apply: fn(i32, u32) -> i32| {
        bit.define(name, move |call| Ok(apply(word(call, 1)?, word(call, 2)? as u32 % 32)))
    };
    shift("lshift", |word, by| word << by)?;
    shift("rshift", |word, by| (word as u32 >> by) as i32)?;
    shift("arshift", |word, by| word >> by)?;
    shift("rol", i32::rotate_left)?;
    shift("ror", i32::rotate_right)?;

    bit.define("tohex", tohex)
}

/// The low 32 bits of an argument.
fn word(call: &Call, number: usize) -> Result<i32> {
    Ok(call.number(number)?.round_ties_even() as i64 as i32)
}

/// A negative count of digits asks for upper case.
fn tohex(call: &Call) -> Result<String> {
    let digits = format!("{:08x}", word(call, 1)?);
    let count = if call.args.len() < 2 { 8 } else { word(call, 2)? };
    let digits = &digits[8 - count.unsigned_abs().min(8) as usize..];
    Ok(if count < 0 { digits.to_uppercase() } else { digits.to_owned() })
}
