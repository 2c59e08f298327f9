//! `tacit restore` and `tacit rebuild`, which differ in what they read.

use anyhow::{Result, ensure};
use tacit_db::{Info, Location, Snapshot, Vault};
use tacit_home::KeyFiles;

use crate::options::{Changes, vault_at};
use crate::report;
use crate::terminal::{self, count, say};
use crate::which_backup::WhichBackup;

#[derive(clap::Args)]
pub struct Restore {
    /// The place that `tacit backup` wrote to.
    #[arg(value_name = "DEST")]
    backups: Location,
    /// An empty place for the new store.
    #[arg(value_name = "STORE")]
    new: Location,
    /// Which backup: by the number that `tacit info DEST` shows, or the last that was taken by a day or a
    /// time in UTC, such as 2026-03-14 or 2026-03-14T18:00 [default: the latest].
    #[arg(long, value_name = "NUMBER|DATE")]
    backup: Option<WhichBackup>,
    #[command(flatten)]
    changes: Changes,
}

#[derive(clap::Args)]
pub struct Rebuild {
    /// The store, which is left as it is. Stop its server first.
    #[arg(value_name = "STORE")]
    old: Location,
    /// An empty place for the new one.
    #[arg(value_name = "NEW")]
    new: Location,
    /// Take the store as it is now, though this machine has seen later writes, which are then lost.
    #[arg(long)]
    accept_rollback: bool,
    #[command(flatten)]
    changes: Changes,
}

/// The place to read, and the place for a new store.
pub fn places(from: &Location, to: &Location) -> Result<(Vault, Vault)> {
    let (from, to) = (vault_at(from)?, vault_at(to)?);
    from.repository.check_apart(&to.repository)?;
    Ok((from, to))
}

pub fn restore(args: &Restore) -> Result<()> {
    let (from, to) = places(&args.backups, &args.new)?;
    let number = args.backup.map(|which| which.number_in(&from)).transpose()?;
    if from.repository.is_of_cluster()? {
        return super::cluster::backups::restore(&from, &to, number, &args.changes);
    }
    let (id, snapshot) = from.snapshot_of_backup(number)?;
    say(format_args!("Restoring backup {} of {}.", id.record, report::time(id.time)));
    build(snapshot, &to, &args.changes)
}

pub fn rebuild(args: &Rebuild) -> Result<()> {
    let Rebuild { old, new, .. } = args;
    let (from, to) = places(old, new)?;
    let _lock = from.repository.exclude_servers()?;
    let snapshot = if args.accept_rollback {
        from.repository.snapshot_of_rollback().map(Into::into)?
    } else {
        from.snapshot()?
    };
    terminal::warn_if_unpinned(
        snapshot.info().pinned || args.accept_rollback,
        snapshot.info().last_written,
    );
    let before = snapshot.stats().log_records;
    build(snapshot, &to, &args.changes)?;
    // A server on another machine is not kept out.
    ensure!(
        args.accept_rollback || from.history()?.records() == before,
        "a server wrote to {old} meanwhile, and {new} lacks those writes. Stop it, and rebuild to another place"
    );
    say(format_args!("Serve that from now on. The store in {old} is no longer needed."));
    Ok(())
}

fn build(snapshot: Snapshot, to: &Vault, changes: &Changes) -> Result<()> {
    let records = count(snapshot.stats().keys, "record");
    let contents =
        if snapshot.stats().file_keys > 0 { format!("{records}, and the files") } else { records };
    let info = to.rebuild(snapshot, changes.rebuild(), &terminal::watcher())?;
    announce(&to.repository.location, &info, &contents, changes);
    Ok(())
}

pub fn announce(location: &Location, info: &Info, contents: &str, changes: &Changes) {
    say(format_args!("Made a store at {location} with {contents}: {}.", report::capacity(info)));
    announce_key(&info.key_path, changes);
}

pub fn announce_key(path: &std::path::Path, changes: &Changes) {
    let passphrase = match KeyFiles::peek(path) {
        Ok((front, _)) if front.has_passphrase() => "It has the same passphrase as the old one",
        _ => "It has no passphrase, and `tacit key passphrase` sets one",
    };
    let key = if changes.new_key {
        "Keep its new recovery key, which `tacit key show` prints"
    } else {
        "The recovery key is as before"
    };
    say(format_args!("Its key file is {}. {passphrase}. {key}.", path.display()));
}
