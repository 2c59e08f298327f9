//! The clients that wait for each key, in the order in which they came.
//!
//! A line has one watch, set when its key last had nothing to take. While that is broken the line
//! is moving: its first client tries, and either leaves or sets a new one. The rest sleep, so a
//! push costs one attempt however long the line is.

use std::collections::{BTreeMap, HashMap};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use bytes::Bytes;
use parking_lot::Mutex;
use tacit_db::Watch;
use tokio::sync::Notify;

use crate::job::Call;

#[derive(Default)]
pub(crate) struct Lines {
    state: Mutex<State>,
    /// Rung when a line may have come to rest.
    resting: Notify,
}

#[derive(Default)]
struct State {
    by_key: HashMap<Bytes, Line>,
    tickets: u64,
    waiting: usize,
}

#[derive(Default)]
struct Line {
    watch: Watch,
    /// By ticket. A bell rings when its owner becomes first, or is first and has a new watch.
    bells: BTreeMap<u64, Arc<Notify>>,
}

impl Line {
    fn ring_first(&self) {
        if let Some((_, bell)) = self.bells.first_key_value() {
            bell.notify_one();
        }
    }
}

impl Lines {
    /// How many clients are in line.
    pub fn waiting(&self) -> usize {
        self.state.lock().waiting
    }

    /// Whether what one of `keys` holds may be owed to a client that is in line.
    pub(super) fn are_moving<'a>(&self, mut keys: impl Iterator<Item = &'a Bytes>) -> bool {
        let state = self.state.lock();
        keys.any(|key| state.by_key.get(key).is_some_and(|line| line.watch.is_broken()))
    }

    /// Waits until no line for a key of `call` is moving.
    pub(super) async fn rested(&self, call: &Call) {
        loop {
            let rung = self.resting.notified();
            if !self.are_moving(call.keys()) {
                return;
            }
            rung.await;
        }
    }

    /// Joins the line for each key, which had nothing when its watch was set.
    pub(super) fn join(self: &Arc<Self>, watches: Vec<(Bytes, Watch)>) -> Place {
        let mut state = self.state.lock();
        state.tickets += 1;
        state.waiting += 1;
        let (ticket, bell, mut keys) = (state.tickets, Arc::new(Notify::new()), Vec::new());
        for (key, watch) in watches {
            // A copy, so that the line does not keep a client's whole read buffer.
            let line = state.by_key.entry(Bytes::copy_from_slice(&key));
            let line = line.or_insert_with(|| Line { watch, bells: BTreeMap::new() });
            line.bells.insert(ticket, bell.clone());
            keys.push(key);
        }
        Place { lines: self.clone(), keys, ticket, bell }
    }

    /// Gives lines newer watches.
    pub(super) fn rewatch(&self, watches: Vec<(Bytes, Watch)>) {
        for (key, watch) in watches {
            if let Some(line) = self.state.lock().by_key.get_mut(&key) {
                line.watch = watch;
                line.ring_first();
                self.resting.notify_waiters();
            }
        }
    }
}

/// A client's place in the lines for its keys. Dropping it leaves them.
pub(super) struct Place {
    lines: Arc<Lines>,
    keys: Vec<Bytes>,
    ticket: u64,
    bell: Arc<Notify>,
}

impl Place {
    /// Waits until this is first in a line that is moving, and returns that line's key.
    pub async fn turn(&self) -> Bytes {
        loop {
            let led = self.led();
            let mut changes: Vec<_> =
                led.iter().map(|(key, watch)| (*key, Box::pin(watch.changed()))).collect();
            let first_change = poll_fn(|cx| {
                let mut changes = changes.iter_mut();
                let ready = changes
                    .find_map(|(key, change)| change.as_mut().poll(cx).is_ready().then_some(*key));
                ready.map_or(Poll::Pending, Poll::Ready)
            });
            tokio::select! {
                biased;
                () = self.bell.notified() => {}
                key = first_change => return key.clone(),
            }
        }
    }

    /// The keys and watches of the lines in which this is first.
    fn led(&self) -> Vec<(&Bytes, Watch)> {
        let state = self.lines.state.lock();
        let lines = self.keys.iter().filter_map(|key| Some((key, state.by_key.get(key)?)));
        let led = lines.filter(|(_, line)| line.bells.keys().next() == Some(&self.ticket));
        led.map(|(key, line)| (key, line.watch.clone())).collect()
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut state = self.lines.state.lock();
        state.waiting -= 1;
        for key in &self.keys {
            let Some(line) = state.by_key.get_mut(key) else { continue };
            line.bells.remove(&self.ticket);
            line.ring_first();
            if line.bells.is_empty() {
                state.by_key.remove(key);
                self.lines.resting.notify_waiters();
            }
        }
    }
}
