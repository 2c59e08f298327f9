//! The inodes that are in use: a copy of each, and what has been written to it but not stored.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use rustix::io::Errno;
use tokio::time::Instant;

use crate::pages::Patches;
use crate::step::Done;
use crate::{Changes, Inode, ROOT, Result};

pub struct Node {
    pub uses: u64,
    /// The newest stored version that was seen.
    pub stored: Inode,
    /// What [`Stamp::unknown_outcomes`] was before it was read. `None` if it may be old anyway.
    read_at: Option<u64>,
    /// A patch stays until it is durable. There are none unless there are `changes` too.
    pub patches: Patches,
    pub changes: Option<Changes>,
    /// Until this time, changes to a new file's attributes may wait for its next write or rename.
    pub is_new_until: Option<Instant>,
    /// How often buffered writes were dropped, because the store was full.
    pub losses: u64,
    /// Whether no sync has reported the last time. The node stays until one has.
    pub has_unreported_loss: bool,
    /// Held while it is flushed or cut, so that those happen in order.
    pub flush_lock: Arc<tokio::sync::Mutex<()>>,
}

impl Node {
    /// Whether a flush would change anything.
    pub fn is_ahead(&self, page_size: u64) -> bool {
        !self.patches.is_empty() || self.current(page_size) != self.stored
    }

    /// The inode as it will be once it is flushed.
    pub fn current(&self, page_size: u64) -> Inode {
        let mut inode = self.stored;
        self.changes.inspect(|changes| changes.apply(&mut inode));
        if let Some((index, patch)) = self.patches.last_key_value() {
            inode.size = inode.size.max(index * page_size + patch.end() as u64);
            inode.pages = inode.pages.max(self.patches.len() as u64);
        }
        inode
    }
}

/// Counts of the two things that can make a copy old unnoticed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp {
    /// Transactions whose outcome is unknown.
    unknown_outcomes: u64,
    /// Nodes that were dropped, with what had been learnt of them, and news that found no node.
    evictions: u64,
}

#[derive(Default)]
pub struct Nodes {
    nodes: HashMap<u64, Node>,
    stamp: Stamp,
    /// Those that have changes.
    pub dirty: BTreeSet<u64>,
    pub dirty_pages: usize,
    pub is_closed: bool,
    /// Each open file that is not in a snapshot has a clone.
    pub open_files: Arc<()>,
    /// Meanwhile no file is opened, and nothing is buffered.
    pub is_reverting: bool,
}

impl Nodes {
    pub fn new(root: Inode) -> Self {
        let mut nodes = Self::default();
        nodes.acquire(ROOT, root, nodes.stamp);
        nodes
    }

    pub fn stamp(&self) -> Stamp {
        self.stamp
    }

    pub fn get(&mut self, ino: u64) -> Result<&mut Node> {
        Ok(self.nodes.get_mut(&ino).ok_or(Errno::STALE)?)
    }

    pub fn is_in_use(&self, ino: u64) -> bool {
        self.nodes.contains_key(&ino)
    }

    /// Has every inode read again, and returns those in use.
    pub fn doubt_all(&mut self) -> Vec<u64> {
        self.stamp.unknown_outcomes += 1;
        self.nodes.keys().copied().collect()
    }

    /// The node, unless its inode must be read again.
    pub fn fresh(&self, ino: u64) -> Option<&Node> {
        self.nodes.get(&ino).filter(|node| node.read_at == Some(self.stamp.unknown_outcomes))
    }

    /// Counts a use of an inode, which a transaction that began at `stamp` has found.
    pub fn acquire(&mut self, ino: u64, stored: Inode, stamp: Stamp) {
        let (patches, changes, losses, has_unreported_loss, flush_lock) = Default::default();
        let read_at = (stamp.evictions == self.stamp.evictions).then_some(stamp.unknown_outcomes);
        let new = Node {
            uses: 0,
            stored,
            read_at,
            patches,
            changes,
            is_new_until: None,
            losses,
            has_unreported_loss,
            flush_lock,
        };
        self.nodes.entry(ino).or_insert(new).uses += 1;
    }

    /// Takes note of a transaction that began at `stamp`.
    pub fn learn<T>(&mut self, done: &Result<Done<T>>, stamp: Stamp) {
        let done = match done {
            Ok(done) => done,
            Err(error) => return self.stamp.unknown_outcomes += u64::from(error.is_in_doubt()),
        };
        for (ino, inode) in &done.inodes {
            let Some(node) = self.nodes.get_mut(ino) else {
                self.stamp.evictions += 1;
                continue;
            };
            if inode.version >= node.stored.version {
                node.stored = *inode;
                // A node that came later may stand in for one that knew more.
                let is_sure = node.read_at.is_some() || stamp.evictions == self.stamp.evictions;
                node.read_at = node.read_at.max(is_sure.then_some(stamp.unknown_outcomes));
            }
        }
    }

    /// Notes that a transaction which began while the node was in use has read its inode.
    pub fn confirm(&mut self, ino: u64, stamp: Stamp) {
        self.nodes
            .entry(ino)
            .and_modify(|node| node.read_at = node.read_at.max(Some(stamp.unknown_outcomes)));
    }

    /// Lets `change` alter what is buffered for an inode, and keeps the counts.
    pub fn buffer<T>(&mut self, ino: u64, change: impl FnOnce(&mut Node) -> T) -> Result<T> {
        let node = self.nodes.get_mut(&ino).ok_or(Errno::STALE)?;
        let before = node.patches.len();
        let result = change(node);
        self.dirty_pages = self.dirty_pages + node.patches.len() - before;
        match node.changes {
            Some(_) => self.dirty.insert(ino),
            None => self.dirty.remove(&ino),
        };
        Ok(result)
    }

    /// Drops a node that nothing needs. Returns whether its inode is then an orphan to delete.
    pub fn drop_if_unused(&mut self, ino: u64) -> bool {
        let Some(node) = self.nodes.get(&ino).filter(|node| node.uses == 0 && ino != ROOT) else {
            return false;
        };
        let is_orphan = node.stored.links == 0;
        if is_orphan || node.changes.is_none() && !node.has_unreported_loss {
            self.dirty_pages -= node.patches.len();
            self.dirty.remove(&ino);
            self.nodes.remove(&ino);
            self.stamp.evictions += 1;
        }
        is_orphan
    }
}
