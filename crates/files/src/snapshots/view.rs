//! Reading snapshots. Their files have numbers of their own, whose high bits say which snapshot.
//!
//! A read names one key, as a read of the tree does, so the store cannot tell the two apart.

use bytes::Bytes;
use rustix::io::Errno;

use super::past::{self, ABSENT, Generation, LOST};
use super::{Label, SERIAL_BITS};
use crate::fs::Target;
use crate::keys::{self, Between, Part, VOLUME, key};
use crate::step::{Keys, Meta, Visitor};
use crate::stored::Raw;
use crate::{Error, Inode, Kind, ROOT, Result};

const INO_BITS: u32 = 36;
/// The directory that lists the snapshots.
pub const SNAPSHOTS: u64 = 1 << (INO_BITS + SERIAL_BITS);
const DIRECTORY: u32 = 0o40_000;
/// The changed keys that a visit takes in at a time.
const WINDOW: usize = 1024;

/// Whether an inode is in a snapshot, or is the directory that lists them. It cannot be changed.
pub fn is_in_snapshot(ino: u64) -> bool {
    ino >> INO_BITS != 0
}

fn within(serial: u32, ino: u64) -> u64 {
    u64::from(serial) << INO_BITS | ino
}

fn split(ino: u64) -> (u32, u64) {
    ((ino >> INO_BITS) as u32, ino & ((1 << INO_BITS) - 1))
}

fn with_number(key: &[u8], ino: u64) -> Vec<u8> {
    [&ino.to_be_bytes(), key.get(8..).unwrap_or_default()].concat()
}

/// An inode as it is shown under this number.
pub fn inode(ino: u64, stored: Inode) -> Inode {
    let (serial, own) = split(ino);
    if ino == SNAPSHOTS {
        // A count of 1 tells `find` that subdirectories are not counted.
        let (mode, links) = (DIRECTORY | 0o555, 1);
        Inode { mode, links, parent: ROOT, xattrs: 0, has_capability: false, ..stored }
    } else if serial == 0 || stored.kind() != Kind::Directory {
        stored
    } else {
        let parent = if own == ROOT { SNAPSHOTS } else { within(serial, stored.parent) };
        Inode { parent, ..stored }
    }
}

/// What a stored key holds, as a snapshot shows it.
fn shown(key: &[u8], meta: Meta, serial: u32) -> Meta {
    let word = match keys::is(key, Part::Entry) {
        true => Target(meta.word).moved(|ino| within(serial, ino)).0,
        false => meta.word,
    };
    Meta { word, ..meta }
}

fn shown_label(meta: Meta) -> Meta {
    Meta { word: Target::new(within(Label(meta.word).serial(), ROOT), DIRECTORY).0, len: 0 }
}

/// The snapshot that a key is in, which must still exist, and the same key in the tree.
fn locate(raw: &mut Raw<'_, '_>, key: &[u8]) -> Result<(u32, Vec<u8>)> {
    let (serial, ino) = split(keys::number(key));
    raw.peek(&Generation::key(serial))?.ok_or(Errno::STALE)?;
    Ok((serial, with_number(key, ino)))
}

/// The stored key that stands for one of a snapshot, and the snapshot.
fn resolve(raw: &mut Raw<'_, '_>, key: &[u8]) -> Result<(Vec<u8>, u32)> {
    let (serial, own) = locate(raw, key)?;
    Ok((past::find(raw, &own, serial)?.map_or(own, |version| version.key()), serial))
}

pub fn meta(raw: &mut Raw<'_, '_>, of: &[u8]) -> Result<Option<Meta>> {
    if keys::number(of) == SNAPSHOTS {
        let label = raw.meta(&key(VOLUME, Part::SnapshotName, keys::rest(of)))?;
        return Ok(label.filter(|_| keys::is(of, Part::Entry)).map(shown_label));
    }
    let (stored, serial) = resolve(raw, of)?;
    Ok(raw.meta(&stored)?.filter(|meta| meta.word != ABSENT).map(|meta| shown(of, meta, serial)))
}

pub fn get(raw: &mut Raw<'_, '_>, of: &[u8]) -> Result<Option<Bytes>> {
    if keys::number(of) == SNAPSHOTS {
        let root = raw.get(&key(ROOT, Part::Inode, b""))?;
        return Ok(root.filter(|_| keys::is(of, Part::Inode)));
    }
    let stored = resolve(raw, of)?.0;
    let value = raw.get(&stored)?;
    match raw.number(&stored)? {
        Some(ABSENT) => Ok(None),
        Some(LOST) => Err(Error::Lost),
        _ => Ok(value),
    }
}

/// The range must lie within one inode's keys of one letter.
pub fn visit(raw: &mut Raw<'_, '_>, between: &Between, visit: Visitor<'_>) -> Result<()> {
    let ino = keys::number(&between.0);
    if ino == SNAPSHOTS {
        let labels = Between::part(VOLUME, Part::SnapshotName, keys::rest(&between.0));
        return raw.visit(&labels, &mut |label, meta| {
            let entry = key(SNAPSHOTS, Part::Entry, keys::rest(label));
            between.contains(&entry) && visit(&entry, shown_label(meta))
        });
    }
    let (serial, first) = locate(raw, &between.0)?;
    let mut left = Between(first, with_number(&between.1, split(ino).1));
    let mut show = |key: &[u8], meta: Meta| {
        meta.word == ABSENT || visit(&with_number(key, ino), shown(key, meta, serial))
    };
    let mut goes_on = true;
    while goes_on && !left.is_empty() {
        let changed = past::changed(raw, &left, serial, WINDOW)?;
        let end = changed.get(WINDOW - 1).map_or(left.1.clone(), |last| keys::after(&last.of));
        let mut changed = changed.into_iter().peekable();
        raw.visit(&Between(left.0, end.clone()), &mut |key, meta| {
            while goes_on && let Some(earlier) = changed.next_if(|it| &it.of[..] < key) {
                goes_on = show(&earlier.of, earlier.meta);
            }
            let meta = changed.next_if(|it| it.of == key).map_or(meta, |version| version.meta);
            goes_on = goes_on && show(key, meta);
            goes_on
        })?;
        goes_on = goes_on && changed.all(|later| show(&later.of, later.meta));
        left.0 = end;
    }
    Ok(())
}
