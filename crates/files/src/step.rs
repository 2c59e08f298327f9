//! What a transaction on files sees: keys, and the inodes among them.

use bytes::Bytes;
use rustix::io::Errno;
pub use tacit_db::FileMeta as Meta;

use crate::keys::{Between, Part, key};
use crate::snapshots::view;
use crate::{Error, Inode, Result};

/// What is shown keys in order, until it returns false.
pub type Visitor<'a> = &'a mut dyn FnMut(&[u8], Meta) -> bool;

/// Keys in order, each with a value or a number: the store's, or those with buffered calls on top.
///
/// Each key that is named costs an access. Visiting costs nothing.
pub trait Keys {
    /// This never waits for a read.
    fn meta(&mut self, key: &[u8]) -> Result<Option<Meta>>;

    /// A value that is not fetched yet reads as zeros, and the run goes on. So a dry run shows every
    /// write as well as every read, and the transaction takes one epoch. Such a run never counts.
    fn get(&mut self, key: &[u8]) -> Result<Option<Bytes>>;

    /// Whether this run has gone on with something made up.
    fn is_pending(&self) -> bool;

    fn set(&mut self, key: &[u8], value: Bytes) -> Result<()>;

    fn set_number(&mut self, key: &[u8], word: u64) -> Result<()>;

    fn delete(&mut self, key: &[u8]) -> Result<()>;

    fn visit(&mut self, between: &Between, visit: Visitor<'_>) -> Result<()>;

    /// Deletes a range, and returns how many keys it had. The transaction must write none of them,
    /// and may still see them.
    fn cut(&mut self, between: &Between) -> Result<usize>;

    /// Whether a key is known to hold this value. It reads nothing.
    fn holds(&self, _key: &[u8], _value: &[u8]) -> bool {
        false
    }

    /// Takes note that an inode is new, and so has no keys.
    fn note_new(&mut self, _ino: u64) {}

    fn len(&mut self, key: &[u8]) -> Result<Option<usize>> {
        Ok(self.meta(key)?.map(|meta| meta.len))
    }

    fn number(&mut self, key: &[u8]) -> Result<Option<u64>> {
        Ok(self.meta(key)?.map(|meta| meta.word))
    }

    /// The first keys of a range.
    fn list(&mut self, between: &Between, most: usize) -> Result<Vec<(Vec<u8>, Meta)>> {
        let mut found = Vec::new();
        self.visit(between, &mut |key, meta| {
            found.push((key.to_vec(), meta));
            found.len() < most
        })?;
        Ok(found)
    }

    /// [`Keys::meta`] for no access.
    fn peek(&mut self, key: &[u8]) -> Result<Option<Meta>> {
        Ok(self.list(&Between::only(key), 1)?.pop().map(|(_, meta)| meta))
    }
}

/// One run of a transaction.
pub struct Step<'k> {
    pub keys: &'k mut dyn Keys,
    inodes: Vec<(u64, Inode)>,
}

/// A transaction's result, and the inodes that it read or wrote.
pub struct Done<T> {
    pub result: T,
    pub inodes: Vec<(u64, Inode)>,
}

impl<'k> Step<'k> {
    pub fn run<T>(
        keys: &'k mut dyn Keys,
        code: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Done<T>> {
        let mut step = Self { keys, inodes: Vec::new() };
        code(&mut step).map(|result| Done { result, inodes: step.inodes })
    }

    /// Checks a condition that depends on a value.
    pub fn require(&self, condition: bool, otherwise: impl Into<Error>) -> Result<()> {
        if condition || self.keys.is_pending() { Ok(()) } else { Err(otherwise.into()) }
    }

    pub fn inode(&mut self, ino: u64) -> Result<Inode> {
        let bytes = self.keys.get(&key(ino, Part::Inode, b""))?.ok_or(Errno::NOENT)?;
        let inode = view::inode(ino, Inode::decode(&bytes)?);
        self.inodes.push((ino, inode));
        Ok(inode)
    }

    pub fn put_inode(&mut self, ino: u64, mut inode: Inode) -> Result<Inode> {
        inode.version += 1;
        self.inodes.push((ino, inode));
        self.keys.set(&key(ino, Part::Inode, b""), inode.encode())?;
        Ok(inode)
    }

    pub fn update(&mut self, ino: u64, change: impl FnOnce(&mut Inode)) -> Result<Inode> {
        let mut inode = self.inode(ino)?;
        change(&mut inode);
        self.put_inode(ino, inode)
    }
}
