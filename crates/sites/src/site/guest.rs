//! A site while another holds the store.

use std::sync::Arc;
use std::time::Duration;

use tacit_db::{Db, Result};
use tacit_log::Mark;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{FAREWELL_PATIENCE, PAUSE_AFTER_ERROR, Site, news};
use crate::link::Link;
use crate::streams::{self, Side};

/// A holder that shares answers a knock long before this.
const WELCOME_PATIENCE: Duration = Duration::from_secs(10);

impl Site {
    /// Is the guest of the holder with this fence, for as long as one link lasts.
    pub(super) async fn visit(&self, db: &Db, fence: Mark, over: &CancellationToken) -> Result<()> {
        let (mut link, (way, mut requests)) = (None, mpsc::channel(1));
        let visit = async {
            let Ok(asked) =
                timeout(WELCOME_PATIENCE, Link::ask(Arc::clone(&self.0.mailbox), fence)).await
            else {
                tracing::warn!("the store's writer does not answer. It needs --shared too");
                return Ok(());
            };
            let link = link.insert(asked?);
            tracing::info!("another site holds the store, and this one is its guest");
            self.0.way.send_replace(Some(way));
            streams::run(link, Side::Guest(&mut requests)).await
        };
        let failure = tokio::select! {
            visited = visit => visited.err(),
            _ = news(db, fence) => return Ok(()),
            () = over.cancelled() => None,
        };
        self.0.way.send_replace(None);
        drop(requests);
        if let Some(link) = link {
            timeout(FAREWELL_PATIENCE, link.close()).await.ok();
        }
        match failure {
            Some(error @ tacit_log::Error::OtherPace) => return Err(error.into()),
            Some(error) => {
                tracing::warn!("the link to the holder is lost: {error}");
                over.run_until_cancelled(sleep(PAUSE_AFTER_ERROR)).await;
            }
            None => {}
        }
        Ok(())
    }
}
