//! GEOSEARCH, and the older commands that it stands for.

use std::ops::Bound::{Excluded, Included};

use bytes::Bytes;
use tacit_db::{Between, Order, Score};

use super::earth::{Place, Shape};
use super::{distance_reply, place, place_reply, score, unit};
use crate::commands::Context;
use crate::commands::pubsub::Class;
use crate::protocol::{Failure, Outcome, Reply, integer, is, parse_double};

#[derive(Default)]
struct Query<'a> {
    /// Where its centre came from, and that unless the set is missing.
    is_from_member: Option<bool>,
    centre: Option<Place>,
    /// With the metres in its unit.
    shape: Option<(Shape, f64)>,
    order: Option<Order>,
    count: Option<usize>,
    takes_any: bool,
    with_distance: bool,
    with_hash: bool,
    with_place: bool,
    destination: Option<&'a Bytes>,
    stores_distance: bool,
}

fn length(word: &[u8], name: &str) -> Outcome<f64> {
    parse_double(word).ok_or_else(|| Failure::Command(format!("ERR need numeric {name}").into()))
}

fn circle(radius: &[u8], unit_name: &[u8]) -> Outcome<(Shape, f64)> {
    let radius = length(radius, "radius")?;
    if radius < 0.0 {
        return Err(Failure::new("ERR radius cannot be negative"));
    }
    unit(unit_name).map(|unit| (Shape::Circle(radius * unit), unit))
}

fn rectangle(width: &[u8], height: &[u8], unit_name: &[u8]) -> Outcome<(Shape, f64)> {
    let (width, height) = (length(width, "width")?, length(height, "height")?);
    if width < 0.0 || height < 0.0 {
        return Err(Failure::new("ERR height or width cannot be negative"));
    }
    unit(unit_name).map(|unit| (Shape::Box { width: width * unit, height: height * unit }, unit))
}

/// Where a member is, unless the whole set is missing.
fn member_place(cx: &mut Context, key: &[u8], member: &[u8]) -> Outcome<Option<Place>> {
    match cx.txn.sorted_set(key)?.score(member)? {
        None if cx.txn.meta(key)?.is_some() => {
            Err(Failure::new("ERR could not decode requested zset member"))
        }
        score => Ok(score.map(Place::of)),
    }
}

/// The key after the last STORE or STOREDIST of GEORADIUS or GEORADIUSBYMEMBER.
pub fn destination(request: &[Bytes]) -> Option<&[Bytes]> {
    let (mut found, mut words) =
        (None, request.get(if is(&request[0], "georadius") { 6 } else { 5 }..)?);
    while let [word, rest @ ..] = words {
        words = rest;
        if !rest.is_empty() && (is(word, "store") || is(word, "storedist")) {
            found = words.split_off(..1);
        }
    }
    found
}

impl<'a> Query<'a> {
    fn parse(cx: &mut Context, key: &[u8], args: &'a [Bytes]) -> Outcome<Self> {
        let (mut query, is_search) = (Query::default(), cx.name.starts_with("geosearch"));
        let mut words = match cx.name {
            "geosearch" => &args[2..],
            "geosearchstore" => {
                query.destination = Some(&args[1]);
                &args[3..]
            }
            "georadius" | "georadius_ro" => {
                query.centre = Some(place(&args[2], &args[3])?);
                query.shape = Some(circle(&args[4], &args[5])?);
                &args[6..]
            }
            _ => {
                query.centre = member_place(cx, key, &args[2])?;
                query.shape = query.centre.map(|_| circle(&args[3], &args[4])).transpose()?;
                &args[5..]
            }
        };
        while let [word, rest @ ..] = words {
            words = match query.take_option(cx.name, word, rest)? {
                Some(rest) => rest,
                None if is_search => query.take_area(cx, key, word, rest)?,
                None => return Err(Failure::SYNTAX),
            };
        }
        query.check(&args[0], is_search).map(|()| query)
    }

    /// Returns the words after an option that all the commands have, if this is one.
    fn take_option(
        &mut self,
        name: &str,
        word: &[u8],
        rest: &'a [Bytes],
    ) -> Outcome<Option<&'a [Bytes]>> {
        let names_destination = matches!(name, "georadius" | "georadiusbymember");
        match rest {
            _ if is(word, "withdist") => self.with_distance = true,
            _ if is(word, "withhash") => self.with_hash = true,
            _ if is(word, "withcoord") => self.with_place = true,
            _ if is(word, "any") => self.takes_any = true,
            _ if is(word, "asc") => self.order = Some(Order::Ascending),
            _ if is(word, "desc") => self.order = Some(Order::Descending),
            _ if is(word, "storedist") && name == "geosearchstore" => self.stores_distance = true,
            [count, rest @ ..] if is(word, "count") => {
                let count = usize::try_from(integer(count)?).ok().filter(|&count| count > 0);
                self.count = Some(count.ok_or(Failure::new("ERR COUNT must be > 0"))?);
                return Ok(Some(rest));
            }
            [key, rest @ ..]
                if names_destination && (is(word, "store") || is(word, "storedist")) =>
            {
                (self.destination, self.stores_distance) = (Some(key), is(word, "storedist"));
                return Ok(Some(rest));
            }
            _ => return Ok(None),
        }
        Ok(Some(rest))
    }

    /// The same for those that give GEOSEARCH its centre and its shape.
    fn take_area(
        &mut self,
        cx: &mut Context,
        key: &[u8],
        word: &[u8],
        rest: &'a [Bytes],
    ) -> Outcome<&'a [Bytes]> {
        let is_box = self.shape.map(|(shape, _)| matches!(shape, Shape::Box { .. }));
        match rest {
            [member, rest @ ..] if is(word, "frommember") && self.is_from_member != Some(false) => {
                (self.centre, self.is_from_member) = (member_place(cx, key, member)?, Some(true));
                Ok(rest)
            }
            [x, y, rest @ ..] if is(word, "fromlonlat") && self.is_from_member != Some(true) => {
                (self.centre, self.is_from_member) = (Some(place(x, y)?), Some(false));
                Ok(rest)
            }
            [radius, unit, rest @ ..] if is(word, "byradius") && is_box != Some(true) => {
                self.shape = Some(circle(radius, unit)?);
                Ok(rest)
            }
            [width, height, unit, rest @ ..] if is(word, "bybox") && is_box != Some(false) => {
                self.shape = Some(rectangle(width, height, unit)?);
                Ok(rest)
            }
            _ => Err(Failure::SYNTAX),
        }
    }

    fn has_details(&self) -> bool {
        self.with_distance || self.with_hash || self.with_place
    }

    fn check(&self, name: &[u8], is_search: bool) -> Outcome<()> {
        let lacks = |what| {
            Failure::quoting(&format!("ERR exactly one of {what} can be specified for "), name, "")
        };
        if self.destination.is_some() && self.has_details() {
            let what = if is_search { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            let text = format!(
                "ERR {what} is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
            );
            Err(Failure::Command(text.into()))
        } else if is_search && self.is_from_member.is_none() {
            Err(lacks("FROMMEMBER or FROMLONLAT"))
        } else if is_search && self.shape.is_none() {
            Err(lacks("BYRADIUS and BYBOX"))
        } else if self.takes_any && self.count.is_none() {
            Err(Failure::new("ERR the ANY argument requires COUNT argument"))
        } else {
            Ok(())
        }
    }

    /// The members that it finds, each with its score and its distance in the query's unit.
    fn run(&self, cx: &mut Context, key: &[u8]) -> Outcome<Vec<(Bytes, Score, f64)>> {
        let (mut set, mut found) = (cx.txn.sorted_set(key)?, Vec::new());
        let Some((centre, (shape, unit))) = self.centre.zip(self.shape) else { return Ok(found) };
        let count = self.count.unwrap_or(usize::MAX);
        for scores in shape.scores(centre) {
            let between = Between::Scores(
                Included(score(scores.start as f64)),
                Excluded(score(scores.end as f64)),
            );
            for (member, score) in set.range(between, Order::Ascending, 0, usize::MAX) {
                found.extend(
                    shape.distance(centre, Place::of(score)).map(|it| (member, score, it / unit)),
                );
            }
            if self.takes_any && found.len() >= count {
                found.truncate(count);
                break;
            }
        }
        match self.order.or(self.count.filter(|_| !self.takes_any).map(|_| Order::Ascending)) {
            Some(Order::Ascending) => found.sort_by(|one, other| one.2.total_cmp(&other.2)),
            Some(Order::Descending) => found.sort_by(|one, other| other.2.total_cmp(&one.2)),
            None => {}
        }
        found.truncate(count);
        Ok(found)
    }
}

pub fn search(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let key = &args[if cx.name == "geosearchstore" { 2 } else { 1 }];
    cx.txn.sorted_set(key)?;
    let query = Query::parse(cx, key, args)?;
    let found = query.run(cx, key)?.into_iter();
    if let Some(destination) = query.destination {
        let scored = found.map(|(member, own, far)| {
            (member, if query.stores_distance { score(far) } else { own })
        });
        let scored: Vec<_> = scored.collect();
        let event = if cx.name == "geosearchstore" { cx.name } else { "georadiusstore" };
        return cx.store((Class::SortedSet, event), (destination, scored.len()), |txn| {
            txn.store_sorted_set(destination, &scored)
        });
    }
    let describe = |(member, score, distance): (Bytes, Score, f64)| {
        if !query.has_details() {
            return Reply::Bulk(member);
        }
        let details = [
            Some(Reply::Bulk(member)),
            query.with_distance.then(|| distance_reply(distance)),
            query.with_hash.then(|| Reply::Integer(score.get() as i64)),
            query.with_place.then(|| place_reply(Place::of(score))),
        ];
        Reply::Array(details.into_iter().flatten().collect())
    };
    Ok(Reply::Array(found.map(describe).collect()))
}
