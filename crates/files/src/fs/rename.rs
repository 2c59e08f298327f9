//! Moving names.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use borsh::{BorshDeserialize, BorshSerialize};
use rustix::io::Errno;

use super::names::{Target, alter, drop_link, entry_key, expect, find};
use super::{FileSystem, NewFile};
use crate::error::require;
use crate::step::Step;
use crate::{Kind, ROOT, Result, Time};

/// What overlayfs takes for a deleted name: the character device 0.
const WHITEOUT: u32 = 0o20_000;

/// What a rename does if the new name is taken.
#[derive(Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Rename {
    /// It replaces that file.
    Replace,
    /// It fails.
    Refuse,
    /// The two change places. Both must exist.
    Exchange,
}

/// How a rename's transaction ended.
enum Renamed {
    /// With the inode that had the new name.
    Done(Option<Target>),
    /// It changed nothing, since this inode has writes that must be stored first.
    Unflushed(u64),
}

/// Checks that a directory does not move into itself. Each site's kernel knows only of its own moves.
fn check_outside(step: &mut Step<'_>, moved: Target, (from, mut to): (u64, u64)) -> Result<()> {
    // An inode that has not been fetched yet has no parent.
    while moved.kind() == Kind::Directory && to > ROOT && to != from {
        require(to != moved.ino(), Errno::INVAL)?;
        to = step.inode(to)?.parent;
    }
    Ok(())
}

fn place(step: &mut Step<'_>, key: &[u8], dir: u64, target: Target, now: Time) -> Result<()> {
    step.update(target.ino(), |inode| {
        inode.changed = now;
        inode.parent = if target.kind() == Kind::Directory { dir } else { 0 };
    })?;
    step.keys.set_number(key, target.0)
}

impl FileSystem {
    /// Moves a name. Each end is a directory and a name in it. With an owner for a `whiteout`, one takes
    /// the old name. Returns the number of a directory that it has replaced.
    pub async fn rename(
        &self,
        from: (u64, &[u8]),
        to: (u64, &[u8]),
        how: Rename,
        whiteout: Option<(u32, u32)>,
    ) -> Result<Option<u64>> {
        let keys = (entry_key(from.0, from.1)?, entry_key(to.0, to.1)?);
        let whiteout = whiteout.map(|(uid, gid)| {
            let ino = self.0.next_ino.fetch_add(1, Ordering::Relaxed);
            (ino, NewFile { mode: WHITEOUT, uid, gid, ..NewFile::default() })
        });
        self.keep_reserved_room(0).await?;
        let mut flushed = None;
        loop {
            match self.try_rename((from.0, to.0), keys.clone(), (how, whiteout), flushed).await? {
                Renamed::Unflushed(ino) => self.flush(*flushed.insert(ino)).await?,
                Renamed::Done(other) => {
                    let replaced = other.filter(|_| how == Rename::Replace);
                    return Ok(replaced.and_then(|other| self.release_unlinked(other)));
                }
            }
        }
    }

    /// A program that saves a file by a rename expects the old contents or the new after a crash. So what
    /// is buffered goes first, unless the file has just been `flushed`. Mere attributes go with the rename.
    async fn try_rename(
        &self,
        (from, to): (u64, u64),
        (old_key, new_key): (Vec<u8>, Vec<u8>),
        (how, whiteout): (Rename, Option<(u64, NewFile)>),
        flushed: Option<u64>,
    ) -> Result<Renamed> {
        let (shared, now) = (Arc::downgrade(&self.0), Time::now());
        self.run(move |step| {
            let (moved, other) =
                (find(step, &old_key)?.ok_or(Errno::NOENT)?, find(step, &new_key)?);
            let buffered =
                shared.upgrade().filter(|_| flushed != Some(moved.ino())).and_then(|it| {
                    let mut nodes = it.nodes.lock();
                    let node = nodes.get(moved.ino()).ok()?;
                    Some((node.changes?, node.patches.is_empty()))
                });
            match buffered {
                Some((changes, true)) => drop(step.update(moved.ino(), |it| changes.apply(it))?),
                Some(_) => return Ok(Renamed::Unflushed(moved.ino())),
                None => {}
            }
            let mut back = 0;
            match (how, other) {
                (Rename::Refuse, Some(_)) => return Err(Errno::EXIST.into()),
                (Rename::Exchange, None) => return Err(Errno::NOENT.into()),
                (_, Some(other)) if other == moved => return Ok(Renamed::Done(None)),
                (Rename::Exchange, Some(other)) => {
                    back = other.links();
                    check_outside(step, other, (to, from))?;
                    place(step, &old_key, from, other, now)?;
                }
                (_, replaced) => {
                    if let Some(replaced) = replaced {
                        expect(replaced, moved.kind() == Kind::Directory)?;
                        drop_link(step, replaced, now)?;
                    }
                    step.keys.delete(&old_key)?;
                }
            }
            check_outside(step, moved, (from, to))?;
            place(step, &new_key, to, moved, now)?;
            alter(step, from, back - moved.links(), now)?;
            alter(step, to, moved.links() - other.map_or(0, Target::links), now)?;
            if let Some((ino, new)) = whiteout {
                step.keys.note_new(ino);
                step.put_inode(ino, new.inode(from, now))?;
                step.keys.set_number(&old_key, Target::new(ino, new.mode).0)?;
            }
            Ok(Renamed::Done(other))
        })
        .await
    }
}
