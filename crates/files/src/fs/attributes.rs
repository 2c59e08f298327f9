//! A file's attributes, and its extended ones.

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
use rustix::io::Errno;
use tacit_db::Order;

use super::FileSystem;
use crate::error::require;
use crate::keys::{self, Between, Part, key};
use crate::{Changes, Inode, MAX_SIZE, Result, Time};

/// The kernel asks for it before every write.
pub const CAPABILITY: &[u8] = b"security.capability";

/// What setting an extended attribute expects to find.
#[derive(Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum SetXattr {
    /// Anything.
    Either,
    /// None of that name.
    Create,
    /// One of that name.
    Replace,
}

impl FileSystem {
    /// The attributes of an inode that is in use. Usually this costs no access.
    pub async fn attributes(&self, ino: u64) -> Result<Inode> {
        let stamp = {
            let nodes = self.0.nodes.lock();
            if let Some(node) = nodes.fresh(ino) {
                return Ok(node.current(self.page_size()));
            }
            nodes.stamp()
        };
        self.run(move |step| step.inode(ino)).await?;
        let mut nodes = self.0.nodes.lock();
        nodes.confirm(ino, stamp);
        Ok(nodes.get(ino)?.current(self.page_size()))
    }

    /// Changes attributes, and perhaps the size. While a file has buffered writes, changes that
    /// leave its size alone are buffered with them.
    pub async fn change(&self, ino: u64, changes: Changes, size: Option<u64>) -> Result<Inode> {
        require(size.is_none_or(|size| size <= MAX_SIZE), Errno::FBIG)?;
        let is_buffered = size.is_none() && {
            let mut nodes = self.0.nodes.lock();
            let is_open = !nodes.is_closed;
            let earlier = nodes.get(ino)?.changes.as_mut().filter(|_| is_open);
            earlier.map(|earlier| *earlier = changes.after(*earlier)).is_some()
        };
        if !is_buffered {
            let (_guard, pages) = (self.flush_and_lock(ino).await?, self.0.pages);
            self.run(move |step| {
                let freed = size.map_or(Ok(0), |size| pages.zero(step, ino, size..u64::MAX))?;
                step.update(ino, |inode| {
                    if let Some(size) = size {
                        (inode.size, inode.pages) = (size, inode.pages.saturating_sub(freed));
                        inode.touch(changes.at);
                    }
                    changes.apply(inode);
                })
            })
            .await?;
        }
        self.attributes(ino).await
    }

    /// An extended attribute's value. For a file that has none, this costs no access.
    pub async fn xattr(&self, ino: u64, name: &[u8]) -> Result<Bytes> {
        let Inode { xattrs, has_capability, .. } = self.attributes(ino).await?;
        require(if name == CAPABILITY { has_capability } else { xattrs > 0 }, Errno::NODATA)?;
        let key = key(ino, Part::Xattr, name);
        self.run(move |step| Ok(step.value(&key)?.ok_or(Errno::NODATA)?)).await
    }

    /// The names of a file's extended attributes.
    pub async fn xattrs(&self, ino: u64) -> Result<Vec<Vec<u8>>> {
        if self.attributes(ino).await?.xattrs == 0 {
            return Ok(Vec::new());
        }
        self.run(move |step| {
            let (mut names, between) = (Vec::new(), Between::part(ino, Part::Xattr, b""));
            step.keys.visit(between.bounds(), Order::Ascending, |key, _| {
                names.push(keys::rest(key).to_vec());
                true
            });
            Ok(names)
        })
        .await
    }

    /// Sets an extended attribute, or with no value removes it.
    pub async fn set_xattr(
        &self,
        ino: u64,
        name: &[u8],
        value: Option<Bytes>,
        how: SetXattr,
    ) -> Result<()> {
        let (key, now) = (key(ino, Part::Xattr, name), Time::now());
        let is_capability = name == CAPABILITY;
        self.keep_reserved_room(value.as_ref().map_or(0, |value| value.len() as u64)).await?;
        self.run(move |step| {
            let existed = step.keys.len(&key)?.is_some();
            require(!existed || how != SetXattr::Create, Errno::EXIST)?;
            require(existed || how != SetXattr::Replace, Errno::NODATA)?;
            match &value {
                Some(value) => step.keys.set(&key, value.clone())?,
                None => drop(step.keys.delete(&key)?),
            }
            let added = i32::from(value.is_some()) - i32::from(existed);
            step.update(ino, |inode| {
                (inode.xattrs, inode.changed) = (inode.xattrs.saturating_add_signed(added), now);
                if is_capability {
                    inode.has_capability = value.is_some();
                }
            })
        })
        .await
        .map(drop)
    }
}
