//! Files that one process on a machine holds at a time.

use std::fs::{File, TryLockError};

/// An exclusive lock on a file, which ends when this is dropped or the process dies.
#[derive(Debug)]
pub struct FileLock(File);

impl FileLock {
    /// Locks a file, without waiting.
    pub fn take(file: File) -> Result<Self, TryLockError> {
        file.try_lock().map(|()| Self(file))
    }
}

impl Drop for FileLock {
    /// Closing is not enough: a lock lasts while any copy of its descriptor does, and a child that
    /// another thread is starting has one until it runs its program.
    fn drop(&mut self) {
        self.0.unlock().ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_ends_though_a_copy_of_its_descriptor_is_open() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let take = || FileLock::take(file.reopen().unwrap());
        let lock = take().unwrap();
        let _copy = lock.0.try_clone().unwrap();
        assert!(matches!(take(), Err(TryLockError::WouldBlock)));
        drop(lock);
        take().unwrap();
    }
}
