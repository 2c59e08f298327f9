//! Telling a slow request from a dead one, by whether its bytes move.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::time::{Instant, timeout};

/// How often a request that is under way is looked at.
pub const LOOK_EVERY: Duration = Duration::from_millis(50);

/// The bytes that have moved for one request, or for all of a store's. Clones share the count.
#[derive(Clone, Default)]
pub struct Motion {
    own: Arc<AtomicU64>,
    whole: Option<Arc<AtomicU64>>,
}

impl Motion {
    /// A count of its own, whose bytes are added to this one too.
    pub fn part(&self) -> Self {
        Self { own: Arc::default(), whole: Some(Arc::clone(&self.own)) }
    }

    pub fn add(&self, bytes: usize) {
        for count in self.whole.iter().chain([&self.own]) {
            count.fetch_add(bytes as u64, Ordering::Relaxed);
        }
    }

    pub fn bytes(&self) -> u64 {
        self.own.load(Ordering::Relaxed)
    }

    /// Returns once nothing has moved for as long as `limit` says, which may change meanwhile.
    pub async fn stands_still(&self, limit: impl Fn() -> Duration) {
        let (mut bytes, mut since) = (self.bytes(), Instant::now());
        while since.elapsed() < limit() {
            tokio::time::sleep(LOOK_EVERY).await;
            if bytes != self.bytes() {
                (bytes, since) = (self.bytes(), Instant::now());
            }
        }
    }

    /// Runs a request for as long as it takes, unless nothing moves for `limit`.
    pub async fn while_moving<T>(
        &self,
        limit: Duration,
        request: impl Future<Output = T>,
    ) -> Option<T> {
        let mut request = pin!(request);
        // Most requests end before they need watching.
        if let Ok(answer) = timeout(LOOK_EVERY, &mut request).await {
            return Some(answer);
        }
        tokio::select! {
            biased;
            answer = request => Some(answer),
            () = self.stands_still(|| limit) => None,
        }
    }
}
