//! `tacit cluster dev`.

use anyhow::{Context, Result};
use clap::value_parser;
use tacit_cluster::{Local, Settings};
use tokio::task::block_in_place;

use super::options::{Pacing, Port, Sizes, Threads};
use crate::options::Store;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    /// Make the cluster if it is new. One that exists is never replaced.
    #[arg(long)]
    create: bool,
    /// The number of balancers. The gateway uses one at a time.
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = value_parser!(u8).range(1..=64))]
    balancers: u8,
    #[command(flatten)]
    pacing: Pacing,
    #[command(flatten)]
    listen: Port,
    #[command(flatten)]
    pub threads: Threads,
    #[command(flatten)]
    sizes: Sizes,
}

pub async fn run(args: &Args) -> Result<()> {
    // The port comes first, so that a cluster that cannot listen is neither made nor fenced.
    let port = args.listen.bind(&args.store.location)?;
    let mut stop = port.stop_signals()?;
    let existing = block_in_place(|| args.store.cluster_if_any())?;
    let is_new = existing.is_none();
    let owner = block_in_place(|| match existing {
        Some(owner) => args.sizes.announce(&owner).map(|_| owner),
        None if args.create => {
            let settings = args.sizes.or(Settings::default());
            Local::check(settings, args.balancers.into())?;
            args.store.new_cluster(settings)
        }
        None => Err(args.store.no_cluster()),
    })?;
    say("There is no attestation: this machine must be trusted with the data.");
    args.pacing.announce("The store");
    let start = Local::start(&owner, args.balancers.into(), args.pacing.pace());
    let Some(started) = stop.unless(start).await else {
        return Ok(());
    };
    let (mut cluster, mut failure) = (started?, None);
    let gateway = cluster.gateway().clone();
    super::backups::warn_if_unpinned(is_new || gateway.is_pinned());
    port.serve(gateway, async { failure = stop.unless(cluster.failure()).await }).await?;
    failure.map_or(Ok(()), Err).context("the cluster stopped")?;
    tracing::info!("stopped; every acknowledged write is in the store");
    Ok(())
}
