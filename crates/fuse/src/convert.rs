//! The file system's types and results as the kernel's.

use fuser::{Errno, FileAttr, FileType, INodeNo, ReplyData, ReplyEmpty, ReplyXattr, TimeOrNow};
use tacit_files::{Entry, Error, Kind, Result, Time};

use crate::Owner;

pub fn errno(error: Error) -> Errno {
    Errno::from_i32(error.errno().raw_os_error())
}

pub fn kind(kind: Kind) -> FileType {
    match kind {
        Kind::Directory => FileType::Directory,
        Kind::Symlink => FileType::Symlink,
        Kind::Fifo => FileType::NamedPipe,
        Kind::Socket => FileType::Socket,
        Kind::CharacterDevice => FileType::CharDevice,
        Kind::BlockDevice => FileType::BlockDevice,
        Kind::RegularFile | Kind::Unknown => FileType::RegularFile,
    }
}

pub fn attributes(Entry { ino, inode }: Entry, page_size: u64, owner: Owner) -> FileAttr {
    FileAttr {
        ino: INodeNo(ino),
        size: inode.size,
        // The last page may be short, and then shares a block. With no block at all, tar would
        // take the file for one hole, although a mapping may have changed it.
        blocks: inode.pages.saturating_mul(page_size).max(1).min(inode.size).div_ceil(512),
        atime: inode.accessed.into(),
        mtime: inode.modified.into(),
        ctime: inode.changed.into(),
        crtime: inode.changed.into(),
        kind: kind(inode.kind()),
        perm: (inode.mode & 0o7777) as u16,
        nlink: inode.links,
        uid: owner.uid.unwrap_or(inode.uid),
        gid: owner.gid.unwrap_or(inode.gid),
        rdev: inode.device,
        blksize: page_size.next_power_of_two() as u32,
        flags: 0,
    }
}

pub fn time(time: TimeOrNow, now: Time) -> Time {
    match time {
        TimeOrNow::SpecificTime(time) => time.into(),
        TimeOrNow::Now => now,
    }
}

pub fn done(reply: ReplyEmpty, result: Result<()>) {
    match result {
        Ok(()) => reply.ok(),
        Err(error) => reply.error(errno(error)),
    }
}

pub fn data(reply: ReplyData, result: Result<Vec<u8>>) {
    match result {
        Ok(bytes) => reply.data(&bytes),
        Err(error) => reply.error(errno(error)),
    }
}

/// With no room, the caller asks only for the length.
pub fn sized(reply: ReplyXattr, room: u32, result: Result<Vec<u8>>) {
    match result {
        Ok(bytes) if room == 0 => reply.size(bytes.len() as u32),
        Ok(bytes) if bytes.len() > room as usize => reply.error(Errno::ERANGE),
        Ok(bytes) => reply.data(&bytes),
        Err(error) => reply.error(errno(error)),
    }
}
