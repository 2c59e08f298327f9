//! Being a guest or the holder, as the log says.

mod guest;
mod holder;

use std::sync::Arc;
use std::time::Duration;

use tacit_db::{Db, Error, Result, Stats, Vault};
use tacit_log::Mark;
use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

pub use self::holder::Incoming;
use crate::mailbox::Mailbox;
use crate::streams::{Request, Service, Stream};

/// How often a guest looks at the log, and at what its standby has found there.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const POLL_EVERY: Duration = Duration::from_millis(50);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);
const CLOSE_PATIENCE: Duration = Duration::from_secs(2);

/// One machine's part in a shared store. Clones share it.
#[derive(Clone)]
pub struct Site(Arc<Shared>);

struct Shared {
    vault: Vault,
    mailbox: Arc<Mailbox>,
    db: watch::Sender<Db>,
    /// Where to ask for a stream, while there is a holder.
    dialer: watch::Sender<Option<mpsc::Sender<Request>>>,
    stop: CancellationToken,
}

async fn off_runtime<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    spawn_blocking(work).await.unwrap_or_else(|error| Err(Error::Halted(error.to_string())))
}

impl Site {
    /// Starts to follow the store's log. It blocks. Nothing is served before [`Site::run`].
    pub fn new(vault: Vault) -> Result<Self> {
        let db = vault.stand_by_looking(LOOK_EVERY)?;
        let mailbox = Mailbox::new(vault.parts()?)?;
        let (db, dialer, stop) =
            (watch::Sender::new(db), watch::Sender::new(None), CancellationToken::new());
        Ok(Self(Arc::new(Shared { vault, mailbox, db, dialer, stop })))
    }

    /// The database as this site has it now. A guest's refuses every transaction.
    pub fn db(&self) -> Db {
        self.0.db.borrow().clone()
    }

    /// Waits until it has a way to the holder.
    pub async fn ready(&self) {
        self.0.dialer.subscribe().wait_for(Option::is_some).await.ok();
    }

    /// Opens a stream to the holder, and waits for as long as there is none.
    pub async fn dial(&self, service: Service) -> Stream {
        let attempt = async || {
            let (dialer, (request, stream)) = (self.0.dialer.borrow().clone()?, oneshot::channel());
            dialer.send(request).await.ok()?;
            let mut stream = stream.await.ok()?;
            stream.io.write_u8(service as u8).await.ok().map(|()| stream)
        };
        loop {
            self.ready().await;
            match attempt().await {
                Some(stream) => return stream,
                None => sleep(POLL_EVERY).await,
            }
        }
    }

    /// Has it keep a link whose holder is slow to answer, since all its own clients wait.
    pub fn be_patient(&self) {
        self.0.mailbox.be_patient();
    }

    /// Has [`Site::run`] end.
    pub fn stop(&self) {
        self.0.stop.cancel();
    }

    /// Plays its part until it is stopped, or meets an error that no waiting mends.
    ///
    /// `host` serves the streams of each tenure that this site has. A holder that is replaced goes
    /// on as a guest.
    pub async fn run(&self, host: impl AsyncFn(Db, Incoming)) -> Result<()> {
        loop {
            let (db, over) = (self.db(), self.0.stop.child_token());
            let ended = tokio::spawn({
                let (db, over) = (db.clone(), over.clone().drop_guard());
                async move {
                    let _over = over;
                    off_runtime(move || db.wait()).await
                }
            });
            while let Some(stats) =
                over.run_until_cancelled(next_writer(&db, Mark::default())).await
            {
                if stats.is_standby {
                    self.run_as_guest(&db, stats.fence, &over)
                        .await
                        .inspect_err(|_| drop(db.close()))?;
                } else {
                    let (streams, incoming) = mpsc::unbounded_channel();
                    let hosting = host(db.clone(), Incoming::new(incoming));
                    tokio::join!(hosting, self.run_as_holder(stats.fence, streams, &over));
                }
                self.0.dialer.send_replace(None);
            }
            let closed = off_runtime(move || db.close()).await;
            match ended.await.map_or(Ok(()), |ended| ended).and(closed) {
                Err(Error::Log(tacit_log::Error::Fenced)) => self.rejoin().await?,
                ended => return ended,
            }
            if self.0.stop.is_cancelled() {
                return Ok(());
            }
        }
    }

    async fn rejoin(&self) -> Result<()> {
        tracing::warn!("another site has taken the store over, and this one goes on as its guest");
        while self.0.stop.run_until_cancelled(sleep(PAUSE_AFTER_ERROR)).await.is_some() {
            let vault = self.0.vault.clone();
            match off_runtime(move || vault.stand_by_looking(LOOK_EVERY)).await {
                Err(Error::Log(tacit_log::Error::Store(_))) => {}
                db => return db.map(|db| drop(self.0.db.send_replace(db))),
            }
        }
        Ok(())
    }
}

/// Waits until the log has another writer than the one with this fence.
async fn next_writer(db: &Db, known: Mark) -> Stats {
    loop {
        match db.stats() {
            stats if stats.fence != known => return stats,
            _ => sleep(POLL_EVERY).await,
        }
    }
}
