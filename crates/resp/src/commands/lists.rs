//! Commands on lists.

use bytes::Bytes;
use tacit_db::{End, Order};

use super::Context;
use super::counts::{self, at_least};
use super::keys::NO_SUCH_KEY;
use crate::protocol::{Failure, Outcome, Reply, integer, is, timeout};

/// Which of the words for the left and the right this is.
fn side(word: &[u8], left: &str, right: &str) -> Outcome<End> {
    let found = [(left, End::Left), (right, End::Right)].into_iter().find(|side| is(word, side.0));
    found.map(|(_, end)| end).ok_or(Failure::SYNTAX)
}

fn end(word: &[u8]) -> Outcome<End> {
    side(word, "left", "right")
}

/// A limit for which zero means none.
fn limit(count: usize) -> usize {
    if count == 0 { usize::MAX } else { count }
}

/// The end that a command's name says.
fn named_end(name: &str) -> End {
    if matches!(name, "lpush" | "lpushx" | "lpop" | "blpop") { End::Left } else { End::Right }
}

pub fn push(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let mut list = cx.txn.list(&args[1])?;
    list.push(named_end(cx.name), &args[2..])?;
    Ok(Reply::count(list.len()))
}

pub fn pushx(cx: &mut Context, args: &[Bytes]) -> Outcome {
    cx.txn.list(&args[1])?.push_if_present(named_end(cx.name), &args[2..])?;
    llen(cx, args)
}

pub fn pop(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let end = named_end(cx.name);
    let count = match &args[2..] {
        [] => return Ok(cx.txn.list(&args[1])?.pop(end, 1)?.pop().into()),
        [count] => counts::positive(count)?,
        _ => return Err(Failure::arity(cx.name)),
    };
    let mut list = cx.txn.list(&args[1])?;
    let was_empty = list.is_empty();
    let values = list.pop(end, count)?;
    Ok(if was_empty { Reply::NullArray } else { Reply::bulks(values) })
}

/// One attempt of a blocking pop. The connection does the waiting.
pub fn try_pop(cx: &mut Context, args: &[Bytes]) -> Outcome {
    timeout(&args[args.len() - 1])?;
    let (keys, end) = (&args[1..args.len() - 1], named_end(cx.name));
    Ok(cx.txn.pop_first(keys, end, 1)?.map_or(Reply::NullArray, |(which, values)| {
        Reply::bulks([keys[which].clone()].into_iter().chain(values))
    }))
}

pub fn lmpop(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (keys, order, count) = counts::multi_pop(&args[1..], ["left", "right"])?;
    let end = if order == Order::Ascending { End::Left } else { End::Right };
    let popped = cx.txn.pop_first(keys, end, count)?;
    Ok(popped.map_or(Reply::NullArray, |(which, values)| {
        Reply::Array(vec![Reply::Bulk(keys[which].clone()), Reply::bulks(values)])
    }))
}

pub fn lmove(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(cx.txn.move_value((&args[1], end(&args[3])?), (&args[2], end(&args[4])?))?.into())
}

pub fn rpoplpush(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(cx.txn.move_value((&args[1], End::Right), (&args[2], End::Left))?.into())
}

pub fn llen(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(Reply::count(cx.txn.list(&args[1])?.len()))
}

pub fn lindex(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let mut list = cx.txn.list(&args[1])?;
    // Redis does not look at the position if there is no list.
    let position = if list.is_empty() { 0 } else { integer(&args[2])? };
    Ok(list.get(position)?.into())
}

pub fn lset(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let mut list = cx.txn.list(&args[1])?;
    let position = if list.is_empty() { 0 } else { integer(&args[2])? };
    match list.set(position, args[3].clone())? {
        true => Ok(Reply::OK),
        false if list.is_empty() => Err(NO_SUCH_KEY),
        false => Err(Failure::new("ERR index out of range")),
    }
}

pub fn lrange(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (first, last) = (integer(&args[2])?, integer(&args[3])?);
    Ok(Reply::bulks(cx.txn.list(&args[1])?.range(first, last)?))
}

pub fn ltrim(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (first, last) = (integer(&args[2])?, integer(&args[3])?);
    cx.txn.list(&args[1])?.trim(first, last);
    Ok(Reply::OK)
}

pub fn linsert(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let side = side(&args[2], "before", "after")?;
    let mut list = cx.txn.list(&args[1])?;
    let is_done = list.insert(side, &args[3], args[4].clone())? || list.is_empty();
    Ok(if is_done { Reply::count(list.len()) } else { Reply::Integer(-1) })
}

pub fn lrem(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let count = integer(&args[2])?;
    let from = if count < 0 { End::Right } else { End::Left };
    let limit = limit(count.unsigned_abs() as usize);
    Ok(Reply::count(cx.txn.list(&args[1])?.remove(from, &args[3], limit)?))
}

pub fn lpos(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (mut rank, mut count, mut reach) = (1, None, 0);
    for option in args[3..].chunks(2) {
        match option {
            [name, value] if is(name, "rank") => rank = parse_rank(value)?,
            [name, value] if is(name, "count") => {
                count = Some(at_least(0, value, "ERR COUNT can't be negative")?);
            }
            [name, value] if is(name, "maxlen") => {
                reach = at_least(0, value, "ERR MAXLEN can't be negative")?;
            }
            _ => return Err(Failure::SYNTAX),
        }
    }
    let mut list = cx.txn.list(&args[1])?;
    let len = list.len();
    let reach = limit(reach).min(len);
    let first = if rank < 0 { len - reach } else { 0 };
    let values = (first..).zip(list.range(first as i64, (first + reach) as i64 - 1)?);
    let mut found: Vec<_> = values.filter(|(_, value)| *value == args[2]).collect();
    if rank < 0 {
        found.reverse();
    }
    let found = found.into_iter().skip(rank.unsigned_abs() as usize - 1);
    let mut positions = found.map(|(position, _)| Reply::count(position));
    Ok(match count {
        Some(count) => Reply::Array(positions.take(limit(count)).collect()),
        None => positions.next().unwrap_or(Reply::Null),
    })
}

fn parse_rank(word: &[u8]) -> Outcome<i64> {
    match integer(word)? {
        0 => Err(Failure::new(
            "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... \
             or use negative to start from the end of the list",
        )),
        rank => Ok(rank),
    }
}
