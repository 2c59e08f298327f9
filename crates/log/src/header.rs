//! The object that makes a place a store: its id in the clear, and its settings under seal.

use tacit_store::Store;

use crate::keys::{FORMAT_VERSION, MAGIC};
use crate::{BUCKETS, Error, Keys, Kind, PIECES, Result, Salt, StoreId};

const NAME: &str = "store";
/// The settings of a store that holds a cluster, and no forest.
pub const CLUSTER: &[u8] = b"cluster";

/// A header that has been read, but not opened.
pub struct Header {
    /// The store's id.
    pub id: StoreId,
    object: Vec<u8>,
}

impl Header {
    /// The settings, or `None` if the key is wrong or the header was altered.
    pub fn open(mut self, keys: &Keys) -> Option<Vec<u8>> {
        keys.open(Kind::Header, b"", &mut self.object, NAME).ok().map(<[u8]>::to_vec)
    }
}

/// Reads the header, if there is one.
pub fn read(store: &dyn Store) -> Result<Option<Header>> {
    let object = match store.get(NAME) {
        Err(tacit_store::Error::NotFound(_)) => return Ok(None),
        object => object?,
    };
    let Some(salt) = Salt::of(&object).filter(|_| object.starts_with(MAGIC)) else {
        return Err(Error::malformed("the header, `store`,"));
    };
    match u16::from_le_bytes([object[4], object[5]]) {
        FORMAT_VERSION => Ok(Some(Header { id: StoreId(salt.0), object })),
        version => Err(Error::Format(version)),
    }
}

/// Fails if a place with no header holds anything under a store's names.
pub fn check_empty(store: &dyn Store, location: &str) -> Result<()> {
    crate::spread::check_unclaimed(store, location)?;
    for folder in [crate::floor::FOLDER, BUCKETS, PIECES, "log"] {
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
