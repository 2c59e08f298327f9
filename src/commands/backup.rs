//! `tacit backup`.

use std::num::NonZeroUsize;

use anyhow::{Context, Result};
use serde_json::json;
use tacit_db::{Backup, Location};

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

pub fn run(args: &Args) -> Result<()> {
    let (from, to) = (args.store.vault()?, vault_at(&args.destination)?);
    let taken = from.backup(&to, args.keep.map(NonZeroUsize::get), &terminal::watcher());
    let Backup { id, bytes, new_bytes, pruned, pinned, last_written, .. } =
        taken.with_context(|| format!("the backup to {} failed", args.destination))?;
    terminal::warn_if_unpinned(pinned, last_written);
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
    args.output.print(
        format_args!("Backup {}, taken {time}, {verdict}: the log, and {} of buckets, {} of them new.{pruning}\n", id.record, size(bytes), size(new_bytes)),
        &json!({ "backup": id.record, "time": time, "bytes": bytes, "new_bytes": new_bytes, "deleted": deleted, "pinned": pinned }),
    )?;
    pruned
        .map(drop)
        .context("the backup is complete, but --keep has not deleted all that it should")
}
