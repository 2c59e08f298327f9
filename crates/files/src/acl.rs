//! POSIX access control lists, in the form that Linux gives them as extended attributes.
//!
//! The kernel enforces them. Three entries of a file's list are also the bits of its mode, and there the
//! mode counts. So `chmod` need not touch the list.

use bytes::Bytes;
use rustix::io::Errno;

use crate::Result;
use crate::error::require;

/// The extended attribute that says who may use a file.
pub const ACCESS_ACL: &[u8] = b"system.posix_acl_access";
/// The one that a directory passes on to what is made in it.
pub const DEFAULT_ACL: &[u8] = b"system.posix_acl_default";

const VERSION: [u8; 4] = 2u32.to_le_bytes();
const OWNER: u16 = 0x01;
const GROUP: u16 = 0x04;
const MASK: u16 = 0x10;
const OTHERS: u16 = 0x20;

/// Each entry has a tag and permissions of two bytes, and a user's or group's number of four.
pub struct Acl(Vec<[u8; 8]>);

impl Acl {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let (entries, rest) = bytes.strip_prefix(&VERSION).ok_or(Errno::INVAL)?.as_chunks();
        let acl = Self(entries.to_vec());
        let is_whole = [OWNER, GROUP, OTHERS].iter().all(|&tag| acl.find(tag).is_some());
        require(rest.is_empty() && is_whole, Errno::INVAL).map(|()| acl)
    }

    fn find(&self, tag: u16) -> Option<usize> {
        self.0.iter().position(|entry| entry[..2] == tag.to_le_bytes())
    }

    /// The entries that a mode has too, each with the place of its bits there.
    fn shared_with_mode(&self) -> impl Iterator<Item = (usize, u32)> + use<> {
        let group = self.find(MASK).or(self.find(GROUP));
        let places = [(self.find(OWNER), 6), (group, 3), (self.find(OTHERS), 0)];
        places.into_iter().filter_map(|(at, shift)| Some((at?, shift)))
    }

    /// The lowest nine bits of the mode.
    pub fn permissions(&self) -> u32 {
        self.shared_with_mode().map(|(at, shift)| u32::from(self.0[at][2] & 7) << shift).sum()
    }

    /// Whether a mode cannot say as much.
    pub fn is_extended(&self) -> bool {
        self.0.len() > 3
    }

    /// The attribute of a file that has this mode.
    pub fn encode(mut self, mode: u32) -> Bytes {
        for (at, shift) in self.shared_with_mode() {
            self.0[at][2] = (mode >> shift & 7) as u8;
        }
        [&VERSION, self.0.as_flattened()].concat().into()
    }
}
