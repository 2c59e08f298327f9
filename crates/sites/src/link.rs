//! A byte stream each way between a guest and one tenure of a holder, made of numbered frames.
//!
//! Each side reads each number once and in order, so the store can delay or end a link, but cannot
//! repeat, drop or reorder any of it.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::try_join_all;
use rand::RngExt;
use tacit_log::{Error, Mark, Pin, Result};
use tacit_store::Error as StoreError;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::time::{Instant, sleep, sleep_until};

use crate::mailbox::{Frame, Mailbox, PAYLOAD_BYTES, Route};
use crate::timers::{Backoff, Deadline};

/// The frames that may be on their way at once, and that are deleted together.
const BURST: usize = 16;
pub const BURST_BYTES: usize = BURST * PAYLOAD_BYTES;
/// Writes this close together share a frame.
const GATHER: Duration = Duration::from_millis(1);
/// A side with nothing to say sends a frame this often, and one that gets none gives up.
const HEARTBEAT: Duration = Duration::from_secs(10);
const SILENCE: Duration = Duration::from_secs(30);
/// The holder sends some frame this soon after one that held anything. A guest that gets none gives
/// up before its Redis clients resend, at 5 s, and later if it has sent many frames at once.
const ACKNOWLEDGE: Duration = Duration::from_millis(500);
const UNACKNOWLEDGED: Duration = tacit_db::TIME_LIMIT;
const PER_FRAME: Duration = Duration::from_millis(300);

fn silent() -> Error {
    StoreError::Failed("the other site has gone silent".to_owned()).into()
}

/// Looks until it finds something, or for too long.
async fn until<T, F: Future<Output = Result<Option<T>>>>(
    backoff: &Backoff,
    look: impl Fn() -> F,
) -> Result<T> {
    let began = Instant::now();
    while began.elapsed() < SILENCE {
        match look().await? {
            Some(found) => return Ok(found),
            None => backoff.pause().await,
        }
    }
    Err(silent())
}

/// One side of a link.
pub struct Link {
    mailbox: Arc<Mailbox>,
    /// The route of the frames that this side sends, and the number of the next.
    route: Route,
    sent: u64,
}

impl Link {
    /// Asks the holder with this fence for a link.
    pub async fn ask(mailbox: Arc<Mailbox>, fence: Mark) -> Result<Self> {
        let (nonce, backoff) = (rand::rng().random(), Backoff::new());
        until(&backoff, || async { Ok(mailbox.request_link(fence, nonce).await?.then_some(())) })
            .await?;
        let route = Route { fence, nonce, token: [0; 16], is_from_holder: true };
        backoff.reset();
        let grant = until(&backoff, || mailbox.receive(route, 0)).await?;
        let (&token, pace) =
            grant.payload.split_first_chunk().ok_or_else(|| Error::malformed("a welcome"))?;
        // Otherwise a takeover, or the holder's epochs, would show what this site's pace is to hide.
        if pace != mailbox.pace() {
            return Err(Error::OtherPace);
        }
        Ok(Self { mailbox, route: Route { token, is_from_holder: false, ..route }, sent: 1 })
    }

    /// Gives a link to the guest who has asked with this nonce.
    pub async fn grant(mailbox: Arc<Mailbox>, fence: Mark, nonce: [u8; 16]) -> Result<Self> {
        let route = Route { fence, nonce, token: [0; 16], is_from_holder: true };
        let token: [u8; 16] = rand::rng().random();
        let payload = [&token[..], &mailbox.pace()].concat();
        mailbox.send(route, 0, Frame { payload, ..Frame::default() }).await?;
        Ok(Self { mailbox, route: Route { token, ..route }, sent: 1 })
    }

    /// Carries bytes between the pipe and the other side, until either closes.
    pub async fn carry(&mut self, pipe: DuplexStream) -> Result<()> {
        let (mailbox, backoff) = (Arc::clone(&self.mailbox), Backoff::new());
        let route = Route { is_from_holder: !self.route.is_from_holder, ..self.route };
        // When the holder's next frame is due.
        let ((from, to), owed) = (tokio::io::split(pipe), Deadline::default());
        tokio::select! {
            biased;
            received = receive(&mailbox, route, to, (&backoff, &owed)) => received,
            sent = self.send(from, (&backoff, &owed)) => sent,
            () = owed.passed(), if route.is_from_holder => Err(silent()),
        }
    }

    async fn send(
        &mut self,
        mut pipe: impl AsyncRead + Unpin,
        (backoff, owed): (&Backoff, &Deadline),
    ) -> Result<()> {
        let (mut buffer, mut due) = (vec![0; BURST_BYTES], Instant::now());
        loop {
            let (mut len, room) = match self.mailbox.interval() {
                Some(interval) => {
                    due = (due + interval).max(Instant::now());
                    sleep_until(due).await;
                    (0, PAYLOAD_BYTES)
                }
                None => {
                    let first = tokio::select! {
                        read = pipe.read(&mut buffer) => read.unwrap_or(0),
                        () = sleep(HEARTBEAT) => 0,
                        () = owed.passed(), if self.route.is_from_holder => 0,
                    };
                    sleep(GATHER).await;
                    (first, BURST_BYTES)
                }
            };
            while len < room {
                match pipe.read(&mut buffer[len..room]).now_or_never() {
                    Some(Ok(more @ 1..)) => len += more,
                    Some(_) if len == 0 => return Ok(()),
                    _ => break,
                }
            }
            let (is_paced, count) =
                (self.mailbox.interval().is_some(), len.div_ceil(PAYLOAD_BYTES).max(1));
            if self.route.is_from_holder {
                owed.clear();
            } else if is_paced || len > 0 {
                owed.set(UNACKNOWLEDGED + PER_FRAME * (count as u32 - 1));
            }
            let pin =
                if self.route.is_from_holder { self.mailbox.pin().await? } else { Pin::default() };
            let (mut payloads, first) = (buffer[..len].chunks(PAYLOAD_BYTES), self.sent);
            self.sent += count as u64;
            let frames = (first..).zip((0..count as u8).rev()).map(|(number, ahead)| {
                let payload = payloads.next().unwrap_or_default().to_vec();
                self.mailbox.send(self.route, number, Frame { pin, ahead, is_last: false, payload })
            });
            try_join_all(frames).await?;
            if len > 0 && !is_paced {
                backoff.reset();
            }
        }
    }

    /// Tells the other side that the link is over, so that it need not wait for the silence.
    pub async fn close(self) {
        self.mailbox
            .send(self.route, self.sent, Frame { is_last: true, ..Frame::default() })
            .await
            .ok();
    }

    /// Deletes what is left of it.
    pub async fn clear(self) {
        self.mailbox.sweep(self.route.fence, Some(self.route)).await;
    }
}

async fn receive(
    mailbox: &Arc<Mailbox>,
    route: Route,
    mut pipe: impl AsyncWrite + Unpin,
    (backoff, owed): (&Backoff, &Deadline),
) -> Result<()> {
    let (mut next, mut deleted, mut expected) = (1, 0, 1);
    loop {
        let fetch = |number| async move {
            let frame = until(backoff, || mailbox.receive(route, number)).await?;
            if route.is_from_holder {
                owed.clear();
            } else if !frame.payload.is_empty() {
                owed.set(ACKNOWLEDGE);
            }
            Result::Ok(frame)
        };
        for frame in try_join_all((next..next + expected).map(fetch)).await? {
            if frame.is_last || pipe.write_all(&frame.payload).await.is_err() {
                return Ok(());
            }
            // On a clock, the looks must not show whether a frame held anything.
            if mailbox.interval().is_some() || !frame.payload.is_empty() {
                backoff.reset();
            }
            (next, expected) = (next + 1, u64::from(frame.ahead).max(1));
        }
        if next - deleted >= BURST as u64 {
            let names = (deleted..next).map(|number| route.name(number)).collect();
            tokio::spawn(Arc::clone(mailbox).delete(names));
            deleted = next;
        }
    }
}
