//! A burst of bundles: which jobs each takes, how it is padded, and when it leaves.
//!
//! One bundle is under way at a time. Jobs reach its width and time only through [`Stages`].

use std::time::Duration;

use tacit_batch::most_frames;
use tacit_epoch::{Fill, Ladder, Stages};
use tacit_oblivious::LANE_BYTES;
use tokio::time::Instant;

use super::Job;
use super::outbox::{Packed, padding};
use crate::pace::Delay;

pub struct Burst {
    stages: Stages,
    lanes: usize,
    /// The frames of this stage's largest job. Another like it should not have to wait.
    largest_job: usize,
    bundle: State,
}

enum State {
    /// It is all padding so far, and takes its jobs at this time.
    Gathering {
        frames: Vec<u8>,
        until: Instant,
        packing: Duration,
    },
    Sent {
        at: Instant,
        used: usize,
    },
}

/// Sleeps to the microsecond. The runtime's timer counts whole milliseconds from when it was set,
/// and so would show how long the work before it took.
fn sleep_exactly(until: Instant) {
    std::thread::sleep(until.saturating_duration_since(Instant::now()));
}

impl Burst {
    /// One whose first bundle takes its jobs at once.
    pub fn start(ladder: Ladder, lanes: usize) -> Self {
        let (stages, now) = (Stages::new(ladder), Instant::now());
        let bundle = State::new(&stages, lanes, |_| now);
        Self { stages, lanes, largest_job: 0, bundle }
    }

    /// The frames in its next bundle, or in the one under way.
    pub fn width(&self) -> usize {
        self.stages.width()
    }

    /// When the next bundle takes its jobs. `None` while the last one has no answer.
    pub fn due(&self) -> Option<Instant> {
        match self.bundle {
            State::Gathering { until, .. } => Some(until),
            State::Sent { .. } => None,
        }
    }

    /// Fills the next bundle with the oldest jobs that fit, and blocks until it is to leave.
    /// `waiting` is called when the bundle is due, and keeps the jobs that are left.
    pub fn pack<'a>(&mut self, waiting: impl FnOnce() -> &'a mut Vec<Job>) -> Option<Packed> {
        let State::Gathering { frames, until, packing } = &mut self.bundle else { return None };
        // After a failure the bundle is overdue, and packing must still take its whole time.
        let leaves = Instant::now().max(*until) + *packing;
        sleep_exactly(*until);
        let (mut frames, waiting, row) =
            (std::mem::take(frames), waiting(), self.lanes * LANE_BYTES);
        let mut end = 0;
        let take = |job: &mut Job| {
            self.largest_job = self.largest_job.max(job.backlog.max(job.frames.len() / row));
            let place = frames.get_mut(end..end + job.frames.len());
            let Some(place) = place.filter(|_| job.claim()) else { return false };
            place.copy_from_slice(&job.frames);
            end += place.len();
            true
        };
        let jobs = waiting.extract_if(.., take).collect();
        // Jobs that missed their deadline count as sent, but take no room from those that have not.
        let is_spent = |job: &mut Job| job.is_claimed() && job.frames.len() <= frames.len();
        end += waiting.extract_if(.., is_spent).map(|job| job.frames.len()).sum::<usize>();
        let used = if waiting.is_empty() { end / row } else { self.stages.width() };
        self.bundle = State::Sent { at: leaves, used };
        sleep_exactly(leaves);
        Some(Packed { frames: frames.into(), jobs })
    }

    /// Moves past the bundle under way, which was answered or failed at `now`. `None` if the burst
    /// stops with it.
    pub fn after(self, now: Instant, has_work: bool) -> Option<Self> {
        let Self { stages, lanes, largest_job, bundle: State::Sent { at, used } } = self else {
            return Some(self);
        };
        let stages = stages.after(Fill {
            used: Some(used),
            has_work,
            least_width: largest_job,
            ..Fill::default()
        })?;
        let largest_job = if stages.starts_stage() { 0 } else { largest_job };
        let until = |width| now + Delay::new(width, lanes * LANE_BYTES, now - at).gathering;
        Some(Self { bundle: State::new(&stages, lanes, until), stages, lanes, largest_job })
    }
}

impl State {
    /// All the padding is written before any job is looked at, so the pages that a bundle has
    /// touched do not depend on its jobs.
    fn new(stages: &Stages, lanes: usize, until: impl FnOnce(usize) -> Instant) -> Self {
        let (width, padding) = (stages.width().min(most_frames(lanes)), padding(lanes));
        let Delay { packing, .. } = Delay::new(width, padding.len(), Duration::ZERO);
        Self::Gathering { frames: padding.repeat(width), until: until(width), packing }
    }
}
