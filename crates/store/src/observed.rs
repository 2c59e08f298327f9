//! A wrapper that shows each request to an observer: a meter, a recorder or a source of faults.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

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

    fn observe<T>(
        &self,
        request: Request<'_>,
        send: impl FnOnce(&dyn Store) -> Result<T>,
        size: impl FnOnce(&T) -> usize,
    ) -> Result<T> {
        self.observer.before(&request)?;
        let answer = send(&*self.store)?;
        self.observer.after(&request, size(&answer))?;
        Ok(answer)
    }
}

fn total<T: AsRef<[u8]>>(parts: &[T]) -> usize {
    parts.iter().map(|part| part.as_ref().len()).sum()
}

impl Store for Observed {
    fn get(&self, name: &str) -> Result<Vec<u8>> {
        self.observe(Request::Get(&[name.to_owned()]), |store| store.get(name), Vec::len)
    }

    fn get_all(&self, names: &[String]) -> Result<Vec<Vec<u8>>> {
        self.observe(Request::Get(names), |store| store.get_all(names), |all| total(all))
    }

    fn read_ranges(&self, batch: &[Ranges]) -> Result<Vec<u8>> {
        self.observe(Request::Ranges(batch), |store| store.read_ranges(batch), Vec::len)
    }

    fn create(&self, name: &str, bytes: Bytes) -> Result<()> {
        self.observe(Request::Create(name, bytes.len()), |store| store.create(name, bytes), |()| 0)
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        self.observe(Request::Delete(names), |store| store.delete(names), |()| 0)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.observe(Request::List(folder), |store| store.list(folder), |names| total(names))
    }

    fn append(&self, number: u64, record: Bytes) -> Result<()> {
        let request = Request::Append(number, record.len());
        self.observe(request, |store| store.append(number, record), |()| 0)
    }

    fn records(&self, from: u64, limit: usize) -> Result<Vec<Bytes>> {
        self.observe(Request::Records(from), |store| store.records(from, limit), |all| total(all))
    }

    fn trim(&self, numbers: Range<u64>, keep: &[u64]) -> Result<()> {
        self.observe(Request::Trim(numbers.clone()), |store| store.trim(numbers, keep), |()| 0)
    }

    fn refresh(&self) {
        self.store.refresh();
    }

    fn has_object_per_record(&self) -> bool {
        self.store.has_object_per_record()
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
