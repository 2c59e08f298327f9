//! `tacit salvage`.

use anyhow::{Result, ensure};
use base64::Engine;
use rustix::process::{getegid, geteuid};
use serde_json::{Value, json};
use tacit_db::{Location, Loss, Lost, Salvage};
use tacit_files::DamagedFile;

use super::rebuild;
use crate::exit::Exit;
use crate::options::Changes;
use crate::report::Output;
use crate::terminal::{self, count};

#[derive(clap::Args)]
pub struct Args {
    /// The damaged store, or a place of backups. It is left as it is.
    #[arg(value_name = "STORE")]
    old: Location,
    /// An empty place for the new store.
    #[arg(value_name = "NEW")]
    new: Location,
    /// In a place of backups, which one [default: the latest].
    #[arg(long, value_name = "NUMBER")]
    backup: Option<u64>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    changes: Changes,
}

pub fn run(args: &Args) -> Result<()> {
    let (from, to) = rebuild::places(&args.old, &args.new)?;
    let (_lock, snapshot) = if args.backup.is_some() || from.repository.holds_backups()? {
        (None, from.snapshot_of_backup(args.backup)?.1)
    } else {
        (Some(from.repository.exclude_servers()?), from.repository.snapshot_of_damaged()?.into())
    };
    terminal::warn_if_unpinned(snapshot.info().pinned);
    let (mut damaged_files, owner) = (Vec::new(), (geteuid().as_raw(), getegid().as_raw()));
    let repair = |image: &mut _, lost: Vec<_>| {
        tacit_files::repair(image, &lost, owner).map(|found| damaged_files = found)
    };
    let (info, Salvage { damage, lost, unnamed, ends_at, .. }) =
        to.salvage(snapshot, args.changes.rebuild(), repair, &terminal::watcher())?;
    damage.iter().for_each(terminal::warn);
    rebuild::announce(&args.new, &info, "all that survives", &args.changes);

    let mut lines: Vec<_> =
        lost.iter().map(describe_key).chain(damaged_files.iter().map(describe_file)).collect();
    if unnamed > 0.0 {
        lines.push(format!(
            "up to {:.0}% of all keys, elements and pages are lost, and their names with them",
            unnamed * 100.0
        ));
    }
    if let Some(record) = ends_at {
        lines.push(format!("whatever was written after record {record} of the log is lost"));
    }
    let json = json!({
        "damage": damage, "keys": lost.iter().map(key_json).collect::<Vec<_>>(),
        "files": damaged_files.iter().map(file_json).collect::<Vec<_>>(), "unnamed_share": unnamed, "log_ends_at": ends_at,
    });
    let printed =
        args.output.print(lines.iter().map(|line| format!("{line}\n")).collect::<String>(), &json);
    if let Err(error) = &printed {
        terminal::warn(format_args!("the list of losses is not complete: {error:#}"));
    }
    let what = [
        (!lost.is_empty()).then(|| format!("all or some of {}", count(lost.len() as u64, "key"))),
        (!damaged_files.is_empty())
            .then(|| format!("all or some of {}", count(damaged_files.len() as u64, "file"))),
        (lines.len() > lost.len() + damaged_files.len())
            .then(|| "data that cannot be named".to_owned()),
    ];
    let what = what.into_iter().flatten().collect::<Vec<_>>().join(", and ");
    ensure!(
        lines.is_empty(),
        Exit::Loss.because(format!("the new store is sound, but lacks {what}"))
    );
    terminal::say("Nothing was lost.");
    printed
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

fn describe_key(Lost { key, loss }: &Lost) -> String {
    let what = match loss {
        Loss::Whole => "all of it".to_owned(),
        Loss::Fields(fields) => format!(
            "the fields {}",
            fields.iter().map(|it| quoted(it)).collect::<Vec<_>>().join(", ")
        ),
        Loss::Values(number) => count(*number, "value"),
    };
    format!("key {} has lost {what}", quoted(key))
}

fn key_json(Lost { key, loss }: &Lost) -> Value {
    match loss {
        Loss::Whole => json!({ "key": name_json(key), "whole": true }),
        Loss::Fields(fields) => {
            json!({ "key": name_json(key), "fields": fields.iter().map(|it| name_json(it)).collect::<Vec<_>>() })
        }
        Loss::Values(number) => json!({ "key": name_json(key), "values": number }),
    }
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
