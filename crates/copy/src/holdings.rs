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
    /// The files of absent objects. None is served, but one may be the last sound copy of its object.
    suspect: BTreeSet<String>,
    /// The files that are yet to be deleted.
    pub doomed: BTreeSet<String>,
    pub is_surveyed: bool,
    /// Whether there may be something to fetch or to delete that the keeper has not seen.
    pub has_changed: bool,
}

impl Holdings {
    /// Starts to use a folder that has these files.
    pub fn attach(&mut self, folder: Folder, names: Vec<String>) {
        let is_usable = |name: &String| !self.doomed.contains(name) && !self.suspect.contains(name);
        for name in names.into_iter().filter(is_usable).collect::<Vec<_>>() {
            if !self.absent.remove(&name) {
                self.found.insert(name.clone());
            }
            self.held.insert(name);
        }
        (self.folder, self.has_changed) = (Some(folder.into()), true);
    }

    /// Stops using its folder, and leaves the files there.
    pub fn detach(&mut self) {
        self.absent.append(&mut self.held);
        self.folder = None;
    }

    /// Takes the names of the current objects, and drops the files that are of no use.
    pub fn survey(&mut self, current: BTreeSet<String>) {
        take(&mut self.found).difference(&current).for_each(|name| self.forget(name));
        self.absent.extend(current.into_iter().filter(|name| !self.held.contains(name)));
        let files = self.held.iter().chain(&self.suspect);
        for name in files.filter(|name| !self.keeps(name)).cloned().collect::<Vec<_>>() {
            self.forget(&name);
            self.absent.insert(name);
        }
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

    /// Takes on a file that has just been written, unless its object was retired meanwhile.
    pub fn hold(&mut self, name: &str) {
        if self.absent.remove(name) || self.held.contains(name) {
            self.suspect.remove(name);
            self.held.insert(name.to_owned());
        } else {
            self.doomed.insert(name.to_owned());
        }
    }

    /// Stops serving an object's file until it is fetched again, and returns whether it was serving it.
    pub fn distrust(&mut self, name: &str) -> bool {
        let Some(name) = self.held.take(name) else { return false };
        self.suspect.insert(name.clone());
        self.absent.insert(name);
        self.has_changed = true;
        true
    }

    /// The same for every object.
    pub fn distrust_all(&mut self) {
        self.held.clone().iter().for_each(|name| _ = self.distrust(name));
    }

    /// Forgets an object that the log has retired.
    pub fn forget(&mut self, name: &str) {
        self.absent.remove(name);
        if self.held.remove(name) | self.suspect.remove(name) {
            self.doomed.insert(name.to_owned());
        }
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
