//! `tacit backup`, `check` and `restore` on a cluster.

use anyhow::{Result, ensure};
use tacit_cluster::{ClusterBackups, Owner};
use tacit_db::{Rebuild, Vault};

use super::options::describe;
use crate::commands::backup::Taken;
use crate::commands::rebuild::announce_key;
use crate::exit::usage;
use crate::options::Changes;
use crate::report;
use crate::terminal::{self, say};

fn owner(vault: &Vault) -> Result<Owner> {
    Ok(Owner::open(vault.repository.location.clone(), vault.repository.home.clone())?)
}

pub fn backup(from: &Vault, to: &Vault, keep: Option<usize>) -> Result<Taken> {
    let tacit_cluster::Backup { id, bytes, new_bytes, pruned, pinned } =
        owner(from)?.backup(&to.repository, keep, &terminal::watcher())?;
    warn_if_unpinned(pinned);
    Ok(Taken {
        id,
        unit: "snapshots",
        bytes,
        new_bytes,
        pruned: pruned.map_err(Into::into),
        pinned,
    })
}

pub fn warn_if_unpinned(pinned: bool) {
    if !pinned {
        terminal::warn(
            "no gateway on this machine has seen the cluster, or its folder is a copy, so it cannot rule out a rollback: the \
             store may be showing an older state",
        );
    }
}

/// The faults of a cluster's store, and whether a gateway here has seen it.
pub fn check_store(vault: &Vault) -> Result<(Vec<String>, bool)> {
    let checked = owner(vault)?.check(&terminal::watcher())?;
    warn_if_unpinned(checked.pinned);
    Ok((checked.damage, checked.pinned))
}

/// The faults of one of its backups.
pub fn check_backup(vault: &Vault, id: tacit_db::BackupId) -> Result<Vec<String>> {
    Ok(ClusterBackups::open(&vault.repository)?.check(id, &terminal::watcher())?)
}

pub fn restore(from: &Vault, to: &Vault, number: Option<u64>, changes: &Changes) -> Result<()> {
    ensure!(
        changes.rebuild() == Rebuild { new_key: changes.new_key, ..Rebuild::default() },
        usage(
            "a cluster is restored with the sizes that it had. `tacit cluster reshard` changes them"
        )
    );
    let backups = ClusterBackups::open(&from.repository)?;
    let id = backups.find(number)?;
    say(format_args!("Restoring backup {} of {}.", id.record, report::time(id.time)));
    let owner = backups.restore(id, &to.repository, changes.new_key, &terminal::watcher())?;
    let sizes = describe(&owner.layout()?.settings);
    say(format_args!("Made a cluster at {}: {sizes}.", owner.location()));
    announce_key(&owner.key_path(), changes);
    say(
        "The old config and certificates do not fit it. Write new ones with `tacit cluster init` and \
         `tacit cluster client`. Grants hold for clients of the same names.",
    );
    Ok(())
}
