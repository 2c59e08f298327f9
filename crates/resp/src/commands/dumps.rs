//! DUMP and RESTORE, in the format of Redis.

use bytes::Bytes;

use super::Context;
use super::expiry::invalid_time;
use super::pubsub::Class;
use crate::protocol::{Failure, Outcome, Reply, integer, is};

pub fn dump(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(cx.txn.whole(&args[1])?.map(|whole| tacit_rdb::dump(&whole)).into())
}

/// What a client is told of a payload that cannot be read.
pub(super) fn refusal(error: &tacit_rdb::Error) -> Failure {
    match error {
        tacit_rdb::Error::Payload => Failure::new("ERR DUMP payload version or checksum are wrong"),
        _ => Failure::new("ERR Bad data format"),
    }
}

pub fn restore(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (key, mut words) = (&args[1], args[4..].iter());
    // No key is evicted, so its idle time or frequency is only checked.
    let (mut replaces, mut is_absolute, mut has_idle, mut has_frequency) =
        (false, false, false, false);
    while let Some(word) = words.next() {
        let mut value = || words.next().ok_or(Failure::SYNTAX).and_then(|value| integer(value));
        if is(word, "replace") {
            replaces = true;
        } else if is(word, "absttl") {
            is_absolute = true;
        } else if is(word, "idletime") && !has_frequency {
            has_idle = true;
            if value()? < 0 {
                return Err(Failure::new("ERR Invalid IDLETIME value, must be >= 0"));
            }
        } else if is(word, "freq") && !has_idle {
            has_frequency = true;
            if !(0..=255).contains(&value()?) {
                return Err(Failure::new("ERR Invalid FREQ value, must be >= 0 and <= 255"));
            }
        } else {
            return Err(Failure::SYNTAX);
        }
    }
    let existed = cx.txn.meta(key)?.is_some();
    if existed && !replaces {
        return Err(Failure::new("BUSYKEY Target key name already exists."));
    }
    let expiry = match integer(&args[2])? {
        ..0 => return Err(Failure::new("ERR Invalid TTL value, must be >= 0")),
        0 => None,
        time => {
            let origin = if is_absolute { 0 } else { cx.txn.now() };
            Some(time.checked_add_unsigned(origin).ok_or_else(|| invalid_time(cx))?.cast_unsigned())
        }
    };
    let whole = tacit_rdb::restore(&args[3]).map_err(|error| refusal(&error))?;
    cx.txn.set_whole(key, whole, expiry)?;
    if expiry.is_none_or(|expiry| expiry > cx.txn.now()) {
        cx.notify(Class::Generic, "restore", key);
    } else if existed {
        cx.notify(Class::Generic, "del", key);
    }
    Ok(Reply::OK)
}
