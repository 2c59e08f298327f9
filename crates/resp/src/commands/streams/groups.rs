//! XGROUP, which makes and removes groups and their consumers.

use bytes::Bytes;
use tacit_db::{Consumer, Group, MAX_GROUP_NAME_BYTES, Stream};

use super::{counted, ids};
use crate::commands::Context;
use crate::commands::pubsub::Class;
use crate::protocol::{EXCERPT_BYTES, Failure, Outcome, Reply, excerpt, integer, is};

const NO_KEY: Failure = Failure::new(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use the \
     MKSTREAM option to create an empty stream automatically.",
);

pub(super) fn check_name(name: &[u8]) -> Outcome<()> {
    let text = "ERR the name of a group or a consumer is longer than the limit of 1,024 bytes";
    if name.len() > MAX_GROUP_NAME_BYTES { Err(Failure::new(text)) } else { Ok(()) }
}

fn quoting_two(before: &str, one: &[u8], between: &str, other: &[u8], after: &str) -> Failure {
    let [one, other] = [one, other].map(|word| excerpt(word, EXCERPT_BYTES));
    Failure::Command(
        [before.as_bytes(), one, between.as_bytes(), other, b"'", after.as_bytes()].concat().into(),
    )
}

/// For a command that cannot tell which is missing.
pub(super) fn no_group(key: &[u8], group: &[u8], after: &str) -> Failure {
    quoting_two("NOGROUP No such key '", key, "' or consumer group '", group, after)
}

/// The group that `args[3]` names, in the stream at `args[2]`.
pub(super) fn named_group(stream: &mut Stream, args: &[Bytes]) -> Outcome<Group> {
    let missing = || {
        quoting_two("NOGROUP No such consumer group '", &args[3], "' for key name '", &args[2], "")
    };
    stream.group(&args[3]).ok_or_else(missing)
}

/// Notes that a consumer is at work, and makes it if it is new.
pub(super) fn see_consumer(
    cx: &mut Context,
    key: &[u8],
    group: &[u8],
    name: &Bytes,
) -> tacit_db::Result<()> {
    let seen = cx.txn.now();
    let mut stream = cx.txn.stream(key)?;
    let is_new = !stream.has_consumer(group, name);
    stream.put_consumer(group, &Consumer { name: name.clone(), seen });
    counted(cx, "xgroup-createconsumer", key, is_new.into());
    Ok(())
}

fn open<'t, 'a>(
    cx: &'t mut Context<'_, 'a>,
    key: &[u8],
    may_make: bool,
) -> Outcome<Stream<'t, 'a>> {
    let mut stream = cx.txn.stream(key)?;
    stream.may_write(2);
    if may_make || stream.exists() { Ok(stream) } else { Err(NO_KEY) }
}

/// CREATE and SETID.
pub fn position(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let creates = cx.name == "xgroup|create";
    let (mut may_make, mut entries_read, mut words) = (false, None, args[5..].iter());
    while let Some(word) = words.next() {
        match words.as_slice() {
            _ if creates && is(word, "mkstream") => may_make = true,
            [count, ..] if is(word, "entriesread") => {
                entries_read = match integer(count)? {
                    ..-1 => {
                        return Err(Failure::new(
                            "ERR value for ENTRIESREAD must be positive or -1",
                        ));
                    }
                    count => u64::try_from(count).ok(),
                };
                words.next();
            }
            _ => return Err(Failure::subcommand(args)),
        }
    }
    check_name(&args[3])?;
    let mut stream = open(cx, &args[2], may_make)?;
    if !creates {
        named_group(&mut stream, args)?;
    }
    let last_id = match &args[4][..] {
        _ if args.len() > 8 => return Err(Failure::subcommand(args)),
        b"$" => stream.last_id(),
        word if creates => ids::exact(word)?,
        word => ids::bound(word, 0)?,
    };
    if creates && stream.group(&args[3]).is_some() {
        return Err(Failure::new("BUSYGROUP Consumer Group name already exists"));
    }
    stream.put_group(&Group { name: args[3].clone(), last_id, entries_read });
    cx.notify(Class::Stream, if creates { "xgroup-create" } else { "xgroup-setid" }, &args[2]);
    Ok(Reply::OK)
}

pub fn destroy(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let mut stream = open(cx, &args[2], false)?;
    let removed = stream.group(&args[3]).map(|group| stream.remove_group(&group.name));
    Ok(counted(cx, "xgroup-destroy", &args[2], removed.is_some().into()))
}

pub fn create_consumer(cx: &mut Context, args: &[Bytes]) -> Outcome {
    check_name(&args[4])?;
    let mut stream = open(cx, &args[2], false)?;
    let group = named_group(&mut stream, args)?;
    let is_new = !stream.has_consumer(&group.name, &args[4]);
    if is_new {
        see_consumer(cx, &args[2], &group.name, &args[4])?;
    }
    Ok(is_new.into())
}

pub fn delete_consumer(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let mut stream = open(cx, &args[2], false)?;
    let group = named_group(&mut stream, args)?;
    if !stream.has_consumer(&group.name, &args[4]) {
        return Ok(Reply::Integer(0));
    }
    let pending = stream.remove_consumer(&group.name, &args[4]);
    cx.notify(Class::Stream, "xgroup-delconsumer", &args[2]);
    Ok(Reply::count(pending))
}
