//! What an open directory shows: its names, and with them their attributes.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use fuser::{FileAttr, Generation, INodeNo, ReplyDirectoryPlus};
use futures::future::join_all;
use tacit_files::{Entry, FileSystem, Inode, Listed, Result, Tree};

use crate::state::State;

/// The inodes that are fetched together. A reply takes a few dozen.
const FETCHED_AT_ONCE: usize = 512;
/// `.` and `..`
const OWN_NAMES: usize = 2;

/// The names keep their places, whatever is removed meanwhile.
#[derive(Default)]
pub struct Listing {
    names: Vec<Listed>,
    is_whole: bool,
    /// The directory before its first name was listed.
    directory: Inode,
    /// By their places, the inodes that were fetched and not shown yet. Each is one use, unless it is lost.
    fetched: HashMap<usize, Option<u64>>,
}

impl Listing {
    /// Some names from place `offset` on. Place 0 starts afresh.
    pub async fn from(&mut self, fs: &Tree, dir: u64, offset: usize) -> Result<&[Listed]> {
        if offset == 0 || self.names.is_empty() {
            let directory = fs.attributes(dir).await?;
            let own = |name: &[u8], ino| Listed { name: name.to_vec(), ino, mode: 0o40_000 };
            self.release(fs);
            let names = vec![own(b".", dir), own(b"..", directory.parent)];
            *self = Self { names, directory, ..Self::default() };
        }
        while !self.is_whole && self.names.len() <= offset.max(OWN_NAMES) {
            let last = self.names[OWN_NAMES..].last().map(|last| last.name.clone());
            let more = fs.list(dir, last).await?;
            self.is_whole = more.len() < FileSystem::LISTED_AT_ONCE;
            self.names.extend(more);
        }
        Ok(self.names.get(offset..).unwrap_or_default())
    }

    pub fn release(&mut self, fs: &Tree) {
        self.fetched.drain().filter_map(|(_, ino)| ino).for_each(|ino| fs.forget(ino, 1));
    }

    async fn fetch(&mut self, fs: &Tree, first: usize) {
        let fetch = |(place, listed): (usize, &Listed)| {
            let ino = listed.ino;
            async move { (place, fs.acquire(ino).await.ok().map(|()| ino)) }
        };
        let wanted: Vec<_> =
            self.names.iter().enumerate().skip(first).take(FETCHED_AT_ONCE).map(fetch).collect();
        let fetched = join_all(wanted).await;
        self.release(fs);
        self.fetched.extend(fetched);
    }

    /// Adds names from place `offset` on. The kernel counts a use of each inode.
    pub async fn fill(
        &mut self,
        state: &State,
        dir: u64,
        offset: usize,
        reply: &mut ReplyDirectoryPlus,
    ) -> Result<()> {
        let (fs, first) = (&state.fs, offset.max(OWN_NAMES));
        self.from(fs, dir, offset).await?;
        // The kernel would believe a name that has been removed since. Nothing changes during a request.
        let is_current = fs.attributes(dir).await? == self.directory;
        if !is_current {
            self.release(fs);
        } else if !self.fetched.contains_key(&first) {
            self.fetch(fs, first).await;
        }
        for (place, Listed { name, ino, mode }) in self.names.iter().enumerate().skip(offset) {
            let inode = match self.fetched.get(&place) {
                Some(Some(ino)) => fs.attributes(*ino).await.ok(),
                None if place > first && is_current => break,
                _ => None,
            };
            let mut shown = inode.unwrap_or_default();
            shown.mode = inode.map_or(*mode, |inode| inode.mode);
            let attributes = state.shown(Entry { ino: *ino, inode: shown });
            // With an impossible size the kernel shows the name, and forgets the inode at once.
            let is_bare = inode.is_none() && place >= OWN_NAMES;
            let attributes =
                if is_bare { FileAttr { size: u64::MAX, ..attributes } } else { attributes };
            let (ttls, name) = (state.ttls(&shown), OsStr::from_bytes(name));
            let generation = inode.map_or(Generation(0), |_| state.generations.of_named(*ino));
            if reply.add_with_ttls(
                INodeNo(*ino),
                place as u64 + 1,
                name,
                &ttls.0,
                &ttls.1,
                &attributes,
                generation,
            ) {
                break;
            }
            if is_bare {
                state.expect_forget(*ino);
                self.fetched.remove(&place).flatten().inspect(|&ino| fs.forget(ino, 1));
            } else {
                self.fetched.remove(&place);
            }
        }
        Ok(())
    }
}
