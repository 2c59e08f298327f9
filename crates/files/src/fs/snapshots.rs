//! Taking snapshots of a file system that is in use, deleting them, and going back to one.

use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use tokio::time::sleep;

use super::FileSystem;
use crate::error::require;
use crate::keys::{LINKABLE, Part, VOLUME, key};
use crate::snapshots::view::SNAPSHOTS;
use crate::snapshots::{self, revert};
use crate::step::Keys;
use crate::stored::Stored;
use crate::{Result, Snapshot, Time, is_in_snapshot};

/// The kernel tells of a close a little after the program has gone on, and another site later still.
const CLOSE_PAUSE: Duration = Duration::from_millis(50);
const CLOSE_PAUSES: u32 = 20;

/// Keeps files from being opened.
struct Reverting<'a>(&'a FileSystem);

impl Drop for Reverting<'_> {
    fn drop(&mut self) {
        self.0.0.nodes.lock().is_reverting = false;
    }
}

impl FileSystem {
    /// Stores what is buffered, and takes a snapshot. That costs the same however many files there are.
    pub async fn create_snapshot(&self, name: &str) -> Result<()> {
        let _guard = self.0.snapshotting.lock().await;
        self.finish_work_on_snapshots().await?;
        self.flush_all().await?;
        self.sync_names().await?;
        let time = u64::try_from(Time::now().0 / 1_000_000_000).unwrap_or(0);
        let new = Snapshot { name: name.to_owned(), time };
        let create = move |stored: &mut Stored<'_, '_>| snapshots::create(&mut stored.raw, &new);
        let created = self.0.executor.engine.run(create).await;
        self.invalidate(vec![(SNAPSHOTS, Some(name.into()))]).await.ok();
        created
    }

    /// The snapshots, oldest first.
    pub async fn snapshots(&self) -> Result<Vec<Snapshot>> {
        self.0.executor.engine.run(|stored| snapshots::list(&mut stored.raw)).await
    }

    /// Deletes a snapshot, and frees the room that only it needed.
    pub async fn delete_snapshot(&self, name: &str) -> Result<()> {
        let (_guard, own) = (self.0.snapshotting.lock().await, name.to_owned());
        self.finish_work_on_snapshots().await?;
        let delete = move |stored: &mut Stored<'_, '_>| snapshots::delete(&mut stored.raw, &own);
        let deleted = self.0.executor.engine.run(delete).await;
        self.invalidate(vec![(SNAPSHOTS, Some(name.into()))]).await.ok();
        deleted?;
        self.sweep().await
    }

    async fn sweep(&self) -> Result<()> {
        let engine = &self.0.executor.engine;
        engine
            .scan(|stored, from| Ok(((), snapshots::sweep(&mut stored.raw, from)?)), drop)
            .await?;
        // The write-back buffer may have a name for one that can get one.
        let is_unused = |ino, word| word != LINKABLE && !self.0.nodes.lock().is_in_use(ino);
        self.reap_left_over(is_unused).await?;
        engine.run(|stored| stored.delete(&key(VOLUME, Part::Sweeping, b""))).await
    }

    /// Makes the tree what a snapshot shows. Every snapshot stays. It is refused while a file is open.
    pub async fn revert_to_snapshot(&self, name: &str) -> Result<()> {
        let (_guard, name) = (self.0.snapshotting.lock().await, name.to_owned());
        self.finish_work_on_snapshots().await?;
        let find = move |stored: &mut Stored<'_, '_>| snapshots::find(&mut stored.raw, &name);
        self.revert(self.0.executor.engine.run(find).await?, true).await
    }

    async fn exclude_open_files(&self) -> Result<Reverting<'_>> {
        for _ in 0..CLOSE_PAUSES {
            {
                let mut nodes = self.0.nodes.lock();
                if Arc::strong_count(&nodes.open_files) == 1 {
                    nodes.is_reverting = true;
                    return Ok(Reverting(self));
                }
            }
            sleep(CLOSE_PAUSE).await;
        }
        Err(Errno::BUSY.into())
    }

    /// Unless it `is_new`, it goes on with one that was cut short.
    async fn revert(&self, serial: u32, is_new: bool) -> Result<()> {
        let reverting = self.exclude_open_files().await?;
        let (engine, page_size) = (&self.0.executor.engine, self.page_size());
        self.flush_all().await?;
        let mut exclusive = self.0.executor.exclusive().await?;
        if is_new {
            let mut copied = 0;
            let measure = move |it: &mut Stored<'_, '_>, from: &[u8]| {
                revert::measure(&mut it.raw, serial, from)
            };
            engine.scan(measure, |bytes| copied += bytes).await?;
            require(copied == 0 || !self.usage().is_nearly_full(copied), Errno::NOSPC)?;
            let begun = engine.run(move |stored| revert::begin(&mut stored.raw, serial)).await;
            *exclusive.is_sound = begun.as_ref().is_err_and(|error| !error.is_in_doubt());
            begun?;
        }
        let mut stale = Vec::new();
        let mut note = |names: Vec<revert::Name>| {
            let nodes = self.0.nodes.lock();
            let cached = names.into_iter().filter(|(dir, _)| nodes.is_in_use(*dir));
            stale.extend(cached.map(|(dir, name)| (dir, Some(name))));
        };
        let reverted = async {
            engine
                .scan(move |it, from| revert::restore(it, serial, from, page_size), &mut note)
                .await?;
            engine.scan(move |it, from| revert::abandon_newer(it, serial, from), &mut note).await
        };
        let reverted = reverted.await;
        *exclusive.is_sound = reverted.is_ok();
        let in_use = self.0.nodes.lock().doubt_all();
        // The kernel takes the news only once the calls that wait have been answered.
        drop(exclusive);
        stale.extend(in_use.into_iter().filter(|&ino| !is_in_snapshot(ino)).map(|ino| (ino, None)));
        self.invalidate(stale).await.ok();
        drop(reverting);
        reverted
    }

    /// Finishes a revert or a deletion that a crash or an outage has cut short.
    pub(super) async fn finish_work_on_snapshots(&self) -> Result<()> {
        let markers = self.0.executor.engine.run(|Stored { raw, .. }| {
            Ok((snapshots::marker(raw, Part::Reverting)?, snapshots::marker(raw, Part::Sweeping)?))
        });
        let (reverting, sweeping) = markers.await?;
        match reverting {
            Some(serial) => self.revert(serial as u32, false).await?,
            None => self.0.executor.note_sound().await,
        }
        if sweeping.is_some() { self.sweep().await } else { Ok(()) }
    }
}
