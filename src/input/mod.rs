//! Turns the files and servers that people import from into records, one row at a time.

mod cells;
mod header;
mod json;
mod library;
mod lines;
mod redis;
mod repeats;
mod source;
mod table;
#[cfg(test)]
mod tests;

use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use encoding_rs::Encoding;
use tacit_db::{MAX_KEY_BYTES, MAX_VALUE_BYTES, Portable};

pub use self::library::Libraries;
use self::lines::Lines;
pub use self::repeats::Repeats;
pub use self::source::{Pass, Source};
use crate::portable::Row;

/// How to read a file.
#[derive(clap::Args, Default)]
pub struct Rules {
    /// Store each row as a JSON object, under its value in this column. Without it, the file must
    /// be a dump of Redis, or one that `tacit export` wrote.
    #[arg(long, value_name = "NAME", value_parser = parse_key_column)]
    key_column: Option<String>,
    /// The encoding of a file with no byte-order mark, such as windows-1252 [default: utf-8].
    #[arg(long, value_name = "NAME", value_parser = parse_encoding)]
    encoding: Option<&'static Encoding>,
    /// CSV and TSV: the line that holds the column names [default: found by the key column].
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(u64).range(1..))]
    header_line: Option<u64>,
    /// CSV and TSV: store column names in the header's letter case, not in lower case.
    #[arg(long)]
    keep_case: bool,
    /// CSV and TSV: read quotation marks as ordinary text.
    #[arg(long)]
    no_quotes: bool,
}

impl Rules {
    /// Whether none is given.
    pub fn is_empty(&self) -> bool {
        let Self { key_column, encoding, header_line, keep_case, no_quotes } = self;
        key_column.is_none()
            && encoding.is_none()
            && header_line.is_none()
            && !keep_case
            && !no_quotes
    }

    /// Refuses any rule, since Redis's data is not text.
    fn check_none(&self) -> Result<()> {
        ensure!(
            self.is_empty(),
            "it is Redis's data, which has its own keys. Leave out --key-column and the other flags \
             for text"
        );
        Ok(())
    }
}

fn parse_key_column(name: &str) -> Result<String, &'static str> {
    if name.trim().is_empty() { Err("the name is empty") } else { Ok(name.to_owned()) }
}

fn parse_encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("name an encoding such as utf-8, utf-16le, windows-1252, macintosh or shift_jis")
}

/// Visits each row with the number of its first line, and returns notes for the user.
/// `path` serves only as a hint of the format.
pub fn read(
    bytes: impl Read,
    path: &Path,
    rules: &Rules,
    mut visit: impl FnMut(u64, Row) -> Result<()>,
) -> Result<Vec<String>> {
    let mut lines = Lines::new(bytes, rules.encoding.unwrap_or(encoding_rs::UTF_8));
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let extension = extension.to_str().unwrap_or_default();
    let named_as_table = matches!(extension, "csv" | "tsv" | "tab");
    let named_as_json = matches!(extension, "json" | "jsonl" | "ndjson");

    lines.drop_while(|line| line.text().trim().is_empty())?;
    let Some(first) = lines.peek(1)?.first() else {
        // This is what the export of an empty store looks like.
        ensure!(rules.key_column.is_none() && !named_as_table, "the file is empty");
        return Ok(vec!["the file is empty".into()]);
    };
    let first = first.text().trim_start();
    let looks_like_json = first.starts_with('{') || first.starts_with("[{") || first == "[";

    let mut visit = |line, row: Row| {
        let Row::Record(portable) = &row else { return visit(line, row) };
        let key = portable.key().len();
        let value = if let Portable::Record(record) = portable { record.value.len() } else { 0 };
        ensure!(key <= MAX_KEY_BYTES, "line {line}: the key has {key} bytes, over the 4 KiB limit");
        ensure!(
            value <= MAX_VALUE_BYTES,
            "line {line}: the value has {value} bytes, over the 64 MiB limit"
        );
        visit(line, row)
    };
    if named_as_json || looks_like_json && !named_as_table {
        ensure!(
            rules.header_line.is_none() && !rules.no_quotes,
            "--header-line and --no-quotes are for CSV and TSV, and this is JSON Lines"
        );
        json::read(lines, rules.key_column.as_deref(), visit).map(|()| Vec::new())
    } else {
        table::read(lines, matches!(extension, "tsv" | "tab"), rules, |line, record| {
            visit(line, Row::Record(record.into()))
        })
    }
}

/// A name with no space around it, and single plain spaces inside it.
fn tidy(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The form in which names are compared.
fn fold(name: &str) -> String {
    tidy(name).to_lowercase()
}

/// Finds `wanted` as it is spelled, or else in any letter case and spacing.
fn position_of(wanted: &str, names: &[impl AsRef<str>]) -> Result<Option<usize>> {
    let names = || names.iter().map(AsRef::as_ref);
    if let Some(exact) = names().position(|name| name == wanted) {
        return Ok(Some(exact));
    }
    let folded = fold(wanted);
    let mut alike = names().enumerate().filter(|(_, name)| fold(name) == folded);
    match (alike.next(), alike.next()) {
        (Some((_, one)), Some((_, other))) => bail!(
            "--key-column could mean {} or {}. Spell it as the file does",
            excerpt(one),
            excerpt(other)
        ),
        (found, _) => Ok(found.map(|(index, _)| index)),
    }
}

/// Text from the file, in quotes, made short and safe for a one-line message.
pub fn excerpt(text: &str) -> String {
    const CHARS: usize = 60;
    match text.char_indices().nth(CHARS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The same for bytes.
fn quoted(bytes: &[u8]) -> String {
    // No character has more than four bytes, so this is more than an excerpt shows.
    excerpt(&String::from_utf8_lossy(&bytes[..bytes.len().min(256)]))
}

/// Another program's message, made short and safe for one of ours.
fn one_line(message: &str) -> String {
    message.chars().take(200).map(|it| if it.is_control() { ' ' } else { it }).collect()
}

/// Names from the file, for a message.
fn list(names: &[impl AsRef<str>]) -> String {
    const NAMES: usize = 40;
    let shown: Vec<_> = names.iter().take(NAMES).map(|name| excerpt(name.as_ref())).collect();
    match names.len() {
        0 => "none".into(),
        1..=NAMES => shown.join(", "),
        all => format!("{} and {} more", shown.join(", "), all - NAMES),
    }
}
