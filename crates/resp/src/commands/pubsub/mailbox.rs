//! What reaches a connection that it has not asked for.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::protocol::Reply;

/// A connection that has this many bytes of messages waiting, behind its unsent replies, is closed.
const MAX_BYTES: usize = 32 << 20;

/// How a connection is to end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Closing {
    AfterReplies,
    AtOnce,
}

#[derive(Default)]
pub(crate) struct Mailbox {
    state: Mutex<State>,
    /// Whether `state` has ever had anything, so that an ordinary connection takes no lock.
    is_used: AtomicBool,
    changed: Notify,
}

#[derive(Default)]
struct State {
    messages: Vec<Reply>,
    bytes: usize,
    closing: Option<Closing>,
    is_blocked: bool,
    /// The reply that ends its blocking command.
    release: Option<Reply>,
}

impl Mailbox {
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.is_used.store(true, Ordering::Release);
        self.changed.notify_one();
        result
    }

    fn look<T: Default>(&self, look: impl FnOnce(&mut State) -> T) -> T {
        if self.is_used.load(Ordering::Acquire) {
            look(&mut self.state.lock())
        } else {
            T::default()
        }
    }

    /// Waits until there may be something new.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    pub fn post(&self, message: Reply, bytes: usize) {
        self.change(|state| {
            if state.bytes < MAX_BYTES {
                state.messages.push(message);
                state.bytes += bytes;
            } else if state.closing.replace(Closing::AtOnce) != Some(Closing::AtOnce) {
                tracing::warn!("closed a connection that reads its messages too slowly");
            }
        });
    }

    pub fn take(&self) -> Vec<Reply> {
        self.look(|state| {
            // No message may follow one that was left out.
            state.bytes *= usize::from(state.closing == Some(Closing::AtOnce));
            std::mem::take(&mut state.messages)
        })
    }

    pub fn close(&self, how: Closing) {
        self.change(|state| state.closing = Some(how));
    }

    pub fn closing(&self) -> Option<Closing> {
        self.look(|state| state.closing)
    }

    pub fn set_blocked(&self, is_blocked: bool) {
        let mut state = self.state.lock();
        state.is_blocked = is_blocked;
        state.release.take_if(|_| !is_blocked);
    }

    pub fn is_blocked(&self) -> bool {
        self.state.lock().is_blocked
    }

    /// Ends its blocking command with `reply`, and returns whether it has one.
    pub fn release(&self, reply: Reply) -> bool {
        self.change(|state| {
            state.release = state.is_blocked.then_some(reply);
            state.is_blocked
        })
    }

    pub fn take_release(&self) -> Option<Reply> {
        self.look(|state| state.release.take())
    }
}
