//! Backing a cluster up while it runs: each shard's sealed snapshot and log, as far as one [cut].

use std::sync::Arc;
use std::time::Duration;

use tacit_admin::{BackupId, BackupManifest, Backups, Copier, OptionalLease, Repository};
use tacit_admin::{Step, Watcher};
use tacit_epoch::Clock;
use tacit_log::{Replay, encode};

use super::Owner;
use super::cut::{self, ShardLog};
use super::restore::{Contents, ShardBackup};
use crate::layout::ClusterLog;
use crate::memory::require_room;
use crate::position::Seen;
use crate::shard::{ShardStorage, fresh_salt};
use crate::{Config, Error, Result};

/// What taking a backup did.
#[derive(Clone, Debug)]
pub struct Backup {
    /// Which one it is.
    pub id: BackupId,
    /// The bytes of rows in its snapshots.
    pub bytes: u64,
    /// Those that no earlier backup in that place had.
    pub new_bytes: u64,
    /// How many older backups were deleted, or why that failed. The new one stands either way.
    pub pruned: Result<usize>,
    /// Whether a gateway on this machine has seen the shards. If not, a rollback may go unnoticed.
    pub pinned: bool,
}

fn renew(leases: &mut [OptionalLease]) -> tacit_log::Result<()> {
    leases.iter_mut().try_for_each(OptionalLease::renew)
}

impl Owner {
    /// Adds a backup to the place `to`, and then deletes all but `keep` of them.
    pub fn backup(
        &self,
        to: &Repository,
        keep: Option<usize>,
        watcher: Watcher<'_>,
    ) -> Result<Backup> {
        Repository::new(self.location.clone(), self.home.clone())?.check_apart(to)?;
        let (seen, log) = (self.seen()?, self.read_log()?);
        let layout = log.layout()?;
        require_room(layout.shape().shard_bytes())?;
        let backups = Backups::prepare(to, &*self.store, &self.master)?;
        let _lock = backups.lock()?;
        let latest = backups.list()?.pop();
        let copied = self.copy_shards(&backups, (&log, &seen), latest, watcher);
        let (contents, [pieces, new_pieces]) =
            copied.or_else(|error| self.require_current(layout).and(Err(error)))?;

        for index in 0..layout.settings.shards {
            watcher(Step::Reading, index as u64, layout.settings.shards as u64);
            contents.table(&backups, &self.node_key(), index)?;
        }
        let record = latest.map_or(1, |id| id.record.saturating_add(1));
        let id = BackupId { record, time: Clock::now().unix };
        let parts = contents.shards.iter().map(|shard| &shard.log);
        let manifest = BackupManifest::of_cluster(encode(&contents), parts);
        backups.publish(id, &manifest, &self.master, fresh_salt())?;
        let piece_bytes = (layout.shape().bin_rows * layout.shape().row_bytes()) as u64;
        Ok(Backup {
            id,
            bytes: pieces * piece_bytes,
            new_bytes: new_pieces * piece_bytes,
            pruned: keep.map_or(Ok(0), |keep| Ok(backups.prune(id, keep)?)),
            pinned: seen.is_any() && self.home.is_original(self.master.id()),
        })
    }

    /// Returns the numbers of pieces too: all, and those that are new to the place.
    fn copy_shards(
        &self,
        backups: &Backups,
        (log, seen): (&ClusterLog, &Seen),
        latest: Option<BackupId>,
        watcher: Watcher<'_>,
    ) -> Result<(Contents, [u64; 2])> {
        let layout = log.layout()?;
        let storages = (0..layout.settings.shards).map(|index| self.storage(layout, index));
        let storages: Vec<ShardStorage> = storages.collect::<Result<_>>()?;
        let mut leases = Vec::new();
        for storage in &storages {
            leases.push(OptionalLease::new(Arc::clone(&storage.store))?);
            renew(&mut leases)?;
        }
        let mut progress = || renew(&mut leases);
        let logs = storages.iter().map(|storage| ShardLog::read(storage, &mut progress));
        let mut logs: Vec<_> = logs.collect::<Result<_>>()?;
        check_not_behind(seen, log, &logs)?;
        // Otherwise --keep could delete the only backups that have the lost writes. One that cannot
        // be read must not keep a new one from being taken.
        if let Some((id, Ok(earlier))) = latest.map(|id| (id, Contents::read(backups, id))) {
            let seen = Seen(vec![earlier.0.shards.iter().map(|shard| shard.settled).collect()]);
            check_not_behind(&seen, log, &logs).map_err(|_| {
                Error::Lost(format!(
                    "the store was rolled back or forked: it lacks writes that backup {} has. Restore \
                     that backup, or accept the loss and back up to an empty place",
                    id.record
                ))
            })?;
        }
        let patience = Duration::from_millis(Config::patience_for(layout.shape().shard_bytes()));
        if !cut::align(&mut logs, patience, &mut progress)? {
            tracing::warn!(
                "an epoch has reached only some shards, and is so in the backup too. Its commands \
                 were not acknowledged, unless the other shards were rolled back"
            );
        }

        let mut shards = Vec::new();
        for (storage, ShardLog { manifest, end, skipped, settled, .. }) in storages.iter().zip(logs)
        {
            let (pieces, at) = (storage.contents(&manifest)?.0, manifest.at);
            let replay = Replay::above(&*storage.store, Arc::clone(&storage.keys), &manifest)?;
            let span = (Vec::new(), manifest, end);
            let mut log = backups.copy_log(replay, span, fresh_salt(), || renew(&mut leases))?;
            leases[storage.index].narrow(at)?;
            log.objects = pieces;
            shards.push(ShardBackup { log, skipped, settled });
        }
        let total = shards.iter().map(|shard| shard.log.objects.len() as u64).sum();
        let (mut copier, mut done, mut new) = (Copier::new(&*self.store, &*backups.store)?, 0, 0);
        for (storage, shard) in storages.iter().zip(&shards) {
            copier = copier.reading(&*storage.store);
            for name in &shard.log.objects {
                watcher(Step::Copying, done, total);
                let is_new =
                    copier.copy(name, |object| storage.open_piece(name, object).is_ok())?;
                (done, new) = (done + 1, new + u64::from(is_new));
                renew(&mut leases)?;
            }
            leases[storage.index] = OptionalLease::default();
        }
        Ok((Contents { layout, routing: log.routing.clone(), shards }, [total, new]))
    }
}

fn check_not_behind(seen: &Seen, log: &ClusterLog, shards: &[ShardLog<'_>]) -> Result<()> {
    let generation = log.layout()?.generation;
    seen.check_past(&log.past, generation)?;
    shards.iter().enumerate().try_for_each(|(index, shard)| {
        seen.check(index, |position| position.check(generation, shard.reader.chain()))
    })
}
