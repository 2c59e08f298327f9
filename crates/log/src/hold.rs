//! Holds: how a reader keeps a live writer from collecting what it needs.

use std::sync::Arc;

use bytes::Bytes;
use tacit_store::Store;

use crate::{Result, Salt, name_fields};

pub(crate) const FOLDER: &str = "hold";
/// Stands for every record, in a hold by a reader that has yet to find the end of the log.
const EVERYTHING: u64 = u64::MAX;
/// How long a hold lasts unless it is renewed. One on everything is costly to leave behind.
const EVERYTHING_MS: u64 = 60_000;
const ONE_EPOCH_MS: u64 = 600_000;

/// A reader's claim, which ends when it is dropped or expires.
pub struct Hold {
    store: Arc<dyn Store>,
    id: Salt,
    record: u64,
    renew_at: u64,
    name: Option<String>,
}

impl Hold {
    /// Holds everything. Times are Unix milliseconds.
    pub fn new(store: Arc<dyn Store>, id: Salt, now: u64) -> Result<Self> {
        let mut hold = Self { store, id, record: EVERYTHING, renew_at: 0, name: None };
        hold.renew(now)?;
        Ok(hold)
    }

    /// From now on, holds only the buckets that were current at `record`.
    pub fn narrow(&mut self, record: u64, now: u64) -> Result<()> {
        (self.record, self.renew_at) = (record, 0);
        self.renew(now)
    }

    /// Extends the hold, if that is due. Call it often.
    pub fn renew(&mut self, now: u64) -> Result<()> {
        if now < self.renew_at {
            return Ok(());
        }
        let life = if self.record == EVERYTHING { EVERYTHING_MS } else { ONE_EPOCH_MS };
        let name =
            format!("{FOLDER}/{:x}-{:x}-{}", now + life, self.record, hex::encode(self.id.0));
        self.store.create_once(&name, Bytes::new())?;
        self.renew_at = now + life / 4;
        Ok(self.store.delete(self.name.replace(name).as_slice())?)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // A hold that cannot be deleted expires.
        self.store.delete(self.name.as_slice()).ok();
    }
}

/// The holds that a collector must respect.
pub(crate) struct Holds(Vec<u64>);

impl Holds {
    /// Lists the live holds, and deletes the expired ones.
    pub fn read(store: &dyn Store, now: u64) -> Result<Self> {
        let (mut live, mut expired) = (Vec::new(), Vec::new());
        for name in store.list(FOLDER)? {
            match name_fields(&name) {
                Some([expiry, record, _]) if expiry > now.into() => live.push(record as u64),
                Some(_) => expired.push(name),
                None => {}
            }
        }
        if !expired.is_empty() {
            store.delete(&expired)?;
        }
        Ok(Self(live))
    }

    pub fn cover_everything(&self) -> bool {
        self.0.contains(&EVERYTHING)
    }

    /// Whether a reader may need an object that was current within these records.
    pub fn cover(&self, life: &std::ops::Range<u64>) -> bool {
        self.0.iter().any(|record| *record == EVERYTHING || life.contains(record))
    }
}
