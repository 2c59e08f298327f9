//! Counting what a provider bills, beneath all retries, second copies and caches.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Observer, Request, Result};

/// Requests by the classes that providers price, and their bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Billed {
    /// Reads of a range or of an object, whether or not it was there.
    pub reads: u64,
    /// Writes of an object or of a record.
    pub writes: u64,
    /// Pages of listings.
    pub lists: u64,
    /// Deletions, each of one object unless the provider bills many as one.
    pub deletes: u64,
    /// The bytes that left the store.
    pub bytes_read: u64,
    /// The bytes that were sent to it.
    pub bytes_written: u64,
}

impl Billed {
    /// Its fields, in order.
    pub fn counts(self) -> [u64; 6] {
        [self.reads, self.writes, self.lists, self.deletes, self.bytes_read, self.bytes_written]
    }

    /// The reverse of [`Billed::counts`].
    pub fn from_counts(
        [reads, writes, lists, deletes, bytes_read, bytes_written]: [u64; 6],
    ) -> Self {
        Self { reads, writes, lists, deletes, bytes_read, bytes_written }
    }

    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        let (own, other) = (self.counts(), other.counts());
        Self::from_counts(std::array::from_fn(|at| operation(own[at], other[at])))
    }

    /// Both together.
    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    /// What has been added to an earlier total.
    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }
}

/// The totals of some connections, by [provider](crate::Location::provider). Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Billing(Arc<Mutex<BTreeMap<String, Tally>>>);

impl Billing {
    /// The totals so far.
    pub fn totals(&self) -> BTreeMap<String, Billed> {
        self.0.lock().iter().map(|(name, tally)| (name.clone(), *tally.0.lock())).collect()
    }

    pub(crate) fn tally(&self, provider: &str) -> Tally {
        self.0.lock().entry(provider.to_owned()).or_default().clone()
    }
}

/// One provider's total. Clones share it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally(Arc<Mutex<Billed>>);

impl Tally {
    pub fn add(&self, more: Billed) {
        let mut total = self.0.lock();
        *total = total.plus(more);
    }

    pub fn add_read_bytes(&self, bytes: usize) {
        self.add(Billed { bytes_read: bytes as u64, ..Billed::default() });
    }
}

/// For a directory or a daemon, where each range and each object counts as a request.
impl Observer for Tally {
    fn before(&self, request: &Request<'_>) -> Result<()> {
        let mut more = Billed::default();
        match *request {
            Request::Get(names) => more.reads = names.len() as u64,
            Request::Ranges(batch) => {
                more.reads = batch.iter().map(|ranges| ranges.offsets.len() as u64).sum();
            }
            Request::Records(_) => more.reads = 1,
            Request::Create(_, len) | Request::Append(_, len) => {
                (more.writes, more.bytes_written) = (1, len as u64);
            }
            Request::List(_) => more.lists = 1,
            Request::Delete(names) => more.deletes = names.len() as u64,
            Request::Trim(_) => more.deletes = 1,
        }
        self.add(more);
        Ok(())
    }

    fn after(&self, _: &Request<'_>, received: usize) -> Result<()> {
        self.add_read_bytes(received);
        Ok(())
    }
}
