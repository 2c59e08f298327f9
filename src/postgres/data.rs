//! The data directory, as the process that serves the mount sees it.

use anyhow::{Context, Result};
use tacit_files::{Entry, Errno, ROOT, Tree};

/// Its name at the top of the store's files.
pub const FOLDER: &str = "postgres";
/// This file is in a new one until somebody knows the password of its role `postgres`.
pub const NEEDS_PASSWORD: &str = "needs_password";
/// Its server writes the name of its log here.
const CURRENT_LOG: &str = "current_logfiles";
const LOCK_FILE: &str = "postmaster.pid";
/// The line of that which has the server's status.
const STATUS_LINE: usize = 7;
const MOST_BYTES_READ: usize = 16 << 10;

pub struct DataDirectory<'a>(pub &'a Tree);

impl DataDirectory<'_> {
    /// Does `work` on the inode at a path in it. Gives `None` if that or what `work` looks for is absent.
    async fn at<T>(
        &self,
        path: &str,
        work: impl AsyncFnOnce(Entry) -> tacit_files::Result<T>,
    ) -> Result<Option<T>> {
        let mut used = Vec::new();
        let worked = async {
            let mut entry = self.0.look_up(ROOT, FOLDER.into()).await?;
            used.push(entry.ino);
            for name in path.split_terminator('/') {
                entry = self.0.look_up(entry.ino, name.into()).await?;
                used.push(entry.ino);
            }
            work(entry).await
        };
        let result = worked.await.map(Some);
        used.into_iter().for_each(|ino| self.0.forget(ino, 1));
        let result =
            result.or_else(|it| if it.errno() == Errno::NOENT { Ok(None) } else { Err(it) });
        result.with_context(|| format!("cannot use {FOLDER}/{path} in the store"))
    }

    /// A small file, or the end of a larger one.
    async fn read(&self, path: &str) -> Result<Option<String>> {
        let read = async |Entry { ino, inode }| {
            self.0
                .read(ino, inode.size.saturating_sub(MOST_BYTES_READ as u64), MOST_BYTES_READ)
                .await
        };
        Ok(self.at(path, read).await?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    async fn remove(&self, name: &str) -> Result<()> {
        let remove = async |folder: Entry| self.0.remove(folder.ino, name.into(), false).await;
        self.at("", remove).await.map(drop)
    }

    /// The major version that wrote it, or `None` if the store has none.
    pub async fn version(&self) -> Result<Option<u32>> {
        if self.at("", async |_| Ok(())).await?.is_none() {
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
    /// store's own fence keeps a second server out. The last server's log must not pass for the next's.
    pub async fn forget_last_server(&self) -> Result<()> {
        self.remove(LOCK_FILE).await?;
        self.remove(CURRENT_LOG).await
    }

    /// Whether its server takes connections.
    pub async fn is_ready(&self) -> Result<bool> {
        let lock = self.read(LOCK_FILE).await?.unwrap_or_default();
        Ok(lock.lines().nth(STATUS_LINE).is_some_and(|status| status.trim() == "ready"))
    }

    /// The first fatal error in the log of a server that has never been ready. It has run no query, so
    /// that quotes none.
    pub async fn cause_of_failed_start(&self) -> Option<String> {
        let names = self.read(CURRENT_LOG).await.ok()??;
        let log = self.read(names.lines().next()?.strip_prefix("stderr ")?).await.ok()??;
        let lines = log.rsplit_once("starting PostgreSQL")?.1.lines();
        // A client that comes too early gets a fatal error too.
        let mut errors = lines.filter(|line| !line.contains("the database system is"));
        errors
            .find_map(|line| Some(line[line.find("FATAL:").or(line.find("PANIC:"))?..].to_owned()))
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
