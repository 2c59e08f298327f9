//! Reading and writing a file's bytes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::io::Errno;

use super::FileSystem;
use super::flush::unless_full;
use crate::error::require;
use crate::pages::Patches;
use crate::{Changes, MAX_SIZE, Result, Time, is_in_snapshot};

/// An open file. It is told once of each loss of buffered writes since it was opened. A sync also
/// reports an earlier loss that no sync has.
pub struct Handle {
    ino: u64,
    losses: AtomicU64,
    _counted: Option<Arc<()>>,
}

impl Handle {
    /// Whether none of the file's writes had been lost, so that a cache of them still holds.
    pub fn is_intact(&self) -> bool {
        self.losses.load(Ordering::Relaxed) == 0
    }
}

impl FileSystem {
    /// Opens an inode that is in use.
    pub fn open_file(&self, ino: u64) -> Result<Handle> {
        let mut nodes = self.0.nodes.lock();
        let _counted = (!is_in_snapshot(ino)).then(|| Arc::clone(&nodes.open_files));
        require(!nodes.is_reverting || _counted.is_none(), Errno::BUSY)?;
        Ok(Handle { ino, losses: nodes.get(ino)?.losses.into(), _counted })
    }

    fn report_loss(&self, file: &Handle) -> Result<()> {
        let losses = self.0.nodes.lock().get(file.ino)?.losses;
        require(file.losses.swap(losses, Ordering::Relaxed) == losses, Errno::NOSPC)
    }

    /// Up to `len` bytes of a file or of a symbolic link, buffered writes included.
    pub async fn read(&self, ino: u64, start: u64, len: usize) -> Result<Vec<u8>> {
        let left = self.attributes(ino).await?.size.saturating_sub(start);
        let (len, size) = (left.min(len as u64), self.page_size());
        if len == 0 {
            return Ok(Vec::new());
        }
        // A patch that is stored meanwhile is applied twice, which changes nothing.
        let patches: Patches = {
            let mut nodes = self.0.nodes.lock();
            let own = nodes.get(ino)?.patches.range(start / size..=(start + len - 1) / size);
            own.map(|(index, patch)| (*index, patch.clone())).collect()
        };
        self.0.pages.read(&self.0.executor, ino, (start, len as usize), &patches).await
    }

    /// Buffers a write. It waits while the buffer is full.
    pub async fn write(&self, file: &Handle, start: u64, data: &[u8]) -> Result<()> {
        self.write_at(file, Some(start), data).await
    }

    /// The same at the file's end, wherever that is by then.
    pub async fn append(&self, file: &Handle, data: &[u8]) -> Result<()> {
        self.attributes(file.ino).await?;
        self.write_at(file, None, data).await
    }

    async fn write_at(&self, file: &Handle, start: Option<u64>, data: &[u8]) -> Result<()> {
        require(!is_in_snapshot(file.ino), Errno::ROFS)?;
        self.make_room().await?;
        self.report_loss(file)?;
        self.keep_reserved_room(data.len() as u64).await?;
        let now = Time::now();
        let written = Changes { modified: Some(now), at: now, ..Changes::default() };
        {
            let mut nodes = self.0.nodes.lock();
            require(!nodes.is_closed, Errno::IO)?;
            let start = start.unwrap_or(nodes.get(file.ino)?.current(self.page_size()).size);
            require(start <= MAX_SIZE - data.len() as u64, Errno::FBIG)?;
            nodes.buffer(file.ino, |node| {
                self.0.pages.patch(&mut node.patches, start, data);
                node.changes = Some(written.after(node.changes.unwrap_or_default()));
            })?;
        }
        // So it is the write itself that fails, where a program looks for that.
        if self.usage().is_nearly_full(0) {
            self.reaped().await;
            return self.sync(file).await;
        } else if self.is_writeback() {
            // It takes its place among the other calls.
            return self.sync_since_opened(file).await;
        }
        self.flush_if_large(file.ino);
        Ok(())
    }

    /// Stores the buffered writes if so many more bytes could take the room that those count on. Only
    /// an outage is an error.
    pub(super) async fn keep_reserved_room(&self, bytes: u64) -> Result<()> {
        match self.usage().is_nearly_full(bytes + 2 * self.page_size()) {
            true => self.flush_all().await.or_else(unless_full),
            false => Ok(()),
        }
    }

    /// Whether the file has a loss that no sync had reported.
    fn take_loss(&self, file: &Handle) -> bool {
        let mut nodes = self.0.nodes.lock();
        nodes.get(file.ino).is_ok_and(|node| std::mem::take(&mut node.has_unreported_loss))
    }

    /// Makes a file's buffered writes durable.
    pub async fn sync(&self, file: &Handle) -> Result<()> {
        let synced = self.sync_since_opened(file).await;
        require(!self.take_loss(file), Errno::NOSPC).and(synced)?;
        self.sync_names().await
    }

    async fn sync_since_opened(&self, file: &Handle) -> Result<()> {
        let flushed = self.flush(file.ino).await;
        self.report_loss(file).and(flushed)
    }

    /// The same for a close, which with write-back waits for nothing. A loss stays to be reported, since a
    /// forked child's close goes unheard.
    pub async fn sync_for_close(&self, file: &Handle) -> Result<()> {
        let losses = file.losses.load(Ordering::Relaxed).into();
        self.sync_since_opened(&Handle { ino: file.ino, losses, _counted: None }).await
    }
}
