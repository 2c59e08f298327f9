//! `tacit import`. It reads its file twice: to check it, and then to load it.

use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, ensure};
use tacit_db::{ALLOWANCE, Db, Error, Info, Portable, Settings, Vault};
use tacit_files::{Destination, Importer};

use super::import_destination::{HAS_FILES, open, say_pace};
use super::import_folder;
use crate::input::{Libraries, Pass, Repeats, Rules, Source};
use crate::mounting;
use crate::options::{Create, Store};
use crate::pace::{self, Pacing};
use crate::portable::{Row, with_libraries};
use crate::terminal::{self, count, size};

/// An import that its pace will keep going for this many seconds says so first.
const LONG_SECONDS: f64 = 10.0;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    /// A CSV, TSV or JSON Lines file, an export, a dump of Redis, a folder, - for standard input, or
    /// a Redis server as redis://HOST:PORT. With --create, files and a disk get blocks of 4KiB, as for a
    /// mount.
    file: PathBuf,
    #[command(flatten)]
    rules: Rules,
    #[command(flatten)]
    pace: Pacing,
    #[command(flatten)]
    create: Create,
}

pub fn run(args: &Args) -> Result<()> {
    args.create.check()?;
    args.pace.check()?;
    let vault = args.store.vault()?;
    let vault = args.pace.given(&vault)?.into_iter().fold(vault, Vault::with_temporary_pace);
    if args.file.is_dir() && args.rules.is_empty() {
        return import_folder::run(&vault, &args.file, &args.create);
    }
    let spill = vault.repository.home.spill_without_store();
    let source = Source::open(&args.file, &args.rules, &spill)?;
    let (checked, libraries) = check(&source, Repeats::new(&spill, source.unit()))?;
    checked.notes.iter().for_each(terminal::warn);

    let mut usual = Settings::default();
    if !checked.files.is_empty() {
        usual.block_size = mounting::BLOCK_SIZE;
    }
    let created = args.create.apply(&vault, &usual)?;
    let db = open(&vault, &args.create, created)?;
    libraries.check_against(&db).context("nothing was imported")?;
    say_pace(db.info(), "file");
    say_duration(db.info(), &checked);

    let expired = load(&source, &checked, &db).map_err(|error| explain(error, &checked, &db))?;
    if expired > 0 {
        terminal::warn(format_args!("left out {} that had expired", count(expired, "record")));
    }
    let imported = checked.files.with_records(checked.records - expired);
    terminal::say(format_args!("Imported {}.", with_libraries(imported, checked.libraries)));
    db.close().context("the import is complete, but the store did not close cleanly")
}

/// Reads the whole file, and refuses it for a bad row or a repeat.
fn check(source: &Source<'_>, mut repeats: Repeats) -> Result<(Pass, Libraries)> {
    let mut libraries = Libraries::default();
    let mut files = Importer::new(Destination::empty(mounting::BLOCK_SIZE));
    let pass = source.read_rows("Checking", |line, row| match row {
        Row::Record(Portable::Library { name, code }) => {
            libraries.add(&name, &code).with_context(|| format!("{} {line}", source.unit()))
        }
        Row::Record(portable) => repeats.check(line, &portable),
        Row::Item(item) => files.add(line, item).map(drop).map_err(anyhow::Error::msg),
    });
    let pass = repeats
        .finish(pass)
        .and_then(|pass| files.finish().map(|_| (pass, libraries)).map_err(anyhow::Error::msg));
    pass.with_context(|| format!("nothing was imported from {}", source.name))
}

/// Says how long it will take, if the pace is slow.
fn say_duration(info: &Info, checked: &Pass) {
    let now = pace::spelling(&info.pace);
    let Some(rung) = info.schedule.as_ref().and_then(|it| it.rungs.first()) else { return };
    let seconds = accesses(info, checked) as f64 / rung.rate();
    if seconds >= LONG_SECONDS {
        // It is only an estimate, so it is given in whole hours, minutes or tens of seconds.
        let unit = [3600.0, 60.0].into_iter().find(|unit| seconds >= 2.0 * unit).unwrap_or(10.0);
        let time = Duration::from_secs(((seconds / unit).round() * unit) as u64);
        terminal::say(format_args!(
            "At the pace `{now}` this will take roughly {}. To go faster in this run alone, give a \
             higher --rate, or --pace burst, which shows the store the file's size class.",
            humantime::format_duration(time)
        ));
    }
}

/// Each entry takes an access, and so do a block of a long value and each 100 bytes of long keys.
fn accesses(info: &Info, checked: &Pass) -> u64 {
    let blocks = checked.value_bytes / u64::from(info.block_size);
    checked.entries.max(blocks).max(checked.key_bytes / ALLOWANCE as u64)
}

/// Where the files and the disk go. Neither is ever merged with another, nor replaces one.
fn destination(checked: &Pass, db: &Db) -> Result<Destination> {
    if checked.files.is_empty() {
        return Ok(Destination::empty(mounting::BLOCK_SIZE));
    }
    let destination = Destination::of(db)?;
    ensure!(!(destination.has_files && checked.files.names > 1), HAS_FILES);
    ensure!(
        !(destination.has_volume && checked.files.has_disk),
        "the store has a disk already. Import into a new store, or trim all of that disk"
    );
    Ok(destination)
}

/// Loads the file that was checked, and returns how many of its records had expired.
fn load(source: &Source<'_>, checked: &Pass, db: &Db) -> Result<u64> {
    #[expect(clippy::disallowed_methods, reason = "an expiry is a time on the wall clock")]
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
    let (mut files, mut load) = (Importer::new(destination(checked, db)?), db.load());
    let mut expired = 0;
    let loaded = source.read_rows("Importing", |line, row| {
        let portable = match row {
            Row::Record(portable) => portable,
            Row::Item(item) => {
                let writes = files.add(line, item).map_err(anyhow::Error::msg)?;
                return Ok(writes.into_iter().try_for_each(|write| load.add_file_write(write))?);
            }
        };
        if portable.expiry().is_some_and(|expiry| u128::from(expiry) <= now) {
            expired += u64::from(portable.starts_key());
            return Ok(());
        }
        Ok(load.add(portable)?)
    })?;
    ensure!(loaded.digest == checked.digest, "{} changed while it was read", source.name);
    for write in files.finish().map_err(anyhow::Error::msg)? {
        load.add_file_write(write)?;
    }
    load.commit()?;
    Ok(expired)
}

/// Says what a failed load left behind, and what to do about it.
fn explain(error: anyhow::Error, checked: &Pass, db: &Db) -> anyhow::Error {
    let (info, stats) = (db.info(), db.stats());
    match error.downcast_ref() {
        Some(Error::Unknown(_)) => {
            error.context("either all of the file was imported or none. It is safe to repeat this")
        }
        Some(Error::Full) => anyhow!(
            "nothing was imported: the store would be full. The file has {} with {} of values and \
             {} of keys. The store holds {} in a capacity of {}, with a directory of {}. Enlarge \
             both with `tacit grow`",
            checked.files.with_records(checked.records),
            size(checked.value_bytes),
            size(checked.key_bytes),
            count(stats.keys, "record"),
            size(info.capacity),
            size(info.directory_budget),
        ),
        _ => error.context("nothing was imported"),
    }
}
