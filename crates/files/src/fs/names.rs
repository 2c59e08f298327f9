//! Directories: finding, making, moving and removing names.

use std::sync::atomic::Ordering;

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
use rustix::io::Errno;
use tacit_db::Order;

use super::{Entry, FileSystem};
use crate::error::require;
use crate::keys::{self, Between, Part, key};
use crate::step::{Done, Step};
use crate::{Inode, Kind, MAX_NAME_BYTES, ROOT, Result, Time};

const SETGID: u32 = 0o2000;
const MOST_LINKS: u32 = i32::MAX as u32;

/// What a new file begins with.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct NewFile {
    /// Its kind and permissions, as in `st_mode`.
    pub mode: u32,
    /// Its owner.
    pub uid: u32,
    /// Its group, unless its directory passes its own on.
    pub gid: u32,
    /// The device, if it is one.
    pub device: u32,
}

impl NewFile {
    pub(super) fn inode(self, parent: u64, now: Time) -> Inode {
        let Self { mode, uid, gid, device } = self;
        let times = Inode { accessed: now, modified: now, changed: now, ..Inode::default() };
        let inode = Inode { mode, uid, gid, device, links: 1, ..times };
        if inode.kind() == Kind::Directory { Inode { links: 2, parent, ..inode } } else { inode }
    }
}

/// One name in a directory.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Listed {
    /// The name.
    pub name: Vec<u8>,
    /// Its inode's number.
    pub ino: u64,
    /// Its inode's kind, as in `st_mode`.
    pub mode: u32,
}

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

/// What a name leads to. It is a number in the key directory, so following it needs no read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Target(pub u64);

impl Target {
    pub fn new(ino: u64, mode: u32) -> Self {
        Self(ino << 4 | u64::from(mode >> 12 & 0xf))
    }

    pub fn ino(self) -> u64 {
        self.0 >> 4
    }

    fn mode(self) -> u32 {
        (self.0 as u32 & 0xf) << 12
    }

    pub fn kind(self) -> Kind {
        Kind::from_raw_mode(self.mode() as _)
    }

    /// What it adds to the links of the directory that holds it.
    fn links(self) -> i32 {
        (self.kind() == Kind::Directory).into()
    }
}

fn entry_key(dir: u64, name: &[u8]) -> Result<Vec<u8>> {
    require(name.len() <= MAX_NAME_BYTES, Errno::NAMETOOLONG)?;
    Ok(key(dir, Part::Entry, name))
}

fn find(step: &mut Step<'_, '_>, key: &[u8]) -> Result<Option<Target>> {
    Ok(step.keys.number(key)?.map(Target))
}

/// Notes that a directory's entries have changed.
fn alter(step: &mut Step<'_, '_>, dir: u64, links: i32, now: Time) -> Result<Inode> {
    let mut inode = step.inode(dir)?;
    step.require(inode.kind() == Kind::Directory, Errno::NOTDIR)?;
    step.require(inode.links > 0, Errno::NOENT)?;
    step.require(links <= 0 || inode.links < MOST_LINKS, Errno::MLINK)?;
    inode.links = inode.links.saturating_add_signed(links);
    inode.touch(now);
    step.put_inode(dir, inode)
}

/// Takes one name from an inode. An orphan's key is shorter than any entry's, so a full store has
/// room for it.
fn drop_link(step: &mut Step<'_, '_>, target: Target, now: Time) -> Result<()> {
    let (ino, is_directory, mut is_empty) = (target.ino(), target.kind() == Kind::Directory, true);
    step.keys.visit(Between::part(ino, Part::Entry, b"").bounds(), Order::Ascending, |_, _| {
        is_empty = false;
        false
    });
    require(is_empty, Errno::NOTEMPTY)?;
    let inode = step.update(ino, |inode| {
        inode.links = if is_directory { 0 } else { inode.links.saturating_sub(1) };
        inode.changed = now;
    })?;
    if inode.links == 0 {
        step.keys.set_number(&key(ino, Part::Orphan, b""), 0)?;
    }
    Ok(())
}

/// Checks that a file is not taken for a directory, nor the other way round.
fn expect(target: Target, is_directory: bool) -> Result<()> {
    let otherwise = if is_directory { Errno::NOTDIR } else { Errno::ISDIR };
    require((target.kind() == Kind::Directory) == is_directory, otherwise)
}

/// Checks that a directory does not move into itself. Each site's kernel knows only of its own moves.
fn check_outside(step: &mut Step<'_, '_>, moved: Target, (from, mut to): (u64, u64)) -> Result<()> {
    // An inode that has not been fetched yet has no parent.
    while moved.kind() == Kind::Directory && to > ROOT && to != from {
        require(to != moved.ino(), Errno::INVAL)?;
        to = step.inode(to)?.parent;
    }
    Ok(())
}

fn place(step: &mut Step<'_, '_>, key: &[u8], dir: u64, target: Target, now: Time) -> Result<()> {
    step.update(target.ino(), |inode| {
        inode.changed = now;
        inode.parent = if target.kind() == Kind::Directory { dir } else { 0 };
    })?;
    Ok(step.keys.set_number(key, target.0)?)
}

impl FileSystem {
    /// [`FileSystem::list`] gives this many names, unless they are the last.
    pub const LISTED_AT_ONCE: usize = 4096;

    /// Runs a transaction that leads to an inode, and counts a use of that.
    async fn enter(
        &self,
        code: impl Fn(&mut Step<'_, '_>) -> Result<(u64, Inode)> + Send + Sync + 'static,
    ) -> Result<Entry> {
        let stamp = self.0.nodes.lock().stamp();
        let done = self.0.executor.run(code).await;
        let ino = {
            let mut nodes = self.0.nodes.lock();
            done.iter().for_each(|Done { result, .. }| nodes.acquire(result.0, result.1, stamp));
            nodes.learn(&done, stamp);
            done?.result.0
        };
        let inode = self.attributes(ino).await.inspect_err(|_| self.forget(ino, 1))?;
        Ok(Entry { ino, inode })
    }

    /// Counts a use of an inode that is known by its number alone.
    pub(crate) async fn acquire(&self, ino: u64) -> Result<()> {
        if self.0.nodes.lock().get(ino).map(|node| node.uses += 1).is_ok() {
            return Ok(());
        }
        match self.enter(move |step| Ok((ino, step.inode(ino)?))).await {
            Err(error) if error.errno() == Errno::NOENT => Err(Errno::STALE.into()),
            entered => entered.map(drop),
        }
    }

    /// Follows a name.
    pub async fn look_up(&self, dir: u64, name: &[u8]) -> Result<Entry> {
        let key = entry_key(dir, name)?;
        self.enter(move |step| {
            let ino = find(step, &key)?.ok_or(Errno::NOENT)?.ino();
            Ok((ino, step.inode(ino)?))
        })
        .await
    }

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
        self.enter(move |step| {
            require(find(step, &key)?.is_none(), Errno::EXIST)?;
            let (parent, mut inode) = (alter(step, dir, target.links(), now)?, new.inode(dir, now));
            if parent.mode & SETGID != 0 {
                inode.gid = parent.gid;
                inode.mode |= if inode.kind() == Kind::Directory { SETGID } else { 0 };
            }
            if !contents.is_empty() {
                (inode.size, inode.pages) = (contents.len() as u64, 1);
                step.keys.set(&keys::page(ino, 0), contents.clone())?;
            }
            step.keys.set_number(&key, target.0)?;
            Ok((ino, step.put_inode(ino, inode)?))
        })
        .await
    }

    /// Gives a file another name.
    pub async fn link(&self, ino: u64, dir: u64, name: &[u8]) -> Result<Entry> {
        let (key, now) = (entry_key(dir, name)?, Time::now());
        self.keep_reserved_room(0).await?;
        self.enter(move |step| {
            require(find(step, &key)?.is_none(), Errno::EXIST)?;
            alter(step, dir, 0, now)?;
            let inode = step.inode(ino)?;
            step.require(inode.kind() != Kind::Directory, Errno::PERM)?;
            step.require(inode.links > 0, Errno::NOENT)?;
            step.require(inode.links < MOST_LINKS, Errno::MLINK)?;
            step.keys.set_number(&key, Target::new(ino, inode.mode).0)?;
            Ok((ino, step.put_inode(ino, Inode { links: inode.links + 1, changed: now, ..inode })?))
        })
        .await
    }

    /// Removes the name of a file, or of an empty directory.
    pub async fn remove(&self, dir: u64, name: &[u8], is_directory: bool) -> Result<()> {
        let (key, now) = (entry_key(dir, name)?, Time::now());
        let removed = self.run(move |step| {
            let target = find(step, &key)?.ok_or(Errno::NOENT)?;
            expect(target, is_directory)?;
            drop_link(step, target, now)?;
            alter(step, dir, -target.links(), now)?;
            step.keys.delete(&key)?;
            Ok(target.ino())
        });
        removed.await.map(|ino| self.release_unlinked(ino))
    }

    /// Moves a name. Each end is a directory and a name in it.
    pub async fn rename(&self, from: (u64, &[u8]), to: (u64, &[u8]), how: Rename) -> Result<()> {
        let (old_key, new_key) = (entry_key(from.0, from.1)?, entry_key(to.0, to.1)?);
        let (from, to, now) = (from.0, to.0, Time::now());
        self.keep_reserved_room(0).await?;
        // A program that saves a file this way expects the old contents or the new after a crash.
        let sought = old_key.clone();
        if !self.0.nodes.lock().dirty.is_empty()
            && let Some(moved) = self.run(move |step| find(step, &sought)).await?
        {
            self.flush(moved.ino()).await?;
        }
        let renamed = self.run(move |step| {
            let (moved, other) =
                (find(step, &old_key)?.ok_or(Errno::NOENT)?, find(step, &new_key)?);
            let mut back = 0;
            match (how, other) {
                (Rename::Refuse, Some(_)) => return Err(Errno::EXIST.into()),
                (Rename::Exchange, None) => return Err(Errno::NOENT.into()),
                (_, Some(other)) if other == moved => return Ok(None),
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
            Ok(other)
        });
        renamed
            .await?
            .filter(|_| how == Rename::Replace)
            .inspect(|other| self.release_unlinked(other.ino()));
        Ok(())
    }

    /// Some of a directory's names, in order, from the first or after `last`.
    pub async fn list(&self, dir: u64, last: Option<&[u8]>) -> Result<Vec<Listed>> {
        let first = last.map_or(Vec::new(), |last| [last, &[0]].concat());
        self.run(move |step| {
            let (mut names, between) = (Vec::new(), Between::part(dir, Part::Entry, &first));
            step.keys.visit(between.bounds(), Order::Ascending, |key, number| {
                let (name, target) = (keys::rest(key).to_vec(), Target(number));
                names.push(Listed { name, ino: target.ino(), mode: target.mode() });
                names.len() < Self::LISTED_AT_ONCE
            });
            Ok(names)
        })
        .await
    }
}
