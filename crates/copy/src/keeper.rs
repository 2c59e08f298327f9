//! The copy's background work: filling it, and verifying the store against it.
//!
//! Each request is for a whole object. Their order is that of the forest, and their times come from a
//! clock and the store's own delays. Times are in milliseconds.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tacit_epoch::{Driver, Object};
use tacit_log::{Result, list_objects};

use crate::{Folder, LocalCopy};

/// How often the store is listed for missing objects, for each thousand of them.
pub const LIST_EVERY: Duration = Duration::from_secs(300);
/// How often the folder and its disk are looked at, likewise.
const LOOK_EVERY: u64 = 10_000;
/// The pauses after a folder's first and later failures. A download that cannot be kept is paid for.
const PAUSES: std::ops::RangeInclusive<u64> = 1000..=3_600_000;
/// A pass of verification reads this many bytes a day, and takes from an hour to 30 days.
const BYTES_A_DAY: f64 = (512 << 20) as f64;
const DAY: Duration = Duration::from_secs(24 * 3600);
/// The file that says how far the pass has come, so that a restart goes on there.
const PROGRESS: &str = "verified";

/// The time for verifying so many bytes, unless another is given.
pub fn usual_pass(bytes: u64) -> Duration {
    DAY.mul_f64((bytes as f64 / BYTES_A_DAY).clamp(1.0 / 24.0, 30.0))
}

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
    /// The objects in the store that it has verified since the store was opened.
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
    /// The time for one pass of verification, if one was given.
    pass: Option<Duration>,
    /// The objects that the copy held at the last survey, and those to fetch, in order.
    held: Vec<Object>,
    to_fetch: VecDeque<Object>,
    beyond_repair: BTreeSet<String>,
    /// The count of evictions at that survey.
    surveyed_at: u64,
    /// When each kind of work is next due.
    attach_at: u64,
    look_at: u64,
    list_at: u64,
    verify_at: Option<u64>,
    pause: u64,
    /// What was last said of the copy.
    said: String,
    stats: CopyStats,
}

impl Keeper {
    /// Surveys the copy of the driver's store. It sends no request yet.
    pub fn new(copy: Arc<LocalCopy>, driver: Arc<Mutex<Driver>>, pass: Option<Duration>) -> Self {
        let (held, to_fetch, beyond_repair, said, stats) = Default::default();
        let (surveyed_at, attach_at, look_at, list_at, verify_at, pause) = Default::default();
        let mut keeper = Self {
            copy,
            driver,
            pass,
            held,
            to_fetch,
            beyond_repair,
            surveyed_at,
            attach_at,
            look_at,
            list_at,
            verify_at,
            pause,
            said,
            stats,
        };
        keeper.survey();
        keeper
    }

    /// What the copy holds, as of its last step.
    pub fn stats(&self) -> CopyStats {
        CopyStats { beyond_repair: self.beyond_repair.len() as u64, ..self.stats }
    }

    /// Does what is due, and returns whether there is more to do at once. Otherwise wait about a second.
    pub fn step(&mut self, now: u64) -> bool {
        let failure = self.copy.failure.lock().take();
        let folder = match failure {
            Some(error) => Err(error.into()),
            None if now < self.attach_at => return false,
            None => self.copy.attach().map(|()| self.copy.folder()),
        };
        let tended =
            folder.and_then(|it| it.map(|it| self.tend(&it, now).map(|()| it)).transpose());
        let folder = match tended {
            Ok(Some(folder)) => folder,
            Ok(None) => return false,
            Err(error) => {
                self.copy.holdings.lock().detach();
                self.pause = (2 * self.pause).clamp(*PAUSES.start(), *PAUSES.end());
                (self.attach_at, self.look_at) = (now + self.pause, now + self.pause);
                self.survey();
                if self.has_news(format!("there is no local copy for now: {error}")) {
                    tracing::warn!("{}", self.said);
                }
                return false;
            }
        };
        self.announce();
        // The driver reports a store that fails. This only tries again later.
        self.verify_due(&folder, now).and_then(|()| self.fetch_next()).unwrap_or(false)
    }

    /// Brings the folder and what is known of it into line.
    fn tend(&mut self, folder: &Folder, now: u64) -> Result<()> {
        let is_due = now >= self.look_at;
        if is_due {
            self.look_at = now + LOOK_EVERY * self.thousands();
            let held = self.copy.holdings.lock().held.clone();
            let found: BTreeSet<_> = folder.names()?.into_iter().collect();
            held.difference(&found).for_each(|name| _ = self.copy.drop_damaged(name));
            self.copy.measure(folder)?;
        }
        let evictions = self.driver.lock().storage().forest.evictions();
        let is_stale =
            self.to_fetch.is_empty() && evictions != self.surveyed_at && !self.stats.is_whole;
        if is_due || is_stale && self.thousands() == 1 || self.copy.holdings.lock().has_changed {
            self.survey();
        }
        let doomed: Vec<_> = self.copy.holdings.lock().doomed.iter().cloned().collect();
        folder.files.delete(&doomed)?;
        let mut holdings = self.copy.holdings.lock();
        doomed.iter().for_each(|name| _ = holdings.doomed.remove(name));
        Ok(())
    }

    fn thousands(&self) -> u64 {
        self.driver.lock().storage().layout.geometry.buckets().div_ceil(1000)
    }

    fn survey(&mut self) {
        let (room, driver) = (self.copy.room(), self.driver.lock());
        let (objects, forest) = (driver.storage().objects(), &driver.storage().forest);
        let names: BTreeSet<_> = objects.iter().map(Object::name).collect();
        self.beyond_repair.retain(|name| names.contains(name));
        let mut holdings = self.copy.holdings.lock();
        holdings.survey(names);
        (self.surveyed_at, self.stats.is_whole) = (forest.evictions(), holdings.is_whole(forest));
        drop(driver);
        let (held, rest): (Vec<_>, Vec<_>) =
            objects.into_iter().rev().partition(|it| holdings.held.contains(&it.name()));
        let is_wanted = |name: String| holdings.keeps(&name) && !self.beyond_repair.contains(&name);
        self.to_fetch = rest.into_iter().filter(|it| is_wanted(it.name())).collect();
        let sizes = held.iter().filter_map(|it| match it {
            Object::Bucket(file) => Some(file.bytes as u64),
            Object::Piece(..) => None,
        });
        let (buckets, bytes) = (sizes.clone().count() as u64, sizes.sum());
        (self.held, self.stats) = (held, CopyStats { room, buckets, bytes, ..self.stats });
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

    fn is_current(&self, name: &str) -> bool {
        self.driver.lock().storage().has_object(name)
    }

    /// An object as the store has it, if that is sound.
    fn download(&self, object: &Object) -> Result<Option<Vec<u8>>> {
        match self.copy.store.find(&object.name()) {
            Err(tacit_store::Error::Damaged(_)) => Ok(None),
            found => Ok(found?.filter(|bytes| object.is_sound(bytes))),
        }
    }

    /// Fetches one object that the copy lacks, and returns whether there was any.
    fn fetch_next(&mut self) -> Result<bool> {
        let Some(object) = self.to_fetch.front().cloned() else { return Ok(false) };
        let name = object.name();
        if self.is_current(&name) && !self.copy.holdings.lock().held.contains(&name) {
            match self.download(&object)? {
                Some(bytes) => self.copy.keep(&name, bytes.into()),
                None => self.give_up(name.clone()),
            }
        }
        self.to_fetch.pop_front();
        if self.copy.holdings.lock().held.contains(&name) {
            if let Object::Bucket(file) = &object {
                self.stats.buckets += 1;
                self.stats.bytes += file.bytes as u64;
            }
            self.pause = 0;
        }
        self.copy.holdings.lock().has_changed |= self.to_fetch.is_empty();
        Ok(true)
    }

    fn give_up(&mut self, name: String) {
        if self.is_current(&name) {
            tracing::error!(
                "{name} is damaged or missing in the store, and the local copy lacks it. Stop the server, \
                 and run `tacit repair`"
            );
            self.beyond_repair.insert(name);
        }
    }

    /// Verifies what a listing lacks, and the next object of the pass, when the time for each has come.
    fn verify_due(&mut self, folder: &Folder, now: u64) -> Result<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        let pass = self.pass.unwrap_or(usual_pass(self.stats.bytes)).as_millis() as u64;
        if now >= self.list_at {
            self.list_at = now + pass.min(LIST_EVERY.as_millis() as u64 * self.thousands());
            // Somebody may have put them back.
            self.copy.holdings.lock().has_changed |= !self.beyond_repair.is_empty();
            self.beyond_repair.clear();
            let listed: BTreeSet<_> =
                list_objects(&*self.copy.store)?.into_iter().map(|it| it.0).collect();
            let missing: Vec<_> =
                self.held.iter().filter(|it| !listed.contains(&it.name())).cloned().collect();
            missing.iter().try_for_each(|object| self.verify(object))?;
        }
        let interval = (pass / self.held.len() as u64).max(1);
        let due = self.verify_at.map_or(now + interval, |at| at.min(now + interval));
        // A step may come a second late. A longer absence is not made up for.
        let count = now.checked_sub(due).map_or(0, |late| 1 + late.min(1000) / interval);
        self.verify_at = Some(if count == 0 { due } else { now + interval });
        for _ in 0..count {
            let saved = folder.files.get(PROGRESS).ok().and_then(|bytes| bytes.try_into().ok());
            let next = saved.map_or(0, u64::from_le_bytes) % self.held.len() as u64;
            folder.files.put_back(PROGRESS, (next + 1).to_le_bytes().to_vec().into())?;
            self.verify(&self.held[next as usize].clone())?;
        }
        Ok(())
    }

    /// Compares the store's object with the copy's, and lets a sound one replace the other.
    fn verify(&mut self, object: &Object) -> Result<()> {
        let name = object.name();
        if !self.is_current(&name) {
            return Ok(());
        }
        let stored = self.download(object)?;
        let local = self.copy.local(&name).filter(|bytes| object.is_sound(bytes));
        self.stats.verified += 1;
        match (stored, local) {
            (Some(_), Some(_)) => {}
            (Some(sound), None) => {
                self.copy.drop_damaged(&name);
                self.copy.keep(&name, sound.into());
            }
            (None, Some(sound)) if self.is_current(&name) => {
                let failed = |error: &_| {
                    tracing::error!(
                        "{name} is damaged in the store, and cannot be put back: {error}"
                    )
                };
                self.copy.store.put_back(&name, sound.into()).inspect_err(failed)?;
                tracing::warn!(
                    "{name} was damaged or missing in the store. The local copy has put it back"
                );
                self.stats.repaired += 1;
            }
            (None, _) => self.give_up(name),
        }
        Ok(())
    }
}
