//! The trusted local folder, and each store's keys, pins and notes in it.

use std::fs::{self, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tacit_log::{
    Error, Keys, MasterKey, Pin, Pinner, Replay, Result, Salt, StoreId, header, liveness,
};
use tacit_store::{Location, Store, owner};

use crate::files::{make_folders, read_if_present, write_in_home};
use crate::{Ask, FileLock, History, KeyFiles, Keyring, PinFile, name_of_retired};

/// The folder that holds what the store must never see or change.
#[derive(Clone)]
pub struct Home {
    path: PathBuf,
    pub(crate) cache: PathBuf,
    #[doc(hidden)]
    pub key_files: KeyFiles,
    /// How long a writer has to vouch for its log.
    #[doc(hidden)]
    pub vouch_wait: Duration,
}

impl std::fmt::Debug for Home {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Home").field(&self.path).finish()
    }
}

impl Home {
    /// The folder named by `TACIT_HOME`, or else `tacit` in the platform's data directory.
    pub fn from_env() -> Result<Self> {
        let named = std::env::var_os("TACIT_HOME").filter(|path| !path.is_empty());
        let usual = || Some(directories::BaseDirs::new()?.data_dir().join("tacit"));
        let path = named.map(PathBuf::from).or_else(usual);
        path.map(Self::at).ok_or(Error::Home("this user has no home folder: set TACIT_HOME".into()))
    }

    /// The folder at `path`.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let path = std::path::absolute(&path).unwrap_or(path);
        Self {
            cache: crate::cache::usual(&path),
            path,
            key_files: KeyFiles::default(),
            vouch_wait: Duration::from_millis(liveness::SILENCE_MS),
        }
    }

    /// The same folder, with a way to get passphrases.
    pub fn with_passphrases(mut self, ask: Ask) -> Self {
        self.key_files.ask = Some(ask);
        self
    }

    /// Where the folder is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder with the access files for `tacit://` stores.
    #[doc(hidden)]
    pub fn access(&self) -> PathBuf {
        self.path.join("access")
    }

    /// Where one of a store's files is.
    #[doc(hidden)]
    pub fn file(&self, id: StoreId, name: &str) -> PathBuf {
        self.path.join("stores").join(id.to_string()).join(name)
    }

    /// Where a store's key is.
    #[doc(hidden)]
    pub fn key_path(&self, id: StoreId) -> PathBuf {
        self.file(id, "key")
    }

    /// A store's pin.
    #[doc(hidden)]
    pub fn pin(&self, id: StoreId) -> PinFile {
        PinFile::new(self.file(id, "pin"))
    }

    /// A second pin, for readers. Only the holder of the lock may move the first.
    fn seen(&self, id: StoreId) -> PinFile {
        PinFile::new(self.file(id, "seen"))
    }

    /// A third, for what the holder of a shared store has told this machine.
    #[doc(hidden)]
    pub fn holder_pin(&self, id: StoreId) -> PinFile {
        PinFile::new(self.file(id, "told"))
    }

    /// The last records that this machine has written, seen and been told of, as far as it has any.
    #[doc(hidden)]
    pub fn pins(&self, id: StoreId) -> Result<Vec<Pin>> {
        [self.pin(id), self.seen(id), self.holder_pin(id)]
            .iter()
            .filter_map(|it| it.load().transpose())
            .collect()
    }

    /// Remembers a record of a history that has been checked against `pins`, if it is later.
    #[doc(hidden)]
    pub fn pin_seen(&self, id: StoreId, pins: &[Pin], pin: &Pin) -> Result<()> {
        let is_later = pins.iter().all(|known| known.record.number < pin.record.number);
        if is_later { self.seen(id).save(pin) } else { Ok(()) }
    }

    /// Reads a store's history, checks that it extends what this machine knows, and remembers it.
    #[doc(hidden)]
    pub fn history(&self, store: &dyn Store, keys: &Arc<Keys>) -> Result<History> {
        let pins = self.pins(keys.id())?;
        let history = History::read(store, keys, &pins)?;
        self.pin_seen(keys.id(), &pins, &history.settled)?;
        Ok(history)
    }

    /// Makes the folder, for whoever runs this. All that comes inside it gets the folder's owner.
    fn make(&self) -> Result<()> {
        make_folders(&self.path, false).map_err(|error| Error::local("create", &self.path, &error))
    }

    /// Saves the key of a new store, and a pin on its empty log.
    #[doc(hidden)]
    pub fn add_store(&self, id: StoreId, key: &MasterKey) -> Result<()> {
        let wrapping = self.key_files.protection(Salt(id.0))?;
        let ring = Keyring::new(key.clone());
        self.make()?;
        self.key_files.write(&self.key_path(id), &ring, wrapping.as_ref(), Salt(id.0))?;
        self.pin(id).save(&Pin::default())?;
        self.claim_pin(id)
    }

    /// Reads a store's keys.
    #[doc(hidden)]
    pub fn keyring(&self, id: StoreId) -> Result<Keyring> {
        Ok(self.key_files.read(&self.key_path(id))?.0)
    }

    /// Refuses a store that has this folder inside it.
    #[doc(hidden)]
    pub fn check_outside(&self, location: &Location) -> Result<()> {
        if !location.contains(&self.path) {
            return Ok(());
        }
        Err(Error::Home(format!(
            "the folder for keys, {}, is inside the store, where the provider could read them. \
             Choose another store or another TACIT_HOME",
            self.path.display()
        )))
    }

    /// Opens the header of the store at `location`, and returns the store's keys and settings.
    #[doc(hidden)]
    pub fn unlock(&self, store: &dyn Store, location: &Location) -> Result<(Keys, Vec<u8>)> {
        let (header, place) = (header::read(store)?, location.canonical());
        match &header {
            None => header::check_vacant(store, &place)?,
            Some(header) if header.is_of_backups => {
                return Err(Error::Backups(location.to_string()));
            }
            Some(_) => {}
        }
        let known = self.recognise(&place, header.as_ref().map(|header| header.id))?;
        let header = header.ok_or_else(|| Error::NoStore(location.to_string()))?;
        let id = header.id;
        let ring = self.keyring(id)?;
        let refusal = || match ring.keys(id, ring.generation(), true).map(Arc::new) {
            Some(keys) if Replay::opens(store, Arc::clone(&keys)) => match ring.generation() {
                0 => Error::forged("the header, `store`,"),
                generation => Error::forged(&name_of_retired(generation)),
            },
            _ => Error::WrongKey(self.key_path(id)),
        };
        let unlocked = ring.unlock(store, header)?.ok_or_else(refusal)?;
        if !known {
            self.remember(&place, id)?;
        }
        Ok(unlocked)
    }

    /// The names of the files that are kept for a store.
    #[doc(hidden)]
    pub fn notes(&self, id: StoreId) -> Result<Vec<String>> {
        let folder = self.file(id, "");
        let name =
            |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        let names = fs::read_dir(&folder).and_then(|entries| entries.map(name).collect());
        names.map_err(|error| Error::local("list", &folder, &error))
    }

    /// What [`Home::save_note`] kept under this name, if anything.
    #[doc(hidden)]
    pub fn note(&self, id: StoreId, name: &str) -> Result<Option<Vec<u8>>> {
        read_if_present(&self.file(id, name))
    }

    /// Keeps a small file about a store. A crash leaves the old one or the new one.
    #[doc(hidden)]
    pub fn save_note(&self, id: StoreId, name: &str, bytes: &[u8]) -> Result<()> {
        write_in_home(&self.file(id, name), bytes)
    }

    /// Locks one of a store's files, or fails with `busy`.
    #[doc(hidden)]
    pub fn try_lock(&self, id: StoreId, name: &str, busy: Error) -> Result<FileLock> {
        let (path, folder) = (self.file(id, name), self.file(id, ""));
        self.make()?;
        let file = make_folders(&folder, true).and_then(|()| owner::open_lock(&folder, name));
        let file = file.map_err(|error| Error::local("create", &path, &error))?;
        FileLock::take(file).map_err(|error| match error {
            TryLockError::WouldBlock => busy,
            TryLockError::Error(error) => Error::local("lock", &path, &error),
        })
    }
}
