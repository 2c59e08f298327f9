//! The trusted local folder: keys, pins, and which store each location held.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use aws_lc_rs::digest;
use zeroize::Zeroizing;

use crate::{Error, MasterKey, Pin, PinFile, Pinner, Result, StoreId};

const KEY_LABEL: &str = "tacit-key-1 ";

/// The folder that holds what the store must never see or change.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

/// Keeps other processes on this machine from writing to a store, until it is dropped.
pub struct WriterLock {
    _file: File,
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
        Self(std::path::absolute(&path).unwrap_or(path))
    }

    /// Where the folder is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    fn file(&self, id: StoreId, name: &str) -> PathBuf {
        self.0.join("stores").join(id.to_string()).join(name)
    }

    /// Where a store's key is.
    pub fn key_path(&self, id: StoreId) -> PathBuf {
        self.file(id, "key")
    }

    /// A store's pin.
    pub fn pin(&self, id: StoreId) -> PinFile {
        PinFile::new(self.file(id, "pin"))
    }

    /// Saves the key of a new store, and a pin on its empty log.
    pub fn add_store(&self, id: StoreId, key: &MasterKey) -> Result<()> {
        let digits = Zeroizing::new(hex::encode(key.0.as_slice()));
        let line = Zeroizing::new([KEY_LABEL, &digits, "\n"].concat());
        write_file(&self.key_path(id), line.as_bytes())?;
        self.pin(id).save(&Pin::default())
    }

    /// Reads a store's key.
    pub fn key(&self, id: StoreId) -> Result<MasterKey> {
        let path = self.key_path(id);
        let text = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(Error::NoKey(path)),
            text => Zeroizing::new(text.map_err(|error| Error::local("read", &path, &error))?),
        };
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).trim_ascii();
        let mut key = Zeroizing::new([0; 32]);
        match text
            .strip_prefix(KEY_LABEL.as_bytes())
            .map(|hex| hex::decode_to_slice(hex, &mut *key))
        {
            Some(Ok(())) => Ok(MasterKey(key)),
            _ => Err(Error::Home(format!(
                "the key file {} is damaged: it should be `{KEY_LABEL}` and 64 hexadecimal \
                 digits. Restore it from your copy",
                path.display()
            ))),
        }
    }

    /// Claims the right to write to a store from this machine.
    pub fn lock(&self, id: StoreId) -> Result<WriterLock> {
        let path = self.file(id, "lock");
        let file = File::create(&path).map_err(|error| Error::local("create", &path, &error))?;
        match file.try_lock() {
            Ok(()) => Ok(WriterLock { _file: file }),
            Err(TryLockError::WouldBlock) => Err(Error::Locked),
            Err(TryLockError::Error(error)) => Err(Error::local("lock", &path, &error)),
        }
    }

    fn memory_of(&self, location: &str) -> PathBuf {
        let hash = digest::digest(&digest::SHA256, location.as_bytes());
        self.0.join("locations").join(hex::encode(&hash.as_ref()[..16]))
    }

    /// Remembers that `location` holds store `id`.
    pub fn remember(&self, location: &str, id: StoreId) -> Result<()> {
        write_file(&self.memory_of(location), format!("{id}\n{location}\n").as_bytes())
    }

    /// Checks that `location` holds what it held before, and returns whether it was known.
    pub fn recognise(&self, location: &str, found: Option<StoreId>) -> Result<bool> {
        let memory = self.memory_of(location);
        let text = match fs::read_to_string(&memory) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            text => text.map_err(|error| Error::local("read", &memory, &error))?,
        };
        let (location, id) = (location.to_owned(), text.lines().next().unwrap_or("").to_owned());
        match found {
            None => Err(Error::Vanished { location, id }),
            Some(found) if found.to_string() == id => Ok(true),
            Some(_) => Err(Error::Replaced { location, id, memory }),
        }
    }
}

/// Writes a file that only its owner can read, whole and durably.
pub(crate) fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
        let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        folder.ancestors().take(missing + 1).try_for_each(|folder| File::open(folder)?.sync_all())
    };
    write().map_err(|error| Error::local("write", path, &error))
}
