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
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::mailbox::{Frame, Header, Mailbox, PAYLOAD_BYTES, Role, Route};
use crate::pace::{MOST_FRAMES, Pace, Plan, Policy};
use crate::timers::{Backoff, Deadline};

/// The bytes that may be on their way at once.
pub const MOST_BYTES: usize = MOST_FRAMES * PAYLOAD_BYTES;
/// A side that gets no frame for this long gives up.
const SILENCE: Duration = Duration::from_secs(30);
/// A guest that gets no answer gives up after this long, and later if it has sent many frames at once.
const UNACKNOWLEDGED: Duration = Duration::from_millis(3500);
/// The same for a patient one, whose link would otherwise never last a round on a slow store.
const LONG_UNACKNOWLEDGED: Duration = Duration::from_secs(15);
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
    pace: Pace,
    /// The route of the frames that this side sends, and the number of the next.
    route: Route,
    sent: u64,
}

/// What the sending and the receiving half of a side share.
struct Timing {
    policy: watch::Sender<Box<dyn Policy>>,
    backoff: Backoff,
    /// When the holder's answer is due, at a guest.
    owed: Deadline,
}

impl Link {
    /// Asks the holder with this fence for a link.
    pub async fn ask(mailbox: Arc<Mailbox>, pace: Pace, fence: Mark) -> Result<Self> {
        let (nonce, backoff) = (rand::rng().random(), Backoff::new());
        until(&backoff, || async { Ok(mailbox.request_link(fence, nonce).await?.then_some(())) })
            .await?;
        let route = Route { fence, nonce, token: [0; 16], is_from_holder: true };
        backoff.reset();
        let grant = until(&backoff, || mailbox.receive(route, 0)).await?;
        let (&token, holders) =
            grant.payload.split_first_chunk().ok_or_else(|| Error::malformed("a welcome"))?;
        // Otherwise a takeover, or the holder's epochs, would show what this site's pace is to hide.
        if holders != pace.encode() {
            return Err(Error::OtherPace);
        }
        Ok(Self { mailbox, pace, route: Route { token, is_from_holder: false, ..route }, sent: 1 })
    }

    /// Gives a link to the guest who has asked with this nonce.
    pub async fn grant(
        mailbox: Arc<Mailbox>,
        pace: Pace,
        fence: Mark,
        nonce: [u8; 16],
    ) -> Result<Self> {
        let route = Route { fence, nonce, token: [0; 16], is_from_holder: true };
        let token: [u8; 16] = rand::rng().random();
        let payload = [&token[..], &pace.encode()].concat();
        mailbox.send(route, 0, Frame { payload, ..Frame::default() }).await?;
        Ok(Self { mailbox, pace, route: Route { token, ..route }, sent: 1 })
    }

    /// Carries bytes between the pipe and the other side, until either closes.
    pub async fn carry(&mut self, pipe: DuplexStream) -> Result<()> {
        let (mailbox, (from, to)) = (Arc::clone(&self.mailbox), tokio::io::split(pipe));
        let route = Route { is_from_holder: !self.route.is_from_holder, ..self.route };
        let policy =
            watch::Sender::new(self.pace.policy(self.route.is_from_holder, Instant::now()));
        let timing = Timing { policy, backoff: Backoff::new(), owed: Deadline::default() };
        tokio::select! {
            biased;
            received = receive(&mailbox, route, to, &timing) => received,
            sent = self.send(from, &timing) => sent,
            () = timing.owed.passed() => Err(silent()),
        }
    }

    async fn send(
        &mut self,
        mut pipe: impl AsyncRead + Unpin,
        Timing { policy, backoff, owed }: &Timing,
    ) -> Result<()> {
        let mut buffer = vec![0; MOST_BYTES];
        while let Some((len, count)) = gather(&mut pipe, &mut buffer, policy.subscribe()).await {
            let mut role = Role::Plain;
            policy.send_modify(|it| role = it.send(len, Instant::now()));
            let is_active = policy.borrow().is_active(role, len);
            if is_active && !self.route.is_from_holder {
                let least =
                    if self.mailbox.is_patient() { LONG_UNACKNOWLEDGED } else { UNACKNOWLEDGED };
                owed.set(least + PER_FRAME * (count as u32 - 1));
            }
            let pin =
                if self.route.is_from_holder { self.mailbox.pin().await? } else { Pin::default() };
            let (mut payloads, first) = (buffer[..len].chunks(PAYLOAD_BYTES), self.sent);
            self.sent += count as u64;
            let frames = (first..).zip((0..count as u8).rev()).map(|(number, ahead)| {
                let (header, payload) =
                    (Header { ahead, role }, payloads.next().unwrap_or_default());
                self.mailbox.send(
                    self.route,
                    number,
                    Frame { pin, header, payload: payload.into() },
                )
            });
            let began = Instant::now();
            try_join_all(frames).await?;
            policy.send_modify(|it| it.stored(began.elapsed()));
            if is_active {
                backoff.reset();
            }
        }
        Ok(())
    }

    /// Tells the other side that the link is over, so that it need not wait for the silence.
    pub async fn close(self) {
        let header = Header { ahead: 0, role: Role::Last };
        self.mailbox.send(self.route, self.sent, Frame { header, ..Frame::default() }).await.ok();
    }

    /// Deletes what is left of it.
    pub async fn clear(self) {
        self.mailbox.sweep(self.route.fence, Some(self.route)).await;
    }
}

/// Waits until frames are to leave, and fills the buffer with what they have room for. Returns the
/// counts of bytes and of frames, or `None` if the pipe has closed.
async fn gather(
    pipe: &mut (impl AsyncRead + Unpin),
    buffer: &mut [u8],
    mut policy: watch::Receiver<Box<dyn Policy>>,
) -> Option<(usize, usize)> {
    let (mut len, mut work) = (0, None);
    let frames = loop {
        let plan = policy.borrow_and_update().plan(work);
        let planned = async {
            let Plan { at, frames } = plan?;
            sleep_until(at).await;
            Some(frames)
        };
        tokio::select! {
            biased;
            _ = policy.changed() => {}
            read = pipe.read(&mut buffer[..PAYLOAD_BYTES]), if len == 0 => {
                (len, work) = (read.ok().filter(|&len| len > 0)?, Some(Instant::now()));
            }
            Some(frames) = planned => break frames,
        }
    };
    let room = &mut buffer[..frames.end() * PAYLOAD_BYTES];
    while len < room.len()
        && let Some(Ok(more @ 1..)) = pipe.read(&mut room[len..]).now_or_never()
    {
        len += more;
    }
    Some((len, len.div_ceil(PAYLOAD_BYTES).max(*frames.start())))
}

async fn receive(
    mailbox: &Arc<Mailbox>,
    route: Route,
    mut pipe: impl AsyncWrite + Unpin,
    Timing { policy, backoff, owed }: &Timing,
) -> Result<()> {
    let fetch = |number| async move { until(backoff, || mailbox.receive(route, number)).await };
    let note = |&Frame { header, ref payload, .. }: &Frame| {
        policy.send_modify(|it| it.receive(header, payload.len(), Instant::now()));
        if policy.borrow().is_answer(header) {
            owed.clear();
        }
        if policy.borrow().is_active(header.role, payload.len()) {
            backoff.reset();
        }
    };
    let (mut next, mut deleted) = (1, 0);
    loop {
        let first = fetch(next).await?;
        note(&first);
        let end = next + 1 + u64::from(first.header.ahead);
        let rest = try_join_all((next + 1..end).map(fetch)).await?;
        rest.iter().for_each(note);
        next = end;
        if next - deleted >= MOST_FRAMES as u64 {
            let names = (deleted..next).map(|number| route.name(number)).collect();
            tokio::spawn(Arc::clone(mailbox).delete(names));
            deleted = next;
        }
        // This comes last, so that the time which it takes is part of the policy's delay.
        for Frame { header, payload, .. } in [first].into_iter().chain(rest) {
            if header.role == Role::Last || pipe.write_all(&payload).await.is_err() {
                return Ok(());
            }
        }
    }
}
