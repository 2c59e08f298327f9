//! The files of a copy.

use std::fs::TryLockError;
use std::sync::Arc;

use tacit_home::{FileLock, Home};
use tacit_log::{BUCKETS, Error, ObjectId, PIECES, Result, StoreId};
use tacit_store::{DirectoryStore, Store, owner};

/// The name of a copy's folder in the store's cache folder, and of its lock.
const NAME: &str = "copy";
const LOCK: &str = "copy.lock";

/// Opens a copy's folder, and makes it again if it has been deleted.
pub type OpenFolder = Box<dyn Fn() -> Result<Folder> + Send + Sync>;

/// A copy's folder, which this process has to itself.
pub struct Folder {
    pub(crate) files: Arc<dyn Store>,
    _lock: Option<FileLock>,
}

impl Folder {
    /// One whose files are in any store.
    pub fn new(files: Arc<dyn Store>) -> Self {
        Self { files, _lock: None }
    }

    /// A store's own, in a machine's cache folder.
    pub fn open(home: &Home, id: StoreId) -> Result<Self> {
        let folder = home.make_cache(id)?;
        let failed = |error| Error::local("lock", &folder, &error);
        let lock = FileLock::take(owner::open_lock(&folder, LOCK).map_err(failed)?);
        let lock = lock.map_err(|error| match error {
            TryLockError::Error(error) => failed(error),
            TryLockError::WouldBlock => {
                failed(std::io::Error::other("another process is using it"))
            }
        })?;
        let root = folder.join(NAME);
        owner::make_folder(&root, 0o700).map_err(|error| Error::local("create", &root, &error))?;
        let files = DirectoryStore::without_spares(&root);
        files.prepare()?;
        files.clear_partial()?;
        Ok(Self { files: Arc::new(files), _lock: Some(lock) })
    }

    /// The same only to look at, while a server may be using it. It need not exist.
    pub fn beside_server(home: &Home, id: StoreId) -> Self {
        Self::new(Arc::new(DirectoryStore::new(&home.cache_of(id).join(NAME))))
    }

    /// An object's file, unverified, if it can be read.
    pub fn find(&self, name: &str) -> Option<Vec<u8>> {
        self.files.get(name).ok()
    }

    /// The buckets and pieces in it.
    pub fn names(&self) -> Result<Vec<String>> {
        let names = self.files.list(BUCKETS)?.into_iter().chain(self.files.list(PIECES)?);
        Ok(names.filter(|name| ObjectId::parse(name).is_some()).collect())
    }
}
