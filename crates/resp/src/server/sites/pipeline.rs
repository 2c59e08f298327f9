//! What a site's client would repeat by sending its pipeline again. No I/O.
//!
//! The holder keeps the same rules for what it has been sent. But it cannot know how long ago the client
//! sent that, nor whether more of the pipeline is still on its way.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::session::effect::Effect;
use crate::session::plan::{LONGEST_PAUSE, ONE_PACKET};

/// Bytes that are read together reach the holder together, up to this many.
const ONE_PIECE: usize = 8 << 10;

/// The requests since the client last waited for all its replies.
#[derive(Default)]
pub(super) struct Pipeline {
    /// Those that have no reply, and how many of them write or are steps.
    pending: VecDeque<Effect>,
    writes: usize,
    steps: usize,
    has_written: bool,
    /// Whether the holder has promised to commit the oldest only for a client that is still waiting.
    is_deferred: bool,
    requests: usize,
    bytes: usize,
    pieces: usize,
    /// When the wait for the next reply began.
    since: Option<Instant>,
}

impl Pipeline {
    /// Takes note of bytes from the client, which `continue_a_request` or start one.
    pub fn on_bytes(&mut self, len: usize, continue_a_request: bool, now: Instant) {
        if self.pending.is_empty() {
            let is_recent = self.since.is_some_and(|since| now - since < LONGEST_PAUSE);
            let is_long = self.requests > 1 && self.bytes >= ONE_PACKET;
            if !(continue_a_request || is_long && is_recent) {
                *self = Self { pending: std::mem::take(&mut self.pending), ..Self::default() };
            }
            self.since = Some(now);
        }
        (self.bytes, self.pieces) = (self.bytes + len, self.pieces + 1);
    }

    pub fn on_request(&mut self, effect: Effect, now: Instant) {
        let was_at_risk = self.is_at_risk();
        self.pending.push_back(effect);
        self.requests += 1;
        self.writes += usize::from(effect.may_write());
        self.steps += usize::from(effect == Effect::Step);
        if self.is_at_risk() && !was_at_risk {
            self.since = Some(now);
        }
    }

    /// Takes note of the oldest request's reply. If that says that a retry is safe, returns whether it is.
    pub fn on_reply(&mut self, is_refusal: bool) -> bool {
        let effect = self.pending.pop_front().unwrap_or(Effect::None);
        self.writes -= usize::from(effect.may_write());
        self.steps -= usize::from(effect == Effect::Step);
        self.is_deferred = false;
        let is_split = self.pieces > 1 || self.bytes > ONE_PIECE;
        let is_safe = is_refusal && !(is_split && (self.has_written || self.writes > 0));
        self.has_written |= effect.may_write() && !is_safe;
        is_safe
    }

    pub fn on_deferral(&mut self) {
        self.is_deferred = !self.has_written;
    }

    /// Notes that the client has been sent something.
    pub fn on_delivery(&mut self, now: Instant) {
        self.since = Some(now);
    }

    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    pub fn has_written(&self) -> bool {
        self.has_written
    }

    fn is_at_risk(&self) -> bool {
        self.has_written || self.writes + self.steps > 0
    }

    /// When the next reply will have taken `limit`.
    pub fn after(&self, limit: Duration) -> Option<Instant> {
        self.since?.checked_add(limit)
    }

    /// The same, if the client must have some reply by then.
    pub fn deadline(&self, limit: Duration) -> Option<Instant> {
        let may_wait = self.is_deferred || *self.pending.front()? == Effect::Blocks;
        self.after(limit).filter(|_| self.is_at_risk() && !may_wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: Duration = Duration::from_secs(2);

    fn send(pipeline: &mut Pipeline, effects: &[Effect], now: Instant) {
        pipeline.on_bytes(20 * effects.len(), false, now);
        effects.iter().for_each(|&effect| pipeline.on_request(effect, now));
    }

    #[test]
    fn the_limit_counts_from_a_writes_arrival_or_the_last_reply() {
        let (mut pipeline, start) = (Pipeline::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        send(&mut pipeline, &[Effect::None], at(0));
        assert_eq!(pipeline.deadline(LIMIT), None);
        send(&mut pipeline, &[Effect::Writes, Effect::Blocks, Effect::None], at(5));
        assert_eq!(pipeline.deadline(LIMIT), Some(at(7)));
        for (now, deadline) in [(6, Some(8)), (7, None), (60, Some(62)), (61, None)] {
            pipeline.on_reply(false);
            pipeline.on_delivery(at(now));
            assert_eq!(pipeline.deadline(LIMIT), deadline.map(at));
        }
        send(&mut pipeline, &[Effect::None], at(61));
        assert_eq!(pipeline.deadline(LIMIT), None);
    }

    #[test]
    fn only_a_command_with_no_write_before_it_is_deferred() {
        let (mut pipeline, now) = (Pipeline::default(), Instant::now());
        send(&mut pipeline, &[Effect::Writes; 2], now);
        pipeline.on_deferral();
        assert_eq!(pipeline.deadline(LIMIT), None);
        pipeline.on_reply(false);
        pipeline.on_deferral();
        assert_eq!(pipeline.deadline(LIMIT), Some(now + LIMIT));
    }

    #[test]
    fn a_refusal_is_safe_unless_another_write_may_have_reached_the_holder_apart() {
        let (read, write, now) = (Effect::None, Effect::Writes, Instant::now());
        for (pieces, accepted, is_safe) in [
            (&[&[write, write][..]][..], 0, true),
            (&[&[write], &[write]], 0, false),
            (&[&[write], &[read]], 0, true),
            (&[&[write], &[read]], 1, false),
            (&[&[read], &[write]], 1, true),
            (&[&[write; 600]], 0, false),
        ] {
            let mut pipeline = Pipeline::default();
            pieces.iter().for_each(|piece| send(&mut pipeline, piece, now));
            (0..accepted).for_each(|_| _ = pipeline.on_reply(false));
            assert_eq!(pipeline.on_reply(true), is_safe);
        }
    }
}
