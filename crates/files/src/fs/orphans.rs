//! Files with no name. Each is deleted once neither a program nor a snapshot needs it, or else at the
//! next start.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::try_join_all;
use tokio::time::timeout;

use super::{FileSystem, Target};
use crate::keys::{self, Between, Part, VOLUME, key};
use crate::snapshots::past;
use crate::step::Keys;
use crate::stored::Stored;
use crate::{Kind, Result};

/// The keys that one transaction looks through, so that it holds up no epoch for long.
const KEYS_AT_ONCE: usize = 200_000;
const REAPED_AT_ONCE: usize = 4096;
const SYNC_AGAIN_AFTER: Duration = Duration::from_millis(100);

impl FileSystem {
    /// Ends `count` uses of an inode. It needs a runtime.
    pub fn forget(&self, ino: u64, count: u64) {
        if let Ok(node) = self.0.nodes.lock().get(ino) {
            node.uses = node.uses.saturating_sub(count);
        }
        self.release(ino);
    }

    pub(super) fn release(&self, ino: u64) {
        if self.0.nodes.lock().drop_if_unused(ino) {
            self.start_reaping(ino);
        }
    }

    /// The same for an inode that has lost a name, and that nothing may have been using. Returns its number
    /// if it is a directory.
    pub(super) fn release_unlinked(&self, target: Target) -> Option<u64> {
        let ino = target.ino();
        let is_known = self.0.nodes.lock().get(ino).is_ok();
        if is_known {
            self.release(ino)
        } else {
            self.start_reaping(ino)
        }
        (target.kind() == Kind::Directory).then_some(ino)
    }

    fn start_reaping(&self, ino: u64) {
        let (fs, reaping) = (self.clone(), Arc::clone(&self.0.reaping).try_read_owned());
        tokio::spawn(async move {
            fs.reap(ino, false).await.ok();
            drop(reaping);
        });
    }

    /// Waits for the deletions that are under way.
    pub(crate) async fn reaped(&self) {
        let mut all_ended = pin!(self.0.reaping.write());
        // One that starts meanwhile may wait for calls that nobody else will sync.
        loop {
            self.sync_names().await.ok();
            if timeout(SYNC_AGAIN_AFTER, &mut all_ended).await.is_ok() {
                return;
            }
        }
    }

    async fn reap(&self, ino: u64, is_awaited: bool) -> Result<()> {
        // The store must have the calls that took its name, and that wrote to it.
        if let Some(writeback) = &self.0.executor.writeback {
            writeback.settle(is_awaited).await.ok();
        }
        let last = self.0.next_ino.load(Ordering::Relaxed) - 1;
        let reap = move |Stored { raw, .. }: &mut Stored<'_, '_>| {
            if raw.meta(&key(ino, Part::Orphan, b""))?.is_some() && !past::holds_orphan(raw, ino)? {
                raw.cut(&Between::all(ino))?;
                raw.clear(&past::of_inode(ino))?;
                let retired = key(VOLUME, Part::Retired, b"");
                if raw.number(&retired)? < Some(ino) {
                    raw.set_number(&retired, last)?;
                }
            }
            Ok(())
        };
        self.0.executor.engine.run(reap).await
    }

    /// Deletes the orphans that no snapshot holds, and whose inode and number pass a test.
    pub(super) async fn reap_left_over(&self, passes: impl Fn(u64, u64) -> bool) -> Result<()> {
        let find = |Stored { raw, .. }: &mut Stored<'_, '_>, from: &[u8]| {
            let (mut orphans, mut seen, mut next) = (Vec::new(), 0, None);
            let Between(first, end) = Between::from_inode(crate::ROOT);
            raw.visit(&Between(from.max(&first).to_vec(), end), &mut |key, meta| {
                seen += 1;
                if seen > KEYS_AT_ONCE {
                    next = Some(key.to_vec());
                } else if keys::is(key, Part::Orphan) {
                    orphans.push((keys::number(key), meta.word));
                }
                next.is_none()
            })?;
            orphans.retain(|&(ino, _)| past::holds_orphan(raw, ino) == Ok(false));
            Ok((orphans, next))
        };
        let mut orphans = Vec::new();
        self.0.executor.engine.scan(find, |found| orphans.extend(found)).await?;
        orphans.retain(|&(ino, word)| passes(ino, word));
        for some in orphans.chunks(REAPED_AT_ONCE) {
            try_join_all(some.iter().map(|&(ino, _)| self.reap(ino, true))).await?;
        }
        Ok(())
    }
}
