//! A site while another holds the store.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tacit_db::{Db, Result};
use tacit_log::Mark;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{CLOSE_PATIENCE, LOOK_EVERY, PAUSE_AFTER_ERROR, Site, next_writer};
use crate::link::Link;
use crate::pace::Pace;
use crate::streams::{self, Side};

/// A holder that shares answers a request for a link long before this.
const GRANT_PATIENCE: Duration = Duration::from_secs(10);

impl Site {
    /// Is the guest of the holder with this fence, for as long as one link lasts.
    pub(super) async fn run_as_guest(
        &self,
        db: &Db,
        fence: Mark,
        over: &CancellationToken,
    ) -> Result<()> {
        let (info, mut link, (dialer, mut requests)) = (db.info(), None, mpsc::channel(1));
        let session = async {
            let mut ask = pin!(Link::ask(Arc::clone(&self.0.mailbox), Pace::of(info), fence));
            let asked = match timeout(GRANT_PATIENCE, &mut ask).await {
                Ok(asked) => asked,
                Err(_) => {
                    tracing::warn!("the store's writer does not answer. It needs --shared too");
                    if !self.0.mailbox.is_patient() {
                        return Ok(());
                    }
                    ask.await
                }
            };
            let link = link.insert(asked?);
            tracing::info!("another site holds the store, and this one is its guest");
            self.0.dialer.send_replace(Some(dialer));
            streams::run(link, Side::Guest(&mut requests)).await
        };
        let failure = tokio::select! {
            ended = session => ended.err(),
            _ = next_writer(db, fence) => return Ok(()),
            () = over.cancelled() => None,
        };
        self.0.dialer.send_replace(None);
        drop(requests);
        if let Some(link) = link {
            timeout(CLOSE_PATIENCE, link.close()).await.ok();
        }
        match failure {
            Some(error @ tacit_log::Error::OtherPace) => {
                // A holder logs a new pace after its fence, and this site may have read only the fence.
                over.run_until_cancelled(sleep(3 * LOOK_EVERY)).await;
                if db.info().pace == info.pace {
                    return Err(error.into());
                }
            }
            Some(error) => {
                tracing::warn!("the link to the holder is lost: {error}");
                over.run_until_cancelled(sleep(PAUSE_AFTER_ERROR)).await;
            }
            None => {}
        }
        Ok(())
    }
}
