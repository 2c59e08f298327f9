//! A command's result on standard output, for a person or for a program.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;
use serde_json::Value;
use tacit_db::Info;

use crate::terminal::{count, output_error, size};

#[derive(clap::Args)]
pub struct Output {
    /// Print the result as one JSON object.
    #[arg(long)]
    json: bool,
}

impl Output {
    /// Prints one of the two.
    pub fn print(&self, text: impl Display, json: &Value) -> Result<()> {
        let text = if self.json { format!("{json}\n") } else { text.to_string() };
        io::stdout().write_all(text.as_bytes()).map_err(output_error)
    }
}

/// Names and values in two columns.
pub fn table(rows: impl IntoIterator<Item = (impl AsRef<str>, String)>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let width = 2 + rows.iter().map(|(name, _)| name.as_ref().len()).max().unwrap_or(0);
    rows.iter().map(|(name, value)| format!("{:<width$}{value}\n", name.as_ref())).collect()
}

/// A time in Unix milliseconds, in UTC.
pub fn time(unix_ms: u64) -> String {
    /// The end of the year 9999. A store's own names can say anything.
    const LATEST_MS: u64 = 253_402_300_799_000;
    let time = std::time::UNIX_EPOCH + std::time::Duration::from_millis(unix_ms.min(LATEST_MS));
    humantime::format_rfc3339_seconds(time).to_string()
}

/// A store's capacity and the size of its blocks.
pub fn capacity(info: &Info) -> String {
    format!("{} in blocks of {}", size(info.capacity), size(info.block_size.into()))
}

/// The shape of a store's forest.
pub fn forest(info: &Info) -> String {
    let (trees, levels) = (count(info.trees.into(), "tree"), count(info.levels.into(), "level"));
    format!(
        "{trees} with {levels} and {} leaves in all, an eviction every {} accesses",
        info.leaves, info.accesses_per_eviction
    )
}

/// That and its sizes, for a program.
pub fn geometry(info: &Info) -> serde_json::Value {
    serde_json::json!({
        "capacity_bytes": info.capacity, "block_size": info.block_size, "directory_bytes": info.directory_budget,
        "memory_bytes": info.memory, "trees": info.trees, "levels": info.levels, "leaves": info.leaves,
        "accesses_per_eviction": info.accesses_per_eviction, "buckets": info.buckets, "bucket_bytes": info.bucket_bytes,
    })
}
