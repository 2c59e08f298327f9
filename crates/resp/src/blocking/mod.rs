//! Commands that wait for a key to have something, such as BLPOP.
//!
//! Such a command's arguments are keys and then a time-out, and its handler answers a null array if
//! it finds nothing. An `Attempt` runs the handler once, and in the same transaction watches the
//! keys that are left empty. A `Waiter` sleeps between attempts, in a line for each of its keys.

mod lines;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tacit_db::{Result, Txn, Watch};
use tokio::time::{Instant, timeout_at};

pub(crate) use self::lines::Lines;
use self::lines::Place;
use crate::job::{Call, Scope};
use crate::reply::Reply;

/// For how long a new command lets those that waited before it be served first.
const GIVE_WAY: Duration = Duration::from_secs(1);

/// One run of a blocking command.
pub(crate) struct Attempt {
    pub call: Call,
    manner: Manner,
    /// What the last run came to, and the keys that it found or left with nothing to take.
    found: Found,
    watches: Vec<(Bytes, Watch)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Manner {
    /// It takes nothing while a line for one of its keys is being served.
    Polite,
    /// It has been polite for long enough.
    Firm,
    /// It is first in line for its one key, which has changed.
    Woken,
}

#[derive(Clone, Copy, PartialEq)]
enum Found {
    Answer,
    Nothing,
    OthersFirst,
}

impl Attempt {
    pub fn run(&mut self, txn: &mut Txn<'_>, scope: Scope<'_>) -> Result<Reply> {
        let Attempt { call, manner, found, watches } = self;
        call.charge(txn)?;
        watches.clear();
        if *manner == Manner::Polite && scope.server.lines.are_moving(call.keys()) {
            *found = Found::OthersFirst;
            return Ok(Reply::NullArray);
        }
        let (reply, is_woken) = (call.run(txn, scope)?, *manner == Manner::Woken);
        *found = match &reply {
            Reply::NullArray => Found::Nothing,
            // As in Redis, a value of another type does not end the wait.
            Reply::Error(text) if is_woken && text.starts_with(b"WRONGTYPE") => Found::Nothing,
            _ => Found::Answer,
        };
        for key in call.keys() {
            // Whoever takes the last element lets the next in line sleep on.
            if *found == Found::Nothing || (is_woken && txn.meta(key)?.is_none()) {
                let watch = Watch::default();
                txn.watch(key, &watch)?;
                watches.push((key.clone(), watch));
            }
        }
        Ok(reply)
    }
}

/// A blocking command that has no reply yet.
pub(crate) struct Waiter {
    call: Call,
    lines: Arc<Lines>,
    deadline: Option<Instant>,
    polite_until: Instant,
    /// Its place in the lines, once it has found nothing.
    place: Option<Place>,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    /// Its first attempt is under way.
    Arriving,
    Asleep,
    /// A later attempt is under way, for a client that has had time to give up.
    Retrying,
}

impl Waiter {
    pub fn start(call: Call, limit: Option<Duration>, lines: Arc<Lines>) -> (Waiter, Attempt) {
        let now = Instant::now();
        let deadline = limit.and_then(|limit| now.checked_add(limit));
        let polite_until = now + GIVE_WAY;
        let state = State::Arriving;
        let waiter = Waiter { call, lines, deadline, polite_until, place: None, state };
        let attempt = waiter.attempt(Manner::Polite);
        (waiter, attempt)
    }

    pub fn state(&self) -> State {
        self.state
    }

    /// Takes an attempt that the engine has applied, and says whether its reply is the answer.
    pub fn is_answered_by(&mut self, attempt: Attempt) -> bool {
        let is_late = self.deadline.is_some_and(|deadline| deadline <= Instant::now());
        let is_answer =
            attempt.found == Found::Answer || (attempt.found == Found::Nothing && is_late);
        if attempt.found == Found::Nothing && !is_late && self.place.is_none() {
            self.place = Some(self.lines.join(attempt.watches));
        } else {
            self.lines.rewatch(attempt.watches);
        }
        self.state = State::Asleep;
        is_answer
    }

    /// Sleeps until another attempt is worth making, or gives `None` at the time-out.
    pub async fn wake(&mut self) -> Option<Attempt> {
        let (manner, key) = match (&self.place, self.deadline) {
            (Some(place), None) => (Manner::Woken, Some(place.turn().await)),
            (Some(place), Some(deadline)) => {
                (Manner::Woken, Some(timeout_at(deadline, place.turn()).await.ok()?))
            }
            (None, _) => {
                let rested = timeout_at(self.polite_until, self.lines.rested(&self.call)).await;
                let is_polite = rested.is_ok() && Instant::now() < self.polite_until;
                (if is_polite { Manner::Polite } else { Manner::Firm }, None)
            }
        };
        // The sockets are polled in between, so nothing is taken for a client that has hung up.
        tokio::task::yield_now().await;
        self.state = State::Retrying;
        let mut attempt = self.attempt(manner);
        if let Some(key) = key {
            // Its other keys may have others in line before it.
            let request = &mut attempt.call.request;
            request.drain(2..request.len() - 1);
            request[1] = key;
        }
        Some(attempt)
    }

    fn attempt(&self, manner: Manner) -> Attempt {
        Attempt { call: self.call.clone(), manner, found: Found::Answer, watches: Vec::new() }
    }
}
