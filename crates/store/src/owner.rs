//! Who gets the files that root makes in another user's folder.
//!
//! Tacit's files are private. One that `sudo tacit` left to root would lock the folder's owner out.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown};
use std::path::Path;

use rustix::fs::{Mode, OFlags};

/// Gives a new file to the owner of its folder, if this process is root's.
pub fn inherit(file: &File, folder: &Path) -> io::Result<()> {
    if !rustix::process::geteuid().is_root() {
        return Ok(());
    }
    let (owner, own) = (folder.metadata()?, file.metadata()?);
    if owner.uid() == own.uid() || own.is_file() && own.nlink() > 1 {
        return Ok(());
    }
    match fchown(file, Some(owner.uid()), Some(owner.gid())) {
        // Root is not root on every file system, nor in every container.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
        changed => changed,
    }
}

/// Opens a file that is there only to be locked. A new one [`inherit`]s its owner.
pub fn open_lock(folder: &Path, name: &str) -> io::Result<File> {
    let path = folder.join(name);
    match File::create_new(&path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            File::options().append(true).open(&path)
        }
        new => new.and_then(|file| inherit(&file, folder).map(|()| file)),
    }
}

/// Makes a folder that [`inherit`]s its owner, and returns whether it is new.
pub fn make_folder(path: &Path, mode: u32) -> io::Result<bool> {
    match DirBuilder::new().mode(mode).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
        made => made?,
    }
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    inherit(&folder, path.parent().unwrap_or(path)).map(|()| true)
}
