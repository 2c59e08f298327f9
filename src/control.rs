//! How `tacit snapshot` reaches a server that runs on this machine.
//!
//! Each server listens on an abstract Unix socket, named after the store's folder in `TACIT_HOME`. That
//! leaves no file to go stale, or to be copied with the keys. Anybody can reach such a socket or take its
//! name, so each end checks that the other is root, its own user, or the folder's owner.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::geteuid;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{sleep, timeout};

/// A machine may have several standbys, or several sites of a shared store.
const MOST_SERVERS: u32 = 16;
const MAX_REQUEST_BYTES: u64 = 4096;
const REQUEST_PATIENCE: Duration = Duration::from_secs(5);

/// What can be asked about snapshots, each by its name.
#[derive(Clone, Serialize, Deserialize)]
pub enum Request {
    Create(String),
    List,
    Delete(String),
    Revert(String),
}

/// The names and times that a `List` asks for, or what went wrong.
pub type Reply = Result<Vec<(String, u64)>, String>;

/// The sockets of one store.
struct Sockets {
    prefix: String,
    owner: u32,
}

impl Sockets {
    fn of(key_path: &Path) -> io::Result<Self> {
        let folder = key_path.parent().unwrap_or(key_path).metadata()?;
        Ok(Self {
            prefix: format!("\0tacit-{}-{}", folder.dev(), folder.ino()),
            owner: folder.uid(),
        })
    }

    fn names(&self, is_shared: bool) -> impl Iterator<Item = String> {
        let kind = if is_shared { "shared" } else { "alone" };
        (0..MOST_SERVERS).map(move |number| format!("{}-{kind}-{number}", self.prefix))
    }

    fn trusts(&self, other: &UnixStream) -> bool {
        other.peer_cred().is_ok_and(|it| [0, self.owner, geteuid().as_raw()].contains(&it.uid()))
    }

    /// The reply of the first such server that has the store.
    async fn ask(&self, is_shared: bool, request: Option<&Request>) -> Result<Option<Reply>> {
        for name in self.names(is_shared) {
            let stream = UnixStream::connect(name).await.ok();
            let Some(mut stream) = stream.filter(|stream| self.trusts(stream)) else { continue };
            let mut reply = Vec::new();
            stream.write_all(&serde_json::to_vec(&request)?).await?;
            stream.shutdown().await?;
            stream.read_to_end(&mut reply).await?;
            let reply: Option<Reply> = serde_json::from_slice(&reply).context(
                "the server stopped, or turned this user away, before it answered. Run the command again",
            )?;
            if reply.is_some() {
                return Ok(reply);
            }
        }
        Ok(None)
    }
}

/// Has a server on this machine carry a request out, unless there is none.
pub async fn ask(key_path: &Path, request: &Request) -> Result<Option<Reply>> {
    let sockets = Sockets::of(key_path)?;
    match sockets.ask(false, Some(request)).await? {
        None => sockets.ask(true, Some(request)).await,
        reply => Ok(reply),
    }
}

/// Whether a server on this machine has the store, and shares it with nobody.
pub async fn has_unshared_server(key_path: &Path) -> bool {
    let Ok(sockets) = Sockets::of(key_path) else { return false };
    matches!(timeout(REQUEST_PATIENCE, sockets.ask(false, None)).await, Ok(Ok(Some(_))))
}

/// A server's socket.
pub struct Listener(UnixListener, Sockets);

impl Listener {
    /// It needs a runtime.
    pub fn bind(key_path: &Path, is_shared: bool) -> io::Result<Self> {
        let sockets = Sockets::of(key_path)?;
        let listener = sockets.names(is_shared).find_map(|name| UnixListener::bind(name).ok());
        Ok(Self(listener.ok_or(io::ErrorKind::AddrInUse)?, sockets))
    }

    /// Answers one request after another, for ever. A standby does not have the store, and says so.
    pub async fn serve(
        &self,
        has_store: impl Fn() -> bool,
        perform: impl AsyncFn(Request) -> Reply,
    ) {
        loop {
            let Ok((mut stream, _)) = self.0.accept().await else {
                sleep(REQUEST_PATIENCE).await;
                continue;
            };
            if !self.1.trusts(&stream) {
                continue;
            }
            let (mut bytes, mut limited) = (Vec::new(), (&mut stream).take(MAX_REQUEST_BYTES));
            timeout(REQUEST_PATIENCE, limited.read_to_end(&mut bytes)).await.ok();
            let reply = match serde_json::from_slice(&bytes) {
                Err(_) => continue,
                Ok(_) if !has_store() => None,
                Ok(None) => Some(Ok(Vec::new())),
                Ok(Some(request)) => Some(perform(request).await),
            };
            let reply = serde_json::to_vec(&reply).unwrap_or_default();
            timeout(REQUEST_PATIENCE, stream.write_all(&reply)).await.ok();
        }
    }
}
