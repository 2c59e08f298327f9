//! Who has subscribed to what.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use bytes::Bytes;
use parking_lot::RwLock;

use super::{EventClasses, Mailbox};
use crate::access::Caller;
use crate::protocol::{Glob, Reply};

/// What a subscription names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topic {
    Channel,
    Pattern,
    /// A channel of the sharded commands, which share nothing with the others.
    Shard,
}

impl Topic {
    /// The topic of a command such as `SUBSCRIBE`, `PUNSUBSCRIBE` or `SPUBLISH`.
    pub fn of_command(name: &[u8]) -> Topic {
        match name.to_ascii_lowercase()[..] {
            [b'p', b's', ..] | [b'p', b'u', b'n', ..] => Topic::Pattern,
            [b's', b's' | b'p', ..] | [b's', b'u', b'n', ..] => Topic::Shard,
            _ => Topic::Channel,
        }
    }

    /// A word of the protocol with this topic's letter before it.
    pub fn word(self, word: &str) -> Reply {
        Reply::bulk(format!("{}{word}", ["", "p", "s"][self as usize]))
    }
}

pub(crate) struct Message {
    topic: Topic,
    channel: Bytes,
    payload: Bytes,
    /// The key that a notification names. Only those who may list it get the message.
    key: Option<Bytes>,
}

impl Message {
    /// That of PUBLISH or SPUBLISH. It does not keep alive the buffer that the request arrived in.
    pub fn published(request: &[Bytes]) -> Message {
        let [channel, payload] = [1, 2].map(|at| Bytes::copy_from_slice(&request[at]));
        Message { topic: Topic::of_command(&request[0]), channel, payload, key: None }
    }

    pub(super) fn about(key: Bytes, channel: Bytes, payload: Bytes) -> Message {
        Message { topic: Topic::Channel, channel, payload, key: Some(key) }
    }

    /// About the memory that it takes, here or in a mailbox.
    pub(super) fn bytes(&self) -> usize {
        5 * size_of::<Reply>() + self.channel.len() + self.payload.len()
    }
}

struct Subscribers {
    /// That of a pattern.
    glob: Option<Glob>,
    by_client: BTreeMap<u64, (Caller, Arc<Mailbox>)>,
}

#[derive(Default)]
pub(crate) struct Hub {
    /// For each topic, by name.
    topics: RwLock<[BTreeMap<Bytes, Subscribers>; 3]>,
    classes: AtomicU16,
}

impl Hub {
    pub fn classes(&self) -> EventClasses {
        EventClasses::from_bits(self.classes.load(Ordering::Relaxed))
    }

    pub fn set_classes(&self, classes: EventClasses) {
        self.classes.store(classes.bits(), Ordering::Relaxed);
    }

    pub fn subscribe(&self, topic: Topic, name: Bytes, client: u64, who: (Caller, Arc<Mailbox>)) {
        let mut topics = self.topics.write();
        let subscribers =
            topics[topic as usize].entry(name).or_insert_with_key(|name| Subscribers {
                glob: (topic == Topic::Pattern).then(|| Glob::new(name)),
                by_client: BTreeMap::new(),
            });
        subscribers.by_client.insert(client, who);
    }

    /// Once this returns, the client's mailbox gets nothing more for that name.
    pub fn unsubscribe(&self, topic: Topic, name: &[u8], client: u64) {
        let names = &mut self.topics.write()[topic as usize];
        if let Some(subscribers) = names.get_mut(name) {
            subscribers.by_client.remove(&client);
            if subscribers.by_client.is_empty() {
                names.remove(name);
            }
        }
    }

    /// The names of a topic that have subscribers.
    pub fn names(&self, topic: Topic) -> Vec<Bytes> {
        self.topics.read()[topic as usize].keys().cloned().collect()
    }

    pub fn subscribers(&self, topic: Topic, name: &[u8]) -> usize {
        self.topics.read()[topic as usize].get(name).map_or(0, |it| it.by_client.len())
    }

    /// How many would get a message now.
    pub fn receivers(&self, message: &Message) -> usize {
        self.visit(message, |_, _| {})
    }

    /// Gives it to them, and returns how many they are.
    pub fn publish(&self, message: &Message) -> usize {
        self.visit(message, |pattern, mailbox| {
            let word =
                if pattern.is_some() { Topic::Pattern } else { message.topic }.word("message");
            let rest = pattern.into_iter().chain([&message.channel, &message.payload]);
            let items = [word].into_iter().chain(rest.cloned().map(Reply::Bulk));
            mailbox.post(Reply::Push(items.collect()), message.bytes());
        })
    }

    fn visit(&self, message: &Message, mut visit: impl FnMut(Option<&Bytes>, &Mailbox)) -> usize {
        let (topics, mut count) = (self.topics.read(), 0);
        let exact = topics[message.topic as usize].get(&message.channel).map(|it| (None, it));
        let patterns = topics[Topic::Pattern as usize].iter().filter(|(_, it)| {
            message.topic == Topic::Channel
                && it.glob.as_ref().is_some_and(|glob| glob.matches(&message.channel))
        });
        for (pattern, subscribers) in
            exact.into_iter().chain(patterns.map(|(name, it)| (Some(name), it)))
        {
            for (caller, mailbox) in subscribers.by_client.values() {
                if message.key.as_ref().is_none_or(|key| caller.may_list(key)) {
                    visit(pattern, mailbox);
                    count += 1;
                }
            }
        }
        count
    }
}
