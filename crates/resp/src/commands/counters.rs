//! The INCR and DECR family.

use bytes::Bytes;

use super::Context;
use super::pubsub::Class;
use super::strings::{len_of, update};
use crate::protocol::{Failure, Float, INTEGER_BYTES, Outcome, Reply, integer};

/// Room for a sum of everyday size: an integer, a point and 17 places.
pub const FLOAT_ROOM: usize = INTEGER_BYTES + 18;

pub fn incr(cx: &mut Context, args: &[Bytes]) -> Outcome {
    add(cx, &args[1], 1)
}

pub fn decr(cx: &mut Context, args: &[Bytes]) -> Outcome {
    add(cx, &args[1], -1)
}

pub fn incrby(cx: &mut Context, args: &[Bytes]) -> Outcome {
    add(cx, &args[1], integer(&args[2])?)
}

pub fn decrby(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let amount = integer(&args[2])?.checked_neg();
    add(cx, &args[1], amount.ok_or(Failure::new("ERR decrement would overflow"))?)
}

fn add(cx: &mut Context, key: &[u8], amount: i64) -> Outcome {
    let old = cx.txn.get_for_update(key, INTEGER_BYTES)?;
    let sum = sum(integer(old.as_deref().unwrap_or(b"0"))?, amount)?;
    update(cx.txn, key, text(sum))?;
    cx.notify(Class::String, "incrby", key);
    Ok(Reply::Integer(sum))
}

pub fn sum(old: i64, amount: i64) -> Outcome<i64> {
    old.checked_add(amount).ok_or(Failure::new("ERR increment or decrement would overflow"))
}

pub fn text(number: i64) -> Bytes {
    Bytes::copy_from_slice(itoa::Buffer::new().format(number).as_bytes())
}

pub fn incrbyfloat(cx: &mut Context, args: &[Bytes]) -> Outcome {
    // Redis checks the type before the amount.
    let amount =
        Float::parse(&args[2]).or_else(|error| len_of(cx.txn, &args[1]).and(Err(error)))?;
    let old = cx.txn.get_for_update(&args[1], FLOAT_ROOM)?;
    let sum = Bytes::from(Float::parse(old.as_deref().unwrap_or(b"0"))?.sum_text(amount)?);
    update(cx.txn, &args[1], sum.clone())?;
    cx.notify(Class::String, "incrbyfloat", &args[1]);
    Ok(Reply::Bulk(sum))
}
