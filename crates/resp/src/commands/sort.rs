//! SORT and SORT_RO.

use std::cmp::Ordering;

use bytes::Bytes;
use tacit_db::{Between, End, Error, Kind, MAX_KEY_BYTES, Order, Txn, gather};

use super::Context;
use super::pubsub::Class;
use crate::protocol::{Failure, Outcome, Reply, integer, is, parse_double};

/// Bounds the lookups of GET, which a long request multiplies.
const MAX_LOOKUPS: usize = 1 << 22;

#[derive(Default)]
struct Options<'a> {
    by: Option<&'a [u8]>,
    keeps_order: bool,
    gets: Vec<&'a [u8]>,
    limit: Option<(i64, i64)>,
    is_descending: bool,
    is_alphabetic: bool,
    store: Option<&'a Bytes>,
}

impl<'a> Options<'a> {
    fn parse(cx: &Context, mut words: &'a [Bytes]) -> Outcome<Self> {
        let mut options = Options::default();
        let check_rights = |name: &str| match cx.caller.sees_everything() {
            true => Ok(()),
            false => Err(Failure::Command(
                format!("ERR {name} option of SORT denied due to insufficient ACL permissions.")
                    .into(),
            )),
        };
        while let [word, rest @ ..] = words {
            words = rest;
            match rest {
                _ if is(word, "asc") || is(word, "desc") => {
                    options.is_descending = is(word, "desc")
                }
                _ if is(word, "alpha") => options.is_alphabetic = true,
                [skip, count, rest @ ..] if is(word, "limit") => {
                    (options.limit, words) = (Some((integer(skip)?, integer(count)?)), rest);
                }
                [key, rest @ ..] if is(word, "store") && cx.name == "sort" => {
                    (options.store, words) = (Some(key), rest);
                }
                [pattern, rest @ ..] if is(word, "by") => {
                    if pattern.contains(&b'*') {
                        check_rights("BY")?
                    } else {
                        options.keeps_order = true
                    }
                    (options.by, words) = (Some(&pattern[..]), rest);
                }
                [pattern, rest @ ..] if is(word, "get") => {
                    check_rights("GET")?;
                    options.gets.push(pattern);
                    words = rest;
                }
                _ => return Err(Failure::SYNTAX),
            }
        }
        Ok(options)
    }
}

/// The key after the last STORE.
pub fn destination(request: &[Bytes]) -> Option<&[Bytes]> {
    let (mut found, mut words) = (None, request.get(2..)?);
    while let [word, rest @ ..] = words {
        found = rest.get(..1).filter(|_| is(word, "store")).or(found);
        let has_value = ["store", "by", "get"].iter().any(|name| is(word, name));
        words =
            rest.get(if is(word, "limit") { 2 } else { has_value.into() }..).unwrap_or_default();
    }
    found
}

pub fn sort(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let options = Options::parse(cx, &args[2..])?;
    let mut elements = elements(cx.txn, &args[1])?;
    if !options.keeps_order {
        elements = sorted(cx.txn, elements, &options)?;
    }
    if options.is_descending {
        elements.reverse();
    }
    let (skip, count) = options.limit.unwrap_or((0, -1));
    let elements = elements.into_iter().skip(skip.max(0) as usize);
    let elements: Vec<_> = elements.take(usize::try_from(count).unwrap_or(usize::MAX)).collect();
    let gets = if options.gets.is_empty() { &[&b"#"[..]][..] } else { &options.gets };
    if (gets.len() - 1).saturating_mul(elements.len()) > MAX_LOOKUPS {
        return Err(Error::TransactionTooLarge.into());
    }
    let wanted = elements.iter().flat_map(|element| gets.iter().map(move |get| (get, element)));
    let values = gather(wanted.map(|(pattern, element)| look_up(cx.txn, pattern, element)))?;
    let Some(key) = options.store else {
        return Ok(Reply::Array(values.into_iter().map(Reply::from).collect()));
    };
    let values: Vec<_> = values.into_iter().map(Option::unwrap_or_default).collect();
    cx.store((Class::List, "sortstore"), (key, values.len()), |txn| {
        txn.delete(key)?;
        txn.list(key)?.push(End::Right, &values)
    })
}

fn elements(txn: &mut Txn<'_>, key: &[u8]) -> Outcome<Vec<Bytes>> {
    let elements = match txn.meta(key)?.map(|meta| meta.kind) {
        None | Some(Kind::List) => txn.list(key)?.range(0, -1)?,
        Some(Kind::SortedSet) => {
            let all = txn.sorted_set(key)?.range(Between::ALL, Order::Ascending, 0, usize::MAX);
            all.into_iter().map(|(member, _)| member).collect()
        }
        Some(_) => super::sets::all_members(txn, key)?,
    };
    txn.check()?;
    Ok(elements)
}

fn sorted(txn: &mut Txn<'_>, elements: Vec<Bytes>, options: &Options) -> Outcome<Vec<Bytes>> {
    let by = options.by.unwrap_or(b"#");
    let weights = gather(elements.iter().map(|element| look_up(txn, by, element)))?;
    let weigh = |(weight, element): (Option<Bytes>, Bytes)| {
        if options.is_alphabetic {
            return Ok((0.0, weight, element));
        }
        let number = match weight.as_deref() {
            None | Some([]) => Some(0.0),
            Some(text) => parse_double(text.trim_ascii_start()),
        };
        let refusal = Failure::new("ERR One or more scores can't be converted into double");
        Ok((number.ok_or(refusal)?, None, element))
    };
    let mut weighed = weights.into_iter().zip(elements).map(weigh).collect::<Outcome<Vec<_>>>()?;
    weighed.sort_by(|one, other| one.partial_cmp(other).unwrap_or(Ordering::Equal));
    Ok(weighed.into_iter().map(|(.., element)| element).collect())
}

/// What a pattern names for an element: itself, a string or a hash's field.
fn look_up(txn: &mut Txn<'_>, pattern: &[u8], element: &Bytes) -> tacit_db::Result<Option<Bytes>> {
    if pattern == b"#" {
        return Ok(Some(element.clone()));
    }
    let Some(star) = memchr::memchr(b'*', pattern) else { return Ok(None) };
    let rest = &pattern[star + 1..];
    let arrow = memchr::memmem::find(rest, b"->").filter(|at| at + 2 < rest.len());
    let end = &rest[..arrow.unwrap_or(rest.len())];
    if star + element.len() + end.len() > MAX_KEY_BYTES {
        return Ok(None);
    }
    let key = [&pattern[..star], element, end].concat();
    let found = match arrow {
        Some(at) => txn.hash(&key).and_then(|mut hash| hash.get(&rest[at + 2..])),
        None => txn.get(&key),
    };
    if found == Err(Error::WrongType) { Ok(None) } else { found }
}
