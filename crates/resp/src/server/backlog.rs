//! The limit on the memory that all clients hold by leaving their replies unread.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::session::shared::Shared;

/// A connection with less than this is never closed for it.
const LEAST_BYTES: usize = 64 << 10;
/// Past the limit, a client must take some of its replies within this time.
const PATIENCE: Duration = Duration::from_secs(1);
const REVIEW_EVERY: Duration = Duration::from_millis(100);

/// One connection's unsent replies, and the requests that wait behind them.
pub(super) struct Backlog {
    server: Arc<Shared>,
    bytes: usize,
    /// When the client last took any of its replies, or had none to take.
    moved: Instant,
}

impl Backlog {
    pub fn new(server: Arc<Shared>) -> Backlog {
        Backlog { server, bytes: 0, moved: Instant::now() }
    }

    pub fn set(&mut self, bytes: usize) {
        let bytes = if bytes < LEAST_BYTES { 0 } else { bytes };
        if bytes != self.bytes {
            if self.bytes == 0 {
                self.note_sent();
            }
            // The difference wraps, and so does the sum.
            self.server
                .clients
                .backlog
                .fetch_add(bytes.wrapping_sub(self.bytes), Ordering::Relaxed);
            self.bytes = bytes;
        }
    }

    pub fn note_sent(&mut self) {
        self.moved = Instant::now();
    }

    /// Whether it has a part in a total that is over the limit, so that it may not grow.
    pub fn is_over(&self) -> bool {
        let total = self.server.clients.backlog.load(Ordering::Relaxed);
        self.bytes > 0 && total > self.server.config.max_backlog
    }

    /// Waits until it is time to look at the total again. Fails if the connection must be closed.
    pub async fn review(&self) -> io::Result<()> {
        if self.bytes == 0 {
            return std::future::pending().await;
        }
        sleep(REVIEW_EVERY).await;
        if self.is_over() && self.moved.elapsed() >= PATIENCE {
            tracing::warn!(
                "closed a connection that reads no replies, to bound the memory of all such"
            );
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        Ok(())
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.set(0);
    }
}
