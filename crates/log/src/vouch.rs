//! Vouches: how a machine whose pin may be stale learns how far the log has really come.
//!
//! It puts a nonce in a liveness probe. The writer answers with its pin, sealed and bound to that
//! nonce. The store can withhold the answer, but cannot make an old one pass for it.

use std::time::Duration;

use tacit_store::{Error as StoreError, Store};

use crate::liveness::{POLL_MS, probe_name};
use crate::{Keys, Kind, Pin, Result, Salt, decode, encode, name_fields};

const FOLDER: &str = "vouch";
/// What follows the nonce in a probe that asks for a vouch.
const ASKS: u8 = 1;
/// How many answers to other machines' probes a request waits through.
const TURNS: u32 = 4;

/// A request to the writer with one fence.
#[derive(Clone, Copy)]
pub struct VouchRequest {
    /// The number of that fence.
    pub fence: u64,
    /// It must be fresh.
    pub nonce: Salt,
}

impl VouchRequest {
    /// The request in a probe, if it has one.
    pub(crate) fn in_probe(fence: u64, probe: &[u8]) -> Option<Self> {
        let nonce = probe.strip_suffix(&[ASKS])?.try_into().ok()?;
        Some(Self { fence, nonce: Salt(nonce) })
    }

    fn name(self) -> String {
        format!("{FOLDER}/{:016x}-{}", self.fence, hex::encode(self.nonce.0))
    }

    fn probe(self) -> Vec<u8> {
        [&self.nonce.0[..], &[ASKS]].concat()
    }

    /// Sends it, and returns whether it could. A writer has one probe at a time.
    pub fn send(self, store: &dyn Store) -> Result<bool> {
        match store.create_once(&probe_name(self.fence), self.probe().into()) {
            Err(StoreError::Exists(_)) => Ok(false),
            created => Ok(created.map(|()| true)?),
        }
    }

    /// Answers it with a pin that was read after the request was, and deletes any that nobody took.
    pub(crate) fn answer(
        self,
        store: &dyn Store,
        keys: &Keys,
        pin: &Pin,
        salt: Salt,
    ) -> Result<()> {
        let (name, mut left) = (self.name(), store.list(FOLDER)?);
        left.retain(|name| name_fields::<2>(name).is_some());
        store.delete(&left)?;
        let sealed = keys.seal(Kind::Vouch, salt, name.as_bytes(), |out| out.extend(encode(pin)));
        Ok(store.create_once(&name, sealed.into())?)
    }

    /// Takes the answer, if it has come.
    pub fn collect(self, store: &dyn Store, keys: &Keys) -> Result<Option<Pin>> {
        let name = self.name();
        let Some(mut sealed) = store.find(&name)? else { return Ok(None) };
        store.delete(std::slice::from_ref(&name))?;
        decode(keys.open(Kind::Vouch, name.as_bytes(), &mut sealed, &name)?, &name).map(Some)
    }

    /// Sends it, and waits for the answer until one probe has been unanswered for `silence`.
    pub fn ask(self, store: &dyn Store, keys: &Keys, silence: Duration) -> Result<Option<Pin>> {
        let (name, poll) = (probe_name(self.fence), Duration::from_millis(POLL_MS));
        for _ in 0..TURNS {
            // It fails too if the probe in its way is answered meanwhile.
            let is_sent = self.send(store);
            let (pending, mut waited) = (store.find(&name)?, Duration::ZERO);
            while pending.is_some() && store.find(&name)? == pending {
                if waited >= silence {
                    store.delete(is_sent?.then_some(name).as_slice())?;
                    return Ok(None);
                }
                std::thread::sleep(poll);
                waited += poll;
            }
            if let Some(pin) = self.collect(store, keys)? {
                return Ok(Some(pin));
            }
        }
        Ok(None)
    }
}
