//! The directory that is mounted on.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tacit_files::Errno;

/// What `statfs` calls any FUSE file system.
#[cfg(target_os = "linux")]
const FUSE_MAGIC: u64 = 0x6573_5546;

/// A directory that can be mounted on.
pub struct MountPoint(PathBuf);

impl MountPoint {
    /// Checks a directory. If a process that died is still mounted there, it is unmounted.
    pub fn new(path: &Path) -> io::Result<Self> {
        let is_dead = |error: io::Error| Errno::from_io_error(&error) == Some(Errno::NOTCONN);
        if std::fs::File::open(path).is_err_and(is_dead) {
            detach(path)?;
        }
        let point = Self(path.canonicalize()?);
        if point.is_fuse_mount()? {
            return Err(io::Error::new(ErrorKind::ResourceBusy, "something is mounted there"));
        }
        if point.0.read_dir()?.next().is_some() {
            return Err(io::Error::new(
                ErrorKind::DirectoryNotEmpty,
                "it is not empty, and a mount would hide what is in it",
            ));
        }
        Ok(point)
    }

    /// Its path, with no symbolic link in it.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The device of what is there now, which tells one mount from another.
    #[cfg(target_os = "linux")]
    pub(crate) fn device(&self) -> io::Result<u64> {
        use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};
        // With these flags the kernel asks the file system nothing.
        let found = statx(CWD, &self.0, AtFlags::STATX_DONT_SYNC, StatxFlags::empty())?;
        Ok(makedev(found.stx_dev_major, found.stx_dev_minor))
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn device(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.dev())
    }

    fn is_fuse_mount(&self) -> io::Result<bool> {
        #[cfg(target_os = "linux")]
        if rustix::fs::statfs(&self.0)?.f_type as u64 != FUSE_MAGIC {
            return Ok(false);
        }
        Ok(self.device()? != self.0.join("..").metadata()?.dev())
    }
}

/// Unmounts, even if files are open.
pub(crate) fn detach(path: &Path) -> io::Result<()> {
    // Root needs no helper program.
    #[cfg(target_os = "linux")]
    if rustix::mount::unmount(path, rustix::mount::UnmountFlags::DETACH).is_ok() {
        return Ok(());
    }
    let output = Command::new("fusermount3").args(["-u", "-z", "--"]).arg(path).output()?;
    let cause = || io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned());
    output.status.success().then_some(()).ok_or_else(cause)
}

/// Fails if this user has no way to mount.
pub fn check_access() -> io::Result<()> {
    std::fs::File::options().read(true).write(true).open("/dev/fuse")?;
    if !rustix::process::geteuid().is_root() {
        Command::new("fusermount3").arg("--version").output()?;
    }
    Ok(())
}
