//! A store's one block device.

use std::sync::Arc;

use bytes::Bytes;
use rustix::io::Errno;
use tacit_db::Db;

use crate::error::require;
use crate::executor::Executor;
use crate::keys::{Part, VOLUME, key};
use crate::pages::{Pages, Patches};
use crate::{Error, MAX_SIZE, Result};

/// A run of bytes of one size, zeros at first. It buffers nothing: a write that returns is durable.
///
/// A crash leaves each page of an unfinished write old or new.
#[derive(Clone)]
pub struct Volume {
    executor: Arc<Executor>,
    pages: Pages,
    size: u64,
}

impl Volume {
    /// Opens the volume, and makes or enlarges it if there is a `size`. It never shrinks.
    pub async fn open(db: Db, size: Option<u64>) -> Result<Self> {
        let executor = Arc::new(Executor::new(db));
        let settled = executor.run(move |step| {
            let key = key(VOLUME, Part::VolumeSize, b"");
            match (step.keys.number(&key)?, size) {
                (Some(old), None) => Ok(old),
                (Some(old), Some(new)) if new < old => Err(Error::Size(format!(
                    "the volume has {old} bytes, and never shrinks. Leave its size out"
                ))),
                (_, Some(new @ 1..=MAX_SIZE)) => {
                    Ok(step.keys.set_number(&key, new).map(|()| new)?)
                }
                _ => Err(Error::Size(
                    "a new volume needs a --size, or in `serve` a --disk-size, below 8 EiB"
                        .to_owned(),
                )),
            }
        });
        let size = settled.await?.result;
        Ok(Self { pages: Pages::open(&executor).await?, executor, size })
    }

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The length of a page. Writing whole pages needs no read.
    pub fn page_size(&self) -> u64 {
        self.pages.size
    }

    fn holds(&self, start: u64, len: u64) -> bool {
        start.checked_add(len).is_some_and(|end| end <= self.size)
    }

    /// Reads `len` bytes.
    pub async fn read(&self, start: u64, len: usize) -> Result<Vec<u8>> {
        require(self.holds(start, len as u64), Errno::INVAL)?;
        self.pages.read(&self.executor, VOLUME, (start, len), &Patches::new()).await
    }

    /// Writes bytes.
    pub async fn write(&self, start: u64, data: Bytes) -> Result<()> {
        require(self.holds(start, data.len() as u64), Errno::NOSPC)?;
        let (mut patches, pages @ Pages { per_step, .. }) = (Patches::new(), self.pages);
        pages.patch(&mut patches, start, &data);
        drop(data);
        let patches: Vec<_> = patches.into_iter().collect();
        let count = patches.len().div_ceil(per_step);
        let steps = self.executor.run_each(count, move |number, step| {
            pages.write(step, VOLUME, patches.chunks(per_step).nth(number).unwrap_or_default())
        });
        steps.await.into_iter().try_for_each(|done| done.map(drop))
    }

    /// Turns a range into zeros and frees its room, at a cost that does not grow with its length.
    pub async fn zero(&self, start: u64, len: u64) -> Result<()> {
        require(self.holds(start, len), Errno::NOSPC)?;
        let pages = self.pages;
        self.executor.run(move |step| pages.zero(step, VOLUME, start..start + len)).await.map(drop)
    }
}
