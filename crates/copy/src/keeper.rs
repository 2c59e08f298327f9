//! The copy's background work: keeping its folder in order, and filling it.
//!
//! Each request is for a whole object. Their order is that of the forest, and their times come from a
//! clock and the store's own delays. Times are in milliseconds.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tacit_epoch::{Driver, Object};
use tacit_log::Result;

use crate::backoff::Backoff;
use crate::verify::Verifier;
use crate::{Folder, LocalCopy};

const SECOND: u64 = 1000;
const DAY: u64 = 24 * 3600 * SECOND;
/// How often the folder and its disk are looked at, for each thousand buckets.
const LOOK_EVERY: u64 = 10 * SECOND;

/// What a local copy holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CopyStats {
    /// The bytes that it may take. It is 0 where there is no copy.
    pub room: u64,
    /// The written buckets that it holds.
    pub buckets: u64,
    /// Their bytes.
    pub bytes: u64,
    /// Whether that is all of them, so that the store sees no read.
    pub is_whole: bool,
    /// The objects in the store that it has verified since the store was opened, or fetched.
    pub verified: u64,
    /// Those that it found damaged or missing there, and put back.
    pub repaired: u64,
    /// Those that are damaged there, and that it has no sound copy of.
    pub beyond_repair: u64,
}

/// Does a copy's background work, a step at a time.
pub struct Keeper {
    copy: Arc<LocalCopy>,
    driver: Arc<Mutex<Driver>>,
    verifier: Verifier,
    /// The objects that the copy held at the last survey, and those to fetch, in order.
    held: Vec<Object>,
    to_fetch: VecDeque<Object>,
    /// The count of evictions at that survey, and when the folder is next looked at.
    surveyed_at: u64,
    look_at: u64,
    /// The pauses after the folder could not be opened, after it failed in use, after the store failed, and
    /// before damaged objects are tried again.
    opening: Backoff,
    folder: Backoff,
    store: Backoff,
    damaged: Backoff,
    /// What was last said of the copy.
    said: String,
    stats: CopyStats,
}

impl Keeper {
    /// Surveys the copy of the driver's store, and sends no request yet. `pass` is the time for verifying it.
    pub fn new(copy: Arc<LocalCopy>, driver: Arc<Mutex<Driver>>, pass: Option<Duration>) -> Self {
        let mut keeper = Self {
            verifier: Verifier::new(Arc::clone(&copy), Arc::clone(&driver), pass),
            copy,
            driver,
            held: Vec::new(),
            to_fetch: VecDeque::new(),
            surveyed_at: 0,
            look_at: 0,
            opening: Backoff::new(SECOND, 10 * SECOND),
            folder: Backoff::new(SECOND, DAY),
            store: Backoff::new(SECOND, 300 * SECOND),
            damaged: Backoff::new(60 * SECOND, DAY),
            said: String::new(),
            stats: CopyStats::default(),
        };
        keeper.survey();
        keeper
    }

    /// What the copy holds, as of its last step.
    pub fn stats(&self) -> CopyStats {
        let Verifier { verified, repaired, ref beyond_repair, .. } = self.verifier;
        CopyStats { verified, repaired, beyond_repair: beyond_repair.len() as u64, ..self.stats }
    }

    /// Does what is due, and returns whether there is more to do at once. Otherwise wait up to a second.
    pub fn step(&mut self, now: u64) -> bool {
        let Some(folder) = self.tended_folder(now) else { return false };
        self.announce();
        if !self.store.is_over(now) {
            return false;
        }
        let (held, every) = ((&self.held[..], self.stats.bytes), self.thousands());
        let verified = self.verifier.verify_due(&folder, held, every, now);
        match verified.and_then(|has_asked| Ok((has_asked, self.fetch_next(&folder, now)?))) {
            Ok((false, false)) => false,
            Ok((_, has_fetched)) => {
                self.store.reset();
                has_fetched
            }
            Err(error) => {
                if self.store.fail(now) {
                    tracing::warn!("the local copy's work waits until the store works: {error}");
                }
                false
            }
        }
    }

    /// The folder, in line with what is known of it, unless it cannot be used just now.
    fn tended_folder(&mut self, now: u64) -> Option<Arc<Folder>> {
        let failure = self.copy.failure.lock().take();
        let cause = if let Some(cause) = failure {
            self.folder.fail(now);
            cause
        } else if !(self.folder.is_over(now) && self.opening.is_over(now)) {
            return None;
        } else {
            let attached = self.copy.attach().map(|()| self.copy.folder()).transpose()?;
            match attached.and_then(|folder| self.tend(&folder, now).map(|()| folder)) {
                Ok(folder) => {
                    self.opening.reset();
                    return Some(folder);
                }
                Err(error) => {
                    self.copy.holdings.lock().detach();
                    self.opening.fail(now);
                    error.to_string()
                }
            }
        };
        self.survey();
        if self.has_news(format!("there is no local copy for now: {cause}")) {
            tracing::warn!("{}", self.said);
        }
        None
    }

    fn tend(&mut self, folder: &Folder, now: u64) -> Result<()> {
        let is_due = now >= self.look_at;
        if is_due {
            self.look_at = now + LOOK_EVERY * self.thousands();
            let held = self.copy.holdings.lock().held.clone();
            let found: BTreeSet<_> = folder.names()?.into_iter().collect();
            held.difference(&found).for_each(|name| _ = self.copy.distrust(name));
            self.copy.measure(folder)?;
        }
        // A survey of a large forest holds the driver up, so there it waits for the next look.
        let has_evicted = self.driver.lock().storage().forest.evictions() != self.surveyed_at;
        let is_stale = has_evicted && self.to_fetch.is_empty() && self.thousands() == 1;
        if is_due || is_stale || self.copy.holdings.lock().has_changed {
            self.survey();
        }
        Ok(self.copy.sweep(folder)?)
    }

    fn thousands(&self) -> u64 {
        self.driver.lock().storage().layout.geometry.buckets().div_ceil(1000)
    }

    fn survey(&mut self) {
        let (room, driver) = (self.copy.room(), self.driver.lock());
        let (objects, forest) = (driver.storage().objects(), &driver.storage().forest);
        let names: BTreeSet<_> = objects.iter().map(Object::name).collect();
        self.verifier.beyond_repair.retain(|name| names.contains(name));
        let mut holdings = self.copy.holdings.lock();
        holdings.survey(names);
        (self.surveyed_at, self.stats.is_whole) = (forest.evictions(), holdings.is_whole(forest));
        drop(driver);
        let (held, rest): (Vec<_>, Vec<_>) =
            objects.into_iter().rev().partition(|it| holdings.held.contains(&it.name()));
        self.to_fetch = rest.into_iter().filter(|it| holdings.keeps(&it.name())).collect();
        (self.stats.room, self.stats.buckets, self.stats.bytes) = (room, 0, 0);
        held.iter().for_each(|object| self.stats.count(object));
        self.held = held;
    }

    fn has_news(&mut self, line: String) -> bool {
        std::mem::replace(&mut self.said, line) != self.said
    }

    fn announce(&mut self) {
        let all = self.driver.lock().storage().layout.geometry.buckets();
        let Some(share) = self.copy.holdings.lock().share.clone() else { return };
        let (kept, size) = (share.buckets(), share.bytes.div_ceil(1 << 20));
        let line = match (self.stats.is_whole, share.is_whole()) {
            (true, _) => format!(
                "the local copy is whole, in up to {size} MiB. The store sees no reads, and so knows that \
                 all work it sees has a write"
            ),
            (false, true) => format!(
                "the local copy is being filled, up to {size} MiB. Until then the store sees reads and writes alike"
            ),
            (false, false) => format!(
                "the local copy has room for {kept} of {all} buckets, in up to {size} MiB. The store sees \
                 reads and writes alike"
            ),
        };
        if self.has_news(line) {
            tracing::info!("{}", self.said);
        }
    }

    /// Fetches one object that the copy lacks, and returns whether there was any.
    fn fetch_next(&mut self, folder: &Folder, now: u64) -> Result<bool> {
        let has_object = |copy: &LocalCopy, name: &str| copy.holdings.lock().held.contains(name);
        while let Some(object) = self.to_fetch.pop_front() {
            let name = object.name();
            let is_damaged = self.verifier.beyond_repair.contains(&name);
            if has_object(&self.copy, &name) || is_damaged && !self.damaged.is_over(now) {
                continue;
            }
            // One that fails does not hold up the others.
            self.verifier
                .compare(folder, &object)
                .inspect_err(|_| self.to_fetch.push_back(object.clone()))?;
            if has_object(&self.copy, &name) {
                self.stats.count(&object);
            } else if self.verifier.beyond_repair.contains(&name) {
                self.damaged.fail(now);
            }
            self.copy.holdings.lock().has_changed |= self.to_fetch.is_empty();
            return Ok(true);
        }
        Ok(false)
    }
}

impl CopyStats {
    fn count(&mut self, object: &Object) {
        if let Object::Bucket(file) = object {
            self.buckets += 1;
            self.bytes += file.bytes as u64;
        }
    }
}
