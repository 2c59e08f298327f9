//! Transactions as data.

use std::ops::Bound::{Excluded, Included};

use bytes::Bytes;
use rand::RngExt;
use rand_chacha::ChaCha20Rng;

use crate::{Error, Kind, Order, Result, Txn, gather};
use tacit_kv::records::{ALL, Elements};

/// What each step of a transaction returned.
pub type Answer = Vec<Option<Bytes>>;

#[derive(Clone, Debug)]
pub enum Op {
    Get(Bytes),
    Set(Bytes, Bytes, Option<u64>),
    Append(Bytes, Bytes),
    /// Gives the second key the first one's value, without saying so beforehand.
    Copy(Bytes, Bytes),
    Delete(Bytes),
    /// Reads a record and deletes it.
    Take(Bytes),
    Rename(Bytes, Bytes),
    Expire(Bytes, Option<u64>),
    /// Counts the records, and lists the keys after this one.
    Scan(Bytes),
    /// Reads up to this many strings between two keys.
    Range(Bytes, Bytes, Order, usize),
    /// Gives an element of a collection a value.
    Put(Bytes, Bytes, Bytes),
    Fetch(Bytes, Bytes),
    Remove(Bytes, Bytes),
    /// Reads and removes an element at one end.
    Pop(Bytes, Order),
    /// Counts the elements, and lists two after skipping this many.
    List(Bytes, Order, usize),
    Clear,
    /// Returns every key, expiry and value.
    Dump,
    /// Gives one of the files' keys a value.
    Store(Bytes, Bytes),
    /// Deletes the files' keys from the first up to the second.
    Cut(Bytes, Bytes),
    /// Returns each of the files' keys, and its value.
    DumpFiles,
    Abort,
}

#[derive(Clone, Debug)]
pub struct Script(pub Vec<Op>);

impl From<Op> for Script {
    fn from(op: Op) -> Self {
        Self(vec![op])
    }
}

pub fn key(number: u32) -> Bytes {
    format!("key{number}").into()
}

pub fn get(number: u32) -> Op {
    Op::Get(key(number))
}

pub fn set(number: u32, len: usize) -> Op {
    Op::Set(key(number), vec![number as u8; len].into(), None)
}

pub fn aborted() -> Error {
    Error::Abandoned("aborted".to_owned())
}

pub fn flag(found: bool) -> Option<Bytes> {
    found.then(Bytes::new)
}

pub fn text(value: impl std::fmt::Debug) -> Option<Bytes> {
    Some(format!("{value:?}").into())
}

fn keys(txn: &mut Txn<'_>, after: Option<&[u8]>) -> Result<Vec<Bytes>> {
    let mut keys = Vec::new();
    txn.scan(after, |key, _| {
        keys.push(Bytes::copy_from_slice(key));
        true
    })?;
    Ok(keys)
}

fn names(elements: &mut Elements<'_, '_>, order: Order, skip: usize, limit: usize) -> Vec<Bytes> {
    let mut names = Vec::new();
    elements.visit(ALL, order, skip, |name, _| {
        names.push(Bytes::copy_from_slice(name));
        names.len() < limit
    });
    names
}

fn dump(txn: &mut Txn<'_>, key: &[u8]) -> Result<Option<Bytes>> {
    let Ok(mut elements) = txn.elements(key, Kind::Hash) else { return txn.get(key) };
    let names = names(&mut elements, Order::Ascending, 0, usize::MAX).into_iter();
    gather(names.map(|name| Ok((elements.get(&name)?, name)))).map(text)
}

impl Op {
    fn run(&self, txn: &mut Txn<'_>, answer: &mut Answer) -> Result<()> {
        match self {
            Op::Get(key) => answer.push(txn.charge(key).and_then(|()| txn.get(key))?),
            Op::Set(key, value, expiry) => {
                txn.charge(key).and_then(|()| txn.set(key, value.clone(), *expiry))?
            }
            Op::Append(key, more) => {
                txn.charge(key)?;
                let meta = txn.meta(key)?;
                let old = txn.get_for_update(key, meta.map_or(0, |meta| meta.len) + more.len())?;
                let new = [&old.unwrap_or_default()[..], more].concat();
                txn.set(key, new.into(), meta.and_then(|meta| meta.expiry))?;
            }
            Op::Copy(from, to) => {
                let value = txn.get(from)?;
                txn.set(to, value.unwrap_or_default(), None)?;
            }
            Op::Delete(key) => answer.push(flag(txn.charge(key).and_then(|()| txn.delete(key))?)),
            Op::Take(key) => {
                answer.push(txn.charge(key).and_then(|()| txn.get(key))?);
                txn.delete(key)?;
            }
            Op::Rename(from, to) => answer.push(flag(txn.rename(from, to)?)),
            Op::Expire(key, expiry) => answer.push(flag(txn.set_expiry(key, *expiry)?)),
            Op::Scan(after) => answer.push(text((txn.key_count(), keys(txn, Some(after))?))),
            Op::Range(min, max, order, limit) => {
                answer.push(text(txn.range(min, max, *order, *limit)?))
            }
            Op::Put(key, name, value) => txn.elements(key, Kind::Hash)?.put(name, value.clone())?,
            Op::Fetch(key, name) => answer.push(txn.elements(key, Kind::Hash)?.get(name)?),
            Op::Remove(key, name) => {
                let mut elements = txn.elements(key, Kind::Hash)?;
                answer.push(flag(elements.remove(name)));
                elements.close_if_empty();
            }
            Op::Pop(key, order) => {
                let mut elements = txn.elements(key, Kind::Hash)?;
                elements.charge_reads(1);
                elements.charge_writes(1);
                for (name, _) in elements.next_to_pop(*order, 1) {
                    answer.push(elements.get(&name).unwrap_or_default());
                    elements.remove(&name);
                }
                elements.close_if_empty();
            }
            Op::List(key, order, skip) => {
                let mut elements = txn.elements(key, Kind::Hash)?;
                answer.push(text((elements.count(ALL), names(&mut elements, *order, *skip, 2))));
            }
            Op::Clear => txn.clear(),
            Op::Dump => {
                for key in keys(txn, None)? {
                    answer.push(text((&key, txn.meta(&key)?.and_then(|meta| meta.expiry))));
                    answer.push(dump(txn, &key).unwrap_or_default());
                }
            }
            Op::Store(key, value) => txn.file_keys()?.set(key, value.clone())?,
            Op::Cut(from, to) => drop(txn.file_keys()?.cut((Included(from), Excluded(to)))?),
            Op::DumpFiles => {
                let (mut files, mut keys) = (txn.file_keys()?, Vec::new());
                files.visit(ALL, Order::Ascending, |key, _| {
                    keys.push(Bytes::copy_from_slice(key));
                    true
                });
                let values = gather(keys.iter().map(|key| files.get(key)))?;
                answer.extend(keys.into_iter().zip(values).flat_map(|(key, it)| [Some(key), it]));
            }
            Op::Abort => return Err(aborted()),
        }
        Ok(())
    }
}

impl Script {
    pub fn run(&self, txn: &mut Txn<'_>) -> Result<Answer> {
        let mut answer = Answer::new();
        for op in &self.0 {
            match op.run(txn, &mut answer) {
                // The engine knows that the run stalled, and going on names the later reads too.
                Ok(()) | Err(Error::Pending) => {}
                Err(Error::WrongType) => answer.push(text(Error::WrongType)),
                Err(error) => return Err(error),
            }
        }
        Ok(answer)
    }

    /// A transaction over `keys` keys: mostly one small step, sometimes many or large ones.
    pub fn random(rng: &mut ChaCha20Rng, keys: u32, now: u64, largest: u32) -> Self {
        let steps = [1, 1, 1, 1, 1, 1, 1, 2, 3, 6, if rng.random_bool(0.1) { 90 } else { 1 }]
            [rng.random_range(0..11u8) as usize];
        Self((0..steps).map(|_| random_op(rng, keys, now, largest)).collect())
    }
}

pub fn random_op(rng: &mut ChaCha20Rng, keys: u32, now: u64, largest: u32) -> Op {
    let mut pick = || match rng.random_range(0..keys) {
        0 => Bytes::new(),
        1 => vec![0xff; 4096].into(),
        number if number % 7 == 0 => format!("{number:064}").into(),
        number if number % 11 == 0 => format!("{number:0200}").into(),
        number => key(number),
    };
    let (a, b) = (pick(), pick());
    let len = match rng.random_range(0..40) {
        0 => rng.random_range(0..largest),
        1..=4 => rng.random_range(120..135),
        5..=8 => rng.random_range(0..600),
        _ => rng.random_range(0..50),
    };
    let value: Bytes = (0..len).map(|_| rng.random::<u8>()).collect();
    let expiry = rng.random_bool(0.15).then(|| now - 2 + rng.random_range(0..40));
    let order = if rng.random() { Order::Ascending } else { Order::Descending };
    let (name, few) = (key(rng.random_range(0..5)), rng.random_range(0..4u8).into());
    // Collections keep to a few keys, so that they grow.
    let collection = key(rng.random_range(2..5));
    match rng.random_range(0..1400) {
        1000..1170 => Op::Put(collection, name, value),
        1170..1220 => Op::Fetch(collection, name),
        1220..1260 => Op::Remove(collection, name),
        1260..1300 => Op::Pop(collection, order),
        1300..1340 => Op::List(collection, order, few),
        1340..1380 => Op::Range(a, b, order, few),
        1380..1390 => Op::Rename(collection, key(rng.random_range(2..5))),
        1390..1400 => Op::Expire(collection, expiry),
        0..300 => Op::Get(a),
        300..680 => Op::Set(a, value, expiry),
        680..760 => Op::Append(a, value),
        760..800 => Op::Copy(a, b),
        800..860 => Op::Delete(a),
        860..890 => Op::Take(a),
        890..940 => Op::Rename(a, b),
        940..980 => Op::Expire(a, expiry),
        980..995 => Op::Scan(a),
        995..997 => Op::Clear,
        _ => Op::Abort,
    }
}
