//! Directories that come back from a snapshot.
//!
//! The kernel marks a directory that it has removed as dead, for as long as any program is in it. It takes
//! the same number for a new inode only if that comes with another generation.

use std::collections::HashMap;

use fuser::Generation;
use parking_lot::Mutex;

/// By inode: how often it was removed, and whether it has come back since.
#[derive(Default)]
pub struct Generations(Mutex<HashMap<u64, (u64, bool)>>);

impl Generations {
    pub fn note_removed(&self, ino: u64) {
        self.0.lock().entry(ino).and_modify(|it| *it = (it.0 + 1, false)).or_insert((1, false));
    }

    /// One that has not come back needs no entry once the kernel has dropped it.
    pub fn note_forgotten(&self, ino: u64) {
        let mut all = self.0.lock();
        if all.get(&ino).is_some_and(|&(_, is_back)| !is_back) {
            all.remove(&ino);
        }
    }

    /// That of an inode to which a name leads.
    pub fn of_named(&self, ino: u64) -> Generation {
        Generation(self.0.lock().get_mut(&ino).map_or(0, |(removals, is_back)| {
            *is_back = true;
            *removals
        }))
    }
}
