//! The ids of entries, as clients write them and as replies give them.

use std::ops::RangeInclusive;

use bytes::Bytes;
use tacit_db::{Stream, StreamId};

use crate::protocol::{Failure, Outcome, Reply};

pub const ALL: RangeInclusive<StreamId> = StreamId::MIN..=StreamId::MAX;
pub const INVALID: Failure =
    Failure::new("ERR Invalid stream ID specified as stream command argument");

/// `ms-sequence`, or `ms` alone for `sequence`.
fn parse(word: &[u8], sequence: u64) -> Outcome<StreamId> {
    let text = str::from_utf8(word).map_err(|_| INVALID)?;
    let number = |text: &str| text.parse().map_err(|_| INVALID);
    Ok(match text.split_once('-') {
        Some((ms, sequence)) => StreamId { ms: number(ms)?, sequence: number(sequence)? },
        None => StreamId { ms: number(text)?, sequence },
    })
}

pub fn exact(word: &[u8]) -> Outcome<StreamId> {
    parse(word, 0)
}

pub fn all_exact(words: &[Bytes]) -> Outcome<Vec<StreamId>> {
    words.iter().map(|word| exact(word)).collect()
}

/// The same, or `-` or `+` for the least and the greatest.
pub fn bound(word: &[u8], sequence: u64) -> Outcome<StreamId> {
    match word {
        b"-" => Ok(StreamId::MIN),
        b"+" => Ok(StreamId::MAX),
        _ => parse(word, sequence),
    }
}

/// The first id of an interval. One after `(` is left out.
pub fn start(word: &[u8]) -> Outcome<StreamId> {
    let Some(word) = word.strip_prefix(b"(") else { return bound(word, 0) };
    exact(word)?.next().ok_or(Failure::new("ERR invalid start ID for the interval"))
}

pub fn interval(first: &[u8], last: &[u8]) -> Outcome<RangeInclusive<StreamId>> {
    let first = start(first)?;
    let Some(last) = last.strip_prefix(b"(") else { return Ok(first..=bound(last, u64::MAX)?) };
    let last = parse(last, u64::MAX)?.previous();
    Ok(first..=last.ok_or(Failure::new("ERR invalid end ID for the interval"))?)
}

/// The ids above one.
pub fn after(id: StreamId) -> RangeInclusive<StreamId> {
    id.next().map_or(StreamId::MAX..=StreamId::MIN, |next| next..=StreamId::MAX)
}

pub fn reply(id: StreamId) -> Reply {
    Reply::bulk(id.to_string())
}

/// Each of these entries with its words, which are a null if it has been deleted.
pub fn entries(stream: &mut Stream, ids: &[StreamId]) -> tacit_db::Result<Vec<Reply>> {
    let entry = |(&id, words): (_, Option<Vec<Bytes>>)| {
        Reply::Array(vec![reply(id), words.map_or(Reply::NullArray, Reply::bulks)])
    };
    Ok(ids.iter().zip(stream.read(ids)?).map(entry).collect())
}
