//! A byte stream each way between a guest and one tenure of a holder, made of numbered letters.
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
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::mailbox::{Letter, Mailbox, PAYLOAD_BYTES, Route};

/// The letters that may be on their way at once, and that are deleted together.
const BURST: usize = 16;
pub const BURST_BYTES: usize = BURST * PAYLOAD_BYTES;
/// Writes this close together share a letter.
const GATHER: Duration = Duration::from_millis(1);
/// A side with nothing to say sends a letter this often, and one that gets none gives up.
const HEARTBEAT: Duration = Duration::from_secs(10);
const SILENCE: Duration = Duration::from_secs(30);
/// The pause between two looks is this share of the time that nothing has happened, up to a limit.
const BACK_OFF: u32 = 8;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// When something last happened, which says how eagerly to look for more.
pub struct Alertness(watch::Sender<Instant>);

impl Alertness {
    pub fn new() -> Self {
        Self(watch::Sender::new(Instant::now()))
    }

    pub fn rouse(&self) {
        self.0.send_replace(Instant::now());
    }

    pub async fn pause(&self) {
        let mut roused = self.0.subscribe();
        let pause = (roused.borrow().elapsed() / BACK_OFF).min(LONGEST_PAUSE);
        timeout(pause.max(GATHER), roused.changed()).await.ok();
    }

    /// Looks until it finds something, or for too long.
    async fn until<T, F: Future<Output = Result<Option<T>>>>(
        &self,
        look: impl Fn() -> F,
    ) -> Result<T> {
        let began = Instant::now();
        while began.elapsed() < SILENCE {
            match look().await? {
                Some(found) => return Ok(found),
                None => self.pause().await,
            }
        }
        Err(StoreError::Failed("the other site has gone silent".to_owned()).into())
    }
}

/// One side of a link.
pub struct Link {
    mailbox: Arc<Mailbox>,
    /// The way of the letters that this side sends, and the number of the next.
    route: Route,
    sent: u64,
}

impl Link {
    /// Asks the holder with this fence for a link.
    pub async fn ask(mailbox: Arc<Mailbox>, fence: Mark) -> Result<Self> {
        let (nonce, alertness) = (rand::rng().random(), Alertness::new());
        alertness.until(|| async { Ok(mailbox.knock(fence, nonce).await?.then_some(())) }).await?;
        let route = Route { fence, nonce, token: [0; 16], is_from_holder: true };
        alertness.rouse();
        let welcome = alertness.until(|| mailbox.receive(route, 0)).await?;
        let token = welcome.payload.try_into().map_err(|_| Error::malformed("a welcome"))?;
        Ok(Self { mailbox, route: Route { token, is_from_holder: false, ..route }, sent: 1 })
    }

    /// Gives a link to the guest who has knocked with this nonce.
    pub async fn grant(mailbox: Arc<Mailbox>, fence: Mark, nonce: [u8; 16]) -> Result<Self> {
        let (route, token) = (
            Route { fence, nonce, token: [0; 16], is_from_holder: true },
            rand::rng().random::<[u8; 16]>(),
        );
        mailbox.send(route, 0, Letter { payload: token.into(), ..Letter::default() }).await?;
        Ok(Self { mailbox, route: Route { token, ..route }, sent: 1 })
    }

    /// Carries bytes between the pipe and the other side, until either closes.
    pub async fn carry(&mut self, pipe: DuplexStream) -> Result<()> {
        let (mailbox, alertness) = (Arc::clone(&self.mailbox), Alertness::new());
        let route = Route { is_from_holder: !self.route.is_from_holder, ..self.route };
        let (from, to) = tokio::io::split(pipe);
        tokio::select! {
            biased;
            received = receive(&mailbox, route, to, &alertness) => received,
            sent = self.send(from, &alertness) => sent,
        }
    }

    async fn send(
        &mut self,
        mut pipe: impl AsyncRead + Unpin,
        alertness: &Alertness,
    ) -> Result<()> {
        let (mut buffer, mut due) = (vec![0; BURST_BYTES], Instant::now());
        loop {
            let (mut len, room) = match self.mailbox.interval {
                Some(interval) => {
                    due = (due + interval).max(Instant::now());
                    sleep_until(due).await;
                    (0, PAYLOAD_BYTES)
                }
                None => {
                    let first = timeout(HEARTBEAT, pipe.read(&mut buffer)).await;
                    sleep(GATHER).await;
                    (first.map_or(0, |read| read.unwrap_or(0)), BURST_BYTES)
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
                (self.mailbox.interval.is_some(), len.div_ceil(PAYLOAD_BYTES).max(1));
            let pin =
                if self.route.is_from_holder { self.mailbox.pin().await? } else { Pin::default() };
            let (mut payloads, first) = (buffer[..len].chunks(PAYLOAD_BYTES), self.sent);
            self.sent += count as u64;
            let letters = (first..).zip((0..count as u8).rev()).map(|(number, ahead)| {
                let payload = payloads.next().unwrap_or_default().to_vec();
                self.mailbox.send(
                    self.route,
                    number,
                    Letter { pin, ahead, is_paced, is_last: false, payload },
                )
            });
            try_join_all(letters).await?;
            if len > 0 && !is_paced {
                alertness.rouse();
            }
        }
    }

    /// Tells the other side that the link is over, so that it need not wait for the silence.
    pub async fn close(self) {
        self.mailbox
            .send(self.route, self.sent, Letter { is_last: true, ..Letter::default() })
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
    alertness: &Alertness,
) -> Result<()> {
    let (mut next, mut deleted, mut expected) = (1, 0, 1);
    loop {
        let fetch = |number| alertness.until(move || mailbox.receive(route, number));
        for letter in try_join_all((next..next + expected).map(fetch)).await? {
            if letter.is_last || pipe.write_all(&letter.payload).await.is_err() {
                return Ok(());
            }
            // On a clock, the looks must not show whether a letter held anything.
            if letter.is_paced || !letter.payload.is_empty() {
                alertness.rouse();
            }
            (next, expected) = (next + 1, u64::from(letter.ahead).max(1));
        }
        if next - deleted >= BURST as u64 {
            let names = (deleted..next).map(|number| route.name(number)).collect();
            tokio::spawn(Arc::clone(mailbox).delete(names));
            deleted = next;
        }
    }
}
