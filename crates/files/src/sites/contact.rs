//! How a mount keeps a session with the holder, and how long it waits without one.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use rustix::io::Errno;
use tacit_db::TIME_LIMIT;
use tacit_sites::Stream;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::client::Client;
use super::{LOCKS_ARE_LOST, Notice, Welcome, framed};
use crate::Result;

/// How long a mount that is starting waits for a holder. A takeover takes about a third of it.
const FIRST_WAIT: Duration = Duration::from_secs(15);
const LOOK_EVERY: Duration = Duration::from_millis(250);
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(2);

/// Whether a request can be sent, must wait, or fails.
#[derive(Clone, Copy)]
pub struct Contact {
    is_welcome: bool,
    /// Why the holder has just refused a session.
    refusal: Option<Errno>,
    /// Since when the mount has had no session, or the holder no store.
    away_since: Option<Instant>,
    limit: Duration,
    has_given_up: bool,
}

impl Contact {
    pub fn new() -> Self {
        let away_since = Some(Instant::now());
        Self {
            is_welcome: false,
            refusal: None,
            away_since,
            limit: FIRST_WAIT,
            has_given_up: false,
        }
    }

    /// `None` while requests wait.
    fn verdict(&self) -> Option<Result<()>> {
        if self.has_given_up {
            let cause = "the store, or the site that holds it, cannot be reached";
            return Some(Err(tacit_db::Error::Unavailable(cause.into()).into()));
        }
        self.refusal.map(|errno| Err(errno.into())).or(self.is_welcome.then_some(Ok(())))
    }

    /// Notes that the store has been away for this long, or else that it is there.
    fn note_absence(&mut self, absence: Option<Duration>) {
        let since = |time| Instant::now().checked_sub(time).unwrap_or_else(Instant::now);
        self.away_since = absence.map(|time| self.away_since.unwrap_or_else(|| since(time)));
        self.has_given_up &= absence.is_some();
    }
}

impl Client {
    /// Waits until the holder has welcomed a session.
    pub(super) async fn connect(&self) -> Result<()> {
        let mut contact = self.contact.subscribe();
        loop {
            if let Some(verdict) = contact.borrow_and_update().verdict() {
                return verdict;
            }
            contact.changed().await.ok();
        }
    }

    /// Has requests fail once the store has been away for this long.
    pub fn set_store_wait(&self, limit: Duration) {
        self.contact.send_modify(|it| it.limit = limit.max(TIME_LIMIT));
    }

    pub(super) async fn give_up_in_time(client: Weak<Self>) {
        loop {
            sleep(LOOK_EVERY).await;
            let Some(client) = client.upgrade() else { return };
            let mut state = client.state.lock();
            let Contact { away_since, limit, has_given_up, .. } = *client.contact.borrow();
            if away_since.is_some_and(|since| since.elapsed() >= limit) {
                if !has_given_up {
                    tracing::error!(
                        "requests fail with I/O errors until the store, and the site that holds \
                         it, can be reached"
                    );
                }
                client.contact.send_modify(|it| it.has_given_up = true);
                state.give_up();
            }
        }
    }

    /// Makes a new session soon after one ends, whatever waits for it, so that the store cannot tell.
    pub(super) async fn stay_connected(client: Weak<Self>) {
        let alive = || client.upgrade().filter(|it| !it.state.lock().has_left);
        while let Some(dial) = alive().map(|it| (it.dialer)()) {
            let stream = dial.await;
            let Some(client) = alive() else { return };
            let pause = match client.run_session(stream).await {
                Some(LOCKS_ARE_LOST) => Duration::ZERO,
                Some(_) => PAUSE_AFTER_REFUSAL,
                None => RECONNECT_PAUSE,
            };
            drop(client);
            sleep(pause).await;
        }
    }

    /// Returns why the holder refused it, if that is how it ended.
    async fn run_session(self: &Arc<Self>, Stream { io, lost, .. }: Stream) -> Option<Errno> {
        let ((mut sink, mut frames), (outbox, mut messages)) =
            (framed(io).split::<Bytes>(), mpsc::unbounded_channel());
        self.state.lock().greet(outbox, self.owner);
        self.contact.send_modify(|it| {
            it.refusal = None;
            it.note_absence(None);
        });
        // A holder that refuses the session closes the stream, and its answer must still be read.
        let send = async {
            while let Some(bytes) = messages.recv().await
                && sink.send(bytes).await.is_ok()
            {}
            std::future::pending().await
        };
        let receive = async {
            while let Some(Ok(frame)) = frames.next().await {
                let mut state = self.state.lock();
                match borsh::from_slice(&frame).ok()? {
                    Notice::Answer(0, Err(errno)) => return Some(Errno::from_raw_os_error(errno)),
                    Notice::Answer(0, Ok(welcome)) => {
                        let welcome: Welcome = borsh::from_slice(&welcome).ok()?;
                        self.page_size.store(welcome.page_size, Ordering::Relaxed);
                        state.resume(&welcome);
                        self.contact.send_modify(|it| it.is_welcome = true);
                    }
                    Notice::Answer(number, outcome) => state.take_answer(number, outcome),
                    Notice::Outage(is_on) => {
                        self.contact.send_modify(|it| it.note_absence(is_on.then_some(TIME_LIMIT)))
                    }
                }
            }
            None
        };
        let refusal = tokio::select! {
            biased;
            refusal = receive => refusal,
            () = lost.cancelled() => None,
            never = send => never,
        };
        let mut state = self.state.lock();
        state.end_session(refusal);
        self.contact.send_modify(|it| {
            (it.is_welcome, it.refusal) = (false, refusal.filter(|&it| it != LOCKS_ARE_LOST));
            it.note_absence(Some(Duration::ZERO));
        });
        refusal
    }
}
