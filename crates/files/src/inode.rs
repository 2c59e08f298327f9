//! What is known of a file, besides its names and contents.

use std::time::{Duration, SystemTime};

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
pub use rustix::fs::FileType as Kind;

const NANOS: i128 = 1_000_000_000;

/// A moment, in nanoseconds from the start of 1970.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    BorshSerialize,
    BorshDeserialize,
)]
pub struct Time(pub i128);

impl Time {
    /// The present.
    #[expect(clippy::disallowed_methods, reason = "files carry the time of day")]
    pub fn now() -> Self {
        SystemTime::now().into()
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self(match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(after) => after.as_nanos() as i128,
            Err(before) => -(before.duration().as_nanos() as i128),
        })
    }
}

impl From<Time> for SystemTime {
    fn from(Time(nanos): Time) -> Self {
        let (seconds, start) = ((nanos / NANOS).unsigned_abs() as u64, Self::UNIX_EPOCH);
        let distance = Duration::new(seconds, (nanos % NANOS).unsigned_abs() as u32);
        if nanos < 0 { start.checked_sub(distance) } else { start.checked_add(distance) }
            .unwrap_or(start)
    }
}

/// A file's attributes. Every inode is stored in the same number of bytes.
#[derive(Clone, Copy, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Inode {
    /// How often it has been stored, which tells the newer of two copies.
    pub(crate) version: u64,
    /// Its kind and permissions, as in `st_mode`.
    pub mode: u32,
    /// The number of its names. A directory counts its own `.`, and each subdirectory's `..`.
    pub links: u32,
    /// Its owner.
    pub uid: u32,
    /// Its group.
    pub gid: u32,
    /// The device, if it is one.
    pub device: u32,
    /// The number of its extended attributes.
    pub(crate) xattrs: u32,
    /// Whether `security.capability` is among them. The kernel asks for that before every write.
    pub(crate) has_capability: bool,
    /// Its length in bytes.
    pub size: u64,
    /// The pages that are stored.
    pub pages: u64,
    /// For a directory, the one that holds it.
    pub parent: u64,
    /// Only setting it changes it: a read does not.
    pub accessed: Time,
    /// When its contents last changed.
    pub modified: Time,
    /// When anything about it last changed.
    pub changed: Time,
}

impl Inode {
    /// What it is.
    pub fn kind(&self) -> Kind {
        Kind::from_raw_mode(self.mode as _)
    }

    pub(crate) fn decode(bytes: &[u8]) -> crate::Result<Self> {
        let malformed = |_| tacit_db::Error::Abandoned("an inode is malformed".to_owned());
        Ok(borsh::from_slice(bytes).map_err(malformed)?)
    }

    pub(crate) fn encode(&self) -> Bytes {
        crate::sites::encode(self).into()
    }

    pub(crate) fn touch(&mut self, now: Time) {
        (self.modified, self.changed) = (now, now);
    }
}

/// New values for some attributes.
#[derive(Clone, Copy, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Changes {
    /// The lowest twelve bits of the mode.
    pub permissions: Option<u32>,
    /// The owner.
    pub uid: Option<u32>,
    /// The group.
    pub gid: Option<u32>,
    /// The time of the last access.
    pub accessed: Option<Time>,
    /// The time of the last write.
    pub modified: Option<Time>,
    /// When these changes were made.
    pub at: Time,
}

impl Changes {
    /// These, on top of `earlier`.
    pub(crate) fn after(self, earlier: Self) -> Self {
        Self {
            permissions: self.permissions.or(earlier.permissions),
            uid: self.uid.or(earlier.uid),
            gid: self.gid.or(earlier.gid),
            accessed: self.accessed.or(earlier.accessed),
            modified: self.modified.or(earlier.modified),
            at: self.at,
        }
    }

    pub(crate) fn apply(&self, inode: &mut Inode) {
        inode.mode =
            self.permissions.map_or(inode.mode, |bits| inode.mode & !0o7777 | bits & 0o7777);
        inode.uid = self.uid.unwrap_or(inode.uid);
        inode.gid = self.gid.unwrap_or(inode.gid);
        inode.accessed = self.accessed.unwrap_or(inode.accessed);
        inode.modified = self.modified.unwrap_or(inode.modified);
        inode.changed = inode.changed.max(self.at);
    }
}
