//! `tacit export`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tacit_db::{Location, Snapshot};
use tempfile::NamedTempFile;

use crate::options::Store;
use crate::portable;
use crate::terminal::{self, count, output_error};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    /// Write to this file instead of standard output. It appears only once it is complete.
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    let vault = args.store.vault()?;
    let records = match args.output.as_deref().filter(|path| *path != Path::new("-")) {
        None => write_records(vault.snapshot()?, io::stdout().lock())?,
        Some(path) => {
            let failed = || format!("cannot write {}", path.display());
            let draft = draft_of(path, &args.store.location).with_context(failed)?;
            let records = write_records(vault.snapshot()?, draft.as_file())?;
            draft.as_file().sync_all().with_context(failed)?;
            draft.persist(path).map_err(io::Error::from).with_context(failed)?;
            records
        }
    };
    terminal::say(format_args!("Exported {}.", count(records, "record")));
    Ok(())
}

/// A file beside `path` that only its owner can read.
fn draft_of(path: &Path, store: &Location) -> Result<NamedTempFile> {
    ensure!(!store.contains(path), "it is inside the store, and an export is not encrypted");
    let replaceable = path.symlink_metadata().map_or(true, |found| found.is_file());
    ensure!(replaceable, "it is not a regular file");
    let folder = path.parent().unwrap_or(Path::new(""));
    Ok(tempfile::Builder::new().prefix("tacit-export-").suffix(".partial").tempfile_in(folder)?)
}

fn write_records(snapshot: Snapshot, out: impl Write) -> Result<u64> {
    terminal::warn_if_unpinned(snapshot.info().pinned, snapshot.info().last_written);
    if snapshot.stats().file_keys > 0 {
        terminal::warn(
            "this store has files or a disk, which an export leaves out. `tacit backup` has them",
        );
    }
    let bar = terminal::progress("Reading the store", snapshot.info().buckets);
    let watcher = |_, done, total| {
        bar.set_length(total);
        bar.set_position(done);
    };
    let mut out = BufWriter::with_capacity(1 << 16, out);
    let mut records = 0;
    snapshot.export(&watcher, |portable| {
        if records == 0 {
            bar.finish_and_clear();
        }
        records += u64::from(portable.starts_key());
        portable::write(&mut out, &portable).map_err(output_error)
    })?;
    out.flush().map_err(output_error)?;
    Ok(records)
}
