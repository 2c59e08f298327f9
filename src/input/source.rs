//! A file or a pipe to import.

use std::fs::{DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, IsTerminal, Read, Seek};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use tacit_db::{Bytes, Home, Portable};
use tacit_files::Item;

use super::Rules;
use crate::portable::{FileCounts, Row};
use crate::terminal;

/// Input that can be read more than once.
pub struct Source<'a> {
    file: File,
    path: &'a Path,
    pub name: String,
    rules: &'a Rules,
}

/// What one reading of the input found.
#[derive(Default)]
pub struct Pass {
    pub records: u64,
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
        let key = Some(portable.key()).filter(|_| portable.starts_key());
        self.records += u64::from(key.is_some());
        let mut add = |name: Option<&Bytes>, value: Option<&Bytes>| {
            self.entries += u64::from(name.or(value).is_some());
            self.key_bytes += name.map_or(0, Bytes::len) as u64;
            self.value_bytes += value.map_or(0, Bytes::len) as u64;
        };
        match portable {
            Portable::Record(record) => add(key, Some(&record.value)),
            Portable::Part(part) => {
                add(key, None);
                part.contents.elements().into_iter().for_each(|(name, value)| add(name, value));
            }
            _ => add(key, None),
        }
    }
}

impl<'a> Source<'a> {
    pub fn open(path: &'a Path, rules: &'a Rules) -> Result<Self> {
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
        (&self.file).rewind()?;
        let bar = terminal::progress(action, self.file.metadata()?.len());
        let (mut pass, mut digest) = (Pass::default(), DefaultHasher::new());
        let notes = super::read(bar.wrap_read(&self.file), self.path, self.rules, |line, row| {
            match &row {
                Row::Record(portable) => pass.count(portable),
                Row::Item(item) => pass.count_item(item),
            }
            row.hash(&mut digest);
            visit(line, row)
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
