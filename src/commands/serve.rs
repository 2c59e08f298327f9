//! `tacit serve`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tacit_db::{Db, Settings};
use tacit_files::WriteBack;
use tacit_resp::{Config, EventClasses};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use crate::disk::{Disk, parse_disk_size};
use crate::exit::usage;
use crate::files::Files;
use crate::mounting::{BLOCK_SIZE, MountOptions, Mounting};
use crate::options::{Store, parse_duration};
use crate::redis_port::Listen;
use crate::schedule::Schedule;
use crate::served::{self, Defaults, OpenArgs};
use crate::store_wait::StoreWait;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    #[command(flatten)]
    listen: Listen,
    /// How long an interactive transaction may go without a command [default: 30s].
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    transaction_idle: Option<Duration>,
    /// How soon a pipeline that may write is answered, if only with an error. Keep it half a second
    /// below the clients' time-out [default: 2500ms].
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    reply_limit: Option<Duration>,
    /// The keyspace notifications to publish, in the letters of Redis, such as Ex [default: none].
    #[arg(long, value_name = "CLASSES")]
    notify_keyspace_events: Option<EventClasses>,
    /// Follow the server that has the store, and take over when it dies. Until then, commands get LOADING.
    #[arg(long)]
    standby: bool,
    /// Use the store together with other machines that have its key and this flag.
    #[arg(long, conflicts_with = "standby")]
    shared: bool,
    /// Also show the store's files in this empty directory, as `tacit mount` does.
    #[arg(long, value_name = "DIR")]
    mount: Option<PathBuf>,
    #[command(flatten)]
    options: MountOptions,
    #[command(flatten)]
    schedule: Schedule,
    /// Also serve the store's disk on this unix socket, as `tacit nbd` does.
    #[arg(long, value_name = "PATH", group = "disk", conflicts_with = "shared")]
    disk_socket: Option<PathBuf>,
    /// The same on this TCP address, with TLS.
    #[arg(long, value_name = "ADDRESS", group = "disk", conflicts_with = "shared")]
    #[arg(requires = "disk_tls_certificates")]
    disk_listen: Option<String>,
    /// A folder with the disk's server-cert.pem and server-key.pem, and ca-cert.pem for its clients.
    #[arg(long, value_name = "DIR", requires = "disk_listen")]
    disk_tls_certificates: Option<PathBuf>,
    /// The size of the disk. A larger one than before enlarges it [default: as it is].
    #[arg(long, value_name = "SIZE", value_parser = parse_disk_size, requires = "disk")]
    disk_size: Option<u64>,
    #[command(flatten)]
    wait: StoreWait,
    #[command(flatten)]
    opening: OpenArgs,
}

pub fn run(args: &Args) -> Result<()> {
    args.opening.check()?;
    ensure!(
        args.mount.is_some() || args.options.mount_options.is_empty(),
        usage("-o needs --mount")
    );
    let mounting =
        |it: &PathBuf| Mounting::new(it, &args.options, &args.store.location, args.shared);
    let mounting = args.mount.as_ref().map(mounting).transpose()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // The port comes first, so that a server that cannot listen neither makes nor fences a store.
    let adjust = |config: &mut Config| {
        config.reply_limit = args.reply_limit.unwrap_or(config.reply_limit);
        config.keyspace_events = args.notify_keyspace_events.unwrap_or_default();
    };
    let port = runtime.block_on(async { args.listen.bind(&args.store.location, adjust) })?;
    let tcp = args.disk_listen.as_deref().zip(args.disk_tls_certificates.as_deref());
    let disk = runtime.block_on(Disk::bind(args.disk_socket.as_deref(), tcp))?;
    let mut stop = runtime.block_on(async { port.stop_signals() })?;
    let mut usual = Defaults { stands_by: args.standby, ..Defaults::default() };
    if mounting.is_some() || disk.is_some() {
        usual.settings = Settings { block_size: BLOCK_SIZE, ..usual.settings };
    }
    let served = if args.shared {
        let site = args.opening.join(&args.store, &usual, &runtime, &mut stop)?;
        let Some(site) = site else { return Ok(()) };
        let hosting = port.holder_config(args.transaction_idle)?;
        runtime.block_on(hosting.run(&site, stop, async |stopped| {
            let redis = |shutdown| port.serve_at(site.clone(), shutdown);
            serve_all(args, &Files::shared(&site), (mounting, None), redis, stopped).await
        }))
    } else {
        let Some(db) = args.opening.open(&args.store, &usual, &runtime, &mut stop)? else {
            return Ok(());
        };
        if args.standby {
            say("Standing by: commands get LOADING until the store has no other live server.");
        }
        if let Some(limit) = args.transaction_idle {
            db.set_idle_limit(limit);
        }
        let files = Files::own(&db, mounting.as_ref().map_or(WriteBack::Off, Mounting::writeback));
        let (others, stopped) =
            ((mounting, disk.map(|it| (it, &db))), served::until_stopped(&db, &mut stop));
        let redis = |shutdown| port.serve(db.clone(), shutdown);
        served::close(&db, runtime.block_on(serve_all(args, &files, others, redis, stopped)))
    };
    // Neither a request to a store that is cut off nor a note to the kernel may hold the exit up.
    runtime.shutdown_background();
    served
}

/// Serves until it is `stopped`, or any part fails. Unmounting ends only the mount.
async fn serve_all<F: Future<Output = std::io::Result<()>>>(
    args: &Args,
    files: &Files,
    (mounting, disk): (Option<Mounting>, Option<(Disk, &Db)>),
    redis: impl FnOnce(WaitForCancellationFutureOwned) -> F,
    stopped: impl Future<Output = ()>,
) -> Result<()> {
    // Each part that is not ready yet has a receiver.
    let (end, starting) = (CancellationToken::new(), watch::Sender::new(()));
    let [mount_ready, disk_ready] =
        [(); 2].map(|()| starting.subscribe()).map(|it| move || drop(it));
    let has_store = async || end.run_until_cancelled(files.until_taken_over()).await.is_some();
    let mount = async {
        let (ready, Some(mounting)) = (mount_ready, mounting) else { return Ok(()) };
        if !has_store().await {
            return Ok(());
        }
        mounting
            .serve(files, &args.wait, ready, end.cancelled())
            .await
            .inspect_err(|_| end.cancel())
    };
    let disk = async {
        let (ready, Some((disk, db))) = (disk_ready, disk) else { return Ok(()) };
        if !has_store().await {
            return Ok(());
        }
        let served = disk.serve((db, args.disk_size), &args.wait, ready, end.cancelled());
        served.await.inspect_err(|_| end.cancel())
    };
    let redis = async {
        // A script that waits for the line about Redis clients can then use the mount and the disk too.
        if !args.standby {
            starting.closed().await;
        }
        let _guard = end.drop_guard_ref();
        if end.is_cancelled() { Ok(()) } else { redis(end.clone().cancelled_owned()).await }
    };
    let signal = async {
        end.run_until_cancelled(stopped).await;
        end.cancel();
    };
    let all = async {
        let (mount, disk, redis, ()) = tokio::join!(mount, disk, redis, signal);
        mount.and(disk).and(redis.context("the server stopped"))
    };
    files.beside(&args.schedule, all).await
}
