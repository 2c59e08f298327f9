//! `tacit info`.

use anyhow::Result;
use serde_json::{Value, json};
use tacit_db::{Info, Vault};

use crate::options::Store;
use crate::prices::Pricing;
use crate::report::{self, Output, table};
use crate::terminal::{self, size};
use crate::{cost, pace};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    #[command(flatten)]
    pricing: Pricing,
    #[command(flatten)]
    output: Output,
}

fn list_backups(vault: &Vault, output: &Output) -> Result<()> {
    let backups: Vec<_> =
        vault.backups()?.iter().map(|id| (id.record, report::time(id.time))).collect();
    if backups.is_empty() {
        terminal::warn("no backup here has finished");
    }
    let json: Vec<_> =
        backups.iter().map(|(number, time)| json!({ "backup": number, "time": time })).collect();
    output.print(
        table(backups.into_iter().map(|(number, time)| (format!("backup {number}"), time))),
        &json!({ "backups": json }),
    )
}

/// The store's pace. A size that it was not given is null.
fn pace_json(info: &Info) -> Value {
    let (sizes, window) = pace::sizes(&info.pace);
    let [interval, window] = [sizes.interval, window].map(|time| Some(time?.as_secs_f64()));
    json!({
        "name": info.pace.to_string(), "remembered": info.remembered_pace.is_some(), "rate": sizes.rate,
        "interval_seconds": interval, "read_batches": sizes.read_batches, "read_batch_size": sizes.read_batch,
        "write_batch_size": sizes.write_batch, "window_seconds": window,
    })
}

pub fn run(args: &Args) -> Result<()> {
    let vault = args.store.vault()?;
    if vault.repository.holds_backups()? {
        return list_backups(&vault, &args.output);
    }
    let snapshot = vault.snapshot()?;
    let (info, stats) = (snapshot.info(), snapshot.stats());
    terminal::warn_if_unpinned(info.pinned, info.last_written);

    let usage = |used: u64, of: u64| {
        format!("{}, {} used ({}%)", size(of), size(used), used * 100 / of.max(1))
    };
    let (unwritten, bytes) = (stats.unwritten_buckets, size(info.bucket_bytes));
    let buckets = format!("{} ({unwritten} not written yet), {bytes} in all", info.buckets);
    let (held, held_bytes) = snapshot.in_local_copy();
    let (written, cache) = (info.buckets - unwritten, vault.repository.home.cache().display());
    let copy = match held {
        _ if written == 0 => "none, since no bucket is written yet".to_owned(),
        0 => "none".to_owned(),
        _ => format!("{held} of {written} written buckets, {} in {cache}", size(held_bytes)),
    };
    let origin = if info.remembered_pace.is_some() { "remembered" } else { "the default" };
    let last_written = info.last_written.map(report::time);
    let rows = [
        ("store", args.store.location.to_string()),
        ("id", info.id.clone()),
        ("key file", info.key_path.display().to_string()),
        ("keys", format!("{} ({} with an expiry)", stats.keys, stats.expiring_keys)),
        ("capacity", usage(stats.used_bytes, info.capacity)),
        ("growth", info.grows_to.map_or("by tacit grow", |_| "by itself").to_owned()),
        ("pace", format!("{} ({origin})", pace::spelling(&info.pace))),
        ("directory", usage(stats.directory_bytes, info.directory_budget)),
        ("block size", format!("{} bytes", info.block_size)),
        ("memory", size(info.memory).to_string()),
        ("forest", report::forest(info)),
        ("buckets", buckets),
        ("local copy", copy),
        ("accesses", stats.accesses.to_string()),
        ("evictions", stats.evictions.to_string()),
        ("log records", stats.log_records.to_string()),
        ("last write", last_written.clone().unwrap_or_else(|| "not known".to_owned())),
    ];
    let (cost_rows, cost) =
        cost::describe(snapshot.spending()?, &args.store.location, &args.pricing)?;
    let json = json!({
        "store": args.store.location.to_string(), "id": info.id, "key_file": info.key_path.display().to_string(),
        "pinned": info.pinned, "keys": stats.keys, "expiring_keys": stats.expiring_keys, "used_bytes": stats.used_bytes,
        "directory_used_bytes": stats.directory_bytes, "grows": info.grows_to.is_some(), "geometry": report::geometry(info),
        "local_copy": { "buckets": held, "bytes": held_bytes },
        "unwritten_buckets": stats.unwritten_buckets, "accesses": stats.accesses, "evictions": stats.evictions,
        "log_records": stats.log_records, "pace": pace_json(info), "last_written": last_written, "cost": cost,
    });
    args.output.print(table(rows.into_iter().chain(cost_rows)), &json)
}
