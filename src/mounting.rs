//! Showing a store's files in a directory, for `mount` or `serve`.

use std::path::Path;
use std::pin::pin;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use tacit_db::{Location, Settings};
use tacit_files::WriteBack;
use tacit_fuse::{Mount, MountPoint, Options};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use crate::exit::usage;
use crate::files::Files;
use crate::served::Defaults;
use crate::store_wait::StoreWait;
use crate::terminal::say;

/// The kernel's page. Larger blocks copy large files no faster, and make every small change cost more.
pub const BLOCK_SIZE: u32 = 4 << 10;
/// What is said once programs can use the directory.
pub const READY: &str = "Mounted on ";

/// For a store that has only files.
pub fn defaults() -> Defaults {
    Defaults::for_kernel_client(Settings { block_size: BLOCK_SIZE, ..Settings::default() })
}

#[derive(clap::Args)]
pub struct MountOptions {
    /// Mount options, such as writeback, ro or allow_other. Join several with commas.
    #[arg(short = 'o', long, value_name = "OPTIONS", value_delimiter = ',')]
    pub mount_options: Vec<String>,
}

/// A directory that has been checked, and how to mount on it.
pub struct Mounting {
    point: MountPoint,
    options: Options,
}

impl Mounting {
    /// This comes first, so that a wrong directory neither makes nor fences a store.
    pub fn new(
        directory: &Path,
        given: &MountOptions,
        store: &Location,
        is_shared: bool,
    ) -> Result<Self> {
        let mut options = Options::default();
        given.mount_options.iter().try_for_each(|option| options.add(option)).map_err(usage)?;
        let fault = "writeback does not go with --shared, where other machines must see each call";
        ensure!(!(options.writeback && is_shared), usage(fault));
        let point = mount_point(directory, store);
        Ok(Self {
            point: point.with_context(|| format!("cannot mount on {}", directory.display()))?,
            options,
        })
    }

    pub fn writeback(&self) -> WriteBack {
        if self.options.writeback { WriteBack::Timed } else { WriteBack::Off }
    }

    /// Mounts, calls `ready`, and serves until it is `stopped` or unmounted. Mounting and unmounting wait
    /// for requests that must go on being served, so each has a thread.
    pub async fn serve(
        self,
        files: &Files,
        wait: &StoreWait,
        ready: impl FnOnce(),
        stopped: impl Future<Output = ()>,
    ) -> Result<()> {
        let (Self { point, options }, fs) = (self, files.tree_to_mount().await?);
        let (shown, tree, runtime) =
            (point.path().display().to_string(), fs.clone(), Handle::current());
        let mount = spawn_blocking(move || Mount::new(tree, point, &options, runtime)).await?;
        let mut mount = mount.with_context(|| {
            format!("cannot mount on {shown}, which needs /dev/fuse and fusermount3")
        })?;
        say(format_args!("{READY}{shown}"));
        ready();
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
}

/// A mount that covered its own store, key or cache folder would wait for itself.
fn mount_point(directory: &Path, store: &Location) -> Result<MountPoint> {
    let point = MountPoint::new(directory)?;
    let inside = Location::Directory(point.path().to_owned());
    let home = crate::globals::home()?;
    let covers_store = matches!(store, Location::Directory(store) if inside.contains(store));
    ensure!(!covers_store && !store.contains(point.path()), "the store is there");
    ensure!(home.check_outside(&inside).is_ok(), "TACIT_HOME is there");
    ensure!(!inside.contains(home.cache()), "the cache folder is there");
    Ok(point)
}
