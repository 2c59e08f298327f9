//! Durable, exclusive creation of files under one root.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::io::Errno;

use super::spares::Spares;
use crate::{Error, Result, owner};

/// The folders that have all but a few of a store's bytes.
const LARGE: [&str; 4] = ["bucket", "log", "piece", PARTIAL];
/// The folder where a file is written before it gets its name.
const PARTIAL: &str = "partial";
/// How the names in that folder start.
const PARTIAL_PREFIX: &str = "tacit-";
/// A large file is synced in steps, so that a sync of the log never queues behind all of it.
const SYNC_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Files {
    root: PathBuf,
    spares: Arc<Spares>,
}

impl Files {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), spares: Arc::default() }
    }

    /// The same, but it keeps no deleted file for reuse.
    pub fn without_spares(root: &Path) -> Self {
        Self { root: root.to_owned(), spares: Spares::none().into() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn error(&self, action: &str, name: &str, error: &io::Error) -> Error {
        let message = || format!("cannot {action} {}: {error}", self.path(name).display());
        match error.kind() {
            ErrorKind::NotFound if self.root.is_dir() || action == "read" => {
                Error::NotFound(name.to_owned())
            }
            ErrorKind::PermissionDenied
            | ErrorKind::ReadOnlyFilesystem
            | ErrorKind::NotADirectory
            | ErrorKind::Unsupported
            | ErrorKind::StorageFull => Error::Refused(message()),
            _ => Error::Failed(message()),
        }
    }

    pub fn make_root(&self) -> Result<()> {
        let make = || {
            let root = std::path::absolute(&self.root)?;
            let missing = root.ancestors().take_while(|folder| !folder.exists()).count();
            fs::create_dir_all(&root)?;
            root.ancestors().skip(1).take(missing).try_for_each(sync)
        };
        make().map_err(|error| self.error("create", "", &error))
    }

    fn make_folder(&self, folder: &Path) -> io::Result<()> {
        if owner::make_folder(folder, 0o777)? { sync(&self.root) } else { Ok(()) }
    }

    /// The bytes of its own files, and those that are free on its file system.
    pub fn room(&self) -> Result<Option<u64>> {
        let disk = rustix::fs::statvfs(&self.root);
        let disk = disk.map_err(|error| self.error("measure", "", &error.into()))?;
        // A file may go at any moment, and a folder that cannot be read is not the store's.
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let is_own = |file: &fs::DirEntry| {
            let (name, is_digit) =
                (file.file_name(), |it: u8| it == b'-' || it.is_ascii_hexdigit());
            let name = name.to_string_lossy();
            name.starts_with(PARTIAL_PREFIX) || name.len() >= 16 && name.bytes().all(is_digit)
        };
        let files = LARGE.iter().flat_map(|folder| entries(&self.path(folder))).filter(is_own);
        let held: u64 = files.filter_map(|file| Some(file.metadata().ok()?.len())).sum();
        // Some network file systems report no size at all.
        Ok((disk.f_blocks > 0).then(|| held + disk.f_bavail.saturating_mul(disk.f_frsize)))
    }

    /// Creates a file whole and durably, unless its name is taken, and returns it open for writing.
    pub fn create(&self, name: &str, parts: &[&[u8]]) -> Result<File> {
        self.write(name, parts, false)
    }

    /// The same, and if it `replaces`, in place of any file of that name.
    pub fn write(&self, name: &str, parts: &[&[u8]], replaces: bool) -> Result<File> {
        let path = self.path(name);
        let folder = path.parent().unwrap_or(&self.root);
        let create = || {
            self.make_folder(&self.path(PARTIAL))?;
            self.make_folder(folder)?;
            let spare = self.spares.take(parts.iter().map(|part| part.len() as u64).sum());
            let mut file = spare.map_or_else(|| partial().tempfile_in(self.path(PARTIAL)), Ok)?;
            owner::inherit(file.as_file(), folder)?;
            for chunk in parts.iter().flat_map(|part| part.chunks(SYNC_BYTES)) {
                file.write_all(chunk)?;
                if chunk.len() == SYNC_BYTES {
                    file.as_file().sync_data()?;
                }
            }
            file.as_file().sync_data()?;
            let named = if replaces { file.persist(&path) } else { file.persist_noclobber(&path) };
            // A name that is taken may be from an earlier try that failed before this sync.
            sync(folder)?;
            named.map_err(|failed| explain_naming(failed.error))
        };
        // The spares may be what fills the disk.
        let created = create().inspect_err(|error: &io::Error| {
            if error.kind() == ErrorKind::StorageFull {
                self.spares.clear();
            }
        });
        created.map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => Error::Exists(name.to_owned()),
            // A new writer cleared the partial file away, or the volume is gone.
            ErrorKind::NotFound => {
                Error::Failed(format!("cannot write {}: {error}", path.display()))
            }
            _ => self.error("write", name, &error),
        })
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        match fs::remove_file(self.path(name)) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(self.error("delete", name, &error))
            }
            _ => Ok(()),
        }
    }

    /// Removes an object's name, and perhaps keeps its file for the next one of its size.
    pub fn retire(&self, name: &str) -> Result<()> {
        let path = self.path(name);
        let put_aside = || partial().make_in(self.path(PARTIAL), |spare| fs::rename(&path, spare));
        if self.spares.keep(&path, put_aside) { Ok(()) } else { self.remove(name) }
    }

    /// Removes the files that a crashed writer left half written.
    pub fn clear_partial(&self) -> Result<()> {
        let ours = format!("{PARTIAL}/{PARTIAL_PREFIX}");
        let names = self.list(PARTIAL)?;
        names.iter().filter(|name| name.starts_with(&ours)).try_for_each(|name| self.remove(name))
    }

    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        let names = fs::read_dir(self.path(folder)).and_then(|entries| {
            entries
                .map(|entry| Ok(format!("{folder}/{}", entry?.file_name().to_string_lossy())))
                .collect::<io::Result<Vec<_>>>()
        });
        let mut names = match names {
            Err(error) if error.kind() == ErrorKind::NotFound && self.root.is_dir() => Vec::new(),
            names => names.map_err(|error| self.error("list", folder, &error))?,
        };
        names.sort_unstable();
        Ok(names)
    }
}

/// A file gets its name by a rename that never replaces, or else by a hard link.
fn explain_naming(error: io::Error) -> io::Error {
    if !matches!(Errno::from_io_error(&error), Some(Errno::PERM | Errno::NOSYS | Errno::OPNOTSUPP))
    {
        return error;
    }
    let cause = format!(
        "{error}. This file system, like exFAT or FAT under FUSE, has neither hard links nor a rename \
         that never replaces, so two servers could destroy each other's data. Use ext4, XFS, Btrfs, \
         APFS or NFS, or the kernel's own driver for exFAT"
    );
    io::Error::new(ErrorKind::Unsupported, cause)
}

fn partial() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(PARTIAL_PREFIX).rand_bytes(16);
    builder
}

fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}
