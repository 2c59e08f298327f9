//! A client of another site, as the holder of a shared store knows it.
//!
//! That site answers `UNKNOWN` for a write that has no reply within its limit. A command that needs many
//! epochs may take longer, so the holder **defers** it: it tells the site to keep waiting, and does not
//! commit until a client that times out must have hung up, and the site has been heard from since.

use std::sync::Arc;
use std::time::Duration;

use tacit_sites::Guest;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

/// By then, every common client has either timed out or has no time-out to speak of.
const CLIENTS_HAVE_TIMED_OUT: Duration = Duration::from_secs(6);
/// For a longer limit, that is this long after it.
const HANG_UP: Duration = Duration::from_millis(3500);

pub(crate) struct Remote {
    pub site: Guest,
    reply_limit: Duration,
    stage: watch::Sender<Stage>,
}

/// How far the connection's pipeline in flight has come.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// It may commit at any moment.
    Free,
    /// It will ask before it commits.
    Spread,
    /// With when it was submitted.
    Deferred(Instant),
    Released,
    /// It was deferred, and its client has gone.
    Abandoned,
}

impl Remote {
    pub fn new(site: Guest, reply_limit: Duration) -> Arc<Remote> {
        Arc::new(Remote { site, reply_limit, stage: watch::Sender::new(Stage::Free) })
    }

    fn advance(&self, from: Stage, to: Stage) -> bool {
        self.stage.send_if_modified(|stage| {
            let is_due = *stage == from;
            *stage = if is_due { to } else { *stage };
            is_due
        })
    }

    pub fn start_pipeline(&self) {
        self.stage.send_replace(Stage::Free);
    }

    /// Notes that the pipeline's first command needs more epochs.
    pub fn note_spread(&self) {
        self.advance(Stage::Free, Stage::Spread);
    }

    /// Whether that command must not commit yet. If it may, it can no longer be deferred.
    pub fn is_deferred(&self) -> bool {
        self.advance(Stage::Spread, Stage::Free);
        matches!(*self.stage.borrow(), Stage::Deferred(_) | Stage::Abandoned)
    }

    /// Whether the site has been told to keep waiting, so that a hang-up now is a time-out.
    pub fn has_deferred(&self) -> bool {
        matches!(*self.stage.borrow(), Stage::Deferred(_) | Stage::Released)
    }

    /// Notes that the connection has ended, and cancelled its pipeline.
    pub fn abandon(&self) {
        let stage = *self.stage.borrow();
        if matches!(stage, Stage::Deferred(_)) {
            self.advance(stage, Stage::Abandoned);
        }
    }

    /// Completes once the pipeline that was submitted at `since` is deferred, if it ever needs to be.
    /// Half of the limit is left for the news to reach the site. Dropping this future loses nothing.
    pub async fn defer(self: &Arc<Self>, since: Instant) {
        sleep_until(since + self.reply_limit / 2).await;
        let mut changes = self.stage.subscribe();
        while !self.advance(Stage::Spread, Stage::Deferred(since)) {
            changes.changed().await.ok();
        }
        let remote = Arc::clone(self);
        let release = async move {
            sleep_until(since + CLIENTS_HAVE_TIMED_OUT.max(remote.reply_limit + HANG_UP)).await;
            remote.site.probe().answered().await;
            // The connection sees a hang-up first.
            tokio::task::yield_now().await;
            remote.advance(Stage::Deferred(since), Stage::Released);
        };
        tokio::spawn(async move {
            tokio::select! {
                () = release => {}
                _ = changes.wait_for(|stage| *stage != Stage::Deferred(since)) => {}
            }
        });
    }
}
