//! The keys: an inode's number, a letter, and perhaps more. So one cut deletes all of a file.

use std::ops::Bound::{Excluded, Included};

/// The number under which the volume and the page size are kept. No inode has it.
pub const VOLUME: u64 = 0;

/// What a key holds.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Part {
    /// With a name: the number and the kind of the inode that it names.
    Entry = b'd',
    Inode = b'i',
    /// With where some bytes end that a salvage could not save: where they start.
    Lost = b'l',
    /// With the id of a mount that may have locks on a shared store: its registration.
    Mount = b'm',
    /// The inode has no name left, and goes once nothing uses it.
    Orphan = b'o',
    /// With the page's number.
    Page = b'p',
    /// No inode that has been deleted had a higher number. Another site may still know one.
    Retired = b'r',
    PageSize = b's',
    VolumeSize = b'v',
    /// With a name.
    Xattr = b'x',
}

const PREFIX: usize = 9;

pub fn key(ino: u64, part: Part, rest: &[u8]) -> Vec<u8> {
    [&ino.to_be_bytes()[..], &[part as u8], rest].concat()
}

pub fn page(ino: u64, index: u64) -> Vec<u8> {
    key(ino, Part::Page, &index.to_be_bytes())
}

/// The number that some bytes start with.
pub fn number(bytes: &[u8]) -> u64 {
    bytes.first_chunk().copied().map_or(0, u64::from_be_bytes)
}

/// Whether a key has this letter.
pub fn is(key: &[u8], part: Part) -> bool {
    key.get(PREFIX - 1) == Some(&(part as u8))
}

/// What follows a key's letter.
pub fn rest(key: &[u8]) -> &[u8] {
    key.get(PREFIX..).unwrap_or_default()
}

/// The keys from the first up to but not including the second.
pub struct Between(pub Vec<u8>, pub Vec<u8>);

impl Between {
    /// All of an inode's keys.
    pub fn all(ino: u64) -> Self {
        Self(ino.to_be_bytes().into(), (ino + 1).to_be_bytes().into())
    }

    /// Those with one letter, from `first` on.
    pub fn part(ino: u64, part: Part, first: &[u8]) -> Self {
        Self(key(ino, part, first), [&ino.to_be_bytes()[..], &[part as u8 + 1]].concat())
    }

    pub fn bounds(&self) -> (std::ops::Bound<&[u8]>, std::ops::Bound<&[u8]>) {
        (Included(&self.0), Excluded(&self.1))
    }
}
