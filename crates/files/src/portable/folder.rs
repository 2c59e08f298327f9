//! Reading a tree on this machine's disk, as the items of an import.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use rustix::fs::{Dir, Mode, OFlags, SeekFrom, lgetxattr, llistxattr, major, minor, seek};
use rustix::io::Errno;
use tacit_db::Needs;

use super::{Contents, Description, Item};
use crate::pages::usual_size;
use crate::usage::{FILE_DIRECTORY_BYTES, PAGE_DIRECTORY_BYTES};
use crate::{Inode, Kind, Time};

const PIECE_BYTES: u64 = 1 << 20;
/// What a value adds to a block that it shares, and about how many can.
const SHARED_HEADER: u64 = 4;
const MOST_SHARERS: u64 = 64;
/// Linux's limit on an extended attribute, and on a list of their names.
const XATTR_BYTES: usize = 64 << 10;
#[cfg(target_os = "linux")]
const KEEP_ACCESS_TIME: OFlags = OFlags::NOATIME;
#[cfg(not(target_os = "linux"))]
const KEEP_ACCESS_TIME: OFlags = OFlags::empty();

/// A directory, and all that is below it. Symbolic links are not followed.
pub struct Folder(PathBuf);

/// How much a folder has.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    /// Its names, at any depth.
    pub names: u64,
    /// The bytes in its files, without holes.
    pub bytes: u64,
    /// The room that it takes in a store.
    pub needs: Needs,
}

/// One name of it.
struct Found {
    file: Description,
    open: Option<File>,
    names: Vec<Vec<u8>>,
    data: Vec<Range<u64>>,
}

fn time(seconds: i64, nanoseconds: i64) -> Time {
    Time(i128::from(seconds) * 1_000_000_000 + i128::from(nanoseconds))
}

fn changed() -> io::Error {
    io::Error::other("it changed while it was read. Stop what writes to it")
}

/// Returns too whether reading leaves its access time alone, which only its owner and root can ask for.
fn open(path: &Path) -> io::Result<(File, bool)> {
    // A name that has become a pipe must not hold the import up.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let open = |flags| rustix::fs::open(path, flags, Mode::empty()).map(File::from);
    match open(flags | KEEP_ACCESS_TIME) {
        Err(Errno::PERM) => Ok((open(flags)?, false)),
        opened => Ok((opened?, true)),
    }
}

/// The parts of a file that are not holes.
fn data_of(file: &File, size: u64) -> io::Result<Vec<Range<u64>>> {
    let mut parts = Vec::<Range<u64>>::new();
    loop {
        match seek(file, SeekFrom::Data(parts.last().map_or(0, |last| last.end))) {
            Ok(start) if start < size => {
                parts.push(start..seek(file, SeekFrom::Hole(start))?.clamp(start + 1, size));
            }
            Ok(_) | Err(Errno::NXIO) => return Ok(parts),
            Err(errno) => return Err(errno.into()),
        }
    }
}

fn xattrs_of(path: &Path, buffer: &mut [u8]) -> io::Result<Vec<(Bytes, Bytes)>> {
    let len = match llistxattr(path, &mut *buffer) {
        Err(Errno::NOTSUP) => 0,
        len => len?,
    };
    let names = buffer[..len].split(|&byte| byte == 0).filter(|name| !name.is_empty());
    let mut names: Vec<_> = names.map(Bytes::copy_from_slice).collect();
    names.sort_unstable();
    let with_value = |name: Bytes| {
        let len = lgetxattr(path, &name[..], &mut *buffer)?;
        Ok((name, Bytes::copy_from_slice(&buffer[..len])))
    };
    names.into_iter().map(with_value).collect()
}

fn names_in(directory: &File) -> io::Result<Vec<Vec<u8>>> {
    let entries = Dir::new(directory.try_clone()?)?;
    let names = entries.map(|entry| Ok(entry?.file_name().to_bytes().to_vec()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| name != b"." && name != b"..");
    names.sort_unstable();
    Ok(names)
}

fn look_at(path: &Path, stat: &Metadata, buffer: &mut [u8]) -> io::Result<Found> {
    let (kind, modified) =
        (Kind::from_raw_mode(stat.mode() as _), time(stat.mtime(), stat.mtime_nsec()));
    let (open, keeps_time) = match kind {
        Kind::RegularFile | Kind::Directory => open(path).map(|(it, keeps)| (Some(it), keeps))?,
        _ => (None, kind != Kind::Symlink),
    };
    // An access time that reading changes would make each try differ from the last.
    let accessed = if keeps_time { time(stat.atime(), stat.atime_nsec()) } else { modified };
    let (major, minor) = (major(stat.rdev() as _), minor(stat.rdev() as _));
    let mut file = Description {
        mode: stat.mode(),
        uid: stat.uid(),
        gid: stat.gid(),
        device: minor & 0xff | major << 8 | (minor & !0xff) << 12,
        times: [accessed, modified, time(stat.ctime(), stat.ctime_nsec())],
        xattrs: xattrs_of(path, buffer)?,
        ..Description::default()
    };
    let (mut names, mut data) = (Vec::new(), Vec::new());
    match (kind, &open) {
        (Kind::Directory, Some(open)) => names = names_in(open)?,
        (Kind::RegularFile, Some(open)) => {
            (file.size, data) = (stat.len(), data_of(open, stat.len())?)
        }
        (Kind::Symlink, _) => file.target = path.read_link()?.into_os_string().into_vec().into(),
        _ => {}
    }
    file.names = names.len() as u64;
    file.contents =
        Contents { stored: data.iter().map(|it| it.end - it.start).sum(), lost: Vec::new() };
    Ok(Found { file, open, names, data })
}

impl Folder {
    /// Names one.
    pub fn at(path: &Path) -> io::Result<Self> {
        path.canonicalize().map(Self)
    }

    /// Its path, with no symbolic link in it.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Looks at every name, and opens every file, for a store with blocks of this size.
    pub fn measure(&self, block_size: u32) -> io::Result<Totals> {
        let (block, mut totals) = (u64::from(block_size), Totals::default());
        let (page, inode) = (usual_size(block), Inode::default().encode().len() as u64);
        // Small values share blocks, and may leave a third of each empty.
        let room = |len: u64| match len + SHARED_HEADER {
            _ if len == 0 => 0,
            bytes if bytes <= block / 2 => (bytes * 3 / 2).max(block / MOST_SHARERS),
            _ => len.next_multiple_of(block),
        };
        let mut names = 0;
        self.visit(false, |item| {
            let Totals { bytes, needs, .. } = &mut totals;
            let (Item::File(path, _) | Item::Link(path, _)) = &item else {
                return io::Result::Ok(());
            };
            let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
            needs.directory += FILE_DIRECTORY_BYTES + name.len() as u64;
            names += u64::from(!name.is_empty());
            if let Item::File(
                _,
                Description { contents: Contents { stored, .. }, target, xattrs, .. },
            ) = item
            {
                *bytes += stored;
                needs.directory += stored / page * PAGE_DIRECTORY_BYTES;
                needs.capacity += stored / page * page + room(stored % page);
                needs.capacity += room(inode) + room(target.len() as u64);
                for (name, value) in xattrs {
                    needs.directory += PAGE_DIRECTORY_BYTES + name.len() as u64;
                    needs.capacity += room(value.len() as u64);
                }
            }
            Ok(())
        })?;
        Ok(Totals { names, ..totals })
    }

    /// Visits its items, depth first and by name.
    pub fn read<E: From<io::Error>>(
        &self,
        visit: impl FnMut(Item) -> Result<(), E>,
    ) -> Result<(), E> {
        self.visit(true, visit)
    }

    fn visit<E: From<io::Error>>(
        &self,
        reads_data: bool,
        mut visit: impl FnMut(Item) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut left, mut buffer) = (vec![Bytes::from_static(b"/")], vec![0; XATTR_BYTES]);
        let mut first_paths = HashMap::<(u64, u64), Bytes>::new();
        while let Some(inner) = left.pop() {
            let path = self.0.join(OsStr::from_bytes(&inner[1..]));
            let named =
                |error: io::Error| io::Error::new(error.kind(), format!("{path:?}: {error}"));
            let stat = path.symlink_metadata().map_err(named)?;
            if !stat.is_dir() && stat.nlink() > 1 {
                let first = first_paths.entry((stat.dev(), stat.ino())).or_insert(inner.clone());
                if *first != inner {
                    visit(Item::Link(inner, first.clone()))?;
                    continue;
                }
            }
            let Found { file, open, names, data } =
                look_at(&path, &stat, &mut buffer).map_err(named)?;
            visit(Item::File(inner.clone(), file))?;
            let folder = inner.strip_suffix(b"/").unwrap_or(&inner);
            left.extend(names.iter().rev().map(|name| Bytes::from([folder, b"/", name].concat())));
            let Some(open) = open.filter(|_| reads_data && stat.is_file()) else { continue };
            for Range { start, end } in data {
                for start in (start..end).step_by(PIECE_BYTES as usize) {
                    let mut piece = vec![0; PIECE_BYTES.min(end - start) as usize];
                    let is_short = |error: &io::Error| error.kind() == io::ErrorKind::UnexpectedEof;
                    let read = open.read_exact_at(&mut piece, start);
                    read.map_err(|it| named(if is_short(&it) { changed() } else { it }))?;
                    visit(Item::Data(Some(inner.clone()), start, piece.into()))?;
                }
            }
            let version = |it: &Metadata| (it.ino(), it.len(), it.mtime(), it.mtime_nsec());
            if version(&open.metadata().map_err(named)?) != version(&stat) {
                return Err(named(changed()).into());
            }
        }
        Ok(())
    }
}
