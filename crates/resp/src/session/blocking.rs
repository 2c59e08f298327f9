//! Commands that wait for a key to have something, such as BLPOP.
//!
//! An `Attempt` runs the command's handler once, and in the same transaction watches the keys that are
//! left empty. A `Waiter` sleeps between attempts, in a queue for each of its keys.
//!
//! A client of another site could have died with it, unseen. So its site must answer a probe before each
//! attempt but the first.

use std::sync::Arc;
use std::time::Duration;

use tacit_db::{Result, StreamId, Txn, Watch};
use tacit_sites::{Guest, Probe};
use tokio::time::{Instant, timeout_at};

use super::call::{Call, Scope};
use super::client::Client;
use super::wait_queues::{Place, QueueId, WaitQueues};
use crate::commands::pubsub::Mailbox;
use crate::commands::waiting::{Wait, Waiting};
use crate::protocol::Reply;

/// For how long a new command lets those that waited before it be served first.
const YIELD_TIME: Duration = Duration::from_secs(1);
/// For how long a client keeps its turn while its site does not answer.
const PROBE_TIME: Duration = Duration::from_secs(3);

/// One run of a blocking command.
pub(crate) struct Attempt {
    pub call: Call,
    mode: Mode,
    /// Those that it takes from: all of the command's, or the one that has woken it.
    queues: Vec<QueueId>,
    waiting: Waiting,
    /// What the last run came to, and the keys that it found or left with nothing to take.
    found: Found,
    watches: Vec<(QueueId, Watch)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// It takes nothing while a queue for one of its keys is being served.
    Yielding,
    /// It has yielded for long enough.
    Forced,
    /// It is first in the queue for its one key, which has changed.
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
        let Attempt { call, mode, queues, waiting, found, watches } = self;
        call.charge(txn)?;
        watches.clear();
        if *mode == Mode::Yielding && scope.server.queues.is_any_active(queues) {
            *found = Found::OthersFirst;
            return Ok(Reply::NullArray);
        }
        let reply = call.run(txn, Scope { waiting: Some(waiting), ..scope })?;
        *found = if matches!(reply, Reply::Null | Reply::NullArray) {
            Found::Nothing
        } else {
            Found::Answer
        };
        let has_taken = *mode == Mode::Woken && !matches!(reply, Reply::Error(_));
        for queue in queues {
            // Whoever takes the last element lets the next client sleep on.
            if *found == Found::Nothing || (has_taken && txn.meta(&queue.key)?.is_none()) {
                let watch = Watch::default();
                txn.watch(&queue.key, &watch)?;
                watches.push((queue.clone(), watch));
            }
        }
        Ok(if *found == Found::Nothing { Reply::NullArray } else { reply })
    }
}

/// A blocking command that has no reply yet.
pub(crate) struct Waiter {
    call: Call,
    own: Vec<QueueId>,
    after: Vec<StreamId>,
    queues: Arc<WaitQueues>,
    mailbox: Arc<Mailbox>,
    deadline: Option<Instant>,
    yield_until: Instant,
    /// Its place in the queues, once it has found nothing.
    place: Option<Place>,
    state: State,
    /// The client's site, if that is another, and the probe that its next attempt waits for.
    site: Option<Guest>,
    probe: Option<Probe>,
    next: Option<Next>,
}

/// The attempt that is due, and its one queue if it is woken.
type Next = (Mode, Option<QueueId>);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    /// Its first attempt is under way.
    Arriving,
    Asleep,
    /// A later attempt is under way, for a client that has had time to give up.
    Retrying,
}

impl Waiter {
    pub fn start(call: Call, wait: Wait, client: &Client) -> (Waiter, Attempt) {
        let Wait { limit, keys, class } = wait;
        let own =
            call.request[keys].iter().map(|key| QueueId::new(call.database, key, &class)).collect();
        let now = Instant::now();
        let deadline = limit.and_then(|limit| now.checked_add(limit));
        let yield_until = now + YIELD_TIME;
        let (queues, state) = (client.server.queues.clone(), State::Arriving);
        let site = client.remote.as_ref().map(|remote| remote.site.clone());
        let (mailbox, (after, place, probe, next)) = (client.mailbox.clone(), Default::default());
        let waiter = Waiter {
            call,
            own,
            after,
            queues,
            mailbox,
            deadline,
            yield_until,
            place,
            state,
            site,
            probe,
            next,
        };
        let attempt = waiter.attempt((Mode::Yielding, None));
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
        if self.after.is_empty() {
            self.after = attempt.waiting.found_after.into_inner();
        }
        self.mailbox.set_blocked(!is_answer);
        if attempt.found == Found::Nothing && !is_late && self.place.is_none() {
            self.place = Some(self.queues.join(attempt.watches));
        } else {
            self.queues.rewatch(attempt.watches);
        }
        self.state = State::Asleep;
        is_answer
    }

    async fn sleep(&self) -> Option<Next> {
        Some(match (&self.place, self.deadline) {
            (Some(place), None) => (Mode::Woken, Some(place.turn().await)),
            (Some(place), Some(deadline)) => {
                (Mode::Woken, Some(timeout_at(deadline, place.turn()).await.ok()?))
            }
            (None, _) => {
                let served = self.queues.until_inactive(&self.own);
                let served = timeout_at(self.yield_until, served).await;
                let yields = served.is_ok() && Instant::now() < self.yield_until;
                (if yields { Mode::Yielding } else { Mode::Forced }, None)
            }
        })
    }

    /// Waits until the client's site has shown that it is there, or gives `None` at the time-out.
    async fn hear_from_site(&mut self) -> Option<()> {
        let Some(probe) = &mut self.probe else { return Some(()) };
        if timeout_at(probe.silent_since + PROBE_TIME, probe.answered()).await.is_err() {
            // The next client takes its turn. If the site comes back, this one starts again.
            (self.place, self.next) = (None, Some((Mode::Forced, None)));
            match self.deadline {
                Some(deadline) => timeout_at(deadline, probe.answered()).await.ok()?,
                None => probe.answered().await,
            }
        }
        Some(())
    }

    /// Sleeps until another attempt is worth making, or gives `None` at the time-out. Dropping this
    /// future loses nothing.
    pub async fn wake(&mut self) -> Option<Attempt> {
        if self.next.is_none() {
            self.next = Some(self.sleep().await?);
            self.probe = self.site.as_ref().map(Guest::probe);
        }
        self.hear_from_site().await?;
        // The sockets are polled in between, so nothing is taken for a client that has hung up.
        tokio::task::yield_now().await;
        let next = self.next.take()?;
        self.state = State::Retrying;
        Some(self.attempt(next))
    }

    fn attempt(&self, (mode, woken_in): Next) -> Attempt {
        let woken_by = woken_in.as_ref().map(|queue| queue.key.clone());
        let waiting =
            Waiting { woken_by, after: self.after.clone(), found_after: Default::default() };
        let queues = woken_in.map_or_else(|| self.own.clone(), |queue| vec![queue]);
        Attempt {
            call: self.call.clone(),
            mode,
            queues,
            waiting,
            found: Found::Answer,
            watches: Vec::new(),
        }
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.mailbox.set_blocked(false);
    }
}
