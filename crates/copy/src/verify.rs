//! Comparing the store's objects with the copy's, so that a sound one replaces a damaged one.
//!
//! Times are in milliseconds.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tacit_epoch::{Driver, Object};
use tacit_log::{Result, list_objects};

use crate::{Folder, LocalCopy};

/// How often the store is listed for missing objects, for each thousand buckets.
pub const LIST_EVERY: Duration = Duration::from_secs(300);
/// A pass of verification reads this many bytes a day, and takes from an hour to 30 days.
const BYTES_A_DAY: f64 = (512 << 20) as f64;
const DAY: Duration = Duration::from_secs(24 * 3600);
/// The file that says how far the pass has come, so that a restart goes on there.
const PROGRESS: &str = "verified";

/// The time for verifying so many bytes, unless another is given.
pub fn usual_pass(bytes: u64) -> Duration {
    DAY.mul_f64((bytes as f64 / BYTES_A_DAY).clamp(1.0 / 24.0, 30.0))
}

pub(crate) struct Verifier {
    copy: Arc<LocalCopy>,
    driver: Arc<Mutex<Driver>>,
    /// The time for one pass, if one was given, and how many objects it has come past.
    pass: Option<Duration>,
    passed: Option<u64>,
    /// When the next listing and the next object are due.
    list_at: u64,
    verify_at: Option<u64>,
    pub verified: u64,
    pub repaired: u64,
    pub beyond_repair: BTreeSet<String>,
}

impl Verifier {
    pub fn new(copy: Arc<LocalCopy>, driver: Arc<Mutex<Driver>>, pass: Option<Duration>) -> Self {
        let (passed, list_at, verify_at, verified, repaired, beyond_repair) = Default::default();
        Self { copy, driver, pass, passed, list_at, verify_at, verified, repaired, beyond_repair }
    }

    /// Of the objects that are `held`, in so many bytes, verifies those that a listing lacks and the next
    /// of the pass, if the time for either has come. Returns whether it had.
    pub fn verify_due(
        &mut self,
        folder: &Folder,
        (held, bytes): (&[Object], u64),
        thousands: u64,
        now: u64,
    ) -> Result<bool> {
        if held.is_empty() {
            return Ok(false);
        }
        let (pass, lists) =
            (self.pass.unwrap_or(usual_pass(bytes)).as_millis() as u64, now >= self.list_at);
        if lists {
            self.list_at = now + pass.min(LIST_EVERY.as_millis() as u64 * thousands);
            let listed: BTreeSet<_> =
                list_objects(&*self.copy.store)?.into_iter().map(|it| it.0).collect();
            let mut missing = held.iter().filter(|it| !listed.contains(&it.name()));
            missing.try_for_each(|object| self.compare(folder, object))?;
        }
        let interval = (pass / held.len() as u64).max(1);
        let due = self.verify_at.map_or(now + interval, |at| at.min(now + interval));
        // A step may come a second late. A longer absence is not made up for.
        let count = now.checked_sub(due).map_or(0, |late| 1 + late.min(1000) / interval);
        self.verify_at = Some(if count == 0 { due } else { now + interval });
        for _ in 0..count {
            let saved = || Some(u64::from_le_bytes(folder.find(PROGRESS)?.try_into().ok()?));
            let next = self.passed.or_else(saved).unwrap_or(0) % held.len() as u64;
            self.passed = Some(next + 1);
            // Without the file, a restart only begins the pass anew.
            folder.files.put_back(PROGRESS, (next + 1).to_le_bytes().to_vec().into()).ok();
            self.compare(folder, &held[next as usize])?;
        }
        Ok(lists || count > 0)
    }

    fn is_current(&self, name: &str) -> bool {
        self.driver.lock().storage().has_object(name)
    }

    /// Downloads an object, unless it has been retired, and gives both sides a sound copy if either has one.
    pub fn compare(&mut self, folder: &Folder, object: &Object) -> Result<()> {
        let (name, is_sound) = (object.name(), |bytes: &Vec<u8>| object.is_sound(bytes));
        if !self.is_current(&name) {
            return Ok(());
        }
        let stored = match self.copy.store.find(&name) {
            Err(tacit_store::Error::Damaged(_)) => None,
            found => found?.filter(is_sound),
        };
        self.verified += 1;
        let local = folder.find(&name).filter(is_sound);
        if local.is_none() {
            self.copy.distrust(&name);
        }
        let sound = match (stored, local) {
            (Some(sound), _) => sound,
            _ if !self.is_current(&name) => return Ok(()),
            (None, Some(sound)) => {
                self.copy.store.put_back(&name, sound.clone().into())?;
                tracing::warn!(
                    "{name} was damaged or missing in the store. The local copy has put it back"
                );
                self.repaired += 1;
                sound
            }
            (None, None) => {
                if self.beyond_repair.insert(name.clone()) {
                    tracing::error!(
                        "{name} is damaged or missing in the store, and the local copy lacks it. Stop the \
                         server, and run `tacit repair`"
                    );
                }
                return Ok(());
            }
        };
        self.beyond_repair.remove(&name);
        self.copy.keep(&name, sound.into());
        Ok(())
    }
}
