//! `tacit import`. It reads its file twice: to check it, and then to load it.

use std::fs::{DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, IsTerminal, Read, Seek};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, ensure};
use tacit_db::{Bytes, Db, Error, Home, Portable};

use crate::input::{self, Repeats, Rules};
use crate::options::{Create, Store};
use crate::terminal::{self, count, size};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    /// A CSV, TSV or JSON Lines file, or - for standard input.
    file: PathBuf,
    #[command(flatten)]
    rules: Rules,
    #[command(flatten)]
    create: Create,
}

pub fn run(args: &Args) -> Result<()> {
    args.create.check()?;
    let vault = args.store.vault()?;
    let source = Source::open(&args.file, &args.rules)?;
    let checked = check(&source)?;
    checked.notes.iter().for_each(terminal::warn);

    let created = args.create.apply(&vault)?;
    let db = vault.open_patiently()?;
    if created {
        terminal::say(format_args!("Made a store at {}.", args.store.location));
        terminal::say_bucket_size(db.info());
        terminal::say_where_the_key_is(db.info());
    } else {
        args.create.warn_of_other_sizes(db.info());
    }
    terminal::warn_if_unpinned(db.info());

    let expired = load(&source, &checked, &db).map_err(|error| explain(error, &checked, &db))?;
    if expired > 0 {
        terminal::warn(format_args!("left out {} that had expired", count(expired, "record")));
    }
    terminal::say(format_args!("Imported {}.", count(checked.records - expired, "record")));
    db.close().context("the import is complete, but the store did not close cleanly")
}

/// Reads the whole file, and refuses it for a bad row or a repeat.
fn check(source: &Source<'_>) -> Result<Pass> {
    let mut repeats = Repeats::default();
    let pass = source.read("Checking", |line, portable| repeats.check(line, &portable));
    pass.with_context(|| format!("nothing was imported from {}", source.name))
}

/// Loads the file that was checked, and returns how many of its records had expired.
fn load(source: &Source<'_>, checked: &Pass, db: &Db) -> Result<u64> {
    #[expect(clippy::disallowed_methods, reason = "an expiry is a time on the wall clock")]
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
    let mut load = db.load();
    let mut expired = 0;
    let loaded = source.read("Importing", |_, portable| {
        if portable.expiry().is_some_and(|expiry| u128::from(expiry) <= now) {
            expired += u64::from(portable.starts_key());
            return Ok(());
        }
        Ok(load.add(portable)?)
    })?;
    ensure!(loaded.digest == checked.digest, "{} changed while it was read", source.name);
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
             {} of keys. The store holds {} in a capacity of {}, with a directory of {}. Make one \
             with a larger --capacity or --directory-size",
            count(checked.records, "record"),
            size(checked.value_bytes),
            size(checked.key_bytes),
            count(stats.keys, "record"),
            size(info.capacity),
            size(info.directory_budget),
        ),
        _ => error.context("nothing was imported"),
    }
}

/// Input that can be read more than once.
struct Source<'a> {
    file: File,
    path: &'a Path,
    name: String,
    rules: &'a Rules,
}

/// What one reading of the input found.
#[derive(Default)]
struct Pass {
    records: u64,
    key_bytes: u64,
    value_bytes: u64,
    digest: u64,
    notes: Vec<String>,
}

impl Pass {
    fn count(&mut self, portable: &Portable) {
        let key = Some(portable.key()).filter(|_| portable.starts_key());
        self.records += u64::from(key.is_some());
        let mut add = |name: Option<&Bytes>, value: Option<&Bytes>| {
            self.key_bytes += name.map_or(0, Bytes::len) as u64;
            self.value_bytes += value.map_or(0, Bytes::len) as u64;
        };
        match portable {
            Portable::Record(record) => add(key, Some(&record.value)),
            Portable::Part(part) => {
                add(key, None);
                part.contents.elements().into_iter().for_each(|(name, value)| add(name, value));
            }
        }
    }
}

impl<'a> Source<'a> {
    fn open(path: &'a Path, rules: &'a Rules) -> Result<Self> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "standard input".into() } else { path.display().to_string() };
        let open = || {
            if is_stdin {
                ensure!(
                    !io::stdin().is_terminal(),
                    "it is a terminal. Name a file, or pipe one in"
                );
                return spool(io::stdin().lock());
            }
            let file = File::open(path)?;
            let kind = file.metadata()?.file_type();
            ensure!(!kind.is_dir(), "it is a directory. The store comes first, and then the file");
            if kind.is_file() { Ok(file) } else { spool(file) }
        };
        let file = open().with_context(|| format!("cannot read {name}"))?;
        Ok(Self { file, path, name, rules })
    }

    /// Visits each record or part with the number of its line, under a progress bar.
    fn read(
        &self,
        action: &'static str,
        mut visit: impl FnMut(u64, Portable) -> Result<()>,
    ) -> Result<Pass> {
        (&self.file).rewind()?;
        let bar = terminal::progress(action, self.file.metadata()?.len());
        let (mut pass, mut digest) = (Pass::default(), DefaultHasher::new());
        let notes =
            input::read(bar.wrap_read(&self.file), self.path, self.rules, |line, portable| {
                pass.count(&portable);
                portable.hash(&mut digest);
                visit(line, portable)
            })?;
        Ok(Pass { digest: digest.finish(), notes, ..pass })
    }
}

/// Copies a pipe to a file with no name. It is plain text, so it goes in the trusted folder.
fn spool(mut pipe: impl Read) -> Result<File> {
    let home = Home::from_env()?;
    let mut copy = || -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(home.path())?;
        let mut file = tempfile::tempfile_in(home.path())?;
        io::copy(&mut pipe, &mut file)?;
        Ok(file)
    };
    copy().with_context(|| format!("a temporary copy in {} failed", home.path().display()))
}
