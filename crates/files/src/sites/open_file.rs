//! The files that the holder keeps open for a mount.

use std::sync::Arc;

use rustix::io::Errno;

use crate::{Error, FileSystem, Handle, Result};

/// One use of an inode.
pub struct InodeRef(pub FileSystem, pub u64);

impl InodeRef {
    pub async fn new(fs: &FileSystem, ino: u64) -> Result<Self> {
        fs.acquire(ino).await.map(|()| Self(fs.clone(), ino))
    }
}

impl Drop for InodeRef {
    fn drop(&mut self) {
        self.0.forget(self.1, 1);
    }
}

/// A file that a mount has open, and the first failure that the mount has not been told of.
#[derive(Default)]
pub struct OpenFile {
    file: Option<Arc<(Handle, InodeRef)>>,
    failure: Option<Error>,
}

impl OpenFile {
    /// A failure may have kept it from being opened.
    pub async fn get(&mut self, fs: &FileSystem, ino: u64) -> Result<Arc<(Handle, InodeRef)>> {
        if let Some(file) = &self.file {
            return Ok(Arc::clone(file));
        }
        let inode_ref = InodeRef::new(fs, ino).await?;
        Ok(Arc::clone(self.file.insert(Arc::new((fs.open_file(ino)?, inode_ref)))))
    }

    /// Buffers a write, unless one has failed: going on would leave a hole.
    pub async fn write(&mut self, fs: &FileSystem, ino: u64, start: Option<u64>, data: &[u8]) {
        if self.failure.is_some() {
            return;
        }
        let written = match (self.get(fs, ino).await, start) {
            (Ok(file), Some(start)) => fs.write(&file.0, start, data).await,
            (Ok(file), None) => fs.append(&file.0, data).await,
            (Err(error), _) => Err(error),
        };
        self.failure = written.err();
    }

    /// Makes the writes so far durable, and reports any that has failed since the last time.
    pub fn sync(&mut self, fs: &FileSystem) -> impl Future<Output = Result<()>> + use<> {
        let (fs, file) = (fs.clone(), self.file.clone().ok_or(Errno::STALE.into()));
        let file = self.failure.take().map_or(file, Err);
        async move { fs.sync(&file?.0).await }
    }

    /// Closes it, and keeps any failure.
    pub async fn release(&mut self, fs: &FileSystem) {
        if let Some(file) = self.file.take() {
            let synced = fs.sync_for_close(&file.0).await;
            self.failure = self.failure.take().or(synced.err());
        }
    }
}
