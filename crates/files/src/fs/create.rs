//! Making files, with what they inherit from their directory.

use std::sync::atomic::Ordering;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
use rustix::io::Errno;
use tokio::time::Instant;

use super::names::{Target, alter, entry_key, find};
use super::{Entry, FileSystem, Mode};
use crate::acl::{ACCESS_ACL, Acl, DEFAULT_ACL};
use crate::error::require;
use crate::keys::{self, LINKABLE, Part, key};
use crate::step::Step;
use crate::{Inode, Kind, Result, Time, WriteBack};

const SETGID: u32 = 0o2000;
/// Programs that copy files set a new one's owner, mode and times within this time, one call for each.
const NEW_FOR: Duration = Duration::from_secs(5);

/// What a new file begins with.
#[derive(Clone, Copy, Default, BorshSerialize, BorshDeserialize)]
pub struct NewFile {
    /// Its kind and permissions, as in `st_mode`.
    pub mode: u32,
    /// Its owner.
    pub uid: u32,
    /// Its group, unless its directory passes its own on.
    pub gid: u32,
    /// The device, if it is one.
    pub device: u32,
    /// The permissions that it does not get, unless its directory has a default access control list.
    pub umask: u32,
}

impl NewFile {
    pub(super) fn inode(self, parent: u64, now: Time) -> Inode {
        let Self { mode, uid, gid, device, .. } = self;
        let times = Inode { accessed: now, modified: now, changed: now, ..Inode::default() };
        let inode = Inode { mode, uid, gid, device, links: 1, ..times };
        if inode.kind() == Kind::Directory { Inode { links: 2, parent, ..inode } } else { inode }
    }
}

/// Gives a new inode the permissions that its directory's default list allows, or else the umask.
fn inherit(
    step: &mut Step<'_>,
    (dir, ino): (u64, u64),
    inode: &mut Inode,
    umask: u32,
) -> Result<()> {
    let default = key(dir, Part::Xattr, DEFAULT_ACL);
    let Some(bytes) =
        step.keys.peek(&default)?.map(|_| step.keys.get(&default)).transpose()?.flatten()
    else {
        inode.mode &= !(umask & 0o777);
        return Ok(());
    };
    let acl = Acl::parse(&bytes);
    step.require(acl.is_ok(), Errno::INVAL)?;
    inode.mode &= acl.as_ref().map_or(0, Acl::permissions) | !0o777;
    let is_extended = acl.as_ref().map_or(true, Acl::is_extended);
    for (name, is_kept) in
        [(ACCESS_ACL, is_extended), (DEFAULT_ACL, inode.kind() == Kind::Directory)]
    {
        if is_kept {
            step.keys.set(&key(ino, Part::Xattr, name), bytes.clone())?;
            inode.xattrs += 1;
        }
    }
    Ok(())
}

/// The inode of a new file in a directory, which is not stored yet.
fn start(
    step: &mut Step<'_>,
    (dir, parent): (u64, Inode),
    ino: u64,
    new: NewFile,
    now: Time,
) -> Result<Inode> {
    let mut inode = new.inode(dir, now);
    step.keys.note_new(ino);
    if parent.mode & SETGID != 0 {
        inode.gid = parent.gid;
        inode.mode |= if inode.kind() == Kind::Directory { SETGID } else { 0 };
    }
    if inode.kind() != Kind::Symlink {
        inherit(step, (dir, ino), &mut inode, new.umask)?;
    }
    Ok(inode)
}

impl FileSystem {
    /// Makes a file of any kind. `contents` is a symbolic link's target, and otherwise empty.
    pub async fn make(
        &self,
        dir: u64,
        name: &[u8],
        new: NewFile,
        contents: Bytes,
    ) -> Result<Entry> {
        require(contents.len() as u64 <= self.page_size(), Errno::NAMETOOLONG)?;
        let (key, now) = (entry_key(dir, name)?, Time::now());
        self.keep_reserved_room(0).await?;
        let ino = self.0.next_ino.fetch_add(1, Ordering::Relaxed);
        let target = Target::new(ino, new.mode);
        let made = self.enter(move |step| {
            require(find(step, &key)?.is_none(), Errno::EXIST)?;
            let parent = alter(step, dir, target.links(), now)?;
            let mut inode = start(step, (dir, parent), ino, new, now)?;
            if !contents.is_empty() {
                (inode.size, inode.pages) = (contents.len() as u64, 1);
                step.keys.set(&keys::page(ino, 0), contents.clone())?;
            }
            step.keys.set_number(&key, target.0)?;
            Ok((ino, step.put_inode(ino, inode)?))
        });
        let made = made.await?;
        // Another site's sync knows only of its own writes.
        if self.0.mode == Mode::Own(WriteBack::Off) && target.kind() == Kind::RegularFile {
            self.0.nodes.lock().get(ino)?.is_new_until = Some(Instant::now() + NEW_FOR);
        }
        Ok(made)
    }

    /// Makes a file that has no name until it is linked, as for `O_TMPFILE`.
    pub async fn make_unnamed(&self, dir: u64, new: NewFile) -> Result<Entry> {
        self.keep_reserved_room(0).await?;
        let (ino, now) = (self.0.next_ino.fetch_add(1, Ordering::Relaxed), Time::now());
        require(!crate::is_in_snapshot(dir), Errno::ROFS)?;
        self.enter(move |step| {
            let parent = step.inode(dir)?;
            let inode = start(step, (dir, parent), ino, new, now)?;
            step.keys.set_number(&key(ino, Part::Orphan, b""), LINKABLE)?;
            Ok((ino, step.put_inode(ino, Inode { links: 0, ..inode })?))
        })
        .await
    }
}
