//! Keeping and changing a store's key file.

use std::path::PathBuf;

use tacit_home::{FileLock, Home, KeyFiles, Keyring, Passphrase, RecoveryKey, Wrapping};
use tacit_log::{Error, Keys, MasterKey, Pinner, Result, Salt, StoreId, header};

use crate::{Repository, bootstrap};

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
    /// Opens a store's key file, to change it.
    pub fn open(home: &Home, id: StoreId) -> Result<Self> {
        let path = home.key_path(id);
        KeyFiles::peek(&path)?;
        let (lock, files) = (lock_key(home, id)?, home.key_files.clone());
        let (ring, wrapping) = files.read(&path)?;
        Ok(Self { ring, wrapping, files, path, _lock: lock })
    }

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

/// Keeps other processes on this machine from changing a store's key file.
fn lock_key(home: &Home, id: StoreId) -> Result<FileLock> {
    let busy = "another `tacit key` command is changing this store's key. Wait for it";
    home.try_lock(id, "key-lock", Error::Home(busy.into()))
}

/// Makes the key file of a store, or of its backups, from the recovery key. Returns its path.
pub fn recover(place: &Repository, key: &RecoveryKey, salt: Salt) -> Result<PathBuf> {
    let (Repository { location, home, .. }, store) = (place, &*place.store);
    let header = header::read(store)?.ok_or_else(|| Error::NoStore(location.to_string()))?;
    let (ring, path) = (Keyring::recover(store, &header, key)?, home.key_path(header.id));
    let (wrapping, _lock) = (home.key_files.protection(salt)?, lock_key(home, header.id)?);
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
    home.key_files.write(&path, &ring, wrapping.as_ref(), salt).map(|()| path)
}

/// The key of a store that is being rebuilt.
pub struct RebuiltKey {
    id: StoreId,
    ring: Keyring,
    wrapping: Option<Wrapping>,
}

impl RebuiltKey {
    /// Gives a store that was rebuilt from another `key` or else the latest of that one, under the same
    /// passphrase. A key that a rotation has not used yet may never have been printed, and is passed over.
    pub fn new(home: &Home, from: &Keys, id: StoreId, key: Option<MasterKey>) -> Result<Self> {
        let (ring, wrapping) = home.key_files.read(&home.key_path(from.id()))?;
        let generation = from.current().number().clamp(ring.settled(), ring.generation());
        let ring = Keyring::new(key.unwrap_or_else(|| ring.master(generation).clone()));
        Ok(Self { id, ring, wrapping })
    }

    /// Saves the key of a store that has been rebuilt.
    pub fn save(&self, home: &Home) -> Result<()> {
        let Self { id, ring, wrapping } = self;
        home.key_files.write(&home.key_path(*id), ring, wrapping.as_ref(), Salt(id.0))?;
        home.pin(*id).save(&bootstrap::pin())?;
        home.claim_pin(*id)
    }

    /// They differ from the old store's, since the id does.
    pub fn keys(&self) -> Keys {
        Keys::new(self.id, self.ring.latest())
    }
}
