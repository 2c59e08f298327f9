//! Reading and writing a file's bytes.

use std::sync::atomic::{AtomicU64, Ordering};

use rustix::io::Errno;
use tacit_db::Order;

use super::FileSystem;
use super::flush::unless_full;
use crate::error::require;
use crate::keys::{self, Between, Part};
use crate::pages::Patches;
use crate::{Changes, MAX_SIZE, Result, Time, lost};

/// Once less than this share of the capacity is free, a write is not buffered.
const NEARLY_FULL: u64 = 32;

/// An open file. It is told once of each loss of buffered writes since it was opened. A sync also
/// reports an earlier loss that no sync has.
pub struct Handle {
    ino: u64,
    losses: AtomicU64,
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
        Ok(Handle { ino, losses: self.0.nodes.lock().get(ino)?.losses.into() })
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
        if self.is_nearly_full(0) {
            self.reaped().await;
            return self.sync(file).await;
        }
        self.flush_if_large(file.ino);
        Ok(())
    }

    fn is_nearly_full(&self, with_bytes: u64) -> bool {
        let usage = self.usage();
        usage.free_bytes < usage.bytes / NEARLY_FULL + with_bytes
    }

    /// Stores the buffered writes if so many more bytes could take the room that those count on. Only
    /// an outage is an error.
    pub(super) async fn keep_reserved_room(&self, bytes: u64) -> Result<()> {
        match self.is_nearly_full(bytes + 2 * self.page_size()) {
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
        require(!self.take_loss(file), Errno::NOSPC).and(synced)
    }

    async fn sync_since_opened(&self, file: &Handle) -> Result<()> {
        let flushed = self.flush(file.ino).await;
        self.report_loss(file).and(flushed)
    }

    /// The same for a close. A loss stays to be reported, since a forked child's close goes unheard.
    pub async fn sync_for_close(&self, file: &Handle) -> Result<()> {
        let losses = file.losses.load(Ordering::Relaxed).into();
        self.sync_since_opened(&Handle { ino: file.ino, losses }).await
    }

    /// Turns a range into zeros and frees its room. The size stays.
    pub async fn punch(&self, ino: u64, start: u64, len: u64) -> Result<()> {
        require(start.checked_add(len).is_some_and(|end| end <= MAX_SIZE), Errno::FBIG)?;
        let (_guard, pages, now) = (self.flush_and_lock(ino).await?, self.0.pages, Time::now());
        self.run(move |step| {
            let freed = pages.zero(step, ino, start..start + len)?;
            step.update(ino, |inode| {
                inode.pages = inode.pages.saturating_sub(freed);
                inode.touch(now);
            })
        })
        .await
        .map(drop)
    }

    /// The first place from `start` on that is in a hole, or that is not.
    pub async fn seek(&self, ino: u64, start: u64, wants_hole: bool) -> Result<u64> {
        self.flush(ino).await?;
        let (end, size) = (self.attributes(ino).await?.size, self.page_size());
        require(start < end, Errno::NXIO)?;
        let found = self.run(move |step| {
            let (mut hole, mut data) = (start / size, None);
            let between = Between::part(ino, Part::Page, &hole.to_be_bytes());
            step.keys.visit(between.bounds(), Order::Ascending, |key, _| {
                let index = *data.insert(keys::number(keys::rest(key)));
                let goes_on = wants_hole && index == hole;
                hole += u64::from(goes_on);
                goes_on
            });
            // A program that skips holes must not take lost bytes for one.
            if lost::find(step, ino, &(start..end)).is_some() {
                return Ok((!wants_hole).then_some(0));
            }
            Ok(if wants_hole { Some(hole) } else { data })
        });
        let place = found.await?.map(|index| start.max(index * size));
        Ok(place.filter(|&place| place < end).or(wants_hole.then_some(end)).ok_or(Errno::NXIO)?)
    }
}
