//! The counts that the commands on collections take.

use bytes::Bytes;
use tacit_db::{Draw, Order};

use super::Context;
use crate::protocol::{Failure, Outcome, integer, is, parse_integer, timeout};

/// Bounds the reply to a negative count, which no collection's size does.
const MAX_REPEATING: u64 = 1 << 20;

/// A last word that may be left out.
pub fn optional(words: &[Bytes]) -> Outcome<Option<&Bytes>> {
    if words.len() > 1 { Err(Failure::SYNTAX) } else { Ok(words.first()) }
}

/// A count of at least `least`. Anything else gets the one refusal.
pub fn at_least(least: usize, word: &[u8], refusal: &'static str) -> Outcome<usize> {
    let count = parse_integer(word).and_then(|count| usize::try_from(count).ok());
    count.filter(|&count| count >= least).ok_or(Failure::new(refusal))
}

/// Whether the last word, which may be left out, is given. It can only be `name`.
pub fn has_option(words: &[Bytes], name: &str) -> Outcome<bool> {
    match optional(words)? {
        Some(option) if !is(option, name) => Err(Failure::SYNTAX),
        option => Ok(option.is_some()),
    }
}

/// How many to pop, which may be none.
pub fn positive(word: &[u8]) -> Outcome<usize> {
    at_least(0, word, "ERR value is out of range, must be positive")
}

/// How many keys follow.
pub fn keys(word: &[u8]) -> Outcome<usize> {
    at_least(1, word, "ERR numkeys should be greater than 0")
}

/// How many to pick at random. A negative count allows repeats.
pub fn draw(word: &[u8]) -> Outcome<Draw> {
    match integer(word)? {
        count @ 0.. => Ok(Draw::Distinct(count as usize)),
        count if count.unsigned_abs() <= MAX_REPEATING => Ok(Draw::Repeating(-count as usize)),
        _ => Err(Failure::new("ERR value is out of range, at most 1048576 picks may repeat")),
    }
}

/// Parses `NAME [timeout] numkeys key... END [COUNT count]`, where `ends` names the first end and the last.
pub fn multi_pop<'a>(
    cx: &Context,
    args: &'a [Bytes],
    ends: [&str; 2],
) -> Outcome<(&'a [Bytes], Order, usize)> {
    let (limit, words) = args[1..].split_at(cx.name.starts_with('b').into());
    let Some((keys, [end, options @ ..])) = words[1..].split_at_checked(keys(&words[0])?) else {
        return Err(Failure::SYNTAX);
    };
    let order = match ends.map(|name| is(end, name)) {
        [true, _] => Order::Ascending,
        [_, true] => Order::Descending,
        _ => return Err(Failure::SYNTAX),
    };
    let (count, rest) = match options {
        [name, count, rest @ ..] if is(name, "count") => {
            (at_least(1, count, "ERR count should be greater than 0")?, rest)
        }
        rest => (1, rest),
    };
    if !rest.is_empty() {
        return Err(Failure::SYNTAX);
    }
    limit.iter().try_for_each(|limit| timeout(limit).map(drop))?;
    Ok((keys, order, count))
}
