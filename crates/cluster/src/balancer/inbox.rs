//! Which frames make an epoch. That depends only on how many have arrived, and when.

use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::sleep;

use super::sessions::{Event, Waiting};

/// An epoch first waits for this share of the last one's time, and at most this many times.
pub(crate) const PAUSE_SHARE: u32 = 16;
const MOST_PAUSES: u32 = 8;
/// The shortest wait that the runtime's timer can keep.
const TICK: Duration = Duration::from_millis(1);

/// What the last epoch had and took.
#[derive(Clone, Copy, Default)]
pub struct LastEpoch {
    pub frames: usize,
    pub time: Duration,
}

pub struct Inbox {
    queue: UnboundedReceiver<Event>,
    /// What was taken from the queue, and did not fit the last epoch.
    held: Option<Event>,
    most_frames: usize,
}

impl Inbox {
    pub fn new(queue: UnboundedReceiver<Event>, most_frames: usize) -> Self {
        Self { queue, held: None, most_frames }
    }

    /// `None` if the server has gone.
    pub async fn next(&mut self) -> Option<Event> {
        match self.held.take() {
            None => self.queue.recv().await,
            held => held,
        }
    }

    /// The bundles of the epoch that starts with `first`.
    ///
    /// A pass costs the same for few frames as for many. So this waits while the clients of the last
    /// epoch have yet to come back, or while frames come twice as fast as they would be served.
    pub async fn gather(&mut self, first: Waiting, last: LastEpoch) -> Vec<Waiting> {
        let (pause, mut bundles) = (last.time / PAUSE_SHARE, vec![first]);
        let mut count = self.take_waiting(&mut bundles);
        for _ in 0..MOST_PAUSES {
            if pause < TICK || self.held.is_some() || count == self.most_frames {
                break;
            }
            sleep(pause).await;
            let before = std::mem::replace(&mut count, self.take_waiting(&mut bundles));
            if 4 * count >= 3 * last.frames && (count - before) * PAUSE_SHARE as usize <= 2 * before
            {
                break;
            }
        }
        bundles.retain(|waiting| !waiting.session.has_ended());
        bundles
    }

    /// Adds the bundles that wait and fit, and returns the number of frames in all.
    fn take_waiting(&mut self, bundles: &mut Vec<Waiting>) -> usize {
        let mut count = bundles.iter().map(|waiting| waiting.count).sum();
        while self.held.is_none()
            && let Ok(event) = self.queue.try_recv()
        {
            match event {
                Event::Frames(waiting) if count + waiting.count <= self.most_frames => {
                    count += waiting.count;
                    bundles.push(waiting);
                }
                other => self.held = Some(other),
            }
        }
        count
    }
}
