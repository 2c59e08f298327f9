//! Commands on places, which are the members of a sorted set with geohashes for scores.

mod earth;
pub mod search;

use bytes::Bytes;
use tacit_db::Score;

use self::earth::Place;
use super::{Context, sorted_sets};
use crate::protocol::{Failure, Outcome, Reply, is, parse_double};

fn place(longitude: &[u8], latitude: &[u8]) -> Outcome<Place> {
    let number = |word| parse_double(word).ok_or(Failure::new("ERR value is not a valid float"));
    let (longitude, latitude) = (number(longitude)?, number(latitude)?);
    Some(Place { longitude, latitude }).filter(|place| place.is_on_the_map()).ok_or_else(|| {
        let text = format!("ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}");
        Failure::Command(text.into())
    })
}

/// The metres in a unit.
fn unit(word: &[u8]) -> Outcome<f64> {
    let units = [("m", 1.0), ("km", 1000.0), ("ft", 0.3048), ("mi", 1609.34)];
    let found = units.into_iter().find(|(name, _)| is(word, name)).map(|(_, metres)| metres);
    found.ok_or(Failure::new("ERR unsupported unit provided. please use M, KM, FT, MI"))
}

fn distance_reply(distance: f64) -> Reply {
    Reply::bulk(format!("{distance:.4}"))
}

fn place_reply(Place { longitude, latitude }: Place) -> Reply {
    Reply::Array(vec![Reply::decimal(longitude), Reply::decimal(latitude)])
}

/// It is a ZADD of other words.
pub fn geoadd(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let is_option = |word: &&Bytes| ["nx", "xx", "ch"].iter().any(|name| is(word, name));
    let (head, places) = args.split_at(2 + args[2..].iter().take_while(is_option).count());
    let has = |name| head[2..].iter().any(|word| is(word, name));
    let (places, []) = places.as_chunks() else { return Err(Failure::SYNTAX) };
    if has("nx") && has("xx") {
        return Err(Failure::SYNTAX);
    }
    let mut words = head.to_vec();
    for [longitude, latitude, member] in places {
        words.extend([place(longitude, latitude)?.score().to_string().into(), member.clone()]);
    }
    sorted_sets::zadd(cx, &words)
}

fn places(cx: &mut Context, key: &[u8], members: &[Bytes]) -> Outcome<Vec<Option<Place>>> {
    let mut set = cx.txn.sorted_set(key)?;
    members.iter().map(|member| Ok(set.score(member)?.map(Place::of))).collect()
}

pub fn geopos(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let places = places(cx, &args[1], &args[2..])?.into_iter();
    Ok(Reply::Array(places.map(|place| place.map_or(Reply::NullArray, place_reply)).collect()))
}

pub fn geohash(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let places = places(cx, &args[1], &args[2..])?.into_iter();
    Ok(Reply::Array(
        places.map(|it| it.map_or(Reply::Null, |it| Reply::bulk(it.geohash()))).collect(),
    ))
}

pub fn geodist(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let unit = super::counts::optional(&args[4..])?.map_or(Ok(1.0), |word| unit(word))?;
    Ok(match places(cx, &args[1], &args[2..4])?[..] {
        [Some(one), Some(other)] => distance_reply(one.distance(other) / unit),
        _ => Reply::Null,
    })
}

fn score(number: f64) -> Score {
    Score::new(number).unwrap_or_default()
}
