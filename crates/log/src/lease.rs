//! Read leases: how a reader keeps a live writer from collecting what it needs.

use std::sync::Arc;

use bytes::Bytes;
use tacit_store::Store;

use crate::{Result, Salt, name_fields};

/// The stored format calls a read lease a hold.
pub(crate) const FOLDER: &str = "hold";
/// Stands for every record, in a lease by a reader that has yet to find the end of the log.
const EVERYTHING: u64 = u64::MAX;
/// How long a lease lasts unless it is renewed. One on everything is costly to leave behind.
const EVERYTHING_MS: u64 = 60_000;
const ONE_EPOCH_MS: u64 = 600_000;

/// A reader's claim, which ends when it is dropped or expires.
pub struct ReadLease {
    store: Arc<dyn Store>,
    id: Salt,
    record: u64,
    renew_at: u64,
    name: Option<String>,
}

impl ReadLease {
    /// Covers everything. Times are Unix milliseconds.
    pub fn new(store: Arc<dyn Store>, id: Salt, now: u64) -> Result<Self> {
        let mut lease = Self { store, id, record: EVERYTHING, renew_at: 0, name: None };
        lease.renew(now)?;
        Ok(lease)
    }

    /// From now on, covers only the buckets that were current at `record`.
    pub fn narrow(&mut self, record: u64, now: u64) -> Result<()> {
        (self.record, self.renew_at) = (record, 0);
        self.renew(now)
    }

    /// Extends the lease, if that is due. Call it often.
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

impl Drop for ReadLease {
    fn drop(&mut self) {
        // A lease that cannot be deleted expires.
        self.store.delete(self.name.as_slice()).ok();
    }
}

/// The leases that a collector must respect.
pub(crate) struct ReadLeases(Vec<u64>);

impl ReadLeases {
    /// Lists the live leases, and deletes the expired ones.
    pub fn read(store: &dyn Store, now: u64) -> Result<Self> {
        let (mut live, mut expired) = (Vec::new(), Vec::new());
        let has_id = |name: &String| name.rsplit('-').next().is_some_and(|id| id.len() == 32);
        for name in store.list(FOLDER)?.into_iter().filter(has_id) {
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
