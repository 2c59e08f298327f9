//! Reading a cluster's backups, and making a new cluster from one.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use rand::RngExt;
use tacit_admin::{BackupId, BackupManifest, Backups, RebuiltKey, Repository, bootstrap};
use tacit_admin::{Step, Watcher};
use tacit_batch::Table;
use tacit_log::{Keys, Manifest, MasterKey, StoreId, decode, encode, header};

use super::Owner;
use super::check::tolerate;
use crate::error::require;
use crate::keys::Routing;
use crate::layout::{prepare, shard_location};
use crate::memory::require_room;
use crate::position::Position;
use crate::shard::{Replayed, ShardStorage, fresh_salt};
use crate::{Layout, NodeKey, Result};

/// What one backup holds.
#[derive(BorshSerialize, BorshDeserialize)]
pub(super) struct Contents {
    pub layout: Layout,
    pub routing: Routing,
    pub shards: Vec<ShardBackup>,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub(super) struct ShardBackup {
    pub log: BackupManifest,
    /// The numbers of the records that are of later epochs than the backup, in order.
    pub skipped: Vec<u64>,
    /// A position that the shard's log will always have passed.
    pub settled: Position,
}

impl Contents {
    /// Returns the cluster's master key too.
    pub fn read(backups: &Backups, id: BackupId) -> Result<(Self, Keys)> {
        let (backup, master) = backups.manifest(id)?;
        require!(backup.settings == header::CLUSTER, "backup {} is not a cluster's", id.record);
        let contents: Self = decode(&backup.manifest.state, "the backup manifest")?;
        if contents.shards.len() != contents.layout.settings.shards {
            return Err(tacit_log::Error::malformed("the backup manifest").into());
        }
        Ok((contents, master))
    }

    /// One shard's records, from the backup's own objects, all of which it verifies.
    pub fn table(&self, backups: &Backups, key: &NodeKey, index: usize) -> Result<Table> {
        let (layout, ShardBackup { log, skipped, .. }) = (self.layout, &self.shards[index]);
        let (store, keys) = (Arc::clone(&backups.store), key.shard(layout.generation, index));
        let storage = ShardStorage { store, keys: Arc::clone(&keys), layout, index };
        let mut replayed = Replayed::load(&storage, &log.manifest, || Ok(()))?;
        backups.replay(log, keys, |mark, entry| match skipped.binary_search(&mark.number) {
            Ok(_) => Ok(()),
            Err(_) => replayed.apply(mark, entry),
        })?;
        Ok(replayed.finish()?.table)
    }
}

/// A place with a cluster's backups. Every method blocks.
pub struct ClusterBackups {
    place: Repository,
    backups: Backups,
}

impl ClusterBackups {
    /// Opens a place that [`Owner::backup`] wrote to.
    pub fn open(place: &Repository) -> Result<Self> {
        Ok(Self { backups: Backups::open(place)?, place: place.clone() })
    }

    /// The backup with this number, or else the latest.
    pub fn find(&self, number: Option<u64>) -> Result<BackupId> {
        Ok(self.backups.find(number)?[0])
    }

    /// Reads all of a backup, and returns the first fault of each shard.
    pub fn check(&self, id: BackupId, watcher: Watcher<'_>) -> Result<Vec<String>> {
        let mut damage = Vec::new();
        let Some((contents, master)) =
            tolerate(Contents::read(&self.backups, id), "", &mut damage)?
        else {
            return Ok(damage);
        };
        require_room(contents.layout.shape().shard_bytes())?;
        let (key, shards) = (NodeKey::of_master(&master), contents.shards.len());
        for index in 0..shards {
            watcher(Step::Reading, index as u64, shards as u64);
            let table = contents.table(&self.backups, &key, index);
            tolerate(table, &format!("shard {index}: "), &mut damage)?;
        }
        Ok(damage)
    }

    /// Makes a new cluster at `to` with all that a backup holds. It has an id, a nodes' key and an
    /// authority of its own, and with `new_key` a master key of its own too.
    ///
    /// The header comes last, so until then the place is no store.
    pub fn restore(
        &self,
        id: BackupId,
        to: &Repository,
        new_key: bool,
        watcher: Watcher<'_>,
    ) -> Result<Owner> {
        self.place.check_apart(to)?;
        let (contents, old_master) = Contents::read(&self.backups, id)?;
        let (layout, old_key) = (contents.layout.restored(), NodeKey::of_master(&old_master));
        require_room(layout.shape().shard_bytes())?;
        let (Repository { location, home, store, .. }, mut rng) = (to.clone(), rand::rng());
        let name = location.to_string();
        prepare(&location)?;
        bootstrap::check(&*store, &name)?;
        header::probe(&*store, fresh_salt())?;
        let master = new_key.then(|| MasterKey::generate(&mut rng));
        let key = RebuiltKey::new(&home, &old_master, StoreId(rng.random()), master)?;
        let owner = Owner { location, store, home, master: key.keys() };

        bootstrap::begin(&*owner.store, &name)?;
        owner.sweep(layout.generation)?;
        let mut written = Vec::new();
        for index in 0..layout.settings.shards {
            watcher(Step::Writing, index as u64, layout.settings.shards as u64);
            let table = contents.table(&self.backups, &old_key, index)?;
            let place = shard_location(&owner.location, layout.generation, index);
            prepare(&place)?;
            written.push(owner.storage(layout, index)?);
            written[index].create_restored(table, &place)?;
        }
        let (root, state) = (owner.node_key().root(), encode(&(layout, &contents.routing)));
        bootstrap::write_manifest(&*owner.store, root.into(), state, fresh_salt())?;
        let is_own = |shard: &ShardStorage| {
            let manifest = Manifest::highest(&*shard.store, &shard.keys);
            manifest.and_then(|manifest| shard.contents(&manifest)).is_ok()
        };
        require!(
            written.iter().all(is_own),
            "{name} no longer has what was written. Run this again, with no other command writing there"
        );

        // The key is durable before anything that needs it.
        key.save(&owner.home)?;
        owner.home.forget(&owner.location.canonical())?;
        header::write(&*owner.store, &owner.master, header::CLUSTER, &name)?;
        owner.home.remember(&owner.location.canonical(), owner.master.id())?;
        Ok(owner)
    }
}
