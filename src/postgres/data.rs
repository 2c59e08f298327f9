//! The data directory, as the process that serves the mount sees it.

use anyhow::{Context, Result};
use tacit_files::{Errno, ROOT, Tree};

/// Its name at the top of the store's files.
pub const FOLDER: &str = "postgres";
/// This file is in a new one until somebody knows the password of its role `postgres`.
pub const NEEDS_PASSWORD: &str = "needs_password";
const LOCK_FILE: &str = "postmaster.pid";
/// The line of that which has the server's status.
const STATUS_LINE: usize = 7;
const MOST_BYTES_READ: usize = 4096;

pub struct DataDirectory<'a>(pub &'a Tree);

impl DataDirectory<'_> {
    /// Gives `None` if the name or what `work` looks for is absent.
    async fn with_entry<T>(
        &self,
        (folder, name): (u64, &str),
        work: impl AsyncFnOnce(u64) -> tacit_files::Result<Option<T>>,
    ) -> tacit_files::Result<Option<T>> {
        let worked = async {
            let ino = self.0.look_up(folder, name.into()).await?.ino;
            let result = work(ino).await;
            self.0.forget(ino, 1);
            result
        };
        worked.await.or_else(|it| if it.errno() == Errno::NOENT { Ok(None) } else { Err(it) })
    }

    async fn read(&self, name: &str) -> Result<Option<String>> {
        let read = async |file| self.0.read(file, 0, MOST_BYTES_READ).await.map(Some);
        let find = async |folder| self.with_entry((folder, name), read).await;
        let bytes = self.with_entry((ROOT, FOLDER), find).await;
        let bytes = bytes.with_context(|| format!("cannot read {FOLDER}/{name} in the store"))?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    async fn remove(&self, name: &str) -> Result<()> {
        let remove = async |folder| self.0.remove(folder, name.into(), false).await;
        let removed = self.with_entry((ROOT, FOLDER), remove).await;
        removed.map(drop).with_context(|| format!("cannot remove {FOLDER}/{name} in the store"))
    }

    /// The major version that wrote it, or `None` if the store has none.
    pub async fn version(&self) -> Result<Option<u32>> {
        if self.with_entry((ROOT, FOLDER), async |_| Ok(Some(()))).await?.is_none() {
            return Ok(None);
        }
        let version = self.read("PG_VERSION").await?.and_then(|it| it.trim().parse().ok());
        version.map(Some).with_context(|| {
            format!(
                "the store's folder `{FOLDER}` is no data directory of PostgreSQL. Rename it in \
                 `tacit mount`"
            )
        })
    }

    /// A crash leaves PostgreSQL's lock, with a process id that may be another program's by now. The
    /// store's own fence keeps a second server out.
    pub async fn unlock(&self) -> Result<()> {
        self.remove(LOCK_FILE).await
    }

    /// Whether its server takes connections.
    pub async fn is_ready(&self) -> Result<bool> {
        let lock = self.read(LOCK_FILE).await?.unwrap_or_default();
        Ok(lock.lines().nth(STATUS_LINE).is_some_and(|status| status.trim() == "ready"))
    }

    pub async fn needs_password(&self) -> Result<bool> {
        Ok(self.read(NEEDS_PASSWORD).await?.is_some())
    }

    /// No later start replaces the password.
    pub async fn keep_password(&self) -> Result<()> {
        self.remove(NEEDS_PASSWORD).await?;
        Ok(self.0.sync_names().await?)
    }
}
