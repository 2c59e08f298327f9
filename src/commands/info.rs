//! `tacit info`.

use std::io::{self, Write};

use anyhow::Result;

use crate::options::Store;
use crate::terminal::{self, count, size};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
}

pub fn run(args: &Args) -> Result<()> {
    let snapshot = args.store.vault()?.snapshot()?;
    let (info, stats) = (snapshot.info(), snapshot.stats());
    terminal::warn_if_unpinned(info.pinned);

    let usage = |used: u64, of: u64| {
        format!("{}, {} used ({}%)", size(of), size(used), used * 100 / of.max(1))
    };
    let forest = format!(
        "{} with {} and {} leaves in all, an eviction every {} accesses",
        count(info.trees.into(), "tree"),
        count(info.levels.into(), "level"),
        info.leaves,
        info.accesses_per_eviction,
    );
    let buckets = format!(
        "{} ({} not written yet), {} in all",
        info.buckets,
        stats.unwritten_buckets,
        size(info.bucket_bytes),
    );
    let rows = [
        ("store", args.store.location.to_string()),
        ("id", info.id.clone()),
        ("key file", info.key_path.display().to_string()),
        ("keys", format!("{} ({} with an expiry)", stats.keys, stats.expiring_keys)),
        ("capacity", usage(stats.used_bytes, info.capacity)),
        ("growth", info.grows_to.map_or("by tacit grow", |_| "by itself").to_owned()),
        ("directory", usage(stats.directory_bytes, info.directory_budget)),
        ("block size", format!("{} bytes", info.block_size)),
        ("memory", size(info.memory).to_string()),
        ("forest", forest),
        ("buckets", buckets),
        ("accesses", stats.accesses.to_string()),
        ("evictions", stats.evictions.to_string()),
        ("log records", stats.log_records.to_string()),
    ];
    let text = rows.map(|(name, value)| format!("{name:<13}{value}\n")).concat();
    io::stdout().write_all(text.as_bytes()).map_err(terminal::output_error)
}
