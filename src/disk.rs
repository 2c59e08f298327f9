//! Serving a store's disk, for `nbd` or `serve`.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tacit_db::Db;
use tacit_files::Volume;
use tacit_nbd::{Listener, Tls};
use tempfile::TempPath;
use tokio::net::{TcpListener, UnixSocket};

use crate::options::parse_size;
use crate::store_wait::StoreWait;
use crate::terminal::{self, say, size};

const SECTOR: u64 = 512;

pub fn parse_disk_size(text: &str) -> Result<u64, String> {
    let size = parse_size(text)?;
    let is_sound = (1..=tacit_files::MAX_SIZE).contains(&size) && size.is_multiple_of(SECTOR);
    is_sound
        .then_some(size)
        .ok_or_else(|| "a disk has whole sectors of 512 bytes, and less than 8 EiB".into())
}

/// A place that is bound, and not yet served.
pub struct Disk {
    listener: Listener,
    place: String,
    /// What removes its socket.
    socket: Option<TempPath>,
}

impl Disk {
    /// Binds a TCP address that has a folder of certificates, or else a socket, if either is given.
    pub async fn bind(socket: Option<&Path>, tcp: Option<(&str, &Path)>) -> Result<Option<Self>> {
        if let Some((address, folder)) = tcp {
            let tls = Tls::load(folder)?;
            let listener = TcpListener::bind(address)
                .await
                .with_context(|| format!("cannot listen on {address}"))?;
            let place = listener.local_addr()?.to_string();
            return Ok(Some(Self { listener: Listener::Tcp(listener, tls), place, socket: None }));
        }
        let Some(path) = socket else { return Ok(None) };
        let (listener, file) =
            bind_socket(path).with_context(|| format!("cannot listen on {}", path.display()))?;
        Ok(Some(Self { listener, place: path.display().to_string(), socket: Some(file) }))
    }

    /// Opens the disk, makes or enlarges it if there is a size, calls `ready`, and serves until `stopped`.
    pub async fn serve(
        self,
        (db, new_size): (&Db, Option<u64>),
        wait: &StoreWait,
        ready: impl FnOnce(),
        stopped: impl Future<Output = ()>,
    ) -> Result<()> {
        let (Self { listener, place, socket }, volume) =
            (self, Volume::open(db.clone(), new_size).await?);
        let grows_to = db.info().grows_to.unwrap_or(0).min(db.stats().capacity_limit);
        let capacity = grows_to.max(db.info().capacity);
        if volume.size() > capacity {
            terminal::warn(format_args!(
                "the disk is larger than the store, so writes fail once {} of it is in use. `tacit grow` enlarges the store",
                size(capacity)
            ));
        }
        say(format_args!(
            "Ready for NBD clients, with a disk of {}, on {place}",
            size(volume.size())
        ));
        ready();
        let stopped = async {
            wait.until(|limit| db.set_store_wait(limit), stopped).await;
            // Once nothing listens, the path may be the next server's.
            drop(socket);
        };
        tacit_nbd::serve(volume, listener, stopped).await;
        Ok(())
    }
}

fn bind_socket(path: &Path) -> Result<(Listener, TempPath)> {
    if let Ok(found) = path.symlink_metadata() {
        ensure!(found.file_type().is_socket(), "something that is not a socket is there");
        let is_dead = UnixStream::connect(path)
            .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused);
        ensure!(is_dead, "another server is using it");
        fs::remove_file(path)?;
    }
    let socket = UnixSocket::new_stream()?;
    socket.bind(path)?;
    let file = TempPath::try_from_path(path)?;
    // Nobody can connect before it listens.
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    Ok((Listener::Unix(socket.listen(128)?), file))
}
