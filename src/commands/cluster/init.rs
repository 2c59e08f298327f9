//! `tacit cluster init`. On a cluster that exists it writes the folder again.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::value_parser;
use tacit_cluster::{Config, Folder, Owner, Role, Settings};
use tacit_net::attest::Policy;

use super::options::{Dir, Sizes};
use crate::exit::usage;
use crate::options::Store;
use crate::terminal::{say, warn};

/// What stands for a node's number in an address.
const NUMBER: &str = "{n}";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    #[command(flatten)]
    dir: Dir,
    /// The number of balancers [default: 1].
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u16).range(1..=1024))]
    balancers: Option<u16>,
    // clap would print `NUMBER` itself as a line break.
    /// Each balancer's host:port, or one with an n in curly braces for the number [default: loopback, from port 7100].
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',')]
    balancer_address: Vec<String>,
    /// The same for the shards [default: loopback, from port 7200].
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',')]
    shard_address: Vec<String>,
    #[command(flatten)]
    sizes: Sizes,
    #[command(flatten)]
    attestation: Attestation,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Attestation for AMD SEV-SNP")]
struct Attestation {
    /// A launch measurement that nodes may have, in hexadecimal. A new config needs this or --trust-hosts.
    #[arg(long, value_name = "HEX")]
    measurement: Vec<String>,
    /// Run with no attestation. The host of any balancer or shard can then read all the data.
    #[arg(long, conflicts_with = "measurement")]
    trust_hosts: bool,
    /// Accept Milan processors, whose reports can be forged.
    #[arg(long, requires = "measurement")]
    allow_milan: bool,
    /// Accept a VM whose host can read its encrypted memory, and so see which rows change.
    #[arg(long, requires = "measurement")]
    allow_visible_ciphertext: bool,
    /// A signing certificate and its root, in PEM, to trust in place of AMD's usual ones.
    #[arg(long, value_name = "FILE", requires = "measurement")]
    chain: Option<PathBuf>,
}

impl Attestation {
    /// The policy that was given, or else the one there was.
    fn policy(&self, old: Option<&Config>) -> Result<Option<Policy>> {
        if self.trust_hosts {
            return Ok(None);
        }
        if self.measurement.is_empty() {
            let advice = "give --measurement, so that nodes must prove that they run in confidential \
                          VMs. Or give --trust-hosts, and let their hosts read all the data";
            return Ok(old.ok_or_else(|| usage(advice))?.attestation.clone());
        }
        let chain = self.chain.as_deref().map(Folder::read).transpose()?;
        let policy = Policy {
            measurements: self.measurement.clone(),
            allow_milan: self.allow_milan,
            allow_visible_ciphertext: self.allow_visible_ciphertext,
            chain: chain.map(|text| text.to_string()),
            ..old.and_then(|old| old.attestation.clone()).unwrap_or_default()
        };
        policy.check()?;
        Ok(Some(policy))
    }
}

/// The number of addresses, if they are a list and not a pattern.
fn listed(given: &[String]) -> Option<usize> {
    given.first().filter(|first| !first.contains(NUMBER)).map(|_| given.len())
}

fn addresses(
    role: Role,
    count: usize,
    given: &[String],
    old: Option<&Config>,
) -> Result<Vec<String>> {
    let first_port = if role == Role::Balancer { 7100 } else { 7200 };
    let usual = |count| {
        (first_port..).take(count).map(|port| format!("127.0.0.1:{port}")).collect::<Vec<_>>()
    };
    let old = old.map(|old| old.addresses(role)).filter(|old| *old != usual(old.len()));
    Ok(match (given, old) {
        ([], None) => usual(count),
        ([], Some(old)) if old.len() == count => old.to_vec(),
        ([], Some(_)) => bail!(usage(format!(
            "the number of {role}s has changed, so give --{role}-address again"
        ))),
        ([pattern], _) if pattern.contains(NUMBER) => {
            (0..count).map(|index| pattern.trim().replace(NUMBER, &index.to_string())).collect()
        }
        (list, _) if list.len() == count => {
            list.iter().map(|address| address.trim().to_owned()).collect()
        }
        _ => bail!(usage(format!(
            "--{role}-address needs {count} addresses, or one with {NUMBER} in it"
        ))),
    })
}

pub fn run(args: &Args) -> Result<()> {
    let (folder, existing) = (args.dir.folder(), args.store.cluster_if_any()?);
    let shown = folder.0.display();
    ensure!(
        !args.store.location.contains(&folder.0),
        "the folder {shown} is inside the store, where the provider could read its keys"
    );
    let old = match (&existing, folder.config_path().exists()) {
        (_, false) => None,
        (Some(owner), true) => Some(args.dir.config_of(owner)?),
        (None, true) => bail!("{shown} has another cluster's config. Choose another --dir"),
    };
    let usual = Settings::default();
    let settings = match &existing {
        Some(owner) => args.sizes.announce(owner)?,
        None => args
            .sizes
            .or(Settings { shards: listed(&args.shard_address).unwrap_or(usual.shards), ..usual }),
    };
    let shape = settings.shape()?;
    let count = args.balancers.map(usize::from).or(listed(&args.balancer_address));
    let count = count.or(old.as_ref().map(|old| old.balancers.len())).unwrap_or(1);
    let balancers = addresses(Role::Balancer, count, &args.balancer_address, old.as_ref())?;
    let shards = addresses(Role::Shard, settings.shards, &args.shard_address, old.as_ref())?;
    Config::check_addresses(&balancers, &shards)?;
    let attestation = args.attestation.policy(old.as_ref())?;

    if attestation.is_some() && old.as_ref().is_some_and(|old| old.attestation.is_none()) {
        warn(
            "whoever has had shards/key can still open this cluster's data. If a host has, move \
             it to a new key with `tacit backup` and `tacit restore`. Otherwise delete the subfolders balancers and shards",
        );
    }

    let owner = existing.map_or_else(|| args.store.new_cluster(settings), Ok)?;
    let fresh = owner.config()?;
    let mut config = old.unwrap_or_else(|| fresh.clone());
    config.store = fresh.store;
    config.patience_ms =
        config.patience_ms.max(Config::patience_for(shape.shard_bytes() * count as u64));
    (config.balancers, config.shards, config.attestation) = (balancers, shards, attestation);
    folder.write(&owner, &config)?;
    if !folder.client_path(Owner::ADMIN).exists() {
        folder.add_client(&owner, Owner::ADMIN, Owner::ALL_RIGHTS)?;
    }
    say(format_args!("Wrote {} and the certificates beside it.", folder.config_path().display()));
    say(match config.attestation {
        None => {
            "Every machine needs that file, and only its own subfolder: balancers, shards or clients."
        }
        Some(_) => {
            "Nodes need only that file. Once the shards run, `tacit cluster unlock` gives them the key."
        }
    });
    Ok(())
}
