//! Stores that pass every request on to another.

use std::ops::Range;

use bytes::Bytes;

use crate::{Ranges, Request, Result, Retention, Store};

/// A wrapper that treats all requests alike. Implementing this makes it a [`Store`].
pub trait Layer: Send + Sync {
    /// The store behind it.
    fn inner(&self) -> &dyn Store;

    /// Handles a request, which `send` sends once. `size` counts the bytes in an answer.
    fn send<T>(
        &self,
        request: Request<'_>,
        send: impl Fn() -> Result<T>,
        size: fn(&T) -> usize,
    ) -> Result<T>;

    /// Learns that an answer was [rejected](Store::reject), and that its request will come again.
    fn rejected(&self) {}
}

fn total<T: AsRef<[u8]>>(parts: &[T]) -> usize {
    parts.iter().map(|part| part.as_ref().len()).sum()
}

impl<L: Layer> Store for L {
    fn get(&self, name: &str) -> Result<Vec<u8>> {
        self.send(Request::Get(&[name.to_owned()]), || self.inner().get(name), Vec::len)
    }

    fn get_all(&self, names: &[String]) -> Result<Vec<Vec<u8>>> {
        self.send(Request::Get(names), || self.inner().get_all(names), |all| total(all))
    }

    fn read_ranges(&self, batch: &[Ranges]) -> Result<Vec<u8>> {
        self.send(Request::Ranges(batch), || self.inner().read_ranges(batch), Vec::len)
    }

    fn create(&self, name: &str, bytes: Bytes) -> Result<()> {
        let request = Request::Create(name, bytes.len());
        self.send(request, || self.inner().create(name, bytes.clone()), |()| 0)
    }

    fn put_back(&self, name: &str, bytes: Bytes) -> Result<()> {
        let request = Request::Create(name, bytes.len());
        self.send(request, || self.inner().put_back(name, bytes.clone()), |()| 0)
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        self.send(Request::Delete(names), || self.inner().delete(names), |()| 0)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.send(Request::List(folder), || self.inner().list(folder), |names| total(names))
    }

    fn append(&self, number: u64, record: Bytes) -> Result<()> {
        let request = Request::Append(number, record.len());
        self.send(request, || self.inner().append(number, record.clone()), |()| 0)
    }

    fn records(&self, from: u64, limit: usize) -> Result<Vec<Bytes>> {
        self.send(Request::Records(from), || self.inner().records(from, limit), |all| total(all))
    }

    fn trim(&self, numbers: Range<u64>, keep: &[u64]) -> Result<()> {
        let request = Request::Trim(numbers.clone());
        self.send(request, || self.inner().trim(numbers.clone(), keep), |()| 0)
    }

    fn room(&self) -> Result<Option<u64>> {
        self.inner().room()
    }

    fn moved(&self) -> u64 {
        self.inner().moved()
    }

    fn refresh(&self) {
        self.inner().refresh();
    }

    fn reject(&self, cause: &str) -> bool {
        self.inner().reject(cause).then(|| self.rejected()).is_some()
    }

    fn has_object_per_record(&self) -> bool {
        self.inner().has_object_per_record()
    }

    fn retention(&self) -> Retention {
        self.inner().retention()
    }
}
