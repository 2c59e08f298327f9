//! A wrapper that shows each request to an observer: a meter, a recorder or a source of faults.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::layer::Layer;
use crate::{Ranges, Result, Store};

/// One request, as the store sees it.
#[derive(Clone, Debug)]
pub enum Request<'a> {
    /// A read of whole objects.
    Get(&'a [String]),
    /// A batch of range reads.
    Ranges(&'a [Ranges]),
    /// The creation of an object with this name and size.
    Create(&'a str, usize),
    /// A deletion.
    Delete(&'a [String]),
    /// The listing of a folder.
    List(&'a str),
    /// The append of a record with this number and size.
    Append(u64, usize),
    /// A read of the log from this record on.
    Records(u64),
    /// A trim of these records.
    Trim(Range<u64>),
}

/// Watches the requests to a store, and may fail them.
pub trait Observer: Send + Sync {
    /// Runs before a request. An error stops the request from reaching the store.
    fn before(&self, _request: &Request<'_>) -> Result<()> {
        Ok(())
    }

    /// Runs after a request that worked and returned `received` bytes. An error loses the answer.
    fn after(&self, _request: &Request<'_>, _received: usize) -> Result<()> {
        Ok(())
    }

    /// Runs when an answer has been [rejected](Store::reject).
    fn rejected(&self) {}
}

/// A store whose requests an [`Observer`] sees.
pub struct Observed {
    store: Arc<dyn Store>,
    observer: Arc<dyn Observer>,
}

impl Observed {
    /// Wraps `store`.
    pub fn new(store: Arc<dyn Store>, observer: Arc<dyn Observer>) -> Self {
        Self { store, observer }
    }
}

impl Layer for Observed {
    fn inner(&self) -> &dyn Store {
        &*self.store
    }

    fn send<T>(
        &self,
        request: Request<'_>,
        send: impl Fn() -> Result<T>,
        size: fn(&T) -> usize,
    ) -> Result<T> {
        self.observer.before(&request)?;
        let answer = send()?;
        self.observer.after(&request, size(&answer))?;
        Ok(answer)
    }

    fn rejected(&self) {
        self.observer.rejected();
    }
}

/// What has passed between the proxy and its store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Byte ranges read.
    pub range_reads: u64,
    /// Records appended to the log.
    pub appends: u64,
    /// Reads of a whole object, or of a record.
    pub gets: u64,
    /// Objects created.
    pub creates: u64,
    /// Listings.
    pub lists: u64,
    /// Requests to delete some objects or records.
    pub deletes: u64,
    /// Bytes read, of every kind of object.
    pub bytes_read: u64,
    /// Bytes written, of every kind of object.
    pub bytes_written: u64,
}

/// An observer that adds up [`Traffic`].
#[derive(Default)]
pub struct Meter(Mutex<Traffic>);

impl Meter {
    /// The totals so far.
    pub fn traffic(&self) -> Traffic {
        *self.0.lock()
    }
}

impl Observer for Meter {
    fn after(&self, request: &Request<'_>, received: usize) -> Result<()> {
        let mut traffic = self.0.lock();
        traffic.bytes_read += received as u64;
        match *request {
            Request::Ranges(batch) => {
                traffic.range_reads += batch.iter().map(|r| r.offsets.len() as u64).sum::<u64>();
            }
            Request::Create(_, len) => {
                traffic.creates += 1;
                traffic.bytes_written += len as u64;
            }
            Request::Append(_, len) => {
                traffic.appends += 1;
                traffic.bytes_written += len as u64;
            }
            Request::Get(names) => traffic.gets += names.len() as u64,
            Request::Records(_) => traffic.gets += 1,
            Request::List(_) => traffic.lists += 1,
            Request::Delete([]) => {}
            Request::Delete(_) | Request::Trim(_) => traffic.deletes += 1,
        }
        Ok(())
    }
}
