//! Vouches: how a machine whose pin may be stale learns how far the log has really come.
//!
//! A liveness probe holds a nonce, and the writer's answer is its pin, sealed with that nonce. The store
//! can withhold the answer, but cannot make an old one pass for it.

use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_store::Store;

use crate::liveness::{Probe, ProbeId, Sign};
use crate::{Keys, Kind, Pin, Result, Salt, decode, encode};

/// How many answers to other machines' probes a request waits through.
const TURNS: u32 = 4;

/// The answer to a probe.
#[derive(BorshSerialize, BorshDeserialize)]
pub(crate) struct Vouch {
    pub(crate) nonce: Salt,
    /// It must have been read after the nonce was.
    pub(crate) pin: Pin,
}

impl Vouch {
    pub(crate) fn seal(&self, keys: &Keys, id: ProbeId, salt: Salt) -> Vec<u8> {
        keys.seal(Kind::Vouch, salt, id.answer_name().as_bytes(), |out| out.extend(encode(self)))
    }

    /// The pin in an answer, unless that is to another nonce.
    pub(crate) fn open(
        keys: &Keys,
        id: ProbeId,
        mut sealed: Vec<u8>,
        nonce: Salt,
    ) -> Result<Option<Pin>> {
        let name = id.answer_name();
        let vouch: Self =
            decode(keys.open(Kind::Vouch, name.as_bytes(), &mut sealed, &name)?, &name)?;
        Ok((vouch.nonce == nonce).then_some(vouch.pin))
    }
}

/// A request to the writer with one fence.
#[derive(Clone, Copy)]
pub struct VouchRequest {
    /// The number of that fence.
    pub fence: u64,
    /// It must be fresh.
    pub nonce: Salt,
}

impl VouchRequest {
    /// Sends it, and waits for the answer until one probe has been unanswered for `silence`.
    pub fn ask(self, store: &dyn Store, keys: &Keys, silence: Duration) -> Result<Option<Pin>> {
        for _ in 0..TURNS {
            let Some((id, sign)) = Probe::ask(store, self.fence, self.nonce, silence)? else {
                break;
            };
            if let Sign::Answer(sealed) = sign
                && let Some(pin) = Vouch::open(keys, id, sealed, self.nonce)?
            {
                return Ok(Some(pin));
            }
        }
        Ok(None)
    }
}
