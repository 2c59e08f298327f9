//! Files with no name. Each is deleted when it is no longer in use, or else at the next start.

use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::try_join_all;
use tacit_db::Order;

use super::FileSystem;
use crate::Result;
use crate::keys::{self, Between, Part, VOLUME, key};

/// The keys that one transaction looks through, so that it holds up no epoch for long.
const KEYS_AT_ONCE: usize = 200_000;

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

    /// The same for an inode that has lost a name, and that nothing may have been using.
    pub(super) fn release_unlinked(&self, ino: u64) {
        let is_known = self.0.nodes.lock().get(ino).is_ok();
        if is_known { self.release(ino) } else { self.start_reaping(ino) }
    }

    fn start_reaping(&self, ino: u64) {
        let (fs, reaping) = (self.clone(), Arc::clone(&self.0.reaping).try_read_owned());
        tokio::spawn(async move {
            fs.reap(ino).await.ok();
            drop(reaping);
        });
    }

    /// Waits for the deletions that are under way.
    pub(crate) async fn reaped(&self) {
        drop(self.0.reaping.write().await);
    }

    async fn reap(&self, ino: u64) -> Result<()> {
        let last = self.0.next_ino.load(Ordering::Relaxed) - 1;
        self.run(move |step| {
            if step.keys.len(&key(ino, Part::Orphan, b""))?.is_some() {
                step.keys.cut(Between::all(ino).bounds())?;
                let retired = key(VOLUME, Part::Retired, b"");
                if step.keys.number(&retired)? < Some(ino) {
                    step.keys.set_number(&retired, last)?;
                }
            }
            Ok(())
        })
        .await
    }

    pub(super) async fn reap_left_over(&self) -> Result<()> {
        let mut next = Some(Vec::new());
        while let Some(first) = next {
            let found = self.run(move |step| {
                let (mut orphans, mut seen, mut next) = (Vec::new(), 0, None);
                step.keys.visit((Included(&first), Unbounded), Order::Ascending, |key, _| {
                    seen += 1;
                    if seen > KEYS_AT_ONCE {
                        next = Some(key.to_vec());
                    } else if keys::is(key, Part::Orphan) {
                        orphans.push(keys::number(key));
                    }
                    next.is_none()
                });
                Ok((orphans, next))
            });
            let orphans;
            (orphans, next) = found.await?;
            try_join_all(orphans.into_iter().map(|ino| self.reap(ino))).await?;
        }
        Ok(())
    }
}
