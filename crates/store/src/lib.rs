//! Untrusted storage behind one trait.
//!
//! A [`Store`] holds immutable named objects and one numbered log. It is given only sealed bytes,
//! and nothing that it returns is believed until a higher layer has opened the seal.

mod billing;
mod cloud;
pub mod conformance;
mod directory;
mod layer;
mod location;
mod memory;
mod observed;
pub mod owner;
#[cfg(feature = "daemon")]
mod remote;
mod retry;
mod runtime;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

pub use billing::{Billed, Billing};
pub use cloud::CloudStore;
pub use directory::DirectoryStore;
pub use location::{DEFAULT_PORT, Location};
pub use memory::MemoryStore;
pub use observed::{Meter, Observed, Observer, Request, Traffic};
#[cfg(feature = "daemon")]
pub use remote::{AccessControl, Daemon, RemoteStore};
pub use retry::{Retrying, retry, retry_async};

/// Why a store could not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No object or record has this name.
    #[error("{0} is missing from the store")]
    NotFound(String),
    /// The name is taken, possibly by an earlier try of the same request.
    #[error("{0} already exists in the store")]
    Exists(String),
    /// The store answered with something that cannot be right.
    #[error("the store is damaged: {0}")]
    Damaged(String),
    /// The store, or the way that it is named or configured, rules the request out.
    #[error("{0}")]
    Refused(String),
    /// The request failed and may work later. A write may have taken effect all the same.
    #[error("{0}")]
    Failed(String),
}

/// The result of a request to a store.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Equal-sized byte ranges of one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ranges {
    /// The object's name.
    pub name: Arc<str>,
    /// The length of each range.
    pub len: usize,
    /// Where each range starts.
    pub offsets: Vec<u64>,
}

impl Ranges {
    /// The total length of the ranges.
    pub fn bytes(&self) -> usize {
        self.len * self.offsets.len()
    }

    fn cut_short(&self) -> Error {
        Error::Damaged(format!("{} is shorter than it was written", self.name))
    }
}

/// The time that GCS and R2 require between two changes to one name. A delete is a change.
pub const CHANGE_EVERY: std::time::Duration = std::time::Duration::from_secs(1);

/// The ways in which a store holds on to what is deleted, and so grows without bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    /// It keeps an old version of each deleted object.
    pub keeps_versions: bool,
    /// It has just denied a delete.
    pub denies_deletes: bool,
}

impl Retention {
    /// That of two stores together.
    pub fn or(self, other: Self) -> Self {
        Self {
            keeps_versions: self.keeps_versions || other.keeps_versions,
            denies_deletes: self.denies_deletes || other.denies_deletes,
        }
    }
}

/// Storage that is trusted with nothing but keeping bytes.
///
/// Names are `folder/file` or `file`. Every call blocks, and a write that returns `Ok` is durable.
/// [`conformance::check`] tests an implementation against this contract.
pub trait Store: Send + Sync {
    /// Reads a whole object.
    fn get(&self, name: &str) -> Result<Vec<u8>>;

    /// Reads whole objects, side by side where that is faster.
    fn get_all(&self, names: &[String]) -> Result<Vec<Vec<u8>>> {
        names.iter().map(|name| self.get(name)).collect()
    }

    /// Reads exactly the given ranges, and returns them joined in order.
    fn read_ranges(&self, batch: &[Ranges]) -> Result<Vec<u8>>;

    /// Creates an object, whole or not at all. Fails with [`Error::Exists`] if the name is taken.
    fn create(&self, name: &str, bytes: Bytes) -> Result<()>;

    /// Gives a name its own bytes again, whatever it holds now. The caller has verified them.
    ///
    /// It takes one step, so a crash leaves no less than there was.
    fn put_back(&self, name: &str, bytes: Bytes) -> Result<()>;

    /// Deletes objects. One that is already gone is no error.
    fn delete(&self, names: &[String]) -> Result<()>;

    /// Returns the full names of a folder's objects, sorted.
    fn list(&self, folder: &str) -> Result<Vec<String>>;

    /// Adds record `number` to the log, or fails with [`Error::Exists`] if it has one.
    ///
    /// Records are numbered from 1 with no gaps. Of several writers that race for one number,
    /// exactly one gets it, and a writer that pauses never blocks the others.
    fn append(&self, number: u64, record: Bytes) -> Result<()>;

    /// Returns at most `limit` consecutive records that start at `from`.
    ///
    /// None means that the log ends before `from`, or that `from` was trimmed. Where the store can
    /// tell that later records exist without this one, it fails with [`Error::NotFound`].
    fn records(&self, from: u64, limit: usize) -> Result<Vec<Bytes>>;

    /// Lets the store drop the records in `numbers`, except those in the sorted list `keep`.
    fn trim(&self, numbers: Range<u64>, keep: &[u64]) -> Result<()>;

    /// The bytes that it holds, and those that are free on its disk. `None` if it has no such limit.
    fn room(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    /// A count that rises while bytes move to or from the store, even in the middle of a request.
    /// So it tells a slow store from one that is away. It stays 0 where that cannot be seen.
    fn moved(&self) -> u64 {
        0
    }

    /// Forgets whatever it has cached, because an answer was wrong and may have been repaired.
    fn refresh(&self) {}

    /// Hears why an answer was wrong. Returns whether that came from a copy which it has now dropped,
    /// so that asking again will do.
    fn reject(&self, _cause: &str) -> bool {
        false
    }

    /// Whether each record costs a request to read, so that small ones are worth packing.
    fn has_object_per_record(&self) -> bool;

    /// What its answers so far have shown of the fate of deleted objects. It sends no request.
    fn retention(&self) -> Retention {
        Retention::default()
    }
}

impl dyn Store + '_ {
    /// Reads a whole object, if there is one.
    pub fn find(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match self.get(name) {
            Err(Error::NotFound(_)) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Creates an object, and accepts one that an earlier try of the same request left.
    pub fn create_once(&self, name: &str, bytes: Bytes) -> Result<()> {
        match self.create(name, bytes.clone()) {
            Err(Error::Exists(_)) => match self.find(name)? {
                Some(found) if found == bytes => Ok(()),
                Some(_) => Err(Error::Exists(name.to_owned())),
                None => {
                    Err(Error::Failed(format!("the store refused {name}, but does not hold it")))
                }
            },
            result => result,
        }
    }

    /// Checks that the store refuses to overwrite an object, which fencing depends on.
    ///
    /// `name` must be unused. It is deleted afterwards.
    pub fn probe(&self, name: &str) -> Result<()> {
        const FIRST: &[u8] = b"first";
        self.create_once(name, Bytes::from_static(FIRST))?;
        let enforced = match self.create(name, Bytes::from_static(b"second")) {
            Ok(()) => false,
            Err(Error::Exists(_)) => self.get(name)? == FIRST,
            Err(error) => return Err(error),
        };
        self.delete(&[name.to_owned()])?;
        if enforced {
            return Ok(());
        }
        Err(Error::Refused(
            "the store does not enforce put-if-absent (If-None-Match: *): it let an object be \
             overwritten, so two servers could destroy each other's data. Use a store that \
             supports conditional writes"
                .to_owned(),
        ))
    }
}

/// The name of a record in a store that makes an object of each.
fn record_name(number: u64) -> String {
    format!("log/{number:016x}")
}

/// The names of the records that a trim removes from a store that makes an object of each.
fn trimmed_names(numbers: Range<u64>, keep: &[u64]) -> Vec<String> {
    numbers.filter(|number| keep.binary_search(number).is_err()).map(record_name).collect()
}
