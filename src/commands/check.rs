//! `tacit check`.

use anyhow::{Result, ensure};
use serde_json::json;
use tacit_db::{Error, Snapshot};

use super::cluster;
use crate::exit::Exit;
use crate::options::Store;
use crate::report::{self, Output};
use crate::terminal::{self, count};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    /// In a place of backups, check only the one with this number [default: all].
    #[arg(long, value_name = "NUMBER")]
    backup: Option<u64>,
    #[command(flatten)]
    output: Output,
}

/// All that is damaged, though it may be what the rest cannot be read without.
fn check(snapshot: tacit_db::Result<Snapshot>, pinned: &mut bool) -> Result<Vec<String>> {
    let checked = snapshot.and_then(|snapshot| {
        *pinned = snapshot.info().pinned;
        terminal::warn_if_unpinned(*pinned, snapshot.info().last_written);
        snapshot.check(&terminal::watcher())
    });
    match checked {
        Err(Error::Log(tacit_log::Error::Damaged(what))) => Ok(vec![what]),
        checked => Ok(checked?),
    }
}

pub fn run(args: &Args) -> Result<()> {
    let (vault, mut damage, mut pinned) = (args.store.vault()?, Vec::new(), true);
    let is_cluster = vault.repository.is_of_cluster()?;
    let advice = if args.backup.is_some() || vault.repository.holds_backups()? {
        let mut ids = vault.backups()?;
        ids.retain(|id| args.backup.is_none_or(|number| number == id.record));
        if ids.is_empty() {
            // This says which backup is missing.
            vault.snapshot_of_backup(args.backup)?;
        }
        for id in ids {
            let which = format!("backup {} of {}", id.record, report::time(id.time));
            let found = match is_cluster {
                true => cluster::backups::check_backup(&vault, id)?,
                false => check(vault.repository.snapshot_at(id).map(Snapshot::from), &mut pinned)?,
            };
            damage.extend(found.iter().map(|what| format!("{which}: {what}")));
        }
        "Take a new backup, or restore one that is sound with --backup"
    } else if is_cluster {
        (damage, pinned) = cluster::backups::check_store(&vault)?;
        "Put the objects back as they were, or restore a backup"
    } else {
        damage = check(vault.repository.snapshot_of_damaged().map(Snapshot::from), &mut pinned)?;
        "Put the objects back as they were, or run `tacit repair` on the machine that has the local \
         copy, with --from if you have a backup"
    };
    let lines: String = damage.iter().map(|what| format!("{what}\n")).collect();
    let text = match (damage.is_empty(), pinned) {
        (true, true) => "Every object is as it was written.\n",
        (true, false) => {
            "No object is damaged, but this machine cannot tell whether they are the latest.\n"
        }
        (false, _) => &lines,
    };
    // The verdict stands though nobody reads the details.
    let printed = args
        .output
        .print(text, &json!({ "sound": damage.is_empty(), "damage": damage, "pinned": pinned }));
    let faults = count(damage.len() as u64, "fault");
    ensure!(
        damage.is_empty(),
        Exit::Damage.because(format!("{} is damaged: {faults}. {advice}", args.store.location))
    );
    printed
}
