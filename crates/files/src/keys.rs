//! The keys: an inode's number, a letter, and perhaps more. So one cut deletes all of a file.

use std::ops::Bound::{Excluded, Included};

/// The number under which the volume, the page size and the snapshots are kept. No inode has it.
pub const VOLUME: u64 = 0;

/// What a key holds.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Part {
    /// An import of a folder is not finished: how many writes it has made, and their digest.
    ImportCount = b'C',
    ImportDigest = b'D',
    /// A snapshot was deleted, and what only it needed may still be there.
    Sweeping = b'G',
    /// The first inode of an import that is not finished. No name leads to it, or to a later one.
    Importing = b'I',
    /// The serial number of the last snapshot that was ever taken.
    LastSerial = b'N',
    /// The serial number of a snapshot to which the tree has been reverted only in part.
    Reverting = b'R',
    /// With a snapshot's serial number: the highest inode that it can hold.
    Snapshot = b'S',
    /// With a name: the number and the kind of the inode that it names.
    Entry = b'd',
    Inode = b'i',
    /// With where some bytes end that a salvage could not save: where they start.
    Lost = b'l',
    /// With the id of a mount that may have locks on a shared store: its registration.
    Mount = b'm',
    /// With a snapshot's name: its time and its serial number.
    SnapshotName = b'n',
    /// The inode has no name, and goes once nothing uses it. With [`LINKABLE`] it never had one.
    Orphan = b'o',
    /// With the page's number.
    Page = b'p',
    /// No inode that has been deleted had a higher number. Another site may still know one.
    Retired = b'r',
    PageSize = b's',
    /// With another key, a zero and a serial number: what that key held in that snapshot.
    Past = b'u',
    VolumeSize = b'v',
    /// With a name.
    Xattr = b'x',
}

/// The number of an orphan that may still get a name.
pub const LINKABLE: u64 = 1;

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

/// The first key that comes after this one.
pub fn after(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

/// The keys from the first up to but not including the second.
#[derive(Clone)]
pub struct Between(pub Vec<u8>, pub Vec<u8>);

impl Between {
    /// All of an inode's keys.
    pub fn all(ino: u64) -> Self {
        Self(ino.to_be_bytes().into(), (ino + 1).to_be_bytes().into())
    }

    /// The keys of this inode and of all later ones.
    pub fn from_inode(ino: u64) -> Self {
        Self(ino.to_be_bytes().into(), u64::MAX.to_be_bytes().into())
    }

    pub fn only(key: &[u8]) -> Self {
        Self(key.to_vec(), after(key))
    }

    /// Those with the same inode and letter as `key`.
    pub fn siblings(key: &[u8]) -> Self {
        let letter = key.get(PREFIX - 1).copied().unwrap_or(0);
        let prefix = |letter| [&number(key).to_be_bytes()[..], &[letter]].concat();
        Self(prefix(letter), prefix(letter.saturating_add(1)))
    }

    /// Those with one letter, from `first` on.
    pub fn part(ino: u64, part: Part, first: &[u8]) -> Self {
        Self(key(ino, part, first), [&ino.to_be_bytes()[..], &[part as u8 + 1]].concat())
    }

    pub fn is_empty(&self) -> bool {
        self.0 >= self.1
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        &self.0[..] <= key && key < &self.1[..]
    }

    pub fn bounds(&self) -> (std::ops::Bound<&[u8]>, std::ops::Bound<&[u8]>) {
        (Included(&self.0), Excluded(&self.1))
    }
}
