//! Commands on hashes.

use bytes::Bytes;
use tacit_db::{Draw, Kind, gather};

use super::counters::{self, FLOAT_ROOM};
use super::pubsub::Class;
use super::strings::pairs;
use super::{Context, counts, scan};
use crate::protocol::{Failure, Float, INTEGER_BYTES, Outcome, Reply, integer};

pub fn hset(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let pairs = pairs(cx, &args[2..])?.iter().map(|[field, value]| (&field[..], value.clone()));
    let added = cx.txn.hash(&args[1])?.set_all(pairs)?;
    cx.notify(Class::Hash, "hset", &args[1]);
    Ok(Reply::count(added))
}

pub fn hmset(cx: &mut Context, args: &[Bytes]) -> Outcome {
    hset(cx, args).map(|_| Reply::OK)
}

pub fn hsetnx(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let is_new = cx.txn.hash(&args[1])?.set_if_new(&args[2], args[3].clone())?;
    if is_new {
        cx.notify(Class::Hash, "hset", &args[1]);
    }
    Ok(is_new.into())
}

pub fn hget(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(cx.txn.hash(&args[1])?.get(&args[2])?.into())
}

pub fn hmget(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let mut hash = cx.txn.hash(&args[1])?;
    Ok(Reply::Array(gather(args[2..].iter().map(|field| hash.get(field).map(Reply::from)))?))
}

pub fn hdel(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let removed = cx.txn.hash(&args[1])?.remove(&args[2..])?;
    cx.removed(Class::Hash, "hdel", &args[1], removed)
}

pub fn hlen(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(Reply::count(cx.txn.hash(&args[1])?.len()))
}

pub fn hexists(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(cx.txn.hash(&args[1])?.value_len(&args[2])?.is_some().into())
}

pub fn hstrlen(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(Reply::count(cx.txn.hash(&args[1])?.value_len(&args[2])?.unwrap_or(0)))
}

pub fn hkeys(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(Reply::bulks(cx.txn.hash(&args[1])?.fields()))
}

pub fn hvals(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(Reply::bulks(cx.txn.hash(&args[1])?.entries()?.into_iter().map(|(_, value)| value)))
}

pub fn hgetall(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(Reply::Map(bulk_pairs(cx.txn.hash(&args[1])?.entries()?)))
}

fn bulk_pairs(entries: Vec<(Bytes, Bytes)>) -> Vec<(Reply, Reply)> {
    entries.into_iter().map(|(field, value)| (Reply::Bulk(field), Reply::Bulk(value))).collect()
}

pub fn hincrby(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let amount = integer(&args[3])?;
    let sum = cx.txn.hash(&args[1])?.update(&args[2], INTEGER_BYTES, |old| {
        let old = integer(old.as_deref().unwrap_or(b"0"))
            .map_err(|_| Failure::new("ERR hash value is not an integer"))?;
        counters::sum(old, amount).map(counters::text)
    })?;
    cx.notify(Class::Hash, "hincrby", &args[1]);
    integer(&sum).map(Reply::Integer)
}

pub fn hincrbyfloat(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let amount = Float::parse(&args[3])?;
    if !amount.is_finite() {
        return Err(Failure::new("ERR value is NaN or Infinity"));
    }
    let sum = cx.txn.hash(&args[1])?.update(&args[2], FLOAT_ROOM, |old| {
        let old = Float::parse(old.as_deref().unwrap_or(b"0"))
            .map_err(|_| Failure::new("ERR hash value is not a float"))?;
        old.sum_text(amount).map(Bytes::from)
    })?;
    cx.notify(Class::Hash, "hincrbyfloat", &args[1]);
    Ok(Reply::Bulk(sum))
}

pub fn hscan(cx: &mut Context, args: &[Bytes]) -> Outcome {
    scan::collection(cx, args, Kind::Hash, |txn, page| {
        let mut hash = txn.hash(&args[1])?;
        hash.scan(page.after().as_deref(), |field| {
            page.offer(field, || Some(Bytes::copy_from_slice(field)))
        });
        let entries = hash.with_values(std::mem::take(&mut page.items))?;
        Ok(entries.into_iter().flat_map(<[Bytes; 2]>::from).map(Reply::Bulk).collect())
    })
}

pub fn hrandfield(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let Some((count, options)) = args[2..].split_first() else {
        return Ok(cx.txn.hash(&args[1])?.random(Draw::Distinct(1), cx.seed).pop().into());
    };
    let (draw, with_values) = (counts::draw(count)?, counts::has_option(options, "withvalues")?);
    let mut hash = cx.txn.hash(&args[1])?;
    let fields = hash.random(draw, cx.seed);
    Ok(match with_values {
        true => Reply::Pairs(bulk_pairs(hash.with_values(fields)?)),
        false => Reply::bulks(fields),
    })
}
