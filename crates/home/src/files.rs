//! Reading and writing the small, private files of the trusted folder.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use tacit_log::{Error, Result};
use tacit_store::owner;

pub(crate) fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => bytes.map(Some).map_err(|error| Error::local("read", path, &error)),
    }
}

/// Makes a private folder and those above it, durably. If they `inherit`, each gets its parent's owner.
pub(crate) fn make_folders(folder: &Path, inherits: bool) -> io::Result<()> {
    let missing: Vec<_> = folder.ancestors().take_while(|folder| !folder.exists()).collect();
    for &new in missing.iter().rev() {
        match inherits {
            true => owner::make_folder(new, 0o700).map(drop)?,
            false => DirBuilder::new().recursive(true).mode(0o700).create(new)?,
        }
        new.parent().map_or(Ok(()), |parent| File::open(parent)?.sync_all())?;
    }
    Ok(())
}

/// Writes a file that only this user can read, whole and durably.
pub fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    write(path, bytes, false)
}

/// The same inside a trusted folder, whose owner gets the file even if root writes it.
pub(crate) fn write_in_home(path: &Path, bytes: &[u8]) -> Result<()> {
    write(path, bytes, true)
}

fn write(path: &Path, bytes: &[u8], inherits: bool) -> Result<()> {
    let write = || -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
        make_folders(folder, inherits)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        if inherits {
            owner::inherit(file.as_file(), folder)?;
        }
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        File::open(folder)?.sync_all()
    };
    write().map_err(|error| Error::local("write", path, &error))
}
