//! Taking a backup beside a server, and reading one.

use std::sync::Arc;
use tacit_epoch::{Clock, Summary, load_checkpoint, system_rng};
use tacit_home::Home;
use tacit_kv::{Error, Result, Set};

use tacit_log::{Keys, Manifest, Replay, Salt, check_end, decode, encode, list_objects};
use tacit_oram::BucketFile;
use tacit_store::Store;

use crate::backup_store::{BackupManifest, Backups};
use crate::snapshot::OptionalLease;
use crate::survivors::Gaps;
use crate::{BackupId, Repository, Snapshot, State, Step, Watcher, pipeline};

/// What taking a backup did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Backup {
    /// Which one it is.
    pub id: BackupId,
    /// The bytes of its buckets.
    pub bytes: u64,
    /// Those that no earlier backup in that place had.
    pub new_bytes: u64,
    /// How many older backups were deleted, or why that failed. The new one stands either way.
    pub pruned: Result<usize>,
    /// Whether this machine can rule out a rollback: it is the store's last writer, or that has vouched.
    pub pinned: bool,
    /// When the store was last written, in Unix milliseconds, if its log says.
    pub last_written: Option<u64>,
}

/// Reads the state from a backup's own objects.
fn read(
    backups: &Backups,
    manifest: &BackupManifest,
    (keys, home): (&Arc<Keys>, &Home),
    mut progress: impl FnMut() -> tacit_log::Result<()>,
) -> Result<State> {
    let layout = decode(&manifest.settings, "the manifest")?;
    let mut state: State = load_checkpoint(
        &*backups.store,
        (keys, layout, &home.spill(keys.id())),
        &manifest.manifest,
        &mut progress,
    )?;
    backups.replay(manifest, Arc::clone(keys), |mark, entry| {
        state.apply(mark, entry).and_then(|()| progress())
    })?;
    Ok(state)
}

/// Copies objects, and believes a copy only once it has been read back and has passed its seal.
pub struct Copier<'a> {
    from: &'a dyn Store,
    to: &'a dyn Store,
    present: Set<String>,
}

impl<'a> Copier<'a> {
    /// One that leaves alone the sound objects that `to` has already.
    pub fn new(from: &'a dyn Store, to: &'a dyn Store) -> Result<Self> {
        let present = list_objects(to)?.into_iter().map(|(name, _)| name).collect();
        Ok(Self { from, to, present })
    }

    /// The same, from another store.
    pub fn reading(self, from: &'a dyn Store) -> Self {
        Self { from, ..self }
    }

    /// Copies one object, and returns whether it is new there.
    pub fn copy(&self, name: &str, passes: impl Fn(&mut [u8]) -> bool) -> Result<bool> {
        self.put(name, self.fetch(name)?, passes).map(|()| !self.present.contains(name))
    }

    fn fetch(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok((!self.present.contains(name)).then(|| self.from.get(name)).transpose()?)
    }

    fn put(
        &self,
        name: &str,
        object: Option<Vec<u8>>,
        passes: impl Fn(&mut [u8]) -> bool,
    ) -> Result<()> {
        object.map(|object| self.to.create_once(name, object.into())).transpose()?;
        if passes(&mut self.to.get(name)?) {
            return Ok(());
        }
        let object = self.from.get(name)?;
        if !passes(&mut object.clone()) {
            // An earlier backup's copy stays, for what a salvage may get from it.
            if !self.present.contains(name) {
                self.to.delete(&[name.to_owned()])?;
            }
            return Err(tacit_log::Error::forged(name).into());
        }
        tracing::warn!("the backups' copy of {name} was damaged, and is replaced");
        self.to.delete(&[name.to_owned()])?;
        self.to.create_once(name, object.into())?;
        let failed = || tacit_log::Error::forged(&format!("the backup's copy of {name}")).into();
        passes(&mut self.to.get(name)?).then_some(()).ok_or_else(failed)
    }
}

impl Repository {
    /// Adds a backup to the place `to`, and then deletes all but `keep` of them.
    pub fn backup(&self, to: &Self, keep: Option<usize>, watcher: Watcher<'_>) -> Result<Backup> {
        self.check_apart(to)?;
        let ((store, identity, freshness), mut rng) = (self.fresh_reader()?, system_rng()?);
        let keys = &identity.keys;
        let backups = Backups::prepare(to, &*store, keys)?;
        let (_lock, mut lease) = (backups.lock()?, OptionalLease::new(store.clone())?);

        let earlier = backups.latest_record();
        // The end is found first, since a slow place might never catch up with a busy server.
        let (objects, highest) = (list_objects(&*store)?, Manifest::highest(&*store, keys)?);
        let mut replay = Replay::above(&*store, Arc::clone(keys), &highest)?;
        replay.skip_to_end(|| lease.renew())?;
        replay.chain().check_all(&identity.pins)?;
        let (tail, time) = (replay.chain().tail(), Clock::now().unix);
        let pinned = freshness.verifies(replay.chain().fence(), tail);
        check_end(objects, tail)?;
        if earlier > tail.number {
            let found = format!("ends at record {}, before the latest backup does", tail.number);
            return Err(tacit_log::Error::RolledBack { pinned: earlier, found }.into());
        }

        let copier = Copier::new(&*store, &*to.store)?;
        let notes = Summary::of(&highest, identity.layout.clone())?.pieces.notes;
        for note in &notes {
            copier.copy(&note.name(), |object| note.open(keys, object).is_ok())?;
            lease.renew()?;
        }
        let replay = Replay::above(&*store, Arc::clone(keys), &highest)?;
        let epoch = (encode(&identity.layout), highest, tail);
        let mut manifest =
            backups.copy_log(replay, epoch, Salt::fresh(&mut rng), || lease.renew())?;
        lease.narrow(tail)?;

        let mut state = read(&backups, &manifest, (keys, &self.home), || lease.renew())?;
        state.finish()?;
        let (buckets, layout): (Vec<_>, _) =
            (state.forest.buckets().cloned().collect(), state.layout.clone());
        let last_written = state.index.last_written;
        drop(state);
        let fetch = |bucket: &Arc<BucketFile>| {
            lease.renew().map_err(Error::from).and_then(|()| copier.fetch(&bucket.name))
        };
        pipeline(&buckets, &layout, (Step::Copying, watcher), fetch, |at, object| {
            copier.put(&buckets[at].name, object, |object| buckets[at].open(object).is_ok())
        })?;
        drop(lease);

        let names = buckets.iter().map(|bucket| bucket.name.to_string());
        manifest.objects = names.chain(notes.iter().map(|note| note.name())).collect();
        let id = BackupId { record: tail.number, time };
        backups.publish(id, &manifest, keys, Salt::fresh(&mut rng))?;
        let is_new = |bucket: &&Arc<BucketFile>| !copier.present.contains(&*bucket.name);
        Ok(Backup {
            id,
            bytes: buckets.iter().map(|bucket| bucket.bytes as u64).sum(),
            new_bytes: buckets.iter().filter(is_new).map(|bucket| bucket.bytes as u64).sum(),
            pruned: keep.map_or(Ok(0), |keep| Ok(backups.prune(id, keep)?)),
            pinned,
            last_written,
        })
    }

    /// Whether this place holds backups, and not a store.
    pub fn holds_backups(&self) -> Result<bool> {
        Ok(tacit_log::header::read(&*self.store)?.is_some_and(|header| header.is_of_backups))
    }

    /// Whether this place holds a cluster, or the backups of one.
    pub fn is_of_cluster(&self) -> Result<bool> {
        Ok(tacit_log::header::read(&*self.store)?.is_some_and(|header| header.is_of_cluster()))
    }

    /// The backups in this place, oldest first.
    pub fn backups(&self) -> Result<Vec<BackupId>> {
        Ok(Backups::open(self)?.list()?)
    }

    /// Reads the newest sound backup, of those with this number if there is one.
    pub fn snapshot_of_backup(&self, record: Option<u64>) -> Result<(BackupId, Snapshot)> {
        let backups = Backups::open(self)?;
        let take = |id| {
            let snapshot = self.snapshot_in(&backups, id)?;
            if record.is_none() {
                backups.check_not_retired(id, &snapshot.state.keys)?;
            }
            Ok((id, snapshot))
        };
        let ids = backups.find(record)?;
        ids[1..]
            .iter()
            .fold(take(ids[0]), |taken, &id| taken.or_else(|error| take(id).or(Err(error))))
    }

    /// Reads one of them.
    pub fn snapshot_at(&self, id: BackupId) -> Result<Snapshot> {
        self.snapshot_in(&Backups::open(self)?, id)
    }

    fn snapshot_in(&self, backups: &Backups, id: BackupId) -> Result<Snapshot> {
        let (manifest, keys) = backups.manifest(id)?;
        self.refuse_cluster(&manifest.settings)?;
        let state = read(backups, &manifest, (&Arc::new(keys), &self.home), || Ok(()))?;
        let read = (state, manifest.tail, Gaps::default());
        let store = (Arc::clone(&backups.store), OptionalLease::default());
        Snapshot::new(read, store, self.home.clone(), true)
    }
}
