//! `tacit mount`.

use std::path::PathBuf;
use std::pin::pin;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use rustix::process::{getegid, geteuid};
use tacit_db::Settings;
use tacit_files::{FileSystem, Tree};
use tacit_fuse::{Mount, MountPoint, Options};
use tokio::runtime::{Builder, Handle};
use tokio::task::spawn_blocking;

use crate::exit::usage;
use crate::options::Store;
use crate::served::{self, Defaults, OpenArgs};
use crate::shared::HolderConfig;
use crate::stop::Stop;
use crate::store_wait::StoreWait;
use crate::terminal::say;

/// The kernel's page. Larger blocks copy large files no faster, and make every small change cost more.
pub const BLOCK_SIZE: u32 = 4 << 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    /// An empty directory, where the files appear.
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Mount options, such as ro or allow_other. Join several with commas.
    #[arg(short, value_name = "OPTIONS", value_delimiter = ',')]
    options: Vec<String>,
    /// Use the store together with other machines that have its key and this flag.
    #[arg(long)]
    shared: bool,
    #[command(flatten)]
    wait: StoreWait,
    #[command(flatten)]
    opening: OpenArgs,
}

pub fn run(args: &Args) -> Result<()> {
    args.opening.check()?;
    let mut options = Options::default();
    args.options.iter().try_for_each(|option| options.add(option)).map_err(usage)?;
    // The directory comes first, so that a wrong one neither makes nor fences a store.
    let point = mount_point(args)
        .with_context(|| format!("cannot mount on {}", args.directory.display()))?;
    // A site that holds the store serves the other sites' Redis clients too.
    let config = args.shared.then(|| crate::globals::access(&args.store.location));
    let hosting =
        HolderConfig { config: config.transpose()?.unwrap_or_default(), ..HolderConfig::default() };
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let mut stop = runtime.block_on(async { Stop::listen() })?;
    let usual =
        Defaults::for_kernel_client(Settings { block_size: BLOCK_SIZE, ..Settings::default() });
    let (uid, gid, store) = (geteuid().as_raw(), getegid().as_raw(), &args.store);
    let served = if args.shared {
        let Some(site) = args.opening.join(store, &usual, &runtime, &mut stop)? else {
            return Ok(());
        };
        runtime.block_on(hosting.run(&site, stop, async |stopped| {
            let stopped = served::with_reports(|| site.db(), stopped)?;
            serve(Tree::shared(site.clone(), uid, gid).await?, point, options, args, stopped).await
        }))
    } else {
        let Some(db) = args.opening.open(store, &usual, &runtime, &mut stop)? else {
            return Ok(());
        };
        let served = runtime.block_on(async {
            let stopped = served::until_stopped(&db, &mut stop);
            let stopped = served::with_reports(|| db.clone(), stopped)?;
            serve(
                FileSystem::open(db.clone(), uid, gid).await?.into(),
                point,
                options,
                args,
                stopped,
            )
            .await
        });
        served::close(&db, served)
    };
    // A note to the kernel may wait for a program that waits for this process.
    runtime.shutdown_background();
    served
}

/// A mount that covered its own store or key would wait for itself.
fn mount_point(args: &Args) -> Result<MountPoint> {
    let point = MountPoint::new(&args.directory)?;
    let inside = tacit_db::Location::Directory(point.path().to_owned());
    let home = tacit_db::Home::from_env()?;
    let covers_store = matches!(&args.store.location, tacit_db::Location::Directory(store) if inside.contains(store));
    ensure!(!covers_store && !args.store.location.contains(point.path()), "the store is there");
    ensure!(home.check_outside(&inside).is_ok(), "TACIT_HOME is there");
    Ok(point)
}

/// Mounting and unmounting wait for requests that the site must go on serving, so each has a thread.
async fn serve(
    fs: Tree,
    point: MountPoint,
    options: Options,
    Args { wait, .. }: &Args,
    stopped: impl Future<Output = ()>,
) -> Result<()> {
    let (shown, tree, runtime) =
        (point.path().display().to_string(), fs.clone(), Handle::current());
    let mount = spawn_blocking(move || Mount::new(tree, point, &options, runtime)).await?;
    let mut mount = mount.with_context(|| {
        format!("cannot mount on {shown}, which needs /dev/fuse and fusermount3")
    })?;
    say(format_args!("Mounted on {shown}"));
    let mut stopped = pin!(wait.until(|limit| fs.set_store_wait(limit), stopped).fuse());
    let unmounted = tokio::select! {
        ended = mount.ended() => ended,
        () = &mut stopped => spawn_blocking(|| mount.unmount()).await?,
    };
    // A signal must still end the wait for the store.
    let closed = tokio::select! {
        closed = fs.close() => closed,
        never = stopped.then(|()| std::future::pending()) => never,
    };
    closed.context("some writes that were not synced are lost")?;
    unmounted.with_context(|| format!("cannot unmount {shown}"))
}
