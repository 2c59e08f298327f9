//! `tacit salvage`.

use anyhow::Result;
use rustix::process::{getegid, geteuid};
use tacit_db::{Location, Salvage};

use super::rebuild;
use crate::losses::Losses;
use crate::options::Changes;
use crate::report::Output;
use crate::terminal;
use crate::which_backup::WhichBackup;

#[derive(clap::Args)]
pub struct Args {
    /// The damaged store, or a place of backups. It is left as it is.
    #[arg(value_name = "STORE")]
    old: Location,
    /// An empty place for the new store.
    #[arg(value_name = "NEW")]
    new: Location,
    /// In a place of backups, which one, as for `restore` [default: the latest].
    #[arg(long, value_name = "NUMBER|DATE")]
    backup: Option<WhichBackup>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    changes: Changes,
}

pub fn run(args: &Args) -> Result<()> {
    let (from, to) = rebuild::places(&args.old, &args.new)?;
    let (_lock, snapshot) = if args.backup.is_some() || from.repository.holds_backups()? {
        let number = args.backup.map(|which| which.number_in(&from)).transpose()?;
        (None, from.snapshot_of_backup(number)?.1)
    } else {
        (Some(from.repository.exclude_servers()?), from.repository.snapshot_of_damaged()?.into())
    };
    terminal::warn_if_unpinned(snapshot.info().pinned, snapshot.info().last_written);
    let (mut damaged_files, owner) = (Vec::new(), (geteuid().as_raw(), getegid().as_raw()));
    let repair = |image: &mut _, lost: Vec<_>| {
        tacit_files::repair(image, &lost, owner).map(|found| damaged_files = found)
    };
    let (info, Salvage { damage, lost, unnamed, undoes_swaps, ends_at, .. }) =
        to.salvage(snapshot, args.changes.rebuild(), repair, &terminal::watcher())?;
    damage.iter().for_each(terminal::warn);
    rebuild::announce(&args.new, &info, "all that survives", &args.changes);

    let losses =
        Losses { damage, keys: lost, files: damaged_files, unnamed, undoes_swaps, ends_at };
    losses.report(&args.output, "the new store is sound, but lacks")
}
