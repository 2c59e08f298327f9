//! The files and the volume as an export gives them, and an import takes them. Nothing in that form
//! depends on a store's page size, or on the numbers of its inodes.

mod export;
mod folder;
mod import;
mod upload;

use std::ops::Range;

use bytes::Bytes;

pub use self::export::{export, has_snapshots};
pub use self::folder::{Folder, Totals};
pub use self::import::{Destination, Importer};
pub use self::upload::Upload;
pub(crate) use self::upload::{MARKERS, discard_unfinished};
use crate::Time;

/// One piece of a tree or a volume. A directory comes before what is in it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Item {
    /// A file of any kind, under its first name. The top directory's path is `/`.
    File(Bytes, Description),
    /// Another name, and the path that the file came with.
    Link(Bytes, Bytes),
    /// The volume, with its size unless a salvage has lost that.
    Volume(Option<u64>, Contents),
    /// Some bytes of the file with this path, or of the volume, and where they start. They come in order,
    /// straight after it, and what they leave out is a hole.
    Data(Option<Bytes>, u64, Bytes),
}

/// All that is known of a file, but for its names and bytes.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Description {
    /// Its kind and permissions, as in `st_mode`.
    pub mode: u32,
    /// Its owner.
    pub uid: u32,
    /// Its group.
    pub gid: u32,
    /// The device, if it is one.
    pub device: u32,
    /// When it was last accessed, modified and changed.
    pub times: [Time; 3],
    /// The length of a regular file.
    pub size: u64,
    /// The number of names in a directory.
    pub names: u64,
    /// What a symbolic link leads to.
    pub target: Bytes,
    /// Its extended attributes, by name.
    pub xattrs: Vec<(Bytes, Bytes)>,
    /// What a regular file holds.
    pub contents: Contents,
}

/// What a file or the volume holds.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Contents {
    /// How many bytes of data follow.
    pub stored: u64,
    /// The bytes that were lost with a damaged part of the store, in order.
    pub lost: Vec<Range<u64>>,
}
