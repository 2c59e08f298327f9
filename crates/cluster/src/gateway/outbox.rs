//! The jobs that wait at a gateway, and the bundles in which its pace lets them leave.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use tacit_batch::clear::{self, Action};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};

use super::Job;
use super::burst::Burst;
use crate::Pace;
use crate::pace::ladder;

/// The runtime's timer may be this late.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// A bundle's frames: those of its jobs in order, and then any padding.
pub struct Packed {
    pub frames: Bytes,
    pub jobs: Vec<Job>,
}

pub struct Outbox {
    pace: Pace,
    lanes: usize,
    queue: UnboundedReceiver<Job>,
    /// The oldest is first.
    waiting: Vec<Job>,
    /// It outlasts a session, or a host could break the connection to see whether work waits.
    burst: Option<Burst>,
    /// The rows of a shard, as far as a balancer has told.
    shard_rows: u64,
    next_width: Arc<AtomicUsize>,
}

/// One frame of padding, which is an ordinary read of the empty key.
pub fn padding(lanes: usize) -> Vec<u8> {
    let mut frame = Vec::new();
    clear::write_frame(&mut frame, lanes, b"", Action::Get);
    frame
}

/// Adds the queue's jobs to `waiting`, and drops those whose callers have given up.
fn gather<'a>(queue: &mut UnboundedReceiver<Job>, waiting: &'a mut Vec<Job>) -> &'a mut Vec<Job> {
    waiting.extend(std::iter::from_fn(|| queue.try_recv().ok()));
    waiting.retain(|job| !job.done.is_closed());
    waiting
}

impl Outbox {
    pub fn new(pace: Pace, lanes: usize, queue: UnboundedReceiver<Job>) -> Self {
        let (waiting, next_width) = Default::default();
        let outbox = Self { pace, lanes, queue, waiting, burst: None, shard_rows: 0, next_width };
        outbox.publish_width();
        outbox
    }

    /// Where callers see how many frames the next bundle holds.
    pub fn next_width(&self) -> Arc<AtomicUsize> {
        Arc::clone(&self.next_width)
    }

    fn publish_width(&self) {
        let width = match (self.pace, &self.burst) {
            (Pace::OnDemand, _) => usize::MAX,
            (Pace::Burst, Some(burst)) => burst.width(),
            (Pace::Burst, None) => ladder(self.lanes, self.shard_rows).narrowest as usize,
        };
        self.next_width.store(width, Ordering::Relaxed);
    }

    /// Sets the rows of a shard, from which the widths of later bursts follow.
    pub fn set_shard_rows(&mut self, rows: u64) {
        self.shard_rows = rows;
        self.publish_width();
    }

    /// Whether any caller waits.
    pub fn has_work(&mut self) -> bool {
        !gather(&mut self.queue, &mut self.waiting).is_empty()
    }

    /// Whether there will be no more jobs.
    pub fn is_closed(&mut self) -> bool {
        !self.has_work() && self.queue.is_closed()
    }

    /// Waits until it is time to [`take`](Self::take). `None` if it never will be. In a burst, a job
    /// that arrives does not even wake the thread.
    pub async fn ready(&mut self) -> Option<()> {
        match self.burst.as_ref().map(Burst::due) {
            Some(Some(due)) if due <= Instant::now() + TIMER_SLACK => {}
            Some(Some(due)) => sleep_until(due - TIMER_SLACK).await,
            Some(None) => std::future::pending().await,
            None if self.waiting.is_empty() => self.waiting.push(self.queue.recv().await?),
            None => {}
        }
        Some(())
    }

    /// The bundles that are to leave now. It may block the thread.
    pub fn take(&mut self) -> Vec<Packed> {
        if self.burst.is_none() && !self.has_work() {
            return Vec::new();
        }
        let Self { pace, lanes, queue, waiting, burst, shard_rows, .. } = self;
        match pace {
            Pace::Burst => {
                let burst =
                    burst.get_or_insert_with(|| Burst::start(ladder(*lanes, *shard_rows), *lanes));
                burst.pack(|| gather(queue, waiting)).into_iter().collect()
            }
            Pace::OnDemand => {
                let blank = padding(*lanes);
                let frames = |job: &Job| match job.claim() {
                    true => job.frames.clone(),
                    false => blank.repeat(job.frames.len() / blank.len()).into(),
                };
                waiting
                    .drain(..)
                    .map(|job| Packed { frames: frames(&job), jobs: vec![job] })
                    .collect()
            }
        }
    }

    /// Notes that the bundle under way, if there is one, was answered or failed at `now`.
    pub fn settle(&mut self, now: Instant) {
        self.burst = self.burst.take().and_then(|burst| burst.after(now, self.has_work()));
        self.publish_width();
    }
}
