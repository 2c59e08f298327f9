//! A site while it holds the store.

use std::sync::Arc;
use std::time::Duration;

use tacit_log::Mark;
use tokio::io::AsyncReadExt;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{CLOSE_PATIENCE, Site};
use crate::link::{Link, MOST_BYTES};
use crate::pace::Pace;
use crate::streams::{self, FarEnd, Request, Service, Side, Stream};
use crate::timers::Backoff;

const MAX_GUESTS: usize = 64;

/// The streams that sites open to a holder, its own among them.
pub struct Incoming(mpsc::UnboundedReceiver<Stream>, JoinSet<Option<(Service, Stream)>>);

impl Incoming {
    pub(super) fn new(streams: mpsc::UnboundedReceiver<Stream>) -> Self {
        Self(streams, JoinSet::new())
    }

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

impl Site {
    /// Opens its own streams, and gives each guest a link, until the tenure is over.
    pub(super) async fn run_as_holder(
        &self,
        fence: Mark,
        streams: mpsc::UnboundedSender<Stream>,
        over: &CancellationToken,
    ) {
        let (mailbox, (dialer, mut requests)) = (&self.0.mailbox, mpsc::channel::<Request>(1));
        // Each mount keeps to a limit of its own.
        self.db().set_shared_store_wait(Duration::MAX);
        self.0.dialer.send_replace(Some(dialer));
        tokio::spawn(Arc::clone(mailbox).sweep(fence, None));
        let own = async {
            while let Some(request) = requests.recv().await {
                let (near, far) = tokio::io::duplex(MOST_BYTES);
                let [near, far] = [near, far].map(|io| Stream {
                    io: Box::new(io),
                    lost: over.clone(),
                    far_end: FarEnd::Here,
                });
                request.send(near).ok().map(|()| streams.send(far));
            }
        };
        let (mut guests, backoff, pace) =
            (JoinSet::new(), Backoff::new(), Pace::of(self.db().info()));
        let accept = async {
            loop {
                while guests.try_join_next().is_some() {}
                match mailbox.take_link_request(fence).await {
                    Ok(Some(nonce)) if guests.len() < MAX_GUESTS => {
                        let link = Link::grant(Arc::clone(mailbox), pace.clone(), fence, nonce);
                        guests.spawn(serve_guest(link, streams.clone(), over.clone()));
                        backoff.reset();
                    }
                    Ok(Some(_)) => tracing::warn!(
                        "a site is turned away: a store has at most {MAX_GUESTS} guests"
                    ),
                    _ => {}
                }
                backoff.pause().await;
            }
        };
        over.run_until_cancelled(futures::future::join(own, accept)).await;
        self.db().set_shared_store_wait(Duration::ZERO);
        self.0.dialer.send_replace(None);
        timeout(CLOSE_PATIENCE, guests.join_all()).await.ok();
    }
}

/// The holder's side of one link.
async fn serve_guest(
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
