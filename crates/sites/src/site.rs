//! Being a guest or the holder, as the log says.

use std::sync::Arc;
use std::time::Duration;

use tacit_db::{Db, Error, Result, Stats, Vault};
use tacit_log::Mark;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::link::{BURST_BYTES, Link};
use crate::mailbox::Mailbox;
use crate::streams::{self, Request, Service, Side, Stream};
use crate::timers::Alertness;

/// How often a guest looks at the log, and at what its standby has found there.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const GLANCE_EVERY: Duration = Duration::from_millis(50);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);
/// A holder that shares answers a knock long before this.
const WELCOME_PATIENCE: Duration = Duration::from_secs(10);
const FAREWELL_PATIENCE: Duration = Duration::from_secs(2);
const MAX_GUESTS: usize = 64;

/// One machine's part in a shared store. Clones share it.
#[derive(Clone)]
pub struct Site(Arc<Shared>);

struct Shared {
    vault: Vault,
    mailbox: Arc<Mailbox>,
    db: watch::Sender<Db>,
    /// Where to ask for a stream, while there is a holder.
    way: watch::Sender<Option<mpsc::Sender<Request>>>,
    stop: CancellationToken,
}

/// The streams that sites open to a holder, its own among them.
pub struct Incoming(mpsc::UnboundedReceiver<Stream>, JoinSet<Option<(Service, Stream)>>);

impl Incoming {
    /// The next one, or `None` once the tenure is over.
    pub async fn next(&mut self) -> Option<(Service, Stream)> {
        let identify = |mut stream: Stream| async move {
            let byte = stream.io.read_u8().await.ok()?;
            Some((
                [Service::Redis, Service::Files].into_iter().find(|&it| it as u8 == byte)?,
                stream,
            ))
        };
        loop {
            tokio::select! {
                stream = self.0.recv() => drop(self.1.spawn(identify(stream?))),
                Some(identified) = self.1.join_next() => if let Ok(Some(found)) = identified {
                    return Some(found);
                },
            }
        }
    }
}

async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    spawn_blocking(work).await.unwrap_or_else(|error| Err(Error::Halted(error.to_string())))
}

impl Site {
    /// Starts to follow the store's log. It blocks. Nothing is served before [`Site::run`].
    pub fn new(vault: Vault) -> Result<Self> {
        let db = vault.stand_by_looking(LOOK_EVERY)?;
        let mailbox = Mailbox::new(vault.parts()?, db.info().schedule.clone())?;
        let (db, way, stop) =
            (watch::Sender::new(db), watch::Sender::new(None), CancellationToken::new());
        Ok(Self(Arc::new(Shared { vault, mailbox, db, way, stop })))
    }

    /// The database as this site has it now. A guest's refuses every transaction.
    pub fn db(&self) -> Db {
        self.0.db.borrow().clone()
    }

    /// Waits until it has a way to the holder.
    pub async fn ready(&self) {
        self.0.way.subscribe().wait_for(Option::is_some).await.ok();
    }

    /// Opens a stream to the holder, and waits for as long as there is none.
    pub async fn dial(&self, service: Service) -> Stream {
        let attempt = async || {
            let (way, (request, stream)) = (self.0.way.borrow().clone()?, oneshot::channel());
            way.send(request).await.ok()?;
            let mut stream = stream.await.ok()?;
            stream.io.write_u8(service as u8).await.ok().map(|()| stream)
        };
        loop {
            self.ready().await;
            match attempt().await {
                Some(stream) => return stream,
                None => sleep(GLANCE_EVERY).await,
            }
        }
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
                    unblock(move || db.wait()).await
                }
            });
            while let Some(stats) = over.run_until_cancelled(news(&db, Mark::default())).await {
                if stats.is_standby {
                    self.visit(&db, stats.fence, &over).await.inspect_err(|_| drop(db.close()))?;
                } else {
                    let (streams, incoming) = mpsc::unbounded_channel();
                    let hosting = host(db.clone(), Incoming(incoming, JoinSet::new()));
                    tokio::join!(hosting, self.hold(stats.fence, streams, &over));
                }
                self.0.way.send_replace(None);
            }
            let closed = unblock(move || db.close()).await;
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
            match unblock(move || vault.stand_by_looking(LOOK_EVERY)).await {
                Err(Error::Log(tacit_log::Error::Store(_))) => {}
                db => return db.map(|db| drop(self.0.db.send_replace(db))),
            }
        }
        Ok(())
    }

    /// Is the guest of the holder with this fence, for as long as one link lasts.
    async fn visit(&self, db: &Db, fence: Mark, over: &CancellationToken) -> Result<()> {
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

    /// Opens its own streams, and gives each guest a link, until the tenure is over.
    async fn hold(
        &self,
        fence: Mark,
        streams: mpsc::UnboundedSender<Stream>,
        over: &CancellationToken,
    ) {
        let (mailbox, (way, mut requests)) = (&self.0.mailbox, mpsc::channel::<Request>(1));
        self.0.way.send_replace(Some(way));
        tokio::spawn(Arc::clone(mailbox).sweep(fence, None));
        let own = async {
            while let Some(request) = requests.recv().await {
                let (near, far) = tokio::io::duplex(BURST_BYTES);
                let [near, far] =
                    [near, far].map(|io| Stream { io: Box::new(io), lost: over.clone() });
                request.send(near).ok().map(|()| streams.send(far));
            }
        };
        let (mut guests, alertness) = (JoinSet::new(), Alertness::new());
        let door = async {
            loop {
                while guests.try_join_next().is_some() {}
                match mailbox.take_knock(fence).await {
                    Ok(Some(nonce)) if guests.len() < MAX_GUESTS => {
                        let link = Link::grant(Arc::clone(mailbox), fence, nonce);
                        guests.spawn(entertain(link, streams.clone(), over.clone()));
                        alertness.rouse();
                    }
                    Ok(Some(_)) => tracing::warn!(
                        "a site is turned away: a store has at most {MAX_GUESTS} guests"
                    ),
                    _ => {}
                }
                alertness.pause().await;
            }
        };
        over.run_until_cancelled(futures::future::join(own, door)).await;
        self.0.way.send_replace(None);
        timeout(FAREWELL_PATIENCE, guests.join_all()).await.ok();
    }
}

/// The holder's side of one link.
async fn entertain(
    link: impl Future<Output = tacit_log::Result<Link>>,
    streams: mpsc::UnboundedSender<Stream>,
    over: CancellationToken,
) {
    let Ok(mut link) = link.await else { return };
    match over.run_until_cancelled(streams::run(&mut link, Side::Holder(&streams))).await {
        None => link.close().await,
        Some(Ok(())) => link.clear().await,
        Some(Err(error)) => {
            tracing::warn!("the link to a guest is lost: {error}");
            link.clear().await;
        }
    }
}

/// Waits until the log has another writer than the one with this fence.
async fn news(db: &Db, known: Mark) -> Stats {
    loop {
        match db.stats() {
            stats if stats.fence != known => return stats,
            _ => sleep(GLANCE_EVERY).await,
        }
    }
}
