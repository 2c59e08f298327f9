//! Commands that read and write string values.

use bytes::Bytes;
use tacit_db::{Error, Kind, MAX_VALUE_BYTES, Txn, gather};

use super::Context;
use super::expiry::{self, Scale};
use super::keys::{self, dummy_write};
use super::pubsub::Class;
use crate::protocol::{Failure, Outcome, Reply, integer, is};

pub fn get(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(cx.txn.get(&args[1])?.into())
}

pub fn mget(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let values = args[1..].iter().map(|key| match cx.txn.get(key) {
        Err(Error::WrongType) => Ok(Reply::Null),
        value => value.map(Reply::from),
    });
    Ok(Reply::Array(gather(values)?))
}

/// The options of SET and GETEX.
#[derive(Default)]
struct Options<'a> {
    /// XX or NX: whether the key has to exist.
    must_exist: Option<bool>,
    get: bool,
    /// KEEPTTL for SET, PERSIST for GETEX.
    untimed: bool,
    time: Option<(Scale, &'a [u8])>,
}

impl<'a> Options<'a> {
    /// An option may be repeated, but not joined with its rival. `untimed` is that option's word.
    fn parse(words: &'a [Bytes], untimed: &str) -> Outcome<Options<'a>> {
        let mut options = Options::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            if is(word, "nx") && options.must_exist != Some(true) {
                options.must_exist = Some(false);
            } else if is(word, "xx") && options.must_exist != Some(false) {
                options.must_exist = Some(true);
            } else if is(word, "get") {
                options.get = true;
            } else if is(word, untimed) && options.time.is_none() {
                options.untimed = true;
            } else if let Some(scale) = Scale::of_option(word)
                && !options.untimed
                && options.time.is_none_or(|(earlier, _)| earlier == scale)
                && let Some(amount) = words.next()
            {
                options.time = Some((scale, amount));
            } else {
                return Err(Failure::SYNTAX);
            }
        }
        Ok(options)
    }

    fn expiry(&self, cx: &Context) -> Outcome<Option<u64>> {
        self.time.map(|(scale, amount)| scale.positive_deadline(cx, amount)).transpose()
    }
}

pub fn set(cx: &mut Context, args: &[Bytes]) -> Outcome {
    store(cx, &args[1], &args[2], Options::parse(&args[3..], "keepttl")?)
}

/// SETEX and PSETEX.
pub fn setex(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let time = Some((Scale::of_command(cx.name), &args[2][..]));
    store(cx, &args[1], &args[3], Options { time, ..Options::default() })
}

pub fn getset(cx: &mut Context, args: &[Bytes]) -> Outcome {
    store(cx, &args[1], &args[2], Options { get: true, ..Options::default() })
}

fn store(cx: &mut Context, key: &[u8], value: &Bytes, options: Options) -> Outcome {
    let mut expiry = options.expiry(cx)?;
    let old = if options.get { Some(cx.txn.get_for_update(key, value.len())?) } else { None };
    if let Some(must_exist) = options.must_exist
        && must_exist != cx.txn.meta(key)?.is_some()
    {
        return Ok(old.flatten().into());
    }
    if options.untimed {
        expiry = expiry_of(cx.txn, key)?;
    }
    cx.txn.set(key, value.clone(), expiry)?;
    cx.notify(Class::String, "set", key);
    if options.time.is_some() {
        cx.notify(Class::Generic, "expire", key);
    }
    Ok(old.map_or(Reply::OK, Reply::from))
}

pub fn mset(cx: &mut Context, args: &[Bytes]) -> Outcome {
    for [key, value] in pairs(cx, &args[1..])? {
        cx.txn.set(key, value.clone(), None)?;
        cx.notify(Class::String, "set", key);
    }
    Ok(Reply::OK)
}

pub fn msetnx(cx: &mut Context, args: &[Bytes]) -> Outcome {
    for [key, _] in pairs(cx, &args[1..])? {
        if cx.txn.meta(key)?.is_some() {
            return Ok(false.into());
        }
    }
    mset(cx, args)?;
    Ok(true.into())
}

/// Arguments that must come in twos.
pub fn pairs<'a>(cx: &Context, words: &'a [Bytes]) -> Outcome<&'a [[Bytes; 2]]> {
    match words.as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => Err(Failure::arity(cx.name)),
    }
}

pub fn getdel(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let value = cx.txn.get(&args[1])?;
    keys::delete(cx, &args[1])?;
    Ok(value.into())
}

pub fn getex(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let options = Options::parse(&args[2..], "persist")?;
    if options.get || options.must_exist.is_some() {
        return Err(Failure::SYNTAX);
    }
    if args.len() > 2 {
        dummy_write(cx.txn, &args[1])?;
    }
    let Some(value) = cx.txn.get(&args[1])? else { return Ok(Reply::Null) };
    let expiry = options.expiry(cx)?;
    // PERSIST on a key with no expiry is not a write, and must not break a WATCH.
    if expiry.is_some() || (options.untimed && expiry_of(cx.txn, &args[1])?.is_some()) {
        expiry::set(cx, &args[1], expiry)?;
    }
    Ok(Reply::Bulk(value))
}

pub fn strlen(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(Reply::count(len_of(cx.txn, &args[1])?))
}

pub fn getrange(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (start, end) = (integer(&args[2])?, integer(&args[3])?);
    let value = cx.txn.get(&args[1])?.unwrap_or_default();
    let len = value.len() as i64;
    let from_start = |index: i64| if index < 0 { (len + index).max(0) } else { index };
    let (first, last) = (from_start(start), from_start(end).min(len - 1));
    if first > last || (start < 0 && start > end) {
        return Ok(Reply::bulk(""));
    }
    // A slice would keep the whole value in memory until the reply is read.
    Ok(Reply::Bulk(Bytes::copy_from_slice(&value[first as usize..=last as usize])))
}

pub fn append(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let end = len_of(cx.txn, &args[1])?;
    overwrite(cx, &args[1], end, &args[2])
}

pub fn setrange(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let offset = usize::try_from(integer(&args[2])?)
        .map_err(|_| Failure::new("ERR offset is out of range"))?;
    if args[3].is_empty() {
        return strlen(cx, args);
    }
    overwrite(cx, &args[1], offset, &args[3])
}

/// Writes `patch` at `offset`, after zeros if the value is shorter, and answers with the length.
fn overwrite(cx: &mut Context, key: &[u8], offset: usize, patch: &[u8]) -> Outcome {
    let end = offset.saturating_add(patch.len());
    let len = len_of(cx.txn, key)?.max(end);
    if end > MAX_VALUE_BYTES {
        return Err(Failure::new("ERR string exceeds maximum allowed size (proto-max-bulk-len)"));
    }
    let old = cx.txn.get_for_update(key, len)?.unwrap_or_default();
    let mut value = vec![0; len];
    value[..old.len()].copy_from_slice(&old);
    value[offset..end].copy_from_slice(patch);
    update(cx.txn, key, value.into())?;
    cx.notify(Class::String, cx.name, key);
    Ok(Reply::count(len))
}

/// Stores `value` and keeps the key's expiry.
pub fn update(txn: &mut Txn<'_>, key: &[u8], value: Bytes) -> Outcome<()> {
    let expiry = expiry_of(txn, key)?;
    Ok(txn.set(key, value, expiry)?)
}

fn expiry_of(txn: &mut Txn<'_>, key: &[u8]) -> Outcome<Option<u64>> {
    Ok(txn.meta(key)?.and_then(|meta| meta.expiry))
}

/// The length of the string at `key`. Fails if the key holds something else.
pub fn len_of(txn: &mut Txn<'_>, key: &[u8]) -> Outcome<usize> {
    match txn.meta(key)? {
        Some(meta) if meta.kind != Kind::String => Err(Failure::WRONG_TYPE),
        meta => Ok(meta.map_or(0, |meta| meta.len)),
    }
}
