//! Open files and directories, by the numbers that the kernel knows them by.

use std::collections::HashMap;
use std::sync::Arc;

use fuser::FileHandle;
use parking_lot::Mutex;
use tacit_files::{Errno, FileSystem, Listed, Result, Tree};

pub struct Handles<T>(Mutex<(u64, HashMap<u64, Arc<T>>)>);

impl<T> Handles<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn add(&self, open: T) -> FileHandle {
        let (last, all) = &mut *self.0.lock();
        *last += 1;
        all.insert(*last, Arc::new(open));
        FileHandle(*last)
    }

    pub fn get(&self, handle: FileHandle) -> Result<Arc<T>> {
        Ok(self.0.lock().1.get(&handle.0).cloned().ok_or(Errno::BADF)?)
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.0.lock().1.values().cloned().collect()
    }

    pub fn remove(&self, handle: FileHandle) -> Option<Arc<T>> {
        self.0.lock().1.remove(&handle.0)
    }
}

/// The names that an open directory has shown. They keep their places, whatever is removed meanwhile.
#[derive(Default)]
pub struct Listing {
    names: Vec<Listed>,
    is_whole: bool,
}

impl Listing {
    /// Some names from place `offset` on. Place 0 starts afresh.
    pub async fn from(&mut self, fs: &Tree, dir: u64, offset: usize) -> Result<&[Listed]> {
        if offset == 0 || self.names.is_empty() {
            let own = |name: &[u8], ino| Listed { name: name.to_vec(), ino, mode: 0o40_000 };
            let names = vec![own(b".", dir), own(b"..", fs.attributes(dir).await?.parent)];
            *self = Self { names, is_whole: false };
        }
        while !self.is_whole && self.names.len() <= offset.max(2) {
            let last = self.names[2..].last().map(|last| last.name.clone());
            let more = fs.list(dir, last).await?;
            self.is_whole = more.len() < FileSystem::LISTED_AT_ONCE;
            self.names.extend(more);
        }
        Ok(self.names.get(offset..).unwrap_or_default())
    }
}
