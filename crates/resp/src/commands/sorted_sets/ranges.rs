//! Commands on a sorted set's members between two ranks, scores or names.

use std::ops::Bound::{self, Excluded, Included, Unbounded};

use bytes::Bytes;
use tacit_db::{Between, Order, Score, Scored, SortedSet};

use super::{listing, order};
use crate::commands::Context;
use crate::commands::pubsub::Class;
use crate::protocol::{Failure, Outcome, Reply, integer, is};

/// What a command's two bounds are.
#[derive(Clone, Copy, PartialEq, Eq)]
enum By {
    Rank,
    Score,
    Name,
}

impl By {
    /// The one that a command's name implies.
    fn of(cx: &Context) -> By {
        match cx.name {
            name if name.contains("lex") => By::Name,
            name if name.contains("score") || name == "zcount" => By::Score,
            _ => By::Rank,
        }
    }
}

enum Range<'a> {
    Ranks(i64, i64),
    Between(Between<'a>),
}

impl<'a> Range<'a> {
    fn parse(by: By, min: &'a [u8], max: &'a [u8]) -> Outcome<Self> {
        Ok(match by {
            By::Rank => Range::Ranks(integer(min)?, integer(max)?),
            By::Score | By::Name => Range::Between(between(by, min, max)?),
        })
    }

    /// Ranks take no notice of `skip` and `limit`.
    fn read(&self, set: &mut SortedSet, order: Order, skip: usize, limit: usize) -> Vec<Scored> {
        match *self {
            Range::Ranks(first, last) => set.range_by_rank(first, last, order),
            Range::Between(between) => set.range(between, order, skip, limit),
        }
    }
}

fn between<'a>(by: By, min: &'a [u8], max: &'a [u8]) -> Outcome<Between<'a>> {
    if by == By::Score {
        return Ok(Between::Scores(score_bound(min)?, score_bound(max)?));
    }
    let (lower, upper) = (name_bound(min)?, name_bound(max)?);
    let is_empty = min == b"+" || max == b"-";
    Ok(Between::Names(lower, if is_empty { Excluded(b"") } else { upper }))
}

/// Redis is more lenient here than with a score: space may lead, nothing is zero, and a number out
/// of range is rounded.
fn score_bound(text: &[u8]) -> Outcome<Bound<Score>> {
    let exclusive = text.strip_prefix(b"(");
    let number = match exclusive.unwrap_or(text) {
        [] => Some(0.0),
        text => str::from_utf8(text.trim_ascii_start()).ok().and_then(|text| text.parse().ok()),
    };
    let score = number.and_then(Score::new).ok_or(Failure::new("ERR min or max is not a float"))?;
    Ok(if exclusive.is_some() { Excluded(score) } else { Included(score) })
}

fn name_bound(text: &[u8]) -> Outcome<Bound<&[u8]>> {
    match text {
        b"-" | b"+" => Ok(Unbounded),
        [b'[', name @ ..] => Ok(Included(name)),
        [b'(', name @ ..] => Ok(Excluded(name)),
        _ => Err(Failure::new("ERR min or max not valid string range item")),
    }
}

/// Runs `key start stop [options]` of the ZRANGE family. Also returns whether scores are wanted.
fn query(cx: &mut Context, words: &[Bytes]) -> Outcome<(Vec<Scored>, bool)> {
    let is_store = cx.name == "zrangestore";
    // The older commands have their kind and direction in their names.
    let is_general = is_store || cx.name == "zrange";
    let (mut by, mut is_reversed) = (By::of(cx), cx.name.starts_with("zrev"));
    let (mut with_scores, mut skip, mut limit) = (false, 0, -1);
    let mut options = &words[3..];
    while let [option, rest @ ..] = options {
        options = rest;
        match rest {
            _ if is(option, "withscores") && !is_store => with_scores = true,
            [offset, count, rest @ ..] if is(option, "limit") => {
                (skip, limit, options) = (integer(offset)?, integer(count)?, rest);
            }
            _ if is_general && !is_reversed && is(option, "rev") => is_reversed = true,
            _ if is_general && by == By::Rank && is(option, "byscore") => by = By::Score,
            _ if is_general && by == By::Rank && is(option, "bylex") => by = By::Name,
            _ => return Err(Failure::SYNTAX),
        }
    }
    if by == By::Rank && limit != -1 {
        return Err(Failure::new(
            "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
        ));
    }
    if by == By::Name && with_scores {
        return Err(Failure::new(
            "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
        ));
    }
    let (min, max) = if is_reversed && by != By::Rank { (2, 1) } else { (1, 2) };
    let range = Range::parse(by, &words[min], &words[max])?;
    // A negative offset finds nothing, and a negative count is no limit.
    let limit = if skip < 0 { 0 } else { usize::try_from(limit).unwrap_or(usize::MAX) };
    let set = &mut cx.txn.sorted_set(&words[0])?;
    Ok((range.read(set, order(is_reversed), skip.max(0) as usize, limit), with_scores))
}

/// ZRANGE, and the older commands that it stands for.
pub fn zrange(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (found, with_scores) = query(cx, &args[1..])?;
    Ok(listing(found, with_scores))
}

pub fn zrangestore(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (found, _) = query(cx, &args[2..])?;
    super::store(cx, &args[1], &found)
}

/// ZCOUNT and ZLEXCOUNT.
pub fn zcount(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let between = between(By::of(cx), &args[2], &args[3])?;
    Ok(Reply::count(cx.txn.sorted_set(&args[1])?.count(between)))
}

/// ZREMRANGEBYRANK, ZREMRANGEBYSCORE and ZREMRANGEBYLEX.
pub fn zremrange(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let range = Range::parse(By::of(cx), &args[2], &args[3])?;
    let mut set = cx.txn.sorted_set(&args[1])?;
    let found = range.read(&mut set, Order::Ascending, 0, usize::MAX);
    set.remove_found(&found);
    cx.removed(Class::SortedSet, cx.name, &args[1], found.len())
}
