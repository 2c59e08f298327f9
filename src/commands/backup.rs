//! `tacit backup`.

use std::num::NonZeroUsize;

use anyhow::{Context, Result};
use serde_json::json;
use tacit_db::{Backup, BackupId, Location, Vault};

use super::cluster;
use crate::options::{Store, vault_at};
use crate::report::{self, Output};
use crate::terminal::{self, count, size};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    /// An empty place, or one with this store's earlier backups. It is named as a store is.
    #[arg(value_name = "DEST")]
    destination: Location,
    /// Afterwards, delete all but this many of the latest backups there [default: keep all].
    #[arg(long, value_name = "COUNT")]
    keep: Option<NonZeroUsize>,
    #[command(flatten)]
    output: Output,
}

/// What taking a backup did, of a store or of a cluster.
pub struct Taken {
    pub id: BackupId,
    /// What the bytes are of.
    pub unit: &'static str,
    pub bytes: u64,
    pub new_bytes: u64,
    pub pruned: Result<usize>,
    pub pinned: bool,
}

fn take(from: &Vault, to: &Vault, keep: Option<usize>) -> Result<Taken> {
    if from.repository.is_of_cluster()? {
        return cluster::backups::backup(from, to, keep);
    }
    let Backup { id, bytes, new_bytes, pruned, pinned, last_written, .. } =
        from.backup(to, keep, &terminal::watcher())?;
    terminal::warn_if_unpinned(pinned, last_written);
    Ok(Taken { id, unit: "buckets", bytes, new_bytes, pruned: pruned.map_err(Into::into), pinned })
}

pub fn run(args: &Args) -> Result<()> {
    let (from, to) = (args.store.vault()?, vault_at(&args.destination)?);
    let taken = take(&from, &to, args.keep.map(NonZeroUsize::get));
    let Taken { id, unit, bytes, new_bytes, pruned, pinned } =
        taken.with_context(|| format!("the backup to {} failed", args.destination))?;
    let verdict = if pinned {
        "is verified"
    } else {
        "is a true copy of what the store shows, which may be an older state"
    };
    let time = report::time(id.time);
    let deleted = *pruned.as_ref().unwrap_or(&0);
    let pruning = if deleted > 0 {
        format!(" Deleted {}.", count(deleted as u64, "older backup"))
    } else {
        String::new()
    };
    let rest = match bytes {
        0 => "which so far holds all of its data".to_owned(),
        _ => format!("and {} of {unit}, {} of them new", size(bytes), size(new_bytes)),
    };
    args.output.print(
        format_args!("Backup {}, taken {time}, {verdict}: the store's log, {rest}.{pruning}\n", id.record),
        &json!({ "backup": id.record, "time": time, "bytes": bytes, "new_bytes": new_bytes, "deleted": deleted, "pinned": pinned }),
    )?;
    pruned
        .map(drop)
        .context("the backup is complete, but --keep has not deleted all that it should")
}
