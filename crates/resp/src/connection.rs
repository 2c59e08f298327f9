//! Drives one socket: reads, hands pipelines to the engine and writes, all at the same time.

use std::io;
use std::pin::pin;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use tacit_db::Session;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::ReadHalf;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, timeout};

use crate::batch::{Batch, Settled};
use crate::clients::Client;
use crate::outbox::Outbox;
use crate::parser::{Parsed, Parser};
use crate::plan::{Plan, footprint};

/// A pipeline ends at this many requests, or with the request that passes this many bytes.
const PIPELINE_REQUESTS: usize = 4096;
const PIPELINE_BYTES: usize = 8 << 20;
/// With this many bytes of replies unsent, no more commands run.
const UNSENT_BYTES: usize = 64 << 20;
/// How far reading runs ahead of the engine.
const READ_AHEAD_BYTES: usize = 1 << 20;
/// How far it runs ahead of a client that reads no reply until it has sent everything.
const STALLED_READ_AHEAD_BYTES: usize = 256 << 20;
const READ_BYTES: usize = 32 << 10;
/// A client that hangs up after waiting this long has timed out, and may send its commands again.
const PATIENCE: Duration = Duration::from_secs(2);
/// A closing connection discards input until it has been quiet for a moment, or for this long.
const LINGER: Duration = Duration::from_secs(30);
const QUIET: Duration = Duration::from_millis(250);

/// Serves `stream` until it ends, or until `stop` changes and what has been taken is answered.
pub(crate) async fn serve(mut stream: TcpStream, client: Client, stop: watch::Receiver<()>) {
    let mut connection = Connection {
        session: client.server.db.session(),
        client,
        input: Input::default(),
        parser: Parser::default(),
        plan: Plan::default(),
        outbox: Outbox::default(),
        flight: None,
    };
    let result = connection.run(&mut stream, stop).await;
    if connection.flight.is_some() {
        connection.session.cancel();
    }
    drop(connection);
    if result.is_ok() {
        // The replies are written, so a failure here loses nothing.
        let _ = timeout(LINGER, linger(stream)).await;
    }
}

/// Closing a socket with unread input resets it, and the client could lose the last replies.
async fn linger(mut stream: TcpStream) -> io::Result<()> {
    stream.shutdown().await?;
    let mut discarded = vec![0; READ_BYTES];
    while timeout(QUIET, stream.read(&mut discarded)).await?? > 0 {}
    Ok(())
}

struct Connection {
    client: Client,
    session: Session,
    input: Input,
    parser: Parser,
    plan: Plan,
    outbox: Outbox,
    flight: Option<Flight>,
}

/// The pipeline that the engine has.
struct Flight {
    settled: oneshot::Receiver<Settled>,
    since: Instant,
}

#[derive(Default)]
struct Input {
    bytes: BytesMut,
    /// The parser can do nothing more with `bytes`.
    exhausted: bool,
    ended: bool,
    /// The buffer has been large, and is to be given back when it is empty.
    grown: bool,
}

impl Connection {
    async fn run(
        &mut self,
        stream: &mut TcpStream,
        mut stop: watch::Receiver<()>,
    ) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let (mut reader, mut writer) = stream.split();
        let mut stopped = pin!(stop.changed());
        loop {
            self.advance();
            let drained = self.plan.is_closed() || (self.input.ended && self.input.exhausted);
            if drained && self.plan.is_idle() && !self.outbox.has_remaining() {
                return Ok(());
            }
            let (can_read, can_parse) = (self.prepare_to_read(), self.can_parse());
            tokio::select! {
                biased;
                _ = &mut stopped, if !self.plan.is_closed() => self.plan.close(),
                written = writer.write_buf(&mut self.outbox), if self.outbox.has_remaining() => {
                    written?;
                }
                settled = landing(&mut self.flight) => {
                    self.flight = None;
                    self.plan.settle(settled?);
                }
                () = tokio::task::yield_now(), if can_parse => {}
                read = reader.read_buf(&mut self.input.bytes), if can_read => {
                    if read? > 0 {
                        self.input.exhausted = false;
                        self.input.top_up(&reader)?;
                    } else if self.flight.as_ref().is_some_and(|f| f.since.elapsed() > PATIENCE) {
                        return Err(io::ErrorKind::TimedOut.into());
                    } else {
                        self.input.ended = true;
                    }
                }
            }
        }
    }

    /// Does what can be done without waiting, for at most one new pipeline.
    fn advance(&mut self) {
        self.answer();
        if self.can_parse() {
            self.parse();
            self.answer();
        }
        if self.flight.is_none() && !self.is_stalled() {
            let jobs = self.plan.take_jobs();
            if !jobs.is_empty() {
                let (batch, settled) = Batch::new(jobs, self.client.server.clone());
                self.session.submit(Box::new(batch));
                self.flight = Some(Flight { settled, since: Instant::now() });
            }
        }
    }

    fn answer(&mut self) {
        while !self.is_stalled() && self.plan.answer_next(&mut self.client, &mut self.outbox) {}
    }

    fn is_stalled(&self) -> bool {
        self.outbox.remaining() >= UNSENT_BYTES
    }

    fn can_parse(&self) -> bool {
        self.plan.is_idle() && !(self.plan.is_closed() || self.input.exhausted || self.is_stalled())
    }

    fn parse(&mut self) {
        let (mut requests, mut bytes) = (0, 0);
        while requests < PIPELINE_REQUESTS && bytes < PIPELINE_BYTES && !self.plan.is_closed() {
            let Some(parsed) = self.parser.next(&mut self.input.bytes) else {
                self.input.exhausted = true;
                break;
            };
            if let Parsed::Request(request) = &parsed {
                bytes += footprint(request);
            }
            requests += 1;
            self.plan.add(parsed);
        }
        self.client.note_requests(requests, self.plan.last_command);
    }

    /// Says whether to read, and makes room if so.
    fn prepare_to_read(&mut self) -> bool {
        let limit = if self.is_stalled() { STALLED_READ_AHEAD_BYTES } else { READ_AHEAD_BYTES };
        let input = &mut self.input;
        if self.plan.is_closed() {
            // The client may not read its last replies until it has finished sending.
            input.bytes.clear();
        }
        if input.ended || (!input.exhausted && input.bytes.len() >= limit) {
            return false;
        }
        input.make_room();
        true
    }
}

impl Input {
    fn make_room(&mut self) {
        let len = self.bytes.len();
        if self.grown && len == 0 {
            (self.bytes, self.grown) = (BytesMut::new(), false);
        }
        if self.bytes.capacity() - len < READ_BYTES / 8 {
            // Doubling keeps the copying linear for a long argument.
            self.bytes.reserve(len.max(READ_BYTES));
            self.grown |= len > READ_BYTES;
        }
    }

    /// Takes what a full buffer left in the socket, so that its size does not split a pipeline.
    fn top_up(&mut self, reader: &ReadHalf<'_>) -> io::Result<()> {
        while self.bytes.len() == self.bytes.capacity() && self.bytes.len() < READ_AHEAD_BYTES {
            self.make_room();
            if let Err(error) = reader.try_read_buf(&mut self.bytes)
                && error.kind() != io::ErrorKind::WouldBlock
            {
                return Err(error);
            }
        }
        Ok(())
    }
}

/// Waits for the pipeline in flight, or for ever if there is none.
async fn landing(flight: &mut Option<Flight>) -> io::Result<Settled> {
    match flight {
        Some(flight) => (&mut flight.settled).await.map_err(io::Error::other),
        None => std::future::pending().await,
    }
}
