//! `tacit nbd`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use tacit_db::Settings;
use tacit_files::WriteBack;

use crate::disk::{Disk, parse_disk_size};
use crate::exit::usage;
use crate::files::Files;
use crate::mounting::BLOCK_SIZE;
use crate::options::Store;
use crate::schedule::Schedule;
use crate::served::{self, Defaults, OpenArgs};
use crate::stop::Stop;
use crate::store_wait::StoreWait;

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

pub fn run(args: &Args) -> Result<()> {
    args.opening.check()?;
    if args.size.is_none() && args.opening.may_create() {
        ensure!(args.store.vault()?.exists()?, usage("a new disk needs a --size"));
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // The socket comes first, so that a server that cannot listen neither makes nor fences a store.
    let tcp = args.listen.as_deref().zip(args.tls_certificates.as_deref());
    let disk = runtime.block_on(Disk::bind(args.socket.as_deref(), tcp))?;
    let disk = disk.context("give --socket or --listen")?;
    let mut stop = runtime.block_on(async { Stop::listen() })?;
    let usual = Settings { block_size: BLOCK_SIZE, ..Settings::default() };
    let capacity = args.size.map(|size| size.max(1 << 20).next_multiple_of(1 << 20));
    let usual = Defaults::for_kernel_client(Settings { capacity, ..usual });
    let Some(db) = args.opening.open(&args.store, &usual, &runtime, &mut stop)? else {
        return Ok(());
    };
    let served = runtime.block_on(async {
        let stopped = served::with_reports(|| db.clone(), served::until_stopped(&db, &mut stop))?;
        let serve = disk.serve((&db, args.size), &args.wait, || (), stopped);
        Files::own(&db, WriteBack::Off).beside(&Schedule::default(), serve).await
    });
    served::close(&db, served)
}
