//! `tacit cluster selftest`.

use anyhow::{Context, Result};
use tacit_cluster::selftest::{self, Secret};

use super::options::Threads;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    /// Only branch on this secret, on purpose. Valgrind must report it.
    #[arg(long, value_name = "SECRET")]
    plant: Option<Plant>,
    #[command(flatten)]
    threads: Threads,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Plant {
    Key,
    Value,
    Operation,
}

pub fn run(args: &Args) -> Result<()> {
    let secret = args.plant.map(|plant| match plant {
        Plant::Key => Secret::Key,
        Plant::Value => Secret::Value,
        Plant::Operation => Secret::Operation,
    });
    if let Some(secret) = secret {
        return Ok(selftest::leak(secret)?);
    }
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let checked = args.threads.run(async { Ok(selftest::run(folder.path()).await?) })?;
    let code = tacit_cluster::instructions();
    say(format_args!("All {checked} replies were right, with the {code} code."));
    Ok(())
}
