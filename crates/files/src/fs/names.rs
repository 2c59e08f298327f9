//! Directories: finding, adding and removing names.

use borsh::{BorshDeserialize, BorshSerialize};
use rustix::io::Errno;

use super::{Entry, FileSystem};
use crate::error::require;
use crate::keys::{self, Between, LINKABLE, Part, key};
use crate::snapshots::SNAPSHOTS_NAME;
use crate::snapshots::view::SNAPSHOTS;
use crate::step::{Done, Meta, Step};
use crate::{Inode, Kind, MAX_NAME_BYTES, ROOT, Result, Time};

const MOST_LINKS: u32 = i32::MAX as u32;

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

    /// One of the same kind.
    pub fn moved(self, to: impl FnOnce(u64) -> u64) -> Self {
        Self::new(to(self.ino()), self.mode())
    }

    fn mode(self) -> u32 {
        (self.0 as u32 & 0xf) << 12
    }

    pub fn kind(self) -> Kind {
        Kind::from_raw_mode(self.mode() as _)
    }

    /// What it adds to the links of the directory that holds it.
    pub fn links(self) -> i32 {
        (self.kind() == Kind::Directory).into()
    }
}

pub(super) fn entry_key(dir: u64, name: &[u8]) -> Result<Vec<u8>> {
    require(name.len() <= MAX_NAME_BYTES, Errno::NAMETOOLONG)?;
    Ok(key(dir, Part::Entry, name))
}

pub(super) fn find(step: &mut Step<'_>, key: &[u8]) -> Result<Option<Target>> {
    Ok(step.keys.number(key)?.map(Target))
}

/// Notes that a directory's entries have changed.
pub(super) fn alter(step: &mut Step<'_>, dir: u64, links: i32, now: Time) -> Result<Inode> {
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
pub(super) fn drop_link(step: &mut Step<'_>, target: Target, now: Time) -> Result<()> {
    let (ino, is_directory) = (target.ino(), target.kind() == Kind::Directory);
    let is_empty =
        !is_directory || step.keys.list(&Between::part(ino, Part::Entry, b""), 1)?.is_empty();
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
pub(super) fn expect(target: Target, is_directory: bool) -> Result<()> {
    let otherwise = if is_directory { Errno::NOTDIR } else { Errno::ISDIR };
    require((target.kind() == Kind::Directory) == is_directory, otherwise)
}

impl FileSystem {
    /// [`FileSystem::list`] gives this many names, unless they are the last.
    pub const LISTED_AT_ONCE: usize = 4096;

    /// Runs a transaction that leads to an inode, and counts a use of that.
    pub(super) async fn enter(
        &self,
        code: impl Fn(&mut Step<'_>) -> Result<(u64, Inode)> + Send + Sync + 'static,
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
    pub async fn acquire(&self, ino: u64) -> Result<()> {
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
        let unlisted = (dir == ROOT && name == SNAPSHOTS_NAME).then_some(SNAPSHOTS);
        self.enter(move |step| {
            let ino = find(step, &key)?.map(Target::ino).or(unlisted).ok_or(Errno::NOENT)?;
            Ok((ino, step.inode(ino)?))
        })
        .await
    }

    /// Gives a file another name, or its first.
    pub async fn link(&self, ino: u64, dir: u64, name: &[u8]) -> Result<Entry> {
        let (key, now) = (entry_key(dir, name)?, Time::now());
        self.keep_reserved_room(0).await?;
        // A program that saves a file this way expects all of it or none after a crash.
        self.flush(ino).await?;
        self.enter(move |step| {
            require(find(step, &key)?.is_none(), Errno::EXIST)?;
            alter(step, dir, 0, now)?;
            let orphan = keys::key(ino, Part::Orphan, b"");
            if let Some(meta) = step.keys.peek(&orphan)? {
                require(meta.word == LINKABLE, Errno::NOENT)?;
                step.keys.delete(&orphan)?;
            }
            let inode = step.inode(ino)?;
            step.require(inode.kind() != Kind::Directory, Errno::PERM)?;
            step.require(inode.links < MOST_LINKS, Errno::MLINK)?;
            step.keys.set_number(&key, Target::new(ino, inode.mode).0)?;
            Ok((ino, step.put_inode(ino, Inode { links: inode.links + 1, changed: now, ..inode })?))
        })
        .await
    }

    /// Removes the name of a file, or of an empty directory. Returns the number of such a directory.
    pub async fn remove(&self, dir: u64, name: &[u8], is_directory: bool) -> Result<Option<u64>> {
        let (key, now) = (entry_key(dir, name)?, Time::now());
        let removed = self.run(move |step| {
            let target = find(step, &key)?.ok_or(Errno::NOENT)?;
            expect(target, is_directory)?;
            drop_link(step, target, now)?;
            alter(step, dir, -target.links(), now)?;
            step.keys.delete(&key)?;
            Ok(target)
        });
        removed.await.map(|target| self.release_unlinked(target))
    }

    /// Some of a directory's names, in order, from the first or after `last`.
    pub async fn list(&self, dir: u64, last: Option<&[u8]>) -> Result<Vec<Listed>> {
        let first = last.map_or(Vec::new(), |last| [last, &[0]].concat());
        self.run(move |step| {
            let between = Between::part(dir, Part::Entry, &first);
            let listed = |(key, Meta { word, .. }): (Vec<u8>, Meta)| {
                let (name, target) = (keys::rest(&key).to_vec(), Target(word));
                Listed { name, ino: target.ino(), mode: target.mode() }
            };
            Ok(step.keys.list(&between, Self::LISTED_AT_ONCE)?.into_iter().map(listed).collect())
        })
        .await
    }
}
