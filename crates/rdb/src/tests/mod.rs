mod bad_input;
mod real_dumps;
mod round_trips;

use std::collections::BTreeMap;

use bytes::Bytes;
use tacit_kv::collections::{
    Consumer, Contents, Group, Part, PendingEntry, Score, StreamId, StreamItem, StreamState,
};
use tacit_kv::{Portable, Record, Whole};

use crate::*;

/// The dumps that have every type. `tests/data/dumps/make` has made them with real servers.
const SERVERS: [&str; 5] = ["redis-6.2", "redis-7.0", "redis-7.4", "redis-8.8", "valkey-9.1"];

/// All that a snapshot holds: each value and expiry by its database and key, and the libraries.
#[derive(Default, PartialEq)]
struct Data {
    keys: BTreeMap<(u8, Bytes), (Whole, Option<u64>)>,
    libraries: Vec<Bytes>,
}

fn sample(name: &str) -> Vec<u8> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/data/dumps");
    std::fs::read(format!("{folder}/{name}.rdb")).unwrap()
}

fn read(snapshot: &[u8]) -> Result<Data> {
    let (mut data, mut database) = (Data::default(), 0);
    for entry in Reader::new(snapshot)? {
        match entry? {
            Entry::Library(code) => data.libraries.push(code),
            Entry::Data(Portable::Database(next)) => database = next,
            Entry::Data(Portable::Record(Record { key, value, expiry })) => {
                data.keys.insert((database, key), (Whole::String(value), expiry));
            }
            Entry::Data(Portable::Part(Part { key, number: 1, contents, expiry })) => {
                data.keys.insert((database, key), (Whole::Collection(contents), expiry));
            }
            Entry::Data(Portable::Part(part)) => {
                append(&mut data.keys.get_mut(&(database, part.key)).unwrap().0, part.contents);
            }
            Entry::Data(_) => unreachable!(),
        }
    }
    Ok(data)
}

fn append(whole: &mut Whole, more: Contents) {
    let Whole::Collection(contents) = whole else { panic!("a string has a part") };
    match (contents, more) {
        (Contents::Hash(all), Contents::Hash(more)) => all.extend(more),
        (Contents::List(all), Contents::List(more)) => all.extend(more),
        (Contents::Set(all), Contents::Set(more)) => all.extend(more),
        (Contents::SortedSet(all), Contents::SortedSet(more)) => all.extend(more),
        (Contents::Stream(all), Contents::Stream(more)) => all.extend(more),
        _ => panic!("a part has another type"),
    }
}

fn write(data: &Data) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new());
    for code in &data.libraries {
        writer.add(&Portable::Library { name: Bytes::new(), code: code.clone() }).unwrap();
    }
    for ((database, key), (whole, expiry)) in &data.keys {
        let (key, expiry) = (key.clone(), *expiry);
        let portable = match whole.clone() {
            Whole::String(value) => Record { key, value, expiry }.into(),
            Whole::Collection(contents) => Part { key, number: 1, contents, expiry }.into(),
        };
        writer.add(&Portable::Database(*database)).unwrap();
        writer.add(&portable).unwrap();
    }
    writer.finish().unwrap()
}

/// A payload with a sound checksum.
fn sealed(body: &[u8], version: u16) -> Vec<u8> {
    let summed = [body, &version.to_le_bytes()].concat();
    [&summed[..], &checksum::checksum(&summed).to_le_bytes()].concat()
}

fn words(text: &str) -> Vec<Bytes> {
    text.split(' ').map(|word| word.to_owned().into()).collect()
}

fn id(ms: u64, sequence: u64) -> StreamId {
    StreamId { ms, sequence }
}
