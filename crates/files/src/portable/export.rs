//! Walking the tree and the volume in a private copy of a store, which the store sees nothing of.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use bytes::Bytes;
use rangemap::RangeSet;
use tacit_db::{Error, Image, Result};

use super::{Contents, Description, Item};
use crate::fs::Target;
use crate::keys::{self, Between, Part, VOLUME, key};
use crate::pages::usual_size;
use crate::{Inode, Kind, ROOT};

/// A run of data is cut at multiples of this, so that it is the same for any page size.
const PIECE_BYTES: u64 = 1 << 20;
const EMPTY_FILE_MODE: u32 = 0o100_600;

struct Reader<'a> {
    image: &'a Image,
    page_size: u64,
    /// Whether a value has been left out, because it is lost and no line can say so.
    has_losses: bool,
}

/// One of an inode's keys.
struct Listed {
    /// What follows its letter.
    rest: Vec<u8>,
    number: u64,
    /// The length of its value, and whether that is lost.
    len: u64,
    is_lost: bool,
}

fn list(image: &Image, ino: u64, part: Part) -> Vec<Listed> {
    let (mut found, between) = (Vec::new(), Between::part(ino, part, b""));
    image.files().visit_within(between.bounds(), |key, number, len, is_lost| {
        found.push(Listed { rest: keys::rest(key).to_vec(), number, len: len as u64, is_lost });
    });
    found
}

fn unsound() -> Error {
    let cause =
        "the store's tree of files is not sound. `tacit salvage` makes a copy in which it is";
    Error::Refused(cause.to_owned())
}

impl Reader<'_> {
    fn value(&self, key: &[u8]) -> Result<Bytes> {
        self.image.file_value(key)?.ok_or_else(unsound)
    }

    /// A page that a repair has marked as lost becomes a range of lost bytes.
    fn contents(&self, ino: u64) -> Contents {
        let marks = list(self.image, ino, Part::Lost).into_iter();
        let mut lost: Vec<_> = marks.map(|mark| mark.number..keys::number(&mark.rest)).collect();
        let mut stored = 0;
        for Listed { rest, len, is_lost, .. } in list(self.image, ino, Part::Page) {
            let start = keys::number(&rest).saturating_mul(self.page_size);
            match is_lost {
                true => lost.push(start..start.saturating_add(len)),
                false => stored += len,
            }
        }
        let lost: RangeSet<u64> = lost.into_iter().filter(|range| !range.is_empty()).collect();
        Contents { stored, lost: lost.into_iter().collect() }
    }

    fn describe(&mut self, ino: u64) -> Result<(Description, Inode)> {
        let inode =
            Inode::decode(&self.value(&key(ino, Part::Inode, b""))?).map_err(|_| unsound())?;
        let Inode { mode, uid, gid, device, accessed, modified, changed, .. } = inode;
        let times = [accessed, modified, changed];
        let mut file = Description { mode, uid, gid, device, times, ..Description::default() };
        for Listed { rest: name, is_lost, .. } in list(self.image, ino, Part::Xattr) {
            self.has_losses |= is_lost;
            if !is_lost {
                let value = self.value(&key(ino, Part::Xattr, &name))?;
                file.xattrs.push((name.into(), value));
            }
        }
        match inode.kind() {
            // As in a salvage, a link with no target is left as an empty file.
            Kind::Symlink if self.contents(ino).stored == 0 => {
                (file.mode, self.has_losses) = (EMPTY_FILE_MODE, true);
            }
            Kind::Symlink => file.target = self.value(&keys::page(ino, 0))?,
            Kind::RegularFile => (file.size, file.contents) = (inode.size, self.contents(ino)),
            _ => {}
        }
        Ok((file, inode))
    }

    fn data<E: From<Error>>(
        &self,
        (ino, path): (u64, Option<&Bytes>),
        visit: &mut impl FnMut(Item) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let (mut start, mut run) = (0, Vec::new());
        let mut send = |start, run: Vec<u8>| match run.is_empty() {
            true => Ok(()),
            false => visit(Item::Data(path.cloned(), start, run.into())),
        };
        for kept in list(self.image, ino, Part::Page).into_iter().filter(|page| !page.is_lost) {
            let index = keys::number(&kept.rest);
            let mut at = index.checked_mul(self.page_size).ok_or_else(unsound)?;
            let mut page = self.value(&keys::page(ino, index))?;
            while !page.is_empty() {
                if at != start + run.len() as u64 || at % PIECE_BYTES == 0 {
                    send(std::mem::replace(&mut start, at), std::mem::take(&mut run))?;
                }
                let part = page.split_to(page.len().min((PIECE_BYTES - at % PIECE_BYTES) as usize));
                run.extend_from_slice(&part);
                at += part.len() as u64;
            }
        }
        send(start, run)
    }
}

/// Whether a store has snapshots, which an export leaves out.
pub fn has_snapshots(image: &Image) -> bool {
    !list(image, VOLUME, Part::Snapshot).is_empty()
}

/// Visits the tree, depth first and by name, and then the volume. Files with no name are left out.
/// Returns whether an extended attribute or a link's target is missing, because it is lost.
pub fn export<E: From<Error>>(
    image: &Image,
    mut visit: impl FnMut(Item) -> std::result::Result<(), E>,
) -> std::result::Result<bool, E> {
    let number = |part| list(image, VOLUME, part).first().map(|found| found.number);
    if number(Part::Reverting).is_some() {
        let cause = "a revert to a snapshot is not finished. Mounting the store finishes it";
        return Err(Error::Refused(cause.to_owned()).into());
    }
    let page_size =
        number(Part::PageSize).unwrap_or_else(|| usual_size(image.files().block_size()));
    let mut reader = Reader { image, page_size, has_losses: false };

    let has_tree = !list(image, ROOT, Part::Inode).is_empty();
    let mut left = Vec::from_iter(has_tree.then_some((Bytes::from_static(b"/"), ROOT)));
    // The first paths of the files that have more. A directory has none.
    let mut first_paths = HashMap::<u64, Option<Bytes>>::new();
    while let Some((path, ino)) = left.pop() {
        let Entry::Vacant(first) = first_paths.entry(ino) else {
            visit(Item::Link(path, first_paths[&ino].clone().ok_or_else(unsound)?))?;
            continue;
        };
        let ((mut file, inode), entries) = (reader.describe(ino)?, list(image, ino, Part::Entry));
        if inode.links > 1 {
            first.insert((inode.kind() != Kind::Directory).then(|| path.clone()));
        }
        file.names = entries.len() as u64;
        visit(Item::File(path.clone(), file))?;
        if inode.kind() == Kind::RegularFile {
            reader.data((ino, Some(&path)), &mut visit)?;
        }
        let folder = path.strip_suffix(b"/").unwrap_or(&path);
        left.extend(entries.into_iter().rev().map(
            |Listed { rest: name, number: target, .. }| {
                ([folder, b"/", &name].concat().into(), Target(target).ino())
            },
        ));
    }

    let (size, contents) = (number(Part::VolumeSize), reader.contents(VOLUME));
    if size.is_some() || contents != Contents::default() {
        visit(Item::Volume(size, contents))?;
        reader.data((VOLUME, None), &mut visit)?;
    }
    Ok(reader.has_losses)
}
