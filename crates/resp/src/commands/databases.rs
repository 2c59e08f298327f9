//! Commands on whole databases, and between two.

use bytes::Bytes;
use tacit_db::{DATABASES, Error};

use super::Context;
use super::keys::dummy_write;
use super::pubsub::Class;
use crate::protocol::{Failure, Outcome, Reply, integer, is};

const SAME_OBJECT: Failure = Failure::new("ERR source and destination objects are the same");

fn small_integer(word: &[u8]) -> Outcome<i32> {
    i32::try_from(integer(word)?).map_err(|_| {
        Failure::new("ERR value is out of range, value must between -2147483648 and 2147483647")
    })
}

fn in_range(number: i32) -> Outcome<u8> {
    u8::try_from(number)
        .ok()
        .filter(|&number| number < DATABASES)
        .ok_or(Error::NoSuchDatabase.into())
}

/// A database's number.
pub fn number(word: &[u8]) -> Outcome<u8> {
    in_range(small_integer(word)?)
}

pub fn dbsize(cx: &mut Context, _: &[Bytes]) -> Outcome {
    Ok(Reply::count(cx.txn.key_count()))
}

/// FLUSHDB and FLUSHALL.
pub fn flush(cx: &mut Context, args: &[Bytes]) -> Outcome {
    match &args[1..] {
        [] => {}
        [mode] if is(mode, "sync") || is(mode, "async") => {}
        _ => return Err(Failure::SYNTAX),
    }
    if cx.txn.is_step() {
        return Err(Failure::new("ERR an interactive transaction cannot delete every key"));
    }
    if cx.name == "flushall" {
        cx.txn.clear()
    } else {
        cx.txn.clear_database()
    }
    Ok(Reply::OK)
}

pub fn swapdb(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let one = small_integer(&args[1]).map_err(|_| Failure::new("ERR invalid first DB index"))?;
    let other = small_integer(&args[2]).map_err(|_| Failure::new("ERR invalid second DB index"))?;
    let (one, other) = (in_range(one)?, in_range(other)?);
    if cx.txn.is_step() {
        return Err(Failure::new("ERR an interactive transaction cannot swap databases"));
    }
    cx.txn.swap_databases(one, other)?;
    Ok(Reply::OK)
}

/// Runs `act` with another database chosen.
fn within<T>(
    cx: &mut Context,
    database: u8,
    act: impl FnOnce(&mut Context) -> Outcome<T>,
) -> Outcome<T> {
    let own = cx.txn.database();
    cx.txn.select(database)?;
    let result = act(cx);
    cx.txn.select(own)?;
    result
}

/// Whether a key exists, at the cost of writing it.
fn is_taken(cx: &mut Context, key: &[u8]) -> Outcome<bool> {
    cx.txn.may_write(key)?;
    Ok(cx.txn.meta(key)?.is_some())
}

pub fn move_key(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (key, database) = (&args[1], number(&args[2])?);
    if database == cx.txn.database() {
        return Err(SAME_OBJECT);
    }
    if within(cx, database, |cx| is_taken(cx, key))? {
        dummy_write(cx.txn, key)?;
        return Ok(false.into());
    }
    let is_moved = cx.txn.move_to(key, database)?;
    if is_moved {
        cx.events.notify(Class::New, "new", database, key);
        cx.notify(Class::Generic, "move_from", key);
        cx.events.notify(Class::Generic, "move_to", database, key);
    }
    Ok(is_moved.into())
}

pub fn copy(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (from, to, own) = (&args[1], &args[2], cx.txn.database());
    let (mut database, mut replaces, mut words) = (own, false, args[3..].iter());
    while let Some(word) = words.next() {
        match words.as_slice() {
            _ if is(word, "replace") => replaces = true,
            [value, ..] if is(word, "db") => (database, _) = (number(value)?, words.next()),
            _ => return Err(Failure::SYNTAX),
        }
    }
    if database == own && from == to {
        return Err(SAME_OBJECT);
    }
    let existed = within(cx, database, |cx| is_taken(cx, to))?;
    let expiry = cx.txn.meta(from)?.and_then(|meta| meta.expiry);
    let Some(whole) = cx.txn.whole(from)?.filter(|_| replaces || !existed) else {
        return Ok(false.into());
    };
    within(cx, database, |cx| {
        cx.txn.set_whole(to, whole, expiry)?;
        if database != own {
            cx.notify(Class::New, "new", to);
        }
        cx.notify(Class::Generic, "copy_to", to);
        Ok(true.into())
    })
}
