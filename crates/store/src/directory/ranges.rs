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

/// Returns whether it read all. If the page cache lacks the range, the kernel starts to fetch it.
#[cfg(target_os = "linux")]
pub fn read_if_cached(file: &File, into: &mut [u8], offset: u64) -> bool {
    let (len, flags) = (into.len(), rustix::io::ReadWriteFlags::NOWAIT);
    // The largest offset would mean the file's own position.
    offset != u64::MAX
        && rustix::io::preadv2(file, &mut [io::IoSliceMut::new(into)], offset, flags) == Ok(len)
}

#[cfg(not(target_os = "linux"))]
pub fn open_to_read(path: &Path) -> io::Result<File> {
    File::open(path)
}

#[cfg(not(target_os = "linux"))]
pub fn read_if_cached(_: &File, _: &mut [u8], _: u64) -> bool {
    false
}
