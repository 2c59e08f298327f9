//! The files as a mount has them: in a file system of its own, or at the holder of a shared store.

use std::sync::Arc;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_sites::Site;

use crate::sites::{Client, Locks, RemoteFile, dialer, encode};
use crate::{
    Changes, Entry, FileSystem, Handle, Inode, Listed, NewFile, Rename, Result, SetXattr, Snapshot,
    Usage,
};

/// The files as a mount has them. Its calls are those of [`FileSystem`]. Clones share it.
#[derive(Clone)]
pub struct Tree(Backend);

#[derive(Clone)]
enum Backend {
    Own(FileSystem),
    Shared(Arc<Client>),
}

/// An open file.
pub struct Opened(Open);

enum Open {
    Own(FileSystem, Handle),
    Shared(RemoteFile),
}

/// Defines the calls that are the same wherever the file system is, and their messages.
macro_rules! calls {
    ($($call:ident: $name:ident($($arg:ident: $type:ty),*) -> $output:ty = |$fs:ident| $body:expr;)*) => {
        #[derive(BorshSerialize, BorshDeserialize)]
        pub enum Call {
            $($call($($type),*),)*
        }

        impl Call {
            pub async fn perform(self, fs: &FileSystem) -> Result<Vec<u8>> {
                let tree = Tree::from(fs.clone());
                Ok(match self {
                    $(Self::$call($($arg),*) => encode(&tree.$name($($arg),*).await?),)*
                })
            }
        }

        impl Tree {$(
            #[doc = concat!("See [`FileSystem::", stringify!($name), "`].")]
            pub async fn $name(&self, $($arg: $type),*) -> Result<$output> {
                match &self.0 {
                    Backend::Own($fs) => $body,
                    Backend::Shared(client) => client.ask(Call::$call($($arg),*)).await,
                }
            }
        )*}
    };
}

type Name = Vec<u8>;

calls! {
    LookUp: look_up(dir: u64, name: Name) -> Entry = |fs| fs.look_up(dir, &name).await;
    Make: make(dir: u64, name: Name, new: NewFile, contents: Vec<u8>) -> Entry =
        |fs| fs.make(dir, &name, new, contents.into()).await;
    MakeUnnamed: make_unnamed(dir: u64, new: NewFile) -> Entry = |fs| fs.make_unnamed(dir, new).await;
    Link: link(ino: u64, dir: u64, name: Name) -> Entry = |fs| fs.link(ino, dir, &name).await;
    Remove: remove(dir: u64, name: Name, is_directory: bool) -> Option<u64> =
        |fs| fs.remove(dir, &name, is_directory).await;
    Rename: rename(from: (u64, Name), to: (u64, Name), how: Rename, whiteout: Option<(u32, u32)>) -> Option<u64> =
        |fs| fs.rename((from.0, &from.1), (to.0, &to.1), how, whiteout).await;
    List: list(dir: u64, last: Option<Name>) -> Vec<Listed> = |fs| fs.list(dir, last.as_deref()).await;
    Attributes: attributes(ino: u64) -> Inode = |fs| fs.attributes(ino).await;
    Change: change(ino: u64, changes: Changes, size: Option<u64>) -> Inode =
        |fs| fs.change(ino, changes, size).await;
    Read: read(ino: u64, start: u64, len: usize) -> Vec<u8> = |fs| fs.read(ino, start, len).await;
    Punch: punch(ino: u64, start: u64, len: u64) -> () = |fs| fs.punch(ino, start, len).await;
    Allocate: allocate(ino: u64, start: u64, len: u64, keeps_size: bool) -> () =
        |fs| fs.allocate(ino, start, len, keeps_size).await;
    Seek: seek(ino: u64, start: u64, wants_hole: bool) -> u64 = |fs| fs.seek(ino, start, wants_hole).await;
    Xattr: xattr(ino: u64, name: Name) -> Vec<u8> = |fs| fs.xattr(ino, &name).await.map(Vec::from);
    Xattrs: xattrs(ino: u64) -> Vec<Name> = |fs| fs.xattrs(ino).await;
    SetXattr: set_xattr(ino: u64, name: Name, value: Option<Vec<u8>>, how: SetXattr) -> () =
        |fs| fs.set_xattr(ino, &name, value.map(Into::into), how).await;
    Usage: usage() -> Usage = |fs| Ok(fs.usage());
    CreateSnapshot: create_snapshot(name: String) -> () = |fs| fs.create_snapshot(&name).await;
    Snapshots: snapshots() -> Vec<Snapshot> = |fs| fs.snapshots().await;
    DeleteSnapshot: delete_snapshot(name: String) -> () = |fs| fs.delete_snapshot(&name).await;
    Revert: revert_to_snapshot(name: String) -> () = |fs| fs.revert_to_snapshot(&name).await;
}

impl Call {
    /// The inode that must be in use meanwhile.
    pub fn subject(&self) -> Option<u64> {
        match *self {
            Self::Attributes(ino)
            | Self::Change(ino, ..)
            | Self::Read(ino, ..)
            | Self::Allocate(ino, ..)
            | Self::Punch(ino, ..) => Some(ino),
            Self::Seek(ino, ..)
            | Self::Xattr(ino, _)
            | Self::Xattrs(ino)
            | Self::SetXattr(ino, ..) => Some(ino),
            _ => None,
        }
    }

    pub fn gives_entry(&self) -> bool {
        matches!(self, Self::LookUp(..) | Self::Make(..) | Self::MakeUnnamed(..) | Self::Link(..))
    }

    pub fn may_change(&self) -> bool {
        matches!(
            self,
            Self::Make(..)
                | Self::Link(..)
                | Self::Remove(..)
                | Self::Rename(..)
                | Self::Change(..)
                | Self::Punch(..)
                | Self::SetXattr(..)
                | Self::MakeUnnamed(..)
                | Self::Allocate(..)
                | Self::CreateSnapshot(..)
                | Self::DeleteSnapshot(..)
                | Self::Revert(..)
        )
    }
}

impl From<FileSystem> for Tree {
    fn from(fs: FileSystem) -> Self {
        Self(Backend::Own(fs))
    }
}

impl Tree {
    /// The files of a shared store, with close-to-open consistency. A new file system's top
    /// directory gets this owner and group.
    pub async fn shared(site: Site, uid: u32, gid: u32) -> Result<Self> {
        Ok(Self(Backend::Shared(Client::join(dialer(site), (uid, gid)).await?)))
    }

    /// Sets how long calls wait for a store that is away.
    pub fn set_store_wait(&self, limit: Duration) {
        match &self.0 {
            Backend::Own(fs) => fs.set_store_wait(limit),
            Backend::Shared(client) => client.set_store_wait(limit),
        }
    }

    /// Whether another machine may change the files.
    pub fn is_shared(&self) -> bool {
        matches!(self.0, Backend::Shared(_))
    }

    /// Its locks, unless one kernel can keep them all.
    pub fn locks(&self) -> Option<Locks> {
        if let Backend::Shared(client) = &self.0 { Some(Locks(Arc::clone(client))) } else { None }
    }

    /// See [`FileSystem::page_size`].
    pub fn page_size(&self) -> u64 {
        match &self.0 {
            Backend::Own(fs) => fs.page_size(),
            Backend::Shared(client) => client.page_size(),
        }
    }

    /// See [`FileSystem::on_stale`]. A shared store's files are not cached past a close.
    pub fn on_stale(&self, tell: impl Fn(u64, Option<&[u8]>) + Send + Sync + 'static) {
        if let Backend::Own(fs) = &self.0 {
            fs.on_stale(tell);
        }
    }

    /// See [`FileSystem::is_writeback`].
    pub fn is_writeback(&self) -> bool {
        matches!(&self.0, Backend::Own(fs) if fs.is_writeback())
    }

    /// See [`FileSystem::sync_names`].
    pub async fn sync_names(&self) -> Result<()> {
        if let Backend::Own(fs) = &self.0 { fs.sync_names().await } else { Ok(()) }
    }

    /// See [`FileSystem::acquire`].
    pub async fn acquire(&self, ino: u64) -> Result<()> {
        if let Backend::Own(fs) = &self.0 { fs.acquire(ino).await } else { Ok(()) }
    }

    /// See [`FileSystem::forget`]. A shared store's files are in use only while they are open.
    pub fn forget(&self, ino: u64, count: u64) {
        if let Backend::Own(fs) = &self.0 {
            fs.forget(ino, count);
        }
    }

    /// See [`FileSystem::open_file`].
    pub fn open_file(&self, ino: u64) -> Result<Opened> {
        Ok(Opened(match &self.0 {
            Backend::Own(fs) => Open::Own(fs.clone(), fs.open_file(ino)?),
            Backend::Shared(client) => Open::Shared(client.open(ino)),
        }))
    }

    /// Makes all buffered writes durable.
    pub async fn close(&self) -> Result<()> {
        match &self.0 {
            Backend::Own(fs) => fs.close().await,
            Backend::Shared(client) => client.close().await,
        }
    }
}

impl Opened {
    /// Whether pages that were cached before it was opened still hold.
    pub fn keeps_cache(&self) -> bool {
        matches!(&self.0, Open::Own(_, file) if file.is_intact())
    }

    /// Buffers a write. A kernel's `start` for one that `appends` may count writes that were lost,
    /// and miss those of another site.
    pub async fn write(&self, start: u64, data: Vec<u8>, appends: bool) -> Result<()> {
        match &self.0 {
            Open::Own(fs, file) if appends && !file.is_intact() => fs.append(file, &data).await,
            Open::Own(fs, file) => fs.write(file, start, &data).await,
            Open::Shared(file) => file.write((!appends).then_some(start), data).await,
        }
    }

    /// See [`FileSystem::sync_for_close`].
    pub async fn sync_for_close(&self) -> Result<()> {
        match &self.0 {
            Open::Own(fs, file) => fs.sync_for_close(file).await,
            Open::Shared(file) => file.sync_for_close().await,
        }
    }

    /// Makes the file's buffered writes durable.
    pub async fn sync(&self) -> Result<()> {
        match &self.0 {
            Open::Own(fs, file) => fs.sync(file).await,
            Open::Shared(file) => file.sync().await,
        }
    }
}
