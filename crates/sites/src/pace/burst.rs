//! Frames at the burst pace.
//!
//! A burst is a series of rounds. In each the guest sends some frames, and the holder answers with as
//! many, and says how many the next round has. A side's frames leave a public delay after the other's
//! have come, whatever they hold. So bytes decide only when a burst starts, and what [`Stages`]
//! chooses at the end of a stage.
//!
//! A holder with something to say between bursts sends one frame, and the guest then starts a burst.

use std::time::Duration;

use tacit_db::{Fill, Ladder, Stages};
use tokio::time::Instant;

use super::{HEARTBEAT, MOST_FRAMES, Plan, Policy};
use crate::mailbox::{Header, PAYLOAD_BYTES, Role};

/// A batch is a round. A place is a byte in one direction, so small requests do not widen a burst.
const LADDER: Ladder = Ladder {
    narrowest: PAYLOAD_BYTES as u32,
    top: MOST_FRAMES.ilog2() as u8,
    longest: 8,
    largest: 32 << 20,
};
/// No burst stops sooner. A command takes up to four rounds, and a dialogue of several must look like one.
const LEAST_ROUNDS: u64 = 24;
/// The holder may still be working on a request until this many rounds in a row have been empty.
const QUIET_ROUNDS: u64 = 3;
/// A guest's frames wait for this long and this share of a write, so that a client's next command is
/// in them. The holder's wait this many times as long, so that on a quick store the reply is.
const LEAST_DELAY: Duration = Duration::from_millis(1);
const WRITE_SHARE: u32 = 8;
const HOLDER_DELAYS: u32 = 4;

#[derive(Clone, Copy)]
enum Turn {
    /// There is no burst, and a heartbeat is due then.
    Idle(Instant),
    /// This side sends this many frames then.
    Ours(Instant, usize),
    Theirs,
}

pub struct Burst {
    turn: Turn,
    /// The holder's alone.
    rounds: Option<Rounds>,
    /// The store's quickest write. Neither a stall nor a busy machine changes it.
    write: Option<Duration>,
}

impl Burst {
    pub fn new(is_holder: bool, now: Instant) -> Self {
        Self { turn: Turn::Idle(now + HEARTBEAT), rounds: is_holder.then(Rounds::new), write: None }
    }
}

impl Policy for Burst {
    fn plan(&self, work: Option<Instant>) -> Option<Plan> {
        match self.turn {
            Turn::Idle(due) => Some(Plan::on_work(work, due, 1)),
            Turn::Ours(at, frames) => Some(Plan { at, frames: frames..=frames }),
            Turn::Theirs => None,
        }
    }

    fn send(&mut self, bytes: usize, now: Instant) -> Role {
        let role = match (self.turn, &mut self.rounds) {
            (Turn::Ours(..), Some(rounds)) => Role::Answer { next: rounds.answer(bytes) as u8 },
            (Turn::Ours(..), None) => Role::Request,
            (_, None) if bytes > 0 => Role::Request,
            _ => Role::Plain,
        };
        let goes_on = role != Role::Answer { next: 0 } && self.is_active(role, bytes);
        self.turn = if goes_on { Turn::Theirs } else { Turn::Idle(now + HEARTBEAT) };
        role
    }

    fn stored(&mut self, took: Duration) {
        self.write = Some(self.write.map_or(took, |write| write.min(took)));
    }

    fn receive(&mut self, Header { ahead, role }: Header, bytes: usize, now: Instant) {
        let delay = LEAST_DELAY + self.write.unwrap_or_default() / WRITE_SHARE;
        self.turn = match (role, &mut self.rounds, self.turn) {
            (Role::Request, Some(rounds), _) => {
                rounds.received += bytes;
                match ahead {
                    0 => Turn::Ours(now + HOLDER_DELAYS * delay, rounds.frames()),
                    _ => Turn::Theirs,
                }
            }
            (Role::Answer { next }, None, _) if ahead == 0 => match usize::from(next) {
                0 => Turn::Idle(now + HEARTBEAT),
                next => Turn::Ours(now + delay, next.min(MOST_FRAMES)),
            },
            (Role::Plain, None, Turn::Idle(_)) if bytes > 0 => Turn::Ours(now + delay, 1),
            // A heartbeat, or a frame that asks for the burst which the guest has just started.
            (.., turn) => turn,
        };
    }

    fn is_answer(&self, Header { ahead, role }: Header) -> bool {
        matches!(role, Role::Answer { .. }) && ahead == 0
    }
}

/// The holder's count of the burst that is under way, or of the next.
struct Rounds {
    stages: Stages,
    /// The bytes from the guest in this round.
    received: usize,
    /// The rounds so far, and the last of them that held anything.
    passed: u64,
    last_used: u64,
}

impl Rounds {
    fn new() -> Self {
        Self { stages: Stages::new(LADDER), received: 0, passed: 0, last_used: 0 }
    }

    fn frames(&self) -> usize {
        self.stages.width() / PAYLOAD_BYTES
    }

    /// Ends a round with an answer of this many bytes. Returns the frames of the next, if any.
    fn answer(&mut self, bytes: usize) -> usize {
        let bytes = bytes.max(std::mem::take(&mut self.received));
        self.passed += 1;
        if bytes > 0 {
            self.last_used = self.passed;
        }
        let has_work = self.passed < LEAST_ROUNDS.max(self.last_used + QUIET_ROUNDS);
        match self.stages.clone().after(Fill { used: Some(bytes), has_work, ..Fill::default() }) {
            Some(stages) => {
                self.stages = stages;
                self.frames()
            }
            None => {
                *self = Self::new();
                0
            }
        }
    }
}
