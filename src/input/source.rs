//! A file, a pipe or a Redis server to import.

use std::fs::{DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, IsTerminal, Read, Seek};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use tacit_db::{Home, Portable};
use tacit_files::Item;
use tacit_pager::Spill;

use super::redis::{Address, Download, dump};
use super::{Rules, quoted};
use crate::portable::{FileCounts, Row};
use crate::terminal;

/// Input that can be read more than once.
pub struct Source<'a> {
    origin: Origin,
    path: &'a Path,
    pub name: String,
    rules: &'a Rules,
}

enum Origin {
    Text(File),
    Dump(File),
    Server(Download),
}

/// What one reading of the input found.
#[derive(Default)]
pub struct Pass {
    pub records: u64,
    pub libraries: u64,
    pub files: FileCounts,
    /// The records, the elements of those that are collections, and the names and inodes of files.
    pub entries: u64,
    pub key_bytes: u64,
    pub value_bytes: u64,
    pub digest: u64,
    pub notes: Vec<String>,
}

impl Pass {
    fn count_item(&mut self, item: &Item) {
        self.files.count(item);
        match item {
            Item::Data(.., data) => self.value_bytes += data.len() as u64,
            _ => self.entries += 2,
        }
    }

    fn count(&mut self, portable: &Portable) {
        self.records += u64::from(portable.starts_key());
        self.libraries += u64::from(matches!(portable, Portable::Library { .. }));
        let mut add = |(name, value): (usize, usize)| {
            self.entries += 1;
            self.key_bytes += name as u64;
            self.value_bytes += value as u64;
        };
        match portable {
            Portable::Record(record) => add((record.key.len(), record.value.len())),
            Portable::Library { name, code } => add((name.len(), code.len())),
            Portable::Part(part) => {
                let key = portable.starts_key().then_some((part.key.len(), 0));
                key.into_iter().chain(part.contents.sizes()).for_each(add);
            }
            _ => {}
        }
    }
}

impl<'a> Source<'a> {
    /// A server's data is fetched at once, and what does not fit in memory waits in `spill`.
    pub fn open(path: &'a Path, rules: &'a Rules, spill: &Spill) -> Result<Self> {
        let text = path.to_string_lossy();
        let (name, origin) = if Address::is_meant(&text) {
            let address = Address::parse(&text)?;
            let download = rules.check_none().and_then(|()| Download::from(&address, spill));
            (address.to_string(), download.map(Origin::Server))
        } else {
            let name = if text == "-" { "standard input".into() } else { text.into_owned() };
            let file = open_file(path).with_context(|| format!("cannot read {name}"))?;
            (name, recognise(file, path, rules))
        };
        let origin = origin.with_context(|| format!("nothing was imported from {name}"))?;
        Ok(Self { origin, path, name, rules })
    }

    /// What the numbers of its rows count.
    pub fn unit(&self) -> &'static str {
        if let Origin::Text(_) = self.origin { "line" } else { "entry" }
    }

    /// Where a row is, in words. Redis's data has no lines to go by.
    pub fn place(&self, line: u64, portable: &Portable) -> String {
        match (&self.origin, portable) {
            (Origin::Text(_), _) => format!("line {line}"),
            (_, Portable::Database(database)) => format!("database {database}"),
            (_, Portable::Library { name, .. }) => format!("library {}", quoted(name)),
            _ => format!("key {}", quoted(portable.key())),
        }
    }

    /// The same as [`Source::read_rows`], for what can hold only records.
    pub fn read(
        &self,
        action: &'static str,
        mut visit: impl FnMut(u64, Portable) -> Result<()>,
    ) -> Result<Pass> {
        self.read_rows(action, |line, row| match row {
            Row::Record(portable) => visit(line, portable),
            Row::Item(_) => bail!("line {line}: only a store can hold files or a disk"),
        })
    }

    /// Visits each row with the number of its line, under a progress bar.
    pub fn read_rows(
        &self,
        action: &'static str,
        mut visit: impl FnMut(u64, Row) -> Result<()>,
    ) -> Result<Pass> {
        let (mut pass, mut digest) = (Pass::default(), DefaultHasher::new());
        let mut take = |line, row: Row| {
            match &row {
                Row::Record(portable) => pass.count(portable),
                Row::Item(item) => pass.count_item(item),
            }
            row.hash(&mut digest);
            visit(line, row)
        };
        let mut entry = 0;
        let take_entry = |portable| {
            entry += 1;
            take(entry, Row::Record(portable))
        };
        let notes = match &self.origin {
            Origin::Text(file) => super::read(watched(file, action)?, self.path, self.rules, take)?,
            Origin::Dump(file) => {
                dump::read(watched(file, action)?, take_entry).map(|()| Vec::new())?
            }
            Origin::Server(download) => {
                download.read(&terminal::progress(action, download.bytes()), take_entry)?;
                download.notes.clone()
            }
        };
        Ok(Pass { digest: digest.finish(), notes, ..pass })
    }
}

/// A file from its start, under a progress bar.
fn watched(mut file: &File, action: &'static str) -> Result<impl Read> {
    file.rewind()?;
    Ok(terminal::progress(action, file.metadata()?.len()).wrap_read(file))
}

fn open_file(path: &Path) -> Result<File> {
    if path == Path::new("-") {
        ensure!(!io::stdin().is_terminal(), "it is a terminal. Name a file, or pipe one in");
        return spool(io::stdin().lock());
    }
    let file = File::open(path)?;
    let kind = file.metadata()?.file_type();
    ensure!(
        !(kind.is_dir() && path.ends_with("appendonlydir")),
        "it is the directory of an append-only file. {}",
        dump::FOR_APPEND_ONLY
    );
    ensure!(
        !kind.is_dir(),
        "it is a directory, which takes no flag for tables. The store comes first, and then the file"
    );
    if kind.is_file() { Ok(file) } else { spool(file) }
}

fn recognise(mut file: File, path: &Path, rules: &Rules) -> Result<Origin> {
    let mut start = Vec::new();
    file.rewind()?;
    (&file).take(dump::START_BYTES).read_to_end(&mut start).context("cannot read the file")?;
    if !dump::recognise(&start, path)? {
        return Ok(Origin::Text(file));
    }
    rules.check_none().map(|()| Origin::Dump(file))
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
