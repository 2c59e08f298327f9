//! The messages that one run of a transaction makes: those that it publishes, and its notifications.

use std::cell::RefCell;

use bytes::Bytes;
use tacit_db::{Error, MAX_TRANSACTION_BYTES};

use super::{Class, EventClasses, Hub, Message};
use crate::commands::Context;
use crate::protocol::{Outcome, Reply};
use crate::spec::Spec;

/// Messages that wait for a commit.
#[derive(Default)]
pub(crate) struct Held {
    messages: Vec<Message>,
    pub bytes: usize,
}

impl Held {
    pub fn publish(self, hub: &Hub) {
        self.messages.iter().for_each(|message| _ = hub.publish(message));
    }

    pub fn append(&mut self, mut later: Held) {
        self.messages.append(&mut later.messages);
        self.bytes += later.bytes;
    }
}

pub(crate) struct Events<'a> {
    pub(super) hub: &'a Hub,
    classes: EventClasses,
    held: RefCell<Held>,
}

impl<'a> Events<'a> {
    pub fn new(hub: &'a Hub) -> Self {
        Self { hub, classes: hub.classes(), held: RefCell::default() }
    }

    pub(super) fn push(&self, message: Message) {
        let mut held = self.held.borrow_mut();
        held.bytes += message.bytes();
        held.messages.push(message);
    }

    /// Fails if they are too many, with the `earlier` bytes of the same transaction.
    pub fn check_size(&self, earlier: usize) -> tacit_db::Result<()> {
        let fits = earlier + self.held.borrow().bytes <= MAX_TRANSACTION_BYTES;
        if fits { Ok(()) } else { Err(Error::TransactionTooLarge) }
    }

    pub fn notify(&self, class: Class, event: &'static str, database: u8, key: &[u8]) {
        if !self.classes.publishes(class) {
            return;
        }
        let (key, event) = (Bytes::copy_from_slice(key), Bytes::from(event));
        let channels =
            [(Class::Keyspace, "space", &key, &event), (Class::Keyevent, "event", &event, &key)];
        for (_, word, name, payload) in channels.into_iter().filter(|it| self.classes.has(it.0)) {
            let channel = [format!("__key{word}@{database}__:").as_bytes(), name].concat();
            self.push(Message::about(key.clone(), channel.into(), payload.clone()));
        }
    }

    pub fn into_held(self) -> Held {
        self.held.into_inner()
    }
}

/// The keys of a request that were missing before it ran, and how many messages came before it.
pub(in crate::commands) struct Missing<'r>(Vec<&'r Bytes>, usize);

impl Context<'_, '_> {
    pub(in crate::commands) fn notify(&self, class: Class, event: &'static str, key: &[u8]) {
        self.events.notify(class, event, self.txn.database(), key);
    }

    /// The same if `count` elements were taken from a key, and the key with them if they were the last.
    /// Returns the count as a reply.
    pub(in crate::commands) fn removed(
        &mut self,
        class: Class,
        event: &'static str,
        key: &[u8],
        count: usize,
    ) -> Outcome {
        if count > 0 {
            self.notify(class, event, key);
            if self.events.classes.publishes(Class::Generic) && self.txn.meta(key)?.is_none() {
                self.notify(Class::Generic, "del", key);
            }
        }
        Ok(Reply::count(count))
    }

    /// Has `write` replace a key with a result of `len` elements, or delete it if that is none.
    pub(in crate::commands) fn store(
        &mut self,
        (class, event): (Class, &'static str),
        (key, len): (&[u8], usize),
        write: impl FnOnce(&mut tacit_db::Txn<'_>) -> tacit_db::Result<()>,
    ) -> Outcome {
        let existed = self.txn.meta(key)?.is_some();
        write(self.txn)?;
        if len > 0 {
            self.notify(class, event, key);
        } else if existed {
            self.notify(Class::Generic, "del", key);
        }
        Ok(Reply::count(len))
    }

    pub(in crate::commands) fn missing_keys<'r>(
        &mut self,
        spec: &Spec,
        request: &'r [Bytes],
    ) -> Outcome<Missing<'r>> {
        let (classes, mut keys) = (self.events.classes, Vec::new());
        // A script's own calls tell of its keys.
        if (classes.publishes(Class::New) || classes.publishes(Class::Miss)) && !spec.runs_script()
        {
            for key in spec.keys.of(request) {
                keys.extend(self.txn.meta(key)?.is_none().then_some(key));
            }
        }
        Ok(Missing(keys, self.events.held.borrow().messages.len()))
    }

    /// Tells which of them the request has made, or has read in vain, before its other events.
    pub(in crate::commands) fn notify_missing(
        &mut self,
        spec: &Spec,
        missing: Missing,
    ) -> Outcome<()> {
        let Missing(keys, first) = missing;
        if keys.is_empty() {
            return Ok(());
        }
        let own = self.events.held.borrow().messages.len() - first;
        let mut made = foldhash::HashSet::default();
        for key in keys {
            if spec.has_flag("readonly") {
                self.notify(Class::Miss, "keymiss", key);
            } else if self.txn.meta(key)?.is_some() && made.insert(key) {
                self.notify(Class::New, "new", key);
            }
        }
        self.events.held.borrow_mut().messages[first..].rotate_left(own);
        Ok(())
    }
}
