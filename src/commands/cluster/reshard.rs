//! `tacit cluster reshard`.

use anyhow::{Result, anyhow};
use tacit_cluster::{Error, Import, Owner, Resize};

use super::options::describe;
use crate::options::{Store, parse_count};
use crate::terminal::{count, say};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    /// The new number of shards [default: as it is].
    #[arg(long, value_name = "COUNT")]
    shards: Option<usize>,
    /// How many records must fit [default: as it is].
    #[arg(long, value_name = "COUNT", value_parser = parse_count)]
    records: Option<u64>,
}

pub fn run(args: &Args) -> Result<()> {
    rebuild(&args.store.cluster()?, Resize { records: args.records, shards: args.shards }, None)
}

/// Rebuilds the cluster, and says what became of it.
pub fn rebuild(owner: &Owner, resize: Resize, import: Option<Import>) -> Result<()> {
    let before = owner.layout()?.settings;
    let (layout, records) = owner.rebuild(resize, import).map_err(|error| match error {
        Error::Unknown(cause) => {
            anyhow!("either all of this was done or none, and it is safe to repeat: {cause}")
        }
        error => anyhow::Error::new(error).context("the records are as they were"),
    })?;
    let (records, sizes) = (count(records, "record"), describe(&layout.settings));
    say(format_args!("The cluster holds {records}, and has {sizes}."));
    if layout.settings.shards != before.shards {
        say("If its nodes run apart, write their config again with `tacit cluster init`.");
    }
    Ok(())
}
