//! Answering requests from the copy where it can, and passing the rest on.
//!
//! Which requests reach the store depends only on their names. The log is never answered from here.

use std::ops::Range;

use bytes::Bytes;
use tacit_epoch::in_steps;
use tacit_log::ObjectId;
use tacit_store::{Error, Ranges, Result, Retention, Store};

use crate::LocalCopy;

/// The public time for local ranges: some microseconds, and some nanoseconds for each range and each KiB.
/// Their real time could show which of them the kernel had cached.
const RANGES_TIME: [u64; 3] = [100, 2000, 250];

impl LocalCopy {
    /// An object's file, unverified.
    fn local(&self, name: &str) -> Option<Vec<u8>> {
        let folder = self.folder().filter(|_| self.holdings.lock().held.contains(name))?;
        folder.files.get(name).map_err(|error| self.read_failed(name, error)).ok()
    }

    /// Reads those of a batch's ranges that it holds, and says which they are.
    fn local_ranges(&self, batch: &[Ranges]) -> (Vec<bool>, Vec<u8>) {
        loop {
            let holdings = self.holdings.lock();
            let is_held: Vec<_> =
                batch.iter().map(|it| holdings.held.contains(&*it.name)).collect();
            let (folder, held) = (holdings.folder.clone(), picked(batch, &is_held, true));
            drop(holdings);
            let Some(folder) = folder.filter(|_| !held.is_empty()) else {
                return (is_held, Vec::new());
            };
            let [least, range, kib] = RANGES_TIME;
            let nanos =
                |it: &Ranges| it.offsets.len() as u64 * range + it.bytes() as u64 * kib / 1024;
            let step = least + held.iter().map(nanos).sum::<u64>() / 1000;
            match in_steps(step, &*self.timer, || folder.files.read_ranges(&held)) {
                Ok(bytes) => return (is_held, bytes),
                Err(error) => {
                    let fails =
                        |it: &&Ranges| folder.files.read_ranges(std::slice::from_ref(it)).is_err();
                    // Each round drops a file or the folder, even if the failure has passed.
                    self.read_failed(&held.iter().find(fails).unwrap_or(&held[0]).name, error);
                }
            }
        }
    }
}

fn picked(batch: &[Ranges], marks: &[bool], wanted: bool) -> Vec<Ranges> {
    batch.iter().zip(marks).filter(|(_, mark)| **mark == wanted).map(|(it, _)| it.clone()).collect()
}

impl Store for LocalCopy {
    fn get(&self, name: &str) -> Result<Vec<u8>> {
        self.local(name).map_or_else(|| self.store.get(name), Ok)
    }

    fn get_all(&self, names: &[String]) -> Result<Vec<Vec<u8>>> {
        let local: Vec<_> = names.iter().map(|name| self.local(name)).collect();
        let rest = names.iter().zip(&local).filter(|(_, bytes)| bytes.is_none());
        let rest: Vec<_> = rest.map(|(name, _)| name.clone()).collect();
        let fetched = if rest.is_empty() { Vec::new() } else { self.store.get_all(&rest)? };
        let mut fetched = fetched.into_iter();
        Ok(local.into_iter().filter_map(|bytes| bytes.or_else(|| fetched.next())).collect())
    }

    fn read_ranges(&self, batch: &[Ranges]) -> Result<Vec<u8>> {
        let (is_held, local) = self.local_ranges(batch);
        let rest = picked(batch, &is_held, false);
        if rest.is_empty() {
            return Ok(local);
        }
        let fetched = self.store.read_ranges(&rest)?;
        let mut sources = [&fetched[..], &local[..]];
        let parts = batch
            .iter()
            .zip(is_held)
            .map(|(it, is_held)| sources[usize::from(is_held)].split_off(..it.bytes()));
        let parts = parts.collect::<Option<Vec<_>>>().filter(|_| sources[0].is_empty());
        Ok(parts
            .ok_or_else(|| Error::Damaged("an answer has the wrong length".to_owned()))?
            .concat())
    }

    fn create(&self, name: &str, bytes: Bytes) -> Result<()> {
        if ObjectId::parse(name).is_none() {
            return self.store.create(name, bytes);
        }
        self.store.create_once(name, bytes.clone())?;
        self.note_created(name);
        self.keep(name, bytes);
        Ok(())
    }

    fn put_back(&self, name: &str, bytes: Bytes) -> Result<()> {
        self.store.put_back(name, bytes)
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        self.forget(names);
        self.store.delete(names)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.store.list(folder)
    }

    fn append(&self, number: u64, record: Bytes) -> Result<()> {
        self.store.append(number, record)
    }

    fn records(&self, from: u64, limit: usize) -> Result<Vec<Bytes>> {
        self.store.records(from, limit)
    }

    fn trim(&self, numbers: Range<u64>, keep: &[u64]) -> Result<()> {
        self.store.trim(numbers, keep)
    }

    fn room(&self) -> Result<Option<u64>> {
        self.store.room()
    }

    fn moved(&self) -> u64 {
        self.store.moved()
    }

    fn refresh(&self) {
        self.store.refresh();
    }

    /// A cause names the object that failed its seal.
    fn reject(&self, cause: &str) -> bool {
        cause.split_whitespace().any(|word| self.distrust(word))
    }

    fn has_object_per_record(&self) -> bool {
        self.store.has_object_per_record()
    }

    fn retention(&self) -> Retention {
        self.store.retention()
    }
}
