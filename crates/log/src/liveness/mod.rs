//! Liveness probes: how another machine tells an idle writer from a dead one, through the store alone.
//!
//! The probes to one fence are numbered. A machine creates the next, with a nonce in it, and the writer
//! answers by creating a vouch with the same number. So no name is used twice, the writer has one name
//! to poll, and an object is seconds old when it is deleted: GCS and R2 allow one change a second to a
//! name. Machines that probe at the same time share one probe.
//!
//! Nothing compares two machines' clocks. A wrong verdict costs a takeover and no more, since the
//! fence decides who writes. So a probe needs no seal, and any answer shows life.

use std::time::Duration;

use tacit_store::{Error as StoreError, Store};

use crate::chain::FENCE_BYTES;
use crate::vouch::Vouch;
use crate::{Error, Keys, Pin, Result, Salt};

/// How often a writer looks for a probe.
pub const ANSWER_EVERY_MS: u64 = 1000;
/// A probe that is unanswered for this long means that the writer is dead.
pub const SILENCE_MS: u64 = 3000;
/// How long a writer may answer reads without the log, from a request that showed no later fence. A
/// standby waits longer than this before it takes over.
pub const LEASE_MS: u64 = SILENCE_MS / 3 * 2;
/// How often a command that waits for an answer looks for it.
const POLL_MS: u64 = 100;
/// From this age on, each look at a probe also checks that the writer has not gone past it.
const LATE_MS: u64 = 1500;
/// A longer gap between two looks counts as this: the store may have kept the writer waiting too.
const LONGEST_STEP_MS: u64 = 1000;
/// How many of its latest answers a writer leaves, with their probes.
const KEPT: u64 = 2;
/// After this many answers it looks for leftovers: those of earlier writers, and writes that came late.
const SWEEP_EVERY: u64 = 256;

/// The stored format calls a probe a call.
const PROBES: &str = "call";
const ANSWERS: &str = "vouch";

/// Which probe, to which writer.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ProbeId {
    fence: u64,
    number: u64,
}

impl ProbeId {
    /// The first has the only name that a writer of format 1 polls. That answers by deleting it.
    fn name(self, folder: &str) -> String {
        match self.number {
            0 => format!("{folder}/{:016x}", self.fence),
            number => format!("{folder}/{:016x}-{number:x}", self.fence),
        }
    }

    pub(crate) fn answer_name(self) -> String {
        self.name(ANSWERS)
    }

    fn next(self) -> Self {
        Self { number: self.number.saturating_add(1), ..self }
    }

    fn list(store: &dyn Store, folder: &str) -> Result<Vec<Self>> {
        let parse = |name: &String| {
            let fields = name.split_once('/')?.1;
            let (fence, number) = fields.split_once('-').unwrap_or((fields, "0"));
            let [fence, number] = [fence, number].map(|it| u64::from_str_radix(it, 16).ok());
            Some(Self { fence: fence?, number: number? }).filter(|id| id.name(folder) == *name)
        };
        Ok(store.list(folder)?.iter().filter_map(parse).collect())
    }

    /// The one that the writer with this fence is waiting for.
    fn awaited(store: &dyn Store, fence: u64) -> Result<Self> {
        let last = Self::list(store, ANSWERS)?.into_iter().filter(|id| id.fence == fence).max();
        Ok(last.map_or(Self { fence, number: 0 }, Self::next))
    }
}

/// A writer's side of the probes.
#[derive(Default)]
pub struct Responder {
    awaited: ProbeId,
    /// The answer to that probe has failed, and may land yet.
    is_in_doubt: bool,
    /// The record that the last call found to be the last in the log, if it did.
    pub found_last: Option<u64>,
}

impl Responder {
    /// Answers a probe to the writer whose latest pin `pin` gives, if there is one. `salt` must be
    /// fresh. Leave [`ANSWER_EVERY_MS`] between calls.
    ///
    /// Fails with [`Error::Fenced`] if the writer has been replaced, which an idle one would not notice.
    pub fn answer(
        &mut self,
        store: &dyn Store,
        keys: &Keys,
        pin: impl Fn() -> Option<Pin>,
        salt: Salt,
    ) -> Result<()> {
        self.found_last = None;
        let Some(fence) = pin().map(|pin| pin.fence.number) else { return Ok(()) };
        let mut id = self.awaited.max(ProbeId { fence, number: 0 });
        if self.is_in_doubt && store.find(&id.answer_name())?.is_some() {
            id = id.next();
            (self.awaited, self.is_in_doubt) = (id, false);
        }
        let probe = store.find(&id.name(PROBES))?;
        // The store may have held that answer back, so a vouch needs the pin as it is now.
        let Some(pin) = pin().filter(|pin| pin.fence.number == id.fence) else { return Ok(()) };
        // The next record may be the writer's own, which is longer.
        let next = store.records(pin.record.number + 1, 1)?;
        if next.iter().any(|record| record.len() == FENCE_BYTES) {
            return Err(Error::Fenced);
        }
        self.found_last = next.is_empty().then_some(pin.record.number);
        let Some(probe) = probe else { return Ok(()) };
        let vouch = Vouch { nonce: Salt(probe.try_into().unwrap_or_default()), pin };
        match store.create(&id.answer_name(), vouch.seal(keys, id, salt).into()) {
            Ok(()) | Err(StoreError::Exists(_)) => {
                (self.awaited, self.is_in_doubt) = (id.next(), false);
                delete_old(store, id)
            }
            Err(error) => {
                self.is_in_doubt = true;
                // A writer on a full disk is still alive.
                store.delete(&[id.name(PROBES)])?;
                Err(error.into())
            }
        }
    }
}

fn delete_old(store: &dyn Store, answered: ProbeId) -> Result<()> {
    let kept = ProbeId { number: answered.next().number.saturating_sub(KEPT), ..answered };
    let mut names = Vec::new();
    for folder in [PROBES, ANSWERS] {
        let old = match answered.number.is_multiple_of(SWEEP_EVERY) {
            true => ProbeId::list(store, folder)?,
            false => {
                Vec::from_iter(kept.number.checked_sub(1).map(|number| ProbeId { number, ..kept }))
            }
        };
        names.extend(old.into_iter().filter(|id| *id < kept).map(|id| id.name(folder)));
    }
    if names.is_empty() { Ok(()) } else { Ok(store.delete(&names)?) }
}

/// A probe that is in the store.
pub(crate) struct Probe {
    pub(crate) id: ProbeId,
    /// Another machine's nonce, if that one came first.
    contents: Option<Vec<u8>>,
}

/// What shows that a writer is alive.
pub(crate) enum Sign {
    /// Its sealed answer.
    Answer(Vec<u8>),
    /// It has deleted the probe, or answered a later one.
    Passed,
}

impl Probe {
    fn send(store: &dyn Store, id: ProbeId, nonce: Salt) -> Result<Self> {
        let contents = match store.create(&id.name(PROBES), nonce.0.to_vec().into()) {
            Err(StoreError::Exists(_)) => store.find(&id.name(PROBES))?,
            created => created.map(|()| Some(nonce.0.to_vec()))?,
        };
        Ok(Self { id, contents })
    }

    fn look(&self, store: &dyn Store, is_late: bool) -> Result<Option<Sign>> {
        let is_passed = is_late && ProbeId::awaited(store, self.id.fence)? > self.id
            || self.contents.is_none()
            || is_late && store.find(&self.id.name(PROBES))? != self.contents;
        let answer = store.find(&self.id.answer_name())?;
        Ok(answer.map(Sign::Answer).or(is_passed.then_some(Sign::Passed)))
    }

    /// Probes the writer with this fence, and waits for a sign of it for as long as `silence`.
    pub(crate) fn ask(
        store: &dyn Store,
        fence: u64,
        nonce: Salt,
        silence: Duration,
    ) -> Result<Option<(ProbeId, Sign)>> {
        let probe = Self::send(store, ProbeId::awaited(store, fence)?, nonce)?;
        let (silence, mut waited) = (silence.as_millis() as u64, 0);
        loop {
            let sign = probe.look(store, waited == LATE_MS || waited >= silence)?;
            if sign.is_some() || waited >= silence {
                // An unanswered probe stays, or a standby would take its going for an answer.
                return Ok(sign.map(|sign| (probe.id, sign)));
            }
            std::thread::sleep(Duration::from_millis(POLL_MS));
            waited += POLL_MS;
        }
    }
}

/// Probes the writer with this fence once, and waits for as long as a live one may take to answer.
pub fn is_answered(store: &dyn Store, fence: u64, salt: Salt) -> Result<bool> {
    Ok(Probe::ask(store, fence, salt, Duration::from_millis(SILENCE_MS))?.is_some())
}

/// A standby's series of probes. Its times are milliseconds on a steady clock.
#[derive(Default)]
pub struct LivenessProbe {
    /// The probe to send next, if the last answer tells.
    next: Option<ProbeId>,
    pending: Option<(Probe, Sent)>,
    /// The last answer to a probe with this machine's nonce.
    answer: Option<(ProbeId, Vec<u8>, Sent)>,
    /// When the pending probe was last seen unanswered, and for how long it had been.
    silence: Option<(u64, u64)>,
}

#[derive(Clone, Copy)]
struct Sent {
    nonce: Salt,
    at: u64,
}

impl LivenessProbe {
    /// The log has moved, so the silence starts anew.
    pub fn restart(&mut self) {
        self.silence = None;
    }

    /// Probes the writer with this fence or looks at the probe, and returns whether it is dead.
    pub fn is_dead(
        &mut self,
        store: &dyn Store,
        fence: u64,
        nonce: Salt,
        now: impl Fn() -> u64,
    ) -> Result<bool> {
        let (before, asked_at) = (self.silence.take(), now());
        let is_pending = self.look(store, fence, asked_at)?;
        self.send(store, fence, Sent { nonce, at: asked_at })?;
        let (seen_at, silence) = match before.filter(|_| is_pending) {
            Some((seen_at, silence)) => {
                (asked_at, silence + asked_at.saturating_sub(seen_at).min(LONGEST_STEP_MS))
            }
            None => (now(), 0),
        };
        self.silence = Some((seen_at, silence));
        Ok(silence >= SILENCE_MS)
    }

    /// Returns what the writer has vouched for, and when it was asked. Probes it if it has not.
    pub fn vouch(
        &mut self,
        store: &dyn Store,
        keys: &Keys,
        (fence, nonce): (u64, Salt),
        now: u64,
    ) -> Result<Option<(Pin, u64)>> {
        if self.answer.is_none() {
            self.look(store, fence, now)?;
        }
        match self.answer.take() {
            Some((id, sealed, sent)) => {
                Ok(Vouch::open(keys, id, sealed, sent.nonce)?.map(|pin| (pin, sent.at)))
            }
            None => self.send(store, fence, Sent { nonce, at: now }).map(|()| None),
        }
    }

    /// Returns whether a probe to this fence is still unanswered.
    fn look(&mut self, store: &dyn Store, fence: u64, now: u64) -> Result<bool> {
        self.pending.take_if(|(probe, _)| probe.id.fence != fence);
        let Some((probe, sent)) = &self.pending else { return Ok(false) };
        let Some(sign) = probe.look(store, now >= sent.at + LATE_MS)? else { return Ok(true) };
        if let Sign::Answer(sealed) = sign {
            self.next = Some(probe.id.next());
            if probe.contents.as_deref() == Some(&sent.nonce.0) {
                self.answer = Some((probe.id, sealed, *sent));
            }
        }
        self.pending = None;
        Ok(false)
    }

    /// Sends a probe, unless one is pending.
    fn send(&mut self, store: &dyn Store, fence: u64, sent: Sent) -> Result<()> {
        if self.pending.is_none() {
            let known = self.next.take().filter(|id| id.fence == fence);
            let id = known.map_or_else(|| ProbeId::awaited(store, fence), Ok)?;
            (self.pending, self.silence) =
                (Some((Probe::send(store, id, sent.nonce)?, sent)), None);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
