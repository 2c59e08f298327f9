//! `tacit export`.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tacit_db::{Location, Portable, Snapshot};
use tempfile::NamedTempFile;

use crate::exit::Exit;
use crate::options::Store;
use crate::portable::{self, FileCounts, with_libraries};
use crate::terminal::{self, output_error};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    /// Write to this file instead of standard output. It appears only once it is complete.
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The format. Files and the disk go only in jsonl, and rdb is a dump that Redis 7.0 loads.
    #[arg(long, value_enum, ignore_case = true, default_value = "jsonl")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Jsonl,
    Rdb,
}

pub fn run(args: &Args) -> Result<()> {
    let vault = args.store.vault()?;
    let (exported, has_losses) = match args.output.as_deref().filter(|path| *path != Path::new("-"))
    {
        None if args.format == Format::Rdb && io::stdout().is_terminal() => {
            let cause = "a dump is not text. Name a file with --output, or pipe it to a program";
            return Err(Exit::Usage.because(cause).into());
        }
        None => write_all(vault.snapshot()?, args.format, io::stdout().lock())?,
        Some(path) => {
            let failed = || format!("cannot write {}", path.display());
            let draft = draft_of(path, &args.store.location).with_context(failed)?;
            let exported = write_all(vault.snapshot()?, args.format, draft.as_file())?;
            draft.as_file().sync_all().with_context(failed)?;
            draft.persist(path).map_err(io::Error::from).with_context(failed)?;
            File::open(folder_of(path)).and_then(|it| it.sync_all()).with_context(failed)?;
            exported
        }
    };
    terminal::say(format_args!("Exported {exported}."));
    let cause = "some values were lost when the store was damaged, and are left out. All the rest is \
                 exported. `tacit repair` lists them";
    if has_losses { Err(Exit::Loss.because(cause).into()) } else { Ok(()) }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

/// A file beside `path` that only its owner can read.
fn draft_of(path: &Path, store: &Location) -> Result<NamedTempFile> {
    ensure!(!store.contains(path), "it is inside the store, and an export is not encrypted");
    let replaceable = path.symlink_metadata().map_or(true, |found| found.is_file());
    ensure!(replaceable, "it is not a regular file");
    let folder = folder_of(path);
    Ok(tempfile::Builder::new().prefix("tacit-export-").suffix(".partial").tempfile_in(folder)?)
}

/// Returns what it has written, in words, and whether it had to leave out values that are lost.
fn write_all(snapshot: Snapshot, format: Format, out: impl Write) -> Result<(String, bool)> {
    terminal::warn_if_unpinned(snapshot.info().pinned, snapshot.info().last_written);
    let bar = terminal::progress("Reading the store", snapshot.info().buckets);
    let watcher = |_, done, total| {
        bar.set_length(total);
        bar.set_position(done);
    };
    let mut out = BufWriter::with_capacity(1 << 16, out);
    let (mut records, mut libraries, mut files) = (0, 0, FileCounts::default());
    let mut count = |portable: &Portable| {
        if !bar.is_finished() {
            bar.finish_and_clear();
        }
        records += u64::from(portable.starts_key());
        libraries += u64::from(matches!(portable, Portable::Library { .. }));
    };
    let has_losses = match format {
        Format::Jsonl => {
            let mut database = 0;
            let (image, lacks_records) = snapshot.export_with_files(&watcher, |portable| {
                count(&portable);
                match portable {
                    Portable::Database(next) => database = next,
                    _ => portable::write(&mut out, database, &portable).map_err(output_error)?,
                }
                anyhow::Ok(())
            })?;
            bar.finish_and_clear();
            if tacit_files::has_snapshots(&image) {
                terminal::warn(
                    "an export has the files as they are now. Only a backup has their snapshots",
                );
            }
            let lacks_values = tacit_files::export(&image, |item| {
                files.count(&item);
                portable::write_item(&mut out, &item).map_err(output_error)
            })?;
            lacks_records || lacks_values
        }
        Format::Rdb => {
            let mut dump = tacit_rdb::Writer::new(&mut out);
            let (image, lacks_records) = snapshot.export_with_files(&watcher, |portable| {
                count(&portable);
                dump.add(&portable).map_err(output_error)
            })?;
            bar.finish_and_clear();
            dump.finish().map_err(output_error)?;
            // The walk stops at the first file or disk, with an error that has no cause.
            let mut found = FileCounts::default();
            let walked = tacit_files::export(&image, |item| {
                found.count(&item);
                if found.names > 1 || found.has_disk {
                    Err(None::<tacit_db::Error>)
                } else {
                    Ok(())
                }
            });
            if walked.is_err() {
                terminal::warn(
                    "the store has files or a disk, which are left out, since a dump of Redis cannot \
                     hold them. An export without --format rdb has them",
                );
            }
            lacks_records
        }
    };
    out.flush().map_err(output_error)?;
    Ok((with_libraries(files.with_records(records), libraries), has_losses))
}
