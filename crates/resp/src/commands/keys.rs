//! Commands on keys of any type, and on the whole key space.

use bytes::Bytes;
use tacit_db::{Kind, Txn, gather};

use super::Context;
use super::pubsub::Class;
use super::scan::{self, Page};
use crate::protocol::{Failure, Glob, Outcome, Reply, integer, is};

pub const NO_SUCH_KEY: Failure = Failure::new("ERR no such key");

pub fn del(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let deleted = args[1..].iter().map(|key| Ok(i64::from(delete(cx, key)?)));
    deleted.sum::<Outcome<i64>>().map(Reply::Integer)
}

/// Returns whether the key existed.
pub fn delete(cx: &mut Context, key: &[u8]) -> Outcome<bool> {
    let existed = cx.txn.delete(key)?;
    if existed {
        cx.notify(Class::Generic, "del", key);
    }
    Ok(existed)
}

pub fn exists(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let found = args[1..].iter().map(|key| Ok(i64::from(cx.txn.meta(key)?.is_some())));
    found.sum::<Outcome<i64>>().map(Reply::Integer)
}

pub fn type_of(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(Reply::Status(cx.txn.meta(&args[1])?.map_or("none", |meta| type_name(meta.kind))))
}

fn type_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Hash => "hash",
        Kind::List => "list",
        Kind::Set => "set",
        Kind::SortedSet => "zset",
        Kind::Stream => "stream",
        _ => "string",
    }
}

pub fn rename(cx: &mut Context, args: &[Bytes]) -> Outcome {
    if !cx.txn.rename(&args[1], &args[2])? {
        return Err(NO_SUCH_KEY);
    } else if args[1] != args[2] {
        cx.notify(Class::Generic, "rename_from", &args[1]);
        cx.notify(Class::Generic, "rename_to", &args[2]);
    }
    Ok(Reply::OK)
}

pub fn renamenx(cx: &mut Context, args: &[Bytes]) -> Outcome {
    if cx.txn.meta(&args[1])?.is_some() && cx.txn.meta(&args[2])?.is_some() {
        gather(args[1..].iter().map(|key| dummy_write(cx.txn, key)))?;
        return Ok(false.into());
    }
    rename(cx, args).map(|_| true.into())
}

/// Changes nothing, at the cost of moving `key` or setting its expiry. An interactive transaction
/// pays for the changes that it asks for, so a command that may not make one calls this.
pub fn dummy_write(txn: &mut Txn<'_>, key: &[u8]) -> tacit_db::Result<()> {
    txn.rename(key, key).map(drop)
}

pub fn randomkey(cx: &mut Context, _: &[Bytes]) -> Outcome {
    Ok(cx.txn.random_key(cx.seed).into())
}

/// The subcommands of OBJECT. Nothing is shared, packed by its size or evicted.
pub fn object(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let Some(meta) = cx.txn.meta(&args[2])? else { return Ok(Reply::Null) };
    match (cx.name, meta.kind) {
        ("object|refcount", _) => Ok(Reply::Integer(1)),
        ("object|idletime", _) => Ok(Reply::Integer(0)),
        ("object|freq", _) => Err(Failure::new(
            "ERR An LFU maxmemory policy is not selected, access frequency not tracked. Please note that \
             when switching between policies at runtime LRU and LFU data will take some time to adjust.",
        )),
        (_, Kind::Hash | Kind::Set) => Ok(Reply::bulk("hashtable")),
        (_, Kind::List) => Ok(Reply::bulk("quicklist")),
        (_, Kind::SortedSet) => Ok(Reply::bulk("skiplist")),
        (_, Kind::Stream) => Ok(Reply::bulk("stream")),
        _ => Ok(Reply::bulk("raw")),
    }
}

pub fn memory_usage(cx: &mut Context, args: &[Bytes]) -> Outcome {
    for option in args[3..].chunks(2) {
        match option {
            [name, count] if is(name, "samples") && integer(count)? >= 0 => {}
            _ => return Err(Failure::SYNTAX),
        }
    }
    Ok(cx.txn.footprint(&args[2])?.map_or(Reply::Null, Reply::count))
}

pub fn keys(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let glob = Glob::new(&args[1]);
    let mut found = Vec::new();
    cx.txn.scan(None, |key, _| {
        if cx.caller.may_list(key) && glob.matches(key) {
            found.push(Reply::Bulk(Bytes::copy_from_slice(key)));
        }
        true
    })?;
    Ok(Reply::Array(found))
}

pub fn scan(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let mut page = Page::parse(cx, scan::cursor(&args[1])?, &args[2..], true)?;
    let wanted = page.type_name;
    cx.txn.scan(page.after().as_deref(), |key, meta| {
        let has_type = wanted.is_none_or(|name| is(name, type_name(meta.kind)));
        // Other users' keys must leave no trace in the pages or the cursors.
        !cx.caller.may_list(key)
            || page.offer(key, || has_type.then(|| Reply::Bulk(Bytes::copy_from_slice(key))))
    })?;
    Ok(scan::reply(page.next_cursor(cx), page.items))
}

/// The handler, on a store, of the commands that only a cluster has.
pub fn needs_cluster(cx: &mut Context, _: &[Bytes]) -> Outcome {
    Err(Failure::Command(format!("ERR only a cluster has the '{}' command", cx.name).into()))
}
