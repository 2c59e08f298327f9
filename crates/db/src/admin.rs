//! The public names of the work on a whole store that `tacit-admin` does.

use std::path::PathBuf;

use tacit_admin::{Image, Needs, Salvage, Sink};

use crate::{
    Backup, BackupId, Bytes, Error, Info, Passphrase, Portable, Rebuild, RecoveryKey, Result,
    Settings, Stats, Vault, Watcher,
};

/// One committed epoch of a store, which no writer collects while this lasts.
pub struct Snapshot {
    info: Info,
    stats: Stats,
    pub(crate) epoch: tacit_admin::Snapshot,
}

impl From<tacit_admin::Snapshot> for Snapshot {
    #[doc(hidden)]
    fn from(epoch: tacit_admin::Snapshot) -> Self {
        let tacit_admin::Snapshot { state, tail, home, pinned, .. } = &epoch;
        let info = Info::new(home, state.keys.id(), &state.layout, *pinned);
        let info = Info { last_written: state.index.last_written, ..info };
        Self { info, stats: Stats::default().with_state(state, *tail), epoch }
    }
}

impl Snapshot {
    /// The store's settings and shape.
    pub fn info(&self) -> &Info {
        &self.info
    }

    /// The store's counters at this epoch.
    pub fn stats(&self) -> Stats {
        self.stats
    }

    /// What this machine's servers have asked of its providers up to now, if any has run.
    #[doc(hidden)]
    pub fn spending(&self) -> Result<Option<crate::Spending>> {
        let saved = self.epoch.home.spending(self.epoch.state.keys.id()).load()?;
        Ok(saved.map(|it| it.at(tacit_epoch::Clock::now().unix)))
    }

    /// The keys with a value that a repair or a salvage has marked as lost.
    #[doc(hidden)]
    pub fn lost(&self) -> Vec<tacit_admin::Lost> {
        self.epoch.lost()
    }

    /// Reads every bucket, and returns all the damage that there is.
    ///
    /// Each block that is in use must be in the slot that the position map names, under its label,
    /// and hold the records that the directory names.
    pub fn check(self, watcher: Watcher<'_>) -> Result<Vec<String>> {
        self.epoch.check(watcher)
    }

    /// Visits the libraries of functions, and then each database's strings and parts of collections in
    /// key order.
    ///
    /// First it copies every bucket to an unnamed file in the trusted folder. So the store sees the
    /// same requests whatever it holds, and however slowly the records are taken.
    pub fn export<E: From<Error>>(
        self,
        watcher: Watcher<'_>,
        visit: impl FnMut(Portable) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let (_, has_losses) = self.export_with_files(watcher, visit)?;
        if has_losses { Err(Error::Lost.into()) } else { Ok(()) }
    }

    /// The same, and gives that copy for `tacit-files` to read the files and the volume from, and
    /// whether any value is lost.
    #[doc(hidden)]
    pub fn export_with_files<E: From<Error>>(
        self,
        watcher: Watcher<'_>,
        visit: impl FnMut(Portable) -> std::result::Result<(), E>,
    ) -> std::result::Result<(Image, bool), E> {
        self.epoch.export(watcher, visit)
    }
}

impl Vault {
    /// Reads the store's last committed epoch. A server may be running meanwhile.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Ok(self.repository.snapshot()?.into())
    }

    /// Adds a backup of this store to the place `to`. A server may be running.
    ///
    /// It copies only the buckets that the place lacks, and verifies all of them there. With `keep`,
    /// it then deletes all but that many of the latest.
    pub fn backup(&self, to: &Self, keep: Option<usize>, watcher: Watcher<'_>) -> Result<Backup> {
        self.repository.backup(&to.repository, keep, watcher)
    }

    /// The backups in this place, oldest first.
    pub fn backups(&self) -> Result<Vec<BackupId>> {
        self.repository.backups()
    }

    /// Reads the latest backup in this place, or the one with this number. Backups of an idle store share a
    /// number, and the newest that can be read is taken. One of a retired key must be asked for by number.
    pub fn snapshot_of_backup(&self, record: Option<u64>) -> Result<(BackupId, Snapshot)> {
        self.repository.snapshot_of_backup(record).map(|(id, epoch)| (id, epoch.into()))
    }

    /// Makes this place a new store with all that `from` holds, and the same passphrase.
    ///
    /// It needs room in the trusted folder for a sealed copy of the buckets. If it is interrupted, the
    /// place holds no store, and it can be run again.
    pub fn rebuild(&self, from: Snapshot, changes: Rebuild, watcher: Watcher<'_>) -> Result<Info> {
        let (id, layout) = self.repository.rebuild(from.epoch, changes, watcher)?;
        Ok(Info::new(&self.repository.home, id, &layout, true))
    }

    /// Makes this place a new store with the files that `fill` gives, as large as they need.
    ///
    /// If it is interrupted, the place holds no store. Run again with the same files, it goes on.
    #[doc(hidden)]
    pub fn create_filled<E: From<Error>>(
        &self,
        (settings, needs): (&Settings, Needs),
        fill: impl FnOnce(Sink<'_>) -> std::result::Result<(), E>,
        watcher: Watcher<'_>,
    ) -> std::result::Result<Info, E> {
        let layout = needs.layout(settings)?;
        let id = self.repository.create_filled(&layout, fill, watcher)?;
        Ok(Info::new(&self.repository.home, id, &layout, true))
    }

    /// [`Vault::rebuild`] from a store that is damaged.
    #[doc(hidden)]
    pub fn salvage(
        &self,
        from: Snapshot,
        changes: Rebuild,
        repair_files: impl FnOnce(&mut Image, Vec<Bytes>) -> Result<()>,
        watcher: Watcher<'_>,
    ) -> Result<(Info, Salvage)> {
        let ((id, layout), found) =
            self.repository.salvage(from.epoch, changes, repair_files, watcher)?;
        Ok((Info::new(&self.repository.home, id, &layout, true), found))
    }

    /// The key that recovers this place. Print it, and keep it away from the store.
    pub fn recovery_key(&self) -> Result<RecoveryKey> {
        self.repository.recovery_key()
    }

    /// Makes this machine's key file from a recovery key, and returns its path. The place may be the
    /// store, or hold its backups.
    pub fn recover_key(&self, key: &RecoveryKey) -> Result<PathBuf> {
        self.repository.recover_key(key)
    }

    /// Sets, changes or removes the passphrase of this machine's key file. `new` is asked once the old
    /// one has opened it. A crash leaves one of the two working.
    pub fn change_passphrase(
        &self,
        new: impl FnOnce() -> tacit_log::Result<Option<Passphrase>>,
    ) -> Result<()> {
        self.repository.change_passphrase(new)
    }

    /// Replaces the master key, and seals the whole store anew. It is the store's writer meanwhile.
    ///
    /// `show` gets the new recovery key before the store depends on it. If this is interrupted the store
    /// still opens, and the next call goes on with the same key. Returns whether this call began it.
    pub fn rotate_key<E: From<Error>>(
        &self,
        show: impl FnOnce(&RecoveryKey) -> std::result::Result<(), E>,
        watcher: Watcher<'_>,
    ) -> std::result::Result<bool, E> {
        self.repository.rotate_key(show, watcher)
    }
}
