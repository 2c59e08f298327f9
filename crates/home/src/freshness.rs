//! Whether this machine can rule out a rollback.
//!
//! A pin rules out only a rollback to before itself. That is enough if this very file was written by the
//! store's last writer. Any other machine needs a live writer to vouch for the end of the log.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use tacit_log::{Keys, Mark, Pin, Result, Salt, StoreId, VouchRequest, encode};
use tacit_store::Store;

use crate::{History, Home};

/// The note that says which files the pin was in when this folder last had a writer.
const IDENTITY: &str = "identity";
/// An empty file that is never written again, so a copy over it shows in its time of change.
const STAMP: &str = "stamp";

/// What this machine knew before it read a log.
#[derive(Clone, Copy, Default)]
pub struct Freshness {
    /// The fence of the last writer that ran here.
    own_fence: Option<Mark>,
    is_vouched: bool,
}

impl Freshness {
    /// Whether a log that reaches the pins, and has this last fence, is the latest.
    pub fn covers(self, fence: Mark) -> bool {
        self.is_vouched || self.own_fence == Some(fence)
    }

    /// The same, except for a log that is empty. Whoever made a store has seen that, and is seldom the one
    /// who serves it.
    pub fn verifies(self, fence: Mark, tail: Mark) -> bool {
        self.covers(fence) && tail.number > 0
    }
}

impl Home {
    /// What no copy of the folder's files has, even one that is copied back over them.
    fn identity(&self, id: StoreId) -> Option<Vec<u8>> {
        let stamp = self.file(id, STAMP).metadata().ok()?;
        // A cluster's gateway has no pin.
        let pin = self.file(id, "pin").metadata().unwrap_or_else(|_| stamp.clone());
        let born = pin.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let born = born.unwrap_or_default().as_nanos();
        Some(encode(&(pin.ino(), born, stamp.ino(), stamp.ctime(), stamp.ctime_nsec())))
    }

    /// Notes that the pin has just been written here, and is no copy.
    #[doc(hidden)]
    pub fn claim_pin(&self, id: StoreId) -> Result<()> {
        if self.is_original(id) {
            return Ok(());
        }
        self.save_note(id, STAMP, &[])?;
        self.save_note(id, IDENTITY, &self.identity(id).unwrap_or_default())
    }

    /// Whether the store's files here are those that were last written, and no copy of them.
    #[doc(hidden)]
    pub fn is_original(&self, id: StoreId) -> bool {
        self.identity(id).is_some_and(|now| self.note(id, IDENTITY) == Ok(Some(now)))
    }

    fn own_pin(&self, id: StoreId) -> Option<Pin> {
        self.pin(id).load().ok()?.filter(|_| self.is_original(id))
    }

    /// What the pin shows without a vouch.
    #[doc(hidden)]
    pub fn freshness(&self, id: StoreId) -> Freshness {
        Freshness { own_fence: self.own_pin(id).map(|pin| pin.fence), is_vouched: false }
    }

    /// Asks the store's writer to vouch for its log if the pins may be stale, and pins the answer. `nonce`
    /// must be fresh. Whoever reads the log next reports any failure that this meets.
    #[doc(hidden)]
    pub fn refresh_pins(&self, store: &dyn Store, keys: &Arc<Keys>, nonce: Salt) -> Freshness {
        let (id, own) = (keys.id(), self.own_pin(keys.id()));
        let is_last =
            |pin: Pin| store.records(pin.record.number + 1, 1).is_ok_and(|it| it.is_empty());
        let ask = || -> Result<bool> {
            let pins = self.pins(id)?;
            let fence = History::read(store, keys, &pins)?.fence();
            if own.is_some_and(|pin| pin.fence == fence) || self.has_ended(id, fence)? {
                return Ok(false);
            }
            let vouched =
                VouchRequest { fence: fence.number, nonce }.ask(store, keys, self.vouch_wait)?;
            vouched.map_or(Ok(false), |pin| self.pin_seen(id, &pins, &pin).map(|()| true))
        };
        // By lying here the store can only keep the vouch from being asked for.
        Freshness {
            is_vouched: !own.is_some_and(is_last) && ask().unwrap_or(false),
            ..self.freshness(id)
        }
    }
}
