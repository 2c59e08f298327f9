//! The channels and patterns that one connection has subscribed to.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::client::Client;
use crate::commands::pubsub::Topic;
use crate::protocol::{Protocol, Reply};

/// The names for each topic.
#[derive(Default)]
pub(crate) struct Subscriptions([BTreeSet<Bytes>; 3]);

impl Client {
    /// Whether it may send only the commands that manage them, since it could not tell others' replies
    /// from messages.
    pub fn is_only_subscriber(&self) -> bool {
        self.protocol() == Protocol::Resp2
            && self.subscriptions.0.iter().any(|names| !names.is_empty())
    }

    pub(super) fn subscribed(&self, topic: Topic) -> Vec<Bytes> {
        self.subscriptions.0[topic as usize].iter().cloned().collect()
    }

    /// Returns the confirmation.
    pub(super) fn subscribe(&mut self, topic: Topic, name: &[u8]) -> Reply {
        let (name, who) =
            (Bytes::copy_from_slice(name), (self.caller().clone(), self.mailbox.clone()));
        self.subscriptions.0[topic as usize].insert(name.clone());
        self.server.hub.subscribe(topic, name.clone(), self.id, who);
        self.confirm(topic, "subscribe", Some(name))
    }

    /// The same. With no name it only confirms that there was none.
    pub(super) fn unsubscribe(&mut self, topic: Topic, name: Option<Bytes>) -> Reply {
        if let Some(name) = &name {
            self.subscriptions.0[topic as usize].remove(name);
            self.server.hub.unsubscribe(topic, name, self.id);
        }
        self.confirm(topic, "unsubscribe", name)
    }

    /// Ends all that sends it messages, and drops those that wait.
    pub(super) fn end_subscriptions(&mut self) {
        for topic in [Topic::Channel, Topic::Pattern, Topic::Shard] {
            self.subscribed(topic)
                .into_iter()
                .for_each(|name| _ = self.unsubscribe(topic, Some(name)));
        }
        self.server.monitors.remove(self.id);
        self.mailbox.take();
    }

    fn confirm(&self, topic: Topic, word: &str, name: Option<Bytes>) -> Reply {
        let counts @ [channels, patterns, shards] =
            self.subscriptions.0.each_ref().map(BTreeSet::len);
        self.profile.lock().subscriptions = counts;
        let count = if topic == Topic::Shard { shards } else { channels + patterns };
        Reply::Push(vec![topic.word(word), name.into(), Reply::count(count)])
    }
}
