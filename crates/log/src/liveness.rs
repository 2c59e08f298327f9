//! Liveness probes: how a standby tells an idle writer from a dead one, through the store alone.
//!
//! A standby creates an object named after the writer's fence, and the writer answers by deleting
//! it. Nothing compares two machines' clocks. A wrong verdict costs a takeover and no more, since the
//! fence decides who writes. So a probe needs no seal.

use bytes::Bytes;
use tacit_store::{Error as StoreError, Store};

use crate::chain::FENCE_BYTES;
use crate::{Error, Keys, Pin, Result, Salt, VouchRequest};

/// How often a writer looks for a probe.
pub const ANSWER_EVERY_MS: u64 = 1000;
/// A probe that is unanswered for this long means that the writer is dead.
pub const SILENCE_MS: u64 = 3000;
/// How often a command that waits for an answer looks for it.
pub(crate) const POLL_MS: u64 = 100;
/// A longer gap between two looks counts as this: the store may have kept the writer waiting too.
const LONGEST_STEP_MS: u64 = 1000;

/// The stored format calls a probe a call.
pub(crate) fn probe_name(fence: u64) -> String {
    format!("call/{fence:016x}")
}

/// Answers a probe to the writer whose latest pin `pin` gives, if there is one. `salt` must be fresh.
///
/// Fails with [`Error::Fenced`] if the writer has been replaced, which an idle one would not notice.
pub fn answer(
    store: &dyn Store,
    keys: &Keys,
    pin: impl Fn() -> Option<Pin>,
    salt: Salt,
) -> Result<()> {
    let Some(fence) = pin().map(|pin| pin.fence.number) else { return Ok(()) };
    let probe = store.find(&probe_name(fence))?;
    // The store may have held that answer back, so a vouch needs the pin as it is now.
    let Some(pin) = pin().filter(|pin| pin.fence.number == fence) else { return Ok(()) };
    // The next record may be the writer's own, which is longer.
    let next = store.records(pin.record.number + 1, 1)?;
    if next.iter().any(|record| record.len() == FENCE_BYTES) {
        return Err(Error::Fenced);
    }
    let Some(probe) = probe else { return Ok(()) };
    let request = VouchRequest::in_probe(fence, &probe);
    // A writer on a full disk is still alive.
    let vouched = request.map_or(Ok(()), |request| request.answer(store, keys, &pin, salt));
    store.delete(&[probe_name(fence)])?;
    vouched
}

/// Probes the writer with this fence once, and waits for as long as a live one may take to answer.
pub fn is_answered(store: &dyn Store, fence: u64, salt: Salt) -> Result<bool> {
    let pending = match store.create(&probe_name(fence), salt.0.to_vec().into()) {
        Err(StoreError::Exists(_)) => store.find(&probe_name(fence))?,
        created => created.map(|()| Some(salt.0.to_vec()))?,
    };
    for _ in 0..SILENCE_MS / POLL_MS {
        if pending.is_none() || store.find(&probe_name(fence))? != pending {
            return Ok(true);
        }
        std::thread::sleep(std::time::Duration::from_millis(POLL_MS));
    }
    // A standby's probe stays, or that would take its going for an answer.
    if pending.is_some_and(|probe| probe == salt.0) {
        store.delete(&[probe_name(fence)])?;
    }
    Ok(false)
}

/// A standby's watch on one probe. Start a new one whenever the log moves.
#[derive(Default)]
pub struct LivenessProbe(Option<Pending>);

struct Pending {
    /// Random, so that one probe is never taken for another.
    contents: Vec<u8>,
    seen_at: u64,
    silence: u64,
}

impl LivenessProbe {
    /// Probes the writer with this fence or looks at the probe, and returns whether it is dead.
    ///
    /// `now` gives milliseconds on a steady clock.
    pub fn is_dead(
        &mut self,
        store: &dyn Store,
        fence: u64,
        salt: Salt,
        now: impl Fn() -> u64,
    ) -> Result<bool> {
        let (before, asked_at) = (self.0.take(), now());
        let (contents, mut seen_at, mut silence) = match store.find(&probe_name(fence))? {
            Some(contents) => (contents, now(), 0),
            None => match store.create(&probe_name(fence), Bytes::copy_from_slice(&salt.0)) {
                Err(StoreError::Exists(_)) => return Ok(false),
                made => made.map(|()| (salt.0.into(), now(), 0))?,
            },
        };
        if let Some(before) = before.filter(|before| before.contents == contents) {
            seen_at = asked_at;
            silence = before.silence + (asked_at - before.seen_at).min(LONGEST_STEP_MS);
        }
        self.0 = Some(Pending { contents, seen_at, silence });
        Ok(silence >= SILENCE_MS)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tacit_store::MemoryStore;

    use super::*;
    use crate::{Chain, MasterKey, StoreId};

    /// The first look, of one every `step` ms, that finds the writer dead. `between` runs before each.
    fn verdict(store: &MemoryStore, step: u64, mut between: impl FnMut(u64)) -> Option<u64> {
        let mut probe = LivenessProbe::default();
        (0..100).map(|look| (look, look * step)).find_map(|(look, now)| {
            between(now);
            probe.is_dead(store, 1, Salt([look as u8; 16]), || now).unwrap().then_some(now)
        })
    }

    #[test]
    fn only_a_writer_that_leaves_one_probe_unanswered_is_dead() {
        let keys = Keys::new(StoreId([1; 16]), &MasterKey::from_bytes([2; 32].into()));
        let keys = Arc::new(keys);
        let (store, mut chain) = (MemoryStore::default(), Chain::empty(Arc::clone(&keys)));
        let answer =
            |store: &MemoryStore, pin: &Pin| answer(store, &keys, || Some(*pin), Salt([0; 16]));
        let fence = chain.seal_fence(Salt([0; 16]));
        store.append(1, fence.bytes.clone()).unwrap();
        let answer_until = |end| {
            let (store, pin) = (&store, fence.pin);
            move |now: u64| {
                if now < end && now.is_multiple_of(ANSWER_EVERY_MS) {
                    answer(store, &pin).unwrap();
                }
            }
        };
        assert_eq!(verdict(&store, 250, answer_until(u64::MAX)), None);
        assert_eq!(verdict(&store, 250, answer_until(5001)), Some(8000));
        // Another standby probes again as soon as the writer has answered.
        let rival = |now: u64| {
            answer(&store, &fence.pin).unwrap();
            LivenessProbe::default().is_dead(&store, 1, Salt([now as u8; 16]), || now).unwrap();
        };
        assert_eq!(verdict(&store, 250, rival), None);
        // After a stall, the writer still has two more looks' time.
        assert_eq!(verdict(&store, 60_000, |_| ()), Some(180_000));

        store.append(2, chain.seal_fence(Salt([1; 16])).bytes).unwrap();
        assert_eq!(answer(&store, &fence.pin), Err(Error::Fenced));
    }
}
