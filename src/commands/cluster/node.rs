//! `tacit cluster balancer` and `tacit cluster shard`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use tacit_cluster::shard::Shard;
use tacit_cluster::{Config, Folder, Role, balancer};
use tacit_net::Endpoint;
use tacit_net::attest::Tsm;
use tokio::net::TcpListener;

use super::options::{Dir, Threads};
use crate::exit::usage;
use crate::stop::Stop;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    dir: Dir,
    /// Its place in the config's list, from 0.
    #[arg(long, value_name = "NUMBER")]
    index: usize,
    /// Where to listen [default: its address in the config].
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    /// The processor's certificate in PEM, if the host does not supply it for attestation.
    #[arg(long, value_name = "FILE")]
    vcek: Option<PathBuf>,
    #[command(flatten)]
    pub threads: Threads,
}

impl Args {
    fn endpoint(&self, config: &Config, role: Role) -> Result<Endpoint> {
        if config.attestation.is_none() {
            ensure!(
                self.vcek.is_none(),
                usage("--vcek is for attestation, and the config has none")
            );
            say(format_args!(
                "There is no attestation: this {role}'s host must be trusted with the data."
            ));
            return Ok(self.dir.folder().node(config, role, self.index)?);
        }
        let signer = self.vcek.as_deref().map(Folder::read).transpose()?;
        let tsm = Tsm { signer: signer.map(|text| text.to_string()), ..Tsm::default() };
        config
            .attested(&role.name(self.index), |data| tsm.attest(data))
            .context("attestation failed")
    }
}

pub async fn run(args: &Args, role: Role) -> Result<()> {
    let (config, index) = (args.dir.config()?, args.index);
    let own = config.address(role, index)?;
    let (address, endpoint) =
        (args.listen.as_deref().unwrap_or(own), args.endpoint(&config, role)?);
    // The port comes first, so that a second copy on one machine does not fence the first.
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let (address, mut stop) = (listener.local_addr()?, Stop::listen()?);
    let ready = || say(format_args!("Ready as {role} {index} on {address}"));
    let stopped = match role {
        Role::Balancer => {
            ready();
            stop.unless(balancer::run(config, endpoint, listener)).await
        }
        Role::Shard => {
            let key =
                config.attestation.is_none().then(|| args.dir.folder().key(&config)).transpose()?;
            if key.is_none() {
                say(format_args!(
                    "Waiting on {address} for the key, from a balancer or `tacit cluster unlock`"
                ));
            }
            stop.unless(Shard { config, index, endpoint, key }.run(listener, ready)).await
        }
    };
    stopped.unwrap_or(Ok(())).with_context(|| format!("{role} {index} stopped"))
}
