//! When a side of a link sends frames, and how many. A policy sees counts and times, and does no I/O.

mod burst;

use std::ops::RangeInclusive;
use std::time::Duration;

use tacit_db::{Info, Rung, Schedule};
use tacit_log::encode;
use tokio::time::Instant;

use self::burst::Burst;
use crate::mailbox::{Header, Role};

/// The frames that may be on their way at once.
pub const MOST_FRAMES: usize = 16;
/// Writes this close together share a frame.
const GATHER: Duration = Duration::from_millis(1);
/// A side with nothing to say sends a frame this often.
const HEARTBEAT: Duration = Duration::from_secs(10);
/// On demand, the holder sends some frame this soon after one that held anything.
const ACKNOWLEDGE: Duration = Duration::from_millis(500);
/// Frames on a clock are no closer than this.
const LEAST_INTERVAL: Duration = Duration::from_millis(50);

/// The pace of a site's database, which its frames follow.
#[derive(Clone)]
pub enum Pace {
    OnDemand,
    Clock(Schedule),
    Burst,
}

impl Pace {
    pub fn of(info: &Info) -> Self {
        match (&info.schedule, info.ladder) {
            (Some(schedule), _) => Self::Clock(schedule.clone()),
            (None, Some(_)) => Self::Burst,
            (None, None) => Self::OnDemand,
        }
    }

    /// What tells it from any other. The holder alone sizes a burst, so no ladder is part of it.
    pub fn encode(&self) -> Vec<u8> {
        let sizes = |it: &Rung| (it.read_batches, it.read_batch, it.write_batch, it.interval);
        match self {
            Self::OnDemand => vec![0],
            Self::Clock(Schedule { window, rungs }) => {
                encode(&(1u8, window, rungs.iter().map(sizes).collect::<Vec<_>>()))
            }
            Self::Burst => vec![2],
        }
    }

    /// The policy for one side of a new link.
    pub fn policy(&self, is_holder: bool, now: Instant) -> Box<dyn Policy> {
        match self {
            Self::OnDemand => Box::new(OnDemand { is_holder, due: now + HEARTBEAT }),
            Self::Clock(Schedule { rungs, .. }) => {
                let interval = Duration::from_micros(rungs.first().map_or(0, |it| it.interval));
                let interval = interval.max(LEAST_INTERVAL);
                Box::new(Clock { interval, due: now + interval })
            }
            Self::Burst => Box::new(Burst::new(is_holder, now)),
        }
    }
}

/// When the next frames leave, and how many: the fewest of these that hold the bytes that wait.
pub struct Plan {
    pub at: Instant,
    pub frames: RangeInclusive<usize>,
}

impl Plan {
    /// For frames that leave at `due`, or sooner if there is work.
    fn on_work(work: Option<Instant>, due: Instant, most: usize) -> Self {
        Self { at: work.map_or(due, |since| due.min(since + GATHER)), frames: 1..=most }
    }
}

pub trait Policy: Send + Sync {
    /// `work` is since when bytes have waited, if any do. `None` waits for the other side.
    fn plan(&self, work: Option<Instant>) -> Option<Plan>;

    /// The planned frames leave, with this many bytes in all. Returns their role.
    fn send(&mut self, bytes: usize, now: Instant) -> Role;

    /// The store has taken them, in this time.
    fn stored(&mut self, _took: Duration) {}

    /// The other side's next frame has come, with this many bytes.
    fn receive(&mut self, _header: Header, _bytes: usize, _now: Instant) {}

    /// Whether frames like these are soon followed by more, so that both sides look eagerly and a
    /// guest expects an answer. The store sees that in the looks.
    fn is_active(&self, role: Role, bytes: usize) -> bool {
        role != Role::Plain || bytes > 0
    }

    /// Whether this frame from the holder answers all that the guest has sent.
    fn is_answer(&self, _header: Header) -> bool {
        true
    }
}

/// Frames leave when there are bytes for them.
struct OnDemand {
    is_holder: bool,
    due: Instant,
}

impl Policy for OnDemand {
    fn plan(&self, work: Option<Instant>) -> Option<Plan> {
        Some(Plan::on_work(work, self.due, MOST_FRAMES))
    }

    fn send(&mut self, _: usize, now: Instant) -> Role {
        self.due = now + HEARTBEAT;
        Role::Plain
    }

    fn receive(&mut self, _: Header, bytes: usize, now: Instant) {
        if self.is_holder && bytes > 0 {
            self.due = self.due.min(now + ACKNOWLEDGE);
        }
    }
}

/// One frame leaves in each interval, busy or idle.
struct Clock {
    interval: Duration,
    due: Instant,
}

impl Policy for Clock {
    fn plan(&self, _: Option<Instant>) -> Option<Plan> {
        Some(Plan { at: self.due, frames: 1..=1 })
    }

    fn send(&mut self, _: usize, now: Instant) -> Role {
        let is_behind = self.due + self.interval <= now;
        self.due = if is_behind { now } else { self.due } + self.interval;
        Role::Plain
    }

    fn is_active(&self, _: Role, _: usize) -> bool {
        true
    }
}
