//! What Linux offers to make small reads of a file cheap.

use std::fs::File;
use std::io;
use std::path::Path;

/// Only a file's owner may spare the kernel its access time, which is a tenth of a small read's cost.
#[cfg(target_os = "linux")]
pub fn open_to_read(path: &Path) -> io::Result<File> {
    use std::os::unix::fs::OpenOptionsExt;

    let flags = rustix::fs::OFlags::NOATIME.bits().cast_signed();
    let file = File::options().read(true).custom_flags(flags).open(path);
    let file = file.or_else(|_| File::open(path))?;
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::Random).ok();
    Ok(file)
}

/// What came of a read that does not wait.
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub enum Cached {
    Read,
    /// The page cache lacks some of the range, and the kernel has started to fetch it.
    Coming,
    /// The file system has no such reads, or there is an error for a plain read to tell.
    Unknown,
}

#[cfg(target_os = "linux")]
pub fn read_if_cached(file: &File, into: &mut [u8], offset: u64) -> Cached {
    // The largest offset would mean the file's own position.
    if offset == u64::MAX {
        return Cached::Unknown;
    }
    let (len, flags) = (into.len(), rustix::io::ReadWriteFlags::NOWAIT);
    match rustix::io::preadv2(file, &mut [io::IoSliceMut::new(into)], offset, flags) {
        Ok(read) if read == len => Cached::Read,
        Ok(_) | Err(rustix::io::Errno::AGAIN) => Cached::Coming,
        Err(_) => Cached::Unknown,
    }
}

#[cfg(not(target_os = "linux"))]
pub fn open_to_read(path: &Path) -> io::Result<File> {
    File::open(path)
}

#[cfg(not(target_os = "linux"))]
pub fn read_if_cached(_: &File, _: &mut [u8], _: u64) -> Cached {
    Cached::Unknown
}
