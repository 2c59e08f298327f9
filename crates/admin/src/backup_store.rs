//! A place that holds backups of one store.
//!
//! A backup is a copy of the sealed objects of one epoch, and a backup manifest that names them, which is
//! written last. Backups share the buckets and pieces that have not changed between them.

use std::collections::BTreeSet;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_home::{FileLock, Home, Keyring, copy_retired, name_of_retired};
use tacit_log::header::{self, BACKUPS, Header, RUNS};
use tacit_log::{
    Entry, Error, Keys, Kind, Manifest, Mark, Replay, Result, Salt, check_format, decode, encode,
    generation_of, list_objects, list_pairs, name_fields, pack, pair_name,
};
use tacit_store::Store;

use crate::Repository;

/// The log is copied in objects of about this size.
const RUN_BYTES: usize = 8 << 20;

fn run_name(salt: Salt, number: usize) -> String {
    format!("{RUNS}/{}-{number:x}", hex::encode(salt.0))
}

/// Which backup of a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BackupId {
    /// The number of its last record.
    pub record: u64,
    /// When it was taken, in Unix milliseconds.
    pub time: u64,
}

impl BackupId {
    fn name(self) -> String {
        pair_name(BACKUPS, (self.record, self.time))
    }
}

/// What one backup holds.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct BackupManifest {
    /// The store's settings.
    pub settings: Vec<u8>,
    /// Where its log starts.
    pub manifest: Manifest,
    /// Where that ends.
    pub tail: Mark,
    runs: Vec<String>,
    /// Its buckets and pieces.
    pub objects: Vec<String>,
}

impl BackupManifest {
    /// One for a cluster, whose shards each have one of their own. `state` says what those are.
    pub fn of_cluster<'a>(state: Vec<u8>, shards: impl Iterator<Item = &'a Self>) -> Self {
        let mut manifest = Manifest::default();
        manifest.state = state;
        let objects = shards.flat_map(|it| it.runs.iter().chain(&it.objects)).cloned().collect();
        let (settings, tail) = (header::CLUSTER.to_vec(), Mark::default());
        Self { settings, manifest, tail, runs: Vec::new(), objects }
    }
}

/// A place of backups, with the keys of their store.
pub struct Backups {
    /// The place.
    pub store: Arc<dyn Store>,
    location: String,
    header: Header,
    ring: Keyring,
    home: Home,
}

impl Backups {
    /// Opens a place that has backups.
    pub fn open(Repository { store, location, home, .. }: &Repository) -> Result<Self> {
        let (store, location) = (Arc::clone(store), location.to_string());
        let header = header::read(&*store)?.filter(|header| header.is_of_backups);
        let header = header.ok_or_else(|| Error::NoBackup(location.clone()))?;
        let ring = home.keyring(header.id)?;
        let backups = Self { store, location, header, ring, home: home.clone() };
        backups.check_generation(0).map(|()| backups)
    }

    /// Opens the place for the backups of `source`, which may be empty.
    pub fn prepare(place: &Repository, source: &dyn Store, keys: &Keys) -> Result<Self> {
        let (store, name) = (&*place.store, place.location.to_string());
        match header::read(store)? {
            Some(header) if !header.is_of_backups => return Err(Error::AlreadyStore(name)),
            Some(header) if header.id != keys.id() => {
                return Err(Error::Spread(format!(
                    "{name} holds the backups of another store, and was left as it is. Choose an empty place"
                )));
            }
            Some(_) => {}
            None => {
                place.location.prepare(&place.home.access())?;
                header::check_empty(store, &name)?;
                let header = header::read(source)?.ok_or_else(|| Error::malformed("the header"))?;
                header.copy_to(store)?;
            }
        }
        copy_retired(source, store, keys)?;
        let backups = Self::open(place)?;
        backups.check_generation(keys.current().number()).map(|()| backups)
    }

    /// Keeps other processes on this machine from adding or deleting any of that store's backups.
    pub fn lock(&self) -> Result<FileLock> {
        let busy = Error::Home("another backup of this store is running. Wait for it".into());
        self.home.try_lock(self.header.id, "backup-lock", busy)
    }

    /// Checks that a recovery key of this generation would find the earlier keys here.
    fn check_generation(&self, generation: u16) -> Result<()> {
        let settings = self.ring.settings(&*self.store, self.header.clone(), generation)?;
        let (name, original) = match generation {
            0 => (header::COPY.to_owned(), header::NAME.to_owned()),
            _ => (name_of_retired(generation), name_of_retired(generation)),
        };
        let damaged = || {
            format!("{name} in {} is no longer a copy of the store's `{original}`", self.location)
        };
        settings.map(drop).ok_or_else(|| Error::Damaged(damaged()))
    }

    /// All of them, oldest first.
    pub fn list(&self) -> Result<Vec<BackupId>> {
        list_pairs(&*self.store, BACKUPS, |record, time| BackupId { record, time })
    }

    /// The last record of the latest one that the current key has sealed, or 0.
    pub fn latest_record(&self) -> u64 {
        let is_sound = |&id: &BackupId| {
            self.manifest(id).is_ok_and(|(_, keys)| self.check_not_retired(id, &keys).is_ok())
        };
        self.list().unwrap_or_default().into_iter().rfind(is_sound).map_or(0, |id| id.record)
    }

    /// Those that end at `record`, or else at the latest. There is at least one, and the newest is first.
    pub fn find(&self, record: Option<u64>) -> Result<Vec<BackupId>> {
        let all = self.list()?;
        let wanted = record.or(all.last().map(|id| id.record));
        let found: Vec<_> = all.into_iter().rev().filter(|id| Some(id.record) == wanted).collect();
        let which = record.map_or(String::new(), |record| format!(" with the number {record}"));
        let none = || Error::NoBackup(format!("{}{which}", self.location));
        (!found.is_empty()).then_some(found).ok_or_else(none)
    }

    /// Fails if a backup was taken with a key that has since been retired, perhaps because it was stolen.
    pub fn check_not_retired(&self, id: BackupId, keys: &Keys) -> Result<()> {
        let retired = || {
            Error::Key(format!(
                "the latest backup is sealed with a retired key, so whoever has that key could have written it. \
                 To take it all the same, give --backup {}",
                id.record
            ))
        };
        (keys.current().number() >= self.ring.settled()).then_some(()).ok_or_else(retired)
    }

    /// A backup's manifest, and the keys that it was taken with.
    pub fn manifest(&self, id: BackupId) -> Result<(BackupManifest, Keys)> {
        let name = id.name();
        let mut object = self.store.get(&name)?;
        check_format(&object)?;
        let generation = generation_of(&object).ok_or_else(|| Error::forged(&name))?;
        let keys = self.ring.keys(self.header.id, generation, true);
        let keys = keys.ok_or_else(|| Error::NewerKey(name.clone()))?;
        let backup =
            decode(keys.open(Kind::BackupManifest, name.as_bytes(), &mut object, &name)?, &name)?;
        self.check_generation(generation).map(|()| (backup, keys))
    }

    /// Copies a log from its manifest up to `tail`, and starts the backup manifest of that epoch.
    pub fn copy_log(
        &self,
        mut replay: Replay<'_>,
        (settings, manifest, tail): (Vec<u8>, Manifest, Mark),
        salt: Salt,
        mut progress: impl FnMut() -> Result<()>,
    ) -> Result<BackupManifest> {
        let mut runs = Vec::new();
        while replay.chain().tail().number < tail.number {
            let (mut run, mut bytes) = (Vec::new(), 0);
            while bytes < RUN_BYTES && replay.chain().tail().number < tail.number {
                let (record, _) = replay.read_sealed()?.ok_or(Error::Contended)?;
                replay.forget_packs();
                bytes += record.len();
                run.push(record);
            }
            let name = run_name(salt, runs.len());
            self.store.create_once(&name, pack::join(&run))?;
            runs.push(name);
            progress()?;
        }
        if replay.chain().tail() != tail {
            return Err(Error::Contended);
        }
        Ok(BackupManifest { settings, manifest, tail, runs, objects: Vec::new() })
    }

    /// Verifies and visits a backup's records.
    pub fn replay(
        &self,
        backup: &BackupManifest,
        keys: Arc<Keys>,
        mut visit: impl FnMut(Mark, Entry) -> Result<()>,
    ) -> Result<()> {
        let mut chain = backup.manifest.chain(keys);
        for name in &backup.runs {
            for record in pack::split(name, &self.store.get(name)?)? {
                let entry = chain.open(&record).map_err(|_| Error::forged(name))?;
                visit(chain.tail(), entry)?;
            }
        }
        (chain.tail() == backup.tail).then_some(()).ok_or_else(|| Error::forged("the backup's log"))
    }

    /// Makes a backup count, once all that it names is here.
    pub fn publish(
        &self,
        id: BackupId,
        backup: &BackupManifest,
        keys: &Keys,
        salt: Salt,
    ) -> Result<()> {
        let (name, present) = (id.name(), self.contents()?);
        if let Some(missing) =
            backup.runs.iter().chain(&backup.objects).find(|it| !present.contains(*it))
        {
            return Err(Error::Damaged(format!("{missing} has gone from {}", self.location)));
        }
        let sealed = keys
            .seal(Kind::BackupManifest, salt, name.as_bytes(), |out| out.extend(encode(backup)));
        self.store.create_once(&name, sealed.into())?;
        self.manifest(id).map(drop)
    }

    /// The objects that backups have put here. Any other file is somebody else's.
    fn contents(&self) -> Result<BTreeSet<String>> {
        let is_run = |name: &String| {
            name_fields::<2>(name).is_some_and(|[salt, run]| {
                *name == run_name(Salt(salt.to_be_bytes()), run as usize)
            })
        };
        let runs = self.store.list(RUNS)?.into_iter().filter(is_run);
        Ok(list_objects(&*self.store)?.into_iter().map(|(name, _)| name).chain(runs).collect())
    }

    /// Deletes all but `latest` and the backups before it, `keep` in all, and whatever none of those
    /// needs. Returns how many it deleted.
    pub fn prune(&self, latest: BackupId, keep: usize) -> Result<usize> {
        let (all, mut unused) = (self.list()?, self.contents()?);
        let (old, kept) =
            all.split_at(all.partition_point(|id| *id <= latest).saturating_sub(keep.max(1)));
        for &id in kept {
            let (BackupManifest { runs, objects, .. }, _) = self.manifest(id)?;
            runs.iter().chain(&objects).for_each(|name| _ = unused.remove(name));
        }
        self.store.delete(&old.iter().map(|id| id.name()).collect::<Vec<_>>())?;
        self.store.delete(&unused.into_iter().collect::<Vec<_>>())?;
        Ok(old.len())
    }
}
