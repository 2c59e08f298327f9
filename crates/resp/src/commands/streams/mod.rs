//! Commands on streams: here those that add, list and remove entries.

pub mod claims;
pub mod groups;
mod ids;
pub mod info;
mod lag;
pub mod reads;

use bytes::Bytes;
use tacit_db::{Order, Stream, StreamId};

use super::Context;
use super::keys::NO_SUCH_KEY;
use super::pubsub::Class;
use crate::protocol::{Failure, Outcome, Reply, integer, is};

/// How many entries a trim with `~` and no LIMIT removes at most.
const APPROXIMATE_LIMIT: usize = 10_000;

#[derive(Clone, Copy)]
enum Keep {
    Newest(usize),
    From(StreamId),
}

/// The options of XADD and XTRIM.
#[derive(Default)]
struct Trim {
    keep: Option<Keep>,
    is_approximate: bool,
    limit: Option<usize>,
    must_exist: bool,
}

fn not_negative(word: &[u8], name: &str) -> Outcome<usize> {
    let refusal = |_| Failure::Command(format!("ERR The {name} argument must be >= 0.").into());
    usize::try_from(integer(word)?).map_err(refusal)
}

impl Trim {
    /// Also returns the words after the options.
    fn parse(mut words: &[Bytes], adds: bool) -> Outcome<(Trim, &[Bytes])> {
        let mut trim = Trim::default();
        loop {
            words = match words {
                [word, rest @ ..]
                    if !rest.is_empty() && (is(word, "maxlen") || is(word, "minid")) =>
                {
                    if trim.keep.is_some() {
                        return Err(Failure::new(
                            "ERR syntax error, MAXLEN and MINID options at the same time are not compatible",
                        ));
                    }
                    let has_sign = rest.len() > 1 && matches!(&rest[0][..], b"~" | b"=");
                    trim.is_approximate = has_sign && rest[0] == "~";
                    let value = &rest[usize::from(has_sign)];
                    trim.keep = Some(match is(word, "maxlen") {
                        true => Keep::Newest(not_negative(value, "MAXLEN")?),
                        false => Keep::From(ids::exact(value)?),
                    });
                    &rest[1 + usize::from(has_sign)..]
                }
                [word, limit, rest @ ..] if is(word, "limit") => {
                    trim.limit = Some(not_negative(limit, "LIMIT")?);
                    rest
                }
                [word, rest @ ..] if adds && is(word, "nomkstream") => {
                    trim.must_exist = true;
                    rest
                }
                [_, ..] if !adds => return Err(Failure::SYNTAX),
                _ => return Ok((trim, words)),
            };
        }
    }

    fn check(&self, adds: bool) -> Outcome<()> {
        let fault = match (self.keep, self.limit) {
            (None, Some(1..)) => "LIMIT cannot be used without specifying a trimming strategy",
            (None, _) if !adds => "XTRIM must be called with a trimming strategy",
            (_, Some(_)) if !self.is_approximate => {
                "LIMIT cannot be used without the special ~ option"
            }
            _ => return Ok(()),
        };
        Err(Failure::Command(format!("ERR syntax error, {fault}").into()))
    }

    /// Returns how many entries it removed.
    fn apply(&self, stream: &mut Stream) -> usize {
        let limit = self.limit.or(self.is_approximate.then_some(APPROXIMATE_LIMIT));
        let limit = limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX);
        let oldest = match self.keep {
            None => return 0,
            Some(Keep::Newest(count)) => {
                let excess = stream.count().saturating_sub(count);
                stream.ids(ids::ALL, Order::Ascending, excess.min(limit))
            }
            Some(Keep::From(id)) => {
                stream.ids(StreamId::MIN..=id.previous().unwrap_or(id), Order::Ascending, limit)
            }
        };
        stream.trim(&oldest)
    }
}

/// The parts of a new entry's id that its client gives.
fn given_id(word: &[u8]) -> Outcome<(Option<u64>, Option<u64>)> {
    match word.strip_suffix(b"-*") {
        _ if word == b"*" => Ok((None, None)),
        Some(ms) if !ms.contains(&b'-') => Ok((Some(ids::exact(ms)?.ms), None)),
        _ => ids::exact(word).map(|id| (Some(id.ms), Some(id.sequence))),
    }
}

pub fn xadd(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (trim, words) = Trim::parse(&args[2..], true)?;
    let given = words.first().map(|word| given_id(word)).transpose()?;
    trim.check(true)?;
    let (Some(given), true) = (given, words.len() >= 3 && words.len() % 2 == 1) else {
        return Err(Failure::arity(cx.name));
    };
    if given == (Some(0), Some(0)) {
        return Err(Failure::new("ERR The ID specified in XADD must be greater than 0-0"));
    }
    let now = cx.txn.now();
    let mut stream = cx.txn.stream(&args[1])?;
    // The entry and a new stream's state, or those and an entry that makes way.
    stream.may_write(if trim.keep.is_some() { 4 } else { 2 });
    if trim.must_exist && !stream.exists() {
        return Ok(Reply::Null);
    }
    let least = stream.last_id().next().ok_or(Failure::new(
        "ERR The stream has exhausted the last possible ID, unable to add more items",
    ))?;
    let id = match given {
        (None, _) => least.max(StreamId { ms: now, sequence: 0 }),
        (Some(ms), None) if ms == least.ms => least,
        (Some(ms), sequence) => StreamId { ms, sequence: sequence.unwrap_or(0) },
    };
    if id < least {
        return Err(Failure::new(
            "ERR The ID specified in XADD is equal or smaller than the target stream top item",
        ));
    }
    stream.add(id, &words[1..])?;
    let removed = trim.apply(&mut stream);
    cx.notify(Class::Stream, "xadd", &args[1]);
    counted(cx, "xtrim", &args[1], removed);
    Ok(ids::reply(id))
}

/// Answers with a count of changes, and tells of them if there are any.
fn counted(cx: &Context, event: &'static str, key: &[u8], count: usize) -> Reply {
    if count > 0 {
        cx.notify(Class::Stream, event, key);
    }
    Reply::count(count)
}

pub fn xtrim(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (trim, _) = Trim::parse(&args[2..], false)?;
    trim.check(false)?;
    let mut stream = cx.txn.stream(&args[1])?;
    stream.may_write(2);
    let removed = trim.apply(&mut stream);
    Ok(counted(cx, "xtrim", &args[1], removed))
}

pub fn xdel(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let mut stream = cx.txn.stream(&args[1])?;
    stream.may_write(args.len());
    let removed = if stream.exists() { stream.delete(&ids::all_exact(&args[2..])?) } else { 0 };
    Ok(counted(cx, "xdel", &args[1], removed))
}

pub fn xlen(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(Reply::count(cx.txn.stream(&args[1])?.count()))
}

/// XRANGE and XREVRANGE.
pub fn xrange(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (within, order) = match cx.name {
        "xrange" => (ids::interval(&args[2], &args[3])?, Order::Ascending),
        _ => (ids::interval(&args[3], &args[2])?, Order::Descending),
    };
    let count = args[4..].chunks(2).try_fold(usize::MAX, |_, option| match option {
        [name, count] if is(name, "count") => Ok(integer(count)?.max(0) as usize),
        _ => Err(Failure::SYNTAX),
    })?;
    let mut stream = cx.txn.stream(&args[1])?;
    let found = stream.ids(within, order, count);
    let entries = ids::entries(&mut stream, &found)?;
    Ok(if count == 0 && stream.exists() { Reply::NullArray } else { Reply::Array(entries) })
}

pub fn xsetid(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let too_small = |what: &str| {
        Failure::Command(format!("ERR The ID specified in XSETID is smaller than {what}").into())
    };
    let (last_id, mut added, mut deleted) = (ids::exact(&args[2])?, None, StreamId::MIN);
    for option in args[3..].chunks(2) {
        match option {
            [name, count] if is(name, "entriesadded") => {
                let count = u64::try_from(integer(count)?);
                added =
                    Some(count.map_err(|_| Failure::new("ERR entries_added must be positive"))?);
            }
            [name, id] if is(name, "maxdeletedid") => {
                deleted = Some(ids::exact(id)?)
                    .filter(|&id| id <= last_id)
                    .ok_or_else(|| too_small("the provided max_deleted_entry_id"))?;
            }
            _ => return Err(Failure::SYNTAX),
        }
    }
    let mut stream = cx.txn.stream(&args[1])?;
    stream.may_write(2);
    let mut state = stream.exists().then(|| stream.state()).ok_or(NO_SUCH_KEY)?;
    if last_id < state.max_deleted_id {
        return Err(too_small("current max_deleted_entry_id"));
    } else if Some(last_id) < stream.edge(Order::Descending) {
        return Err(too_small("the target stream top item"));
    } else if added.is_some_and(|added| added < stream.count() as u64) {
        return Err(Failure::new(
            "ERR The entries_added specified in XSETID is smaller than the target stream length",
        ));
    }
    (state.last_id, state.entries_added) = (last_id, added.unwrap_or(state.entries_added));
    if deleted != StreamId::MIN {
        state.max_deleted_id = deleted;
    }
    stream.set_state(state);
    cx.notify(Class::Stream, "xsetid", &args[1]);
    Ok(Reply::OK)
}
