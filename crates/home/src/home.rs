//! The trusted local folder: keys, pins, and which store each location held.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest;
use tacit_log::{
    Error, Keys, Mark, MasterKey, Pin, Pinner, Replay, Result, Salt, StoreId, encode, header,
    liveness,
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

/// Keeps other processes on this machine from writing to a store, until it is dropped.
pub struct WriterLock {
    home: Home,
    id: StoreId,
    /// The fence of this folder's last writer before it.
    before: Option<Mark>,
    _file: FileLock,
}

/// The note with the fence of this folder's last writer, once that has ended. A copy of the folder that
/// was made while it ran has the same pin, but not the note.
const ENDED: &str = "ended";
/// The note with the last writer's fence and lock. Whoever gets that lock knows that the writer has
/// ended, even if it was killed.
const LOCKED: &str = "locked";

impl WriterLock {
    /// Whether the writer with this fence had this very lock and got as far as to note it, so that it has ended.
    pub fn follows(&self, fence: Mark) -> bool {
        self.home.was_locked_by(self.id, fence).unwrap_or(false)
    }

    /// Notes that this process has added the fence that is pinned.
    pub fn note_fence(&self) {
        let Self { home, id, .. } = self;
        // Without it, the next command only warns of a rollback.
        home.claim_pin(*id).ok();
        if let Some(note) = home.last_fence(*id).and_then(|fence| home.locked_by(*id, fence)) {
            // Without it, the next command after a crash only waits for an answer to its probe.
            home.save_note(*id, LOCKED, &note).ok();
        }
    }
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        if let Some(fence) = self.home.last_fence(self.id).filter(|it| Some(*it) != self.before) {
            // Without it, the next command only waits for an answer to its probe.
            self.home.save_note(self.id, ENDED, &encode(&fence)).ok();
            self.home.claim_pin(self.id).ok();
        }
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

    fn last_fence(&self, id: StoreId) -> Option<Mark> {
        Some(self.pin(id).load().ok()??.fence)
    }

    /// Whether the writer with this fence is known to have stopped, or there has never been one.
    pub(crate) fn has_ended(&self, id: StoreId, fence: Mark) -> Result<bool> {
        Ok(fence.number == 0 || self.note(id, ENDED)? == Some(encode(&fence)))
    }

    fn was_locked_by(&self, id: StoreId, fence: Mark) -> Result<bool> {
        Ok(self.note(id, LOCKED)?.is_some_and(|note| Some(note) == self.locked_by(id, fence)))
    }

    /// Makes the folder, for whoever runs this. All that comes inside it gets the folder's owner.
    fn make(&self) -> Result<()> {
        make_folders(&self.path, false).map_err(|error| Error::local("create", &self.path, &error))
    }

    /// Probes the writer with this fence, unless it ran here and has ended, and fails if it answers.
    /// The caller must have the lock.
    #[doc(hidden)]
    pub fn check_ended(
        &self,
        store: &dyn Store,
        id: StoreId,
        fence: Mark,
        salt: Salt,
    ) -> Result<()> {
        let has_ended = self.has_ended(id, fence)? || self.was_locked_by(id, fence)?;
        let is_alive = !has_ended && liveness::is_answered(store, fence.number, salt)?;
        if is_alive { Err(Error::Contended) } else { Ok(()) }
    }

    /// The same for the store's last writer.
    #[doc(hidden)]
    pub fn check_no_writer(&self, store: &dyn Store, keys: &Arc<Keys>, salt: Salt) -> Result<()> {
        let fence = History::read(store, keys, &self.pins(keys.id())?)?.fence();
        self.check_ended(store, keys.id(), fence, salt)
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

    /// Claims the right to write to a store from this machine.
    #[doc(hidden)]
    pub fn lock(&self, id: StoreId) -> Result<WriterLock> {
        let _file = self.try_lock(id, "lock", Error::Locked)?;
        Ok(WriterLock { home: self.clone(), id, before: self.last_fence(id), _file })
    }

    /// What the note `LOCKED` holds if the writer with this fence had this very lock, under the running
    /// kernel. No copy of the folder or of the machine has the same.
    fn locked_by(&self, id: StoreId, fence: Mark) -> Option<Vec<u8>> {
        let boot = fs::read("/proc/sys/kernel/random/boot_id").ok()?;
        let lock = self.file(id, "lock").metadata().ok()?;
        Some(encode(&(boot, lock.dev(), lock.ino(), fence)))
    }

    /// Locks one of a store's files, or fails with `busy`.
    #[doc(hidden)]
    pub fn try_lock(&self, id: StoreId, name: &str, busy: Error) -> Result<FileLock> {
        let (path, folder) = (self.file(id, name), self.file(id, ""));
        self.make()?;
        let create = || {
            make_folders(&folder, true)?;
            match File::create_new(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    File::options().append(true).open(&path)
                }
                new => new.and_then(|file| owner::inherit(&file, &folder).map(|()| file)),
            }
        };
        let file = create().map_err(|error| Error::local("create", &path, &error))?;
        FileLock::take(file).map_err(|error| match error {
            TryLockError::WouldBlock => busy,
            TryLockError::Error(error) => Error::local("lock", &path, &error),
        })
    }

    fn memory_of(&self, location: &str) -> PathBuf {
        let hash = digest::digest(&digest::SHA256, location.as_bytes());
        self.path.join("locations").join(hex::encode(&hash.as_ref()[..16]))
    }

    /// Remembers that `location` holds store `id`.
    #[doc(hidden)]
    pub fn remember(&self, location: &str, id: StoreId) -> Result<()> {
        write_in_home(&self.memory_of(location), format!("{id}\n{location}\n").as_bytes())
    }

    /// The store that `location` is remembered to hold.
    #[doc(hidden)]
    pub fn recall(&self, location: &str) -> Result<Option<StoreId>> {
        let (text, mut id) = (read_if_present(&self.memory_of(location))?, [0; 16]);
        let read =
            text.and_then(|text| hex::decode_to_slice(text.get(..2 * id.len())?, &mut id).ok());
        Ok(read.map(|()| StoreId(id)))
    }

    /// Forgets what `location` held, before a new store takes its place.
    #[doc(hidden)]
    pub fn forget(&self, location: &str) -> Result<()> {
        let memory = self.memory_of(location);
        match fs::remove_file(&memory) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(|error| Error::local("delete", &memory, &error)),
        }
    }

    /// Checks that `location` holds what it held before, and returns whether it was known.
    fn recognise(&self, location: &str, found: Option<StoreId>) -> Result<bool> {
        let memory = self.memory_of(location);
        let Some(text) = read_if_present(&memory)? else { return Ok(false) };
        let text = String::from_utf8_lossy(&text);
        let (location, id) = (location.to_owned(), text.lines().next().unwrap_or("").to_owned());
        match found {
            None => Err(Error::Vanished { location, id }),
            Some(found) if found.to_string() == id => Ok(true),
            Some(_) => Err(Error::Replaced { location, id, memory }),
        }
    }
}
