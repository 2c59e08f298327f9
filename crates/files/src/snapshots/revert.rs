//! Making the tree what a snapshot shows.
//!
//! That takes many transactions. A marker stays until the last, and nothing else may use the tree
//! meanwhile. Each can be repeated, so after a crash they all run again. Later snapshots stay as they are.

use rustix::io::Errno;

use super::past::{self, ABSENT, Generation, LOST, Version};
use crate::keys::{self, Between, Part, VOLUME, key};
use crate::step::{Keys, Step};
use crate::stored::{Raw, Stored};
use crate::{Error, Inode, ROOT, Result, lost};

/// The keys that one transaction changes, and those that it looks through.
const CHANGED_AT_ONCE: usize = 256;
const SEEN_AT_ONCE: usize = 16_384;

/// A name that has changed, and its directory.
pub type Name = (u64, Vec<u8>);

/// What one transaction did: the names that it changed, and where the next goes on.
pub type Progress = (Vec<Name>, Option<Vec<u8>>);

/// The snapshot with this serial number, and the latest.
fn generations(raw: &mut Raw<'_, '_>, serial: u32) -> Result<(Generation, Generation)> {
    let last_ino = raw.peek(&Generation::key(serial))?.ok_or(Errno::NOENT)?.word;
    let own = Generation { serial, last_ino };
    Ok((own, past::latest(raw).unwrap_or(own)))
}

/// The keys from `from` on, of the inodes that a snapshot can hold.
fn held_by(own: Generation, from: &[u8]) -> Between {
    let first = ROOT.to_be_bytes();
    Between(from.max(&first).to_vec(), Between::all(own.last_ino).1)
}

/// Adds up the bytes that some of the work would copy, and says where to go on. It refuses a snapshot
/// that has lost an inode.
pub fn measure(raw: &mut Raw<'_, '_>, serial: u32, from: &[u8]) -> Result<(u64, Option<Vec<u8>>)> {
    let (own, latest) = generations(raw, serial)?;
    let changed = past::changed(raw, &held_by(own, from), serial, SEEN_AT_ONCE)?;
    if changed.iter().any(|it| it.meta.word == LOST && keys::is(&it.of, Part::Inode)) {
        return Err(Error::Lost);
    }
    let copied = changed.iter().filter(|it| it.serial < latest.serial);
    let next = changed.get(SEEN_AT_ONCE - 1).map(|last| keys::after(&last.of));
    Ok((copied.map(|it| it.meta.len as u64).sum(), next))
}

/// Sets the marker, and deletes the inodes that are newer than every snapshot.
pub fn begin(raw: &mut Raw<'_, '_>, serial: u32) -> Result<()> {
    let latest = generations(raw, serial)?.1;
    raw.set_number(&key(VOLUME, Part::Reverting, b""), serial.into())?;
    raw.delete_inodes_from(latest.last_ino + 1)
}

/// Gives some keys what they held.
pub fn restore(
    stored: &mut Stored<'_, '_>,
    serial: u32,
    from: &[u8],
    page: u64,
) -> Result<Progress> {
    let (own, latest) = generations(&mut stored.raw, serial)?;
    let changed = past::changed(&mut stored.raw, &held_by(own, from), serial, CHANGED_AT_ONCE)?;
    for version in &changed {
        match restore_one(stored, version, version.serial >= latest.serial) {
            Err(Error::Lost) => restore_lost(stored, &version.of, page)?,
            restored => restored?,
        }
    }
    let next = changed.get(CHANGED_AT_ONCE - 1).map(|last| keys::after(&last.of));
    let names = changed.iter().filter(|it| keys::is(&it.of, Part::Entry));
    Ok((names.map(|it| (keys::number(&it.of), keys::rest(&it.of).to_vec())).collect(), next))
}

/// A version that `is_last` moves back, since every snapshot that sees it then sees the key. Any other
/// is copied.
fn restore_one(stored: &mut Stored<'_, '_>, version: &Version, is_last: bool) -> Result<()> {
    let (Version { of, meta, .. }, past_key) = (version, version.key());
    match meta.word {
        LOST => return Err(Error::Lost),
        ABSENT => stored.delete(of)?,
        _ if keys::is(of, Part::Inode) => {
            // A copy in memory gives way only to a higher version.
            let old = Inode::decode(&stored.get(&past_key)?.unwrap_or_default())?;
            let now = stored.get(of).or_else(|error| unless_lost(error).map(|()| None))?;
            let version = now.map_or(Ok(old), |bytes| Inode::decode(&bytes))?.version;
            stored.set(of, Inode { version: version.max(old.version) + 1, ..old }.encode())?;
        }
        _ if is_last => return stored.raw.rename(&past_key, of).map(drop),
        _ if keys::is(of, Part::Page) || keys::is(of, Part::Xattr) => {
            let value = stored.get(&past_key)?.unwrap_or_default();
            stored.set(of, value)?;
        }
        word => stored.set_number(of, word)?,
    }
    if is_last { stored.delete(&past_key) } else { Ok(()) }
}

fn unless_lost(error: Error) -> Result<()> {
    if error == Error::Lost { Ok(()) } else { Err(error) }
}

/// A lost page cannot be read afterwards, and a lost extended attribute is gone. An inode stays as it is.
fn restore_lost(stored: &mut Stored<'_, '_>, of: &[u8], page: u64) -> Result<()> {
    if keys::is(of, Part::Inode) {
        tracing::error!("a snapshot has lost a file's attributes, and the file keeps its own");
        return Ok(());
    }
    stored.delete(of)?;
    if keys::is(of, Part::Page) {
        let start = keys::number(keys::rest(of)).saturating_mul(page);
        Step::run(stored, |step| {
            lost::add(step, keys::number(of), start..start.saturating_add(page))
        })?;
    }
    Ok(())
}

/// Makes orphans of some of the inodes that only later snapshots hold. The last removes the marker.
pub fn abandon_newer(stored: &mut Stored<'_, '_>, serial: u32, from: &[u8]) -> Result<Progress> {
    let Between(first, end) =
        Between::from_inode(generations(&mut stored.raw, serial)?.0.last_ino + 1);
    let (mut found, mut seen, mut next) = (Vec::new(), 0, None);
    stored.visit(&Between(from.max(&first).to_vec(), end), &mut |key, _| {
        seen += 1;
        if seen > SEEN_AT_ONCE || found.len() == CHANGED_AT_ONCE {
            next = Some(key.to_vec());
        } else if keys::is(key, Part::Entry) || keys::is(key, Part::Inode) {
            found.push(key.to_vec());
        }
        next.is_none()
    })?;
    let mut names = Vec::new();
    for found in found {
        let (ino, orphan) = (keys::number(&found), key(keys::number(&found), Part::Orphan, b""));
        if keys::is(&found, Part::Entry) {
            names.push((ino, keys::rest(&found).to_vec()));
            stored.delete(&found)?;
        } else if stored.peek(&orphan)?.is_none() {
            let unlinked = Step::run(stored, |step| step.update(ino, |inode| inode.links = 0));
            unlinked.map(drop).or_else(unless_lost)?;
            stored.set_number(&orphan, 0)?;
        }
    }
    if next.is_none() {
        stored.delete(&key(VOLUME, Part::Reverting, b""))?;
    }
    Ok((names, next))
}
