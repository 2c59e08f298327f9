//! Unions, intersections and differences of sorted sets, among which plain sets may stand.

use bytes::Bytes;
use tacit_db::{Aggregate, Combination, Kind, Scored};

use super::listing;
use crate::commands::Context;
use crate::commands::sets::{card_limit, combination};
use crate::protocol::{Failure, Outcome, Reply, integer, is, parse_double};

/// A key with its weight.
type Source<'a> = (&'a [u8], f64);

/// Splits `numkeys key... options` after the keys. Redis checks their types before the options.
fn sources<'a>(cx: &mut Context, words: &'a [Bytes]) -> Outcome<(Vec<Source<'a>>, &'a [Bytes])> {
    let Ok(count @ 1..) = usize::try_from(integer(&words[0])?) else {
        let text = format!("ERR at least 1 input key is needed for '{}' command", cx.name);
        return Err(Failure::Command(text.into()));
    };
    let (keys, options) = words[1..].split_at_checked(count).ok_or(Failure::SYNTAX)?;
    for key in keys {
        if cx.txn.meta(key)?.is_some_and(|meta| !matches!(meta.kind, Kind::Set | Kind::SortedSet)) {
            return Err(Failure::WRONG_TYPE);
        }
    }
    Ok((keys.iter().map(|key| (&key[..], 1.0)).collect(), options))
}

/// The result by name, and whether its scores are wanted.
fn compute(cx: &mut Context, words: &[Bytes]) -> Outcome<(Vec<Scored>, bool)> {
    let (mut sources, mut options) = sources(cx, words)?;
    let (combination, mut aggregate, mut with_scores) = (combination(cx), Aggregate::Sum, false);
    let mixes_scores = combination != Combination::Difference;
    while let [option, rest @ ..] = options {
        options = match rest {
            _ if mixes_scores && is(option, "weights") && rest.len() >= sources.len() => {
                for ((_, weight), text) in sources.iter_mut().zip(rest) {
                    *weight = parse_double(text)
                        .ok_or(Failure::new("ERR weight value is not a float"))?;
                }
                &rest[sources.len()..]
            }
            [name, rest @ ..] if mixes_scores && is(option, "aggregate") => {
                let all =
                    [("sum", Aggregate::Sum), ("min", Aggregate::Min), ("max", Aggregate::Max)];
                aggregate = all.iter().find(|(word, _)| is(name, word)).ok_or(Failure::SYNTAX)?.1;
                rest
            }
            _ if is(option, "withscores") && !cx.name.ends_with("store") => {
                with_scores = true;
                rest
            }
            _ => return Err(Failure::SYNTAX),
        };
    }
    Ok((cx.txn.combine_scored(combination, &sources, aggregate, usize::MAX)?, with_scores))
}

/// ZUNION, ZINTER and ZDIFF.
pub fn combine(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (mut found, with_scores) = compute(cx, &args[1..])?;
    found.sort_by_key(|&(_, score)| score);
    Ok(listing(found, with_scores))
}

/// Their STORE forms.
pub fn store(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (found, _) = compute(cx, &args[2..])?;
    super::store(cx, &args[1], &found)
}

pub fn zintercard(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (sources, options) = sources(cx, &args[1..])?;
    let limit = card_limit(options)?;
    let found =
        cx.txn.combine_scored(Combination::Intersection, &sources, Aggregate::Sum, limit)?;
    Ok(Reply::count(found.len()))
}
