//! A store's passphrase, its recovery key, and replacing its master key.

use std::path::PathBuf;
use std::sync::Arc;
use tacit_epoch::{
    Clock, Driver, Identity, Input, Mode, Reconfig, StorageEngine, read_state, system_rng,
    take_over,
};
use tacit_kv::records::Records;
use tacit_kv::{Error, Result};

use tacit_home::{Passphrase, RecoveryKey};
use tacit_log::{
    Appender, MasterKey, ReconfigRequest, Replay, Salt, StoreId, decode, encode, header,
    list_objects,
};

use crate::key_file::{self, LockedKeyFile};
use crate::{Repository, Step, Watcher};

/// The note that says how many blocks have been given a new label under which key.
const RELABELLED: &str = "relabelled";
/// How many are given one between two such notes.
const RELABEL_AT_ONCE: u32 = 1 << 14;

impl Repository {
    /// The store that this place holds, or holds the backups of.
    fn id(&self) -> Result<StoreId> {
        if !self.holds_backups()? {
            self.home.unlock(&*self.store, &self.location)?;
        }
        let header = header::read(&*self.store)?;
        Ok(header.ok_or_else(|| tacit_log::Error::NoStore(self.location.to_string()))?.id)
    }

    /// The key that recovers this place.
    pub fn recovery_key(&self) -> Result<RecoveryKey> {
        Ok(self.home.keyring(self.id()?)?.recovery_key(&*self.store)?)
    }

    /// Makes this machine's key file from a recovery key, and returns its path.
    pub fn recover_key(&self, key: &RecoveryKey) -> Result<PathBuf> {
        Ok(key_file::recover(self, key, Salt::fresh(&mut system_rng()?))?)
    }

    /// Sets, changes or removes the passphrase of this machine's key file.
    pub fn change_passphrase(
        &self,
        new: impl FnOnce() -> tacit_log::Result<Option<Passphrase>>,
    ) -> Result<()> {
        let (mut key_file, mut rng) = (LockedKeyFile::open(&self.home, self.id()?)?, system_rng()?);
        key_file.set_passphrase(new()?.as_ref(), Salt::fresh(&mut rng))?;
        Ok(key_file.save(Salt::fresh(&mut rng))?)
    }

    /// Replaces the master key, and seals the whole store anew. Returns whether this call began that.
    pub fn rotate_key<E: From<Error>>(
        &self,
        show: impl FnOnce(&RecoveryKey) -> std::result::Result<(), E>,
        watcher: Watcher<'_>,
    ) -> std::result::Result<bool, E> {
        let _lock = self.ensure_no_server()?;
        self.warn_unless_fresh()?;
        let (mut key_file, is_new) = self.begin_rotation()?;
        show(&RecoveryKey(key_file.ring.latest().clone()))?;
        Ok(self.finish_rotation(&mut key_file, watcher).map(|()| is_new)?)
    }

    /// Afterwards this machine is the store's last writer, and would no longer say so.
    fn warn_unless_fresh(&self) -> Result<()> {
        let keys = self.unlock()?.0;
        let fence = self.home.history(&*self.store, &keys)?.fence();
        if !self.home.freshness(keys.id()).covers(fence) {
            tracing::warn!(
                "{}",
                crate::rollback_warning(self.snapshot_on_trust()?.state.index.last_written)
            );
        }
        Ok(())
    }

    fn begin_rotation(&self) -> Result<(LockedKeyFile, bool)> {
        let (mut key_file, mut rng) = (LockedKeyFile::open(&self.home, self.id()?)?, system_rng()?);
        let is_new = !key_file.ring.is_rotating();
        key_file.ring.begin_rotation(MasterKey::generate(&mut rng))?;
        key_file.save(Salt::fresh(&mut rng))?;
        Ok((key_file, is_new))
    }

    /// Whoever has the old key knows the old labels, and would recognise the next access to each block.
    fn relabel(
        &self,
        driver: &mut Driver,
        records: &mut Records,
        log: &Appender,
        watcher: Watcher<'_>,
    ) -> Result<()> {
        let forest = &driver.storage().forest;
        let (id, key, all) =
            (forest.keys().id(), forest.keys().current().number(), forest.geometry().blocks);
        let note =
            self.home.note(id, RELABELLED)?.and_then(|it| decode::<(u16, u32)>(&it, "").ok());
        let done = note.filter(|&(under, _)| under == key).map_or(0, |(_, done)| done);
        for start in (done..all).step_by(RELABEL_AT_ONCE as usize) {
            watcher(Step::Relabelling, start.into(), all.into());
            let end = all.min(start + RELABEL_AT_ONCE);
            driver.relabel(start..end, records, log, Clock::now)?;
            self.home.save_note(id, RELABELLED, &encode(&(key, end)))?;
        }
        Ok(())
    }

    fn finish_rotation(&self, key_file: &mut LockedKeyFile, watcher: Watcher<'_>) -> Result<()> {
        let ((keys, layout), mut rng) = (self.unlock()?, system_rng()?);
        key_file.ring.publish(&*self.store, keys.id(), &encode(&layout), Salt::fresh(&mut rng))?;
        let (stores, identity) = self.reader()?;
        let log = Appender { store: stores.clone(), pinner: Arc::new(self.home.pin(keys.id())) };
        let (mut driver, mut records) =
            take_over::<Records>(&log, &identity, system_rng()?, Default::default(), |_| Ok(()))?;

        let (from, old_spreads) =
            (driver.storage().layout.geometry.spread, stores.of_earlier_keys()?);
        if old_spreads.contains(&from) {
            let to = stores.publish(from, &stores.locations(from)?, Salt::fresh(&mut rng))?;
            let request = Some(ReconfigRequest::Spread { from, to, drains: true });
            driver.handle(Input::Reconfigure(Reconfig { request, ..Reconfig::default() }), 0);
        }
        self.relabel(&mut driver, &mut records, &log, watcher)?;
        let total = driver.storage().forest.of_earlier_keys();
        let progress = |storage: &StorageEngine| {
            watcher(Step::Rotating, total - storage.forest.of_earlier_keys(), total);
        };
        driver.run_standalone(Mode::Rekeying, &mut records, &log, Clock::now, progress)?;

        let named = driver.storage().forest.buckets().count() + driver.storage().pieces.notes.len();
        let found = list_objects(&*stores)?.len();
        if found > named || Replay::manifest_count(&*stores)? > 1 {
            return Err(Error::Halted(
                "a backup or another reader holds objects of the old key. Run this again when it has ended. A reader \
                 that was killed holds them for ten minutes".into(),
            ));
        }
        // The old key is given up only once the store has opened without it.
        drop((driver, records));
        let alone = Identity { keys: Arc::new(key_file.ring.latest_alone(keys.id())), ..identity };
        read_state::<Records>(&*log.store, &alone, || Ok(()))?.0.finish()?;
        stores.forget(&old_spreads)?;
        key_file.ring.end_rotation(&*self.store)?;
        Ok(key_file.save(Salt::fresh(&mut rng))?)
    }
}
