//! Drives one socket: reads, submits pipelines to the engine and writes, all at the same time.

use std::io::{self, ErrorKind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::backlog::Backlog;
use super::input::{Input, READ_BYTES};
use crate::backend::Channel;
use crate::backend::batch::Settled;
use crate::commands::pubsub::Closing;
use crate::protocol::{Outbox, Parsed, Parser, Signal, UNSENT_BYTES, footprint};
use crate::session::{client::Client, plan::Plan, remote::Remote};

/// How far reading runs ahead of a client that is blocked, or reads no reply until it has sent all.
const STALLED_READ_AHEAD_BYTES: usize = 256 << 20;
/// All that a client may send before it has logged in.
const GUEST_BYTES: usize = 64 << 10;
const GUEST_SENT_TOO_MUCH: &[u8] = b"ERR Protocol error: more than 64 KiB before authentication";
/// A client that hangs up after waiting this long has timed out, and may send its commands again.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);
/// A closing connection discards input until it has been quiet for a moment, or for this long.
pub(crate) const LINGER: Duration = Duration::from_secs(30);
const QUIET: Duration = Duration::from_millis(250);

/// Serves `stream` until it ends, or until `stop` changes and what has been taken is answered.
///
/// An error concerns this client alone, and there is nobody left to tell.
pub(crate) async fn serve(
    mut stream: TcpStream,
    client: Client,
    mut stop: watch::Receiver<()>,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let config = &client.server.config;
    let Some(tls) = &config.tls else {
        let (reader, writer) = stream.split();
        return serve_stream(reader, writer, client, stop).await;
    };
    let stream = tokio::select! {
        handshake = timeout(config.login_limit, Box::pin(tls.accept(stream))) => handshake??,
        _ = stop.changed() => return Ok(()),
    };
    let (reader, writer) = tokio::io::split(stream);
    serve_stream(reader, writer, client, stop).await
}

pub(crate) async fn serve_stream(
    mut reader: impl AsyncRead + Unpin,
    mut writer: impl AsyncWrite + Unpin,
    client: Client,
    stop: watch::Receiver<()>,
) -> io::Result<()> {
    let mut connection = Connection {
        channel: Channel::new(&client.server.backend),
        backlog: Backlog::new(client.server.clone()),
        client,
        input: Input::default(),
        parser: Parser::default(),
        plan: Plan::default(),
        output: Output::default(),
        in_flight: None,
        guest: None,
    };
    let result = connection.run(&mut reader, &mut writer, stop).await;
    drop(connection);
    result?;
    timeout(LINGER, linger(reader, writer)).await?
}

/// Closing a socket with unread input resets it, and the client could lose the last replies.
pub(crate) async fn linger(
    mut reader: impl AsyncRead + Unpin,
    mut writer: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    writer.shutdown().await?;
    let mut discarded = vec![0; READ_BYTES];
    while timeout(QUIET, reader.read(&mut discarded)).await?? > 0 {}
    Ok(())
}

struct Connection {
    client: Client,
    channel: Channel,
    input: Input,
    parser: Parser,
    plan: Plan,
    output: Output,
    backlog: Backlog,
    in_flight: Option<InFlight>,
    guest: Option<Guest>,
}

/// Dropping the channel then rolls back an open transaction.
impl Drop for Connection {
    fn drop(&mut self) {
        if self.in_flight.is_some() {
            self.channel.cancel();
        }
    }
}

/// The pipeline that the engine has.
struct InFlight {
    settled: oneshot::Receiver<Settled>,
    since: Instant,
}

/// The allowance of a client that has yet to log in.
struct Guest {
    deadline: Instant,
    parsed_bytes: usize,
}

#[derive(Default)]
struct Output {
    outbox: Outbox,
    /// TLS may hold back bytes that it has taken.
    unflushed: bool,
}

impl Connection {
    async fn run(
        &mut self,
        reader: &mut (impl AsyncRead + Unpin),
        writer: &mut (impl AsyncWrite + Unpin),
        mut stop: watch::Receiver<()>,
    ) -> io::Result<()> {
        let mut stopped = pin!(stop.changed());
        let mailbox = self.client.mailbox.clone();
        let mut mail = pin!(mailbox.changed());
        loop {
            match mailbox.closing() {
                Some(Closing::AtOnce) => return Err(ErrorKind::ConnectionAborted.into()),
                Some(Closing::AfterReplies) => self.plan.close(),
                None => {}
            }
            self.advance();
            let drained = self.plan.is_closed() || (self.input.ended && self.input.exhausted);
            if drained && self.plan.is_idle() && self.output.is_sent() {
                return Ok(());
            }
            let unsent = self.output.outbox.remaining() + self.plan.reply_bytes();
            let is_held_up = unsent > 0 || self.plan.is_blocked();
            self.backlog.set(if is_held_up { unsent + self.input.bytes.len() } else { 0 });
            let limit = self.read_ahead();
            let can_read = self.input.has_room(limit) && !self.backlog.is_over();
            let can_parse = self.can_parse();
            let (is_open, is_paused) = (!self.plan.is_closed(), self.plan.is_paused());
            let submitted = self.in_flight.as_ref().map(|it| it.since);
            tokio::select! {
                biased;
                _ = &mut stopped, if is_open => self.plan.close(),
                sent = self.output.send(writer), if !self.output.is_sent() => {
                    sent?;
                    self.backlog.note_sent();
                }
                reviewed = self.backlog.review() => reviewed?,
                settled = completion(&mut self.in_flight) => {
                    self.in_flight = None;
                    settled?.deliver(&mut self.plan);
                }
                () = deferral(self.client.remote.as_ref(), submitted) => self.output.outbox.signal(Signal::Deferral),
                () = expiry(self.guest.as_ref()) => return Err(ErrorKind::TimedOut.into()),
                () = tokio::task::yield_now(), if can_parse => {}
                read = self.input.fill(reader, limit.min(self.channel.input_limits().read_ahead)), if can_read => {
                    read?;
                    if self.input.ended {
                        self.note_hang_up()?;
                    }
                }
                () = self.plan.resume(), if is_paused => {}
                () = &mut mail => mail.set(mailbox.changed()),
            }
        }
    }

    fn note_hang_up(&self) -> io::Result<()> {
        let Some(in_flight) = &self.in_flight else { return Ok(()) };
        let is_deferred = self.client.remote.as_ref().is_some_and(|remote| remote.has_deferred());
        if is_deferred || in_flight.since.elapsed() > CLIENT_TIMEOUT {
            return Err(ErrorKind::TimedOut.into());
        }
        if self.plan.is_serving_waiter() {
            self.channel.cancel();
        }
        Ok(())
    }

    /// Does what can be done without waiting, for at most one new pipeline.
    fn advance(&mut self) {
        if let Some(reply) =
            self.plan.is_blocked().then(|| self.client.mailbox.take_release()).flatten()
        {
            self.plan.end_wait(reply);
        }
        // A client that is not being read could hang up unseen, and lose what is taken for it.
        if self.plan.is_blocked()
            && (self.plan.is_closed() || !self.input.has_room(STALLED_READ_AHEAD_BYTES))
        {
            self.plan.abandon_wait();
        }
        if self.plan.is_closed() {
            // The client may not read its last replies until it has finished sending.
            self.input.bytes.clear();
        }
        self.answer();
        if self.can_parse() {
            self.parse();
            self.answer();
        }
        // A slow reader must not hold up the clients that wait behind it for a key.
        if self.in_flight.is_none() && (!self.is_stalled() || self.plan.is_serving_waiter()) {
            self.submit();
        }
    }

    fn submit(&mut self) {
        let risk = self.plan.resend_risk();
        let jobs = self.plan.take_jobs(self.client.caller());
        if !jobs.is_empty() {
            let settled = match self.plan.resend.refusal() {
                Some(error) => self.channel.refuse(jobs, &error),
                None => self.channel.submit(jobs, &self.client, risk),
            };
            self.in_flight = Some(InFlight { settled, since: Instant::now() });
        }
    }

    fn answer(&mut self) {
        while !self.is_stalled() && self.plan.answer_next(&mut self.client, &mut self.output.outbox)
        {
            if self.plan.is_idle() {
                let has_more = !(self.input.bytes.is_empty() && self.parser.is_between_requests());
                self.plan.resend.answered(has_more);
            }
        }
        if self.client.caller().is_guest() != self.guest.is_some() {
            let deadline = Instant::now() + self.client.server.config.login_limit;
            self.guest = self.guest.is_none().then_some(Guest { deadline, parsed_bytes: 0 });
        }
    }

    fn is_stalled(&self) -> bool {
        let unsent = self.output.outbox.remaining();
        unsent >= UNSENT_BYTES || unsent > 0 && self.backlog.is_over()
    }

    fn can_parse(&self) -> bool {
        self.plan.is_idle() && !(self.plan.is_closed() || self.input.exhausted || self.is_stalled())
    }

    fn parse(&mut self) {
        let (mut requests, mut bytes, arrived) = (0, 0, self.input.bytes.len());
        let limits = self.channel.input_limits();
        while requests < limits.requests && bytes < limits.bytes {
            let Some(parsed) = self.parser.next(&mut self.input.bytes) else {
                self.input.exhausted = true;
                break;
            };
            if let Parsed::Request(request) = &parsed {
                bytes += footprint(request);
            }
            requests += 1;
            if self.plan.add(parsed, &self.client).is_break() {
                break;
            }
        }
        if requests > 0 {
            self.plan.resend.parsed(requests, arrived - self.input.bytes.len());
        }
        self.client.note_requests(requests, self.plan.last_command);
        if let Some(guest) = &mut self.guest {
            guest.parsed_bytes += arrived - self.input.bytes.len();
            let unfinished = if self.input.exhausted { self.input.bytes.len() } else { 0 };
            if guest.parsed_bytes + unfinished > GUEST_BYTES && !self.plan.is_closed() {
                self.plan.close_with(Bytes::from_static(GUEST_SENT_TOO_MUCH));
            }
        }
    }

    fn read_ahead(&self) -> usize {
        if self.guest.is_some() {
            GUEST_BYTES
        } else if self.is_stalled() || self.plan.is_blocked() {
            STALLED_READ_AHEAD_BYTES
        } else {
            self.channel.input_limits().read_ahead
        }
    }
}

impl Output {
    fn is_sent(&self) -> bool {
        !self.unflushed && !self.outbox.has_remaining()
    }

    /// Sends some of what is waiting.
    async fn send(&mut self, writer: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        self.unflushed = true;
        writer.write_buf(&mut self.outbox).await?;
        if !self.outbox.has_remaining() {
            writer.flush().await?;
            self.unflushed = false;
        }
        Ok(())
    }
}

/// Waits for the pipeline in flight, or for ever if there is none.
async fn completion(in_flight: &mut Option<InFlight>) -> io::Result<Settled> {
    match in_flight {
        Some(in_flight) => (&mut in_flight.settled).await.map_err(io::Error::other),
        None => std::future::pending().await,
    }
}

/// Waits until a remote client's pipeline in flight is deferred, or for ever if there is none.
async fn deferral(remote: Option<&Arc<Remote>>, submitted: Option<Instant>) {
    match remote.zip(submitted) {
        Some((remote, since)) => remote.defer(since).await,
        None => std::future::pending().await,
    }
}

/// Waits until a guest's time is up, or for ever if the client is none.
async fn expiry(guest: Option<&Guest>) {
    match guest {
        Some(guest) => sleep_until(guest.deadline).await,
        None => std::future::pending().await,
    }
}
