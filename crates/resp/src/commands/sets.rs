//! Commands on sets.

use bytes::Bytes;
use tacit_db::{Combination, Draw, Kind, Txn};

use super::counts::{self, positive};
use super::pubsub::Class;
use super::{Context, scan};
use crate::protocol::{Failure, Outcome, Reply, is, parse_integer};

pub fn sadd(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let added = cx.txn.members(&args[1])?.add(&args[2..])?;
    if added > 0 {
        cx.notify(Class::Set, "sadd", &args[1]);
    }
    Ok(Reply::count(added))
}

pub fn srem(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let removed = cx.txn.members(&args[1])?.remove(&args[2..])?;
    cx.removed(Class::Set, "srem", &args[1], removed)
}

pub fn scard(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(Reply::count(cx.txn.members(&args[1])?.len()))
}

pub fn sismember(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(cx.txn.members(&args[1])?.contains(&args[2])?.into())
}

pub fn smismember(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let mut set = cx.txn.members(&args[1])?;
    let found = args[2..].iter().map(|member| Ok(set.contains(member)?.into()));
    found.collect::<Outcome<_>>().map(Reply::Array)
}

pub fn smembers(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(Reply::Set(bulks(all_members(cx.txn, &args[1])?)))
}

pub(super) fn all_members(txn: &mut Txn<'_>, key: &[u8]) -> Outcome<Vec<Bytes>> {
    let mut members = Vec::new();
    txn.members(key)?.scan(None, |member| {
        members.push(Bytes::copy_from_slice(member));
        true
    });
    Ok(members)
}

pub fn spop(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let count = counts::optional(&args[2..])?.map(|count| positive(count)).transpose()?;
    let mut popped = cx.txn.members(&args[1])?.pop(count.unwrap_or(1), cx.seed);
    cx.removed(Class::Set, "spop", &args[1], popped.len())?;
    Ok(if count.is_some() { Reply::Set(bulks(popped)) } else { popped.pop().into() })
}

pub fn srandmember(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let draw = counts::optional(&args[2..])?.map(|count| counts::draw(count)).transpose()?;
    let mut picked = cx.txn.members(&args[1])?.random(draw.unwrap_or(Draw::Distinct(1)), cx.seed);
    Ok(if draw.is_some() { Reply::Array(bulks(picked)) } else { picked.pop().into() })
}

pub fn smove(cx: &mut Context, args: &[Bytes]) -> Outcome {
    // With no source, Redis does not mind what the destination is.
    let is_other = cx.txn.meta(&args[2])?.is_some_and(|meta| meta.kind != Kind::Set);
    let to = if is_other && cx.txn.meta(&args[1])?.is_none() { &args[1] } else { &args[2] };
    let is_new = cx.txn.members(to).and_then(|mut set| set.contains(&args[3])) == Ok(false);
    let is_found = cx.txn.move_member(&args[1], to, &args[3])?;
    cx.removed(Class::Set, "srem", &args[1], usize::from(is_found && args[1] != to))?;
    if is_found && is_new {
        cx.notify(Class::Set, "sadd", to);
    }
    Ok(is_found.into())
}

pub fn sscan(cx: &mut Context, args: &[Bytes]) -> Outcome {
    scan::collection(cx, args, Kind::Set, |txn, page| {
        txn.members(&args[1])?.scan(page.after().as_deref(), |member| {
            page.offer(member, || Some(Reply::Bulk(Bytes::copy_from_slice(member))))
        });
        Ok(std::mem::take(&mut page.items))
    })
}

/// SUNION, SINTER and SDIFF.
pub fn combine(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(Reply::Set(bulks(cx.txn.combine_members(combination(cx), &args[1..], usize::MAX)?)))
}

/// Their STORE forms.
pub fn store(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let members = cx.txn.combine_members(combination(cx), &args[2..], usize::MAX)?;
    cx.store((Class::Set, cx.name), (&args[1], members.len()), |txn| {
        txn.store_members(&args[1], &members)
    })
}

pub fn sintercard(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let too_many = Failure::new("ERR Number of keys can't be greater than number of args");
    let (keys, options) = args[2..].split_at_checked(counts::keys(&args[1])?).ok_or(too_many)?;
    let limit = card_limit(options)?;
    Ok(Reply::count(cx.txn.combine_members(Combination::Intersection, keys, limit)?.len()))
}

/// What a command on sets or sorted sets computes, going by its name.
pub(super) fn combination(cx: &Context) -> Combination {
    match &cx.name[1..] {
        "union" | "unionstore" => Combination::Union,
        "diff" | "diffstore" => Combination::Difference,
        _ => Combination::Intersection,
    }
}

/// The options of SINTERCARD and ZINTERCARD.
pub(super) fn card_limit(options: &[Bytes]) -> Outcome<usize> {
    options.chunks(2).try_fold(usize::MAX, |_, option| match option {
        [name, limit] if is(name, "limit") => match parse_integer(limit) {
            Some(0) => Ok(usize::MAX),
            Some(limit @ 1..) => Ok(limit as usize),
            _ => Err(Failure::new("ERR LIMIT can't be negative")),
        },
        _ => Err(Failure::SYNTAX),
    })
}

fn bulks(members: Vec<Bytes>) -> Vec<Reply> {
    members.into_iter().map(Reply::Bulk).collect()
}
