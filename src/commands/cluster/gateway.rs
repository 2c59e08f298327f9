//! `tacit cluster gateway`.

use anyhow::Result;
use tacit_cluster::{Gateway, Home, Owner, check_client_name};

use super::options::{Dir, Pacing, Port};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    dir: Dir,
    /// Whose certificate to use, from the folder's `clients`.
    #[arg(long, value_name = "NAME", default_value = Owner::ADMIN)]
    client: String,
    /// The balancer to try first [default: a random one].
    #[arg(long, value_name = "NUMBER")]
    balancer: Option<usize>,
    #[command(flatten)]
    pacing: Pacing,
    #[command(flatten)]
    listen: Port,
}

pub async fn run(args: &Args) -> Result<()> {
    check_client_name(args.client.as_bytes())?;
    let config = args.dir.config()?;
    let endpoint = args.dir.folder().client(&config, &args.client)?;
    let port = args.listen.bind(&config.store.parse()?)?;
    let mut stop = port.stop_signals()?;
    if config.attestation.is_none() {
        terminal::say(
            "There is no attestation: the hosts of all balancers and shards must be trusted.",
        );
    }
    args.pacing.announce("The network, the hosts and the store");
    let gateway =
        Gateway::start(config, endpoint, Home::from_env()?, args.balancer, args.pacing.pace())?;
    super::backups::warn_if_unpinned(gateway.is_pinned());
    // It serves whatever it finds, since the other nodes may start later.
    if stop.unless(gateway.settled()).await.is_some() {
        port.serve(gateway, stop.requested()).await?;
    }
    Ok(())
}
