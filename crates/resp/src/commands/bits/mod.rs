//! Commands on the bits of a string. Each reads or writes the whole value.

pub mod fields;

use std::ops::Range;

use bytes::Bytes;
use tacit_db::{MAX_VALUE_BYTES, gather};

use super::Context;
use super::pubsub::Class;
use super::strings::{len_of, update};
use crate::protocol::{Failure, Outcome, Reply, integer, is, parse_integer};

const BAD_OFFSET: Failure = Failure::new("ERR bit offset is not an integer or out of range");

/// The place of a bit, which `word` gives in units of so many. It may be past the longest value.
fn offset(word: &[u8], unit: usize) -> Outcome<usize> {
    let offset =
        parse_integer(word).and_then(|count| usize::try_from(count).ok()?.checked_mul(unit));
    offset.filter(|&offset| u32::try_from(offset).is_ok()).ok_or(BAD_OFFSET)
}

/// Bits past the end are zero.
fn bit(value: &[u8], at: usize) -> bool {
    value.get(at / 8).is_some_and(|byte| byte << (at % 8) >= 0x80)
}

fn set_bit(value: &mut [u8], at: usize, is_set: bool) {
    let mask = 0x80 >> (at % 8);
    value[at / 8] = if is_set { value[at / 8] | mask } else { value[at / 8] & !mask };
}

/// Lets `change` work on a value that has at least `len` bytes, and stores it if it differs. Besides its
/// result, `change` says whether it has written anything.
fn modify<T>(
    cx: &mut Context,
    key: &[u8],
    len: usize,
    change: impl FnOnce(&mut [u8]) -> (T, bool),
) -> Outcome<T> {
    if len > MAX_VALUE_BYTES {
        return Err(BAD_OFFSET);
    }
    let len = len_of(cx.txn, key)?.max(len);
    let old = cx.txn.get_for_update(key, len)?.unwrap_or_default();
    let mut value = old.to_vec();
    value.resize(len, 0);
    let (result, has_written) = change(&mut value);
    if value != old {
        update(cx.txn, key, value.into())?;
        if has_written {
            cx.notify(Class::String, "setbit", key);
        }
    }
    Ok(result)
}

pub fn getbit(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let at = offset(&args[2], 1)?;
    Ok(bit(&cx.txn.get(&args[1])?.unwrap_or_default(), at).into())
}

pub fn setbit(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let at = offset(&args[2], 1)?;
    let Some(new @ (0 | 1)) = parse_integer(&args[3]) else {
        return Err(Failure::new("ERR bit is not an integer or out of range"));
    };
    modify(cx, &args[1], at / 8 + 1, |value| {
        let old = bit(value, at);
        set_bit(value, at, new == 1);
        (old.into(), true)
    })
}

/// The bits of `len` bytes from `first` to `last`, in the unit that the word after them names.
fn bit_range(len: usize, (first, last): (i64, i64), unit: Option<&Bytes>) -> Outcome<Range<usize>> {
    let unit = match unit {
        Some(word) if is(word, "bit") => 1,
        Some(word) if !is(word, "byte") => return Err(Failure::SYNTAX),
        _ => 8,
    };
    let len = (len * 8 / unit) as i64;
    let [first, last] = [first, last].map(|at| if at < 0 { (at + len).max(0) } else { at });
    let end = last.min(len - 1) + 1;
    Ok(first.min(end) as usize * unit..end as usize * unit)
}

/// Each byte that has bits in a range, with its number and a mask of those.
fn masked(value: &[u8], bits: Range<usize>) -> impl Iterator<Item = (usize, u8, u8)> {
    (bits.start / 8..bits.end.div_ceil(8)).map(move |at| {
        let from = |bit: usize| (0xff_u16 >> bit.saturating_sub(at * 8).min(8)) as u8;
        (at, value[at], from(bits.start) & !from(bits.end))
    })
}

pub fn bitcount(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let Some(value) = cx.txn.get(&args[1])? else { return Ok(Reply::Integer(0)) };
    let ends = match &args[2..] {
        [] => (0, -1),
        [first, last] | [first, last, _] => (integer(first)?, integer(last)?),
        _ => return Err(Failure::SYNTAX),
    };
    if ends.0 < 0 && ends.0 > ends.1 {
        return Ok(Reply::Integer(0));
    }
    let bytes = masked(&value, bit_range(value.len(), ends, args.get(4))?);
    Ok(Reply::count(bytes.map(|(_, byte, mask)| (byte & mask).count_ones()).sum::<u32>()))
}

pub fn bitpos(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let wanted = match integer(&args[2])? {
        wanted @ (0 | 1) => wanted == 1,
        _ => return Err(Failure::new("ERR The bit argument must be 1 or 0.")),
    };
    let Some(value) = cx.txn.get(&args[1])? else { return Ok(Reply::Integer(-i64::from(wanted))) };
    if args.len() > 6 {
        return Err(Failure::SYNTAX);
    }
    let first = args.get(3).map_or(Ok(0), |word| integer(word))?;
    // Redis looks at the unit before the end.
    bit_range(0, (0, 0), args.get(5))?;
    let last = args.get(4).map_or(Ok(-1), |word| integer(word))?;
    let bits = bit_range(value.len(), (first, last), args.get(5))?;
    let found = masked(&value, bits.clone()).find_map(|(at, byte, mask)| {
        let hits = mask & if wanted { byte } else { !byte };
        (hits != 0).then(|| at * 8 + hits.leading_zeros() as usize)
    });
    let has_zeros_after = !wanted && args.len() < 5 && !bits.is_empty();
    Ok(found.or(has_zeros_after.then_some(bits.end)).map_or(Reply::Integer(-1), Reply::count))
}

pub fn bitop(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let combine: fn(u8, u8) -> u8 = match &args[1] {
        name if is(name, "and") => |a, b| a & b,
        name if is(name, "or") => |a, b| a | b,
        name if is(name, "xor") || is(name, "not") => |a, b| a ^ b,
        _ => return Err(Failure::SYNTAX),
    };
    let (key, is_not) = (&args[2], is(&args[1], "not"));
    if is_not && args.len() > 4 {
        return Err(Failure::new("ERR BITOP NOT must be called with a single source key."));
    }
    // Naming a key again changes only an exclusive or, and must not multiply the work.
    let mut times = std::collections::BTreeMap::<&Bytes, usize>::new();
    args[3..].iter().for_each(|source| *times.entry(source).or_default() += 1);
    let sources =
        gather(times.keys().map(|source| cx.txn.get(source).map(Option::unwrap_or_default)))?;
    let len = sources.iter().map(Bytes::len).max().unwrap_or(0);
    let mut result = vec![if is_not || is(&args[1], "and") { 0xff } else { 0 }; len];
    for (source, times) in sources.iter().zip(times.into_values()) {
        for _ in 0..2 - times % 2 {
            let (within, beyond) = result.split_at_mut(source.len());
            within.iter_mut().zip(source).for_each(|(byte, other)| *byte = combine(*byte, *other));
            if combine(1, 0) == 0 {
                beyond.fill(0);
            }
        }
    }
    cx.store((Class::String, "set"), (key, len), |txn| match len {
        0 => txn.delete(key).map(drop),
        _ => txn.set(key, result.into(), None),
    })
}
