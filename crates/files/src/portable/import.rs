//! Checking the items of an export, and turning them into the keys of a bulk load.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use tacit_db::{Db, FileWrite};

use super::{Contents, Description, Item};
use crate::engine::transact;
use crate::fs::{CAPABILITY, Target};
use crate::keys::{self, Between, Part, VOLUME, key};
use crate::pages::usual_size;
use crate::snapshots::marker;
use crate::step::Keys;
use crate::stored::Raw;
use crate::{Inode, Kind, MAX_NAME_BYTES, MAX_SIZE, ROOT, lost};

/// Linux's limits.
const MAX_TARGET_BYTES: usize = 4095;
const MAX_XATTR_BYTES: usize = 64 << 10;
const LINE_IS_MISSING: &str = "A line may be missing, or the export cut short";

/// What is wrong with the items, in words that start with the line.
type Checked<T = ()> = Result<T, String>;

/// What a store has already.
#[derive(Clone, Copy)]
pub struct Destination {
    /// Whether its top directory has any name or extended attribute, or the tree a snapshot.
    pub has_files: bool,
    /// Whether anything has been written to its volume.
    pub has_volume: bool,
    volume_size: Option<u64>,
    page_size: u64,
    pub(super) last_ino: u64,
}

impl Destination {
    /// A new store with blocks of this size.
    pub fn empty(block_size: u32) -> Self {
        let ((has_files, has_volume, volume_size), last_ino) = (Default::default(), ROOT);
        let page_size = usual_size(block_size.into());
        Self { has_files, has_volume, volume_size, page_size, last_ino }
    }

    /// Looks at a store that nothing else is using, and deletes what an import of a folder has left
    /// unfinished there. It blocks.
    pub fn of(db: &Db) -> tacit_db::Result<Self> {
        transact(db, |stored| super::discard_unfinished(&mut stored.raw))?;
        Self::before_upload(db)
    }

    /// The same store as it was before such an import.
    pub(super) fn before_upload(db: &Db) -> tacit_db::Result<Self> {
        let empty = Self::empty(db.info().block_size);
        transact(db, move |stored| empty.as_in(&mut stored.raw))
    }

    fn as_in(self, raw: &mut Raw<'_, '_>) -> crate::Result<Self> {
        let unfinished = marker(raw, Part::Importing)?.and_then(|first| first.checked_sub(1));
        let last_ino = unfinished.map_or_else(|| raw.last_ino(), Ok)?;
        let mut first = |ino, part| {
            let found = raw.list(&Between::part(ino, part, b""), 1)?.pop();
            crate::Result::Ok(found.map(|(_, meta)| meta.word))
        };
        let (names, xattrs) = (first(ROOT, Part::Entry)?, first(ROOT, Part::Xattr)?);
        Ok(Self {
            has_files: names.or(xattrs).or(first(VOLUME, Part::Snapshot)?).is_some(),
            has_volume: first(VOLUME, Part::Page)?.or(first(VOLUME, Part::Lost)?).is_some(),
            volume_size: first(VOLUME, Part::VolumeSize)?,
            page_size: first(VOLUME, Part::PageSize)?.unwrap_or(self.page_size),
            last_ino,
        })
    }
}

/// A file whose inode is stored last, once its names and pages are counted.
struct Node {
    ino: u64,
    inode: Inode,
    line: u64,
    /// The names that it is said to hold, and those that have come.
    names: (u64, u64),
}

/// The file or volume whose data may come next.
struct Open {
    /// Its path, and its place among the nodes.
    file: Option<(Bytes, usize)>,
    ino: u64,
    line: u64,
    size: u64,
    /// The bytes that are said to follow, and those that have.
    stored: (u64, u64),
    /// Where the data so far ends, and the page that has its last byte.
    end: u64,
    page: Option<(u64, Vec<u8>)>,
}

/// It takes memory for every path, but not for data.
pub struct Importer {
    destination: Destination,
    nodes: Vec<Node>,
    paths: HashMap<Bytes, usize>,
    open: Option<Open>,
    has_volume: bool,
    writes: Vec<FileWrite>,
}

fn check(condition: bool, otherwise: &str) -> Checked {
    if condition { Ok(()) } else { Err(otherwise.to_owned()) }
}

fn is_name(name: &[u8]) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(&0)
}

impl Importer {
    /// The destination must have no volume if one is to come. If it has files, only the top directory
    /// may come, and is left out.
    pub fn new(destination: Destination) -> Self {
        let (nodes, paths, open, has_volume, writes) = Default::default();
        Self { destination, nodes, paths, open, has_volume, writes }
    }

    /// The writes for the item on this line.
    pub fn add(&mut self, line: u64, item: Item) -> Checked<Vec<FileWrite>> {
        if !matches!(item, Item::Data(..)) {
            self.close()?;
        }
        let added = match item {
            Item::File(..) if self.destination.has_files => Ok(()),
            Item::File(path, file) => self.add_file(line, path, file),
            Item::Link(path, first) => self.add_link(path, &first),
            Item::Volume(size, contents) => self.add_volume(line, size, contents),
            Item::Data(path, start, data) => self.add_data(path.as_ref(), start, &data),
        };
        added.map_err(|cause| format!("line {line}: {cause}"))?;
        Ok(std::mem::take(&mut self.writes))
    }

    /// The last writes.
    pub fn finish(mut self) -> Checked<Vec<FileWrite>> {
        self.close()?;
        let Destination { page_size, last_ino, .. } = self.destination;
        if self.has_volume || !self.nodes.is_empty() {
            self.writes.push(FileWrite::Number(key(VOLUME, Part::PageSize, b""), page_size));
            self.writes.push(FileWrite::Number(key(VOLUME, Part::Retired, b""), last_ino));
        }
        for Node { ino, inode, line, names: (said, found) } in self.nodes {
            if said != found {
                return Err(format!(
                    "line {line}: the directory has {said} names, and {found} follow. {LINE_IS_MISSING}"
                ));
            }
            self.writes.push(FileWrite::Value(key(ino, Part::Inode, b""), inode.encode()));
        }
        Ok(self.writes)
    }

    /// Gives a node this name, and returns the number of its directory.
    fn name(&mut self, path: Bytes, node: usize) -> Checked<u64> {
        let slash =
            path.iter().rposition(|&byte| byte == b'/').ok_or("a path must start with /")?;
        let (folder, name) = (&path[..slash.max(1)], &path[slash + 1..]);
        let is_plain = is_name(name) && name != b"." && name != b".." && !path.starts_with(b"//");
        check(is_plain, "a name must have 1 to 255 bytes and no NUL, and must not be . or ..")?;
        let (ino, inode) = (self.nodes[node].ino, self.nodes[node].inode);
        let folder = self.paths.get(folder).map(|&at| &mut self.nodes[at]);
        let folder = folder.filter(|it| it.inode.kind() == Kind::Directory);
        let folder = folder.ok_or("no earlier line has the directory that this is in")?;
        folder.names.1 += 1;
        folder.inode.links =
            folder.inode.links.saturating_add((inode.kind() == Kind::Directory).into());
        let entry = key(folder.ino, Part::Entry, name);
        self.writes.push(FileWrite::Number(entry, Target::new(ino, inode.mode).0));
        check(self.paths.insert(path, node).is_none(), "an earlier line has the same path")?;
        Ok(folder.ino)
    }

    fn add_file(&mut self, line: u64, path: Bytes, file: Description) -> Checked {
        let Description { mode, uid, gid, device, times, size, names, target, xattrs, contents } =
            file;
        let ([accessed, modified, changed], node) = (times, self.nodes.len());
        let mut inode =
            Inode { mode, uid, gid, device, accessed, modified, changed, ..Inode::default() };
        let (kind, is_top) = (inode.kind(), path == "/");
        let ino = if is_top { ROOT } else { self.destination.last_ino + node as u64 };
        let is_empty = size == 0 && contents == Contents::default();
        check(kind == Kind::RegularFile || is_empty, "only a regular file has a size or data")?;
        check(size <= MAX_SIZE, "the size must be below 8 EiB")?;
        check(
            (kind == Kind::Symlink) != target.is_empty(),
            "a symbolic link, and nothing else, has a target",
        )?;
        check(
            target.len() <= MAX_TARGET_BYTES && !target.contains(&0),
            "a target has up to 4,095 bytes, and no NUL",
        )?;
        (inode.links, inode.size) = (if kind == Kind::Directory { 2 } else { 1 }, size);
        if kind == Kind::Symlink {
            (inode.size, inode.pages) = (target.len() as u64, 1);
            self.writes.push(FileWrite::Value(keys::page(ino, 0), target));
        }
        let mut seen = HashSet::new();
        for (name, value) in xattrs {
            let fits = is_name(&name) && value.len() <= MAX_XATTR_BYTES;
            check(
                fits,
                "an extended attribute has a name of 1 to 255 bytes, and a value of up to 64 KiB",
            )?;
            self.writes.push(FileWrite::Value(key(ino, Part::Xattr, &name), value));
            (inode.xattrs, inode.has_capability) =
                (inode.xattrs + 1, inode.has_capability || name == CAPABILITY);
            check(seen.insert(name), "an extended attribute appears twice. Keep one")?;
        }
        self.nodes.push(Node { ino, inode, line, names: (names, 0) });
        let parent = if is_top {
            check(kind == Kind::Directory, "the path / must be a directory")?;
            check(
                self.paths.insert(path.clone(), node).is_none(),
                "an earlier line has the same path",
            )?;
            ROOT
        } else {
            self.name(path.clone(), node)?
        };
        self.nodes[node].inode.parent = if kind == Kind::Directory { parent } else { 0 };
        self.start(line, (ino, Some((path, node))), size, contents)
    }

    fn add_link(&mut self, path: Bytes, first: &[u8]) -> Checked {
        let &node =
            self.paths.get(first).ok_or("no earlier line has the file that this is a link to")?;
        let inode = &mut self.nodes[node].inode;
        check(inode.kind() != Kind::Directory, "a directory cannot have a second name")?;
        inode.links = inode.links.saturating_add(1);
        self.name(path, node).map(drop)
    }

    fn add_volume(&mut self, line: u64, size: Option<u64>, contents: Contents) -> Checked {
        check(!std::mem::replace(&mut self.has_volume, true), "a store has only one disk")?;
        check(
            size.is_none_or(|size| (1..=MAX_SIZE).contains(&size)),
            "a disk has from 1 byte to 8 EiB",
        )?;
        let larger = size.max(self.destination.volume_size);
        self.writes
            .extend(larger.map(|it| FileWrite::Number(key(VOLUME, Part::VolumeSize, b""), it)));
        self.start(line, (VOLUME, None), size.unwrap_or(MAX_SIZE), contents)
    }

    fn start(
        &mut self,
        line: u64,
        (ino, file): (u64, Option<(Bytes, usize)>),
        size: u64,
        Contents { stored, lost }: Contents,
    ) -> Checked {
        let mut end = 0;
        for range in lost {
            let is_next = end <= range.start && range.start < range.end && range.end <= MAX_SIZE;
            check(is_next, "lost ranges must be in order, and must neither be empty nor overlap")?;
            self.writes.push(FileWrite::Number(lost::key(ino, range.end), range.start));
            end = range.end;
        }
        self.open = Some(Open { file, ino, line, size, stored: (stored, 0), end: 0, page: None });
        Ok(())
    }

    fn add_data(&mut self, path: Option<&Bytes>, start: u64, data: &[u8]) -> Checked {
        let open = self.open.take().filter(|open| open.file.as_ref().map(|file| &file.0) == path);
        let mut open = open.ok_or("data must come straight after the line of its file or disk")?;
        let end = start.checked_add(data.len() as u64).filter(|&end| end <= open.size);
        check(start >= open.end, "the data is out of order, or overlaps that on the line before")?;
        (open.end, open.stored.1) =
            (end.ok_or("the data goes past the size")?, open.stored.1 + data.len() as u64);
        let (page_size, mut at, mut rest) = (self.destination.page_size, start, data);
        while !rest.is_empty() {
            let (index, within) = (at / page_size, (at % page_size) as usize);
            if open.page.as_ref().is_some_and(|page| page.0 != index) {
                self.store_page(&mut open);
            }
            let (part, page) = (
                rest.len().min(page_size as usize - within),
                &mut open.page.get_or_insert((index, Vec::new())).1,
            );
            page.resize(within, 0);
            page.extend_from_slice(&rest[..part]);
            (at, rest) = (at + part as u64, &rest[part..]);
        }
        self.open = Some(open);
        Ok(())
    }

    fn store_page(&mut self, open: &mut Open) {
        if let Some((index, page)) = open.page.take() {
            self.writes.push(FileWrite::Value(keys::page(open.ino, index), page.into()));
            open.file.iter().for_each(|file| self.nodes[file.1].inode.pages += 1);
        }
    }

    fn close(&mut self) -> Checked {
        let Some(mut open) = self.open.take() else { return Ok(()) };
        self.store_page(&mut open);
        let (line, (said, found)) = (open.line, open.stored);
        check(
            said == found,
            &format!(
                "line {line}: it has {said} bytes of data, and {found} follow. {LINE_IS_MISSING}"
            ),
        )
    }
}
