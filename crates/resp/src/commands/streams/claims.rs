//! Commands on the entries that a group has delivered: listing, acknowledging and claiming them.

use bytes::Bytes;
use tacit_db::{Group, Order, PendingEntry, Stream, StreamId};

use super::groups::{check_name, no_group, see_consumer};
use super::ids;
use crate::commands::Context;
use crate::protocol::{Failure, Outcome, Reply, integer, is, parse_integer};

/// XAUTOCLAIM looks at this many pending entries for each that it may take.
const ATTEMPTS: usize = 10;
/// How many pending entries a search by idle time holds at once.
const PAGE: usize = 1024;

/// The stream at `args[1]`, and its group that `args[2]` names.
fn open<'t, 'a>(cx: &'t mut Context<'_, 'a>, args: &[Bytes]) -> Outcome<(Stream<'t, 'a>, Group)> {
    let mut stream = cx.txn.stream(&args[1])?;
    let group = stream.group(&args[2]).ok_or_else(|| no_group(&args[1], &args[2], ""))?;
    Ok((stream, group))
}

fn idle(entry: &PendingEntry, now: u64) -> i64 {
    i64::try_from(now.saturating_sub(entry.delivered)).unwrap_or(i64::MAX)
}

pub fn xack(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let mut stream = cx.txn.stream(&args[1])?;
    stream.may_write(2 * args[3..].len());
    let Some(group) = stream.group(&args[2]) else { return Ok(Reply::Integer(0)) };
    let acknowledged = ids::all_exact(&args[3..])?.into_iter().filter_map(|id| {
        stream
            .pending_entry(&group.name, id)
            .map(|entry| stream.remove_pending(&group.name, &entry))
    });
    Ok(Reply::count(acknowledged.count()))
}

pub fn xpending(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (least_idle, rest) = match &args[3..] {
        [] => return summary(cx, args),
        words if !(3..=6).contains(&words.len()) => return Err(Failure::SYNTAX),
        [word, time, rest @ ..] if is(word, "idle") => (integer(time)?, rest),
        rest => (0, rest),
    };
    let [first, last, count, consumer @ ..] = rest else { return Err(Failure::SYNTAX) };
    let (count, mut within) = (integer(count)?.max(0) as usize, ids::interval(first, last)?);
    let (now, consumer, mut found) = (cx.txn.now(), consumer.first(), Vec::new());
    let (mut stream, group) = open(cx, args)?;
    let is_known = consumer.is_none_or(|name| stream.has_consumer(&group.name, name));
    while is_known && found.len() < count {
        let consumer = consumer.map(|name| &name[..]);
        let page = stream.pending(
            &group.name,
            consumer,
            within.clone(),
            Order::Ascending,
            PAGE.min(count),
        );
        let next = page.last().and_then(|last| last.id.next());
        found.extend(page.into_iter().filter(|entry| idle(entry, now) >= least_idle));
        let Some(next) = next else { break };
        within = next..=*within.end();
    }
    let describe = |entry: PendingEntry| {
        let (idle, deliveries) =
            (Reply::Integer(idle(&entry, now)), Reply::count(entry.deliveries));
        Reply::Array(vec![ids::reply(entry.id), Reply::Bulk(entry.consumer), idle, deliveries])
    };
    Ok(Reply::Array(found.into_iter().take(count).map(describe).collect()))
}

fn summary(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (mut stream, Group { name, .. }) = open(cx, args)?;
    let [first, last] = [Order::Ascending, Order::Descending].map(|order| {
        stream
            .pending(&name, None, ids::ALL, order, 1)
            .pop()
            .map_or(Reply::Null, |it| ids::reply(it.id))
    });
    let owners = stream.consumers(&name).into_iter().filter_map(|consumer| {
        let count = stream.pending_count(&name, Some(&consumer.name));
        (count > 0).then(|| Reply::bulks([consumer.name, count.to_string().into()]))
    });
    let owners: Vec<_> = owners.collect();
    let owners = if owners.is_empty() { Reply::NullArray } else { Reply::Array(owners) };
    Ok(Reply::Array(vec![Reply::count(stream.pending_count(&name, None)), first, last, owners]))
}

/// What a claim makes of the entries that it takes.
struct Claim<'a> {
    consumer: &'a Bytes,
    delivered: u64,
    deliveries: Option<u64>,
    wants_only_ids: bool,
}

impl Claim<'_> {
    fn take(&self, stream: &mut Stream, group: &[u8], id: StreamId, deliveries: u64) {
        let deliveries =
            self.deliveries.unwrap_or(deliveries.saturating_add((!self.wants_only_ids).into()));
        let (consumer, delivered) = (self.consumer.clone(), self.delivered);
        stream.put_pending(group, &PendingEntry { id, consumer, delivered, deliveries });
    }

    fn reply(&self, cx: &mut Context, args: &[Bytes], taken: Vec<StreamId>) -> Outcome {
        if !taken.is_empty() {
            see_consumer(cx, &args[1], &args[2], self.consumer)?;
        }
        Ok(Reply::Array(match self.wants_only_ids {
            true => taken.into_iter().map(ids::reply).collect(),
            false => ids::entries(&mut cx.txn.stream(&args[1])?, &taken)?,
        }))
    }
}

fn argument(word: &[u8], what: &str, command: &str) -> Outcome<i64> {
    parse_integer(word).ok_or_else(|| {
        Failure::Command(format!("ERR Invalid {what} argument for {command}").into())
    })
}

pub fn xclaim(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let now = cx.txn.now();
    let (mut stream, mut group) = open(cx, args)?;
    let least_idle = argument(&args[4], "min-idle-time", "XCLAIM")?;
    let wanted: Vec<_> = args[5..].iter().map_while(|word| ids::exact(word).ok()).collect();
    let mut claim =
        Claim { consumer: &args[3], delivered: now, deliveries: None, wants_only_ids: false };
    let (mut forces, mut last_id, mut words) =
        (false, group.last_id, args[5 + wanted.len()..].iter());
    let past = |time: Option<u64>| time.filter(|&time| time <= now).unwrap_or(now);
    while let Some(word) = words.next() {
        if is(word, "force") || is(word, "justid") {
            *if is(word, "force") { &mut forces } else { &mut claim.wants_only_ids } = true;
            continue;
        }
        let number =
            |value: &[u8], name| argument(value, name, "XCLAIM").map(|it| u64::try_from(it).ok());
        match words.next() {
            Some(time) if is(word, "idle") => {
                claim.delivered =
                    past(number(time, "IDLE option")?.and_then(|idle| now.checked_sub(idle)));
            }
            Some(time) if is(word, "time") => claim.delivered = past(number(time, "TIME option")?),
            Some(count) if is(word, "retrycount") => {
                claim.deliveries = number(count, "RETRYCOUNT option")?
            }
            Some(id) if is(word, "lastid") => last_id = ids::exact(id)?,
            _ => return Err(Failure::quoting("ERR Unrecognized XCLAIM option '", word, "'")),
        }
    }
    check_name(claim.consumer)?;
    stream.may_write(4 * wanted.len());
    if last_id > group.last_id {
        group.last_id = last_id;
        stream.put_group(&group);
    }
    let mut taken = Vec::new();
    for id in wanted {
        let deliveries = match (stream.pending_entry(&group.name, id), stream.contains(id)) {
            (Some(entry), false) => {
                stream.remove_pending(&group.name, &entry);
                continue;
            }
            (Some(entry), true) if idle(&entry, now) >= least_idle => entry.deliveries,
            (None, true) if forces => 1,
            _ => continue,
        };
        claim.take(&mut stream, &group.name, id, deliveries);
        taken.push(id);
    }
    claim.reply(cx, args, taken)
}

pub fn xautoclaim(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let now = cx.txn.now();
    let (least_idle, start) =
        (argument(&args[4], "min-idle-time", "XAUTOCLAIM")?, ids::start(&args[5])?);
    let mut claim =
        Claim { consumer: &args[3], delivered: now, deliveries: None, wants_only_ids: false };
    let (mut count, mut words) = (100, args[6..].iter());
    while let Some(word) = words.next() {
        match words.as_slice() {
            _ if is(word, "justid") => claim.wants_only_ids = true,
            [value, ..] if is(word, "count") => {
                let value =
                    parse_integer(value).filter(|count| (1..=i64::MAX / 16).contains(count));
                (count, _) =
                    (value.ok_or(Failure::new("ERR COUNT must be > 0"))? as usize, words.next());
            }
            _ => return Err(Failure::SYNTAX),
        }
    }
    check_name(claim.consumer)?;
    let (mut stream, Group { name, .. }) = open(cx, args)?;
    stream.may_write(4);
    let pending =
        stream.pending(&name, None, start..=StreamId::MAX, Order::Ascending, ATTEMPTS * count + 1);
    let (mut taken, mut deleted, mut next) = (Vec::new(), Vec::new(), StreamId::MIN);
    for (attempts, entry) in pending.into_iter().enumerate() {
        if attempts == ATTEMPTS * count || taken.len() + deleted.len() == count {
            next = entry.id;
            break;
        } else if !stream.contains(entry.id) {
            stream.remove_pending(&name, &entry);
            deleted.push(ids::reply(entry.id));
        } else if idle(&entry, now) >= least_idle {
            claim.take(&mut stream, &name, entry.id, entry.deliveries);
            taken.push(entry.id);
        }
    }
    Ok(Reply::Array(vec![ids::reply(next), claim.reply(cx, args, taken)?, Reply::Array(deleted)]))
}
