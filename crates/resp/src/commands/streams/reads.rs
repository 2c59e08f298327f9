//! XREAD and XREADGROUP.

use std::time::Duration;

use bytes::Bytes;
use tacit_db::{Kind, Order, PendingEntry, StreamId, gather};

use super::groups::{check_name, no_group, see_consumer};
use super::ids;
use super::lag::Extent;
use crate::commands::Context;
use crate::commands::waiting::Wait;
use crate::protocol::{Failure, Outcome, Reply, integer, is, timeout_ms};

/// How many entries a client gets that has waited and has given no COUNT.
const COUNT_AFTER_WAITING: usize = 1000;

#[derive(Default)]
struct Read<'a> {
    /// The time-out, if it may block.
    block: Option<Option<Duration>>,
    count: Option<usize>,
    /// The group and the consumer.
    reader: Option<(&'a Bytes, &'a Bytes)>,
    needs_no_ack: bool,
    keys: &'a [Bytes],
    ids: &'a [Bytes],
}

impl<'a> Read<'a> {
    fn parse(request: &'a [Bytes]) -> Outcome<Self> {
        let (mut read, mut words, has_group) =
            (Read::default(), &request[1..], !is(&request[0], "xread"));
        let only_in_groups = |name: &str| {
            let text = format!(
                "ERR The {name} option is only supported by XREADGROUP. You called XREAD instead."
            );
            if has_group { Ok(()) } else { Err(Failure::Command(text.into())) }
        };
        let streams = loop {
            words = match words {
                [word, limit, rest @ ..] if is(word, "block") => {
                    read.block = Some(timeout_ms(limit)?);
                    rest
                }
                [word, count, rest @ ..] if is(word, "count") => {
                    read.count = usize::try_from(integer(count)?).ok().filter(|&count| count > 0);
                    rest
                }
                [word, streams @ ..] if is(word, "streams") && !streams.is_empty() => {
                    break streams;
                }
                [word, group, consumer, rest @ ..] if is(word, "group") => {
                    only_in_groups("GROUP")?;
                    read.reader = Some((group, consumer));
                    rest
                }
                [word, rest @ ..] if is(word, "noack") => {
                    only_in_groups("NOACK")?;
                    read.needs_no_ack = true;
                    rest
                }
                _ => return Err(Failure::SYNTAX),
            };
        };
        if streams.len() % 2 == 1 {
            return Err(Failure::new(
                "ERR Unbalanced XREAD list of streams: for each stream key an ID or '$' must be specified.",
            ));
        } else if has_group && read.reader.is_none() {
            return Err(Failure::new("ERR Missing GROUP option for XREADGROUP"));
        }
        (read.keys, read.ids) = streams.split_at(streams.len() / 2);
        Ok(read)
    }

    /// The id after which a stream is read, or `None` for the entries that its group has not delivered.
    fn position(&self, cx: &mut Context, key: &[u8], id: &[u8]) -> Outcome<Option<StreamId>> {
        let mut stream = cx.txn.stream(key)?;
        if let Some((group, _)) = self.reader.filter(|(group, _)| stream.group(group).is_none()) {
            return Err(no_group(key, group, " in XREADGROUP with GROUP option"));
        }
        match (id, self.reader) {
            (b"$", None) => Ok(Some(stream.last_id())),
            (b">", Some(_)) => Ok(None),
            (b"$", Some(_)) => Err(Failure::new(
                "ERR The $ ID is meaningless in the context of XREADGROUP: you want to read the history \
                 of this consumer by specifying a proper ID, or use the > ID to get new messages. The $ \
                 ID would just return an empty result set.",
            )),
            (b">", None) => Err(Failure::new(
                "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> \
                 <consumer> option.",
            )),
            _ => ids::exact(id).map(Some),
        }
    }

    /// The same for every stream, at the first attempt.
    fn positions(&self, cx: &mut Context) -> Outcome<Vec<Option<StreamId>>> {
        if let Some(waiting) = cx.waiting.filter(|waiting| !waiting.after.is_empty()) {
            return Ok(waiting.after.iter().copied().map(Some).collect());
        }
        let positions = self.keys.iter().zip(self.ids).map(|(key, id)| self.position(cx, key, id));
        let positions = positions.collect::<Outcome<Vec<_>>>()?;
        if let Some(waiting) = cx.waiting.filter(|_| self.reader.is_none()) {
            *waiting.found_after.lock() = positions.iter().flatten().copied().collect();
        }
        Ok(positions)
    }

    /// The one stream whose change has woken it, unless that holds nothing for it to read.
    fn woken(&self, cx: &mut Context, at: usize) -> Outcome<Option<(usize, Option<StreamId>)>> {
        let is_stream = cx.txn.meta(&self.keys[at])?.is_some_and(|meta| meta.kind == Kind::Stream);
        match self.reader {
            None => {
                Ok(is_stream.then(|| (at, cx.waiting.and_then(|it| it.after.get(at).copied()))))
            }
            Some(_) if !is_stream => Err(Failure::new("UNBLOCKED the stream key no longer exists")),
            Some((group, _)) if cx.txn.stream(&self.keys[at])?.group(group).is_none() => {
                Err(Failure::new(
                    "NOGROUP the consumer group this client was blocked on no longer exists",
                ))
            }
            Some(_) => Ok(Some((at, None))),
        }
    }

    /// One stream's entries, or `None` if it has no place in the reply.
    fn read(
        &self,
        cx: &mut Context,
        key: &[u8],
        after: Option<StreamId>,
        count: usize,
    ) -> tacit_db::Result<Option<Vec<Reply>>> {
        let found = match (self.reader, after) {
            (Some(reader), Some(after)) => deliver_again(cx, key, reader, after, count)?,
            (Some(reader), None) => self.deliver(cx, key, reader, count)?,
            (None, after) => cx.txn.stream(key)?.ids(
                ids::after(after.unwrap_or_default()),
                Order::Ascending,
                count,
            ),
        };
        let entries = ids::entries(&mut cx.txn.stream(key)?, &found)?;
        Ok((!entries.is_empty() || self.reader.is_some() && after.is_some()).then_some(entries))
    }

    /// Gives a consumer its group's next entries.
    fn deliver(
        &self,
        cx: &mut Context,
        key: &[u8],
        (name, consumer): (&Bytes, &Bytes),
        count: usize,
    ) -> tacit_db::Result<Vec<StreamId>> {
        let delivered = cx.txn.now();
        let mut stream = cx.txn.stream(key)?;
        stream.may_write(4);
        let Some(mut group) = stream.group(name) else { return Ok(Vec::new()) };
        let found = stream.ids(ids::after(group.last_id), Order::Ascending, count);
        if !found.is_empty() {
            let extent = Extent::of(&mut stream);
            found.iter().for_each(|&id| extent.advance(&mut group, id));
            stream.put_group(&group);
            for &id in found.iter().filter(|_| !self.needs_no_ack) {
                stream.put_pending(
                    name,
                    &PendingEntry { id, consumer: consumer.clone(), delivered, deliveries: 1 },
                );
            }
            see_consumer(cx, key, name, consumer)?;
        }
        Ok(found)
    }
}

/// Gives a consumer its own pending entries once more.
fn deliver_again(
    cx: &mut Context,
    key: &[u8],
    (group, consumer): (&Bytes, &Bytes),
    after: StreamId,
    count: usize,
) -> tacit_db::Result<Vec<StreamId>> {
    see_consumer(cx, key, group, consumer)?;
    let delivered = cx.txn.now();
    let mut stream = cx.txn.stream(key)?;
    let pending = stream.pending(group, Some(consumer), ids::after(after), Order::Ascending, count);
    for entry in &pending {
        if stream.contains(entry.id) {
            let deliveries = entry.deliveries.saturating_add(1);
            stream.put_pending(group, &PendingEntry { delivered, deliveries, ..entry.clone() });
        }
    }
    Ok(pending.iter().map(|entry| entry.id).collect())
}

/// The keys of either command.
pub fn keys(request: &[Bytes]) -> Option<&[Bytes]> {
    Read::parse(request).ok().map(|read| read.keys)
}

pub fn wait(request: &[Bytes]) -> Option<Wait> {
    let Read { block, reader, keys, .. } = Read::parse(request).ok()?;
    // The readers of a group take entries from each other. Any other waits for its own.
    let class = match reader {
        Some((group, _)) => [&b"group "[..], group].concat(),
        None => format!("reader {}", rand::random::<u128>()).into(),
    };
    let start = request.len() - 2 * keys.len();
    Some(Wait { limit: block?, keys: start..start + keys.len(), class: class.into() })
}

pub fn xread(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let read = Read::parse(args)?;
    read.reader.map_or(Ok(()), |(_, consumer)| check_name(consumer))?;
    let (streams, count): (Vec<_>, _) =
        match read.keys.iter().position(|key| Some(key) == cx.woken_by()) {
            Some(at) => (read.woken(cx, at)?.into_iter().collect(), COUNT_AFTER_WAITING),
            None => (read.positions(cx)?.into_iter().enumerate().collect(), usize::MAX),
        };
    let found = gather(streams.into_iter().map(|(at, after)| {
        let entries = read.read(cx, &read.keys[at], after, read.count.unwrap_or(count))?;
        Ok(entries.map(|entries| (Reply::Bulk(read.keys[at].clone()), Reply::Array(entries))))
    }))?;
    let found: Vec<_> = found.into_iter().flatten().collect();
    Ok(if found.is_empty() { Reply::NullArray } else { Reply::Table(found) })
}
