//! Passing one client's bytes on to whichever site holds the store.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut, BytesMut};
use tacit_db::{Error, TIME_LIMIT};
use tacit_sites::{FarEnd, Io, Service, Site, Stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use super::preamble;
use super::tracker::{MESSAGE_BYTES, Tracker};
use crate::access::config::Config;
use crate::server::connection::{LINGER, linger};
use crate::server::input::READ_BYTES;

const NO_HOLDER: &str = "no site that holds the store can be reached: the store is away, or its \
                         server was started without --shared";
const HOLDER_GONE: &str = "the site that held the store is gone";
const HOLDER_LATE: &str =
    "the site that holds the store did not answer before the client's time-out";

struct Forwarder {
    reader: ReadHalf<Box<dyn Io>>,
    writer: WriteHalf<Box<dyn Io>>,
    tracker: Tracker,
    /// The bytes on their way to the holder, and to the client.
    up: BytesMut,
    down: BytesMut,
    /// Whether the client has sent all, or this site is stopping.
    has_ended: bool,
    stop: watch::Receiver<()>,
    reply_limit: Duration,
    /// The end of a stream that was given up. Later requests must not overtake what it carried.
    abandoned: JoinSet<()>,
}

/// Serves a client until it leaves, or cannot be carried over to another holder.
pub(crate) async fn forward(
    stream: TcpStream,
    peer: SocketAddr,
    site: Site,
    config: Arc<Config>,
    stop: watch::Receiver<()>,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let client: Box<dyn Io> = match &config.tls {
        Some(tls) => Box::new(timeout(config.login_limit, Box::pin(tls.accept(stream))).await??),
        None => Box::new(stream),
    };
    let ((reader, writer), (tracker, up, down)) = (tokio::io::split(client), Default::default());
    let (reply_limit, abandoned, has_ended) = (config.reply_limit, JoinSet::new(), false);
    let mut it =
        Forwarder { reader, writer, tracker, up, down, has_ended, stop, reply_limit, abandoned };
    loop {
        let error = if it.tracker.half_request().is_none() {
            Some(it.skip_request().await?)
        } else {
            match it.wait_for_holder(&site).await? {
                Ok(stream) => it.pass(stream, &preamble(&config, peer)).await?,
                Err(error) => Some(error),
            }
        };
        let (errors, goes_on) =
            error.map(|error| it.tracker.fail_pending(&error)).unwrap_or_default();
        it.writer.write_all_buf(&mut it.down.split().chain(errors)).await?;
        it.writer.flush().await?;
        it.tracker.pipeline.on_delivery(Instant::now());
        it.up = it.tracker.half_request().unwrap_or_default().into();
        if !goes_on || it.has_ended {
            return timeout(LINGER, linger(it.reader, it.writer)).await?;
        }
    }
}

/// Reads some of what the client sends. Returns whether it may send more.
async fn read(
    client: &mut ReadHalf<Box<dyn Io>>,
    up: &mut BytesMut,
    tracker: &mut Tracker,
) -> io::Result<bool> {
    up.reserve(READ_BYTES);
    match client.read_buf(&mut up.limit(READ_BYTES)).await {
        // Many clients leave without TLS's close_notify.
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
        Ok(0) => Ok(false),
        len => {
            len.map(|len| tracker.on_requests(&up[up.len() - len..], Instant::now())).map(|()| true)
        }
    }
}

/// Waits until this time, or for ever if there is none.
async fn until(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}

impl Forwarder {
    /// Reads the rest of a long request whose start is gone, and gives its error. Closing the connection
    /// would have the client send its whole pipeline again.
    async fn skip_request(&mut self) -> io::Result<Error> {
        while !self.has_ended && self.tracker.pipeline.pending() == 0 {
            self.up.clear();
            self.has_ended = tokio::select! {
                _ = self.stop.changed() => true,
                goes_on = read(&mut self.reader, &mut self.up, &mut self.tracker) => !goes_on?,
            };
        }
        Ok(Error::Unknown(NO_HOLDER.into()))
    }

    /// Gives the error for the requests so far if they have waited too long, or no more will come.
    async fn wait_for_holder(&mut self, site: &Site) -> io::Result<Result<Stream, Error>> {
        let abandoned = &mut self.abandoned;
        let mut dialled = pin!(async {
            abandoned.join_next().await;
            site.dial(Service::Redis).await
        });
        let mut may_have_more = false;
        while !(self.has_ended && self.up.is_empty()) {
            let pending = self.tracker.pipeline.pending();
            may_have_more =
                self.up.len() >= if pending > 0 { READ_BYTES } else { MESSAGE_BYTES + 1 };
            let is_waiting = pending > 0 || may_have_more || self.has_ended;
            let deadline = self.tracker.pipeline.after(self.reply_limit.min(TIME_LIMIT));
            tokio::select! {
                stream = &mut dialled => return Ok(Ok(stream)),
                () = until(deadline), if is_waiting => break,
                _ = self.stop.changed() => {
                    self.has_ended = true;
                    break;
                }
                goes_on = read(&mut self.reader, &mut self.up, &mut self.tracker), if !self.has_ended && !may_have_more => {
                    self.has_ended = !goes_on?;
                }
            }
        }
        // The rest of the pipeline has run already, or will once there is a holder.
        let pipeline = &self.tracker.pipeline;
        let is_partial = pipeline.has_written() || may_have_more && pipeline.pending() > 1;
        let error = if is_partial { Error::Unknown } else { Error::Unavailable };
        Ok(Err(error(NO_HOLDER.into())))
    }

    /// Passes bytes each way until the stream ends, or a reply is overdue. Returns the error for the
    /// requests that are left, unless the holder has closed the connection. Only the client's side can fail.
    async fn pass(&mut self, stream: Stream, preamble: &[u8]) -> io::Result<Option<Error>> {
        let Stream { io, lost, far_end } = stream;
        let ((mut from, mut to), requests) = (tokio::io::split(io), self.up.split());
        self.up.put(Buf::chain(preamble, self.tracker.replay_handshake()).chain(requests));
        let (mut is_shut, mut is_flushed, mut up, mut down) =
            (false, true, BytesMut::new(), vec![0; READ_BYTES]);
        loop {
            if self.down.is_empty() && !std::mem::replace(&mut is_flushed, true) {
                self.writer.flush().await?;
            }
            let (has_up, has_down) = (!self.up.is_empty(), !self.down.is_empty());
            let send = async {
                if has_up { to.write(&self.up).await } else { to.shutdown().await.map(|()| 0) }
            };
            // The holder's own clients need no more than the engine's limit.
            let is_timed =
                matches!(far_end, FarEnd::Holder) && !has_down && !self.tracker.is_passing_reply;
            let deadline = self.tracker.pipeline.deadline(self.reply_limit).filter(|_| is_timed);
            tokio::select! {
                biased;
                sent = self.writer.write(&self.down), if has_down => {
                    self.down.advance(sent?);
                    self.tracker.pipeline.on_delivery(Instant::now());
                    is_flushed = false;
                }
                got = from.read(&mut down), if !has_down => match got {
                    Ok(len @ 1..) => self.tracker.on_replies(&down[..len], &mut self.down),
                    _ => return Ok(lost.is_cancelled().then(|| Error::Unknown(HOLDER_GONE.into()))),
                },
                () = lost.cancelled(), if !has_down => return Ok(Some(Error::Unknown(HOLDER_GONE.into()))),
                () = until(deadline) => break,
                _ = self.stop.changed(), if !self.has_ended => self.has_ended = true,
                sent = send, if !is_shut && (has_up || self.has_ended) => {
                    // The holder may have closed its side, with a last reply still to come.
                    is_shut = !has_up || sent.is_err();
                    self.up.advance(sent.unwrap_or(0));
                }
                goes_on = read(&mut self.reader, &mut up, &mut self.tracker), if !has_up && !self.has_ended => {
                    (self.has_ended, self.up) = (!goes_on?, up.split());
                }
            }
        }
        let hang_up = async move {
            to.shutdown().await.ok();
            tokio::io::copy(&mut from, &mut tokio::io::sink()).await.ok();
        };
        self.abandoned.spawn(async move { _ = lost.run_until_cancelled(hang_up).await });
        Ok(Some(Error::Unknown(HOLDER_LATE.into())))
    }
}
