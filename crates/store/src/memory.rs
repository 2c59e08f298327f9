//! A store in memory, for tests and simulations.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::{Error, Ranges, Result, Store, record_name, trimmed_names};

/// A store in memory that makes an object of each record, as a cloud store does.
///
/// A clone is an independent copy, which is what a crash or a rollback would leave.
#[derive(Default)]
pub struct MemoryStore {
    objects: Mutex<BTreeMap<String, Bytes>>,
}

impl MemoryStore {
    /// Lets a test see or change the objects, as the store's owner could.
    pub fn with_objects<T>(&self, act: impl FnOnce(&mut BTreeMap<String, Bytes>) -> T) -> T {
        act(&mut self.objects.lock())
    }

    fn object(&self, name: &str) -> Result<Bytes> {
        let found = self.objects.lock().get(name).cloned();
        found.ok_or_else(|| Error::NotFound(name.to_owned()))
    }
}

impl Clone for MemoryStore {
    fn clone(&self) -> Self {
        Self { objects: Mutex::new(self.objects.lock().clone()) }
    }
}

impl Store for MemoryStore {
    fn get(&self, name: &str) -> Result<Vec<u8>> {
        Ok(self.object(name)?.to_vec())
    }

    fn read_ranges(&self, batch: &[Ranges]) -> Result<Vec<u8>> {
        let mut joined = Vec::new();
        for ranges in batch {
            let object = self.object(&ranges.name)?;
            for &offset in &ranges.offsets {
                let range = object.get(offset as usize..offset as usize + ranges.len);
                joined.extend_from_slice(range.ok_or_else(|| ranges.cut_short())?);
            }
        }
        Ok(joined)
    }

    fn create(&self, name: &str, bytes: Bytes) -> Result<()> {
        match self.objects.lock().entry(name.to_owned()) {
            Entry::Occupied(_) => Err(Error::Exists(name.to_owned())),
            Entry::Vacant(entry) => {
                entry.insert(bytes);
                Ok(())
            }
        }
    }

    fn put_back(&self, name: &str, bytes: Bytes) -> Result<()> {
        self.objects.lock().insert(name.to_owned(), bytes);
        Ok(())
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        let mut objects = self.objects.lock();
        for name in names {
            objects.remove(name);
        }
        Ok(())
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let prefix = format!("{folder}/");
        let objects = self.objects.lock();
        let names = objects.range(prefix.clone()..).map(|(name, _)| name);
        Ok(names.take_while(|name| name.starts_with(&prefix)).cloned().collect())
    }

    fn append(&self, number: u64, record: Bytes) -> Result<()> {
        self.create(&record_name(number), record)
    }

    fn records(&self, from: u64, limit: usize) -> Result<Vec<Bytes>> {
        let found = (from..).map_while(|number| self.object(&record_name(number)).ok());
        Ok(found.take(limit).collect())
    }

    fn trim(&self, numbers: Range<u64>, keep: &[u64]) -> Result<()> {
        self.delete(&trimmed_names(numbers, keep))
    }

    fn has_object_per_record(&self) -> bool {
        true
    }
}
