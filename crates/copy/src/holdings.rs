//! What a copy knows of the store's buckets and pieces. No I/O.

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::Arc;

use tacit_log::BUCKETS;
use tacit_oram::Forest;

use crate::{Folder, Share};

/// Once it has been surveyed, each object of the store is either held or absent.
#[derive(Default)]
pub(crate) struct Holdings {
    pub folder: Option<Arc<Folder>>,
    pub share: Option<Share>,
    pub held: BTreeSet<String>,
    pub absent: BTreeSet<String>,
    /// The files that were found in the folder, and that the store may no longer have.
    found: BTreeSet<String>,
    /// The files that are yet to be deleted.
    pub doomed: BTreeSet<String>,
    pub is_surveyed: bool,
    /// Whether there may be something to fetch or to delete that the keeper has not seen.
    pub has_changed: bool,
}

impl Holdings {
    /// Starts to use a folder that has these files.
    pub fn attach(&mut self, folder: Folder, names: Vec<String>) {
        for name in names.into_iter().filter(|name| !self.doomed.contains(name)) {
            if !self.absent.remove(&name) {
                self.found.insert(name.clone());
            }
            self.held.insert(name);
        }
        (self.folder, self.has_changed) = (Some(folder.into()), true);
    }

    /// Stops using its folder, and leaves the files there.
    pub fn detach(&mut self) {
        let found = take(&mut self.found);
        self.absent.extend(take(&mut self.held).into_iter().filter(|it| !found.contains(it)));
        (self.folder, self.is_surveyed) = (None, self.is_surveyed && found.is_empty());
    }

    /// Takes the names of the current objects, and drops the files that are of no use.
    pub fn survey(&mut self, current: BTreeSet<String>) {
        for name in take(&mut self.found).into_iter().filter(|name| !current.contains(name)) {
            self.held.remove(&name);
            self.doomed.insert(name);
        }
        self.absent.extend(current.into_iter().filter(|name| !self.held.contains(name)));
        let unwanted: Vec<_> = self.held.iter().filter(|name| !self.keeps(name)).cloned().collect();
        unwanted.iter().for_each(|name| _ = self.drop_file(name));
        (self.is_surveyed, self.has_changed) = (true, false);
    }

    /// Whether an object belongs in the copy.
    pub fn keeps(&self, name: &str) -> bool {
        self.share.as_ref().is_some_and(|share| share.keeps(name))
    }

    /// Whether it belongs there, and is not there.
    pub fn lacks(&self, name: &str) -> bool {
        self.absent.contains(name) && self.keeps(name)
    }

    /// Stops using an object's file, and returns whether it had one.
    pub fn drop_file(&mut self, name: &str) -> bool {
        let Some(name) = self.held.take(name) else { return false };
        if !self.found.remove(&name) {
            self.absent.insert(name.clone());
        }
        self.doomed.insert(name);
        self.has_changed = true;
        true
    }

    /// The same for every object.
    pub fn drop_all(&mut self) {
        self.held.clone().iter().for_each(|name| _ = self.drop_file(name));
    }

    /// Forgets an object that the log has retired, and returns whether it had a file.
    pub fn forget(&mut self, name: &str) -> bool {
        self.absent.remove(name);
        self.found.remove(name);
        self.held.remove(name)
    }

    /// Whether it has every bucket, if that can be told without the forest.
    pub fn is_plainly_whole(&self) -> Option<bool> {
        let may_be = self.is_surveyed
            && self.folder.is_some()
            && self.share.as_ref().is_some_and(Share::is_whole);
        (!may_be || self.absent_buckets().next().is_none()).then_some(may_be)
    }

    /// Whether it has every bucket that a read could need. Others may be retired, or not in effect yet.
    pub fn is_whole(&self, forest: &Forest) -> bool {
        self.is_plainly_whole()
            .unwrap_or_else(|| !self.absent_buckets().any(|name| forest.has_bucket(name)))
    }

    fn absent_buckets(&self) -> impl Iterator<Item = &String> {
        self.absent.iter().take_while(|name| name.starts_with(BUCKETS))
    }
}
