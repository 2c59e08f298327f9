//! A file's attributes, and its extended ones.

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
use rustix::io::Errno;
use tokio::time::Instant;

use super::FileSystem;
use crate::acl::{ACCESS_ACL, Acl, DEFAULT_ACL};
use crate::error::require;
use crate::keys::{self, Between, Part, key};
use crate::{Changes, Inode, Kind, MAX_SIZE, Result, Time};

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

    /// Changes attributes, and perhaps the size. While a file has buffered writes, or is new, changes
    /// that leave its size alone are buffered.
    pub async fn change(&self, ino: u64, changes: Changes, size: Option<u64>) -> Result<Inode> {
        require(size.is_none_or(|size| size <= MAX_SIZE), Errno::FBIG)?;
        let is_buffered = size.is_none() && !self.is_writeback() && {
            let mut nodes = self.0.nodes.lock();
            let is_open = !nodes.is_closed && !nodes.is_reverting;
            nodes.buffer(ino, |node| {
                let is_new = node.is_new_until.is_some_and(|until| Instant::now() < until);
                let earlier = node.changes.or(is_new.then(Changes::default)).filter(|_| is_open);
                earlier.map(|earlier| node.changes = Some(changes.after(earlier))).is_some()
            })?
        };
        if !is_buffered {
            let _guard = self.flush_and_lock(ino).await?;
            let truncate = move |inode: &mut Inode, size| {
                inode.size = size;
                inode.touch(changes.at);
                changes.apply(inode);
            };
            match size {
                Some(size) => self.zero(ino, size..u64::MAX, truncate).await?,
                None => drop(self.run(move |step| step.update(ino, |it| changes.apply(it))).await?),
            }
        }
        self.attributes(ino).await
    }

    /// An extended attribute's value. For a file that has none, this costs no access.
    pub async fn xattr(&self, ino: u64, name: &[u8]) -> Result<Bytes> {
        let Inode { xattrs, has_capability, mode, .. } = self.attributes(ino).await?;
        require(if name == CAPABILITY { has_capability } else { xattrs > 0 }, Errno::NODATA)?;
        let key = key(ino, Part::Xattr, name);
        let value = self.run(move |step| Ok(step.keys.get(&key)?.ok_or(Errno::NODATA)?)).await?;
        if name == ACCESS_ACL { Ok(Acl::parse(&value)?.encode(mode)) } else { Ok(value) }
    }

    /// The names of a file's extended attributes.
    pub async fn xattrs(&self, ino: u64) -> Result<Vec<Vec<u8>>> {
        if self.attributes(ino).await?.xattrs == 0 {
            return Ok(Vec::new());
        }
        self.run(move |step| {
            let all = step.keys.list(&Between::part(ino, Part::Xattr, b""), usize::MAX)?;
            Ok(all.iter().map(|(key, _)| keys::rest(key).to_vec()).collect())
        })
        .await
    }

    /// Sets an extended attribute, or with no value removes it. An access control list sets the mode too.
    pub async fn set_xattr(
        &self,
        ino: u64,
        name: &[u8],
        value: Option<Bytes>,
        how: SetXattr,
    ) -> Result<()> {
        let (key, now) = (key(ino, Part::Xattr, name), Time::now());
        let (is_capability, is_acl) =
            (name == CAPABILITY, [ACCESS_ACL, DEFAULT_ACL].contains(&name));
        let how = if is_acl { SetXattr::Either } else { how };
        let acl = value.as_deref().filter(|_| is_acl).map(Acl::parse).transpose()?;
        if name == DEFAULT_ACL && acl.is_some() {
            require(self.attributes(ino).await?.kind() == Kind::Directory, Errno::ACCESS)?;
        }
        let acl = acl.filter(|_| name == ACCESS_ACL);
        let value = value.filter(|_| acl.as_ref().is_none_or(Acl::is_extended));
        let permissions = acl.as_ref().map(Acl::permissions);
        // An earlier `chmod` must not land on top of it.
        let _guard = match permissions {
            Some(_) => Some(self.flush_and_lock(ino).await?),
            None => None,
        };
        self.keep_reserved_room(value.as_ref().map_or(0, |value| value.len() as u64)).await?;
        self.run(move |step| {
            let existed = step.keys.len(&key)?.is_some();
            require(!existed || how != SetXattr::Create, Errno::EXIST)?;
            require(existed || how != SetXattr::Replace, Errno::NODATA)?;
            match &value {
                Some(value) => step.keys.set(&key, value.clone())?,
                None => step.keys.delete(&key)?,
            }
            let added = i32::from(value.is_some()) - i32::from(existed);
            step.update(ino, |inode| {
                (inode.xattrs, inode.changed) = (inode.xattrs.saturating_add_signed(added), now);
                inode.mode = permissions.map_or(inode.mode, |bits| inode.mode & !0o777 | bits);
                if is_capability {
                    inode.has_capability = value.is_some();
                }
            })
        })
        .await
        .map(drop)
    }
}
