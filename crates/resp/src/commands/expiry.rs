//! The EXPIRE, TTL and PERSIST family.

use bytes::Bytes;

use super::Context;
use super::keys::dummy_write;
use super::pubsub::Class;
use crate::protocol::{Failure, Outcome, Reply, integer, is};

/// How a command counts time: in which unit, and from now or from 1970.
#[derive(Clone, Copy, PartialEq)]
pub struct Scale {
    unit_ms: u16,
    from_now: bool,
}

impl Scale {
    const SECONDS: Scale = Scale { unit_ms: 1000, from_now: true };
    const MILLISECONDS: Scale = Scale { unit_ms: 1, from_now: true };
    const UNIX_SECONDS: Scale = Scale { unit_ms: 1000, from_now: false };
    const UNIX_MILLISECONDS: Scale = Scale { unit_ms: 1, from_now: false };

    /// The scale that a command's name implies.
    pub fn of_command(name: &str) -> Scale {
        match name {
            "pexpire" | "pttl" | "psetex" => Scale::MILLISECONDS,
            "expireat" | "expiretime" => Scale::UNIX_SECONDS,
            "pexpireat" | "pexpiretime" => Scale::UNIX_MILLISECONDS,
            _ => Scale::SECONDS,
        }
    }

    /// The scale that an option of SET or GETEX names.
    pub fn of_option(word: &[u8]) -> Option<Scale> {
        let options = [
            ("ex", Scale::SECONDS),
            ("px", Scale::MILLISECONDS),
            ("exat", Scale::UNIX_SECONDS),
            ("pxat", Scale::UNIX_MILLISECONDS),
        ];
        options.into_iter().find(|(name, _)| is(word, name)).map(|(_, scale)| scale)
    }

    /// As `deadline`, for the commands that refuse an amount below one.
    pub fn positive_deadline(self, cx: &Context, amount: &[u8]) -> Outcome<u64> {
        match integer(amount)? {
            amount @ 1.. => self.deadline(cx, amount),
            _ => Err(invalid_time(cx)),
        }
    }

    /// The Unix millisecond that `amount` means, or zero for one before 1970.
    fn deadline(self, cx: &Context, amount: i64) -> Outcome<u64> {
        let deadline = amount
            .checked_mul(self.unit_ms.into())
            .and_then(|ms| ms.checked_add_unsigned(self.origin(cx)))
            .ok_or_else(|| invalid_time(cx))?;
        Ok(u64::try_from(deadline).unwrap_or(0))
    }

    fn origin(self, cx: &Context) -> u64 {
        if self.from_now { cx.txn.now() } else { 0 }
    }
}

pub fn invalid_time(cx: &Context) -> Failure {
    Failure::Command(format!("ERR invalid expire time in '{}' command", cx.name).into())
}

/// EXPIRE, PEXPIRE, EXPIREAT and PEXPIREAT.
pub fn expire(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let [nx, xx, gt, lt] = conditions(&args[3..])?;
    let deadline = Scale::of_command(cx.name).deadline(cx, integer(&args[2])?)?;
    dummy_write(cx.txn, &args[1])?;
    let Some(meta) = cx.txn.meta(&args[1])? else { return Ok(false.into()) };
    let refused = match meta.expiry {
        None => xx || gt,
        Some(current) => nx || (gt && deadline <= current) || (lt && deadline >= current),
    };
    Ok((!refused && set(cx, &args[1], Some(deadline))?).into())
}

/// Sets or removes a key's expiry, and returns whether the key exists.
pub fn set(cx: &mut Context, key: &[u8], expiry: Option<u64>) -> Outcome<bool> {
    let exists = cx.txn.set_expiry(key, expiry)?;
    if exists {
        let has_passed = expiry.map(|expiry| expiry <= cx.txn.now());
        let event =
            has_passed.map_or("persist", |has_passed| if has_passed { "del" } else { "expire" });
        cx.notify(Class::Generic, event, key);
    }
    Ok(exists)
}

/// Which of NX, XX, GT and LT are given.
fn conditions(words: &[Bytes]) -> Outcome<[bool; 4]> {
    let mut given = [false; 4];
    for word in words {
        let index = ["nx", "xx", "gt", "lt"].iter().position(|name| is(word, name));
        given[index.ok_or_else(|| Failure::quoting("ERR Unsupported option ", word, ""))?] = true;
    }
    let [nx, xx, gt, lt] = given;
    if nx && (xx || gt || lt) {
        Err(Failure::new("ERR NX and XX, GT or LT options at the same time are not compatible"))
    } else if gt && lt {
        Err(Failure::new("ERR GT and LT options at the same time are not compatible"))
    } else {
        Ok(given)
    }
}

/// TTL, PTTL, EXPIRETIME and PEXPIRETIME.
pub fn ttl(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let Some(meta) = cx.txn.meta(&args[1])? else { return Ok(Reply::Integer(-2)) };
    let Some(expiry) = meta.expiry else { return Ok(Reply::Integer(-1)) };
    let scale = Scale::of_command(cx.name);
    let unit = u64::from(scale.unit_ms);
    Ok(Reply::count(expiry.saturating_sub(scale.origin(cx)).saturating_add(unit / 2) / unit))
}

pub fn persist(cx: &mut Context, args: &[Bytes]) -> Outcome {
    dummy_write(cx.txn, &args[1])?;
    let expires = cx.txn.meta(&args[1])?.is_some_and(|meta| meta.expiry.is_some());
    Ok((expires && set(cx, &args[1], None)?).into())
}
