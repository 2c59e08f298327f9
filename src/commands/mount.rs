//! `tacit mount`.

use std::path::PathBuf;

use anyhow::Result;
use tokio::runtime::Builder;

use crate::files::Files;
use crate::mounting::{self, MountOptions, Mounting};
use crate::options::Store;
use crate::schedule::Schedule;
use crate::served::{self, OpenArgs};
use crate::shared::HolderConfig;
use crate::stop::Stop;
use crate::store_wait::StoreWait;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    /// An empty directory, where the files appear.
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    #[command(flatten)]
    options: MountOptions,
    /// Use the store together with other machines that have its key and this flag.
    #[arg(long)]
    shared: bool,
    #[command(flatten)]
    schedule: Schedule,
    #[command(flatten)]
    wait: StoreWait,
    #[command(flatten)]
    opening: OpenArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let Args { store, schedule, wait, opening, .. } = args;
    opening.check()?;
    let mounting = Mounting::new(&args.directory, &args.options, &store.location, args.shared)?;
    // A site that holds the store serves the other sites' Redis clients too.
    let config = args.shared.then(|| crate::globals::access(&store.location));
    let hosting =
        HolderConfig { config: config.transpose()?.unwrap_or_default(), ..HolderConfig::default() };
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let (mut stop, usual) = (runtime.block_on(async { Stop::listen() })?, mounting::defaults());
    let served = if args.shared {
        let Some(site) = opening.join(store, &usual, &runtime, &mut stop)? else { return Ok(()) };
        runtime.block_on(hosting.run(&site, stop, async |stopped| {
            let (files, stopped) =
                (Files::shared(&site), served::with_reports(|| site.db(), stopped)?);
            files.beside(schedule, mounting.serve(&files, wait, || (), stopped)).await
        }))
    } else {
        let Some(db) = opening.open(store, &usual, &runtime, &mut stop)? else { return Ok(()) };
        let served = runtime.block_on(async {
            let stopped =
                served::with_reports(|| db.clone(), served::until_stopped(&db, &mut stop))?;
            let files = Files::own(&db, mounting.writeback());
            files.beside(schedule, mounting.serve(&files, wait, || (), stopped)).await
        });
        served::close(&db, served)
    };
    // A note to the kernel may wait for a program that waits for this process.
    runtime.shutdown_background();
    served
}
