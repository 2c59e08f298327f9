//! The export format: a JSON object for each library, string or part of a collection, and for each
//! piece of the files and the disk. It loses no byte.

mod files;
mod stream;

use std::borrow::Cow;
use std::io::{self, Write};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use tacit_db::{Bytes, Contents, DATABASES, Part, Portable, Record, Score};
use tacit_files::Item;

use crate::terminal::count;

/// What a line holds.
#[derive(PartialEq, Hash)]
pub enum Row {
    Record(Portable),
    /// A piece of the files or the disk.
    Item(Item),
}

/// How many names of files some items have, that of the top directory included, and whether they have a disk.
#[derive(Clone, Copy, Default)]
pub struct FileCounts {
    pub names: u64,
    pub has_disk: bool,
}

impl FileCounts {
    pub fn count(&mut self, item: &Item) {
        self.names += u64::from(matches!(item, Item::File(..) | Item::Link(..)));
        self.has_disk |= matches!(item, Item::Volume(..));
    }

    pub fn is_empty(self) -> bool {
        self.names == 0 && !self.has_disk
    }

    /// These and some records in words, such as `5 records, 2 files and a disk`.
    pub fn with_records(self, records: u64) -> String {
        let (records, files) =
            (count(records, "record"), count(self.names.saturating_sub(1), "file"));
        match (self.names > 0, self.has_disk) {
            (false, false) => records,
            (true, false) => format!("{records} and {files}"),
            (false, true) => format!("{records} and a disk"),
            (true, true) => format!("{records}, {files} and a disk"),
        }
    }
}

/// Some words for what has been moved, such as `5 records`, and its libraries if it has any.
pub fn with_libraries(moved: String, libraries: u64) -> String {
    match libraries {
        0 => moved,
        1 => format!("{moved}, with 1 library of functions"),
        _ => format!("{moved}, with {libraries} libraries of functions"),
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Library<'a> {
    library: Text<'a>,
    code: Text<'a>,
}

#[derive(Serialize, Deserialize, Default)]
#[serde(deny_unknown_fields)]
struct Fields<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    db: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    part: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hash: Option<Vec<(Text<'a>, Text<'a>)>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    list: Option<Vec<Text<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    set: Option<Vec<Text<'a>>>,
    /// Scores stay as they are written, since the JSON library may round their last digit.
    #[serde(skip_serializing_if = "Option::is_none")]
    sorted_set: Option<Vec<(Text<'a>, Box<RawValue>)>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream: Option<Vec<stream::Item<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at_ms: Option<u64>,
}

/// Bytes as text if they are UTF-8, or else as base64.
#[derive(Serialize, Deserialize, PartialEq)]
#[serde(untagged, deny_unknown_fields, expecting = "an element is not a string or a base64 object")]
pub enum Text<'a> {
    Plain(Cow<'a, str>),
    Binary { base64: String },
}

impl<'a> Text<'a> {
    fn of(bytes: &'a Bytes) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) => Self::Plain(text.into()),
            Err(_) => Self::Binary { base64: BASE64_STANDARD.encode(bytes) },
        }
    }

    /// As a field and its twin that ends in `_base64`.
    fn into_twins(self) -> (Option<Cow<'a, str>>, Option<String>) {
        match self {
            Self::Plain(text) => (Some(text), None),
            Self::Binary { base64 } => (None, Some(base64)),
        }
    }

    fn into_bytes(self) -> Result<Bytes> {
        match self {
            Self::Plain(text) => Ok(text.into_owned().into()),
            Self::Binary { base64 } => decode("an element", &base64),
        }
    }
}

/// Writes a library, or a string or a part of this database, as one line.
pub fn write(out: &mut impl Write, database: u8, portable: &Portable) -> io::Result<()> {
    let unknown = || io::Error::other("a key holds a kind of value that has no form in JSON");
    let (key, key_base64) = Text::of(portable.key()).into_twins();
    let db = Some(database.into()).filter(|&number| number > 0);
    let mut fields =
        Fields { key, key_base64, db, expires_at_ms: portable.expiry(), ..Fields::default() };
    match portable {
        Portable::Library { name, code } => {
            return write_line(out, &Library { library: Text::of(name), code: Text::of(code) });
        }
        Portable::Record(record) => {
            (fields.value, fields.value_base64) = Text::of(&record.value).into_twins();
        }
        Portable::Part(part) => {
            fields.part = Some(part.number).filter(|&number| number > 1);
            match &part.contents {
                Contents::Hash(pairs) => {
                    let pairs =
                        pairs.iter().map(|(field, value)| (Text::of(field), Text::of(value)));
                    fields.hash = Some(pairs.collect());
                }
                Contents::List(values) => fields.list = Some(values.iter().map(Text::of).collect()),
                Contents::Set(members) => fields.set = Some(members.iter().map(Text::of).collect()),
                Contents::SortedSet(members) => {
                    let pairs = members
                        .iter()
                        .map(|(name, score)| Ok((Text::of(name), format_score(*score)?)));
                    fields.sorted_set = Some(pairs.collect::<io::Result<_>>()?);
                }
                Contents::Stream(items) => {
                    let items: Option<_> = items.iter().map(stream::Item::of).collect();
                    fields.stream = Some(items.ok_or_else(unknown)?);
                }
                _ => return Err(unknown()),
            }
        }
        _ => return Err(unknown()),
    }
    write_line(out, &fields)
}

/// Writes a piece of the files or the disk as one line.
pub fn write_item(out: &mut impl Write, item: &Item) -> io::Result<()> {
    write_line(out, &files::Fields::of(item))
}

fn write_line(out: &mut impl Write, object: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, object)?;
    out.write_all(b"\n")
}

/// Reads a line that [`write`] or [`write_item`] wrote, and its database, which is 0 if it has none.
/// The outer error is for JSON of another shape.
pub fn read(line: &str) -> serde_json::Result<Result<(u8, Row)>> {
    let error = match serde_json::from_str::<Fields<'_>>(line) {
        Ok(fields) => return Ok(fields.into_row()),
        Err(error) => error,
    };
    match serde_json::from_str::<Library<'_>>(line) {
        Ok(library) => return Ok(library.into_portable().map(|it| (0, Row::Record(it)))),
        Err(own) if line.starts_with(r#"{"library":"#) => return Err(own),
        Err(_) => {}
    }
    match serde_json::from_str::<files::Fields<'_>>(line) {
        Ok(fields) if fields.is_item() => Ok(fields.into_item().map(|it| (0, Row::Item(it)))),
        Err(own) if line.starts_with(r#"{"file":"#) || line.starts_with(r#"{"disk":"#) => Err(own),
        _ => Err(error),
    }
}

impl Library<'_> {
    fn into_portable(self) -> Result<Portable> {
        Ok(Portable::Library { name: self.library.into_bytes()?, code: self.code.into_bytes()? })
    }
}

impl Fields<'_> {
    fn into_row(self) -> Result<(u8, Row)> {
        let database = u8::try_from(self.db.unwrap_or(0)).ok().filter(|&it| it < DATABASES);
        Ok((database.context("db must be from 0 to 15")?, Row::Record(self.into_portable()?)))
    }

    fn into_portable(mut self) -> Result<Portable> {
        // Redis clients read times as signed numbers.
        let expiry = self.expires_at_ms;
        ensure!(expiry.is_none_or(|at| i64::try_from(at).is_ok()), "expires_at_ms is too large");
        let key = from_twins("key", self.key.take(), self.key_base64.take())?;
        let Some(contents) = self.take_contents()? else {
            ensure!(self.part.is_none(), "only a collection has parts");
            let value = from_twins("value", self.value, self.value_base64)?;
            return Ok(Record { key, value, expiry }.into());
        };
        let is_empty = match &contents {
            Contents::Stream(items) => items.is_empty(),
            others => others.elements().is_empty(),
        };
        ensure!(!is_empty, "the collection is empty. Delete the line");
        ensure!(self.part != Some(0), "parts are numbered from 1");
        contents.check()?;
        Ok(Part { key, number: self.part.unwrap_or(1), contents, expiry }.into())
    }

    /// The elements, unless this is a string.
    fn take_contents(&mut self) -> Result<Option<Contents>> {
        let kinds = [
            self.hash.take().map(|pairs| {
                each(pairs, |(field, value)| Ok((field.into_bytes()?, value.into_bytes()?)))
                    .map(Contents::Hash)
            }),
            self.list.take().map(|values| each(values, Text::into_bytes).map(Contents::List)),
            self.set.take().map(|members| each(members, Text::into_bytes).map(Contents::Set)),
            self.sorted_set.take().map(|pairs| {
                each(pairs, |(member, score)| Ok((member.into_bytes()?, parse_score(&score)?)))
                    .map(Contents::SortedSet)
            }),
            self.stream
                .take()
                .map(|items| each(items, stream::Item::into_item).map(Contents::Stream)),
        ];
        let is_string = self.value.is_some() || self.value_base64.is_some();
        ensure!(
            kinds.iter().flatten().count() + usize::from(is_string) <= 1,
            "the record has more than one of value, hash, list, set, sorted_set and stream. Keep one"
        );
        kinds.into_iter().flatten().next().transpose()
    }
}

fn each<A, B>(items: Vec<A>, convert: impl Fn(A) -> Result<B>) -> Result<Vec<B>> {
    items.into_iter().map(convert).collect()
}

/// JSON has no infinite number, so those are strings.
fn format_score(score: Score) -> serde_json::Result<Box<RawValue>> {
    match score.get() {
        number if number.is_finite() => to_raw_value(&number),
        infinite => to_raw_value(&infinite.to_string()),
    }
}

fn parse_score(score: &RawValue) -> Result<Score> {
    let number = match score.get() {
        r#""inf""# => Some(f64::INFINITY),
        r#""-inf""# => Some(f64::NEG_INFINITY),
        text => text.parse().ok().filter(|number: &f64| number.is_finite()),
    };
    number.and_then(Score::new).context(r#"a score is not a number in range, "inf" or "-inf""#)
}

fn from_twins(name: &str, text: Option<Cow<'_, str>>, base64: Option<String>) -> Result<Bytes> {
    match (text, base64) {
        (Some(text), None) => Text::Plain(text).into_bytes(),
        (None, Some(base64)) => decode(&format!("{name}_base64"), &base64),
        (None, None) => bail!("the record has neither {name} nor {name}_base64"),
        (Some(_), Some(_)) => bail!("the record has both {name} and {name}_base64. Keep one"),
    }
}

fn decode(name: &str, base64: &str) -> Result<Bytes> {
    let bytes = BASE64_STANDARD.decode(base64).ok().map(Bytes::from);
    bytes.with_context(|| format!("{name} is not standard base64 with padding"))
}
