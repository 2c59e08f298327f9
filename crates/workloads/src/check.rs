//! Reading whole tables from a database at rest, and noting the rules that they break.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use tacit_db::{Db, Order};

use crate::table::{Key, Row, numbers};

/// Few enough to be read in one epoch: a transaction that spans several costs more.
const ROWS_AT_ONCE: usize = 1024;
const KEYS_AT_ONCE: usize = 65_536;

/// The rules that the data breaks.
#[derive(Debug, Default)]
pub struct Findings(pub BTreeSet<&'static str>);

impl Findings {
    pub fn require(&mut self, holds: bool, rule: &'static str) {
        if !holds {
            self.0.insert(rule);
        }
    }
}

/// A row that must exist.
pub fn row<R: Row>(db: &Db, key: &Key) -> Result<R> {
    db.get(key)?.and_then(|value| R::decode(&value)).with_context(|| bad_row(key))
}

/// The rows whose keys start with `prefix`, each with the first `N` columns of its key.
pub fn rows<const N: usize, R: Row>(db: &Db, prefix: &Key) -> Result<Vec<([u32; N], R)>> {
    rows_between(db, prefix, &prefix.end())
}

pub fn rows_between<const N: usize, R: Row>(
    db: &Db,
    min: &Key,
    max: &Key,
) -> Result<Vec<([u32; N], R)>> {
    let (mut rows, mut min) = (Vec::new(), min.to_vec());
    loop {
        let max = max.clone();
        let chunk =
            db.transact(move |txn| txn.range(&min, &max, Order::Ascending, ROWS_AT_ONCE))?;
        for (key, value) in &chunk {
            rows.push(numbers(key).zip(R::decode(value)).with_context(|| bad_row(key))?);
        }
        let Some((last, _)) = chunk.get(ROWS_AT_ONCE - 1) else { return Ok(rows) };
        min = [last, &[0][..]].concat();
    }
}

/// The first `N` columns of each key that extends `prefix`. No value is read, so this is cheap.
pub fn keys<const N: usize>(db: &Db, prefix: &Key) -> Result<Vec<[u32; N]>> {
    let (mut keys, mut after) = (Vec::new(), prefix.clone());
    loop {
        let prefix = prefix.clone();
        let chunk = db.transact(move |txn| {
            let mut chunk = Vec::new();
            txn.scan(Some(&after), |key, _| {
                let inside = key.starts_with(&prefix);
                chunk.extend(inside.then(|| Key::raw(key)));
                inside && chunk.len() < KEYS_AT_ONCE
            })?;
            Ok(chunk)
        })?;
        for key in &chunk {
            keys.push(numbers(key).with_context(|| bad_row(key))?);
        }
        let Some(last) = chunk.get(KEYS_AT_ONCE - 1) else { return Ok(keys) };
        after = last.clone();
    }
}

fn bad_row(key: &[u8]) -> String {
    format!("a row of table {} is absent or malformed", key[..1].escape_ascii())
}
