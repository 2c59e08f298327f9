//! Storing buffered writes.
//!
//! A file's pages go in order, and each transaction carries the size that its pages give the file.
//! So a crash leaves an appended file cut short, and never padded with zeros. Writes that meet an
//! outage stay in the buffer. Those that find no room are dropped, and reported.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::join_all;
use rustix::io::Errno;
use tokio::sync::OwnedMutexGuard;

use super::{FileSystem, Shared};
use crate::patch::Patch;
use crate::step::Done;
use crate::{Changes, Result};

/// A write that nobody syncs waits for about this long.
const PERIOD: Duration = Duration::from_secs(2);
/// A flush sends this share of the buffer at a time, so that a writer can refill it meanwhile.
const ROUND_SHARE: usize = 4;

/// A database's file gets a new time of modification only this often, if nothing else of its inode changes.
const COARSE_NANOS: i128 = 1_000_000_000;

type Round = Arc<[(u64, Arc<Patch>)]>;

impl FileSystem {
    pub(super) async fn flush_periodically(shared: Weak<Shared>) {
        loop {
            tokio::time::sleep(PERIOD).await;
            let Some(fs) = shared.upgrade().map(Self) else { return };
            fs.flush_all().await.ok();
        }
    }

    pub(super) async fn flush_all(&self) -> Result<()> {
        let dirty = self.0.nodes.lock().dirty.clone();
        join_all(dirty.into_iter().map(|ino| self.flush(ino))).await.into_iter().collect()
    }

    /// Starts to flush a file that has enough for a round, unless that is under way.
    pub(super) fn flush_if_large(&self, ino: u64) {
        let lock = match self.0.nodes.lock().get(ino) {
            Ok(node) if node.patches.len() >= self.round_pages() => Arc::clone(&node.flush_lock),
            _ => return,
        };
        if let Ok(lock) = lock.try_lock_owned() {
            let fs = self.clone();
            tokio::spawn(async move {
                let flushed = fs.flush_locked(ino).await;
                drop(lock);
                flushed.map(|()| fs.flush_if_large(ino))
            });
        }
    }

    pub(super) fn round_pages(&self) -> usize {
        self.0.most_dirty / ROUND_SHARE
    }

    /// Waits until the buffer has room.
    pub(super) async fn make_room(&self) -> Result<()> {
        loop {
            let mut freed = self.0.freed.subscribe();
            if self.0.nodes.lock().dirty_pages < self.0.most_dirty {
                return Ok(());
            }
            // A flush that is cut off would lose track of its transaction, so it has its own task.
            let fs = self.clone();
            tokio::select! {
                _ = freed.changed() => {}
                Ok(Err(error)) = tokio::spawn(async move { fs.flush_some().await }) => return Err(error),
            }
        }
    }

    /// Flushes the files that nobody is flushing. Only an outage is an error.
    async fn flush_some(&self) -> Result<()> {
        let dirty = self.0.nodes.lock().dirty.clone();
        let flush = |ino| async move {
            let lock = self.0.nodes.lock().get(ino).map(|node| Arc::clone(&node.flush_lock));
            let Ok(Ok(_guard)) = lock.map(|lock| lock.try_lock_owned()) else {
                return Ok(());
            };
            self.flush_locked(ino).await.or_else(unless_full)
        };
        join_all(dirty.into_iter().map(flush)).await.into_iter().collect()
    }

    /// Makes durable all that is buffered for a file.
    pub(super) async fn flush(&self, ino: u64) -> Result<()> {
        let lock = match self.0.nodes.lock().get(ino) {
            Ok(node) if node.changes.is_some() => Arc::clone(&node.flush_lock),
            _ => return Ok(()),
        };
        let _guard = lock.lock().await;
        self.flush_locked(ino).await
    }

    /// Flushes a file, and keeps other flushes away. A full store does not stop that.
    pub(super) async fn flush_and_lock(&self, ino: u64) -> Result<OwnedMutexGuard<()>> {
        let lock = Arc::clone(&self.0.nodes.lock().get(ino)?.flush_lock);
        let guard = lock.lock_owned().await;
        self.flush_locked(ino).await.or_else(unless_full)?;
        Ok(guard)
    }

    async fn flush_locked(&self, ino: u64) -> Result<()> {
        let last = |node: &mut super::nodes::Node| node.patches.keys().next_back().copied();
        // Pages that come later are for the next flush, or a busy writer would keep this one going.
        let last = self.0.nodes.lock().get(ino).ok().and_then(last).unwrap_or(0);
        let (mut first, mut flushed) = (0, Ok(()));
        while first <= last && flushed.is_ok() {
            let (round, changes): (Round, _) = match self.0.nodes.lock().get(ino) {
                Ok(node) if let Some(changes) = node.changes => {
                    let round = node.patches.range(first..=last).take(self.round_pages());
                    (round.map(|(index, patch)| (*index, Arc::clone(patch))).collect(), changes)
                }
                _ => break,
            };
            first = round.last().map_or(last, |(index, _)| *index) + 1;
            flushed = self.send(ino, round, changes).await;
            self.0.freed.send_replace(());
        }
        self.release(ino);
        flushed
    }

    async fn send(&self, ino: u64, round: Round, changes: Changes) -> Result<()> {
        let (pages, stamp, sent) = (self.0.pages, self.0.nodes.lock().stamp(), Arc::clone(&round));
        let end = move |(index, patch): &(u64, Arc<Patch>)| index * pages.size + patch.end() as u64;
        // A rename may have stored the changes.
        let is_stored =
            self.0.nodes.lock().fresh(ino).is_some_and(|node| !node.is_ahead(pages.size));
        let count = round.len().div_ceil(pages.per_step).max(usize::from(!is_stored));
        let steps = self.0.executor.run_each(count, move |number, step| {
            let (before, rest) = sent.split_at(number * pages.per_step);
            let (own, mut inode) = (&rest[..rest.len().min(pages.per_step)], step.inode(ino)?);
            // If the one before found no room, this one must not leave a hole.
            step.require(inode.size >= before.last().map_or(0, end), tacit_db::Error::Full)?;
            let before = inode;
            inode.pages += pages.write(step, ino, own)?;
            inode.size = inode.size.max(own.last().map_or(0, end));
            let is_recent =
                (0..COARSE_NANOS).contains(&changes.at.0.saturating_sub(inode.modified.0));
            if pages.skips_unchanged && is_recent && inode == before {
                return Ok(());
            }
            changes.apply(&mut inode);
            step.put_inode(ino, inode).map(drop)
        });
        let results: Vec<Result<Done<()>>> = steps.await;

        let mut nodes = self.0.nodes.lock();
        results.iter().for_each(|done| nodes.learn(done, stamp));
        let stored = results.iter().take_while(|done| done.is_ok()).count() * pages.per_step;
        let result = results.into_iter().try_for_each(|done| done.map(drop));
        let settled = nodes.buffer(ino, |node| {
            for (index, patch) in round.iter().take(stored) {
                if node.patches.get(index).is_some_and(|now| Arc::ptr_eq(now, patch)) {
                    node.patches.remove(index);
                }
            }
            let refusal = result.as_ref().err().filter(|error| error.errno() != Errno::IO);
            let is_lost = refusal.is_some();
            if let Some(error) = refusal {
                if error.errno() == Errno::NOSPC {
                    tracing::warn!("buffered writes to a file were dropped, because the store is full. Run `tacit grow`");
                } else {
                    tracing::warn!("buffered writes to a file were dropped: {error}");
                }
                node.patches.clear();
                (node.losses, node.has_unreported_loss) = (node.losses + 1, true);
                drop(self.invalidate(vec![(ino, None)]));
            }
            if node.patches.is_empty()
                && node.changes == Some(changes)
                && (result.is_ok() || round.is_empty() && is_lost)
            {
                node.changes = None;
            }
        });
        // With no node, the file was deleted meanwhile.
        settled.map_or(Ok(()), |()| result)
    }
}

pub(super) fn unless_full(error: crate::Error) -> Result<()> {
    if error.errno() == Errno::NOSPC { Ok(()) } else { Err(error) }
}
