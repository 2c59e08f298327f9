//! The changes that a mount has asked for and has had no answer to, which it keeps to send again.

use std::collections::BTreeMap;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::client::{Reply, bytes};
use super::{Change, Message, Outcome, Serial};

#[derive(Default)]
pub struct Unanswered {
    next: u64,
    changes: BTreeMap<u64, Kept>,
}

struct Kept {
    message: Bytes,
    /// The inode, if it is a write.
    written: Option<u64>,
    answer: oneshot::Sender<Outcome>,
    _room: Option<OwnedSemaphorePermit>,
}

impl Unanswered {
    /// Keeps a change and its room in memory. Returns its serial number, its message and its reply.
    pub(super) fn add(
        &mut self,
        change: Change,
        _room: Option<OwnedSemaphorePermit>,
    ) -> (u64, Bytes, Reply) {
        let (number, (answer, reply)) = (self.next, oneshot::channel());
        let oldest = self.changes.keys().next().copied().unwrap_or(number);
        let written = if let Change::Write(ino, ..) = change { Some(ino) } else { None };
        let message = bytes(&Message::Change(Serial { number, oldest }, change));
        self.changes.insert(number, Kept { message: message.clone(), written, answer, _room });
        self.next += 1;
        (number, message, reply)
    }

    pub fn answer(&mut self, number: u64, outcome: Outcome) {
        self.changes.remove(&number).map(|kept| kept.answer.send(outcome));
    }

    /// The serial numbers and the messages, in order.
    pub fn messages(&self) -> impl Iterator<Item = (u64, Bytes)> {
        self.changes.iter().map(|(&number, kept)| (number, kept.message.clone()))
    }

    /// The inodes that they write to.
    pub fn written(&self) -> impl Iterator<Item = u64> {
        self.changes.values().filter_map(|kept| kept.written)
    }

    /// Leaves them all in doubt. None is sent again.
    pub fn abandon(&mut self) {
        self.changes.clear();
    }
}
