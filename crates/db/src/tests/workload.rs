//! Transactions as data, and the plain map that says what they should do.

use std::collections::BTreeMap;

use bytes::Bytes;
use rand::RngExt;
use rand_chacha::ChaCha20Rng;

use crate::{Error, Result, Txn};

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
    Clear,
    /// Returns every key, expiry and value.
    Dump,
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
    Error::Settings("aborted".to_owned())
}

fn flag(found: bool) -> Option<Bytes> {
    found.then(Bytes::new)
}

fn text(value: impl std::fmt::Debug) -> Option<Bytes> {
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
            Op::Clear => txn.clear(),
            Op::Dump => {
                for key in keys(txn, None)? {
                    answer.push(text((&key, txn.meta(&key)?.and_then(|meta| meta.expiry))));
                    answer.push(txn.get(&key).unwrap_or_default());
                }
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

fn random_op(rng: &mut ChaCha20Rng, keys: u32, now: u64, largest: u32) -> Op {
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
    match rng.random_range(0..1000) {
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

/// A plain map of values and expiries.
#[derive(Clone, Default)]
pub struct Model(pub BTreeMap<Bytes, (Bytes, Option<u64>)>);

impl Model {
    pub fn run(&mut self, script: &Script, now: u64) -> Result<Answer> {
        self.expire(now);
        let (mut next, mut answer) = (self.clone(), Answer::new());
        for op in &script.0 {
            next.apply(op, &mut answer)?;
            next.expire(now);
        }
        *self = next;
        Ok(answer)
    }

    pub fn dump(&self, now: u64) -> Answer {
        self.clone().run(&Op::Dump.into(), now).unwrap()
    }

    fn expire(&mut self, now: u64) {
        self.0.retain(|_, (_, expiry)| expiry.is_none_or(|expiry| expiry > now));
    }

    fn apply(&mut self, op: &Op, answer: &mut Answer) -> Result<()> {
        let map = &mut self.0;
        match op.clone() {
            Op::Get(key) => answer.push(map.get(&key).map(|(value, _)| value.clone())),
            Op::Set(key, value, expiry) => drop(map.insert(key, (value, expiry))),
            Op::Append(key, more) => {
                let (value, _) = map.entry(key).or_default();
                *value = [&value[..], &more].concat().into();
            }
            Op::Copy(from, to) => {
                let (value, _) = map.get(&from).cloned().unwrap_or_default();
                map.insert(to, (value, None));
            }
            Op::Delete(key) => answer.push(flag(map.remove(&key).is_some())),
            Op::Rename(from, to) => {
                answer.push(flag(map.remove(&from).map(|record| map.insert(to, record)).is_some()))
            }
            Op::Expire(key, expiry) => {
                answer.push(flag(map.get_mut(&key).map(|record| record.1 = expiry).is_some()))
            }
            Op::Scan(after) => answer.push(text((
                map.len(),
                map.keys().filter(|&key| *key > after).collect::<Vec<_>>(),
            ))),
            Op::Take(key) => answer.push(map.remove(&key).map(|(value, _)| value)),
            Op::Clear => map.clear(),
            Op::Dump => {
                answer.extend(
                    map.iter().flat_map(|(key, (value, expiry))| {
                        [text((key, expiry)), Some(value.clone())]
                    }),
                );
            }
            Op::Abort => return Err(aborted()),
        }
        Ok(())
    }
}
