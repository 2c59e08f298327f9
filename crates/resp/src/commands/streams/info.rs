//! XINFO.

use bytes::Bytes;
use tacit_db::{Group, Order, PendingEntry, Stream};

use super::groups::named_group;
use super::ids;
use super::lag::Extent;
use crate::commands::Context;
use crate::commands::keys::NO_SUCH_KEY;
use crate::protocol::{Failure, Outcome, Reply, integer, is};

/// How much of each list FULL gives, unless it is told.
const USUAL_COUNT: usize = 10;

fn open<'t, 'a>(cx: &'t mut Context<'_, 'a>, key: &[u8]) -> Outcome<Stream<'t, 'a>> {
    Some(cx.txn.stream(key)?).filter(Stream::exists).ok_or(NO_SUCH_KEY)
}

fn progress(extent: &Extent, group: &Group) -> [(&'static str, Reply); 3] {
    [
        ("last-delivered-id", ids::reply(group.last_id)),
        ("entries-read", group.entries_read.map_or(Reply::Null, Reply::count)),
        ("lag", extent.lag(group).map_or(Reply::Null, Reply::count)),
    ]
}

pub fn consumers(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let now = cx.txn.now();
    let mut stream = open(cx, &args[2])?;
    let Group { name, .. } = named_group(&mut stream, args)?;
    let consumers = stream.consumers(&name).into_iter().map(|consumer| {
        let pending = Reply::count(stream.pending_count(&name, Some(&consumer.name)));
        let idle = Reply::count(now.saturating_sub(consumer.seen));
        Reply::fields([("name", Reply::Bulk(consumer.name)), ("pending", pending), ("idle", idle)])
    });
    Ok(Reply::Array(consumers.collect()))
}

pub fn groups(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let mut stream = open(cx, &args[2])?;
    let extent = Extent::of(&mut stream);
    let groups = stream.groups().into_iter().map(|group| {
        let counts = [
            ("name", Reply::Bulk(group.name.clone())),
            ("consumers", Reply::count(stream.consumers(&group.name).len())),
            ("pending", Reply::count(stream.pending_count(&group.name, None))),
        ];
        Reply::fields(counts.into_iter().chain(progress(&extent, &group)))
    });
    Ok(Reply::Array(groups.collect()))
}

pub fn stream(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let mut stream = open(cx, &args[2])?;
    let count = match &args[3..] {
        [] => None,
        [full] if is(full, "full") => Some(USUAL_COUNT),
        [full, word, count] if is(full, "full") && is(word, "count") => {
            Some(match integer(count)? {
                0 => usize::MAX,
                count => usize::try_from(count).unwrap_or(USUAL_COUNT),
            })
        }
        _ => return Err(Failure::subcommand(args)),
    };
    let (extent, groups) = (Extent::of(&mut stream), stream.groups());
    let mut fields = vec![
        ("length", Reply::count(extent.len)),
        // Each entry is a key of its own in the directory's tree.
        ("radix-tree-keys", Reply::count(extent.len)),
        ("radix-tree-nodes", Reply::count(extent.len)),
        ("last-generated-id", ids::reply(extent.state.last_id)),
        ("max-deleted-entry-id", ids::reply(extent.state.max_deleted_id)),
        ("entries-added", Reply::count(extent.state.entries_added)),
        ("recorded-first-entry-id", ids::reply(extent.first.unwrap_or_default())),
    ];
    if let Some(count) = count {
        let first = stream.ids(ids::ALL, Order::Ascending, count);
        fields.push(("entries", Reply::Array(ids::entries(&mut stream, &first)?)));
        let groups = groups.iter().map(|group| in_full(&mut stream, &extent, group, count));
        fields.push(("groups", Reply::Array(groups.collect())));
    } else {
        let edges = Vec::from_iter(extent.first.into_iter().chain(stream.edge(Order::Descending)));
        let mut edges = ids::entries(&mut stream, &edges)?.into_iter();
        fields.push(("groups", Reply::count(groups.len())));
        fields.extend(
            ["first-entry", "last-entry"].map(|name| (name, edges.next().unwrap_or(Reply::Null))),
        );
    }
    Ok(Reply::fields(fields))
}

fn in_full(stream: &mut Stream, extent: &Extent, group: &Group, count: usize) -> Reply {
    let consumers = stream.consumers(&group.name);
    let mut pending = |owner: Option<&[u8]>| {
        let describe = |PendingEntry { id, consumer, delivered, deliveries }| {
            let consumer = owner.is_none().then_some(Reply::Bulk(consumer));
            let numbers = [delivered, deliveries].map(Reply::count);
            Reply::Array([ids::reply(id)].into_iter().chain(consumer).chain(numbers).collect())
        };
        let entries = stream.pending(&group.name, owner, ids::ALL, Order::Ascending, count);
        [
            ("pel-count", Reply::count(stream.pending_count(&group.name, owner))),
            ("pending", Reply::Array(entries.into_iter().map(describe).collect())),
        ]
    };
    let own = [("name", Reply::Bulk(group.name.clone()))].into_iter();
    let own = own.chain(progress(extent, group)).chain(pending(None));
    let consumers = consumers.into_iter().map(|consumer| {
        let own = [
            ("name", Reply::Bulk(consumer.name.clone())),
            ("seen-time", Reply::count(consumer.seen)),
        ];
        Reply::fields(own.into_iter().chain(pending(Some(&consumer.name))))
    });
    Reply::fields(own.chain([("consumers", Reply::Array(consumers.collect()))]))
}
