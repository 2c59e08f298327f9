//! What keys held before they were changed.
//!
//! The first write to a key after a snapshot renames the old record to a *past* key, which ends in that
//! snapshot's serial number. So a snapshot sees, for each key, the first past version whose number is
//! not below its own, and otherwise the key itself.

use crate::Result;
use crate::keys::{self, Between, Part, VOLUME, key};
use crate::step::{Keys, Meta};
use crate::stored::Raw;

/// The numbers of a past version that stands for no key, and for a value that a salvage has lost.
pub const ABSENT: u64 = u64::MAX;
pub const LOST: u64 = u64::MAX - 1;
/// A zero, which no name has, and the serial number.
const SUFFIX: usize = 5;

/// A snapshot, as a write needs to know it.
#[derive(Clone, Copy)]
pub struct Generation {
    pub serial: u32,
    /// Later inodes were made after it.
    pub last_ino: u64,
}

impl Generation {
    pub fn key(serial: u32) -> Vec<u8> {
        key(VOLUME, Part::Snapshot, &serial.to_be_bytes())
    }

    fn of((key, meta): (Vec<u8>, Meta)) -> Self {
        let serial = keys::rest(&key).first_chunk().copied().map_or(0, u32::from_be_bytes);
        Self { serial, last_ino: meta.word }
    }
}

pub fn latest(raw: &mut Raw<'_, '_>) -> Option<Generation> {
    raw.last(&Between::part(VOLUME, Part::Snapshot, b"")).map(Generation::of)
}

/// Oldest first.
pub fn generations(raw: &mut Raw<'_, '_>) -> Result<Vec<Generation>> {
    let all = raw.list(&Between::part(VOLUME, Part::Snapshot, b""), usize::MAX)?;
    Ok(all.into_iter().map(Generation::of).collect())
}

pub fn past_key(of: &[u8], serial: u32) -> Vec<u8> {
    key(VOLUME, Part::Past, &[of, &[0], &serial.to_be_bytes()].concat())
}

/// The key that a past version is of, and its serial number.
pub fn parse(past_key: &[u8]) -> (&[u8], u32) {
    match keys::rest(past_key).split_last_chunk::<SUFFIX>() {
        Some((of, &[_, a, b, c, d])) => (of, u32::from_be_bytes([a, b, c, d])),
        None => (&[], 0),
    }
}

/// One past version.
pub struct Version {
    pub of: Vec<u8>,
    pub serial: u32,
    pub meta: Meta,
}

impl Version {
    pub fn key(&self) -> Vec<u8> {
        past_key(&self.of, self.serial)
    }
}

/// The version that a snapshot sees in place of this key, if the key has changed since.
pub fn find(raw: &mut Raw<'_, '_>, of: &[u8], serial: u32) -> Result<Option<Version>> {
    let found = raw.list(&Between(past_key(of, serial), past_key(of, u32::MAX)), 1)?.pop();
    Ok(found.map(|(key, meta)| Version { of: of.to_vec(), serial: parse(&key).1, meta }))
}

/// The same for up to `most` of the keys in a range, in order.
pub fn changed(
    raw: &mut Raw<'_, '_>,
    between: &Between,
    serial: u32,
    most: usize,
) -> Result<Vec<Version>> {
    let (mut found, Between(first, end)) = (Vec::<Version>::new(), between);
    let all =
        Between(key(VOLUME, Part::Past, first), key(VOLUME, Part::Past, &[end, &[1][..]].concat()));
    raw.visit(&all, &mut |key, meta| {
        let (of, own) = parse(key);
        if own >= serial && between.contains(of) && found.last().is_none_or(|last| last.of != of) {
            found.push(Version { of: of.to_vec(), serial: own, meta });
        }
        found.len() < most
    })?;
    Ok(found)
}

/// Sets a key aside for the latest snapshot, unless that has been done.
pub fn preserve(raw: &mut Raw<'_, '_>, key: &[u8], latest: u32) -> Result<()> {
    if find(raw, key, latest)?.is_none() && !raw.rename(key, &past_key(key, latest))? {
        raw.set_number(&past_key(key, latest), ABSENT)?;
    }
    Ok(())
}

/// Whether a snapshot may show an inode that now has no name. Its keys then stay where they are.
pub fn holds_orphan(raw: &mut Raw<'_, '_>, ino: u64) -> Result<bool> {
    Ok(find(raw, &key(ino, Part::Orphan, b""), 0)?.is_some())
}

/// The past versions of all of an inode's keys.
pub fn of_inode(ino: u64) -> Between {
    let Between(first, end) = Between::all(ino);
    Between(key(VOLUME, Part::Past, &first), key(VOLUME, Part::Past, &end))
}
