//! Open files and directories, by the numbers that the kernel knows them by.

use std::collections::HashMap;
use std::sync::Arc;

use fuser::FileHandle;
use parking_lot::Mutex;
use tacit_files::{Errno, Result};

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
