//! The times that the two halves of a link tell each other.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

/// The pause between two looks is this share of the time that nothing has happened, within limits.
const BACK_OFF: u32 = 8;
const PAUSES: (Duration, Duration) = (Duration::from_millis(1), Duration::from_secs(1));

/// When something last happened, which says how eagerly to look for more.
pub struct Backoff(watch::Sender<Instant>);

impl Backoff {
    pub fn new() -> Self {
        Self(watch::Sender::new(Instant::now()))
    }

    pub fn reset(&self) {
        self.0.send_replace(Instant::now());
    }

    pub async fn pause(&self) {
        let mut was_reset = self.0.subscribe();
        let pause = (was_reset.borrow().elapsed() / BACK_OFF).clamp(PAUSES.0, PAUSES.1);
        timeout(pause, was_reset.changed()).await.ok();
    }
}

/// A time by which something is owed, if anything is.
#[derive(Default)]
pub struct Deadline(watch::Sender<Option<Instant>>);

impl Deadline {
    /// One that is set already stands.
    pub fn set(&self, within: Duration) {
        self.0.send_modify(|at| _ = at.get_or_insert(Instant::now() + within));
    }

    pub fn clear(&self) {
        self.0.send_replace(None);
    }

    pub async fn passed(&self) {
        let mut latest = self.0.subscribe();
        loop {
            let at = *latest.borrow_and_update();
            match at {
                None => _ = latest.changed().await,
                Some(at) if timeout_at(at, latest.changed()).await.is_err() => return,
                Some(_) => {}
            }
        }
    }
}
