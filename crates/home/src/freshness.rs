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

impl Home {
    /// What no copy of the folder's files has, even one that is copied back over them.
    fn identity(&self, id: StoreId) -> Option<Vec<u8>> {
        let [pin, stamp] = ["pin", STAMP].map(|name| self.file(id, name).metadata().ok());
        let (pin, stamp) = pin.zip(stamp)?;
        let born = pin.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let born = born.unwrap_or_default().as_nanos();
        Some(encode(&(pin.ino(), born, stamp.ino(), stamp.ctime(), stamp.ctime_nsec())))
    }

    /// Notes that the pin has just been written here, and is no copy.
    #[doc(hidden)]
    pub fn claim_pin(&self, id: StoreId) -> Result<()> {
        if self.own_pin(id).is_some() {
            return Ok(());
        }
        self.save_note(id, STAMP, &[])?;
        self.save_note(id, IDENTITY, &self.identity(id).unwrap_or_default())
    }

    /// The pin, unless it came here as a copy.
    #[doc(hidden)]
    pub fn own_pin(&self, id: StoreId) -> Option<Pin> {
        let is_own = self.note(id, IDENTITY).ok()?? == self.identity(id)?;
        self.pin(id).load().ok()?.filter(|_| is_own)
    }

    /// Whether the writer with this fence ran here, so that the pin has all that it acknowledged.
    #[doc(hidden)]
    pub fn is_own_fence(&self, id: StoreId, fence: Mark) -> bool {
        self.own_pin(id).is_some_and(|pin| pin.fence == fence)
    }

    /// Asks the store's writer to vouch for its log if the pins may be stale, and pins the answer.
    /// Returns whether a log that reaches the pins is then the latest. `nonce` must be fresh.
    ///
    /// Whoever reads the log next reports any failure that this meets.
    #[doc(hidden)]
    pub fn refresh_pins(&self, store: &dyn Store, keys: &Arc<Keys>, nonce: Salt) -> bool {
        let id = keys.id();
        let is_last =
            |pin: Pin| store.records(pin.record.number + 1, 1).is_ok_and(|it| it.is_empty());
        let refresh = || -> Result<bool> {
            let pins = self.pins(id)?;
            let fence = History::read(store, keys, &pins)?.fence();
            if self.is_own_fence(id, fence) || self.has_ended(id, fence)? {
                return Ok(self.is_own_fence(id, fence));
            }
            let request = VouchRequest { fence: fence.number, nonce };
            let vouched = request.ask(store, keys, self.vouch_wait)?;
            vouched.map_or(Ok(false), |pin| self.pin_seen(id, &pins, &pin).map(|()| true))
        };
        self.own_pin(id).is_some_and(is_last) || refresh().unwrap_or(false)
    }
}
