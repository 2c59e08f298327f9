//! The clients that wait for each key, in the order in which they came.
//!
//! A queue has one watch, set when its key last had nothing to take. While that watch is broken the
//! queue is active: its first client tries, and either leaves or sets a new watch. The rest sleep,
//! so a push costs one attempt however long the queue is.

use std::collections::{BTreeMap, HashMap};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use bytes::Bytes;
use parking_lot::Mutex;
use tacit_db::Watch;
use tokio::sync::Notify;

/// A key, and the class of the clients that wait for it here.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct QueueId {
    database: u8,
    pub key: Bytes,
    class: Bytes,
}

impl QueueId {
    /// It copies the key, so that a queue does not keep a client's whole read buffer.
    pub fn new(database: u8, key: &[u8], class: &Bytes) -> QueueId {
        QueueId { database, key: Bytes::copy_from_slice(key), class: class.clone() }
    }
}

#[derive(Default)]
pub(crate) struct WaitQueues {
    state: Mutex<State>,
    /// Notified when a queue may have stopped being active.
    deactivated: Notify,
}

#[derive(Default)]
struct State {
    by_key: HashMap<QueueId, Queue>,
    tickets: u64,
    waiting: usize,
}

#[derive(Default)]
struct Queue {
    watch: Watch,
    /// By ticket. A client is woken when it becomes first, or is first and has a new watch.
    waiters: BTreeMap<u64, Arc<Notify>>,
}

impl Queue {
    fn wake_first(&self) {
        if let Some((_, wakeup)) = self.waiters.first_key_value() {
            wakeup.notify_one();
        }
    }
}

impl WaitQueues {
    /// How many clients are in a queue.
    pub fn waiting(&self) -> usize {
        self.state.lock().waiting
    }

    /// Whether what one of a request's keys holds may be owed to a client that is in a queue.
    pub(super) fn is_any_active(&self, keys: &[QueueId]) -> bool {
        let state = self.state.lock();
        keys.iter().any(|key| state.by_key.get(key).is_some_and(|queue| queue.watch.is_broken()))
    }

    /// Waits until no queue for a key of a request is active.
    pub(super) async fn until_inactive(&self, keys: &[QueueId]) {
        loop {
            let notified = self.deactivated.notified();
            if !self.is_any_active(keys) {
                return;
            }
            notified.await;
        }
    }

    /// Joins the queue for each key, which had nothing when its watch was set.
    pub(super) fn join(self: &Arc<Self>, watches: Vec<(QueueId, Watch)>) -> Place {
        let mut state = self.state.lock();
        state.tickets += 1;
        state.waiting += 1;
        let (ticket, wakeup, mut keys) = (state.tickets, Arc::new(Notify::new()), Vec::new());
        for (key, watch) in watches {
            let queue = state.by_key.entry(key.clone());
            let queue = queue.or_insert_with(|| Queue { watch, waiters: BTreeMap::new() });
            queue.waiters.insert(ticket, wakeup.clone());
            keys.push(key);
        }
        Place { queues: self.clone(), keys, ticket, wakeup }
    }

    /// Gives queues newer watches.
    pub(super) fn rewatch(&self, watches: Vec<(QueueId, Watch)>) {
        for (key, watch) in watches {
            if let Some(queue) = self.state.lock().by_key.get_mut(&key) {
                queue.watch = watch;
                queue.wake_first();
                self.deactivated.notify_waiters();
            }
        }
    }
}

/// A client's place in the queues for its keys. Dropping it leaves them.
pub(super) struct Place {
    queues: Arc<WaitQueues>,
    keys: Vec<QueueId>,
    ticket: u64,
    wakeup: Arc<Notify>,
}

impl Place {
    /// Waits until this is first in a queue that is active, and returns which.
    pub async fn turn(&self) -> QueueId {
        loop {
            let headed = self.headed();
            let mut changes: Vec<_> =
                headed.iter().map(|(key, watch)| (*key, Box::pin(watch.changed()))).collect();
            let first_change = poll_fn(|cx| {
                let mut changes = changes.iter_mut();
                let ready = changes
                    .find_map(|(key, change)| change.as_mut().poll(cx).is_ready().then_some(*key));
                ready.map_or(Poll::Pending, Poll::Ready)
            });
            tokio::select! {
                biased;
                () = self.wakeup.notified() => {}
                key = first_change => return key.clone(),
            }
        }
    }

    /// The keys and watches of the queues in which this is first.
    fn headed(&self) -> Vec<(&QueueId, Watch)> {
        let state = self.queues.state.lock();
        let queues = self.keys.iter().filter_map(|key| Some((key, state.by_key.get(key)?)));
        let headed = queues.filter(|(_, queue)| queue.waiters.keys().next() == Some(&self.ticket));
        headed.map(|(key, queue)| (key, queue.watch.clone())).collect()
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut state = self.queues.state.lock();
        state.waiting -= 1;
        for key in &self.keys {
            let Some(queue) = state.by_key.get_mut(key) else { continue };
            queue.waiters.remove(&self.ticket);
            queue.wake_first();
            if queue.waiters.is_empty() {
                state.by_key.remove(key);
                self.queues.deactivated.notify_waiters();
            }
        }
    }
}
