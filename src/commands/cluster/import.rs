//! `tacit cluster import`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use tacit_cluster::{Import, Resize, Settings};
use tacit_db::{Portable, Record};
use tacit_pager::Spill;

use super::options::Sizes;
use super::reshard;
use crate::input::{Pass, Repeats, Rules, Source};
use crate::options::Store;
use crate::terminal::{self, count};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    /// A CSV, TSV or JSON Lines file, a dump of Redis, - for standard input, or a Redis server as
    /// redis://HOST:PORT.
    file: PathBuf,
    #[command(flatten)]
    rules: Rules,
    /// Make the cluster if it is new. With no --records, it has room for a quarter more than the file.
    #[arg(long)]
    create: bool,
    #[command(flatten)]
    sizes: Sizes,
}

pub fn run(args: &Args) -> Result<()> {
    let existing = args.store.cluster_if_any()?;
    let usual = match &existing {
        Some(owner) => owner.layout()?.settings,
        None if args.create => Settings::default(),
        None => return Err(args.store.no_cluster()),
    };
    let value_size = args.sizes.or(usual).value_size;
    ensure!(
        existing.is_none() || value_size == usual.value_size,
        "the cluster's value size is {} bytes, and never changes",
        usual.value_size
    );
    args.sizes.or(usual).shape()?;
    let source = Source::open(&args.file, &args.rules, &Spill::never())?;
    let (import, pass) = read(&source, value_size)
        .with_context(|| format!("nothing was imported from {}", source.name))?;
    pass.notes.iter().for_each(terminal::warn);

    let settings =
        args.sizes.or(Settings { records: usual.records.max(pass.records * 5 / 4), ..usual });
    let owner = existing.map_or_else(|| args.store.new_cluster(settings), Ok)?;
    if owner.layout()?.settings.shards != settings.shards {
        terminal::warn(
            "the cluster already exists, and keeps its shards. `tacit cluster reshard` changes them",
        );
    }
    reshard::rebuild(&owner, Resize { records: args.sizes.records, shards: None }, Some(import))?;
    terminal::say(format_args!("Imported {}.", count(pass.records, "record")));
    Ok(())
}

fn read(source: &Source<'_>, value_size: usize) -> Result<(Import, Pass)> {
    let (mut import, mut repeats) =
        (Import::new(value_size), Repeats::new(&Spill::never(), source.unit()));
    let pass = source.read("Reading", |line, portable| {
        repeats.check(line, &portable)?;
        let place = || source.place(line, &portable);
        match &portable {
            Portable::Record(Record { key, value, expiry: None }) => {
                import.add(key, value).with_context(place)
            }
            Portable::Database(_) => bail!("{}: a cluster has only database 0", place()),
            _ => bail!("{}: a cluster holds only strings, and they do not expire", place()),
        }
    });
    Ok((import, repeats.finish(pass)?))
}
