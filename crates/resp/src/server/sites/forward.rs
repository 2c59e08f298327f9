//! Passing one client's bytes on to whichever site holds the store.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;

use bytes::{Buf, BufMut, BytesMut};
use tacit_db::{Error, TIME_LIMIT};
use tacit_sites::{Io, Service, Site, Stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use super::preamble;
use super::tracker::Tracker;
use crate::access::config::Config;
use crate::server::connection::{LINGER, linger};
use crate::server::input::READ_BYTES;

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
    let mut it = Forwarder { reader, writer, tracker, up, down, has_ended: false, stop };
    loop {
        let error = match it.wait_for_holder(&site).await? {
            Some(stream) => {
                let lost = stream.lost.clone();
                it.pass(stream, &preamble(&config, peer)).await?;
                lost.is_cancelled()
                    .then(|| Error::Unknown("the site that held the store is gone".into()))
            }
            None => Some(Error::Unavailable("no site that holds the store can be reached".into())),
        };
        let (errors, goes_on) =
            error.map(|error| it.tracker.fail_pending(&error)).unwrap_or_default();
        it.writer.write_all_buf(&mut it.down.split().chain(errors)).await?;
        it.writer.flush().await?;
        it.up.clear();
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
        len => len.inspect(|len| tracker.on_requests(&up[up.len() - len..])).map(|len| len > 0),
    }
}

impl Forwarder {
    /// Returns `None` if a request has waited for [`TIME_LIMIT`], or none will come.
    async fn wait_for_holder(&mut self, site: &Site) -> io::Result<Option<Stream>> {
        let (mut dialled, mut deadline) = (pin!(site.dial(Service::Redis)), Instant::now());
        while !(self.has_ended && self.up.is_empty()) {
            let is_waiting = !self.up.is_empty();
            let may_read = !self.has_ended && self.up.len() < READ_BYTES;
            tokio::select! {
                stream = &mut dialled => return Ok(Some(stream)),
                () = sleep_until(deadline), if is_waiting => break,
                _ = self.stop.changed() => {
                    self.has_ended = true;
                    break;
                }
                goes_on = read(&mut self.reader, &mut self.up, &mut self.tracker), if may_read => {
                    self.has_ended = !goes_on?;
                    deadline = if is_waiting { deadline } else { Instant::now() + TIME_LIMIT };
                }
            }
        }
        Ok(None)
    }

    /// Passes bytes each way until the stream ends. Only the client's side can fail.
    async fn pass(&mut self, Stream { io, lost }: Stream, preamble: &[u8]) -> io::Result<()> {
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
            tokio::select! {
                biased;
                sent = self.writer.write(&self.down), if has_down => {
                    self.down.advance(sent?);
                    is_flushed = false;
                }
                got = from.read(&mut down), if !has_down => match got {
                    Ok(len @ 1..) => self.down.extend_from_slice(self.tracker.on_replies(&down[..len])),
                    _ => return Ok(()),
                },
                () = lost.cancelled(), if !has_down => return Ok(()),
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
    }
}
