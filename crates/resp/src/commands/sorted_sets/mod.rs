//! Commands on sorted sets: here those on single members, and in the modules those on many.

pub mod algebra;
pub mod ranges;

use bytes::Bytes;
use tacit_db::{Between, Draw, Kind, Order, Score, Scored};

use super::counts::{self, positive};
use super::pubsub::Class;
use super::{Context, scan};
use crate::protocol::{Failure, Outcome, Reply, double_text, is, parse_double, timeout};

/// The options of ZADD.
#[derive(Default)]
struct Add {
    only_new: bool,
    only_old: bool,
    only_greater: bool,
    only_less: bool,
    counts_changes: bool,
    increments: bool,
}

impl Add {
    /// Takes the options from the start of `words`, and returns the scores and members after them.
    fn parse<'a>(&mut self, mut words: &'a [Bytes]) -> Outcome<Vec<(Score, &'a Bytes)>> {
        while let [word, rest @ ..] = words {
            let flags = [
                ("nx", &mut self.only_new),
                ("xx", &mut self.only_old),
                ("gt", &mut self.only_greater),
                ("lt", &mut self.only_less),
                ("ch", &mut self.counts_changes),
                ("incr", &mut self.increments),
            ];
            let Some((_, flag)) = flags.into_iter().find(|(name, _)| is(word, name)) else { break };
            (*flag, words) = (true, rest);
        }
        let (pairs @ [_, ..], []) = words.as_chunks() else { return Err(Failure::SYNTAX) };
        let conditions = [self.only_new, self.only_greater, self.only_less];
        let refusal = if self.only_new && self.only_old {
            "ERR XX and NX options at the same time are not compatible"
        } else if conditions.into_iter().filter(|&is_set| is_set).count() > 1 {
            "ERR GT, LT, and/or NX options at the same time are not compatible"
        } else if self.increments && pairs.len() > 1 {
            "ERR INCR option supports a single increment-element pair"
        } else {
            return pairs.iter().map(|[text, member]| Ok((score(text)?, member))).collect();
        };
        Err(Failure::new(refusal))
    }

    /// The score for a member that has `old`, or `None` if the options pass it over.
    fn decide(&self, old: Option<Score>, given: Score) -> Outcome<Option<Score>> {
        let old = match old {
            None => return Ok(Some(given).filter(|_| !self.only_old)),
            Some(_) if self.only_new => return Ok(None),
            Some(old) => old,
        };
        let new = if self.increments { Score::new(old.get() + given.get()) } else { Some(given) };
        let new = new.ok_or(Failure::new("ERR resulting score is not a number (NaN)"))?;
        let is_refused = self.only_greater && new <= old || self.only_less && new >= old;
        Ok(Some(new).filter(|_| !is_refused))
    }
}

fn score(text: &[u8]) -> Outcome<Score> {
    parse_double(text).and_then(Score::new).ok_or(Failure::new("ERR value is not a valid float"))
}

/// ZADD and ZINCRBY.
pub fn zadd(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let mut add = Add { increments: cx.name == "zincrby", ..Add::default() };
    let pairs = add.parse(&args[2..])?;
    let mut set = cx.txn.sorted_set(&args[1])?;
    // This refuses a member that is too long, before any is written.
    pairs.iter().try_for_each(|(_, member)| set.score(member).map(drop))?;
    let (mut counted, mut last, mut has_changed) = (0, None, false);
    for (given, member) in pairs {
        // Only an increment can fail, and it has a single member.
        let decided = add.decide(set.score(member)?, given);
        let old = set.update(member, |_| *decided.as_ref().unwrap_or(&None))?;
        last = decided?;
        let is_changed = last.is_some() && last != old;
        counted += i64::from(is_changed && (old.is_none() || add.counts_changes));
        has_changed |= is_changed;
    }
    if has_changed {
        cx.notify(Class::SortedSet, if add.increments { "zincr" } else { "zadd" }, &args[1]);
    }
    Ok(if add.increments { double(last) } else { Reply::Integer(counted) })
}

pub fn zrem(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let removed = cx.txn.sorted_set(&args[1])?.remove(&args[2..])?;
    cx.removed(Class::SortedSet, "zrem", &args[1], removed)
}

pub fn zscore(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(double(cx.txn.sorted_set(&args[1])?.score(&args[2])?))
}

pub fn zmscore(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let mut set = cx.txn.sorted_set(&args[1])?;
    let scores = args[2..].iter().map(|member| Ok(double(set.score(member)?)));
    scores.collect::<Outcome<_>>().map(Reply::Array)
}

pub fn zcard(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(Reply::count(cx.txn.sorted_set(&args[1])?.count(Between::ALL)))
}

/// ZRANK and ZREVRANK.
pub fn zrank(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let rank = cx.txn.sorted_set(&args[1])?.rank(&args[2], order(cx.name == "zrevrank"))?;
    Ok(rank.map_or(Reply::Null, Reply::count))
}

/// ZPOPMIN and ZPOPMAX.
pub fn zpop(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let count = counts::optional(&args[2..])?.map(|count| positive(count)).transpose()?;
    let found = pop_first(cx, &args[1..2], order(cx.name == "zpopmax"), count.unwrap_or(1))?;
    let popped = found.map(|(_, popped)| popped).unwrap_or_default();
    Ok(match count {
        Some(_) => listing(popped, true),
        None => Reply::Array(popped.into_iter().flat_map(pair).collect()),
    })
}

/// One attempt of BZPOPMIN or BZPOPMAX.
pub fn try_pop(cx: &mut Context, args: &[Bytes]) -> Outcome {
    timeout(&args[args.len() - 1])?;
    let found = pop_first(cx, &args[1..args.len() - 1], order(cx.name == "bzpopmax"), 1)?;
    Ok(found.map_or(Reply::NullArray, |(key, popped)| {
        Reply::Array(
            [Reply::Bulk(key)].into_iter().chain(popped.into_iter().flat_map(pair)).collect(),
        )
    }))
}

/// ZMPOP, and one attempt of BZMPOP.
pub fn zmpop(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (keys, order, count) = counts::multi_pop(cx, args, ["min", "max"])?;
    Ok(pop_first(cx, keys, order, count)?.map_or(Reply::NullArray, |(key, popped)| {
        let pairs = popped.into_iter().map(|scored| Reply::Array(pair(scored).into()));
        Reply::Array(vec![Reply::Bulk(key), Reply::Array(pairs.collect())])
    }))
}

/// Pops from the first of these sets that has any member, and says which it is.
fn pop_first(
    cx: &mut Context,
    keys: &[Bytes],
    order: Order,
    count: usize,
) -> Outcome<Option<(Bytes, Vec<Scored>)>> {
    // If all are missing, popping the last costs what a hit would.
    let Some((mut key, others)) = cx.keys_to_try(keys, Kind::SortedSet)?.split_last() else {
        return Ok(None);
    };
    for other in others {
        if cx.txn.meta(other)?.is_some() {
            key = other;
            break;
        }
    }
    let popped = cx.txn.sorted_set(key)?.pop(order, count);
    let event = if order == Order::Ascending { "zpopmin" } else { "zpopmax" };
    cx.removed(Class::SortedSet, event, key, popped.len())?;
    Ok((!popped.is_empty()).then(|| (key.clone(), popped)))
}

/// Makes a command's result the sorted set at `key`.
fn store(cx: &mut Context, key: &[u8], members: &[Scored]) -> Outcome {
    cx.store((Class::SortedSet, cx.name), (key, members.len()), |txn| {
        txn.store_sorted_set(key, members)
    })
}

pub fn zrandmember(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let Some((count, options)) = args[2..].split_first() else {
        let picked = cx.txn.sorted_set(&args[1])?.random(Draw::Distinct(1), cx.seed).pop();
        return Ok(picked.map(|(member, _)| member).into());
    };
    let draw = counts::draw(count)?;
    let with_scores = counts::has_option(options, "withscores")?;
    Ok(listing(cx.txn.sorted_set(&args[1])?.random(draw, cx.seed), with_scores))
}

pub fn zscan(cx: &mut Context, args: &[Bytes]) -> Outcome {
    scan::collection(cx, args, Kind::SortedSet, |txn, page| {
        txn.sorted_set(&args[1])?.scan(page.after().as_deref(), |member, score| {
            let texts = || [Bytes::copy_from_slice(member), double_text(score.get()).into()];
            page.offer(member, || Some(texts()))
        });
        Ok(page.items.drain(..).flatten().map(Reply::Bulk).collect())
    })
}

fn order(is_reversed: bool) -> Order {
    if is_reversed { Order::Descending } else { Order::Ascending }
}

fn double(score: Option<Score>) -> Reply {
    score.map_or(Reply::Null, |score| Reply::Double(score.get()))
}

fn pair((member, score): Scored) -> [Reply; 2] {
    [Reply::Bulk(member), Reply::Double(score.get())]
}

fn listing(members: Vec<Scored>, with_scores: bool) -> Reply {
    let members = members.into_iter();
    if with_scores {
        Reply::Pairs(members.map(|scored| pair(scored).into()).collect())
    } else {
        Reply::Array(members.map(|(member, _)| Reply::Bulk(member)).collect())
    }
}
