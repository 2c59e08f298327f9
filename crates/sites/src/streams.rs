//! Many streams on one link, each with flow control of its own.

use std::future::poll_fn;
use std::task::Poll;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tacit_log::Result;
use tacit_store::Error as StoreError;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, oneshot};
use tokio_util::compat::{FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};
use tokio_util::sync::CancellationToken;
use yamux::{Config, Connection, Mode};

use crate::link::{Link, MOST_BYTES};
use crate::probe::{self, Guest};

/// More than a site has clients.
const MAX_STREAMS: usize = 1 << 20;

/// Bytes in both directions.
pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// What a stream is for, which its first byte says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Service {
    /// One Redis client.
    Redis = b'R',
    /// One mount.
    Files = b'F',
}

/// A stream between a site and the holder.
pub struct Stream {
    /// Its bytes.
    pub io: Box<dyn Io>,
    /// It is cancelled when the link or the tenure ends, before `io` shows that.
    pub lost: CancellationToken,
    /// Where it leads.
    pub far_end: FarEnd,
}

/// Where a stream leads.
#[derive(Clone)]
pub enum FarEnd {
    /// To this very site, which is the holder.
    Here,
    /// Over a link to the holder.
    Holder,
    /// Over a link to this guest.
    Guest(Guest),
}

/// A request for a new stream.
pub type Request = oneshot::Sender<Stream>;

/// What a side does with streams.
pub enum Side<'a> {
    Guest(&'a mut mpsc::Receiver<Request>),
    Holder(&'a mpsc::UnboundedSender<Stream>),
}

/// Runs a link until it ends.
pub async fn run(link: &mut Link, side: Side<'_>) -> Result<()> {
    let ((near, far), mut config) = (tokio::io::duplex(MOST_BYTES), Config::default());
    config.set_max_connection_receive_window(None).set_max_num_streams(MAX_STREAMS);
    let (dialer, mut probes) = mpsc::channel(1);
    let (mode, far_end, requests, incoming) = match side {
        Side::Guest(requests) => (Mode::Client, FarEnd::Holder, requests, None),
        Side::Holder(streams) => {
            (Mode::Server, FarEnd::Guest(Guest::new(dialer)), &mut probes, Some(streams))
        }
    };
    let (mut connection, lost) =
        (Connection::new(near.compat(), config, mode), CancellationToken::new());
    // It is dropped before the connection.
    let _guard = lost.drop_guard_ref();
    let wrap = |it: yamux::Stream| Stream {
        io: Box::new(it.compat()),
        lost: lost.clone(),
        far_end: far_end.clone(),
    };
    let mut request = None;
    let drive = poll_fn(|cx| {
        loop {
            if request.is_none()
                && let Poll::Ready(next) = requests.poll_recv(cx)
            {
                request = next;
            }
            if request.is_some()
                && let Poll::Ready(stream) = connection.poll_new_outbound(cx)?
            {
                request.take().map(|it| it.send(wrap(stream)));
                continue;
            }
            match (std::task::ready!(connection.poll_next_inbound(cx)).transpose()?, incoming) {
                (Some(stream), Some(streams)) => drop(streams.send(wrap(stream))),
                (Some(stream), None) => drop(tokio::spawn(probe::answer(wrap(stream)))),
                (None, _) => return Poll::Ready(Ok(())),
            }
        }
    });
    // With a waker of its own it sleeps while the link is idle. Each poll might make it ping.
    let mut drive = FuturesUnordered::from_iter([drive]);
    let failed = |error: yamux::ConnectionError| StoreError::Failed(error.to_string()).into();
    tokio::select! {
        biased;
        carried = link.carry(far) => carried,
        Some(driven) = drive.next() => driven.map_err(failed),
    }
}
