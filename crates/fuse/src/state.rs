//! What the requests of a mount share, and the replies that depend on it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use fuser::{
    FileHandle, FopenFlags, Generation, INodeNo, Notifier, OpenAccMode, OpenFlags, ReplyAttr,
    ReplyEntry,
};
use tacit_files::{Entry, Errno, Inode, Opened, Result, Tree};

use crate::convert::{self, errno};
use crate::handles::{Handles, Listing};

/// How long the kernel may believe a name or an attribute.
const TTL: Duration = Duration::from_secs(3600);
/// On a shared store it believes no name. So each open looks the file up, and learns its size anew.
const SHARED_ATTRIBUTE_TTL: Duration = Duration::from_secs(1);
/// An inode's number is not used again while the file system is mounted.
pub const GENERATION: Generation = Generation(0);

pub struct OpenFile {
    pub handle: Opened,
    pub may_write: bool,
}

pub struct State {
    pub fs: Tree,
    pub files: Handles<OpenFile>,
    pub directories: Handles<tokio::sync::Mutex<Listing>>,
    pub notifier: Arc<OnceLock<Notifier>>,
}

impl State {
    /// How long the kernel may believe an attribute, and a name.
    pub fn ttls(&self) -> (Duration, Duration) {
        if self.fs.is_shared() { (SHARED_ATTRIBUTE_TTL, Duration::ZERO) } else { (TTL, TTL) }
    }

    pub fn entry(&self, reply: ReplyEntry, result: Result<Entry>) {
        match result {
            Ok(entry) => {
                let (ttls, attributes) =
                    (self.ttls(), convert::attributes(entry, self.fs.page_size()));
                reply.entry_with_ttls(&ttls.0, &ttls.1, &attributes, GENERATION)
            }
            Err(error) => reply.error(errno(error)),
        }
    }

    pub fn attributes(&self, reply: ReplyAttr, INodeNo(ino): INodeNo, result: Result<Inode>) {
        match result {
            Ok(inode) => reply.attr(
                &self.ttls().0,
                &convert::attributes(Entry { ino, inode }, self.fs.page_size()),
            ),
            Err(error) => reply.error(errno(error)),
        }
    }

    pub fn open(&self, ino: u64, flags: OpenFlags) -> Result<(FileHandle, FopenFlags)> {
        let (handle, may_write) =
            (self.fs.open_file(ino)?, flags.acc_mode() != OpenAccMode::O_RDONLY);
        let kept =
            if handle.keeps_cache() { FopenFlags::FOPEN_KEEP_CACHE } else { FopenFlags::empty() };
        Ok((self.files.add(OpenFile { handle, may_write }), kept))
    }

    /// After a call that may or may not have happened, makes the kernel ask again about these
    /// inodes, or names in them. That waits for locks which the call holds until its reply.
    pub fn doubt<T>(&self, result: &Result<T>, subjects: &[(INodeNo, Option<&[u8]>)]) {
        if result.as_ref().is_err_and(|error| error.errno() == Errno::IO)
            && let Some(notifier) = self.notifier.get().cloned()
        {
            let subjects: Vec<_> =
                subjects.iter().map(|(ino, name)| (*ino, name.map(<[u8]>::to_vec))).collect();
            tokio::task::spawn_blocking(move || {
                for (ino, name) in subjects {
                    match name {
                        Some(name) => notifier.inval_entry(ino, OsStr::from_bytes(&name)).ok(),
                        None => notifier.inval_inode(ino, 0, 0).ok(),
                    };
                }
            });
        }
    }
}
