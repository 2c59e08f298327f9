//! Commands on keys of any type, and on the whole key space.

use bytes::Bytes;

use super::{Context, is};
use crate::glob::Glob;
use crate::number::integer;
use crate::reply::{Failure, Outcome, Reply};

const NO_SUCH_KEY: Failure = Failure::new("ERR no such key");

pub fn del(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let deleted = args[1..].iter().map(|key| Ok(i64::from(cx.txn.delete(key)?)));
    deleted.sum::<Outcome<i64>>().map(Reply::Integer)
}

pub fn exists(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let found = args[1..].iter().map(|key| Ok(i64::from(cx.txn.meta(key)?.is_some())));
    found.sum::<Outcome<i64>>().map(Reply::Integer)
}

pub fn type_of(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(Reply::Status(if cx.txn.meta(&args[1])?.is_some() { "string" } else { "none" }))
}

pub fn rename(cx: &mut Context, args: &[Bytes]) -> Outcome {
    if cx.txn.rename(&args[1], &args[2])? { Ok(Reply::OK) } else { Err(NO_SUCH_KEY) }
}

pub fn renamenx(cx: &mut Context, args: &[Bytes]) -> Outcome {
    cx.txn.meta(&args[1])?.ok_or(NO_SUCH_KEY)?;
    Ok((cx.txn.meta(&args[2])?.is_none() && cx.txn.rename(&args[1], &args[2])?).into())
}

pub fn dbsize(cx: &mut Context, _: &[Bytes]) -> Outcome {
    Ok(Reply::count(cx.txn.key_count()))
}

pub fn flush(cx: &mut Context, args: &[Bytes]) -> Outcome {
    match &args[1..] {
        [] => {}
        [mode] if is(mode, "sync") || is(mode, "async") => {}
        _ => return Err(Failure::SYNTAX),
    }
    cx.txn.clear();
    Ok(Reply::OK)
}

pub fn keys(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let glob = Glob::new(&args[1]);
    let mut found = Vec::new();
    cx.txn.scan(None, |key, _| {
        if glob.matches(key) {
            found.push(Reply::Bulk(Bytes::copy_from_slice(key)));
        }
        true
    })?;
    Ok(Reply::Array(found))
}

pub fn scan(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let cursor = str::from_utf8(&args[1]).ok().and_then(|text| text.parse().ok());
    let cursor: u64 = cursor.ok_or(Failure::new("ERR invalid cursor"))?;
    let (mut pattern, mut count, mut wants_strings) = (&b"*"[..], 10, true);
    for option in args[2..].chunks(2) {
        match option {
            [name, value] if is(name, "match") => pattern = value,
            [name, value] if is(name, "type") => wants_strings = is(value, "string"),
            [name, value] if is(name, "count") => count = integer(value)?,
            _ => return Err(Failure::SYNTAX),
        }
        if count < 1 {
            return Err(Failure::SYNTAX);
        }
    }

    // A forgotten cursor starts again: SCAN may repeat keys, but may not miss one.
    let after = cx.server.cursors.lock().last_key(cursor);
    let glob = Glob::new(pattern);
    let (mut found, mut last, mut resume) = (Vec::new(), None, None);
    cx.txn.scan(after.as_deref(), |key, _| {
        if last.is_some() {
            resume = last.take();
            return false;
        }
        if wants_strings && glob.matches(key) {
            found.push(Reply::Bulk(Bytes::copy_from_slice(key)));
        }
        count -= 1;
        last = (count == 0).then(|| Bytes::copy_from_slice(key));
        true
    })?;
    // If this run is discarded, its cursor is never used and ages out.
    let next = resume.map_or(0, |key| cx.server.cursors.lock().issue(key));
    Ok(Reply::Array(vec![Reply::bulk(next.to_string()), Reply::Array(found)]))
}
