//! Making the files of a damaged store a sound tree again, and naming those that have lost something.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use bytes::Bytes;
use rangemap::RangeSet;
use tacit_db::{FileIndex, Image};

use crate::fs::{CAPABILITY, Target};
use crate::keys::{self, Between, Part, VOLUME, key};
use crate::portable::MARKERS;
use crate::snapshots::{SNAPSHOTS_NAME, past};
use crate::{Inode, Kind, MAX_SIZE, ROOT};

/// What a file or the volume has lost.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DamagedFile {
    /// Its path from the top, or `None` for the volume.
    pub path: Option<Vec<u8>>,
    /// The bytes that can no longer be read.
    pub bytes: Vec<Range<u64>>,
    /// Whether it has lost pages in places that are not known. None of its holes can be read then.
    pub has_holes: bool,
    /// Whether its owner, permissions and times are made up. Its length is then that of its pages.
    pub inode: bool,
    /// Whether it has lost extended attributes.
    pub xattrs: bool,
    /// Whether it has lost every name, and has been given one in the top directory.
    pub name: bool,
}

/// What the keys say of one inode.
#[derive(Default)]
struct Found {
    /// One of its names, with the directory that has it, and how many it has.
    name: Option<(u64, Vec<u8>, Target)>,
    names: u32,
    has_entries: bool,
    subdirectories: u32,
    pages: u64,
    /// The number and the length of its last page.
    last_page: Option<(u64, usize)>,
    /// The numbers of the pages that it has, and of those whose values are lost.
    kept_pages: RangeSet<u64>,
    lost_pages: BTreeSet<u64>,
    /// The bytes that an earlier salvage lost.
    lost_before: RangeSet<u64>,
    xattrs: u32,
    has_capability: bool,
    is_orphan: bool,
    /// Whether it has the volume's size.
    has_size: bool,
}

/// What the keys say of each inode, and the size of a page.
fn scan(files: FileIndex<'_>, lost: &[Bytes]) -> (BTreeMap<u64, Found>, u64) {
    let (mut all, mut page_size) = (BTreeMap::<u64, Found>::new(), None);
    files.visit(|key, word, len| {
        let (ino, rest) = (keys::number(key), keys::rest(key));
        let found = all.entry(ino).or_default();
        if keys::is(key, Part::Page) {
            let index = keys::number(rest);
            (found.pages, found.last_page) = (found.pages + 1, Some((index, len)));
            found.kept_pages.insert(index..index + 1);
        } else if keys::is(key, Part::Lost) && word < keys::number(rest) {
            found.lost_before.insert(word..keys::number(rest));
        } else if keys::is(key, Part::Xattr) {
            (found.xattrs, found.has_capability) =
                (found.xattrs + 1, found.has_capability || rest == CAPABILITY);
        } else if keys::is(key, Part::Orphan) {
            found.is_orphan = true;
        } else if keys::is(key, Part::VolumeSize) {
            found.has_size = true;
        } else if keys::is(key, Part::PageSize) {
            page_size = Some(word);
        } else if keys::is(key, Part::Entry) {
            let target = Target(word);
            found.has_entries = true;
            found.subdirectories += u32::from(target.kind() == Kind::Directory);
            let child = all.entry(target.ino()).or_default();
            child.names += 1;
            child.name.get_or_insert((ino, rest.to_vec(), target));
        }
    });
    for key in lost {
        let found = all.entry(keys::number(key)).or_default();
        found.lost_pages.extend(keys::is(key, Part::Page).then(|| keys::number(keys::rest(key))));
    }
    (all, page_size.unwrap_or_else(|| crate::pages::usual_size(files.block_size())))
}

/// The bytes of these pages, in a file of this size.
fn ranges(pages: &BTreeSet<u64>, (size, page): (u64, u64)) -> Vec<Range<u64>> {
    let pages: Vec<_> = pages.iter().copied().collect();
    let range = |run: &[u64]| run[0] * page..size.min((run[run.len() - 1] + 1) * page);
    pages.chunk_by(|a, b| a + 1 == *b).map(range).collect()
}

fn path(all: &BTreeMap<u64, Found>, ino: u64) -> Vec<u8> {
    let name = |ino: u64| all.get(&ino)?.name.as_ref();
    let names = std::iter::successors(name(ino), |inner| name(inner.0));
    let names: Vec<_> = names.take(all.len()).map(|name| &name.1[..]).collect();
    [b"/", &names.into_iter().rev().collect::<Vec<_>>().join(&b'/')[..]].concat()
}

/// What says that snapshots have lost something.
fn damaged_snapshots() -> DamagedFile {
    let path = Some([b"/", SNAPSHOTS_NAME].concat());
    DamagedFile { path, has_holes: true, ..DamagedFile::default() }
}

/// Has what snapshots have lost fail to be read. If it is not known what that is, they would show later
/// versions in its place, and so they are deleted. Returns whether they have lost anything.
fn repair_snapshots(image: &mut Image, lost: &[Bytes]) -> bool {
    let mut doubted = Vec::new();
    for part in [Part::Snapshot, Part::SnapshotName, Part::Reverting, Part::Past] {
        if image.has_unnamed_losses() {
            let all = Between::part(VOLUME, part, b"");
            image.files().visit_within(all.bounds(), |key, _, _, _| doubted.push(key.to_vec()));
        }
    }
    doubted.iter().for_each(|key| image.delete_file_key(key));
    let named: Vec<_> = lost.iter().filter(|key| keys::is(key, Part::Past)).collect();
    if !image.has_unnamed_losses() {
        named.iter().for_each(|key| image.set_file_number(key, past::LOST));
    }
    !doubted.is_empty() || !named.is_empty()
}

/// For a repair in place, after which the `lost` keys stay and fail to be read. Returns new values for
/// those that are inodes, which go to `owner`, and what each file has lost.
pub fn make_up_inodes(
    files: FileIndex<'_>,
    lost: &[Bytes],
    owner: (u32, u32),
) -> (Vec<(Bytes, Bytes)>, Vec<DamagedFile>) {
    let (all, page) = scan(files, lost);
    let lost_of = |part| -> BTreeSet<u64> {
        lost.iter().filter(|key| keys::is(key, part)).map(|key| keys::number(key)).collect()
    };
    let (inodes, xattrs) = (lost_of(Part::Inode), lost_of(Part::Xattr));
    let (mut made_up, mut damaged_files) = (Vec::new(), Vec::new());
    for (&ino, found) in &all {
        let size = found.last_page.map_or(0, |(index, len)| index * page + len as u64);
        if inodes.contains(&ino) {
            let mut inode = Inode { size, ..default_inode(ino, found, page, owner) };
            found.count_into(&mut inode, 0);
            made_up.push((key(ino, Part::Inode, b"").into(), inode.encode()));
        }
        let mut bytes = found.lost_before.clone();
        bytes.extend(
            ranges(&found.lost_pages, (size, page)).into_iter().filter(|it| !it.is_empty()),
        );
        let damaged = DamagedFile {
            bytes: bytes.into_iter().collect(),
            inode: inodes.contains(&ino),
            xattrs: xattrs.contains(&ino),
            ..DamagedFile::default()
        };
        if damaged != DamagedFile::default() && !found.is_orphan {
            damaged_files
                .push(DamagedFile { path: (ino != VOLUME).then(|| path(&all, ino)), ..damaged });
        }
    }
    damaged_files.extend(lost.iter().any(|key| keys::is(key, Part::Past)).then(damaged_snapshots));
    damaged_files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    (made_up, damaged_files)
}

impl Found {
    /// Makes an inode's counts agree with the keys. A directory has `adopted` so many others besides.
    fn count_into(&self, inode: &mut Inode, adopted: u32) {
        (inode.pages, inode.xattrs, inode.has_capability) =
            (self.pages, self.xattrs, self.has_capability);
        if inode.kind() != Kind::Directory {
            inode.links = self.names;
        } else if !self.is_orphan {
            inode.parent = self.name.as_ref().map_or(ROOT, |name| name.0);
            inode.links = 2 + self.subdirectories + adopted;
        }
    }
}

#[allow(clippy::useless_conversion, reason = "a mode has 16 bits on some systems")]
fn mode(kind: Kind, permissions: u32) -> u32 {
    u32::from(kind.as_raw_mode()) | permissions
}

/// The inode of a file that has lost its own. Only its owner may use it.
fn default_inode(ino: u64, found: &Found, page_size: u64, (uid, gid): (u32, u32)) -> Inode {
    let is_directory = found.has_entries || ino == ROOT;
    let unnamed = if is_directory { Kind::Directory } else { Kind::RegularFile };
    let kind = found.name.as_ref().map_or(unnamed, |name| name.2.kind());
    let permissions = if kind == Kind::Directory { 0o700 } else { 0o600 };
    let stored = found.last_page.map(|(index, len)| index * page_size + len as u64);
    let size =
        stored.max(found.lost_pages.last().map(|index| (index + 1) * page_size)).unwrap_or(0);
    Inode { mode: mode(kind, permissions), uid, gid, size, ..Inode::default() }
}

/// Makes the lost pages of a file unreadable, up to its `size`. If some are `unnamed`, that is every
/// page that it lacks.
fn mark_lost(image: &mut Image, ino: u64, found: &Found, (size, page): (u64, u64), unnamed: bool) {
    let pages: RangeSet<u64> = match unnamed {
        true => found.kept_pages.gaps(&(0..size.div_ceil(page))).collect(),
        false => found.lost_pages.iter().map(|&index| index..index + 1).collect(),
    };
    for bytes in pages.iter().map(|it| it.start * page..size.min(it.end * page)) {
        for new in found.lost_before.gaps(&bytes).filter(|_| !bytes.is_empty()) {
            image.set_file_number(&crate::lost::key(ino, new.end), new.start);
        }
    }
}

/// Deletes what an import of a folder has left unfinished, since a later try would skip what that has
/// lost. Returns the `lost` keys that were not part of it.
fn discard_import(image: &mut Image, lost: &[Bytes]) -> Vec<Bytes> {
    let (marker, mut first) = (Between::only(&key(VOLUME, Part::Importing, b"")), None);
    image.files().visit_within(marker.bounds(), |_, word, _, _| first = Some(word));
    let imported = first.filter(|&first| first > ROOT).map(Between::from_inode);
    let mut discarded = Vec::from(MARKERS.map(|part| key(VOLUME, part, b"")));
    if let Some(all) = &imported {
        image.files().visit_within(all.bounds(), |key, _, _, _| discarded.push(key.to_vec()));
    }
    discarded.iter().for_each(|key| image.delete_file_key(key));
    let others = lost.iter().filter(|key| imported.as_ref().is_none_or(|all| !all.contains(key)));
    others.cloned().collect()
}

/// Repairs the files in `image`, whose `lost` keys are gone. What lost its owner goes to `owner`.
pub fn repair(
    image: &mut Image,
    lost: &[Bytes],
    owner: (u32, u32),
) -> tacit_db::Result<Vec<DamagedFile>> {
    let lost = &discard_import(image, lost);
    let (mut all, page_size) = scan(image.files(), lost);
    let volume = all
        .remove(&VOLUME)
        .inspect(|_| image.set_file_number(&key(VOLUME, Part::PageSize, b""), page_size));
    // The volume keeps no count of its pages. One with a size or a page has been used.
    let volume = volume
        .filter(|found| found.has_size || found.pages > 0 || !found.lost_pages.is_empty())
        .map(|found| {
            let has_holes = image.has_unnamed_losses();
            mark_lost(image, VOLUME, &found, (MAX_SIZE, page_size), has_holes);
            DamagedFile {
                bytes: ranges(&found.lost_pages, (u64::MAX, page_size)),
                has_holes,
                ..DamagedFile::default()
            }
        });
    if !all.is_empty() {
        all.entry(ROOT).or_default();
    }

    let (mut damaged_files, mut adopted) = (Vec::new(), 0);
    // The top directory comes last, once all that it adopts is known.
    for (&ino, found) in all.iter_mut().rev() {
        let old = image.file_value(&key(ino, Part::Inode, b""))?;
        let old: Option<Inode> = old.and_then(|bytes| Inode::decode(&bytes).ok());
        let mut inode = old.unwrap_or_else(|| default_inode(ino, found, page_size, owner));
        let damaged = DamagedFile {
            path: None,
            bytes: ranges(&found.lost_pages, (inode.size, page_size)),
            has_holes: match old {
                Some(old) => old.pages > found.pages + found.lost_pages.len() as u64,
                None => image.has_unnamed_losses() && inode.size > 0,
            },
            inode: old.is_none(),
            xattrs: inode.xattrs > found.xattrs,
            name: found.names == 0 && !found.is_orphan && ino != ROOT,
        };
        // A link with no target is left as an empty file.
        if inode.kind() == Kind::Symlink && found.pages == 0 {
            (inode.mode, inode.size) = (mode(Kind::RegularFile, 0o600), 0);
        }
        mark_lost(image, ino, found, (inode.size, page_size), damaged.has_holes);
        let (target, is_directory) =
            (Target::new(ino, inode.mode), inode.kind() == Kind::Directory);
        if damaged.name {
            (found.name, found.names) =
                (Some((ROOT, format!("lost+found-{ino}").into(), target)), 1);
            adopted += u32::from(is_directory);
        }
        if let Some((parent, name, _)) = &found.name {
            image.set_file_number(&key(*parent, Part::Entry, name), target.0);
        }
        found.count_into(&mut inode, if ino == ROOT { adopted } else { 0 });
        if old != Some(inode) {
            image.set_file_value(&key(ino, Part::Inode, b""), inode.encode());
        }
        damaged_files.extend(
            (damaged != DamagedFile::default() && !found.is_orphan).then_some((ino, damaged)),
        );
    }

    let mut damaged_files: Vec<_> = damaged_files
        .into_iter()
        .map(|(ino, damaged)| DamagedFile { path: Some(path(&all, ino)), ..damaged })
        .collect();
    damaged_files.extend(repair_snapshots(image, lost).then(damaged_snapshots));
    damaged_files.extend(volume.filter(|volume| *volume != DamagedFile::default()));
    damaged_files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(damaged_files)
}
