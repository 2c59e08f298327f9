//! A wrapper that rides out passing errors.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::{Error, Ranges, Result, Store};

/// The pauses between the tries of one request.
const PAUSES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(300)];

/// A store that sends a request again, unchanged, when it fails with [`Error::Failed`].
///
/// A write whose first try landed then reports [`Error::Exists`].
pub struct Retrying(pub Arc<dyn Store>);

impl Retrying {
    fn retry<T>(&self, send: impl Fn(&dyn Store) -> Result<T>) -> Result<T> {
        for pause in PAUSES {
            match send(&*self.0) {
                Err(Error::Failed(_)) => std::thread::sleep(pause),
                answer => return answer,
            }
        }
        send(&*self.0)
    }
}

impl Store for Retrying {
    fn get(&self, name: &str) -> Result<Vec<u8>> {
        self.retry(|store| store.get(name))
    }

    fn get_all(&self, names: &[String]) -> Result<Vec<Vec<u8>>> {
        self.retry(|store| store.get_all(names))
    }

    fn read_ranges(&self, batch: &[Ranges]) -> Result<Vec<u8>> {
        self.retry(|store| store.read_ranges(batch))
    }

    fn create(&self, name: &str, bytes: Bytes) -> Result<()> {
        self.retry(|store| store.create(name, bytes.clone()))
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        self.retry(|store| store.delete(names))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.retry(|store| store.list(folder))
    }

    fn append(&self, number: u64, record: Bytes) -> Result<()> {
        self.retry(|store| store.append(number, record.clone()))
    }

    fn records(&self, from: u64, limit: usize) -> Result<Vec<Bytes>> {
        self.retry(|store| store.records(from, limit))
    }

    fn trim(&self, numbers: Range<u64>, keep: &[u64]) -> Result<()> {
        self.retry(|store| store.trim(numbers.clone(), keep))
    }

    fn refresh(&self) {
        self.0.refresh();
    }

    fn has_object_per_record(&self) -> bool {
        self.0.has_object_per_record()
    }
}
