//! JSON Lines: any objects under a key field, or the records of an export.

use std::collections::HashSet;
use std::fmt;
use std::io::Read;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;
use tacit_db::{Bytes, Portable, Record};

use super::lines::Lines;
use super::{excerpt, library, list, position_of, quoted};
use crate::portable::{self, Row};

/// Visits the record on each line that is not blank, after its database where that changes.
pub fn read(
    lines: Lines<impl Read>,
    key_field: Option<&str>,
    mut visit: impl FnMut(u64, Row) -> Result<()>,
) -> Result<()> {
    let mut current = 0;
    for line in lines {
        let line = line?;
        if line.text().trim().is_empty() {
            continue;
        }
        let record = match key_field {
            Some(field) => keyed(line.text(), field).map(|record| (0, Row::Record(record.into()))),
            None => exported(line.text()),
        };
        let (database, row) = record.with_context(|| format!("line {}", line.number))?;
        if std::mem::replace(&mut current, database) != database {
            visit(line.number, Row::Record(Portable::Database(database)))?;
        }
        visit(line.number, row)?;
    }
    Ok(())
}

/// Stores the object as it is written, so that no number is rounded or respelled.
fn keyed(text: &str, field: &str) -> Result<Record> {
    let Object { names, values } = Object::parse(text)?;
    let Some(index) = position_of(field, &names)? else {
        bail!("there is no field {}. The fields are {}", excerpt(field), list(&names));
    };
    let (field, written) = (&names[index], values[index].get());
    let key: String = match written.as_bytes().first() {
        Some(b'"') => serde_json::from_str(written)
            .map_err(|error| anyhow!("the key is not valid text: {}", cause(&error)))?,
        Some(b'-' | b'0'..=b'9') => written.to_owned(),
        _ => bail!(
            "the key in field {} must be a string or a number, not {}",
            excerpt(field),
            excerpt(written)
        ),
    };
    ensure!(
        !key.trim().is_empty(),
        "the key is empty in field {}. Fill it in, or delete the row",
        excerpt(field)
    );
    let value = Bytes::copy_from_slice(text.trim().as_bytes());
    Ok(Record { key: key.into(), value, expiry: None })
}

fn exported(text: &str) -> Result<(u8, Row)> {
    let why = match text.trim_start().starts_with('{').then(|| portable::read(text)) {
        Some(Ok(read)) => return read.and_then(|read| check_library(&read.1).map(|()| read)),
        Some(Err(error)) => cause(&error),
        None => String::new(),
    };
    let object = Object::parse(text)?;
    bail!(
        "this is not a record as `tacit export` writes it ({}). To store each object under one of \
         its fields, name that with --key-column. The fields are {}",
        why.split(", expected").next().unwrap_or_default().chars().take(80).collect::<String>(),
        list(&object.names)
    )
}

/// Refuses a library that does not compile, or whose code gives it another name.
fn check_library(row: &Row) -> Result<()> {
    let Row::Record(stated @ Portable::Library { name, code }) = row else { return Ok(()) };
    let is_same = library::compile(code.clone())? == *stated;
    ensure!(is_same, "the code of the library {} gives it another name", quoted(name));
    Ok(())
}

/// The parser's message without its position, in which every line is line 1.
fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    cause.replace(char::is_control, " ")
}

/// An object's members in order, with their values still as written.
#[derive(Default)]
struct Object<'a> {
    names: Vec<String>,
    values: Vec<&'a RawValue>,
}

impl<'a> Object<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        match text.trim_start().chars().next() {
            Some('{') => {}
            Some('[') => bail!(
                "this is a JSON array, and JSON Lines has one object on each line. `jq -c '.[]'` \
                 converts it"
            ),
            _ => bail!("{} is not a JSON object. Each line must be one", excerpt(text)),
        }
        let mut parser = serde_json::Deserializer::from_str(text);
        let parsed = parser.deserialize_map(Self::default()).and_then(|o| parser.end().map(|()| o));
        let object = parsed.map_err(|error| {
            if error.is_eof() {
                anyhow!("the JSON object is cut short. Each must be whole, and on one line")
            } else {
                let column = error.column();
                let rest = &text[text.floor_char_boundary(column.saturating_sub(1))..];
                anyhow!("invalid JSON at column {column}: {}, at {}", cause(&error), excerpt(rest))
            }
        })?;
        let mut seen = HashSet::new();
        if let Some(name) = object.names.iter().find(|name| !seen.insert(*name)) {
            bail!("the field {} appears twice. Keep one", excerpt(name));
        }
        Ok(object)
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = members.next_entry()? {
            self.names.push(name);
            self.values.push(value);
        }
        Ok(self)
    }
}
