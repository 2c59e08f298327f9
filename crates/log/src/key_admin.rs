//! Keeping and changing a store's key file.

use std::path::PathBuf;

use tacit_store::{Location, Store};

use crate::{
    Error, FileLock, Home, KeyFiles, Keyring, Keys, MasterKey, Passphrase, Pinner, RecoveryKey,
    Result, Salt, StoreId, Wrapping, header,
};

/// An open key file, which no other process changes while this lasts.
pub struct LockedKeyFile {
    /// Its keys.
    pub ring: Keyring,
    wrapping: Option<Wrapping>,
    files: KeyFiles,
    path: PathBuf,
    _lock: FileLock,
}

impl LockedKeyFile {
    /// Sets, changes or removes the passphrase, from the next save on.
    pub fn set_passphrase(&mut self, passphrase: Option<&Passphrase>, salt: Salt) -> Result<()> {
        self.wrapping = passphrase.map(|passphrase| Wrapping::new(passphrase, salt)).transpose()?;
        Ok(())
    }

    /// Replaces the file. A crash leaves the old one or the new one.
    pub fn save(&self, salt: Salt) -> Result<()> {
        self.files.write(&self.path, &self.ring, self.wrapping.as_ref(), salt)
    }
}

impl Home {
    fn lock_key(&self, id: StoreId) -> Result<FileLock> {
        let busy = Error::Home(
            "another `tacit key` command is changing this store's key. Wait for it".into(),
        );
        self.try_lock(id, "key-lock", busy)
    }

    /// Opens a store's key file, to change it.
    #[doc(hidden)]
    pub fn lock_key_file(&self, id: StoreId) -> Result<LockedKeyFile> {
        let path = self.key_path(id);
        KeyFiles::peek(&path)?;
        let (lock, files) = (self.lock_key(id)?, self.key_files.clone());
        let (ring, wrapping) = files.read(&path)?;
        Ok(LockedKeyFile { ring, wrapping, files, path, _lock: lock })
    }

    /// Gives a store that was rebuilt from another `key` or else the latest of that one, under the same
    /// passphrase. A key that a rotation has not used yet may never have been printed, and is passed over.
    #[doc(hidden)]
    pub fn key_for_rebuild(
        &self,
        from: &Keys,
        id: StoreId,
        key: Option<MasterKey>,
    ) -> Result<RebuiltKey> {
        let (ring, wrapping) = self.key_files.read(&self.key_path(from.id()))?;
        let generation = from.current().number().clamp(ring.settled(), ring.generation());
        let ring = Keyring::new(key.unwrap_or_else(|| ring.master(generation).clone()));
        Ok(RebuiltKey { id, ring, wrapping })
    }

    /// Saves the key of a store that has been rebuilt.
    #[doc(hidden)]
    pub fn save_rebuilt_key(&self, RebuiltKey { id, ring, wrapping }: &RebuiltKey) -> Result<()> {
        self.key_files.write(&self.key_path(*id), ring, wrapping.as_ref(), Salt(id.0))?;
        self.pin(*id).save(&crate::bootstrap::pin())
    }

    /// Makes the key file of a store, or of its backups, from the recovery key. Returns its path.
    #[doc(hidden)]
    pub fn recover(
        &self,
        store: &dyn Store,
        location: &Location,
        key: &RecoveryKey,
        salt: Salt,
    ) -> Result<PathBuf> {
        let header = header::read(store)?.ok_or_else(|| Error::NoStore(location.to_string()))?;
        let (ring, path) = (Keyring::recover(store, &header, key)?, self.key_path(header.id));
        let (wrapping, _lock) = (self.key_files.protection(salt)?, self.lock_key(header.id)?);
        let old = KeyFiles::peek(&path);
        if let Err(newer @ Error::Format(_)) = old {
            return Err(newer);
        } else if let Ok((front, _)) = old
            && front.generation > ring.generation()
        {
            return Err(Error::Key(format!(
                "{} has a later key than that one, which would be lost. Use the latest recovery key, or another TACIT_HOME",
                path.display()
            )));
        }
        self.key_files.write(&path, &ring, wrapping.as_ref(), salt).map(|()| path)
    }
}

/// The key of a store that is being rebuilt.
pub struct RebuiltKey {
    id: StoreId,
    ring: Keyring,
    wrapping: Option<Wrapping>,
}

impl RebuiltKey {
    /// They differ from the old store's, since the id does.
    pub fn keys(&self) -> Keys {
        Keys::new(self.id, self.ring.latest())
    }
}
