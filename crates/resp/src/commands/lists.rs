//! Commands on lists.

use bytes::Bytes;
use tacit_db::{End, Kind, Order};

use super::Context;
use super::counts::{self, at_least};
use super::keys::NO_SUCH_KEY;
use super::pubsub::Class;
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

/// The events of a push and of a pop at one end.
fn events(end: End) -> [&'static str; 2] {
    if end == End::Left { ["lpush", "lpop"] } else { ["rpush", "rpop"] }
}

/// LPUSH and RPUSH, and their forms for a list that exists.
pub fn push(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (mut list, end) = (cx.txn.list(&args[1])?, named_end(cx.name));
    if cx.name.ends_with('x') {
        list.push_if_present(end, &args[2..])?
    } else {
        list.push(end, &args[2..])?
    }
    let len = list.len();
    if len > 0 {
        cx.notify(Class::List, events(end)[0], &args[1]);
    }
    Ok(Reply::count(len))
}

pub fn pop(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let count = match &args[2..] {
        [] => None,
        [count] => Some(counts::positive(count)?),
        _ => return Err(Failure::arity(cx.name)),
    };
    let was_empty = cx.txn.list(&args[1])?.is_empty();
    let found = pop_first(cx, &args[1..2], named_end(cx.name), count.unwrap_or(1))?;
    let mut values = found.map(|(_, values)| values).unwrap_or_default();
    Ok(match count {
        None => values.pop().into(),
        Some(_) if was_empty => Reply::NullArray,
        Some(_) => Reply::bulks(values),
    })
}

/// One attempt of BLPOP or BRPOP.
pub fn try_pop(cx: &mut Context, args: &[Bytes]) -> Outcome {
    timeout(&args[args.len() - 1])?;
    let found = pop_first(cx, &args[1..args.len() - 1], named_end(cx.name), 1)?;
    Ok(found
        .map_or(Reply::NullArray, |(key, values)| Reply::bulks([key].into_iter().chain(values))))
}

/// LMPOP, and one attempt of BLMPOP.
pub fn lmpop(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (keys, order, count) = counts::multi_pop(cx, args, ["left", "right"])?;
    let end = if order == Order::Ascending { End::Left } else { End::Right };
    Ok(pop_first(cx, keys, end, count)?.map_or(Reply::NullArray, |(key, values)| {
        Reply::Array(vec![Reply::Bulk(key), Reply::bulks(values)])
    }))
}

/// Pops from the first of these lists that has any value, and says which it is.
fn pop_first(
    cx: &mut Context,
    keys: &[Bytes],
    end: End,
    count: usize,
) -> Outcome<Option<(Bytes, Vec<Bytes>)>> {
    let keys = cx.keys_to_try(keys, Kind::List)?;
    let Some((which, values)) = cx.txn.pop_first(keys, end, count)? else { return Ok(None) };
    cx.removed(Class::List, events(end)[1], &keys[which], values.len())?;
    Ok(Some((keys[which].clone(), values)))
}

/// LMOVE and RPOPLPUSH, and one attempt of their blocking forms.
pub fn lmove(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (from, to) = if cx.name.ends_with("move") {
        (end(&args[3])?, end(&args[4])?)
    } else {
        (End::Right, End::Left)
    };
    if cx.name.starts_with('b') {
        timeout(&args[args.len() - 1])?;
    }
    let [source] = cx.keys_to_try(&args[1..2], Kind::List)? else { return Ok(Reply::Null) };
    let moved = cx.txn.move_value((source, from), (&args[2], to))?;
    if moved.is_some() {
        cx.notify(Class::List, events(to)[0], &args[2]);
        cx.removed(Class::List, events(from)[1], source, 1)?;
    }
    Ok(moved.into())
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
        true => cx.notify(Class::List, "lset", &args[1]),
        false if list.is_empty() => return Err(NO_SUCH_KEY),
        false => return Err(Failure::new("ERR index out of range")),
    }
    Ok(Reply::OK)
}

pub fn lrange(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (first, last) = (integer(&args[2])?, integer(&args[3])?);
    Ok(Reply::bulks(cx.txn.list(&args[1])?.range(first, last)?))
}

pub fn ltrim(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (first, last) = (integer(&args[2])?, integer(&args[3])?);
    let mut list = cx.txn.list(&args[1])?;
    let existed = !list.is_empty();
    list.trim(first, last);
    cx.removed(Class::List, "ltrim", &args[1], existed.into()).map(|_| Reply::OK)
}

pub fn linsert(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let side = side(&args[2], "before", "after")?;
    let mut list = cx.txn.list(&args[1])?;
    let (is_inserted, len) = (list.insert(side, &args[3], args[4].clone())?, list.len());
    if is_inserted {
        cx.notify(Class::List, "linsert", &args[1]);
    }
    Ok(if is_inserted || len == 0 { Reply::count(len) } else { Reply::Integer(-1) })
}

pub fn lrem(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let count = integer(&args[2])?;
    let from = if count < 0 { End::Right } else { End::Left };
    let limit = limit(count.unsigned_abs() as usize);
    let removed = cx.txn.list(&args[1])?.remove(from, &args[3], limit)?;
    cx.removed(Class::List, "lrem", &args[1], removed)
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
    let (from, skip) =
        (if rank < 0 { End::Right } else { End::Left }, rank.unsigned_abs() as usize - 1);
    let wanted = skip.saturating_add(count.map_or(1, limit));
    let found = cx.txn.list(&args[1])?.find(from, &args[2], wanted, limit(reach))?;
    let mut positions = found.into_iter().skip(skip).map(Reply::count);
    Ok(match count {
        Some(_) => Reply::Array(positions.collect()),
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
