//! A store's passphrase, its recovery key, and replacing its master key.

use std::path::PathBuf;
use std::sync::Arc;

use tacit_log::{
    Appender, BUCKETS, LockedKeyFile, MasterKey, PIECES, ReconfigRequest, Replay, Salt, StoreId,
    encode, header,
};
use tacit_store::Store;

use crate::engine::{Engine, Wishes};
use crate::io::{self, Identity, clock, system_rng};
use crate::{Error, Passphrase, RecoveryKey, Result, Step, Vault, Watcher};

/// The patience of an engine that has no client.
const FOR_EVER_MS: u64 = u64::MAX / 2;

impl Vault {
    /// The store that this place holds, or holds the backups of.
    fn id(&self) -> Result<StoreId> {
        if !self.holds_backups()? {
            self.home.unlock(&*self.store, &self.location)?;
        }
        let header = header::read(&*self.store)?;
        Ok(header.ok_or_else(|| tacit_log::Error::NoStore(self.location.to_string()))?.id)
    }

    /// The key that recovers this place. Print it, and keep it away from the store.
    pub fn recovery_key(&self) -> Result<RecoveryKey> {
        Ok(self.home.keyring(self.id()?)?.recovery_key(&*self.store)?)
    }

    /// Makes this machine's key file from a recovery key, and returns its path. The place may be the
    /// store, or hold its backups.
    pub fn recover_key(&self, key: &RecoveryKey) -> Result<PathBuf> {
        Ok(self.home.recover(&*self.store, &self.location, key, Salt::fresh(&mut system_rng()?))?)
    }

    /// Sets, changes or removes the passphrase of this machine's key file. `new` is asked once the old
    /// one has opened it. A crash leaves one of the two working.
    pub fn change_passphrase(
        &self,
        new: impl FnOnce() -> tacit_log::Result<Option<Passphrase>>,
    ) -> Result<()> {
        let (mut custody, mut rng) = (self.home.lock_key_file(self.id()?)?, system_rng()?);
        custody.set_passphrase(new()?.as_ref(), Salt::fresh(&mut rng))?;
        Ok(custody.save(Salt::fresh(&mut rng))?)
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
        let (_lock, (mut custody, is_new)) = (self.ensure_no_server()?, self.begin_rotation()?);
        show(&RecoveryKey(custody.ring.latest().clone()))?;
        Ok(self.finish_rotation(&mut custody, watcher).map(|()| is_new)?)
    }

    fn begin_rotation(&self) -> Result<(LockedKeyFile, bool)> {
        let (mut custody, mut rng) = (self.home.lock_key_file(self.id()?)?, system_rng()?);
        let is_new = !custody.ring.is_rotating();
        custody.ring.begin_rotation(MasterKey::generate(&mut rng))?;
        custody.save(Salt::fresh(&mut rng))?;
        Ok((custody, is_new))
    }

    fn finish_rotation(&self, custody: &mut LockedKeyFile, watcher: Watcher<'_>) -> Result<()> {
        let ((keys, layout), mut rng) = (self.unlock()?, system_rng()?);
        custody.ring.publish(&*self.store, keys.id(), &encode(&layout), Salt::fresh(&mut rng))?;
        let (store, identity) = self.reader()?;
        let stores = self.striped(Arc::clone(&self.store), &identity.keys, &layout);
        let log = Appender { store, pinner: Arc::new(self.home.pin(keys.id())) };
        let mut engine = io::take_over(&log, &identity, system_rng()?, FOR_EVER_MS, clock)?;

        let (from, old_spreads) =
            (engine.keeper.layout().geometry.spread, stores.of_earlier_keys()?);
        if old_spreads.contains(&from) {
            let to = stores.publish(from, &stores.locations(from)?, Salt::fresh(&mut rng))?;
            engine.keeper.wishes.update(Wishes {
                order: Some(ReconfigRequest::Spread { from, to, drains: true }),
                is_lean: false,
            });
        }
        renew(&mut engine, &log, watcher)?;

        let named =
            engine.keeper.forest.buckets().count() + engine.keeper.checkpointer.pieces.notes.len();
        let found = stores.list(BUCKETS)?.len() + stores.list(PIECES)?.len();
        if found > named || Replay::manifest_count(&*stores)? > 1 {
            return Err(Error::Halted(
                "a backup or another reader holds objects of the old key. Run this again when it has ended. A reader \
                 that was killed holds them for ten minutes".into(),
            ));
        }
        // The old key is given up only once the store has opened without it.
        drop(engine);
        let alone = Identity { keys: Arc::new(custody.ring.latest_alone(keys.id())), ..identity };
        io::read_state(&*log.store, &alone, || Ok(()))?.0.finish()?;
        stores.forget(&old_spreads)?;
        custody.ring.end_rotation(&*self.store)?;
        Ok(custody.save(Salt::fresh(&mut rng))?)
    }
}

/// Makes padding accesses until no bucket, piece or record of an earlier key is needed.
fn renew(engine: &mut Engine, log: &Appender, watcher: Watcher<'_>) -> Result<()> {
    engine.hurries = true;
    let total = engine.keeper.forest.of_earlier_keys();
    loop {
        let (keeper, left) = (&engine.keeper, engine.keeper.forest.of_earlier_keys());
        watcher(Step::Rotating, total - left, total);
        engine.renews = !keeper.is_floor_renewed;
        let Some(job) = engine.background().or_else(|| engine.foreground(clock())) else {
            return engine.ended().cloned().unwrap_or(Ok(()));
        };
        engine.complete(io::run(&job, log, clock())?, clock());
    }
}
