//! The list of what a repair or a salvage could not save.

use anyhow::{Result, ensure};
use base64::Engine;
use serde_json::{Value, json};
use tacit_db::{Loss, Lost};
use tacit_files::DamagedFile;

use crate::exit::Exit;
use crate::report::Output;
use crate::terminal::{self, count};

#[derive(Default)]
pub struct Losses {
    /// The objects that were damaged.
    pub damage: Vec<String>,
    pub keys: Vec<Lost>,
    pub files: Vec<DamagedFile>,
    /// The share of all keys that may be lost with their names.
    pub unnamed: f64,
    /// Whether any SWAPDB is undone.
    pub undoes_swaps: bool,
    /// The last record that could be read, if later ones are lost.
    pub ends_at: Option<u64>,
}

impl Losses {
    /// Prints the list. If anything is lost, it fails with `verdict` and a summary.
    pub fn report(self, output: &Output, verdict: &str) -> Result<()> {
        let Self { damage, keys: lost, files: damaged_files, unnamed, undoes_swaps, ends_at } =
            self;
        let mut lines: Vec<_> =
            lost.iter().map(describe_key).chain(damaged_files.iter().map(describe_file)).collect();
        if unnamed > 0.0 {
            lines.push(format!(
                "up to {:.0}% of all keys, elements and pages are lost, and their names with them",
                unnamed * 100.0
            ));
        }
        if undoes_swaps {
            lines.push(
                "if SWAPDB was ever used, it is undone: check which database is which".to_owned(),
            );
        }
        if let Some(record) = ends_at {
            lines.push(format!("whatever was written after record {record} of the log is lost"));
        }
        let json = json!({
            "damage": damage, "keys": lost.iter().map(key_json).collect::<Vec<_>>(),
            "files": damaged_files.iter().map(file_json).collect::<Vec<_>>(), "unnamed_share": unnamed, "log_ends_at": ends_at,
            "swaps_undone": undoes_swaps,
        });
        let printed =
            output.print(lines.iter().map(|line| format!("{line}\n")).collect::<String>(), &json);
        if let Err(error) = &printed {
            terminal::warn(format_args!("the list of losses is not complete: {error:#}"));
        }
        let what = [
            (!lost.is_empty())
                .then(|| format!("all or some of {}", count(lost.len() as u64, "key"))),
            (!damaged_files.is_empty())
                .then(|| format!("all or some of {}", count(damaged_files.len() as u64, "file"))),
            (lines.len() > lost.len() + damaged_files.len())
                .then(|| "data that cannot be named".to_owned()),
        ];
        let what = what.into_iter().flatten().collect::<Vec<_>>().join(", and ");
        ensure!(lines.is_empty(), Exit::Loss.because(format!("{verdict} {what}")));
        terminal::say("Nothing was lost.");
        printed
    }
}

/// A name in quotes, which can start no line and move no cursor.
fn quoted(name: &[u8]) -> String {
    str::from_utf8(name)
        .map_or_else(|_| format!("\"{}\"", name.escape_ascii()), |text| format!("{text:?}"))
}

/// As inside a collection of an export.
fn name_json(name: &[u8]) -> Value {
    str::from_utf8(name).map_or_else(
        |_| json!({ "base64": base64::prelude::BASE64_STANDARD.encode(name) }),
        Value::from,
    )
}

fn describe_key(Lost { database, key, loss }: &Lost) -> String {
    let what = match loss {
        Loss::Library => return format!("the library of functions {} is lost", quoted(key)),
        Loss::Whole => "all of it".to_owned(),
        Loss::Fields(fields) => format!(
            "the fields {}",
            fields.iter().map(|it| quoted(it)).collect::<Vec<_>>().join(", ")
        ),
        Loss::Values(number) => count(*number, "value"),
    };
    let place = if *database == 0 { String::new() } else { format!(" of database {database}") };
    format!("key {}{place} has lost {what}", quoted(key))
}

fn key_json(Lost { database, key, loss }: &Lost) -> Value {
    let mut json = match loss {
        Loss::Library => json!({ "library": name_json(key), "whole": true }),
        Loss::Whole => json!({ "key": name_json(key), "whole": true }),
        Loss::Fields(fields) => {
            json!({ "key": name_json(key), "fields": fields.iter().map(|it| name_json(it)).collect::<Vec<_>>() })
        }
        Loss::Values(number) => json!({ "key": name_json(key), "values": number }),
    };
    if *database > 0 {
        json["db"] = (*database).into();
    }
    json
}

fn describe_file(damaged: &DamagedFile) -> String {
    let bytes = damaged
        .bytes
        .iter()
        .map(|range| format!("bytes {} to {}", range.start, range.end.saturating_sub(1)));
    let others = [
        (damaged.has_holes, "pages in unknown places"),
        (damaged.inode, "its owner, permissions, times and exact length"),
        (damaged.xattrs, "extended attributes"),
        (damaged.name, "its name"),
    ];
    let what: Vec<_> =
        bytes.chain(others.iter().filter(|it| it.0).map(|it| it.1.to_owned())).collect();
    let name = damaged
        .path
        .as_ref()
        .map_or("the disk".to_owned(), |path| format!("file {}", quoted(path)));
    format!("{name} has lost {}", what.join("; "))
}

fn file_json(damaged: &DamagedFile) -> Value {
    json!({
        "path": damaged.path.as_deref().map(name_json), "zeroed": damaged.bytes, "unknown_holes": damaged.has_holes,
        "attributes": damaged.inode, "extended_attributes": damaged.xattrs, "name": damaged.name,
    })
}
