//! The object that makes a place a store: its id in the clear, and its settings under seal.

use tacit_store::Store;

use crate::keys::{MAGIC, check_format};
use crate::{
    BUCKETS, Error, Keys, Kind, MANIFESTS, PIECES, Result, Salt, StoreId, lease, pack, striping,
};

/// The header's name.
pub const NAME: &str = "store";
/// The name of its copy in a place of backups, which must never pass for a store.
pub const COPY: &str = "origin";
/// The folder of backup manifests, in a place of backups.
pub const BACKUPS: &str = "backup";
/// The folder there for copies of the log.
pub const RUNS: &str = "run";
/// The folder of the objects that hold retired keys.
pub const RETIRED_KEYS: &str = "key";
/// Where a store or a place of backups deletes, or would take a stranger's file for its own.
const FOLDERS: [&str; 10] = [
    MANIFESTS,
    BUCKETS,
    PIECES,
    "log",
    pack::FOLDER,
    lease::FOLDER,
    RETIRED_KEYS,
    striping::FOLDER,
    BACKUPS,
    RUNS,
];
/// The settings of a store that holds a cluster, and no forest.
pub const CLUSTER: &[u8] = b"cluster";
/// The first record of a store that was built whole. It opens under no key.
pub const REBUILT_RECORD: &[u8] = b"tacit: this store was rebuilt, and starts at its floor";

/// A header that has been read, but not opened.
#[derive(Clone)]
pub struct Header {
    /// The store's id.
    pub id: StoreId,
    /// Whether the place holds that store's backups, and not the store.
    pub is_of_backups: bool,
    object: Vec<u8>,
}

impl Header {
    /// The settings, or `None` if the key is wrong or the header was altered.
    pub fn open(mut self, keys: &Keys) -> Option<Vec<u8>> {
        keys.open(Kind::Header, b"", &mut self.object, NAME).ok().map(<[u8]>::to_vec)
    }

    /// Whether it has the length of a cluster's, which needs no key to tell. A forest's is longer.
    pub fn is_of_cluster(&self) -> bool {
        self.object.len() == crate::PREFIX_BYTES + CLUSTER.len() + crate::TAG_BYTES
    }

    /// Marks a place as that of this store's backups.
    pub fn copy_to(self, backups: &dyn Store) -> Result<()> {
        Ok(backups.create_once(COPY, self.object.into())?)
    }
}

/// Reads the header, if there is one.
pub fn read(store: &dyn Store) -> Result<Option<Header>> {
    for name in [NAME, COPY] {
        let Some(object) = store.find(name)? else { continue };
        let Some(salt) = Salt::of(&object).filter(|_| object.starts_with(MAGIC)) else {
            return Err(Error::malformed(&format!("the header, `{name}`,")));
        };
        check_format(&object)?;
        return Ok(Some(Header { id: StoreId(salt.0), is_of_backups: name == COPY, object }));
    }
    Ok(None)
}

/// Fails if a place has a header.
pub fn check_none(store: &dyn Store, location: &str) -> Result<()> {
    match read(store)? {
        Some(header) if header.is_of_backups => Err(Error::Backups(location.to_owned())),
        Some(_) => Err(Error::AlreadyStore(location.to_owned())),
        None => Ok(()),
    }
}

/// Whether a place with no header has [`REBUILT_RECORD`] and no other record.
pub fn is_unfinished(store: &dyn Store) -> bool {
    store.records(1, 1).is_ok_and(|first| first == [REBUILT_RECORD])
        && store.records(2, 1).is_ok_and(|rest| rest.is_empty())
}

/// Fails if a place with no header is part of a database, or one that a rebuild has not finished.
pub fn check_vacant(store: &dyn Store, location: &str) -> Result<()> {
    if is_unfinished(store) {
        return Err(Error::Unfinished(location.to_owned()));
    }
    crate::striping::check_unclaimed(store, location)
}

/// Fails if a place with no header holds anything under a store's names.
pub fn check_empty(store: &dyn Store, location: &str) -> Result<()> {
    check_vacant(store, location)?;
    for folder in FOLDERS {
        if let Some(name) = store.list(folder)?.pop() {
            return Err(Error::NotEmpty { location: location.to_owned(), name });
        }
    }
    Ok(())
}

/// Writes the header, which is all that a new store needs.
pub fn write(store: &dyn Store, keys: &Keys, settings: &[u8], location: &str) -> Result<()> {
    let salt = Salt(keys.id().0);
    let object = keys.seal(Kind::Header, salt, b"", |out| out.extend_from_slice(settings));
    match store.create_once(NAME, object.into()) {
        Err(tacit_store::Error::Exists(_)) => Err(Error::AlreadyStore(location.to_owned())),
        written => Ok(written?),
    }
}

/// Checks that the store enforces put-if-absent.
pub fn probe(store: &dyn Store, salt: Salt) -> Result<()> {
    Ok(store.probe(&format!("probe/{}", hex::encode(salt.0)))?)
}
