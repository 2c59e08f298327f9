//! `tacit nbd`.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tacit_db::{Db, Settings};
use tacit_files::Volume;
use tacit_nbd::{Listener, Tls};
use tempfile::TempPath;
use tokio::net::{TcpListener, UnixSocket};

use crate::exit::usage;
use crate::options::{Store, parse_size};
use crate::served::{self, Defaults, OpenArgs};
use crate::stop::Stop;
use crate::store_wait::StoreWait;
use crate::terminal::{self, say, size};

/// What file systems and kernels read and write.
const BLOCK_SIZE: u32 = 4096;
const SECTOR: u64 = 512;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("place").required(true))]
pub struct Args {
    #[command(flatten)]
    store: Store,
    /// The size of the disk. A larger one than before enlarges it [default: as it is].
    #[arg(long, value_name = "SIZE", value_parser = parse_disk_size)]
    size: Option<u64>,
    /// The unix socket to serve on. Only its owner can connect.
    #[arg(long, value_name = "PATH", group = "place")]
    socket: Option<PathBuf>,
    /// The TCP address to serve on, with TLS.
    #[arg(long, value_name = "ADDRESS", group = "place", requires = "tls_certificates")]
    listen: Option<String>,
    /// A folder with server-cert.pem, server-key.pem, and ca-cert.pem for clients' certificates.
    #[arg(long, value_name = "DIR", conflicts_with = "socket")]
    tls_certificates: Option<PathBuf>,
    #[command(flatten)]
    wait: StoreWait,
    #[command(flatten)]
    opening: OpenArgs,
}

fn parse_disk_size(text: &str) -> Result<u64, String> {
    let size = parse_size(text)?;
    let is_sound = (1..=tacit_files::MAX_SIZE).contains(&size) && size.is_multiple_of(SECTOR);
    is_sound
        .then_some(size)
        .ok_or_else(|| "a disk has whole sectors of 512 bytes, and less than 8 EiB".into())
}

pub fn run(args: &Args) -> Result<()> {
    args.opening.check()?;
    if args.size.is_none() && args.opening.may_create() {
        ensure!(args.store.vault()?.exists()?, usage("a new disk needs a --size"));
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // The socket comes first, so that a server that cannot listen neither makes nor fences a store.
    let bound = runtime.block_on(bind(args))?;
    let mut stop = runtime.block_on(async { Stop::listen() })?;
    let usual = Settings { block_size: BLOCK_SIZE, ..Settings::default() };
    let capacity = args.size.map(|size| size.max(1 << 20).next_multiple_of(1 << 20));
    let usual = Defaults::for_kernel_client(Settings { capacity, ..usual });
    let Some(db) = args.opening.open(&args.store, &usual, &runtime, &mut stop)? else {
        return Ok(());
    };
    let served = runtime.block_on(serve(&db, args, bound, stop));
    served::close(&db, served)
}

async fn serve(
    db: &Db,
    args: &Args,
    (listener, place, socket): (Listener, String, Option<TempPath>),
    mut stop: Stop,
) -> Result<()> {
    let volume = Volume::open(db.clone(), args.size).await?;
    let grows_to = db.info().grows_to.unwrap_or(0).min(db.stats().capacity_limit);
    let capacity = grows_to.max(db.info().capacity);
    if volume.size() > capacity {
        terminal::warn(format_args!(
            "the disk is larger than the store, so writes fail once {} of it is in use. `tacit grow` enlarges the store",
            size(capacity)
        ));
    }
    let stopped =
        args.wait.until(|limit| db.set_store_wait(limit), served::until_stopped(db, &mut stop));
    let stopped = served::with_reports(|| db.clone(), stopped)?;
    say(format_args!("Ready for NBD clients, with a disk of {}, on {place}", size(volume.size())));
    let stopped = async {
        stopped.await;
        // Once nothing listens, the path may be the next server's.
        drop(socket);
    };
    tacit_nbd::serve(volume, listener, stopped).await;
    Ok(())
}

/// The listener, its name, and what removes its socket.
async fn bind(args: &Args) -> Result<(Listener, String, Option<TempPath>)> {
    if let (Some(address), Some(folder)) = (&args.listen, &args.tls_certificates) {
        let tls = Tls::load(folder)?;
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        let place = listener.local_addr()?.to_string();
        return Ok((Listener::Tcp(listener, tls), place, None));
    }
    let path = args.socket.as_deref().context("give --socket or --listen")?;
    let (listener, file) =
        bind_socket(path).with_context(|| format!("cannot listen on {}", path.display()))?;
    Ok((listener, path.display().to_string(), Some(file)))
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
